//! `replay --script`: the input must be the same, and the rest may change.

use crate::support::scripts::MODULES;
use crate::support::{Ran, Scratch, repository};

const GRANTS: [&str; 4] = [
    "--kv=state.db",
    "--allow-read=data",
    "--allow-write=data",
    "--allow-env=MODE",
];

fn recorded(flags: &[&str], code: &str) -> Scratch {
    let scratch = Scratch::new();
    scratch.write("data/in", "input");
    scratch.write("main.lua", [MODULES, code].concat());
    scratch.run(
        &[
            &["run", "--record=run.rec"],
            &GRANTS[..],
            flags,
            &["main.lua"],
        ]
        .concat(),
    );
    scratch
}

fn edited(scratch: &Scratch, code: &str) -> Ran {
    scratch.write("edited.lua", [MODULES, code].concat());
    scratch.run(&["replay", "--script", "edited.lua", "run.rec"])
}

#[test]
fn output_may_be_added_changed_and_taken_out() {
    let scratch = recorded(
        &["--policy=standard"],
        "print('a') local text = fs.read('data/in') print('b', kv.increment('n'))",
    );
    let code = "print('new') io.write('a', '\\n') stdio.error('log') time.sleep(9)
        local text = fs.read('data/in') print(text) print('B', kv.increment('n')) print('last')";
    let ran = edited(&scratch, code).fails(0, &[]);
    assert_eq!(
        (&*ran.stdout, &*ran.stderr),
        ("new\na\ninput\nB\t1\nlast\n", "log")
    );
    assert_eq!(
        edited(&scratch, "fs.read('data/in') kv.increment('n')").ok(),
        ""
    );
}

#[test]
fn changes_to_the_outside_are_free_and_are_noted_but_not_made() {
    let scratch = recorded(
        &[],
        "fs.write('data/out', 'a') kv.set('k', 1) fs.mkdir('data/d') print(fs.read('data/in'))",
    );
    let code = "fs.mkdir('data/d') fs.write('data/out', 'b') fs.copy('data/out', 'data/new') env.set('MODE', 'x') print(fs.read('data/in'))";
    let ran = edited(&scratch, code).fails(0, &[]);
    let notes = "\
airsl: note: this run called files.write for \"data/out\" with other data
airsl: note: only this run called files.copy for \"data/out\"
airsl: note: only this run called variables.set for \"MODE\"
airsl: note: only the recorded run called kv.set for \"k\"
";
    assert_eq!((&*ran.stdout, &*ran.stderr), ("input\n", notes));
    assert_eq!(scratch.read("data/out"), "a");
    assert!(!scratch.path("data/new").exists());
}

#[test]
fn an_answer_is_never_made_up() {
    let scratch = recorded(
        &[],
        "kv.set('k', 1) print(kv.get('k'), (pcall(fs.write, 'denied', 'a')))",
    );
    let rest = "print(kv.get('k'), (pcall(fs.write, 'denied', 'other')))";
    assert_eq!(
        edited(&scratch, &format!("kv.set('k', 1) {rest}")).ok(),
        "1\tfalse\n"
    );
    for start in ["kv.set('k', 2)", ""] {
        edited(&scratch, &format!("{start} {rest}"))
            .fails(1, &["the recorded answer no longer holds"]);
    }
    for (call, function) in [
        ("fs.create_exclusive('data/lock')", "files.write"),
        ("os.time()", "wall_clock.now"),
    ] {
        edited(&scratch, &format!("kv.set('k', 1) {call} {rest}"))
            .fails(1, &["diverges", &format!("this run called {function}")]);
    }
}

#[test]
fn an_edited_scripts_output_is_still_bounded() {
    let flood = "while true do print('abc') end";
    let scratch = recorded(&["--output-limit=10"], flood);
    let ran = edited(&scratch, &format!("print('x') {flood}")).fails(1, &["output limit"]);
    assert!(
        ran.stdout == "x\nabc\nabc\n" && !ran.stderr.contains("diverges"),
        "{ran:?}"
    );

    let scratch = recorded(&["--policy=trusted"], "");
    let ran = edited(&scratch, "while true do time.sleep(1) end");
    ran.fails(1, &["larger than 256 MiB"]);
}

