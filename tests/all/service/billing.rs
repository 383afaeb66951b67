//! Accounts and usage.

use serde_json::{Value, json};

use super::rig::{Latch, Rig, SPIN, UNLIMITED, eventually};

on_each_store!(
    an_account_pays_for_exactly_what_the_answers_say,
    a_refill_with_a_known_key_adds_nothing,
    calls_at_once_never_overdraw,
    a_kill_leaves_a_running_call_billed_and_loses_no_fuel,
    sigterm_finishes_running_calls_and_bills_them,
    sigterm_waits_for_the_store_to_take_the_last_bill,
);

fn an_account_pays_for_exactly_what_the_answers_say(rig: Rig) {
    let server = rig.policy("acme", UNLIMITED).start();
    let (operator, acme) = (server.of("acme"), server.tenant("acme"));
    assert_eq!(acme.get("/account").ok()["balance"], Value::Null);
    let uncapped = acme.store("p", "function f() end").fuel() + acme.call("p").fuel();

    operator.refill(50_000_000, "a").ok();
    let spent = acme.call("p").fuel() + acme.run("error('boom')").fuel();
    assert_eq!(acme.balance(), 50_000_000 - spent);
    let drained = acme.run(SPIN);
    drained.fails(402, "account");
    assert_eq!((drained.fuel(), acme.balance()), (50_000_000 - spent, 0));
    acme.call("p").fails(402, "account");

    let usage = acme.get("/usage").ok();
    assert_eq!(
        [&usage["fuel"], &usage["calls"]],
        [uncapped + 50_000_000, 4]
    );
    // The test may straddle an hour.
    let sum = |plugin: Value, pointer: &str| -> u64 {
        let hours = usage["hours"].as_array().unwrap().iter();
        let hours = hours.filter(|hour| hour["plugin"] == plugin);
        hours
            .filter_map(|hour| hour.pointer(pointer)?.as_u64())
            .sum()
    };
    assert_eq!(
        [sum(json!("p"), "/outcomes/ok"), sum(json!("p"), "/loads")],
        [2, 1]
    );
    assert_eq!(
        [
            sum(Value::Null, "/outcomes/error"),
            sum(Value::Null, "/outcomes/fuel")
        ],
        [1, 1]
    );
    assert_eq!(
        usage["fuel"],
        sum(json!("p"), "/fuel") + sum(Value::Null, "/fuel")
    );
    assert_eq!(
        acme.get("/usage?to=2020-01-01T00:00:00Z").ok()["hours"],
        json!([])
    );
    assert_eq!(server.of("globex").billed(), 0);

    operator.refill(1_000_000, "b").ok();
    acme.call("p").ok();
}

fn a_refill_with_a_known_key_adds_nothing(rig: Rig) {
    let server = rig.start();
    let acme = server.of("acme");
    std::thread::scope(|scope| {
        for _ in 0..4 {
            scope.spawn(|| assert_eq!(acme.refill(500, "one").ok()["balance"], 500));
        }
    });
    acme.refill(600, "one").fails(409, "conflict");
    assert_eq!(
        acme.post("/account", json!({ "refill": 1.0 })).ok()["balance"],
        501
    );
    for too_much in [i64::MAX as u64, u64::MAX] {
        acme.refill(too_much, "two").fails(409, "conflict");
    }
    assert_eq!(acme.refill(9, "two").ok()["balance"], 510);
    assert_eq!(server.of("globex").refill(7, "one").ok()["balance"], 7);
}

fn calls_at_once_never_overdraw(rig: Rig) {
    let server = rig.policy("acme", UNLIMITED).start();
    let acme = server.of("acme");
    acme.refill(200_000_000, "a").ok();
    let answers = [(); 8].map(|()| acme.begin(SPIN)).map(|sent| sent.answer());
    answers
        .iter()
        .for_each(|answer| _ = answer.fails(402, "account"));
    let spent: u64 = answers.iter().map(|answer| answer.fuel()).sum();
    assert_eq!(
        (spent, acme.billed(), acme.balance()),
        (200_000_000, spent, 0)
    );
}

fn a_kill_leaves_a_running_call_billed_and_loses_no_fuel(rig: Rig) {
    let latch = Latch::new();
    let server = rig.policy("acme", &latch.grant()).start();
    server.of("acme").refill(1_000_000_000, "a").ok();
    let work = "for i = 1, 1000000 do end";
    let once = server.of("acme").run(work).fuel();
    let _sent = server
        .of("acme")
        .begin(&format!("{work} return {}", latch.wait()));
    let _held = latch.hold();
    // Asking the server would make it settle, so the store is read directly.
    let billed = eventually("the running call is billed", || {
        Some(rig.stored_fuel()).filter(|&billed| billed > 2 * once)
    });
    drop(server);

    let server = rig.start();
    let acme = server.of("acme");
    assert!((billed..3 * once).contains(&acme.billed()));
    assert_eq!(acme.billed() + acme.balance(), 1_000_000_000);
    acme.run("").ok();
}

