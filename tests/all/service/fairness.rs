//! No tenant, and no client, holds more than its share.

use super::rig::{Latch, Rig, SPIN, UNLIMITED};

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
        .policy("acme", "service = { concurrency = 1, queue = 0 }")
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
    let uploads = [(); 16].map(|()| acme.send_raw(&upload));
    let source = "return 'more than the sixteen bytes that are left'";
    super::rig::eventually("the uploads count", || {
        (acme.run(source).status == 429).then_some(())
    });
    server.of("globex").run(source).ok();
    drop(uploads);
    super::rig::eventually("they count no more", || {
        (acme.run(source).status == 200).then_some(())
    });
}
