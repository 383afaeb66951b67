//! `airsl-wasm agent`, on the example workspace.

use super::server::{text, tool_call};
use super::*;
use crate::support::{BINARY, repository};

fn example() -> Scratch {
    let scratch = Scratch::new();
    scratch.copy_from(&repository("examples/agents"));
    // Left by anyone who has tried the example in place.
    let _ = std::fs::remove_dir_all(scratch.path(".agent-data"));
    scratch
}

#[test]
fn the_example_runs_from_start_to_finish_and_is_resumed() {
    let scratch = example();
    let todo = |status| {
        tool_call(
            "todo",
            json!({ "items": [{ "text": "save.txt", "status": status }] }),
        )
    };
    let server = Server::start([
        todo("pending"),
        tool_call("file_read", json!({ "path": "inbox/save.txt" })),
        text("I am finished."),
        tool_call("rate", json!({ "file": "save.txt", "severity": "high" })),
        tool_call("finish", json!({ "summary": "One serious bug." })),
        tool_call("post", json!({ "text": "save.txt loses data." })),
        // The list outlasts the first run, and the gate holds the resume to it.
        todo("done"),
        text("Because data is lost."),
    ]);
    let ran = with_model(&scratch, &server, &["run", "triage", "Triage the inbox"]);
    for shown in [
        "[triage] call: rate {",
        "[triage] result: Recorded.",
        "[triage] nudge: ",
        "[announce] notice: to ",
    ] {
        assert!(ran.stderr.contains(shown), "no {shown:?} in {ran:#?}");
    }
    assert_eq!(ran.ok(), "One serious bug.\n");
    assert_eq!(
        with_model(&scratch, &server, &["resume", "cli", "Why?"]).ok(),
        "Because data is lost.\n"
    );

    let bodies = server.bodies();
    let contents = |body: &Value| -> Vec<String> {
        body["messages"]
            .as_array()
            .unwrap()
            .iter()
            .filter_map(|message| Some(message["content"].as_str()?.into()))
            .collect()
    };
    assert!(
        contents(&bodies[0])[0].ends_with(
            "Earlier runs: 0.\n\nA report is high if data is lost, and low otherwise.\n\n"
        )
    );
    assert_eq!(contents(&bodies[5])[1], "save.txt is high");
    let resumed = contents(&bodies[6]);
    assert!(resumed[0].contains("Earlier runs: 1."));
    let expected = [
        "Triage the inbox",
        "save.txt",
        "1. [pending] save.txt\n\n<system-reminder>\n1. [pending] save.txt\n</system-reminder>",
        "Saving while offline empties the document.\n\n\n<system-reminder>\n1. [pending] save.txt\nYou have not rated anything yet.\n</system-reminder>",
        "I am finished.",
        "<system-reminder>Open items: 1.</system-reminder>",
        "Recorded.\n\n<system-reminder>\n1. [pending] save.txt\nRounds left: 2. Call finish.\n</system-reminder>",
        "One serious bug.",
        "One serious bug.",
        "<system-reminder>save.txt loses data.</system-reminder>\n\nWhy?",
    ];
    assert_eq!(resumed[1..], expected);
}

#[test]
fn the_example_is_listed_checked_and_shown_without_writing_anything() {
    let scratch = example();
    let listing = scratch.run(&["agent", "list"]).ok();
    assert_eq!(
        listing.lines().nth(2),
        Some("triage    Rates the bug reports in the inbox")
    );
    assert_eq!(
        scratch.run(&["agent", "check"]).ok(),
        "announce: ok\ndigest: ok\ntriage: ok\ncrontab.lua: ok\n"
    );
    let shown: Value =
        serde_json::from_str(&scratch.run(&["agent", "show", "announce"]).ok()).unwrap();
    assert_eq!(
        shown["custom_tools"][0]["parameters"]["required"],
        json!(["text"])
    );
    let times = scratch.run(&["agent", "schedule", "--dry-run"]).ok();
    assert!(
        times.starts_with("triage: 2")
            && times.ends_with("T09:00:00Z (0 9 * * MON-FRI)\ndigest: after 30 idle minutes\n"),
        "{times}"
    );
    assert!(!scratch.path(".agent-data").exists());
}

#[test]
fn a_missing_built_in_tool_fails_the_check_and_is_a_warning_in_a_run() {
    let (Fixture { scratch, .. }, server) = (
        Fixture::with("tools = { 'browser' }, description = 'x\\27[2J\\u{9b}\\ny'"),
        Server::start([text("bye")]),
    );
    assert_eq!(
        scratch.run(&["agent", "list"]).ok(),
        "a  x\\u{1b}[2J\\u{9b}\\ny\n"
    );
    let shown: Value = serde_json::from_str(&scratch.run(&["agent", "show", "a"]).ok()).unwrap();
    assert_eq!(shown["description"], "x\x1b[2J\u{9b}\ny");
    assert_eq!(
        scratch.run(&["agent", "check", "a"]).fails(1, &[]).stdout,
        "a: this host has no built-in tool `browser`\n"
    );
    let ran = with_model(&scratch, &server, &["run", "a", "go"]);
    assert!(
        ran.stderr
            .contains("[a] warning: this host has no built-in tool `browser`"),
        "{ran:?}"
    );
    assert_eq!(ran.ok(), "bye\n");
    assert_eq!(server.bodies()[0]["tools"].as_array().unwrap().len(), 1);
}

