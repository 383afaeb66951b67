//! The `events` commands that need no worker.

use std::process::Stdio;

use rustix::process::{Pid, Signal, kill_process};
use serde_json::json;

use super::rig::{BROKEN, Process, Rig, SPINNER, TRIVIAL, UNLIMITED, eventually};
use crate::support::{Scratch, repository};

#[test]
fn the_orders_example_fails_and_is_redriven_by_the_command_in_its_readme() {
    let readme = std::fs::read_to_string(repository("examples/orders/README.md")).unwrap();
    let command = readme
        .lines()
        .find_map(|line| line.strip_prefix("airsl-wasm "))
        .unwrap();
    let args: Vec<_> = command.split(' ').collect();
    let ran = crate::support::finish(
        Scratch::new().command(&args).current_dir(repository("")),
        b"",
    );
    let expected = "\
published order-1 /orders/created (sequence 1)
  inventory: handled: reserved stock for A-1001 under the key order-1
  billing: failed: lua_runtime_error: the card service is down
    info: charging A-1001
  dead letter: lua_runtime_error: the card service is down
redrove order-1:replay-1 /orders/created (sequence 2)
  inventory: handled: reserved stock for A-1001 under the key order-1
  billing: handled: charged A-1001
    info: charging A-1001
";
    assert_eq!(ran.ok(), expected);
}

#[test]
fn the_first_snippet_of_the_docs_works_as_pasted() {
    let docs = std::fs::read_to_string(repository("docs/events.md")).unwrap();
    let snippet = docs.split("```").nth(1).unwrap();
    let scratch = Scratch::new();
    scratch.copy_from(&repository("examples/orders"));
    // Left by anyone who has tried the example in place.
    let _ = std::fs::remove_dir_all(scratch.path(".airsl"));
    let mut shown = String::new();
    for line in snippet
        .lines()
        .filter_map(|line| line.strip_prefix("airsl-wasm "))
    {
        let words = line.split_whitespace().take_while(|word| *word != "#");
        shown = scratch.run(&words.collect::<Vec<_>>()).ok();
    }
    let expected = "\
order-2 /orders/created (sequence 1): failed
  inventory: handled: reserved stock for A-1002 under the key order-2
  billing: failed: lua_runtime_error: the card service is down
    info: charging A-1002
  dead letter (redrives: 1): lua_runtime_error: the card service is down
";
    assert_eq!(shown, expected);
}

#[test]
fn emit_only_publishes_to_the_projects_own_store() {
    let rig = Rig::sqlite();
    let events = |args: &[&str]| rig.files.run(&[&["events"], args].concat());
    events(&["emit", "/a"]).fails(1, &["no config directory"]);
    rig.agent("a", TRIVIAL).route_all_to("a");
    events(&["inspect"]).fails(1, &["no such store"]);
    assert!(!rig.files.path(".airsl").exists());
    assert_eq!(events(&["validate"]).ok(), "valid; agents: a\n");
    assert_eq!(
        events(&["emit", "/a", "--event-id", "e", "--payload", "hi"]).ok(),
        "e /a (sequence 1)\n"
    );
    events(&["emit", "/a", "--event-id", "e"]).fails(1, &["conflict"]);
    assert!(
        events(&["inspect"])
            .ok()
            .starts_with("records: 1 (1 appended, 0 acked, 0 failed)")
    );
    events(&["serve", "--until-idle"]).ok();
    assert_eq!(
        events(&["logs", "e"]).ok(),
        "e /a (sequence 1): acked\n  a: handled: hi\n"
    );
    assert!(
        events(&["inspect"])
            .ok()
            .contains("a: stopped, generation gen-")
    );
}

#[test]
fn every_event_flag_reaches_the_log() {
    let rig = Rig::sqlite();
    let flags = "emit /a --event-id e --payload-bytes-hex 00Ff --target-capability config.lint \
        --request-id r --generation g --correlation-id c --causation-id p";
    let receipt = rig.json(&flags.split(' ').collect::<Vec<_>>());
    let target = json!({ "capability": "config.lint" });
    assert_eq!(
        receipt,
        json!({ "event_id": "e", "sequence": 1, "topic": "/a", "target": target })
    );
    let mut event = rig.json(&["logs", "e"])["record"]["event"].take();
    assert_eq!(event["payload"], json!({ "bytes_hex": "00ff" }));
    assert!(event["metadata"]["created_at"].take().as_u64().unwrap() > 0);
    let ids = json!({ "created_at": null, "request_id": "r", "generation_id": "g", "correlation_id": "c", "causation_id": "p" });
    assert_eq!(event["metadata"], ids);
    assert_eq!(rig.json(&["logs", "other"])["error"]["kind"], "not_found");
}

