//! Each limit lets through what fits, and stops what does not for good.

use std::time::Duration;

use airsl_wasm::{Call, CancelToken, Engine, Error, GrantSet, Outcome, Policy, Script};

use super::{engine, evaluate, limited, within};
use crate::support::Scratch;

/// `body` on line 3, under every means that Lua has of carrying on after an error.
fn stubborn(body: &str) -> String {
    format!(
        "print('before')
         local function work()
             {body}
         end
         for _ = 1, 3 do pcall(xpcall, coroutine.wrap(work), work) end
         print('survived')"
    )
}

#[track_caller]
fn stop(policy: Policy, body: &str, outcome: Outcome) -> Error {
    let run = evaluate::<()>(policy, &stubborn(body));
    assert_eq!(run.usage.outcome, outcome, "{:?}", run.result);
    let printed = String::from_utf8(run.stdout).unwrap();
    assert!(
        printed.starts_with("before\n") && !printed.contains("survived"),
        "{printed}"
    );
    let error = run.result.unwrap_err();
    assert!(
        error
            .to_string()
            .starts_with("main.lua:3: script `main.lua` exceeded its"),
        "{error}"
    );
    error
}

#[test]
fn the_instruction_limit_cannot_be_caught_and_names_the_line() {
    let policy = limited(|limits| limits.with_instructions(Some(100_000)));
    assert!(
        evaluate::<()>(policy.clone(), "for i = 1, 50000 do end")
            .result
            .is_ok()
    );
    let error = stop(policy, "while true do end", Outcome::Instructions);
    assert!(matches!(error, Error::InstructionLimit(_)));
}

#[test]
fn fuel_stops_lua_library_work_and_host_calls_and_names_the_line() {
    let policy = limited(|limits| limits.with_fuel(Some(20_000_000)));
    assert!(
        evaluate::<()>(policy.clone(), "for i = 1, 50000 do end")
            .result
            .is_ok()
    );
    for body in [
        "while true do end",
        "string.find(('a'):rep(40), ('a-'):rep(20) .. 'b')",
        "while true do airsstack.hash.sha256(('a'):rep(9999)) end",
        "while true do pcall(airsstack.fs.read, '/ungranted') end",
    ] {
        assert!(matches!(
            stop(policy.clone(), body, Outcome::Fuel),
            Error::FuelLimit(_)
        ));
    }
}

#[test]
fn the_time_limit_stops_computing_and_names_the_line() {
    let policy = |seconds| {
        limited(|limits| {
            limits
                .with_instructions(None)
                .with_timeout(Some(Duration::from_secs(seconds)))
        })
    };
    assert!(
        evaluate::<()>(policy(600), "for i = 1, 50000 do end")
            .result
            .is_ok()
    );
    assert!(matches!(
        stop(policy(2), "while true do end", Outcome::Timeout),
        Error::Timeout(_)
    ));
}

#[test]
fn the_output_limit_counts_both_streams_and_delivers_what_fits() {
    let policy = limited(|limits| limits.with_output(Some(10)));
    let exact = evaluate::<()>(
        policy.clone(),
        "print('1234') airsstack.stdio.error('67890')",
    );
    assert_eq!(
        (exact.usage.outcome, exact.usage.output_bytes),
        (Outcome::Ok, 10)
    );
    let over = evaluate::<()>(
        policy.clone(),
        "print('1234') airsstack.stdio.error('67890!')",
    );
    assert_eq!(
        (over.usage.outcome, &over.stderr[..]),
        (Outcome::Output, &b"67890"[..])
    );
    assert!(matches!(
        stop(policy, "print('more')", Outcome::Output),
        Error::OutputLimit(_)
    ));
}

#[test]
fn the_output_limit_covers_a_shell_command_on_the_scripts_streams() {
    let flags = ["--policy", "trusted", "--output-limit", "6"];
    let ran = Scratch::new().eval(&flags, "os.execute('yes')");
    assert_eq!(
        ran.fails(1, &["output limit of 6 bytes"]).stdout,
        "y\ny\ny\n"
    );
}

