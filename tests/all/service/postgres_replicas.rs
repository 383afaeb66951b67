//! Replicas that share a PostgreSQL database.

use serde_json::json;

use super::rig::{Client, Latch, Rig, SPIN, UNLIMITED, eventually};

/// Spins until the account is empty, and gives the fuel in the answers.
fn drain(client: &Client) -> u64 {
    let mut fuel = 0;
    eventually("the account is empty", || {
        let answer = client.run(SPIN);
        assert!(matches!(answer.status, 402 | 429), "{answer:?}");
        fuel += answer.fuel();
        (client.balance() == 0).then_some(())
    });
    fuel
}

#[test]
#[ignore = "needs PostgreSQL"]
fn replicas_share_plugins_tokens_usage_and_kv() {
    let rig = Rig::postgres();
    rig.policy("acme", "[capabilities.kv]");
    // Both find an empty database, and no token file.
    let [a, b] = std::thread::scope(|scope| {
        [(); 2]
            .map(|()| scope.spawn(|| rig.start()))
            .map(|start| start.join().unwrap())
    });
    let made = a.of("acme").post("/tokens", json!({})).ok();
    let [on_a, on_b] = [&a, &b].map(|server| {
        server
            .of("acme")
            .with_token(made["token"].as_str().unwrap())
    });
    on_a.store("p", "function f() return airsstack.kv.increment('n') end")
        .ok();
    assert_eq!(
        [&on_b, &on_a, &on_b].map(|replica| replica.call("p").result()),
        [1, 2, 3]
    );
    eventually("usage is shared", || {
        (on_a.get("/usage").ok()["calls"] == 3).then_some(())
    });

    // The new plugin has the same name and version number as the one that `b` has loaded.
    on_a.delete("/plugins/p").ok();
    on_a.store("p", "function f() return 'new' end").ok();
    eventually("the version arrives", || {
        (on_b.call("p").json["result"] == "new").then_some(())
    });
    a.of("acme")
        .delete(&format!("/tokens/{}", made["id"].as_str().unwrap()))
        .ok();
    eventually("the revocation arrives", || {
        (on_b.call("p").status == 401).then_some(())
    });
}

#[test]
#[ignore = "needs PostgreSQL"]
fn replicas_together_overdraw_no_account() {
    let rig = Rig::postgres();
    rig.policy("acme", UNLIMITED);
    let servers = [rig.start(), rig.start()];
    let replicas = servers.each_ref().map(|server| server.of("acme"));
    // So little that one lease takes it all, and has to be given back for the other replica.
    replicas[0].refill(1_000_000, "small").ok();
    let mut spent = 0;
    for replica in replicas.iter().cycle().take(4) {
        spent += eventually("the call is served", || {
            Some(replica.run("")).filter(|run| run.status != 429)
        })
        .ok()["usage"]["fuel"]
            .as_u64()
            .unwrap();
    }
    replicas[0].refill(500_000_000, "large").ok();
    spent += std::thread::scope(|scope| {
        let drains: Vec<_> = replicas
            .iter()
            .cycle()
            .take(6)
            .map(|replica| scope.spawn(|| drain(replica)))
            .collect();
        drains
            .into_iter()
            .map(|drain| drain.join().unwrap())
            .sum::<u64>()
    });
    assert_eq!((spent, replicas[1].billed()), (501_000_000, 501_000_000));
}

#[test]
#[ignore = "needs PostgreSQL"]
fn the_lease_of_a_killed_replica_comes_back() {
    let (rig, latch) = (Rig::postgres(), Latch::new());
    rig.policy("acme", &latch.grant());
    let (doomed, survivor) = (rig.start(), rig.start());
    doomed.of("acme").refill(100_000_000, "a").ok();
    let _sent = doomed.of("acme").begin(&format!("return {}", latch.wait()));
    let _held = latch.hold();
    drop(doomed);
    let acme = survivor.of("acme");
    assert!(drain(&acme) > 90_000_000);
    assert_eq!(acme.billed(), 100_000_000);
    eventually("it is logged", || {
        survivor.log().contains("silent replica").then_some(())
    });
}

#[test]
#[ignore = "needs PostgreSQL"]
fn a_restart_of_the_database_loses_nothing_and_bills_nothing_twice() {
    let rig = Rig::postgres();
    let (server, cluster) = (rig.start(), rig.cluster.as_ref().unwrap());
    let acme = server.tenant("acme");
    server.of("acme").refill(1_000_000_000_000, "a").ok();
    let mut spent = acme.store("p", "function f() return 1 end").fuel() + acme.call("p").fuel();

    cluster.stop();
    let refused = eventually("calls are refused", || {
        let call = acme.call("p");
        spent += call.fuel();
        Some(call).filter(|call| call.status != 200)
    });
    refused.fails(503, "store");
    eventually("it is not ready", || {
        (server.operator.get("/readyz").status == 503).then_some(())
    });
    server.operator.get("/healthz").ok();

    cluster.start();
    eventually("it is ready", || {
        (server.operator.get("/readyz").status == 200).then_some(())
    });
    let call = acme.call("p");
    spent += call.fuel();
    assert_eq!(call.result(), 1);
    assert_eq!(
        (acme.billed(), acme.balance()),
        (spent, 1_000_000_000_000 - spent)
    );
}

#[test]
#[ignore = "needs PostgreSQL"]
fn a_replica_that_owes_nothing_stops_cleanly_without_its_database() {
    let rig = Rig::postgres();
    let mut server = rig.start();
    let acme = server.of("acme");
    acme.refill(1_000_000_000, "a").ok();
    assert_eq!(acme.run("").fuel(), acme.billed());
    rig.cluster.as_ref().unwrap().stop();
    server.terminate();
    assert_eq!(server.process.exit_code(), Some(0), "{}", server.log());
}

#[test]
#[ignore = "needs PostgreSQL"]
fn tables_of_a_later_release_are_left_alone() {
    let rig = Rig::postgres();
    drop(rig.start());
    rig.cluster
        .as_ref()
        .unwrap()
        .sql("UPDATE airsl_schemas SET version = 99");
    rig.refuse(&[]).fails(2, &["version 99"]);
}
