//! The `sealed` preset, and the access that can be given back.

use std::os::unix::fs::symlink;

use airsl_wasm::{Access, Call, Engine, Policy, Script};

use crate::support::Scratch;
use crate::support::scripts::{audited, report};

/// Each kind of access, and code that needs it.
const NEEDS: [(&str, &str); 9] = [
    ("stdin", "airsstack.stdio.read()"),
    ("stdout", "airsstack.stdio.write('')"),
    ("stderr", "airsstack.stdio.error('')"),
    ("clock", "airsstack.time.now()"),
    ("clock", "airsstack.time.now_ms()"),
    ("clock", "airsstack.time.monotonic()"),
    ("cwd", "airsstack.path.absolute('x')"),
    ("require", "require('module')"),
    (
        "zones",
        "airsstack.time.parse('2020-01-01 00:00 Europe/Paris', '%F %R %Q')",
    ),
];

#[test]
fn each_kind_of_access_is_refused_until_it_alone_is_given_back() {
    let scratch = Scratch::new();
    scratch.write("lib/module.lua", "");
    for (needed, code) in NEEDS {
        let sealed = ["--policy=sealed", "--lib=lib"];
        let others = NEEDS.iter().filter(|(name, _)| *name != needed);
        let flags: Vec<_> = sealed
            .into_iter()
            .chain(others.flat_map(|(name, _)| ["--allow-access", name]))
            .collect();
        scratch
            .eval(&flags, code)
            .fails(1, &["denied", &format!("--allow-access {needed}")]);
        scratch
            .eval(&[&sealed[..], &["--allow-access", needed]].concat(), code)
            .ok();
    }
}

#[test]
fn a_refusal_is_audited_and_has_its_kind() {
    let scratch = Scratch::new();
    let code = "assert(select(2, pcall(airsstack.time.now)).kind == 'denied')";
    scratch
        .eval(&["--policy=sealed", "--audit=audit.jsonl"], code)
        .ok();
    assert_eq!(audited(&scratch), ["access clock false"]);
    scratch.write(
        "draft.toml",
        scratch.run(&["policy", "learn", "audit.jsonl"]).ok(),
    );
    scratch
        .eval(
            &["--policy=draft.toml"],
            "assert(airsstack.time.now() > 0 and not print)",
        )
        .ok();
}

#[test]
fn print_and_require_come_with_their_access() {
    let scratch = Scratch::new();
    scratch.write("beside.lua", "return 'beside'");
    scratch.write("bare.lua", "assert(print == nil and require == nil)");
    scratch.write("main.lua", "print(require 'beside')");
    scratch.write(
        "open.toml",
        "version = 1\nextends = 'sealed'\naccess = ['stdout', 'require']",
    );
    scratch.run(&["run", "--policy=sealed", "bare.lua"]).ok();
    assert_eq!(
        scratch.run(&["run", "--policy=open.toml", "main.lua"]).ok(),
        "beside\n"
    );
}

#[test]
fn a_wider_language_gives_no_access_back() {
    let scratch = Scratch::new();
    scratch.write(
        "full.toml",
        "version = 1\nextends = 'sealed'\nlanguage = 'full'\nlua.debug = true",
    );
    let code = "assert(not io.stdout:write('x') and not io.stderr:write('x') and not io.read('l'))
        assert(not pcall(os.time) and not pcall(os.clock) and not pcall(os.date))
        assert(os.date('%Y %H', 0) == '1970 00' and os.time { year = 1970, month = 1, day = 1 } == 43200)
        -- The seed is the clock's reading, which the guest does not guard.
        assert(math.randomseed() == 0)";
    let mut command = scratch.command(&["run", "--policy=full.toml", "-e", code]);
    let ran = crate::support::finish(command.env("TZ", "Asia/Tokyo"), b"line\n");
    assert_eq!((ran.code, &*ran.stdout, &*ran.stderr), (0, "", ""));
}