#[test]
fn the_disk_limit_covers_every_way_to_write_and_leaves_the_file_as_it_was() {
    let scratch = Scratch::new();
    let (kept, large) = (
        scratch.write("kept", "old"),
        scratch.write("large", "12345678901"),
    );
    let policy = limited(|limits| limits.with_disk(Some(10))).with_grants(within(&scratch.root));
    for call in ["write", "append", "atomic_write", "create_exclusive"] {
        let body = format!("airsstack.fs.{call}({kept:?}, '12345678901')");
        assert!(matches!(
            stop(policy.clone(), &body, Outcome::Disk),
            Error::DiskLimit(_)
        ));
    }
    stop(
        policy.clone(),
        &format!("airsstack.fs.copy({large:?}, {kept:?})"),
        Outcome::Disk,
    );
    assert_eq!(scratch.read("kept"), "old");

    let exact = evaluate::<()>(
        policy,
        &format!("for _ = 1, 2 do airsstack.fs.append({kept:?}, '12345') end"),
    );
    assert_eq!(
        (exact.usage.outcome, exact.usage.disk_bytes),
        (Outcome::Ok, 10)
    );
}

#[test]
fn the_disk_limit_covers_io_and_the_holes_it_leaves() {
    let scratch = Scratch::new();
    let flags = ["--policy", "trusted", "--disk-limit", "1000"];
    scratch
        .eval(&flags, "io.open('a', 'w'):write(('x'):rep(1000)):close()")
        .ok();
    for code in [
        "io.open('b', 'w'):write(('x'):rep(1001)):close()",
        "local f = io.open('b', 'w') f:seek('set', 1 << 30) f:write('x') f:close()",
    ] {
        scratch
            .eval(&flags, code)
            .fails(1, &["disk limit of 1000 bytes"]);
        assert!(scratch.read("b").len() <= 1000);
    }
}

#[test]
fn a_write_that_fails_to_open_its_file_uses_none_of_the_disk_limit() {
    let scratch = Scratch::new();
    let source = format!(
        "return (pcall(airsstack.fs.write, {:?}, 'data'))",
        scratch.path("missing/file")
    );
    let run = evaluate::<bool>(
        Policy::confined().with_grants(within(&scratch.root)),
        &source,
    );
    assert_eq!((run.result.unwrap(), run.usage.disk_bytes), (false, 0));
}

#[test]
fn what_the_host_buffers_is_bounded_by_the_memory_limit() {
    let scratch = Scratch::new();
    for number in 0..2500 {
        scratch.write(&format!("many/{number:0>250}"), "");
    }
    let (small, large) = (
        scratch.write("small", [b'x'; 50_000]),
        scratch.write("large", vec![b'x'; 600_000]),
    );
    let many = scratch.path("many");
    let grants = within(&scratch.root)
        .allow_read("/dev/zero")
        .allow_exec("yes")
        .allow_env("V");
    let policy = limited(|limits| limits.with_memory(Some(512 << 10))).with_grants(grants);
    let fits = evaluate::<usize>(
        policy.clone(),
        &format!("return #airsstack.fs.read({small:?})"),
    );
    assert_eq!(fits.result.unwrap(), 50_000);
    for source in [
        format!("airsstack.fs.read({large:?})"),
        format!("airsstack.fs.list({many:?})"),
        format!("airsstack.fs.walk({many:?})"),
        "airsstack.fs.read('/dev/zero')".into(),
        "airsstack.proc.run({'yes'})".into(),
        "airsstack.stdio.read()".into(),
        "while true do print(('x'):rep(1000)) end".into(),
    ] {
        let call = Call::eval(&Script::from_source(&source)).with_stdin(vec![b'x'; 600_000]);
        let result = engine(policy.clone()).run(call).result;
        assert!(
            matches!(result, Err(Error::MemoryLimit(_))),
            "{source}: {result:?}"
        );
    }
}