#[test]
fn a_first_release_recording_takes_an_edited_script() {
    let scratch = Scratch::new();
    let recording = repository("tests/all/reproducible/version-1.rec");
    let code =
        "print('added') print(stdio.read(), kv.increment('n'), proc.run{'true'}.status, os.time())";
    scratch.write("edited.lua", [MODULES, code].concat());
    let ran = scratch.run(&[
        "replay",
        "--script",
        "edited.lua",
        recording.to_str().unwrap(),
    ]);
    assert_eq!(ran.ok(), "added\nhello\t1\t0\t946684800\n");
}

#[test]
fn a_flag_of_run_is_refused_with_the_reason() {
    let scratch = recorded(&[], "");
    for args in [
        &["--profile", "out.svg", "run.rec"][..],
        &["--profile", "run.rec"],
    ] {
        let ran = scratch.run(&[&["replay"], args].concat());
        ran.fails(
            2,
            &["--profile cannot be used with `replay`: profiling burns fuel"],
        );
    }
    scratch.run(&["replay", "run.rec"]).ok();
}

#[test]
fn every_line_in_an_error_may_move_but_its_words_may_not_change() {
    for code in [
        "coroutine.wrap(function() error('at 1:30:00') end)()",
        "local _, e = pcall(function() error('at 1:30:00') end) error('wrapped: ' .. e)",
        "coroutine.wrap(function() assert(pcall(function() error('at 1:30:00') end)) end)()",
    ] {
        let scratch = recorded(&[], code);
        let ran = edited(&scratch, &format!("print(1)\n{code}")).fails(1, &["at 1:30:00"]);
        assert!(!ran.stderr.contains("diverges"), "{ran:?}");
        edited(&scratch, &code.replace("30", "31")).fails(1, &["diverges"]);
    }
}

#[test]
fn a_programs_output_is_outdated_by_a_changed_variable() {
    let code = "env.set('MODE', '1') print(proc.run { 'sh', '-c', 'echo $MODE' }.stdout)";
    let scratch = recorded(&["--allow-exec", "sh"], code);
    edited(&scratch, &format!("print(0) {code}")).ok();
    edited(&scratch, &code.replace('1', "2")).fails(1, &["no longer holds"]);
}

#[test]
fn a_read_is_outdated_by_exactly_the_changes_that_reach_it() {
    let (read, list) = ("fs.read('data/in')", "fs.list('data')");
    let (write, copy) = ("fs.write('data/a', '1')", "fs.copy('data/a', 'data/in')");
    let long = format!("data/{}", "x".repeat(220));
    let (write_long, find_long) = (
        format!("fs.write('{long}a', '')"),
        format!("fs.exists('{long}b')"),
    );
    let (both, swapped) = (format!("{write} {copy}"), format!("{copy} {write}"));
    // What was recorded, what takes its place, the read that follows, and whether that still holds.
    let cases = [
        ("", copy, read, false),
        ("", "fs.copy('data/in', 'data/bak')", read, true),
        ("", "fs.rename('data/a', 'data/in')", read, false),
        ("", "fs.rename('data/in', 'data/a')", read, false),
        ("", "fs.remove_dir('data')", read, false),
        ("", "fs.write('./data/d/../in', '')", read, false),
        ("", "fs.write('data/in2', '') fs.mkdir('data')", read, true),
        ("", write, list, false),
        ("", "fs.write('data2/a', '')", list, true),
        ("", &write_long, &find_long, true),
        ("", "kv.set('ab', 1)", "kv.list('a')", false),
        ("", "kv.set('b', 1)", "kv.list('a')", true),
        ("", "env.set('MODE', 'x')", "env.all()", false),
        (&both, &both, read, true),
        (&both, write, read, false),
        (&both, copy, read, false),
        (&both, &swapped, read, false),
        (&both, &both.replace("'1'", "'2'"), read, false),
        (&both, &both.replace("data/in", "data/b"), read, false),
        ("fs.copy('data/in', 'data/bak')", "", read, true),
    ];
    for (before, after, reading, holds) in cases {
        let scratch = recorded(&[], &format!("{before} {reading}"));
        let ran = edited(&scratch, &format!("{after} {reading}"));
        let got = (ran.code == 0, !ran.stderr.contains("no longer holds"));
        assert_eq!(
            got,
            (holds, holds),
            "{before} | {after} | {reading}: {ran:?}"
        );
    }
}
