//! A `require` that finds nothing, in the linter and in a run.

use std::os::unix::fs::symlink;

use super::{expect, places};
use crate::support::Scratch;

#[test]
fn a_module_is_looked_for_as_each_language_would() {
    let scratch = Scratch::new();
    scratch.write("helper.lua", "");
    scratch.write("lib/shop/prices/init.lua", "");
    let cases = [
        (
            "require 'helper' require('shop.prices') require 'airsstack'",
            "",
        ),
        (
            "require 'helpr'",
            "missing-module at 'helpr': module `helpr` not found",
        ),
        (
            "if arg[1] then require 'shop.prcies' end",
            "did you mean `shop.prices`?",
        ),
        (
            "local function lazy() return require 'absent' end",
            "--module absent",
        ),
        (
            "pcall(require, 'absent') pcall(function() require 'absent' end)",
            "",
        ),
        ("if arg[1] then require 'winapi' end", ""),
        ("require(arg[1]) require('plugins.' .. arg[1])", ""),
        ("require 'given'", ""),
        ("require 'own' -- airsl-lint: module own", ""),
    ];
    for policy in ["--policy=confined", "--policy=standard"] {
        expect(&scratch, &[policy, "--lib=lib", "--module=given"], &cases);
    }
    let lfs = "require 'lfs'";
    expect(
        &scratch,
        &[],
        &[
            (lfs, "not found"),
            ("require './helper'", "invalid require target"),
        ],
    );
    let preloaded = "package.preload['made'] = print require 'made' require 'string'";
    let moved = "package.path = 'elsewhere/?.lua' require 'absent'";
    expect(
        &scratch,
        &["--policy=standard"],
        &[(lfs, ""), (preloaded, ""), (moved, "")],
    );
    let searching = "table.insert(package.searchers, print) require 'absent'";
    let beside = (
        "require 'helper'",
        "does not look beside the script; add --lib .",
    );
    expect(&scratch, &["--policy=trusted"], &[(searching, "")]);
    expect(&scratch, &["--policy=pure", "--lib=lib"], &[beside]);
}

#[test]
fn a_module_may_name_others_from_its_scripts_directory() {
    let scratch = Scratch::new();
    scratch.write("app/shop/a.lua", "return require 'shop.b'");
    scratch.write("app/shop/b.lua", "return 1");
    scratch.write("app/shop/script.lua", "print(require 'shop.b')");
    assert_eq!(
        places(&scratch, &["app"]),
        ["app/shop/script.lua:1 missing-module"]
    );
    assert_eq!(places(&scratch, &["app/shop/a.lua"]), [""; 0]);
}

#[test]
fn the_linter_runs_no_module() {
    let scratch = Scratch::new();
    scratch.write("lib/eager.lua", "airsstack.fs.write('mark', '')");
    scratch.write("main.lua", "require 'eager'");
    for policy in ["pure", "confined", "standard", "trusted"] {
        let args = [
            "--policy",
            policy,
            "--lib=lib",
            "--allow-write=.",
            "main.lua",
        ];
        assert_eq!(places(&scratch, &args), [""; 0]);
        assert!(!scratch.path("mark").exists(), "{policy}");
        scratch.run(&[&["run"], &args[..]].concat()).ok();
        std::fs::remove_file(scratch.path("mark")).unwrap();
    }
}

fn with_linked_module() -> Scratch {
    let scratch = Scratch::new();
    scratch.write("real/module.lua", "return 'found'");
    scratch.write("real/notes.txt", "return 'notes'");
    scratch.write("app/main.lua", "print((require(arg[1] or 'linked')))");
    std::fs::create_dir(scratch.path("lib")).unwrap();
    symlink("../real/module.lua", scratch.path("lib/linked.lua")).unwrap();
    symlink("../real/notes.txt", scratch.path("lib/notes.lua")).unwrap();
    scratch
}

const LINK_ADVICE: [&str; 2] = [
    "symlink that leads out",
    "add the directory that it leads to with --lib",
];

#[test]
fn a_library_module_that_is_a_symlink_says_so_and_the_advice_works() {
    let scratch = with_linked_module();
    for policy in ["--policy=confined", "--policy=standard"] {
        let run = |rest: &[&str]| scratch.run(&[&["run", policy, "--lib=lib"], rest].concat());
        let refused = run(&["app/main.lua"]).fails(1, &LINK_ADVICE);
        assert!(!refused.stderr.contains("script directory"), "{refused:?}");
        assert_eq!(run(&["--lib=real", "app/main.lua"]).ok(), "found\n");
        assert_eq!(
            run(&["--lib=real", "app/main.lua", "notes"])
                .fails(1, &[])
                .stdout,
            ""
        );
        scratch.write("app/fixed.lua", "require 'linked'");
        let linted = scratch.run(&["check", "--lint", policy, "--lib=lib", "app/fixed.lua"]);
        assert!(linted.stdout.contains(LINK_ADVICE[1]), "{linted:?}");
    }
}

#[test]
fn luas_own_require_does_not_call_a_symlinked_module_missing() {
    let run = ["run", "--policy=trusted", "--lib=lib", "app/main.lua"];
    with_linked_module().run(&run).fails(1, &LINK_ADVICE);
}

#[test]
fn a_run_says_why_it_has_no_require() {
    let scratch = Scratch::new();
    scratch.write("main.lua", "require 'beside'");
    scratch.write("beside.lua", "");
    scratch.write("lib/other.lua", "");
    let run = |flags: &[&str]| scratch.run(&[&["run"], flags, &["main.lua"]].concat());
    let minimal = ["note: the minimal language", "--lib", "--policy confined"];
    run(&["--policy=pure"]).fails(1, &minimal);
    run(&["--policy=pure", "--lib=lib"]).fails(1, &["does not look in the script's own directory"]);
    run(&["--policy=pure", "--lib=."]).ok();
    run(&["--policy=sealed"]).fails(1, &["--allow-access require"]);
    scratch
        .eval(&[], "require 'beside'")
        .fails(1, &["no directory to `require` from"]);
    scratch
        .run_with_stdin(&["repl", "--policy=pure"], "require 'beside'")
        .fails(0, &minimal);
    assert_eq!(
        run(&["--policy=pure", "--fail-open"]).fails(0, &[]).stderr,
        ""
    );
}
