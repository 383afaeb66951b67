//! Policies that change under a running service, and the service's own keys.

use serde_json::json;

use super::rig::{COUNTER, Latch, Rig, eventually};

on_each_store!(a_removed_tenant_can_be_invoiced_and_cleared_by_the_operator_alone);

const READER: &str = "function f() airsstack.env.get('LANG') return 'read' end";
const GRANT: &str = "capabilities.env.read = ['LANG']";

#[test]
fn a_narrowed_grant_applies_to_loaded_plugins_and_a_broken_file_changes_nothing() {
    let rig = Rig::sqlite();
    rig.files
        .write("base.toml", format!("version = 1\n{GRANT}"));
    let server = rig.policy("acme", "extends = '../base.toml'").start();
    let acme = server.tenant("acme");
    acme.store("p", READER).ok();

    rig.policy("acme", "limits.memroy = 1");
    server.await_metric("policy_errors", 1);
    assert!(server.log().contains("unknown key `limits.memroy`"));
    assert_eq!(acme.call("p").result(), "read");
    rig.policy("acme", "extends = '../base.toml'");
    server.await_metric("policy_errors", 0);
    assert_eq!(
        (
            acme.call("p").status,
            server.metric("plugin_cold_loads_total")
        ),
        (200, 0)
    );

    rig.files.write("base.toml", "version = 1");
    let narrowed = eventually("the grant is gone", || {
        Some(acme.call("p")).filter(|call| call.status != 200)
    });
    narrowed.fails(422, "denied");
}

#[test]
fn tenants_come_and_go_with_their_files() {
    let rig = Rig::sqlite();
    let server = rig.start();
    rig.policy("new", "");
    server.await_metric("tenants", 3);
    let new = server.tenant("new");
    new.run("").ok();
    std::fs::remove_file(rig.files.path("tenants/new.toml")).unwrap();
    server.await_metric("tenants", 2);
    new.run("").fails(401, "unauthorized");
    rig.policy("new", "");
    server.await_metric("tenants", 3);
    new.run("").ok();
}

fn a_removed_tenant_can_be_invoiced_and_cleared_by_the_operator_alone(rig: Rig) {
    let mut server = rig.start();
    let acme = server.tenant("acme");
    server.of("acme").refill(1_000_000_000, "a").ok();
    let fuel = acme.store("p", "").fuel();
    std::fs::remove_file(rig.files.path("tenants/acme.toml")).unwrap();
    server.await_metric("tenants", 1);
    assert_eq!(server.metric("plugins_loaded"), 0);
    for has_restarted in [false, true] {
        if has_restarted {
            drop(server);
            server = rig.start();
        }
        let operator = server.of("acme");
        let own = operator.with_token(&acme.token);
        own.get("/usage").fails(401, "unauthorized");
        own.at("").get("/openapi.json").fails(401, "unauthorized");
        assert_eq!(
            (operator.billed(), operator.balance()),
            (fuel, 1_000_000_000 - fuel)
        );
        operator.get("/plugins/p").ok();
        operator.run("").fails(404, "not_found");
        operator.post("/tokens", json!({})).fails(404, "not_found");
    }
    let operator = server.of("acme");
    let id = operator.get("/tokens").ok()["tokens"][0]["id"].take();
    operator
        .delete(&format!("/tokens/{}", id.as_str().unwrap()))
        .ok();
    operator.delete("/plugins/p").ok();
    assert_eq!(operator.get("/plugins").ok()["plugins"], json!([]));
    for unknown in ["nobody", "a%00b"] {
        server.of(unknown).get("/usage").fails(404, "not_found");
    }
    rig.policy("acme", "");
    server.await_metric("tenants", 2);
    operator
        .with_token(&acme.token)
        .run("")
        .fails(401, "unauthorized");
}

