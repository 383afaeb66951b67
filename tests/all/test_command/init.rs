//! `init`.

use std::path::Path;
use std::process::Command;

use crate::support::{BINARY, Scratch, finish};

/// Makes a start, runs the commands that it advises, and gives what each printed.
///
/// The linter must find nothing in it under the flags `policy`.
fn try_start(kind: &str, policy: &str) -> Vec<String> {
    let scratch = Scratch::new();
    let printed = scratch.run(&["init", kind, "new/My Start_2"]).ok();
    let directory = scratch.path("new/My Start_2");
    let settings = scratch.read("new/My Start_2/.luarc.json");
    let settings: serde_json::Value = serde_json::from_str(&settings).unwrap();
    let types = directory.join(settings["workspace.library"][0].as_str().unwrap());
    assert!(types.join("airsstack.test.lua").is_file());
    let commands = printed.lines().filter_map(|line| line.strip_prefix("  "));
    let run = |command: &str| {
        let mut shell = Command::new("/bin/sh");
        shell.args(["-c", command]).current_dir(&directory);
        finish(shell.env("PATH", Path::new(BINARY).parent().unwrap()), b"").ok()
    };
    let linted = run(&format!("airsl-wasm check --lint {policy}"));
    assert!(linted.ends_with(" 0 error(s), 0 warning(s)\n"), "{linted}");
    commands.map(run).collect()
}

#[test]
fn the_script_runs_and_passes_its_tests() {
    let printed = try_start("script", "--policy policy.toml");
    assert!(
        printed[0].contains(r#""totals":{"cake":380,"tea":750}"#),
        "{printed:?}"
    );
    assert!(printed[1].contains("2 passed, 0 failed"), "{printed:?}");
}

#[test]
fn the_extension_answers_and_passes_its_tests() {
    let printed = try_start("extension", "--policy ceiling.toml");
    assert!(printed[0].contains("my-start-2"), "{printed:?}");
    assert!(printed[1].starts_with(r#"{"cents":790,"#), "{printed:?}");
    assert!(printed[2].contains("2 passed, 0 failed"), "{printed:?}");
}

#[test]
fn the_tenant_runs_and_passes_its_tests() {
    let printed = try_start("tenant", "--tenant example --policy-dir policies");
    assert!(
        printed[0].contains("0 error(s), 0 warning(s)"),
        "{printed:?}"
    );
    assert_eq!(printed[1], "{\"cents\":2700}\n");
    assert!(printed[2].contains("4 passed, 0 failed"), "{printed:?}");
}

#[test]
fn nothing_is_written_if_anything_is_in_the_way() {
    let scratch = Scratch::new();
    scratch.write("a/policy.toml", "mine");
    std::os::unix::fs::symlink("../elsewhere", scratch.path("a/.luarc.json")).unwrap();
    scratch
        .run(&["init", "script", "a"])
        .fails(1, &["`a/policy.toml`, `a/.luarc.json`"]);
    assert_eq!(scratch.read("a/policy.toml"), "mine");
    assert!(!scratch.path("a/main.lua").exists() && !scratch.path("elsewhere").exists());

    scratch.write("b/data", "a file where a directory goes");
    scratch
        .run(&["init", "script", "b"])
        .fails(1, &["cannot write `b/data/"]);
    assert_eq!(std::fs::read_dir(scratch.path("b")).unwrap().count(), 1);
}
