//! The linter has nothing to say about this project's own Lua.

use crate::support::{Scratch, finish, repository};

/// What the hosts of these scripts give them.
const PROVIDED: [&str; 4] = [
    "--module=ghost.nudges,ghost.template",
    "--global=airsstack.capability,airsstack.shop",
    "--allow-env-prefix=SHIPPING_",
    "--allow-env=WEBHOOK_SECRET",
];

/// Lints `arguments` in the repository. There must be at least `least` files, and no finding.
#[track_caller]
fn is_quiet(arguments: &[&str], least: u32) {
    let scratch = Scratch::new();
    let mut command = scratch.command(&[&["check", "--lint"], arguments].concat());
    let printed = finish(command.current_dir(repository("")), b"").ok();
    let files = printed.strip_suffix(" file(s) linted, 0 error(s), 0 warning(s)\n");
    let files = files.and_then(|count| count.parse().ok());
    assert!(files >= Some(least), "{printed}");
}

#[test]
fn the_scripts_have_no_findings_under_confined() {
    let paths = [
        "examples",
        "benches",
        "tests/agents",
        "tests/modules",
        "tests/released",
        "host/agents/lua/types.lua",
    ];
    is_quiet(
        &[&PROVIDED[..], &["--allow-tool=shop.*"], &paths].concat(),
        45,
    );
}

#[test]
fn the_products_own_lua_has_no_findings_under_standard() {
    // The test library's parts find each other through the runner.
    let parts = [
        "clock", "compare", "crossing", "entry", "host", "http", "show", "slots",
    ];
    let parts = parts.map(|part| format!("airsstack.test.{part}")).join(",");
    is_quiet(
        &["--policy=standard", "--module", &parts, "host", "guest/src"],
        15,
    );
}

#[test]
fn the_tests_lua_has_no_findings_under_standard() {
    // Each file of `differential/fast` runs after `common.lua`, and uses these locals of it.
    let common = "--global=pick,random,report,shown";
    is_quiet(
        &[
            "--policy=standard",
            "--allow-write=heard",
            common,
            "tests/all",
        ],
        5,
    );
}