#[test]
fn a_script_cannot_fake_a_breach_by_raising_its_words() {
    let policy = limited(|limits| limits.with_instructions(Some(100_000)));
    let words = evaluate::<()>(policy.clone(), "while true do end")
        .result
        .unwrap_err()
        .to_string();
    for message in [
        &words,
        "not enough memory",
        "all fuel consumed by WebAssembly",
    ] {
        let run = engine(policy.clone())
            .eval(&Script::from_source("error(arg[1], 0)").with_args([message]));
        assert_eq!(run.usage.outcome, Outcome::Error);
        assert!(matches!(run.result, Err(Error::Runtime(_))));
    }
}

#[test]
fn another_thread_cancels_a_run_that_computes_or_waits_and_the_engine_carries_on() {
    for body in ["while true do end", "airsstack.proc.run({'sleep', '3600'})"] {
        let (started, has_started) = std::sync::mpsc::channel();
        let grants = GrantSet::none().allow_env("SIGNAL").allow_exec("sleep");
        let engine = Engine::builder()
            .policy(limited(|limits| limits.with_instructions(None)).with_grants(grants))
            .audit(move |_| started.send(()).or(Ok(())))
            .build()
            .unwrap();
        let token = CancelToken::new();
        let remote = token.clone();
        let canceller = std::thread::spawn(move || has_started.recv().map(|()| remote.cancel()));
        let script = Script::from_source(stubborn(&format!("airsstack.env.get('SIGNAL') {body}")));
        let run = engine.run(Call::eval(&script).with_cancel(&token));
        canceller.join().unwrap().unwrap();
        assert!(
            matches!(run.result, Err(Error::Cancelled(_))),
            "{:?}",
            run.result
        );
        assert_eq!(
            (run.usage.outcome, &run.stdout[..]),
            (Outcome::Cancelled, &b"before\n"[..])
        );
        assert_eq!(
            engine
                .eval_to::<i64>(&Script::from_source("return 7"))
                .result
                .unwrap(),
            7
        );
    }
}

#[test]
fn host_calls_cost_fuel_for_each_call_and_each_byte() {
    let scratch = Scratch::new();
    let fuel = |calls: u32, bytes: usize| {
        let file = scratch.write("file", vec![0; bytes]);
        let source =
            format!("for _ = 1, {calls} do airsstack.fs.copy({file:?}, {file:?} .. '2') end");
        let run = evaluate::<()>(
            Policy::confined().with_grants(within(&scratch.root)),
            &source,
        );
        run.result.unwrap();
        run.usage.fuel
    };
    // The guest never sees the bytes, so the difference is the host's charge.
    assert!(fuel(1, 1_000_000) > fuel(1, 0) + 1_000_000);
    assert!(fuel(11, 0) > fuel(1, 0) + 1_000_000);
}

#[test]
fn overwriting_costs_more_than_creating_because_it_waits_for_the_disk() {
    for call in [
        "write(new, 'x')",
        "atomic_write(new, 'x')",
        "copy(old, new)",
    ] {
        let scratch = Scratch::new();
        let (old, new) = (scratch.write("old", "x"), scratch.path("new"));
        let source = format!("local old, new = {old:?}, {new:?} airsstack.fs.{call}");
        let fuel = || {
            evaluate::<()>(
                Policy::confined().with_grants(within(&scratch.root)),
                &source,
            )
            .usage
            .fuel
        };
        let (creating, overwriting) = (fuel(), fuel());
        assert!(
            overwriting > 2 * creating,
            "{call}: {creating}, {overwriting}"
        );
    }
}

#[test]
fn the_default_fuel_covers_a_million_lines_or_twenty_thousand_files() {
    let scratch = Scratch::new();
    let budget = Policy::confined().limits().fuel().unwrap();
    let fuel = |code: &str| {
        let flags = [
            "--allow-read",
            ".",
            "--allow-write",
            ".",
            "--report",
            "report.json",
        ];
        scratch.eval(&flags, code).ok();
        super::report(&scratch)["fuel"].as_u64().unwrap()
    };
    assert!(100 * fuel("for i = 1, 10000 do print('this is line', i) end") < budget);
    let files = "local fs = airsstack.fs
                 for i = 1, 200 do fs.write('f' .. i, 'text') fs.stat('f' .. i) fs.read('f' .. i) end";
    assert!(100 * fuel(files) < budget);
}
