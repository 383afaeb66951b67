//! Output that the guest gathers must arrive whole, once, in order and in good time.

use std::io::{BufRead, BufReader};
use std::process::Stdio;

use airsl_wasm::{Engine, Error, Policy, Script};

use crate::support::{Scratch, finish};

const COUNTS: &str = "for i = 1, 5000 do print(i) end";

fn numbers(last: u32) -> String {
    (1..=last).map(|number| format!("{number}\n")).collect()
}

#[test]
fn many_prints_take_few_host_calls() {
    let engine = Engine::builder()
        .policy(Policy::confined())
        .build()
        .unwrap();
    let run = engine.eval(&Script::from_source(COUNTS));
    assert_eq!(String::from_utf8(run.stdout).unwrap(), numbers(5000));
    assert!(run.usage.host_calls < 50, "{}", run.usage.host_calls);
}

#[test]
fn each_kind_of_stop_delivers_all_that_was_printed() {
    let stuck = "('a'):rep(200):find(('a*'):rep(12) .. 'b')";
    for (flags, ending, words) in [
        (&["--fuel", "100000000"][..], stuck, "fuel"),
        (&["--timeout", "3s", "--fuel", "none"], stuck, "time"),
        (
            &["--instruction-limit", "90000"],
            "while true do end",
            "instruction",
        ),
        (&[], "('x'):rep(1 << 30)", "memory"),
        (&[], "error('late')", "late"),
    ] {
        let ran = Scratch::new().eval(flags, &format!("{COUNTS}; {ending}"));
        assert_eq!(ran.fails(1, &[words]).stdout, numbers(5000), "{words}");
    }
}

/// Fuel runs out at each point of gathering and delivering in turn.
#[test]
fn wherever_fuel_runs_out_no_line_is_lost_or_repeated() {
    let script = Script::from_source(
        "for i = 1, 1e9 do print(i) if i % 50 == 0 then airsstack.stdio.error('.') end end",
    );
    let mut printed_before = 0;
    for fuel in (150_000..450_000).step_by(331) {
        let limits = Policy::confined().limits().with_fuel(Some(fuel));
        let builder = Engine::builder().policy(Policy::confined().with_limits(limits));
        let run = builder.build().unwrap().eval(&script);
        let text = String::from_utf8(run.stdout).unwrap();
        let printed = text.lines().count() as u32;
        assert_eq!(text, numbers(printed), "{fuel}");
        assert!(
            printed >= printed_before && printed >= 50 * run.stderr.len() as u32,
            "{fuel}"
        );
        printed_before = printed;
    }
    assert!(printed_before > 150);
}

#[test]
fn the_output_limit_stops_the_very_write_that_passes_it() {
    let limits = Policy::confined().limits().with_output(Some(1000));
    let builder = Engine::builder().policy(Policy::confined().with_limits(limits));
    let code = "for i = 1, 250 do print('abc') end\nprint('too much')\nprint('never')";
    let run = builder
        .build()
        .unwrap()
        .eval(&Script::from_source(code).with_name("s.lua"));
    assert_eq!(run.stdout, b"abc\n".repeat(250));
    let error = run.result.unwrap_err();
    assert!(matches!(error, Error::OutputLimit(_)), "{error:?}");
    assert_eq!(error.report().line, Some(2));
}

#[test]
fn stdout_keeps_its_place_among_stderr_and_child_processes() {
    let scratch = Scratch::new();
    let code =
        "for i = 1, 300, 3 do print(i) io.stderr:write(i + 1, '\\n') io.write(i + 2, '\\n') end
                os.execute('echo 301') print(302)";
    let both = std::fs::File::create(scratch.path("both")).unwrap();
    let mut command = scratch.command(&["run", "--policy", "trusted", "-e", code]);
    command.stdout(both.try_clone().unwrap()).stderr(both);
    assert!(command.status().unwrap().success());
    assert_eq!(scratch.read("both"), numbers(302));
}

#[test]
fn output_arrives_while_the_script_goes_on_computing() {
    let scratch = Scratch::new();
    let code = format!("{COUNTS} while true do end");
    let flags = [
        "run",
        "--policy",
        "trusted",
        "--timeout",
        "10m",
        "-e",
        &code,
    ];
    let mut child = scratch
        .command(&flags)
        .stdout(Stdio::piped())
        .spawn()
        .unwrap();
    let last = BufReader::new(child.stdout.take().unwrap())
        .lines()
        .nth(4999);
    let is_running = child.try_wait().unwrap().is_none();
    child.kill().and_then(|()| child.wait()).unwrap();
    assert_eq!((last.unwrap().unwrap(), is_running), ("5000".into(), true));
}

#[test]
fn io_write_gives_the_same_text_with_any_buffering() {
    for mode in ["", "io.stdout:setvbuf('full')", "io.stdout:setvbuf('no')"] {
        let code = format!(
            "{mode} for _ = 1, 50 do io.write(1, ' ', -2.5, ' ', 1e100, ' ', 3.0, '', math.mininteger, '\\n') end"
        );
        let printed = Scratch::new().eval(&["--policy", "trusted"], &code).ok();
        assert_eq!(
            printed,
            "1 -2.5 1e+100 3-9223372036854775808\n".repeat(50),
            "{mode}"
        );
    }
}

