//! Storing plugins, calling them, and switching between their versions.

use serde_json::{Value, json};

use super::rig::{COUNTER, Rig};

on_each_store!(
    a_version_serves_only_if_it_loads_and_can_be_rolled_back,
    a_rollback_passes_over_versions_that_were_rolled_back,
    quotas_bound_what_a_tenant_stores,
    what_was_acknowledged_survives_a_kill,
);

fn returning(value: u32) -> String {
    format!("function f() return {value} end")
}

fn a_version_serves_only_if_it_loads_and_can_be_rolled_back(rig: Rig) {
    let server = rig.start();
    let acme = server.tenant("acme");
    acme.store("p", "error('boom')").fails(422, "runtime");
    acme.call("p").fails(404, "not_found");
    for version in [1, 2] {
        assert_eq!(
            acme.store("p", &returning(version)).ok()["version"],
            version
        );
    }
    acme.store("p", "function (").fails(422, "syntax");
    assert_eq!(acme.call("p").result(), 2);
    server.of("globex").call("p").fails(404, "not_found");

    assert_eq!(
        acme.post("/plugins/p/rollback", json!({})).ok()["version"],
        1
    );
    assert_eq!(acme.call("p").result(), 1);
    acme.post("/plugins/p/rollback", json!({}))
        .fails(404, "not_found");
    let read = acme.get("/plugins/p?version=2").ok();
    assert_eq!(
        [&read["current"], &read["files"]["main.lua"]],
        [&json!(1), &json!(returning(2))]
    );
    assert_eq!(acme.store("p", &returning(3)).ok()["version"], 3);

    acme.store("a", "-- \0").ok();
    let listed = acme.get("/plugins").ok()["plugins"].take();
    assert_eq!(
        [&listed[0]["name"], &listed[1]["version"]],
        [&json!("a"), &json!(3)]
    );
    assert_eq!(acme.get("/plugins?after=a").ok()["plugins"][0]["name"], "p");
    acme.delete("/plugins/p").ok();
    for gone in [
        acme.call("p"),
        acme.get("/plugins/p"),
        acme.delete("/plugins/p"),
    ] {
        gone.fails(404, "not_found");
    }
}

fn a_rollback_passes_over_versions_that_were_rolled_back(rig: Rig) {
    let server = rig.policy("acme", "service.versions = 2").start();
    // Even a tenant that keeps only two versions keeps the good one.
    for tenant in ["globex", "acme"].map(|name| server.of(name)) {
        tenant.store("p", &returning(1)).ok();
        for bad in [2, 3, 4] {
            assert_eq!(tenant.store("p", &returning(bad)).ok()["version"], bad);
            tenant.post("/plugins/p/rollback", json!({})).ok();
            assert_eq!(tenant.call("p").result(), 1);
        }
    }
    let kept = server.of("acme").get("/plugins/p").ok()["versions"].take();
    let kept = kept.as_array().unwrap().iter().map(|kept| &kept["version"]);
    assert_eq!(Vec::from_iter(kept), [4, 1]);
}

fn quotas_bound_what_a_tenant_stores(rig: Rig) {
    let quotas = "service = { plugins = 1, plugin_size = '1KiB', versions = 2 }";
    let server = rig.policy("acme", quotas).start();
    let acme = server.tenant("acme");
    acme.store("p", &" ".repeat(1024 - "main.lua".len())).ok();
    acme.store("p", &" ".repeat(1025 - "main.lua".len()))
        .fails(413, "too_large");
    acme.store("q", "error('it was run')").fails(403, "quota");
    acme.store("p", "").ok();
    acme.store("p", "").ok();
    acme.get("/plugins/p?version=2").ok();
    acme.get("/plugins/p?version=1").fails(404, "not_found");
    acme.delete("/plugins/p").ok();
    acme.store("q", "").ok();
}

fn what_was_acknowledged_survives_a_kill(rig: Rig) {
    let server = rig.policy("acme", "[capabilities.kv]").start();
    let acme = server.tenant("acme");
    acme.store("p", "function f() return airsstack.kv.increment('n') end")
        .ok();
    assert_eq!(acme.call("p").result(), 1);
    server.of("globex").refill(1000, "first").ok();
    drop(server);

    let server = rig.start();
    assert_eq!(
        server.of("acme").with_token(&acme.token).call("p").result(),
        2
    );
    assert_eq!(
        server.of("globex").refill(1000, "first").ok()["balance"],
        1000
    );
}

