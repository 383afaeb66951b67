//! What a valid policy file means.

use std::time::Duration;

use airsl_wasm::{ChildEnvironment, LanguageSurface, Policy, PolicyLoader};

use super::write_policy;
use crate::support::{Scratch, finish};

#[test]
fn relative_roots_start_at_the_directory_of_the_file_that_names_them() {
    let scratch = Scratch::new();
    write_policy(
        &scratch,
        "base/base.toml",
        "capabilities.fs.read = ['data']",
    );
    write_policy(
        &scratch,
        "own/own.toml",
        "extends = '../base/base.toml'\ncapabilities.fs.read = ['data']",
    );
    for place in ["base/data/f", "own/data/f", "data/f"] {
        scratch.write(place, place);
    }
    let read = |path| {
        scratch.eval(
            &["--policy", "own/own.toml"],
            &format!("print(airsstack.fs.read('{path}'))"),
        )
    };
    assert_eq!(read("base/data/f").ok(), "base/data/f\n");
    assert_eq!(read("own/data/f").ok(), "own/data/f\n");
    read("data/f").fails(1, &["fs.read denied"]);
}

#[test]
fn extends_adds_grants_and_overrides_the_rest() {
    let scratch = Scratch::new();
    write_policy(
        &scratch,
        "base.toml",
        "extends = 'pure'
         capabilities = { env.read = ['A'], kv = { file = 'kv.db', quota = '1MiB' } }
         limits = { timeout = '5s', disk = '1KiB' }",
    );
    write_policy(
        &scratch,
        "top.toml",
        "extends = 'base.toml'
         language = 'full'
         capabilities = { env.read = ['B'], kv.quota = 'none' }
         limits = { disk = 'none', fuel = 7_000, output = 0 }",
    );
    let policy = PolicyLoader::new()
        .tenant("t")
        .load(scratch.path("top.toml"))
        .unwrap()
        .into_policy();
    assert_eq!(policy.language(), LanguageSurface::Full);
    assert_eq!(policy.child_environment(), ChildEnvironment::Granted);
    assert_eq!(Vec::from_iter(policy.grants().variables()), ["A", "B"]);
    let kv = policy.grants().kv().unwrap();
    assert_eq!(
        (kv.file.clone(), &*kv.namespace, kv.quota),
        (Some(scratch.path("kv.db")), "t", None)
    );
    let limits = Policy::pure()
        .limits()
        .with_timeout(Some(Duration::from_secs(5)));
    assert_eq!(
        policy.limits(),
        limits.with_fuel(Some(7000)).with_output(Some(0))
    );
}

#[test]
fn variables_are_filled_in_and_other_dollars_stay() {
    let scratch = Scratch::new();
    write_policy(
        &scratch,
        "p.toml",
        "capabilities.env.read = ['${TENANT}_KEY', '$$A', '$A', 'a$', '${A', '$-']",
    );
    let loader = PolicyLoader::new().tenant("acme").var("A", "$TENANT");
    let policy = loader.load(scratch.path("p.toml")).unwrap().into_policy();
    assert_eq!(
        Vec::from_iter(policy.grants().variables()),
        ["$-", "$A", "$TENANT", "${A", "a$", "acme_KEY"]
    );
}

#[test]
fn a_byte_order_mark_crlf_and_unit_spellings_mean_the_clean_form() {
    let scratch = Scratch::new();
    let clean = "version = 1\n[limits]\nmemory = \"32MiB\"\ndisk = \"none\"\n";
    let expected = Policy::load(scratch.write("p.toml", clean)).unwrap();
    assert_eq!(expected.limits().memory(), Some(32 << 20));
    for variant in [
        format!("\u{feff}{clean}"),
        clean.replace('\n', "\r\n"),
        clean.replace("32MiB", "32mb"),
        clean.replace("32MiB", "32 MiB"),
        clean.replace("\"32MiB\"", "33_554_432"),
        clean.replace("none", "None"),
    ] {
        assert_eq!(
            Policy::load(scratch.write("p.toml", &variant)).unwrap(),
            expected,
            "{variant:?}"
        );
    }
}

#[test]
fn children_get_only_granted_variables_unless_the_file_says_otherwise() {
    let scratch = Scratch::new();
    let seen = |setting: &str| {
        write_policy(
            &scratch,
            "p.toml",
            &format!("[capabilities]\nproc.run = ['env']\nenv.read = ['SHOWN']\n{setting}"),
        );
        let mut command = scratch.command(&[
            "run",
            "--policy",
            "p.toml",
            "-e",
            "print(airsstack.proc.run{'env'}.stdout)",
        ]);
        let printed = finish(command.env("SHOWN", "1").env("HIDDEN", "1"), b"").ok();
        (printed.contains("SHOWN=1"), printed.contains("HIDDEN=1"))
    };
    assert_eq!(seen(""), (true, false));
    assert_eq!(seen("proc.child_env = 'inherit'"), (true, true));
}

