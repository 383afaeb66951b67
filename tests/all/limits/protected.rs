//! What no root covers, by every way of reading and writing.

use std::fs;
use std::os::unix::fs::symlink;

use airsl_wasm::LanguageSurface::{Full, Restricted};
use airsl_wasm::{Engine, Policy, Script};

use super::within;
use crate::support::{Scratch, finish};

#[test]
fn no_way_of_reading_reaches_a_protected_directory() {
    let scratch = Scratch::new();
    scratch.write("kept/inner.lua", "return 'hidden'");
    scratch.write("open.lua", "return 'shown'");
    symlink("kept/inner.lua", scratch.path("alias.lua")).unwrap();
    let run_as = |language, code: &str| {
        let policy = Policy::confined()
            .with_language(language)
            .with_grants(within(&scratch.root));
        let engine = Engine::builder()
            .policy(policy)
            .protect(scratch.path("kept"))
            .build()
            .unwrap();
        let source = format!("local fs, here = airsstack.fs, arg[1] return {code}");
        let script = Script::from_source(source).with_args([scratch.root.to_str().unwrap()]);
        engine
            .eval_to::<String>(&script.with_root(&scratch.root))
            .result
    };
    for language in [Restricted, Full] {
        assert_eq!(run_as(language, "require('open')").unwrap(), "shown");
    }
    for (language, code) in [
        (Restricted, "require('kept.inner')"),
        (Restricted, "require('alias')"),
        (Restricted, "fs.read(here .. '/kept/inner.lua')"),
        (Restricted, "fs.list(here .. '/kept')[1]"),
        (Full, "dofile(here .. '/kept/inner.lua')"),
        (Full, "assert(io.open(here .. '/alias.lua')):read('a')"),
    ] {
        let error = run_as(language, code).unwrap_err().to_string();
        assert!(error.contains("the host's own data"), "{code}: {error}");
    }
    // Lua's own `require` goes on to its next searcher.
    let error = run_as(Full, "require('kept.inner')")
        .unwrap_err()
        .to_string();
    assert!(error.contains("module 'kept.inner' not found"), "{error}");
    let walked = run_as(Restricted, "table.concat(fs.walk(here), ' ')").unwrap();
    assert_eq!(walked, "alias.lua kept open.lua");
}

#[test]
fn no_grant_writes_where_any_run_might_look_for_compiled_code() {
    let scratch = Scratch::new();
    scratch.write("home/.cache/airsl-wasm/old", "");
    scratch.write("home/real/note", "");
    // The cache that the tests share, so that nothing is compiled again.
    let usual = || std::env::home_dir().unwrap().join(".cache").into();
    let in_use = std::env::var_os("XDG_CACHE_HOME").unwrap_or_else(usual);
    let run = |call: &str| {
        let code = format!("airsstack.fs.{call}");
        let mut command =
            scratch.command(&["run", "--allow-read=.", "--allow-write=.", "-e", &code]);
        finish(
            command
                .env("HOME", scratch.path("home"))
                .env("XDG_CACHE_HOME", &in_use),
            b"",
        )
    };
    let entry = "0123456789abcdef-0123456789abcdef.cwasm";
    for call in [
        "write('home/.cache/airsl-wasm/new', '')",
        "remove('home/.cache/airsl-wasm/old')",
        "rename('home/.cache', 'home/moved')",
        &format!("write('home/real/{entry}', '')"),
        &format!("rename('home/real/note', 'home/real/{entry}')"),
    ] {
        run(call).fails(1, &["denied", "the host's own data"]);
    }
    run("write('home/.cache/other.cwasm', '')").ok();

    fs::remove_dir_all(scratch.path("home/.cache")).unwrap();
    symlink("real", scratch.path("home/.cache")).unwrap();
    run("mkdir('home/real/airsl-wasm')").fails(1, &["the host's own data"]);
    run("remove('home/.cache')").fails(1, &["has to stay where it is"]);
}