#[test]
fn writes_of_many_pieces_keep_their_order_and_stop_at_the_output_limit() {
    let code = "local long = ('x'):rep(41)
        local noisy = setmetatable({}, {__tostring = function() io.write('<', 0, '>') return 'n' end})
        for i = 1, 900 do
          assert(io.write(i, ',', -i, '\\n'):write():write('') == io.stdout)
          io.stdout:write(i, long, i / 2, '\\n')
          print('p', noisy)
          io.write(('y'):rep(40)):write(('z'):rep(300):byte(1, -1))
        end";
    let turn = |i: i32| {
        let (long, half) = ("x".repeat(41), f64::from(i) / 2.0);
        let last = "y".repeat(40) + &"122".repeat(300);
        format!("{i},-{i}\n{i}{long}{half}\np<0>\tn\n{last}")
    };
    let all: String = (1..=900).map(turn).collect();
    let within_a_line = all.find("\n700x").unwrap() - 2;
    for limit in [None, Some(within_a_line)] {
        let limits = Policy::standard().limits();
        let limits = limits.with_output(limit.map(|bytes| bytes as u64));
        let builder = Engine::builder().policy(Policy::standard().with_limits(limits));
        let run = builder.build().unwrap().eval(&Script::from_source(code));
        assert!(run.stdout == all.as_bytes()[..limit.unwrap_or(all.len())]);
        assert_eq!(
            matches!(run.result, Err(Error::OutputLimit(_))),
            limit.is_some()
        );
    }
}

#[test]
fn a_write_to_another_default_file_stays_out_of_the_batch() {
    let scratch = Scratch::new();
    let code = format!(
        "io.output('other') {COUNTS} io.write('a', 1) io.close()
         {COUNTS} print(pcall(function() io.write('b', 2) end))"
    );
    let printed = scratch.eval(&["--policy", "trusted"], &code).ok();
    let refusal = "false\t(command line):2: default output file is closed\n";
    assert_eq!(printed, numbers(5000).repeat(2) + refusal);
    assert_eq!(scratch.read("other"), "a1");
}

#[test]
fn a_script_can_turn_gathering_off() {
    let engine = Engine::builder()
        .policy(Policy::standard())
        .build()
        .unwrap();
    let run = engine.eval(&Script::from_source(format!(
        "io.stdout:setvbuf('line') {COUNTS}"
    )));
    assert_eq!(String::from_utf8(run.stdout).unwrap(), numbers(5000));
    assert!(run.usage.host_calls >= 5000);
}

#[test]
fn a_batch_that_cannot_be_written_fails_the_flush_or_else_the_run() {
    let scratch = Scratch::new();
    let run = |code: &str| {
        let mut command = std::process::Command::new("sh");
        let line = "trap '' XFSZ; ulimit -f 1; \"$0\" run --policy trusted -e \"$1\" >out";
        command
            .args(["-c", line, crate::support::BINARY, code])
            .current_dir(&scratch.root);
        finish(&mut command, b"")
    };
    // The compiled code cannot be cached under that limit.
    scratch.eval(&[], "").ok();
    let writes = "for i = 1, 400 do assert(io.write(i, '\\n')) end";
    run(&format!("{writes} os.time() assert(io.stdout:flush())")).fails(1, &[":1:", "too large"]);
    run(writes).fails(1, &["writing failed on `stdout`", "too large"]);
    run(&format!("{writes} os.exit(0)")).fails(1, &[]);
    run(COUNTS).ok();
}

#[test]
fn a_recording_burns_the_same_fuel_and_replays_the_same_output() {
    let scratch = Scratch::new();
    let code = format!("{COUNTS}; ('a'):rep(200):find(('a*'):rep(12) .. 'b')");
    for (code, exit) in [(COUNTS, 0), (&code, 1)] {
        let fuel = |more: &[&str]| {
            let flags = [
                &[
                    "--deterministic",
                    "--fuel",
                    "30000000",
                    "--report",
                    "report",
                ],
                more,
            ]
            .concat();
            assert_eq!(
                scratch.eval(&flags, code).fails(exit, &[]).stdout,
                numbers(5000)
            );
            serde_json::from_str::<serde_json::Value>(&scratch.read("report")).unwrap()["fuel"]
                .as_u64()
                .unwrap()
        };
        assert_eq!(fuel(&[]), fuel(&["--record", "run.rec"]));
        assert_eq!(
            scratch.run(&["replay", "run.rec"]).fails(exit, &[]).stdout,
            numbers(5000)
        );
    }
}

#[test]
fn a_standard_stream_fails_with_the_systems_code_and_words() {
    let scratch = Scratch::new();
    let write = "local done, text, code repeat done, text, code = io.write('x') until not done";
    let batched = format!("for i = 1, 50 do print(i) end {write}");
    let read = "local _, text, code = io.read()";
    for (code, redirection, wanted) in [
        (write, "1</dev/null", "Bad file descriptor|9"),
        (&batched, "1</dev/null", "Bad file descriptor|9"),
        (write, "| true", "Broken pipe|32"),
        (&batched, "| true", "Broken pipe|32"),
        (read, "<.", "Is a directory|21"),
    ] {
        let code = format!("{code} io.stderr:write(text, '|', code)");
        let line = format!("\"$0\" run --policy trusted --timeout 5m -e \"$1\" {redirection}");
        let mut command = std::process::Command::new("sh");
        command
            .args(["-c", &line, crate::support::BINARY, &code])
            .current_dir(&scratch.root);
        assert_eq!(finish(&mut command, b"").stderr, wanted, "{code}");
    }
}

#[test]
fn a_script_learns_that_its_reader_has_gone() {
    let scratch = Scratch::new();
    let code = "for i = 1, 1e9 do assert(io.write(i, '\\n')) end";
    let mut command = std::process::Command::new("sh");
    let line = "\"$0\" run --policy trusted --timeout 5m -e \"$1\" | head -n 5000";
    command
        .args(["-c", line, crate::support::BINARY, code])
        .current_dir(&scratch.root);
    assert_eq!(
        finish(&mut command, b"").fails(0, &["Broken pipe"]).stdout,
        numbers(5000)
    );
}
