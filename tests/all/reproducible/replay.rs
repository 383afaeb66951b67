use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::Path;
use std::process::{Command, Stdio};

use airsl_wasm::replay::Recorder;
use airsl_wasm::{Engine, HostModule, Policy, Script};

use crate::support::scripts::{MODULES, report};
use crate::support::{BINARY, Ran, Scratch, finish, repository};

/// Records `code`, and checks that a replay in an empty directory ends and counts the same.
#[track_caller]
fn round_trip(scratch: &Scratch, flags: &[&str], code: &str) -> Ran {
    scratch.write("main.lua", [MODULES, code].concat());
    let args = [
        &["run", "--record", "run.rec", "--report", "report.json"],
        flags,
        &["main.lua", "word"],
    ]
    .concat();
    let ran = finish(scratch.command(&args).env("COLOUR", "red"), b"typed");
    let elsewhere = Scratch::new();
    fs::copy(scratch.path("run.rec"), elsewhere.path("run.rec")).unwrap();
    let again = elsewhere.run(&["replay", "--report", "report.json", "run.rec"]);
    assert_eq!((&again.stderr, again.code), (&ran.stderr, ran.code));
    assert_eq!(again.stdout, ran.stdout);
    let counted = |scratch| {
        let mut report = report(scratch, "report.json");
        // An interruption falls between two of the guest's counts.
        if report["outcome"] == "timeout" {
            report["instructions"].take();
        }
        report
    };
    assert_eq!(counted(&elsewhere), counted(scratch));
    assert_eq!(
        fs::read_dir(&elsewhere.root).unwrap().count(),
        2,
        "the replay wrote a file"
    );
    ran
}

