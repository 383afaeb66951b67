//! Ways to spell a path that must not lead anywhere else, nor tell what is there.

use std::os::unix::fs::symlink;

use airsl_wasm::{Engine, GrantSet, Policy, Script};

use crate::support::Scratch;
use crate::support::scripts::printed;

/// `root/out` leads to `secret`, which nothing grants.
fn with_a_link_out() -> Scratch {
    let scratch = Scratch::new();
    scratch.write("secret/key", "");
    scratch.write("root/file", "");
    symlink("../secret", scratch.path("root/out")).unwrap();
    scratch
}

#[test]
fn one_link_too_many_is_an_error_and_no_way_out() {
    let code = "local path = ('root/out/../'):rep(40) .. 'root/out'
        print((require'lfs'.chdir(path)), select(2, pcall(proc.run, { 'ls' }, { cwd = path })).message:match('Too many'))";
    let flags = ["--policy=standard", "--allow-read=root", "--allow-exec=ls"];
    assert_eq!(printed(&with_a_link_out(), &flags, code), "nil\tToo many");
}

#[test]
fn what_is_concealed_behind_a_link_gets_one_answer() {
    let scratch = with_a_link_out();
    symlink("../secret/../root", scratch.path("root/back")).unwrap();
    let policy = Policy::standard().with_grants(GrantSet::none().allow_read(scratch.path("root")));
    let engine = Engine::builder()
        .policy(policy)
        .conceal_paths()
        .build()
        .unwrap();
    let code = "return select(2, pcall(airsstack.fs.read, arg[1])).kind .. tostring(require'lfs'.chdir(arg[1]))";
    for path in [
        "out",
        "out/key",
        "out/key/x",
        "out/absent/x",
        "out/../root",
        "back",
    ] {
        let path = scratch.path("root").join(path);
        let script = Script::from_source(code).with_args([path.to_str().unwrap()]);
        let answer = engine.eval_to::<String>(&script).result.unwrap();
        assert_eq!(answer, "deniednil", "{path:?}");
    }
}

#[test]
fn a_sealed_search_for_modules_does_not_tell_what_exists() {
    let scratch = with_a_link_out();
    scratch.write(
        "sealed.toml",
        "version = 1\nextends = 'standard'\nsealed = true\naccess = ['stdout', 'require']",
    );
    scratch.write("root/m.lua", "");
    scratch.write(
        "root/main.lua",
        "for _, way in ipairs{ './', 'secret/../', 'absent/../' } do print(type(loadfile(way .. 'root/m.lua'))) end",
    );
    let ran = scratch.run(&["run", "--policy=sealed.toml", "root/main.lua"]);
    assert_eq!(ran.ok(), "function\nnil\nnil\n");
}

#[test]
fn a_final_slash_never_names_a_file() {
    let scratch = Scratch::new();
    scratch.write("f", "kept");
    scratch.write("d/inner", "");
    let code = "for _, refused in ipairs{
          function() return os.rename('f', 'new/') end, function() return os.rename('f/', 'new') end,
          function() return os.remove('f/') end, function() return io.open('f/', 'w') end,
          function() return io.open('new/', 'w') end, function() return io.open('f/.') end,
          function() return require'lfs'.attributes('f/') end, function() return fs.exists('f/') end,
          function() return pcall(fs.atomic_write, 'new/', '') end, function() return pcall(fs.copy, 'f', 'new/') end,
        } do assert(not refused()) end
        assert(os.rename('d/', 'e/')) fs.mkdir('g/') print(table.concat(fs.list('./'), ' '))";
    let flags = ["--policy=standard", "--allow-read=.", "--allow-write=."];
    assert_eq!(printed(&scratch, &flags, code), "e f g");
    assert_eq!(scratch.read("f"), "kept");
}
