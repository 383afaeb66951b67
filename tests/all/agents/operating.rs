//! Past runs, triggers and the webhook.

use airsl_wasm::agents::ResumeRequest;

use super::server::{page, refusal, text, tool_call};
use super::*;
use crate::support::repository;

fn json_lines(text: &str) -> Vec<Value> {
    text.lines()
        .map(|line| serde_json::from_str(line).unwrap())
        .collect()
}

#[test]
fn past_runs_are_listed_newest_first_and_a_transcript_is_printed() {
    let fixture = Fixture::with("");
    fixture.agent("b", "");
    let failure = refusal(401, "0", json!("who?"));
    let (scratch, server) = (
        fixture.scratch,
        Server::start([failure, tool_call("ping", "{}"), text("two\n\x1b[2Jlines")]),
    );
    with_model(&scratch, &server, &["run", "b", "first"]).fails(1, &[]);
    with_model(&scratch, &server, &["run", "a", "second"]).ok();
    let agent = |args: &[&str]| scratch.run(&[&["agent"], args].concat());
    let listing = agent(&["runs"]).ok();
    let rows = Vec::from_iter(
        listing
            .lines()
            .map(|line| Vec::from_iter(line.split_whitespace())),
    );
    assert_eq!(
        [&rows[0][2..], &rows[1][2..]],
        [["a", "finished", "second"], ["b", "failed", "first"]]
    );
    assert_eq!(agent(&["runs", "--limit", "1"]).ok().lines().count(), 1);
    let only = json_lines(&agent(&["runs", "b", "--json"]).ok());
    assert_eq!((only.len(), &only[0]["messages"]), (1, &json!(1)));
    assert_eq!(
        only[0]["outcome"],
        "failed: the model request failed: 401 Unauthorized: who?"
    );

    let transcript = agent(&["transcript", rows[0][0]]).ok();
    let said = Vec::from_iter(
        transcript
            .lines()
            .map(|line| line.split_once("Z ").map_or(line, |parts| parts.1)),
    );
    assert_eq!(
        said,
        [
            "user: second",
            "call: ping {}",
            "result: pong",
            "assistant: two",
            "    \\u{1b}[2Jlines"
        ]
    );
    assert_eq!(
        json_lines(&agent(&["transcript", "cli", "--json"]).ok())[3]["content"],
        "two\n\x1b[2Jlines"
    );
    agent(&["transcript", "nobody"]).fails(1, &["no conversation `nobody`"]);
    with_model(
        &scratch,
        &server,
        &["run", "a", "go", "--trigger", "nobody"],
    )
    .fails(1, &["no conversation `nobody`"]);
}

#[test]
fn a_notification_reaches_the_webhook_even_with_no_conversation_to_store_it() {
    let tool = "custom_tools = { t = { description = 'd', handler = function(ctx) ctx:notify_active_sessions('say \"hi\"') return 'sent' end } }";
    let Fixture { scratch, .. } = Fixture::with(tool);
    let hook = Server::start([
        refusal(503, "0", json!("later")),
        page("text/plain", "ok"),
        refusal(404, "0", json!("gone")),
    ]);
    let url = format!("{}/secret-token", hook.url);
    let notify = || scratch.run(&["agent", "tool", "a", "t", "--webhook", &url]);
    assert_eq!(notify().stderr, "");
    let bodies = hook.bodies();
    assert_eq!(bodies[0], bodies[1]);
    assert_eq!(
        [&bodies[0]["agent"], &bodies[0]["text"], &bodies[0]["to"]],
        [&json!("a"), &json!("say \"hi\""), &json!([])]
    );

    let refused = notify();
    assert_eq!(
        refused.stderr,
        "[a] warning: the webhook did not take a notification: 404 Not Found\n"
    );
    assert_eq!(refused.ok(), "sent\n");
    scratch
        .run(&["agent", "list", "--webhook", "hooks"])
        .fails(2, &["cannot use the webhook URL"]);
}

#[tokio::test]
async fn the_to_do_list_lasts_across_a_resume() {
    let fixture = Fixture::with(
        "tools = { 'todo' }, on_end_turn = function(state) print(state.todo_text) end",
    );
    let plan = calls(
        "todo",
        json!({ "items": [{ "title": "a", "description": "first" }] }),
    );
    let id = fixture.run([plan]).await.unwrap().session_id;
    fixture.shared().replies = [calls(
        "todo",
        json!({ "action": "update", "index": 1, "status": "done" }),
    )]
    .into();
    for _ in 0..2 {
        fixture
            .host()
            .resume(ResumeRequest::new(&id, "more"))
            .await
            .unwrap();
    }
    fixture.run([]).await.unwrap();
    assert_eq!(
        fixture.shared().printed,
        "1. [pending] a: first\n1. [done] a: first\n1. [done] a: first\nnil\n"
    );
}

#[test]
fn a_conversation_of_the_first_release_is_resumed() {
    let (scratch, server) = (Scratch::new(), Server::start([text("Tea.")]));
    scratch.copy_from(&repository("tests/released/ad6c434/workspace"));
    assert_eq!(
        with_model(&scratch, &server, &["resume", "cli", "What was it?"]).ok(),
        "Tea.\n"
    );
    let sent = server.bodies()[0]["messages"].as_array().unwrap().clone();
    assert_eq!(
        json!(Vec::from_iter(
            sent.iter().map(|message| &message["content"])
        )),
        json!([
            "Keep notes.",
            "Remember the tea",
            null,
            "kept",
            "Noted.",
            "What was it?"
        ])
    );
}

#[test]
fn the_first_release_can_still_open_its_conversations() {
    let (scratch, server) = (Scratch::new(), Server::start([text("Tea.")]));
    scratch.copy_from(&repository("tests/released/ad6c434/workspace"));
    let files =
        ["conversations", "state"].map(|name| scratch.path(&format!(".agent-data/{name}.sqlite")));
    let bytes = || files.each_ref().map(|file| std::fs::read(file).unwrap());
    let before = bytes();
    for words in [&["agent", "runs"][..], &["agent", "transcript", "cli"]] {
        let ran = finish(&mut scratch.command(words), b"");
        assert!(ran.ok().contains("Remember the tea"));
    }
    assert!(bytes() == before);

    with_model(&scratch, &server, &["resume", "cli", "What was it?"]).ok();
    let database = rusqlite::Connection::open(&files[0]).unwrap();
    let version = database.pragma_query_value(None, "user_version", |row| row.get::<_, i64>(0));
    assert_eq!(version.unwrap(), 1);
}
