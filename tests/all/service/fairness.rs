//! No tenant, and no client, holds more than its share.

use rustix::process::{Resource, getrlimit, setrlimit};

use super::rig::{COUNTER, Latch, Rig, SPIN, UNLIMITED};

#[test]
fn the_calls_of_one_plugin_wait_side_by_side() {
    let (rig, latch) = (Rig::sqlite(), Latch::new());
    let server = rig.policy("acme", &latch.grant()).start();
    let acme = server.tenant("acme");
    acme.store("p", &format!("function f() return {} end", latch.wait()))
        .ok();
    let sent = [(); 8].map(|()| acme.send("POST", "/plugins/p/call", r#"{"function": "f"}"#));
    for held in [(); 8].map(|()| latch.hold()) {
        held.release();
    }
    assert_eq!(sent.map(|sent| sent.answer().result()), [200; 8]);
}

#[test]
fn past_its_queue_a_tenant_is_refused_and_others_are_served() {
    let rig = Rig::sqlite();
    rig.policy(
        "acme",
        &format!("{UNLIMITED}\nservice = {{ concurrency = 3, queue = 1 }}"),
    );
    let server = rig.start();
    let acme = server.tenant("acme");
    let mut spinners = Vec::from([(); 3].map(|()| acme.begin(SPIN)));
    server.await_metric("calls_running", 3);
    let queued = acme.begin("return 'my turn'");
    server.await_metric("calls_queued", 1);

    let refused = acme.run("");
    refused.fails(429, "busy");
    assert!(refused.head.contains("retry-after: 1"));
    assert_eq!(server.tenant("globex").run("return 1").result(), 1);

    // A client that goes away cancels its call, and is billed for it.
    spinners.pop();
    assert_eq!(queued.answer().result(), "my turn");
    spinners.clear();
    server.await_metric("calls_running", 0);
    assert_eq!(
        server.metric(r#"calls_total{tenant="acme",outcome="cancelled"}"#),
        3
    );
    assert_eq!(server.metric(r#"fuel_total{tenant="acme"}"#), acme.billed());
}

#[test]
fn a_slow_client_holds_no_slot() {
    let rig = Rig::sqlite();
    let server = rig
        .policy(
            "acme",
            "limits.output = '32MiB'\nservice = { concurrency = 1, queue = 0 }",
        )
        .start();
    let acme = server.tenant("acme");
    let _slow_sender = acme.send_raw(&format!("{}\r\n{{", acme.head("POST", "/run", 100)));
    let slow_reader = acme.begin("return ('x'):rep(16 << 20)");
    slow_reader.0.peek(&mut [0]).unwrap();
    assert_eq!(acme.run("return 1").result(), 1);
}

#[test]
fn a_tenants_unfinished_uploads_are_bounded() {
    let rig = Rig::sqlite();
    let server = rig.start_with(&["--max-body", "1KiB"]);
    let acme = server.tenant("acme");
    let upload = format!(
        "{}\r\n{}",
        acme.head("POST", "/run", 1024),
        " ".repeat(1023)
    );
    let source = "return 'more than the sixteen bytes that are left'";
    // If the run overtakes an upload, that upload is the one refused. So each try starts afresh.
    let uploads = super::rig::eventually("the uploads count", || {
        let uploads = [(); 16].map(|()| acme.send_raw(&upload));
        server.of("globex").run(source).ok();
        (acme.run(source).status == 429).then_some(uploads)
    });
    server.of("globex").run(source).ok();
    drop(uploads);
    super::rig::eventually("they count no more", || {
        (acme.run(source).status == 200).then_some(())
    });
}

#[test]
fn room_in_memory_is_made_at_the_cost_of_the_tenant_that_holds_most() {
    let rig = Rig::sqlite();
    let server = rig.start_with(&["--memory-budget", "16MiB"]);
    let (acme, globex) = (server.of("acme"), server.of("globex"));
    globex.store_stateful("counter", COUNTER).ok();
    acme.store_stateful("counter", COUNTER).ok();
    let counts = || [&globex, &acme].map(|tenant| tenant.call("counter").result());
    assert_eq!(counts(), [1, 1]);

    // One that cannot fit displaces nothing, whether it loads so or grows so.
    let huge = "big = ('x'):rep(9 << 20)";
    acme.store("huge", &format!("{huge} function f() return #big end"))
        .ok();
    assert_eq!(acme.call("huge").result(), 9 << 20);
    acme.store_stateful("grows", &format!("function f() {huge} end"))
        .ok();
    acme.call("grows").ok();
    assert_eq!(server.metric("plugins_loaded"), 2);
    assert_eq!(counts(), [2, 2]);

    for number in 0..5 {
        acme.store(&format!("p{number}"), "big = ('x'):rep(2 << 20)")
            .ok();
    }
    assert!(server.metric("plugins_loaded_bytes") <= 8 << 20);
    assert_eq!(counts(), [3, 1]);
}

#[test]
fn a_stateful_slot_is_taken_from_the_tenant_that_holds_most() {
    let rig = Rig::sqlite();
    rig.policy("acme", "service.plugins = 'none'");
    let server = rig.start_with(&["--memory-budget", "8GiB"]);
    let (acme, globex) = (server.of("acme"), server.of("globex"));
    globex.store_stateful("counter", COUNTER).ok();
    assert_eq!(globex.call("counter").result(), 1);
    for number in 0..1024 {
        acme.store_stateful(&format!("p{number}"), "").ok();
    }
    assert_eq!(server.metric("plugin_evictions_total"), 1);
    assert_eq!(globex.call("counter").result(), 2);
}

#[test]
fn a_replica_that_is_full_refuses_more_calls() {
    let mut descriptors = getrlimit(Resource::Nofile);
    descriptors.current = descriptors.maximum;
    setrlimit(Resource::Nofile, descriptors).unwrap();
    let rig = Rig::sqlite();
    let policy = "limits = { fuel = 'none', timeout = '1h' }\nservice.concurrency = 'none'";
    let server = rig.policy("acme", policy).start();
    let sleep = || server.of("acme").begin("airsstack.time.sleep(3000)");
    let sleepers: Vec<_> = std::iter::repeat_with(sleep).take(1024).collect();
    server.await_metric("calls_running", 1024);
    server.of("globex").run("").fails(429, "busy");
    drop(sleepers);
    server.await_metric("calls_running", 0);
    server.of("globex").run("").ok();
}