#[test]
fn the_full_language_is_confined_charged_and_audited_like_fs() {
    let scratch = Scratch::new();
    write_policy(
        &scratch,
        "p.toml",
        "language = 'full'\ncapabilities.fs = { read = ['in'], write = ['out'] }\nlimits.disk = '64KiB'",
    );
    scratch.write("in/inside.lua", "return 'inside'");
    scratch.write("outside.lua", "return 'outside'");
    scratch.write("out/kept", "");
    let flags = ["--policy", "p.toml", "--audit", "audit"];
    let script = r#"
        local function refused(f, ...)
          local ok, value, why = pcall(f, ...)
          return not (ok and value) and tostring(why or value)
        end
        assert(io.open("in/inside.lua"):read("a") == "return 'inside'")
        assert(io.open("out/new", "w"):write("written")):close()
        assert(refused(io.open, "outside.lua"):find("outside the granted read roots"))
        assert(refused(io.open, "out/kept"):find("outside the granted read roots"))
        assert(refused(io.open, "in/new", "w"):find("outside the granted write roots"))
        assert(refused(os.remove, "outside.lua"):find("outside the granted write roots"))
        assert(refused(io.popen, "true"):find("not granted"))
        assert(refused(dofile, "outside.lua") and dofile("in/inside.lua") == "inside")
        assert(load("return 1")() == 1 and refused(load, string.dump(function() end)))
        package.path = "in/?.lua;./?.lua"
        assert(require("inside") == "inside" and refused(require, "outside"))
    "#;
    scratch.eval(&flags, script).ok();
    assert_eq!(scratch.read("out/new"), "written");
    assert!(!scratch.path("in/new").exists() && scratch.path("outside.lua").exists());
    let refusal = format!(
        r#""operation":"fs.write","target":"{}","allowed":false"#,
        scratch.path("in/new").display()
    );
    assert!(scratch.read("audit").contains(&refusal));
    scratch
        .eval(
            &flags,
            "io.open('out/big', 'w'):write(('x'):rep(1 << 20)):close()",
        )
        .fails(1, &["disk limit"]);
}

#[test]
fn test_and_doctor_take_policy_files() {
    let scratch = Scratch::new();
    write_policy(
        &scratch,
        "p.toml",
        "capabilities.env.read = ['X']\nlimits.memory = '3MiB'",
    );
    scratch.write(
        "a_test.lua",
        "return { reads = function() airsstack.env.get('X') end }",
    );
    assert_eq!(scratch.run(&["test"]).code, 1);
    assert!(
        scratch
            .run(&["test", "--policy", "p.toml"])
            .ok()
            .contains("1 passed")
    );
    let shown = scratch.run(&["doctor", "--policy", "p.toml"]).ok();
    assert!(
        shown.contains("grants:       env X\n  memory:       3145728 bytes"),
        "{shown}"
    );
}

#[test]
fn once_a_file_tenant_or_ceiling_is_named_all_after_the_script_is_the_scripts() {
    let scratch = Scratch::new();
    write_policy(&scratch, "d/t.toml", "");
    scratch.write("s.lua", "print(io == nil, table.concat(arg, ' '))");
    for flags in [
        &["--policy", "d/t.toml"][..],
        &["--policy=d/t.toml"],
        &["--tenant", "t", "--policy-dir", "d"],
        &["--ceiling", "d/t.toml"],
    ] {
        let printed = scratch
            .run(
                &[
                    &["run"],
                    flags,
                    &["s.lua", "--policy", "trusted", "--", "--help"],
                ]
                .concat(),
            )
            .ok();
        assert_eq!(printed, "true\t--policy trusted -- --help\n", "{flags:?}");
    }
}

#[test]
fn the_full_language_requires_from_beside_the_script_with_no_grant_and_no_refusal() {
    let scratch = Scratch::new();
    write_policy(&scratch, "full.toml", "language = 'full'");
    scratch.write("app/main.lua", "print((require('near')))");
    scratch.write("app/near.lua", "return 'found'");
    let args = [
        "run",
        "--policy",
        "full.toml",
        "--audit",
        "audit",
        "app/main.lua",
    ];
    assert_eq!(scratch.run(&args).ok(), "found\n");
    assert!(!scratch.read("audit").contains(r#""allowed":false"#));
}

#[test]
fn a_policy_error_keeps_its_line_as_a_library_error() {
    let scratch = Scratch::new();
    write_policy(&scratch, "a.toml", "oops = 1");
    let refusal = airsl_wasm::PolicyLoader::new()
        .load(scratch.path("a.toml"))
        .unwrap_err();
    assert!(matches!(refusal.into(), airsl_wasm::Error::Policy(error) if error.line() == Some(2)));
}
