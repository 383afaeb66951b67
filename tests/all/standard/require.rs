//! `require` on every surface, and Lua's own search under `standard`.

use std::os::unix::fs::symlink;

use airsl_wasm::{Engine, LuaFeature, Policy, Script};

use super::{STANDARD, printed, shows};
use crate::support::Scratch;
use crate::support::scripts::audited;

const PRESETS: [&str; 4] = ["pure", "confined", "standard", "trusted"];

#[test]
fn a_module_gets_its_name_and_file_and_gives_true_if_it_returns_nothing() {
    let scratch = Scratch::new();
    let file = scratch.write("lib/a/b.lua", "print(...)");
    for preset in PRESETS {
        let code = "print((require 'a.b'), (require 'a.b'))";
        let shown = scratch.eval(&["--lib=lib", "--policy", preset], code).ok();
        assert_eq!(
            shown,
            format!("a.b\t{}\ntrue\ttrue\n", file.display()),
            "{preset}"
        );
    }
}

#[test]
fn the_root_table_is_a_module_under_both_of_its_names() {
    for preset in PRESETS {
        let engine = Engine::builder()
            .policy(Policy::load(preset).unwrap())
            .root_table("app")
            .lua_module("other", Script::from_source(""))
            .build()
            .unwrap();
        let code =
            "return airsstack == nil and require 'airsstack' == app and require 'app' == app";
        assert!(
            engine
                .eval_to::<bool>(&Script::from_source(code))
                .result
                .unwrap(),
            "{preset}"
        );
    }
}

#[test]
fn the_search_path_covers_the_script_each_library_and_a_luarocks_tree() {
    let scratch = Scratch::new();
    scratch.write("app/first.lua", "return 'app'");
    scratch.write("lib/first.lua", "return 'hidden'");
    scratch.write("lib/second/init.lua", "return 'lib'");
    scratch.write("rocks/share/lua/5.4/third.lua", "return 'rock'");
    scratch.write(
        "app/main.lua",
        "print((require 'first'), (require 'second'), (require 'third'), ...) print(package.path)",
    );
    let ran = scratch.run(&[
        "run",
        "--policy=standard",
        "--lib=lib",
        "--lib=rocks",
        "app/main.lua",
        "x",
        "y",
    ]);
    let templates = ["app", "lib", "rocks", "rocks/share/lua/5.4"]
        .map(|root| format!("{0}/?.lua;{0}/?/init.lua", scratch.path(root).display()));
    assert_eq!(
        ran.ok(),
        format!("app\tlib\trock\tx\ty\n{}\n", templates.join(";"))
    );
}

#[test]
fn package_behaves_as_in_lua() {
    let scratch = Scratch::new();
    scratch.write("lib/vendor/deep.lua", "return 'deep'");
    scratch.write("lib/broken.lua", "return +");
    scratch.write(
        "lib/saved.lua",
        b"\xef\xbb\xbf#!/bin/lua\r\nreturn #'\xe9'\r\n",
    );
    scratch.write("lib/empty.lua", "");
    let prelude = "package.preload.early = function(...) return table.concat({ ... }, ' ') end
        table.insert(package.searchers, function(name) return name == 'late' and function() return 'last' end end)
        package.path = package.path .. ';lib/vendor/?.lua'";
    let cases = [
        ("require 'early'", "early :preload:\t:preload:"),
        ("(require 'late')", "last"),
        ("require 'deep'", "deep\tlib/vendor/deep.lua"),
        ("package.loaded.deep", "deep"),
        ("(require 'saved'), (require 'empty')", "1\ttrue"),
        (
            "dofile(package.searchpath('vendor.deep', package.path))",
            "deep",
        ),
        (
            "package.searchpath('x', 'lib/?.lua')",
            "nil\tno file 'lib/x.lua'",
        ),
        (
            "select(2, package.searchers[2]('deep'))",
            "lib/vendor/deep.lua",
        ),
        ("type(select(2, pcall(require, 'broken')))", "string"),
        ("select(3, package.loadlib('x', 'y'))", "absent"),
    ];
    shows(&scratch, &["--lib=lib"], prelude, &cases);
}

