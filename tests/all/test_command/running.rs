//! Files in parallel, and `--watch`.

use std::io::{BufRead, BufReader, Read, Write};
use std::process::{Child, Stdio};
use std::sync::mpsc;
use std::time::Duration;

use crate::support::Scratch;

#[test]
fn files_run_at_once_and_are_reported_in_order() {
    let scratch = Scratch::new();
    // The first file can end only after the second has.
    scratch.write(
        "a_test.lua",
        "return { waits = function()
           while not airsstack.fs.exists 'done' do airsstack.time.sleep(0.01) end print 'from a'
         end }",
    );
    scratch.write(
        "b_test.lua",
        "kept = setmetatable({}, { __gc = function() airsstack.fs.write('done', '') end })
         return { ends = function() print 'from b' airsstack.stdio.write 'open' end }",
    );
    let flags = ["test", "--allow-read=.", "--allow-write=.", "--jobs=2"];
    assert_eq!(
        scratch.run(&flags).ok(),
        "./a_test.lua\nfrom a\n  ok    waits\n./b_test.lua\nfrom b\nopen  ok    ends\n\n2 passed, 0 failed (2 files)\n"
    );
}

#[test]
fn files_that_share_something_take_turns() {
    let scratch = Scratch::new();
    scratch.write(
        "a_test.lua",
        "return { a = function() airsstack.time.sleep(0.3) airsstack.kv.set('k', 'v') end }",
    );
    scratch.write(
        "b_test.lua",
        "return { b = function() assert(airsstack.kv.get 'k') end }",
    );
    scratch.run(&["test", "--kv", "kv.db"]).ok();
}

#[test]
fn input_that_is_waiting_reaches_the_tests() {
    let scratch = Scratch::new();
    scratch.write("a_test.lua", "return { a = function() end }");
    scratch.write(
        "b_test.lua",
        "return { b = function() assert(airsstack.stdio.read() == 'hi') end }",
    );
    let input = std::fs::File::open(scratch.write("input", "hi")).unwrap();
    let output = scratch.command(&["test"]).stdin(input).output().unwrap();
    assert!(output.status.success(), "{output:?}");
}

#[test]
fn input_that_comes_late_goes_to_the_first_file_that_reads() {
    let scratch = Scratch::new();
    // The second file asks first.
    scratch.write(
        "a_test.lua",
        "return { a = function()
           while not airsstack.fs.exists 'asked' do airsstack.time.sleep(0.01) end
           print 'ready' assert(airsstack.stdio.read() == 'hi')
         end }",
    );
    scratch.write(
        "b_test.lua",
        "return { b = function() airsstack.fs.write('asked', '') assert(airsstack.stdio.read() == '') end }",
    );
    let mut command = scratch.command(&["test", "--allow-read=.", "--allow-write=.", "--jobs=2"]);
    let mut child = (command.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn()).unwrap();
    let (mut output, mut printed) = (BufReader::new(child.stdout.take().unwrap()), String::new());
    while !printed.contains("ready") && output.read_line(&mut printed).unwrap() > 0 {}
    child.stdin.take().unwrap().write_all(b"hi").unwrap();
    output.read_to_string(&mut printed).unwrap();
    assert!(child.wait().unwrap().success(), "{printed}");
}

#[test]
fn output_takes_none_of_a_tests_memory_and_none_is_lost_while_it_waits() {
    let scratch = Scratch::new();
    // Each is more than may wait for the report.
    for name in ["a", "b"] {
        scratch.write(
            &format!("{name}_test.lua"),
            format!("local s = ('{name}'):rep(1 << 20) return {{ t = function() for _ = 1, 70 do print(s) end end }}"),
        );
    }
    let printed = scratch.run(&["test", "--policy=trusted", "--memory-limit=8M", "--jobs=2"]);
    let long = printed.stdout.lines().filter(|line| line.len() == 1 << 20);
    let starts = String::from_iter(long.map(|line| &line[..1]));
    assert_eq!(
        (printed.code, starts),
        (0, "a".repeat(70) + &"b".repeat(70))
    );
}

#[test]
fn a_failure_with_no_line_or_no_require_gets_a_note() {
    let scratch = Scratch::new();
    super::write_tests(
        &scratch,
        "a_test.lua",
        "return { a = function() return test.equal(1, 2) end }",
    );
    scratch.write("b_test.lua", "require 'module'");
    let printed = scratch.run(&["test", "--policy=pure"]).fails(1, &[]).stdout;
    for note in ["note: Lua keeps no line", "note: the minimal language"] {
        assert_eq!(printed.matches(note).count(), 1, "{printed}");
    }
    let report = super::json_report(&scratch, &[]);
    assert_eq!(
        report["files"][0]["tests"][0]["error"]["file"],
        "./a_test.lua"
    );
}

#[test]
fn a_closed_stdout_ends_the_files_that_still_run() {
    let scratch = Scratch::new();
    for name in ["a_test.lua", "b_test.lua", "c_test.lua"] {
        scratch.write(name, "while true do end");
    }
    let (_, closed) = std::io::pipe().unwrap();
    let mut command = scratch.command(&["test", "--policy=trusted", "--jobs=2"]);
    let output = command.stdout(closed).output().unwrap();
    assert!(String::from_utf8_lossy(&output.stderr).contains("cannot write to stdout"));
}

struct Watching(Child, mpsc::Receiver<String>);

impl Watching {
    /// What it prints up to its next wait.
    fn round(&self) -> String {
        let next = || self.1.recv_timeout(Duration::from_secs(120)).unwrap();
        let lines = std::iter::repeat_with(next).take_while(|line| !line.starts_with("Watching"));
        Vec::from_iter(lines).join("\n")
    }
}

impl Drop for Watching {
    fn drop(&mut self) {
        let _ = self.0.kill().and_then(|()| self.0.wait());
    }
}

#[test]
fn watch_runs_again_for_each_change_and_outlasts_mistakes() {
    let scratch = Scratch::new();
    let policy = "version = 1\ncapabilities.fs.write = ['t']";
    scratch.write("p.toml", policy);
    scratch.write("lib/m.lua", "return 1");
    scratch.write("t/made.toml", "same");
    scratch.write(
        "t/a_test.lua",
        "return { a = function() airsstack.fs.write('t/made.toml', 'same') assert(require 'm' == 2) end }",
    );
    let (reader, writer) = std::io::pipe().unwrap();
    let child = (scratch.command(&["test", "t", "--watch", "--lib=lib", "--policy=p.toml"]))
        .stdout(writer.try_clone().unwrap())
        .stderr(Stdio::from(writer))
        .spawn();
    let (sender, lines) = mpsc::channel();
    let watching = Watching(child.unwrap(), lines);
    let mut printed = BufReader::new(reader).lines().map_while(Result::ok);
    std::thread::spawn(move || printed.try_for_each(|line| sender.send(line)));
    assert!(watching.round().contains("0 passed, 1 failed"));
    for (file, text, expected) in [
        ("lib/m.lua", "return 2", "1 passed, 0 failed"),
        ("p.toml", "version = ", "cannot parse policy"),
        ("p.toml", policy, "1 passed, 0 failed"),
        ("t/b_test.lua", "return { b = function() end }", "2 passed"),
    ] {
        std::fs::rename(scratch.write("saving", text), scratch.path(file)).unwrap();
        let round = watching.round();
        assert!(
            round.contains(&format!("{file} has changed")) && round.contains(expected),
            "{round}"
        );
    }
}