fn sigterm_finishes_running_calls_and_bills_them(rig: Rig) {
    let latch = Latch::new();
    let mut server = rig.policy("acme", &latch.grant()).start();
    let sent = server.of("acme").begin(&format!("return {}", latch.wait()));
    let held = latch.hold();
    server.terminate();
    eventually("it is stopping", || {
        server.log().contains("stopping").then_some(())
    });
    held.release();
    let answer = sent.answer();
    assert_eq!(server.process.exit_code(), Some(0));
    assert_eq!(rig.stored_fuel(), answer.fuel());
    assert_eq!(answer.result(), 200);
}

#[test]
fn a_second_signal_cancels_running_calls() {
    let rig = Rig::sqlite();
    let mut server = rig.policy("acme", UNLIMITED).start();
    let sent = server.of("acme").begin(SPIN);
    eventually("the call runs", || (rig.stored_fuel() > 0).then_some(()));
    server.terminate();
    eventually("it is stopping", || {
        server.log().contains("stopping").then_some(())
    });
    server.terminate();
    let answer = sent.answer();
    answer.fails(503, "cancelled");
    assert_eq!(
        (server.process.exit_code(), rig.stored_fuel()),
        (Some(0), answer.fuel())
    );
}

const BREAK_BILLING: &str = "ALTER TABLE airsl_usage RENAME TO elsewhere";

fn sigterm_waits_for_the_store_to_take_the_last_bill(rig: Rig) {
    let mut server = rig.start();
    rig.execute(BREAK_BILLING);
    let fuel = server.of("acme").run("return 1").fuel();
    server.terminate();
    server.await_log("waiting for the store");
    rig.execute("ALTER TABLE elsewhere RENAME TO airsl_usage");
    assert_eq!(server.process.exit_code(), Some(0), "{}", server.log());
    assert_eq!(rig.stored_fuel(), fuel);
}

#[test]
fn what_cannot_be_billed_at_the_end_is_logged() {
    let rig = Rig::sqlite();
    let mut server = rig.start();
    rig.execute(BREAK_BILLING);
    // The first is in a statement that failed, and the second in none yet.
    let first = server.of("acme").run("return 1").fuel();
    server.await_log("the store fails");
    let second = server.of("acme").run("return 2").fuel();
    server.terminate();
    assert_eq!(server.process.exit_code(), Some(1));
    let log = server.log();
    let line = log
        .lines()
        .find(|line| line.contains("this was not billed"));
    let line: Value = serde_json::from_str(line.unwrap()).unwrap();
    assert_eq!(
        [&line["tenant"], &line["calls"], &line["fuel"]],
        [&json!("acme"), &json!(2), &json!(first + second)]
    );
}

#[test]
fn a_reload_is_free_only_if_it_is_cheap_and_succeeds_and_can_be_kept() {
    let rig = Rig::sqlite();
    let server = rig.policy("acme", "[capabilities.kv]").start();
    let acme = server.of("acme");
    acme.refill(1_000_000_000, "a").ok();
    let work = "for i = 1, 20000 do end function f() end";
    let loads = [
        ("costly", "for i = 1, 1000000 do end"),
        ("failing", "assert(airsstack.kv.increment('loads') == 1)"),
        ("large", "kept = ('x'):rep(1 << 20)"),
    ]
    .map(|(name, source)| {
        acme.store(name, &format!("{work} {source}")).ok()["usage"]["fuel"]
            .as_u64()
            .unwrap()
    });
    let balance = acme.balance();
    drop(server);

    let server = rig.start_with(&["--memory-budget", "2MiB"]);
    let acme = server.of("acme");
    let calls = ["costly", "failing", "large"].map(|name| acme.call(name));
    assert_eq!(calls.each_ref().map(|call| call.status), [200, 422, 200]);
    let calls = calls.map(|call| call.fuel());
    for ((load, call), free) in loads.into_iter().zip(calls).zip([10_000_000, 0, 0]) {
        assert!(call.abs_diff(load - free) < 100_000, "{loads:?} {calls:?}");
    }
    assert_eq!(acme.balance(), balance - calls.iter().sum::<u64>());
}

#[test]
fn usage_comes_in_pages_that_split_no_hour_of_a_plugin() {
    let rig = Rig::sqlite();
    let server = rig.start();
    let fill =
        "WITH RECURSIVE hours(n) AS (SELECT 1 UNION ALL SELECT n + 1 FROM hours WHERE n < 4000)
                INSERT INTO airsl_usage SELECT 'acme', n * 3600, 'p', column1, 1, 1
                FROM hours, (VALUES ('ok'), ('error'), ('fuel'))";
    rig.database().execute(fill, []).unwrap();
    let first = server.of("acme").get("/usage").ok();
    let second = server
        .of("acme")
        .get(&format!("/usage?page={}", first["next"].as_str().unwrap()))
        .ok();
    assert_eq!(
        [&first["fuel"], &second["next"]],
        [&json!(12_000), &Value::Null]
    );
    let hours = [&first, &second]
        .map(|page| page["hours"].as_array().unwrap().clone())
        .concat();
    assert!(hours.len() == 4000 && hours.iter().all(|hour| hour["calls"] == 3));
}
