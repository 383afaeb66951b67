//! Nothing that a script does to files changes what a policy grants when it is next loaded.

use std::fs;
use std::os::unix::fs::symlink;
use std::path::PathBuf;

use airsl_wasm::{GrantSet, Policy, PolicyLoader, Script};
use proptest::prelude::*;

use super::{engine, within};
use crate::support::Scratch;

const STAYS: [&str; 2] = ["denied", "has to stay where it is"];
const FULL: &str = "version = 1\nlanguage = 'full'\nlua.lfs = true";

/// `t/out/box/in` leads to `secret`, which nothing grants.
fn with_a_link_to_a_secret() -> Scratch {
    let scratch = Scratch::new();
    scratch.write("secret/key", "hidden");
    scratch.write("t/out/box/file", "");
    symlink(scratch.path("secret"), scratch.path("t/out/box/in")).unwrap();
    scratch
}

#[test]
fn a_link_cannot_be_moved_onto_the_way_to_a_root() {
    let scratch = with_a_link_to_a_secret();
    let flags = ["--allow-read", "t/later/in", "--allow-write", "t"];
    for holder in ["t/out/box", "t/out"] {
        let code = format!("airsstack.fs.rename('{holder}', 't/later')");
        scratch.eval(&flags, &code).fails(1, &STAYS);
    }
    let read = "print(airsstack.fs.read('secret/key'))";
    scratch
        .eval(&flags, read)
        .fails(1, &["outside the granted read roots"]);
}

#[test]
fn the_full_language_cannot_put_a_link_in_place_of_a_root() {
    let scratch = with_a_link_to_a_secret();
    scratch.write("full.toml", FULL);
    fs::create_dir(scratch.path("t/root")).unwrap();
    let flags = [
        "--policy=full.toml",
        "--allow-read=t/root",
        "--allow-write=t",
    ];
    let code = "assert(os.remove('t/root')) assert(os.rename('t/out/box/in', 't/root'))";
    scratch.eval(&flags, code).fails(1, &STAYS[1..]);
    assert!(!scratch.path("t/root").exists());
}

#[test]
fn a_root_that_is_a_link_works_and_stays() {
    let scratch = with_a_link_to_a_secret();
    let flags = ["--allow-read", "t/out/box/in", "--allow-write", "t"];
    for removal in ["remove('t/out/box/in')", "remove_dir('t/out')"] {
        scratch
            .eval(&flags, &format!("airsstack.fs.{removal}"))
            .fails(1, &STAYS);
    }
    assert!(scratch.path("t/out/box/file").exists());
    let read = "print(airsstack.fs.read('t/out/box/in/key'))";
    assert_eq!(scratch.eval(&flags, read).ok(), "hidden\n");
}

#[test]
fn a_root_that_is_a_dangling_link_grants_the_place_that_it_leads_to() {
    let scratch = Scratch::new();
    symlink("store/today", scratch.path("current")).unwrap();
    let grants = GrantSet::none().allow_read(scratch.path("current"));
    assert_eq!(
        grants.read_roots().collect::<Vec<_>>(),
        [scratch.path("store/today")]
    );
}

#[test]
fn what_holds_no_link_can_be_moved_and_a_trusted_script_moves_anything() {
    let scratch = with_a_link_to_a_secret();
    scratch.write("t/plain/deep/file", "kept");
    scratch
        .eval(
            &["--allow-write=t"],
            "airsstack.fs.rename('t/plain', 't/moved')",
        )
        .ok();
    assert_eq!(scratch.read("t/moved/deep/file"), "kept");
    scratch
        .eval(
            &["--policy=trusted"],
            "airsstack.fs.rename('t/out', 't/later')",
        )
        .ok();
    assert!(scratch.path("t/later/box/in").is_symlink());
}

#[test]
fn a_tenant_cannot_rewrite_a_policy_or_a_ceiling() {
    let scratch = Scratch::new();
    let policy = "version = 1\nextends = '../../base/all.toml'";
    scratch.write(
        "base/all.toml",
        "version = 1\ncapabilities.fs = { read = ['..'], write = ['..'] }",
    );
    for name in ["a", "b", "ceiling"] {
        scratch.write(&format!("etc/tenants/{name}.toml"), policy);
    }
    scratch.write(
        "etc/tenants/d.toml",
        "version = 1\nextends = '../../plans/$TENANT.toml'",
    );
    scratch.write("plans/d.toml", "version = 1\nextends = 'not-yet.toml'");
    scratch.write("plans/e.toml", "version = 1");
    symlink("../../plans/e.toml", scratch.path("etc/tenants/e.toml")).unwrap();
    scratch.write("new", "");
    let run = |call: &str| {
        scratch.eval(
            &["--policy-dir=etc/tenants", "--tenant=a"],
            &format!("airsstack.fs.{call}"),
        )
    };
    for call in [
        "write('etc/tenants/a.toml', '')",
        "append('etc/tenants/b.toml', '')",
        "atomic_write('etc/tenants/c.toml', '')",
        "remove('etc/tenants/ceiling.toml')",
        "mkdir('etc/tenants/Ceiling.TOML/below')",
        "copy('new', 'base/all.toml')",
        "rename('new', 'base/all.toml')",
        "rename('etc', 'other')",
        "remove_dir('base')",
        "write('plans/d.toml', '')",
        "write('plans/not-yet.toml', '')",
        "write('plans/e.toml', '')",
        "rename('plans', 'other')",
    ] {
        run(call).fails(1, &["denied", "the host's own data"]);
    }
    run("read('etc/tenants/a.toml')").ok();
    run("mkdir('etc/tenants/a') airsstack.fs.write('etc/tenants/a/data.toml', '')").ok();
}

