//! `ext doctor` and `ext fire`, beyond the conformance cases.

use super::{COUNTER, write_extension};
use crate::support::{Scratch, finish};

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

#[test]
fn extensions_and_tenants_that_share_a_store_never_share_keys() {
    let scratch = Scratch::new();
    let entry = "airsstack.ext.on('count', function() return airsstack.kv.increment('n') end)";
    for name in ["a", "b"] {
        write_extension(&scratch, name, "[capabilities]\nkv = true", entry);
    }
    scratch.write("c.toml", "version = 1\ncapabilities.kv.file = 'kv.db'");
    let count = |name, tenant| {
        scratch
            .run(&[
                "ext",
                "fire",
                name,
                "count",
                "--ceiling=c.toml",
                "--tenant",
                tenant,
            ])
            .ok()
    };
    let counts = [
        count("a", "one"),
        count("a", "one"),
        count("b", "one"),
        count("a", "two"),
    ];
    assert_eq!(counts.concat(), "1\n2\n1\n1\n");
}

#[test]
fn a_ceilings_secret_never_reaches_an_extensions_children() {
    let scratch = Scratch::new();
    let entry = "airsstack.ext.on('go', function() return airsstack.proc.run{'env'}.stdout end)";
    write_extension(
        &scratch,
        "e",
        "[capabilities]\nproc.run = ['env']\nenv.read = ['SHOWN']",
        entry,
    );
    let fire = |children: &str| {
        let secret = "http.secrets = [{ host = 'a.test', header = 'X-Key', variable = 'HIDDEN' }]";
        let rest =
            format!("env.read = ['SHOWN']\nproc = {{ run = ['env'], child_env = '{children}' }}");
        scratch.write(
            "c.toml",
            format!("version = 1\n[capabilities]\n{secret}\n{rest}"),
        );
        let mut command = scratch.command(&["ext", "fire", "e", "go", "--ceiling=c.toml"]);
        finish(command.env("SHOWN", "1").env("HIDDEN", "1"), b"")
    };
    let printed = fire("granted").ok();
    assert_eq!(
        (printed.contains("SHOWN=1"), printed.contains("HIDDEN=1")),
        (true, false)
    );
    fire("inherit").fails(2, &["c.toml:3:", "child processes would get it"]);
}

#[test]
fn fire_exits_with_the_code_that_the_handler_gives() {
    let scratch = Scratch::new();
    let entry = "airsstack.ext.on('tick', function() airsstack.proc.exit(3) end)";
    write_extension(&scratch, "e", "", entry);
    let ran = scratch.run(&["ext", "fire", "e", "tick"]);
    assert_eq!((ran.code, &*ran.stdout, &*ran.stderr), (3, "", ""));
}

#[test]
fn advice_to_an_extension_names_its_manifest() {
    let scratch = Scratch::new();
    for (body, advice) in [
        ("while true do end", "extension.toml may set a lower one"),
        (
            "airsstack.fs.read('e/main.lua')",
            "only what its extension.toml asks for",
        ),
    ] {
        let entry = format!("airsstack.ext.on('tick', function() {body} end)");
        write_extension(&scratch, "e", "[limits]\ninstructions = 1000", &entry);
        scratch
            .run(&["ext", "fire", "e", "tick", "--allow-read", "."])
            .fails(1, &[advice]);
    }
}