#[test]
fn bad_usage_exits_with_2_and_publishes_nothing() {
    let rig = Rig::sqlite();
    for (args, words) in [
        ("emit a", "invalid topic"),
        ("run /a --retry-delay 1s", "unexpected argument"),
        ("emit /a --event-id é", "invalid event id"),
        ("emit /a --payload-bytes-hex f", "--payload-bytes-hex"),
        (
            "emit /a --payload x --payload-bytes-hex ff",
            "cannot be used with",
        ),
        (
            "emit /a --target-agent a --target-adapter b",
            "cannot be used with",
        ),
    ] {
        rig.events(&args.split(' ').collect::<Vec<_>>())
            .fails(2, &[words]);
    }
    assert!(!rig.files.path("events.db").exists());
}

#[test]
fn run_reports_a_failure_under_the_limits_of_a_policy_file() {
    let rig = Rig::sqlite();
    rig.agent("a", SPINNER).agent("b", BROKEN).route_all_to("a");
    rig.files.write(
        "tight.toml",
        "version = 1\n[limits]\ninstructions = 50000\n",
    );
    let args = [
        "run",
        "/a",
        "--payload",
        "spin",
        "--policy",
        "tight.toml",
        "--retry-attempts",
        "2",
    ];
    let report = rig.json(&args);
    assert_eq!(
        report["runs"][0]["error"]["provider_code"],
        "lua_instruction_budget_exceeded"
    );
    assert_eq!(report["runs"][0]["attempts"], 2);
    let instructions = report["runs"][0]["usage"]["instructions"].as_u64().unwrap();
    assert!((99_000..=102_000).contains(&instructions), "{instructions}");
    assert_eq!(report["dead_letters"][0]["agents"], json!(["a"]));
    rig.events(&["run", "/a", "--target-agent", "b"])
        .fails(1, &[]);
    assert_eq!(
        rig.json(&["run", "/a", "--timeout", "0"])["runs"][0]["status"],
        "timed_out"
    );
}

#[test]
fn a_scripts_text_cannot_forge_a_line_or_steer_the_terminal() {
    let rig = Rig::sqlite();
    rig.agent("a", TRIVIAL).route_all_to("a");
    let shown = rig
        .events(&["run", "/a", "--payload", "x\n  b: handled\x1b[2J"])
        .ok();
    assert_eq!(
        shown.lines().nth(1),
        Some("  a: handled: x\\n  b: handled\\u{1b}[2J")
    );
}

#[test]
fn a_signal_ends_run_whether_it_comes_before_or_during_the_redrive() {
    let fails_then_spins =
        "function on_event(_, ctx) assert(ctx.trace.causation_id) while true do end end";
    for (script, awaited, records) in [(SPINNER, "e", 1), (fails_then_spins, "e:replay-1", 2)] {
        let rig = Rig::sqlite();
        let store = rig.agent("a", script).route_all_to("a").store();
        let words = "events run /a --event-id e --payload spin --redrive --store events.db";
        let mut command = rig.files.command(&words.split(' ').collect::<Vec<_>>());
        let mut run = Process(
            command
                .args(UNLIMITED)
                .stdout(Stdio::null())
                .spawn()
                .unwrap(),
        );
        eventually("the event is published", || store.record(awaited).ok());
        kill_process(Pid::from_child(&run.0), Signal::TERM).unwrap();
        assert_eq!(run.exit_code(), Some(1));
        assert_eq!(
            store.record(awaited).unwrap().runs[0].status.to_string(),
            "cancelled"
        );
        assert_eq!(store.summary().unwrap().records, records);
    }
}

#[test]
fn the_reminders_example_sends_three() {
    let rig = Rig::sqlite();
    rig.files.copy_from(&repository("examples/reminders"));
    let invoice = r#"{"id":"I-7","to":"billing@example.com"}"#;
    rig.events(&["emit", "/invoices/due", "--payload", invoice])
        .ok();
    let (_worker, store) = (rig.worker(&["--kv", "kv.db"]), rig.store());
    let note = eventually("the third is handled", || {
        store.read(3, 1).unwrap().pop()?.runs.pop()?.output
    });
    assert_eq!(note, "reminder 3 for I-7");
    assert_eq!(store.summary().unwrap().records, 3);
}
