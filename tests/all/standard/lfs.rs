//! The built-in `lfs`. Expected texts are those of LuaFileSystem 1.8.0.

use std::fs::Permissions;
use std::os::unix::fs::{PermissionsExt, symlink};

use airsl_wasm::{Engine, GrantSet, Lifetime, Plugin, Policy, Script};

use super::{printed, shows};
use crate::support::Scratch;

const PRELUDE: &str = "local lfs = require 'lfs'";
const WORK: &[&str] = &["--allow-read=work", "--allow-write=work"];

#[test]
fn it_describes_and_lists_what_is_granted() {
    let scratch = Scratch::new();
    let file = scratch.write("work/file", "12345");
    std::fs::set_permissions(file, Permissions::from_mode(0o640)).unwrap();
    symlink("file", scratch.path("work/link")).unwrap();
    let prelude = "local lfs = require 'lfs' local file, link = lfs.attributes 'work/link', lfs.symlinkattributes 'work/link'
        local names = {} for name in lfs.dir 'work' do names[#names + 1] = name end";
    let cases = [
        (
            "file.mode, file.size, file.permissions, file.nlink, file.target",
            "file\t5\trw-r-----\t1\tnil",
        ),
        (
            "link.mode, link.target, link.ino ~= file.ino",
            "link\tfile\ttrue",
        ),
        (
            "lfs.attributes('work', 'mode'), lfs.attributes('work', { own = 1 }).own",
            "directory\t1",
        ),
        ("table.concat(names, ' ')", ". .. file link"),
        (
            "lfs.attributes 'work/none'",
            "nil\tcannot obtain information from file 'work/none': No such file or directory\t2",
        ),
        (
            "pcall(lfs.dir, 'work/none')",
            "false\tcannot open work/none: No such file or directory",
        ),
        (
            "pcall(lfs.attributes, 'work', 'colour')",
            "false\tinvalid attribute name 'colour'",
        ),
        (
            "(lfs.attributes ''), (lfs.attributes 'work/none/..')",
            "nil\tnil",
        ),
    ];
    shows(&scratch, WORK, prelude, &cases);
}

#[test]
fn it_changes_one_entry_at_a_time() {
    let scratch = Scratch::new();
    scratch.write("work/full/file", "");
    let cases = [
        ("lfs.mkdir 'work/new'", "true"),
        ("lfs.mkdir 'work/new'", "nil\tFile exists\t17"),
        ("lfs.mkdir 'work/a/b'", "nil\tNo such file or directory\t2"),
        ("lfs.rmdir 'work/full'", "nil\tDirectory not empty\t39"),
        ("lfs.rmdir 'work/full/file'", "nil\tNot a directory\t20"),
        ("lfs.rmdir 'work/new'", "true"),
        ("lfs.touch('work/full/file', 100, 200)", "true"),
        (
            "lfs.attributes('work/full/file', 'access'), lfs.attributes('work/full/file', 'modification')",
            "100\t200",
        ),
        (
            "lfs.touch 'work/full/file', lfs.attributes('work/full/file', 'modification') > 200",
            "true\ttrue",
        ),
        ("lfs.touch 'work/none'", "nil\tNo such file or directory\t2"),
    ];
    shows(&scratch, WORK, PRELUDE, &cases);
}

#[test]
fn a_directory_lock_is_held_until_it_is_freed() {
    let scratch = Scratch::new();
    scratch.write("work/file", "");
    let code = "local lfs = require 'lfs' local lock = lfs.lock_dir 'work'
        print(lfs.lock_dir 'work') lock:free() print(lfs.lock_dir 'work' ~= nil)";
    assert_eq!(printed(&scratch, WORK, code), "nil\tFile exists\ntrue");
    assert!(!scratch.path("work/lockfile.lfs").exists());
}

#[test]
fn it_reaches_nothing_that_is_not_granted() {
    let scratch = Scratch::new();
    let file = scratch.write("other/file", "");
    std::fs::create_dir_all(scratch.path("other/empty")).unwrap();
    std::fs::create_dir(scratch.path("work")).unwrap();
    symlink("../other", scratch.path("work/out")).unwrap();
    let before = file.metadata().unwrap().modified().unwrap();
    let cases = [
        ("select(3, lfs.attributes 'work/out/file')", "13"),
        ("select(3, lfs.symlinkattributes 'other/file')", "13"),
        ("select(3, lfs.mkdir 'work/out/new')", "13"),
        ("select(3, lfs.rmdir 'work/out/empty')", "13"),
        ("select(3, lfs.touch('work/out/file', 1))", "13"),
        ("select(3, lfs.link('work', 'work/again', true))", "13"),
        (
            "(lfs.chdir 'work/out'), (lfs.lock_dir 'other'), (pcall(lfs.dir, 'other'))",
            "nil\tnil\tfalse",
        ),
    ];
    shows(&scratch, WORK, PRELUDE, &cases);
    assert_eq!(file.metadata().unwrap().modified().unwrap(), before);
    assert_eq!(std::fs::read_dir(scratch.path("other")).unwrap().count(), 2);
    shows(
        &scratch,
        &["--allow-read=other"],
        PRELUDE,
        &[("select(3, lfs.touch 'other/file')", "13")],
    );
}

#[test]
fn links_are_made_under_unrestricted_grants() {
    let scratch = Scratch::new();
    scratch.write("file", "text");
    scratch.write(
        "open.toml",
        "version = 1\nextends = 'standard'\ncapabilities.unrestricted = true",
    );
    let code = "local lfs = require 'lfs' assert(lfs.link('file', 'soft', true)) assert(lfs.link('file', 'hard'))
        print(lfs.attributes('soft', 'nlink'))";
    assert_eq!(scratch.eval(&["--policy=open.toml"], code).ok(), "2\n");
    assert_eq!(
        scratch.path("soft").read_link().unwrap().to_str(),
        Some("file")
    );
}

#[test]
fn a_change_of_directory_moves_files_and_children_and_can_be_undone() {
    let scratch = Scratch::new();
    scratch.write("work/inner/file", "inner");
    let inner = scratch.path("work/inner").display().to_string();
    let cases = [
        (
            "lfs.chdir 'work', lfs.chdir 'inner', (lfs.chdir 'file')",
            "true\ttrue\tnil",
        ),
        ("lfs.currentdir()", &inner),
        (
            "io.open 'file':read 'a', airsstack.fs.read 'file'",
            "inner\tinner",
        ),
        ("airsstack.proc.run { 'cat', 'file' }.stdout", "inner"),
        ("lfs.chdir(start), lfs.currentdir() == start", "true\ttrue"),
    ];
    let prelude = "local lfs = require 'lfs' local start = lfs.currentdir()";
    shows(
        &scratch,
        &["--allow-read=work", "--allow-exec=cat"],
        prelude,
        &cases,
    );
}

#[test]
fn a_change_of_directory_is_the_engines_own() {
    let scratch = Scratch::new();
    let policy = Policy::standard().with_grants(GrantSet::none().allow_read(&scratch.root));
    let [moved, other] =
        [(); 2].map(|()| Engine::builder().policy(policy.clone()).build().unwrap());
    let start = std::env::current_dir().unwrap();
    let change = Script::from_source("assert(require 'lfs'.chdir(...))")
        .with_args([scratch.root.to_str().unwrap()]);
    moved.eval(&change).result.unwrap();
    let ask = Script::from_source("return require 'lfs'.currentdir()");
    let directories =
        [moved, other].map(|engine| engine.eval_to::<std::path::PathBuf>(&ask).result.unwrap());
    assert_eq!(directories, [scratch.root.clone(), start.clone()]);
    assert_eq!(std::env::current_dir().unwrap(), start);
}

#[test]
fn every_call_of_a_plugin_starts_where_its_loading_moved_to() {
    let scratch = Scratch::new();
    scratch.write("inner/file", "");
    let policy = Policy::standard().with_grants(GrantSet::none().allow_read(&scratch.root));
    let code = "local lfs = require 'lfs' assert(lfs.chdir(...))
        return { descend = function() return lfs.chdir 'inner' and lfs.currentdir() end }";
    let script = Script::from_source(code).with_args([scratch.root.to_str().unwrap()]);
    let plugin = Plugin::load(
        Engine::builder().policy(policy),
        &script,
        Lifetime::Isolated,
    )
    .result
    .unwrap();
    for _ in 0..2 {
        let reached = plugin
            .call::<std::path::PathBuf>("descend", ())
            .result
            .unwrap();
        assert_eq!(reached, scratch.path("inner"));
    }
}