#[test]
fn a_root_gives_only_its_lua_files_and_only_to_the_loaders() {
    let scratch = Scratch::new();
    scratch.write("lib/notes.txt", "return 'notes'");
    scratch.write("lib/module.lua", "return 'module'");
    scratch.write("outside/private.lua", "return 'private'");
    symlink("../outside/private.lua", scratch.path("lib/linked.lua")).unwrap();
    symlink("notes.txt", scratch.path("lib/renamed.lua")).unwrap();
    let prelude = "local function refused(_, why) return why:find('is outside the granted read roots') ~= nil end
        package.path = package.path .. ';outside/?.lua'";
    let cases = [
        "loadfile 'lib/notes.txt'",
        "loadfile 'lib/renamed.lua'",
        "loadfile 'lib/../outside/private.lua'",
        "io.open 'lib/module.lua'",
        "pcall(require, 'private')",
        "pcall(require, 'linked')",
    ]
    .map(|attempt| format!("refused({attempt})"));
    shows(
        &scratch,
        &["--lib=lib"],
        prelude,
        &cases.each_ref().map(|case| (case.as_str(), "true")),
    );
    let granted = ["--lib=lib", "--allow-read=outside"];
    shows(
        &scratch,
        &granted,
        prelude,
        &[(
            "(require 'private'), (require 'linked')",
            "private\tprivate",
        )],
    );
}

#[test]
fn a_protected_file_is_no_module() {
    let scratch = Scratch::new();
    let kept = scratch.write("lib/kept.lua", "return 'kept'");
    let builder = Engine::builder()
        .policy(Policy::standard())
        .library(scratch.path("lib"));
    let script = Script::from_source("return (pcall(require, 'kept'))");
    for (builder, found) in [(builder.clone(), true), (builder.protect(kept), false)] {
        assert_eq!(
            builder
                .build()
                .unwrap()
                .eval_to::<bool>(&script)
                .result
                .unwrap(),
            found
        );
    }
}

#[test]
fn a_root_that_no_template_can_spell_is_still_searched() {
    let scratch = Scratch::new();
    scratch.write("why;not?/odd.lua", "return 'found'");
    assert_eq!(
        printed(&scratch, &["--lib=why;not?"], "print((require 'odd'))"),
        "found"
    );
}

#[test]
fn each_script_on_one_engine_searches_its_own_directory() {
    let scratch = Scratch::new();
    let registered = Script::from_source("return 'registered'");
    let engine = Engine::builder()
        .policy(Policy::standard())
        .lua_module("shared", registered)
        .build()
        .unwrap();
    for name in ["one", "two"] {
        scratch.write(&format!("{name}/{name}.lua"), "return ...");
        scratch.write(&format!("{name}/shared.lua"), "return 'hidden'");
        let main = scratch.write(
            &format!("{name}/main.lua"),
            format!("return require '{name}' .. require 'shared'"),
        );
        let run = engine.eval_to::<String>(&Script::from_file(main).unwrap());
        assert_eq!(run.result.unwrap(), format!("{name}registered"));
    }
}

#[test]
fn a_users_module_comes_before_a_built_in_one() {
    let scratch = Scratch::new();
    scratch.write("lib/cjson.lua", "return { _NAME = 'mine' }");
    let confined = Policy::confined().with_feature(LuaFeature::Cjson, true);
    for policy in [Policy::standard(), confined] {
        let engine = Engine::builder()
            .policy(policy)
            .library(scratch.path("lib"))
            .build()
            .unwrap();
        let script = Script::from_source(
            "return require 'cjson'._NAME .. ' ' .. require 'cjson.safe'._NAME",
        );
        assert_eq!(
            engine.eval_to::<String>(&script).result.unwrap(),
            "mine cjson"
        );
    }
    scratch
        .eval(&["--policy=trusted"], "require 'lfs'")
        .fails(1, &["not found"]);
    scratch
        .eval(STANDARD, "require 'lpeg'")
        .fails(1, &["no C modules"]);
}

#[test]
fn what_is_not_granted_fails_as_libraries_expect_and_is_audited() {
    let scratch = Scratch::new();
    let file = scratch.write("file", "");
    let code = "local handle, message, code = io.open 'file'
        print(os.getenv 'PATH', handle, type(message), code, (pcall(airsstack.env.get, 'PATH')))";
    assert_eq!(
        printed(&scratch, &["--audit=audit.jsonl"], code),
        "nil\tnil\tstring\t13\tfalse"
    );
    let audited = audited(&scratch);
    assert!(
        audited[0].ends_with(&format!("{} false", file.display())),
        "{audited:?}"
    );
    assert_eq!(audited[1..], ["env.get PATH false"; 2]);
    assert_eq!(
        printed(
            &scratch,
            &["--allow-env=PATH"],
            "print(type(os.getenv 'PATH'))"
        ),
        "string"
    );
}

#[test]
fn warnings_reach_stderr_once_they_are_on() {
    let ran = Scratch::new().eval(STANDARD, "warn 'quiet' warn '@on' warn('lo', 'ud')");
    assert_eq!(ran.stderr, "Lua warning: loud\n");
}