#[test]
fn a_narrowed_grant_applies_to_a_call_that_waits_for_a_stateful_plugin() {
    let (rig, latch) = (Rig::sqlite(), Latch::new());
    let server = rig
        .policy("acme", &format!("{GRANT}\n{}", latch.grant()))
        .start();
    let acme = server.of("acme");
    let source = format!("{READER} function hold() return {} end", latch.wait());
    acme.store_stateful("p", &source).ok();
    let holder = acme.begin_call("p", "hold");
    let held = latch.hold();
    let (waiter, leaver) = (acme.begin_call("p", "f"), acme.begin_call("p", "f"));
    server.await_metric("calls_running", 3);
    drop(leaver);
    server.await_metric("calls_running", 2);

    rig.policy("acme", &latch.grant());
    eventually("the grant is gone", || {
        (acme.run("airsstack.env.get('LANG')").status == 422).then_some(())
    });
    held.release();
    assert_eq!(holder.answer().result(), 200);
    waiter.answer().fails(422, "denied");
}

#[test]
fn new_service_keys_keep_plugins_loaded_and_count_the_calls_under_way() {
    let (rig, latch) = (Rig::sqlite(), Latch::new());
    let allow = |calls: u32| {
        let keys = format!("service = {{ concurrency = {calls}, plugins = {calls} }}");
        rig.policy("acme", &format!("{}\n{keys}", latch.grant()))
    };
    let server = allow(2).start();
    let acme = server.of("acme");
    acme.store_stateful("p", COUNTER).ok();
    assert_eq!(acme.call("p").result(), 1);
    let [(first, first_held), (second, second_held)] = [(); 2].map(|()| {
        (
            acme.begin(&format!("return {}", latch.wait())),
            latch.hold(),
        )
    });

    allow(1);
    server.await_log("the policy has changed");
    let third = acme.begin_call("p", "f");
    server.await_metric("calls_queued", 1);
    first_held.release();
    first.answer().ok();
    assert_eq!(
        ["calls_running", "calls_queued"].map(|name| server.metric(name)),
        [1, 1]
    );

    // Raising the limit lets it in at once.
    allow(3);
    assert_eq!(third.answer().result(), 2);
    second_held.release();
    second.answer().ok();
    for name in ["q", "r"] {
        acme.store(name, "").ok();
    }
    acme.store("s", "").fails(403, "quota");
}

#[test]
fn a_policy_that_cannot_be_served_is_explained_to_the_operator_alone() {
    let rig = Rig::sqlite();
    let server = rig
        .policy("acme", "extends = 'trusted'")
        .policy("globex", "[")
        .start();
    for tenant in ["acme", "globex"] {
        assert!(
            !server
                .tenant(tenant)
                .run("")
                .fails(503, "policy")
                .contains("toml")
        );
    }
    assert!(server.log().contains("unrestricted") && server.log().contains("globex.toml:2"));
}

#[test]
fn the_ceiling_holds_the_services_keys() {
    let rig = Rig::sqlite();
    rig.policy("ceiling", "service = { concurrency = 4, plugins = 'none' }");
    let explain = || {
        rig.files.run(&[
            "policy",
            "explain",
            "--tenant",
            "acme",
            "--policy-dir",
            "tenants",
        ])
    };
    let lowered = explain().ok();
    let line = lowered
        .lines()
        .find(|line| line.starts_with("service.concurrency"))
        .unwrap();
    assert!(
        line.contains(" 4 ") && line.contains("lowered to"),
        "{line}"
    );
    rig.policy("acme", "service.plugins = 5000");
    explain().ok();
    for (body, fault) in [
        (
            "service.concurrency = 5",
            "service.concurrency = 5 (allowed: 4)",
        ),
        (
            "service.plugin_size = '2MiB'",
            "service.plugin_size = 2MiB (allowed: 1MiB)",
        ),
        ("service.concurrency = 0", "must not be zero"),
        ("service.concurency = 1", "did you mean `concurrency`"),
    ] {
        rig.policy("acme", body);
        explain().fails(2, &["acme.toml:2", fault]);
    }
}
