//! The time limit ends a wait on anything outside the sandbox.

use std::io::Read;
use std::process::Stdio;

use rustix::process::{Pid, Signal, kill_process};

use super::{eventually, exit_code, make_fifo, report};
use crate::support::Scratch;

const TIMED: [&str; 5] = ["run", "--timeout", "2s", "--report", "report.json"];

#[test]
fn a_silent_stdin_times_out_at_the_line_that_reads_it() {
    let scratch = Scratch::new();
    scratch.write("main.lua", "\npcall(airsstack.stdio.read)");
    let mut command = scratch.command(&TIMED);
    let mut child = command
        .arg("main.lua")
        .stdin(Stdio::piped())
        .stderr(Stdio::piped())
        .spawn()
        .unwrap();
    assert_eq!(exit_code(&mut child), Some(1));
    let message = std::io::read_to_string(child.stderr.unwrap()).unwrap();
    assert!(
        message.starts_with("airsl: main.lua:2: script `main.lua` exceeded its time limit of 2s"),
        "{message}"
    );
}

#[test]
fn an_unread_stdout_times_out_and_keeps_what_was_written() {
    let scratch = Scratch::new();
    let mut command = scratch.command(&TIMED);
    command.args([
        "--fuel",
        "none",
        "-e",
        "while true do print(('x'):rep(9999)) end",
    ]);
    let mut child = command
        .stdout(Stdio::piped())
        .stderr(Stdio::null())
        .spawn()
        .unwrap();
    assert_eq!(exit_code(&mut child), Some(1));
    assert_eq!(report(&scratch)["outcome"], "timeout");
    let mut start = [0; 4];
    child.stdout.unwrap().read_exact(&mut start).unwrap();
    assert_eq!(&start, b"xxxx");
}

#[test]
fn an_unread_stderr_does_not_keep_the_process_from_ending() {
    let scratch = Scratch::new();
    let mut command = scratch.command(&TIMED);
    command.args([
        "--stats",
        "-e",
        "while true do airsstack.stdio.error(('x'):rep(4096)) end",
    ]);
    let mut child = command.stderr(Stdio::piped()).spawn().unwrap();
    assert_eq!(exit_code(&mut child), Some(1));
    assert_eq!(report(&scratch)["outcome"], "timeout");
}

#[test]
fn a_fifo_with_nobody_at_the_other_end_times_out() {
    let scratch = Scratch::new();
    make_fifo(&scratch, "queue");
    let flags = ["--timeout", "1s", "--allow-read", ".", "--allow-write", "."];
    for call in [
        "fs.read, 'queue'",
        "hash.hash_file, 'queue'",
        "fs.write, 'queue', 'x'",
    ] {
        scratch
            .eval(&flags, &format!("pcall(airsstack.{call})"))
            .fails(1, &["time limit of 1s"]);
    }
}

#[test]
fn a_fifo_carries_data_once_the_other_end_is_opened() {
    let scratch = Scratch::new();
    make_fifo(&scratch, "queue");
    let code = "airsstack.fs.write('queue', ('x'):rep(200000))";
    let mut writer = scratch
        .command(&["run", "--allow-write", ".", "-e", code])
        .spawn()
        .unwrap();
    assert_eq!(
        scratch
            .eval(&["--allow-read", "."], "print(#airsstack.fs.read('queue'))")
            .ok(),
        "200000\n"
    );
    assert_eq!(exit_code(&mut writer), Some(0));
}

#[test]
fn a_signal_cancels_the_run_and_the_report_says_so() {
    let scratch = Scratch::new();
    let code = "airsstack.fs.write('started', '') airsstack.stdio.read()";
    let mut command = scratch.command(&[
        "run",
        "--allow-write",
        ".",
        "--report",
        "report.json",
        "-e",
        code,
    ]);
    let mut child = command
        .stdin(Stdio::piped())
        .stderr(Stdio::null())
        .spawn()
        .unwrap();
    eventually("the script starts", || scratch.path("started").exists());
    kill_process(Pid::from_child(&child), Signal::TERM).unwrap();
    assert_eq!(exit_code(&mut child), Some(1));
    assert_eq!(report(&scratch)["outcome"], "cancelled");
}