#[test]
fn an_extension_cannot_rewrite_its_manifest() {
    let scratch = Scratch::new();
    let manifest = "[extension]\nname = 'e'\nversion = '1'\nentry = 'main.lua'\napi = 1\n\
                    [capabilities]\nfs.write = ['$HERE']";
    scratch.write("e/extension.toml", manifest);
    scratch.write(
        "e/main.lua",
        "airsstack.fs.write('e/note', '') airsstack.fs.write('e/extension.toml', '')",
    );
    let here = format!("--var=HERE={}", scratch.root.display());
    let ran = scratch.run(&["ext", "fire", "e", "tick", "--allow-write=.", &here]);
    ran.fails(1, &["the host's own data"]);
    assert!(scratch.path("e/note").exists());
    assert_eq!(scratch.read("e/extension.toml"), manifest);
}

/// The paths that operations act on. Each is also a root of the other tenant.
const PLACES: [&str; 14] = [
    "t/a",
    "t/a/b",
    "t/a/b/out",
    "t/a/file",
    "t/b",
    "t/b/out",
    "t/c",
    "t/c/b",
    "t/c/b/out",
    "t/near",
    "t/near/b",
    "t/dangling",
    "t/dangling/b",
    "t/b/../c/b",
];
const OPERATIONS: [&str; 15] = [
    "fs.mkdir(a)",
    "fs.write(a, 'x')",
    "fs.atomic_write(a, 'x')",
    "fs.remove(a)",
    "fs.remove_dir(a)",
    "fs.rename(a, b)",
    "fs.copy(a, b)",
    "assert(os.remove(a))",
    "assert(os.rename(a, b))",
    "assert(io.open(a, 'w')):close()",
    "assert(lfs.mkdir(a))",
    "assert(lfs.rmdir(a))",
    "assert(lfs.chdir(a)) assert(os.rename('../b', b))",
    "assert(lfs.link(a, b, true))",
    "assert(lfs.link(a, b))",
];

fn with_links() -> Scratch {
    let scratch = Scratch::new();
    scratch.write("secret/key", "hidden");
    scratch.write("t/a/file", "");
    scratch.write("t/a/b/file", "");
    for (link, target) in [
        ("t/a/b/out", "../../../secret"),
        ("t/near", "a"),
        ("t/dangling", "c"),
    ] {
        symlink(target, scratch.path(link)).unwrap();
    }
    scratch
}

/// What a policy with each of the places as its root would grant, if it were loaded now.
fn granted(scratch: &Scratch) -> Vec<PathBuf> {
    let root = |place| {
        GrantSet::none()
            .allow_read(scratch.path(place))
            .read_roots()
            .next()
            .unwrap()
            .into()
    };
    PLACES.map(root).into()
}

type Step = (usize, usize, usize);

fn steps() -> impl Strategy<Value = Vec<Step>> {
    let place = || 0..PLACES.len();
    prop::collection::vec((0..OPERATIONS.len(), place(), place()), 10..40)
}

/// Checks after each step that nothing has changed what is granted. Gives how many succeeded.
fn check_steps(scratch: &Scratch, policy: Policy, steps: &[Step]) -> usize {
    let (engine, before) = (engine(policy), granted(scratch));
    let mut succeeded = 0;
    for &(operation, a, b) in steps {
        let code = format!(
            "local fs, lfs, a, b = airsstack.fs, require 'lfs', arg[1], arg[2] {}",
            OPERATIONS[operation]
        );
        let paths = [a, b].map(|place| scratch.path(PLACES[place]).to_str().unwrap().to_owned());
        let run = engine.eval(&Script::from_source(&code).with_args(&paths));
        succeeded += usize::from(run.result.is_ok());
        assert_eq!(granted(scratch), before, "after {code} on {paths:?}");
    }
    succeeded
}

fn from_a_file(scratch: &Scratch) -> Policy {
    let file = scratch.write(
        "own.toml",
        format!("{FULL}\ncapabilities.fs = {{ read = ['t'], write = ['t'] }}"),
    );
    PolicyLoader::new().load(file).unwrap().into_policy()
}

#[test]
fn the_operations_of_the_property_do_succeed_where_no_link_is_in_the_way() {
    let scratch = with_links();
    let (b, c) = (4, 6);
    let steps = [
        (0, b, b),
        (4, b, b),
        (1, b, b),
        (2, b, b),
        (6, b, c),
        (3, c, c),
        (5, b, c),
        (8, c, b),
        (9, b, b),
        (7, b, b),
        (10, b, b),
        (12, b, c),
        (11, c, c),
    ];
    assert_eq!(
        check_steps(&scratch, from_a_file(&scratch), &steps),
        // All but the two that make links.
        OPERATIONS.len() - 2
    );
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 48, failure_persistence: None, ..ProptestConfig::default() })]

    #[test]
    fn under_a_policy_file_no_operations_change_what_any_policy_grants(steps in steps()) {
        let scratch = with_links();
        check_steps(&scratch, from_a_file(&scratch), &steps);
    }

    #[test]
    fn under_flags_no_operations_change_what_those_flags_grant(steps in steps()) {
        let scratch = with_links();
        let grants = PLACES.iter().fold(within(scratch.path("t")), |grants, place| grants.allow_read(scratch.path(place)));
        let policy = Policy::standard().with_grants(grants);
        check_steps(&scratch, policy, &steps);
    }
}