#[test]
fn a_plugin_is_isolated_unless_it_asks_to_be_stateful() {
    let rig = Rig::sqlite();
    let server = rig.start();
    let acme = server.tenant("acme");
    acme.store("isolated", COUNTER).ok();
    acme.put(
        "stateful",
        json!({ "files": { "main.lua": COUNTER }, "lifetime": "stateful" }),
    )
    .ok();
    for round in [1, 2] {
        assert_eq!(
            [
                acme.call("isolated").result(),
                acme.call("stateful").result()
            ],
            [1, round]
        );
        // A change to something else leaves it loaded.
        acme.store("other", "").ok();
    }
}

#[test]
fn functions_and_events_take_json_and_modules_come_from_the_files() {
    let rig = Rig::sqlite();
    let server = rig.start();
    let acme = server.tenant("acme");
    let files = json!({
        "main.lua": "\u{feff}airsstack.ext.on('quote', function(order) return { cents = order.grams * require 'lib.rate' } end)\r\n\
                     return { count = function(...) return select('#', ...) + require 'zero' end }",
        "lib/rate.lua": "return 3",
        "zero/init.lua": "return 0",
    });
    acme.put("p", json!({ "files": files })).ok();
    let call = |body: Value| acme.post("/plugins/p/call", body);
    assert_eq!(
        call(json!({ "function": "count", "args": vec![Value::Null; 12] })).result(),
        12
    );
    assert_eq!(
        call(json!({ "event": "quote", "payload": { "grams": 2 } })).result(),
        json!({ "cents": 6 })
    );
    assert_eq!(call(json!({ "event": "other" })).result(), Value::Null);
    assert_eq!(call(json!({ "function": "missing" })).status, 422);
    for (name, cause) in [("other.lua", "main.lua"), ("../main.lua", "relative")] {
        let refused = acme.put("p", json!({ "files": { name: "" } }));
        assert!(refused.fails(422, "config").contains(cause), "{refused:?}");
    }
}

#[test]
fn a_manifest_is_negotiated_under_the_tenants_policy() {
    let rig = Rig::sqlite();
    let server = rig
        .policy("acme", "capabilities.env.read = ['A', 'B']")
        .start();
    let acme = server.tenant("acme");
    let put = |asks: &str| {
        let manifest =
            format!("[extension]\nname = 'p'\nversion = '1'\nentry = 'start.lua'\napi = 1\n{asks}");
        let source = "function f() return airsstack.ext.granted().env end";
        acme.put(
            "p",
            json!({ "files": { "extension.toml": manifest, "start.lua": source } }),
        )
    };
    put("[capabilities]\nenv.read = ['A']\noptional.env.read = ['C']").ok();
    assert!(
        put("[capabilities]\nenv.read = ['C']")
            .fails(422, "config")
            .contains("`C`")
    );
    assert!(
        put("nonsense")
            .fails(422, "policy")
            .starts_with("extension.toml:6:")
    );
    assert_eq!(acme.call("p").result(), json!({ "A": true }));
}

#[test]
fn idle_plugins_are_evicted_to_fit_the_budget_and_loaded_again_for_free() {
    let rig = Rig::sqlite();
    let server = rig.start_with(&["--memory-budget", "2MiB"]);
    let acme = server.tenant("acme");
    acme.store("first", &returning(7)).ok();
    let warm = acme.call("first").fuel();
    for number in 0..30 {
        let holds = format!("kept = ('x'):rep(100000) {}", returning(number));
        acme.store(&format!("p{number}"), &holds).ok();
    }
    assert!((1..=1 << 20).contains(&server.metric("plugins_loaded_bytes")));
    let cold = acme.call("first");
    assert_eq!((cold.fuel(), cold.result()), (warm, json!(7)));
    assert_eq!(server.metric("plugin_cold_loads_total"), 1);
}

#[test]
fn a_stateful_plugin_that_grows_is_weighed_again() {
    let rig = Rig::sqlite();
    let server = rig.start();
    let acme = server.tenant("acme");
    let files = json!({ "main.lua": "function f() kept = ('x'):rep(8 << 20) end" });
    acme.put("p", json!({ "files": files, "lifetime": "stateful" }))
        .ok();
    let before = server.metric("plugins_loaded_bytes");
    acme.call("p").ok();
    assert!(server.metric("plugins_loaded_bytes") > before + (7 << 20));
}