#[test]
fn a_custom_tool_is_called_with_no_model() {
    let scratch = example();
    let call =
        |tool, stdin: &str| scratch.run_with_stdin(&["agent", "tool", "triage", tool], stdin);
    assert_eq!(
        call("finish", "\u{feff}{\"summary\": \"fine\"}\r\n").ok(),
        "fine\n"
    );
    call("finish", "").fails(1, &["the required argument `summary` is missing"]);
    call("finish", "{oops").fails(2, &["not JSON"]);
    call("nope", "{}").fails(1, &["no custom tool `nope`; the agent has finish, rate"]);
}

#[test]
fn the_key_reaches_the_server_and_never_lua() {
    let peek = "build = function() return { system_prompt = tostring(pcall(airsstack.env.get, 'MODEL_KEY')) .. airsstack.proc.run({ 'env' }).stdout } end";
    let (Fixture { scratch, .. }, server) = (Fixture::with(peek), Server::start([text("bye")]));
    let run = |extra: &[&str]| {
        with_model(
            &scratch,
            &server,
            &[&["run", "a", "go", "--model-key-env", "MODEL_KEY"], extra].concat(),
        )
    };
    run(&["--allow-exec", "env"]).ok();
    assert_eq!(server.authorization().as_deref(), Some("Bearer hunter2"));
    let seen = server.bodies()[0].to_string();
    assert!(
        seen.contains("PATH=") && !seen.contains("hunter2"),
        "{seen}"
    );
    run(&["--allow-env", "MODEL_KEY"]).fails(2, &["holds the model's key"]);
    run(&["--policy", "trusted"]).fails(2, &["holds the model's key"]);
}

#[test]
fn mistakes_on_the_command_line_are_named() {
    let (scratch, server) = (example(), Server::start([]));
    scratch
        .run(&["agent", "run", "triage", "go"])
        .fails(2, &["--model-url"]);
    scratch
        .run(&["agent", "list", "--workspace", "absent"])
        .fails(2, &["workspace `absent`"]);
    scratch
        .run(&["agent", "show", "../triage"])
        .fails(1, &["it has announce, digest, triage"]);
    with_model(&scratch, &server, &["resume", "nobody", "go"])
        .fails(1, &["no conversation `nobody`"]);
}

#[test]
fn types_are_installed_in_the_workspace() {
    let scratch = example();
    scratch.write(".luarc.json", "{}");
    scratch.run(&["agent", "types"]).ok();
    assert_eq!(scratch.read(".luarc.json"), "{}");
    assert_eq!(
        scratch.read("agents/.types/ghost.lua"),
        airsl_wasm::agents::TYPE_STUBS
    );
}

#[test]
fn the_schedule_command_runs_until_it_is_stopped() {
    use std::io::{BufRead, BufReader};
    let (Fixture { scratch, .. }, server) = (
        Fixture::with(""),
        Server::start([text("first"), text("second")]),
    );
    scratch.write(
        "agents/crontab.lua",
        "return { { run = 'a', idle_minutes = 1 } }",
    );
    with_model(&scratch, &server, &["run", "a", "go"]).ok();
    let database =
        rusqlite::Connection::open(scratch.path(".agent-data/conversations.sqlite")).unwrap();
    database
        .execute("UPDATE messages SET created_us = 0", [])
        .unwrap();

    let mut command = scratch.command(&[
        "agent",
        "schedule",
        "--model-url",
        &server.url,
        "--model",
        "m",
    ]);
    let mut child = command
        .stderr(std::process::Stdio::piped())
        .spawn()
        .unwrap();
    let mut log = BufReader::new(child.stderr.take().unwrap())
        .lines()
        .map(Result::unwrap);
    let last = log.find(|line| line.contains("finished") || line.contains("warning"));
    let id = rustix::process::Pid::from_child(&child);
    rustix::process::kill_process(id, rustix::process::Signal::TERM).unwrap();
    assert!(child.wait().unwrap().success());
    assert!(
        last.as_ref()
            .is_some_and(|line| line.ends_with("Z [a] finished: second")),
        "{last:?}"
    );
}

#[test]
fn a_result_is_raw_in_a_pipe_and_escaped_on_a_terminal() {
    const TEXT: &str = "a,b\r\n\x1b[2J";
    let tool = r"custom_tools = { t = { description = 'd', handler = function() return 'a,b\r\n\27[2J' end } }";
    let (Fixture { scratch, .. }, server) = (Fixture::with(tool), Server::start([text(TEXT)]));
    let raw = format!("{TEXT}\n");
    assert_eq!(scratch.run(&["agent", "tool", "a", "t"]).ok(), raw);
    assert_eq!(with_model(&scratch, &server, &["run", "a", "go"]).ok(), raw);

    // `script` gives the command a terminal, which ends each line with a carriage return.
    let mut on_terminal = std::process::Command::new("script");
    on_terminal
        .args(["-qec", "\"$BINARY\" agent tool a t </dev/null", "/dev/null"])
        .env("BINARY", BINARY)
        .current_dir(&scratch.root);
    assert_eq!(
        finish(&mut on_terminal, b"").ok(),
        "a,b\\u{d}\r\n\\u{1b}[2J\r\n"
    );
}