#[test]
fn the_same_input_gives_the_same_output_and_fuel_anywhere() {
    let code = "print(math.random(1 << 50), {}, 0 / 0, #airsstack.stdio.read())
        local fs = airsstack.fs
        for _, attempt in ipairs { fs.read, fs.list, fs.mkdir, fs.remove, fs.tempdir, airsstack.path.absolute } do
          print(select(2, pcall(attempt, 'link/../file')).message)
        end";
    let runs = ["here", "some/where/deeper"].map(|place| {
        let scratch = Scratch::new();
        scratch.write(&format!("{place}/file"), "");
        if place != "here" {
            symlink("..", scratch.path(place).join("link")).unwrap();
        }
        let report_flag = format!("--report={}", scratch.path("report.json").display());
        let flags = [
            "run",
            "--policy=sealed",
            "--allow-access=stdout",
            "--allow-access=stdin",
            &report_flag,
        ];
        let mut command = scratch.command(&[&flags[..], &["-e", code]].concat());
        command
            .current_dir(scratch.path(place))
            .env("TMPDIR", scratch.path(place));
        let output = crate::support::finish(&mut command, &vec![b'x'; 200_000]).ok();
        (output, report(&scratch, "report.json"))
    });
    assert_eq!(runs[0], runs[1]);
    assert!(
        runs[0]
            .0
            .contains("`link/../file` is outside the granted read roots"),
        "{}",
        runs[0].0
    );
}

#[test]
fn a_refusal_under_grants_names_the_path_as_it_was_written() {
    let scratch = Scratch::new();
    scratch.write("data/file", "text");
    scratch.write("private/file", "");
    symlink("private", scratch.path("link")).unwrap();
    let flags = ["--policy=sealed", "--allow-read=data"];
    scratch
        .eval(&flags, "assert(airsstack.fs.read 'data/file' == 'text')")
        .ok();
    for path in ["link/file", "link/none/../file"] {
        let ran = scratch.eval(&flags, &format!("airsstack.fs.read '{path}'"));
        let ran = ran.fails(1, &[&format!("`{path}` is outside the granted read roots")]);
        assert!(!ran.stderr.contains("private"), "{ran:?}");
    }
}

#[test]
fn an_embedder_gets_the_same_numbers_from_every_engine() {
    let draw = |policy: Policy| {
        let engine = Engine::builder().policy(policy).build().unwrap();
        let script = Script::from_source("return math.random(1 << 60)");
        engine.run(Call::<i64>::eval_to(&script)).result.unwrap()
    };
    assert_eq!(
        draw(Policy::sealed()),
        draw(Policy::sealed().with_access(Access::Clock))
    );
    assert_ne!(draw(Policy::pure()), draw(Policy::pure()));
}

#[test]
fn every_preset_takes_the_flag_and_none_takes_an_unknown_name() {
    let scratch = Scratch::new();
    for preset in ["sealed", "pure", "confined", "standard", "trusted"] {
        assert_eq!(
            scratch
                .eval(&["--policy", preset, "--allow-access=stdout"], "print(1)")
                .ok(),
            "1\n"
        );
        scratch
            .eval(&["--policy", preset, "--allow-access=disk"], "")
            .fails(2, &["disk", "zones"]);
    }
}

#[test]
fn the_repl_says_what_it_needs() {
    let ran = Scratch::new().run(&["repl", "--policy=sealed"]);
    ran.fails(2, &["--allow-access stdout"]);
}

#[test]
fn arguments_cannot_unseal_a_script() {
    let scratch = Scratch::new();
    scratch.write("main.lua", "assert(not print and #arg == 2)");
    scratch
        .run(&[
            "run",
            "--policy=sealed",
            "main.lua",
            "--policy=trusted",
            "--allow-access=stdout",
        ])
        .ok();
}

#[test]
fn sealing_does_not_bring_require_past_a_ceiling_that_has_none() {
    let flags = [
        "--policy=sealed",
        "--ceiling=pure",
        "--allow-access=require",
    ];
    Scratch::new()
        .eval(&flags, "")
        .fails(2, &["access = require"]);
    Scratch::new().eval(&flags[..2], "").ok();
}
