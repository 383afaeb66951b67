//! Naming a tenant, and reloading a directory of them.

use std::path::Path;
use std::process::Command;
use std::sync::Arc;

use airsl_wasm::{Engine, HostModule, PolicyLoader, Script, TenantDirectory};

use super::write_policy;
use crate::support::{BINARY, Scratch, finish};

fn open(scratch: &Scratch) -> TenantDirectory {
    TenantDirectory::open(&scratch.root, PolicyLoader::new()).unwrap()
}

fn grants(tenants: &TenantDirectory, name: &str) -> String {
    tenants.policy(name).unwrap().grants().to_string()
}

#[test]
fn a_tenant_name_is_an_identifier_and_never_a_path() {
    let scratch = Scratch::new();
    for file in [
        "outside.toml",
        "d/ceiling.toml",
        "d/_base.toml",
        "d/sub/t.toml",
        "d/.toml",
    ] {
        write_policy(&scratch, file, "");
    }
    for name in [
        "../outside",
        "sub/t",
        "ceiling",
        "_base",
        "",
        ".",
        &"a".repeat(65),
    ] {
        scratch
            .eval(&["--policy-dir", "d", "--tenant", name], "")
            .fails(2, &["invalid tenant name"]);
    }
    scratch
        .eval(&["--policy-dir", "d", "--tenant", "absent"], "")
        .fails(2, &["tenant `absent` has no policy"]);
}

#[test]
fn half_a_tenancy_is_a_usage_error_and_not_the_default_policy() {
    let scratch = Scratch::new();
    write_policy(&scratch, "d/t.toml", "");
    scratch
        .eval(&["--tenant", "t"], "")
        .fails(2, &["--policy-dir"]);
    scratch
        .eval(&["--policy-dir", "d"], "")
        .fails(2, &["--tenant"]);
    scratch
        .eval(
            &["--tenant", "t", "--policy-dir", "d", "--policy", "trusted"],
            "",
        )
        .fails(2, &["--policy cannot"]);
    scratch
        .eval(
            &["--tenant", "t", "--policy-dir", "d", "--var", "TENANT=u"],
            "",
        )
        .fails(2, &["`$TENANT`"]);
}

#[test]
fn the_kv_flag_takes_the_tenants_name_as_its_namespace() {
    let scratch = Scratch::new();
    write_policy(&scratch, "d/t.toml", "");
    assert!(
        scratch
            .run(&["doctor", "--kv", "kv.db"])
            .ok()
            .contains("kv default\n")
    );
    assert!(
        scratch
            .run(&[
                "doctor",
                "--kv",
                "kv.db",
                "--tenant",
                "t",
                "--policy-dir",
                "d"
            ])
            .ok()
            .contains("kv t\n")
    );
}

#[test]
fn a_reload_adds_changes_and_removes_tenants() {
    let scratch = Scratch::new();
    write_policy(&scratch, "a.toml", "");
    write_policy(&scratch, "b.toml", "");
    let tenants = open(&scratch);
    write_policy(&scratch, "a.toml", "capabilities.env.read = ['$TENANT']");
    std::fs::rename(scratch.path("b.toml"), scratch.path("c.toml")).unwrap();
    assert_eq!(
        (tenants.tenants(), grants(&tenants, "a")),
        (vec!["a".into(), "b".into()], "none".into())
    );
    assert_eq!(tenants.reload().unwrap(), []);
    assert_eq!(
        (tenants.tenants(), grants(&tenants, "a")),
        (vec!["a".into(), "c".into()], "env a".into())
    );
    assert!(tenants.policy("b").is_err());
}

#[test]
fn a_broken_file_keeps_its_last_good_policy_until_the_ceiling_forbids_that() {
    let scratch = Scratch::new();
    write_policy(&scratch, "ceiling.toml", "capabilities.env.read = ['A']");
    write_policy(&scratch, "a.toml", "capabilities.env.read = ['A']");
    write_policy(&scratch, "never.toml", "oops = 1");
    let tenants = open(&scratch);
    assert_eq!(tenants.policy("never").unwrap_err().key(), Some("oops"));

    write_policy(&scratch, "a.toml", "limits.memory = 'lots'");
    for _ in 0..2 {
        let errors = tenants.reload().unwrap();
        assert_eq!(
            (&*errors[0].0, errors[0].1.key()),
            ("a", Some("limits.memory"))
        );
        assert_eq!(grants(&tenants, "a"), "env A");
    }
    write_policy(&scratch, "ceiling.toml", "");
    tenants.reload().unwrap();
    assert!(tenants.policy("a").is_err());
}

#[test]
fn a_broken_or_vanished_ceiling_widens_nothing() {
    let scratch = Scratch::new();
    write_policy(&scratch, "ceiling.toml", "");
    write_policy(&scratch, "a.toml", "");
    let tenants = open(&scratch);
    write_policy(&scratch, "a.toml", "capabilities.proc.run = ['sh']");
    write_policy(&scratch, "ceiling.toml", "[broken");
    assert!(
        tenants.reload().unwrap()[0]
            .1
            .file()
            .unwrap()
            .ends_with("ceiling.toml")
    );
    assert_eq!(grants(&tenants, "a"), "none");
    std::fs::remove_file(scratch.path("ceiling.toml")).unwrap();
    assert!(
        tenants
            .reload()
            .unwrap_err()
            .to_string()
            .contains("is gone")
    );
    assert_eq!(grants(&tenants, "a"), "none");
}

#[test]
fn a_run_in_flight_keeps_the_policy_it_started_with() {
    let scratch = Arc::new(Scratch::new());
    write_policy(&scratch, "a.toml", "capabilities.env.read = ['A']");
    let tenants = Arc::new(open(&scratch));
    let (files, directory) = (Arc::clone(&scratch), Arc::clone(&tenants));
    let operator = HostModule::new("operator").function("revoke", move |_, (): ()| {
        write_policy(&files, "a.toml", "");
        Ok(directory.reload()?.len())
    });
    let script =
        Script::from_source("airsstack.operator.revoke(); return (pcall(airsstack.env.get, 'A'))");
    let may_read = || {
        let engine = Engine::builder()
            .policy(tenants.policy("a").unwrap())
            .module(operator.clone());
        engine
            .build()
            .unwrap()
            .eval_to::<bool>(&script)
            .result
            .unwrap()
    };
    assert_eq!([may_read(), may_read()], [true, false]);
}

#[test]
fn the_example_runs_two_tenants_at_once_and_neither_sees_the_other() {
    let mut example = Command::new(Path::new(BINARY).with_file_name("examples").join("tenants"));
    assert_eq!(
        finish(
            example.env("ACME_REGION", "eu").env("GLOBEX_REGION", "us"),
            b""
        )
        .ok(),
        "acme sees of acme: file anvils, variable eu, global set
acme sees of globex: file refused, variable refused, global nil
globex sees of globex: file hammocks, variable us, global set
globex sees of acme: file refused, variable refused, global nil
"
    );
}
