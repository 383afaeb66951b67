//! `ext doctor` and `ext fire`, beyond the conformance cases.

use super::{COUNTER, write_extension};
use crate::support::Scratch;

#[test]
fn a_tenants_policy_is_the_ceiling_of_its_extensions() {
    let scratch = Scratch::new();
    let entry = "airsstack.ext.on('go', function(path) return airsstack.fs.read(path) end)";
    write_extension(
        &scratch,
        "e",
        "[capabilities]\nfs.read = ['$ROOT/$TENANT']",
        entry,
    );
    scratch.write(
        "d/acme.toml",
        "version = 1\ncapabilities.fs.read = ['$ROOT/$TENANT']",
    );
    scratch.write("d/trial.toml", "version = 1");
    scratch.write("acme/f", "theirs");
    let root = format!("--var=ROOT={}", scratch.root.display());
    let fire = |flags: &[&str]| {
        scratch.run_with_stdin(
            &[&["ext", "fire", "e", "go", &root], flags].concat(),
            "\"acme/f\"",
        )
    };
    assert_eq!(
        fire(&["--policy-dir=d", "--tenant=acme"]).ok(),
        "\"theirs\"\n"
    );
    assert_eq!(
        fire(&["--ceiling=d/acme.toml", "--tenant=acme", "--isolated"]).ok(),
        "\"theirs\"\n"
    );
    fire(&["--policy-dir=d", "--tenant=trial"])
        .fails(1, &["airsl ext fire: extension `e` was not loaded"]);
    fire(&[
        "--ceiling=d/trial.toml",
        "--tenant=acme",
        "--allow-read=acme",
    ])
    .fails(2, &["exceeds the ceiling"]);
    fire(&["--tenant=acme"]).fails(2, &["--tenant needs"]);
    fire(&["--ceiling=trusted"]).fails(2, &["cannot have unrestricted"]);
}

#[test]
fn doctor_shows_the_newer_limits_and_grants_only_when_they_are_set() {
    let scratch = Scratch::new();
    write_extension(
        &scratch,
        "e",
        "[capabilities]\nhttp.hosts = ['a.test']\nkv = true\n[limits]\ntimeout = '2s'",
        "",
    );
    let printed = scratch.run(&["ext", "doctor", "e", "--kv", "kv.db"]).ok();
    let (ceiling, negotiated) = printed.split_once("negotiated:\n").unwrap();
    assert!(!ceiling.contains("timeout"));
    assert_eq!(
        negotiated,
        "  language:     restricted
  grants:       kv default/e
  memory:       67108864 bytes
  instructions: 100000000 instructions
  timeout:      2s
requested:
  http.hosts   a.test                   denied    (not among the granted hosts: none)
  kv           namespace                granted
decision:     deny — http.hosts `a.test`: not among the granted hosts: none
"
    );
}

#[test]
fn a_manifests_text_cannot_forge_a_line_of_doctor() {
    let scratch = Scratch::new();
    write_extension(
        &scratch,
        "e",
        "[capabilities]\nenv.read = [\"\\u001b[2J\\ndecision:     approve\"]",
        "",
    );
    let printed = scratch.run(&["ext", "doctor", "e"]).ok();
    assert_eq!(
        printed
            .lines()
            .filter(|line| line.starts_with("decision:"))
            .count(),
        1
    );
    assert!(!printed.contains('\u{1b}'));
}

#[test]
fn a_manifest_with_a_byte_order_mark_and_crlf_loads() {
    let scratch = Scratch::new();
    write_extension(&scratch, "e", "", COUNTER);
    scratch.write(
        "e/extension.toml",
        format!(
            "\u{feff}{}",
            scratch.read("e/extension.toml").replace('\n', "\r\n")
        ),
    );
    assert_eq!(
        scratch
            .run_with_stdin(&["ext", "fire", "e", "tick"], "\u{feff}{}\r\n")
            .ok(),
        "1\n"
    );
}

#[test]
fn fire_prints_the_scripts_output_then_the_result_and_runs_finalizers() {
    let scratch = Scratch::new();
    let entry = "kept = setmetatable({}, { __gc = function() print('gc') end })
                 airsstack.ext.on('go', function(p) print('during'); return p end)";
    write_extension(&scratch, "e", "", entry);
    let printed = scratch
        .run_with_stdin(
            &["ext", "fire", "e", "go"],
            r#"{"b":9007199254740993,"a":[1.0,null]}"#,
        )
        .ok();
    assert_eq!(
        printed,
        "during\n{\"a\":[1.0,null],\"b\":9007199254740993}\ngc\n"
    );
}