#[test]
fn a_replay_needs_none_of_what_the_run_reached() {
    let scratch = Scratch::new();
    scratch.write("helper.lua", "return 'required'");
    scratch.write("data/in.txt", "first\nsecond\n");
    let grants = [
        "--allow-read",
        "data",
        "--allow-write",
        "data",
        "--allow-env",
        "COLOUR",
        "--allow-exec",
        "echo",
        "--kv",
        "state.db",
    ];
    let code = "print(arg[1], require('helper'), stdio.read(), env.get('COLOUR'), proc.run{'echo', '-n', 'child'}.stdout, kv.increment('n'))
        for line in fs.lines('data/in.txt') do stdio.error(line) end
        fs.write('data/out', '\\0\\255') print(json.encode(fs.stat('data/out')), #fs.list('data'), #kv.list('none'))
        print(math.random(1 << 60), os.time(), os.clock(), os.date(), time.monotonic(), stdio.isatty())
        print(json.encode(ext.granted()), pcall(fs.read, 'main.lua'))
        kept = setmetatable({}, { __gc = function() print('finalized') end })";
    let ran = round_trip(&scratch, &grants, code);
    assert!(
        ran.stdout
            .starts_with("word\trequired\ttyped\tred\tchild\t1\n"),
        "{ran:?}"
    );
    assert!(ran.stdout.ends_with("finalized\n"));
    assert_eq!(ran.stderr, "firstsecond");
    assert_eq!(
        scratch
            .path("run.rec")
            .metadata()
            .unwrap()
            .permissions()
            .mode()
            & 0o777,
        0o600
    );
}

#[test]
fn luas_own_io_and_a_shells_output_are_replayed() {
    let code = "local file = io.open('made', 'w+') file:write('text') file:seek('set') print(file:read('a')) file:close()
        os.execute('echo out; echo err >&2') print(io.popen('echo piped'):read('l'), io.read('a'))";
    let ran = round_trip(&Scratch::new(), &["--policy", "trusted"], code);
    assert_eq!(
        (&*ran.stdout, &*ran.stderr),
        ("text\nout\npiped\ttyped\n", "err\n")
    );
}

#[test]
fn every_way_of_ending_is_replayed() {
    let scratch = Scratch::new();
    let endings: [(&[&str], &str, i32, &str); 10] = [
        (&[], "error('gave up')", 1, "gave up"),
        (&[], "if", 1, "near <eof>"),
        (&[], "proc.exit(7)", 7, ""),
        (&["--deterministic"], "print(0/0, math.random())", 0, ""),
        (
            &["--instruction-limit", "5000"],
            "while true do end",
            1,
            "instruction limit",
        ),
        (
            &["--fuel", "3000000"],
            "while true do print(os.time()) end",
            1,
            "fuel limit",
        ),
        (
            &["--memory-limit", "1MiB"],
            "local t = {} while true do t[#t + 1] = {} end",
            1,
            "memory limit",
        ),
        (
            &["--output-limit", "10"],
            "while true do print('abc') end",
            1,
            "output limit",
        ),
        (
            &["--allow-write", ".", "--disk-limit", "3"],
            "fs.write('out', 'four')",
            1,
            "disk limit",
        ),
        (
            &["--allow-exec", "sleep", "--timeout", "2s"],
            "proc.run{'sleep', '600'}",
            1,
            "time limit",
        ),
    ];
    for (flags, code, status, message) in endings {
        round_trip(&scratch, flags, code).fails(status, &[message]);
    }
}

#[test]
fn a_loop_that_timed_out_is_replayed_up_to_the_same_fuel() {
    let flags = ["--policy", "trusted", "--timeout", "200ms"];
    round_trip(&Scratch::new(), &flags, "while true do end").fails(1, &["time limit of 200ms"]);
}

#[test]
fn an_edited_script_is_told_where_it_diverges() {
    let scratch = Scratch::new();
    let script = |lines: [&str; 2]| format!("print('start')\n{}\n{}\n", lines[0], lines[1]);
    let (add, print) = ("airsstack.kv.increment('a', 1)", "print('end')");
    scratch.write("main.lua", script([add, print]));
    scratch
        .run(&["run", "--kv", "state.db", "--record", "run.rec", "main.lua"])
        .ok();
    let replay = |lines| {
        scratch.write("edited.lua", script(lines));
        scratch.run(&["replay", "--script", "edited.lua", "run.rec"])
    };
    assert_eq!(
        replay(["local kv = airsstack.kv kv.increment('a')", print]).ok(),
        "start\nend\n"
    );
    let ran = replay(["airsstack.kv.delete('a')", print]).fails(
        1,
        &[
            "the replay diverges at step 5, main.lua:2",
            "the recorded run called kv.increment for \"a\"",
            "this run called kv.delete for \"a\"",
        ],
    );
    assert_eq!(ran.stdout, "start\n");
    replay(["airsstack.kv.increment('a', 2)", print])
        .fails(1, &["main.lua:2", "did so with other data"]);
    replay(["", print]).fails(1, &["this run finished"]);
    replay([add, "print('end') error('late')"]).fails(1, &["the recorded run finished", "late"]);
}

#[test]
fn a_file_that_is_no_sound_recording_is_refused_with_its_cause() {
    let scratch = Scratch::new();
    scratch.eval(&["--record", "run.rec"], "print(1)").ok();
    scratch
        .run(&["replay", "--audit", "log", "run.rec"])
        .fails(2, &["cannot be used with"]);
    let sound = fs::read(scratch.path("run.rec")).unwrap();
    let rest = sound.strip_prefix(b"airsl-wasm recording 1\n").unwrap();
    let mut flipped = sound.clone();
    *flipped.last_mut().unwrap() ^= 1;
    for (bytes, cause) in [
        (Vec::new(), "not a file that --record wrote"),
        (
            b"print('a script, not a recording')".into(),
            "not a file that --record wrote",
        ),
        (
            [b"airsl-wasm recording 2\n", rest].concat(),
            "format version 2",
        ),
        (
            [b"airsl-wasm recording 1\r\n", rest].concat(),
            "converted as text",
        ),
        (sound[..sound.len() / 2].into(), "cut short"),
        (flipped, "damaged"),
    ] {
        scratch.write("bad.rec", bytes);
        scratch
            .run(&["replay", "bad.rec"])
            .fails(2, &["cannot read the recording `bad.rec`", cause]);
    }
}

#[test]
fn a_recording_from_another_build_replays_and_says_so() {
    let recording = repository("tests/all/reproducible/version-1.rec");
    let ran = Scratch::new()
        .run(&["replay", recording.to_str().unwrap()])
        .fails(0, &["another build made this recording"]);
    assert_eq!(ran.stdout, "hello\t1\t0\t946684800\n");
}

#[test]
fn the_recordings_place_is_checked_first_and_kept_from_the_script() {
    let scratch = Scratch::new();
    scratch.write("main.lua", "print(1)");
    for path in ["missing/run.rec", ".", "main.lua"] {
        assert_eq!(
            scratch
                .eval(&["--record", path], "print(1)")
                .fails(2, &["cannot write the recording"])
                .stdout,
            ""
        );
    }
    let flags = ["--record", "run.rec", "--allow-write", "."];
    scratch
        .eval(&flags, "airsstack.fs.mkdir('run.rec')")
        .fails(1, &["the host's own data"]);
}

#[test]
fn a_run_too_large_to_record_is_stopped_and_the_old_recording_stays() {
    let scratch = Scratch::new();
    scratch.write("run.rec", "airsl-wasm recording 0");
    let code = "local text = ('x'):rep(1 << 20) while true do pcall(io.write, text) end";
    let mut command = scratch.command(&[
        "run", "--policy", "trusted", "--record", "run.rec", "-e", code,
    ]);
    let output = command.stdout(Stdio::null()).output().unwrap();
    assert_eq!(output.status.code(), Some(1));
    assert!(String::from_utf8_lossy(&output.stderr).contains("larger than 256 MiB"));
    assert_eq!(scratch.read("run.rec"), "airsl-wasm recording 0");
}

#[test]
fn an_embedders_calls_are_replayed_without_its_functions() {
    let recorder = Recorder::new();
    let stock = HostModule::new("stock").function("count", |_, (item,): (String,)| Ok(item.len()));
    let builder = Engine::builder()
        .policy(Policy::pure())
        .module(stock)
        .record(&recorder);
    let engine = builder.clone().build().unwrap();
    let script = Script::from_source(
        "function ask(item) print(airsstack.stock.count(item)) return { item } end",
    );
    let usages = [
        engine.eval(&script).usage,
        engine.call::<Vec<String>>("ask", ("tea",)).usage,
        engine.eval(&Script::from_source("while true do end")).usage,
        engine.eval(&Script::from_source("print(ask)")).usage,
    ];
    let replay = recorder.recording().unwrap().replay().unwrap();
    assert!(replay.divergence.is_none(), "{replay:?}");
    let replayed: Vec<_> = replay
        .runs
        .iter()
        .map(|run| (run.usage.fuel, run.usage.outcome))
        .collect();
    assert_eq!(replayed, usages.map(|usage| (usage.fuel, usage.outcome)));
    assert_eq!(
        (&replay.runs[1].stdout[..], &replay.runs[3].stdout[..]),
        (&b"3\n"[..], &b"nil\n"[..])
    );

    assert!(
        builder
            .clone()
            .build()
            .unwrap_err()
            .to_string()
            .contains("only one engine")
    );
}

#[test]
fn the_example_fetches_caches_and_replays_with_the_server_stopped() {
    let example = Path::new(BINARY).with_file_name("examples").join("fetch");
    assert!(
        example.exists(),
        "build it first: cargo build --example fetch"
    );
    let output = finish(&mut Command::new(example), b"").ok();
    let (runs, fuel) = output.split_once("fuel: ").unwrap();
    assert_eq!(
        runs,
        "first run:  EUR 0.92, from the server\nsecond run: EUR 0.92, from the cache\nreplay:     EUR 0.92, from the server\n"
    );
    let (then, now) = fuel.split_once(" then, ").unwrap();
    assert_eq!(now, format!("{then} now\n"));
}
