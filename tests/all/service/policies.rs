//! Policies that change under a running service, and the service's own keys.

use super::rig::{Rig, eventually};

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
    new.run("").fails(404, "not_found");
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
