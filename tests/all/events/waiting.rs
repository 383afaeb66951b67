//! Delays, durable retries, and what waits for a stopped agent, on both stores.

use std::time::{Duration, SystemTime};

use airsl_wasm::events::{Event, RecordStatus, RunStatus, Store};
use serde_json::json;

use super::rig::{BROKEN, Rig, TRIVIAL, eventually, finished};

on_both_stores!(
    a_delayed_event_outlasts_its_worker_and_holds_up_no_other,
    a_handler_can_keep_a_timer_going,
    a_tick_waits_for_a_stopped_agent,
    an_agents_retries_back_off_and_run_no_other_agent_again,
    the_last_failed_retry_makes_a_letter_that_no_tick_replays,
    a_retry_outlasts_its_worker_and_waits_for_a_stopped_agent,
    waiting_for_a_stopped_agent_spends_no_attempt,
    the_tick_of_run_leaves_a_letter_whose_retries_are_used_up,
    many_letters_are_each_replayed_once,
);

/// Notes the time, in whole seconds.
const CLOCK: &str =
    "function on_event() return { note = ('%d'):format(airsstack.time.now() // 1) } end";

fn event(id: &str) -> Event {
    Event::new("/a").with_id(id)
}

fn retrying(settings: &str) -> String {
    format!("enabled: true\npermissions: {{}}\nretry: {{{settings}}}")
}

fn await_queue(store: &Store, queue: &str) {
    eventually(queue, || store.backlog().unwrap().get(queue).map(drop));
}

fn a_delayed_event_outlasts_its_worker_and_holds_up_no_other(rig: &Rig) {
    let store = rig.agent("a", CLOCK).route_all_to("a").store();
    rig.events(&["emit", "/a", "--event-id", "far", "--delay", "30d"])
        .ok();
    let soon = event("soon").with_delay(Duration::from_secs(3));
    store.publish_all(&[soon.clone(), event("now")]).unwrap();
    rig.serve_until_idle();
    assert_eq!(store.record("now").unwrap().status, RecordStatus::Acked);

    let _worker = rig.worker(&[]);
    let handled_at: u64 = finished(&store, "soon").runs[0]
        .output
        .as_ref()
        .unwrap()
        .parse()
        .unwrap();
    assert!(handled_at >= soon.metadata.not_before.unwrap() / 1000);
    let shown = rig.events(&["logs", "far"]).ok();
    assert!(shown.contains("appended, delayed until 2"), "{shown}");
}

fn a_handler_can_keep_a_timer_going(rig: &Rig) {
    let script = "function on_event(e, ctx)
        local n = tonumber(e.payload)
        if n < 9 then ctx.emit('/a', tostring(n + 1), { delay = n == 3 and 1 or 0 }) end
        return {} end";
    rig.agent_with("a", script, "enabled: true\npermissions: {emit: [/a]}");
    let (_worker, store) = (rig.route_all_to("a").worker(&[]), rig.store());
    store.publish(&event("first").with_text("0")).unwrap();
    // Nine emits are one more than a chain may have, unless the delayed one does not count.
    let records = eventually("the chain ends", || {
        assert_eq!(store.summary().unwrap().failed, 0);
        Some(store.read(1, 20).unwrap()).filter(|records| records.len() == 10)
    });
    let delayed = records
        .iter()
        .filter(|record| record.event.metadata.not_before.is_some());
    assert_eq!(
        delayed.map(|record| record.sequence).collect::<Vec<_>>(),
        [5]
    );
}

#[test]
fn run_leaves_a_delayed_event_to_a_worker_and_a_bad_delay_is_refused() {
    let rig = Rig::sqlite();
    let run = |arguments: &str| {
        let script =
            format!("function on_event(_, ctx) ctx.emit('/b', {arguments}) return {{}} end");
        rig.agent_with("a", &script, "enabled: true\npermissions: {emit: [/b]}");
        rig.agent("b", TRIVIAL)
            .routes(&[("/a", "fanout", "a"), ("/b", "fanout", "b")]);
        rig.json(&["run", "/a"])
    };
    let report = run("'x', { delay = 0.05 }");
    assert_eq!(report["emitted"], json!([]));
    let _worker = rig.worker(&["--retry-interval", "none"]);
    assert!(
        finished(
            &rig.store(),
            report["delayed"][0]["event_id"].as_str().unwrap()
        )
        .runs[0]
            .is_handled()
    );
    assert_eq!(
        run("('x'):gsub('x', 'y')")["emitted"][0]["runs"][0]["output"],
        "y"
    );
    for (options, words) in [
        ("delay = -1", "ignored `delay`"),
        ("delay = 0/0", "ignored `delay`"),
        ("delay = '5s'", "ignored `delay`"),
        ("priority = 1", "ignored the option `priority`"),
        ("'urgent'", "ignored the option `1`"),
    ] {
        let report = run(&format!("'x', {{ {options} }}"));
        assert_eq!(report["emitted"][0]["runs"][0]["output"], "x", "{report}");
        let warning = &report["observations"][0];
        assert_eq!(warning["level"], "warn");
        assert!(warning["message"].to_string().contains(words), "{warning}");
    }
    let message = run("nil, { delay = 4e7 }")["runs"][0]["error"]["message"].to_string();
    assert!(
        message.contains("main.lua:1: ctx.emit: `delay` is at most 366 days"),
        "{message}"
    );
    for delay in ["--delay=-1", "--delay=soon", "--delay=400d", "--delay=inf"] {
        rig.events(&["emit", "/a", delay]).fails(2, &["366 days"]);
    }
}

fn a_tick_waits_for_a_stopped_agent(rig: &Rig) {
    let _worker = rig.agent("a", TRIVIAL).route_all_to("a").worker(&[]);
    let store = rig.store();
    rig.events(&["drain", "a"]).ok();
    store.publish(&event("e")).unwrap();
    await_queue(&store, "@stopped:a");
    assert_eq!(store.dead_letter("e").unwrap().unwrap().replay_count, 0);
    rig.events(&["start", "a"]).ok();
    assert_eq!(finished(&store, "e:replay-1").status, RecordStatus::Acked);

    // So does a replay that is asked for.
    rig.events(&["drain", "a"]).ok();
    store.redrive("e").unwrap();
    await_queue(&store, "@stopped:a");
    rig.events(&["start", "a"]).ok();
    assert_eq!(finished(&store, "e:replay-2").status, RecordStatus::Acked);
}

fn an_agents_retries_back_off_and_run_no_other_agent_again(rig: &Rig) {
    let flaky = "function on_event() assert(airsstack.kv.increment 'n' > 2) return {} end";
    let steady = "function on_event() return { note = tostring(airsstack.kv.increment 'n'), capability = 'runtime.echo' } end";
    rig.agent_with("flaky", flaky, &retrying("attempts: 3, backoff_ms: 400"))
        .agent_with(
            "steady",
            steady,
            "enabled: true\npermissions: {tools: [runtime.echo]}",
        );
    let (_worker, store) = (
        rig.route_all_to("flaky, steady").worker(&["--kv", "kv.db"]),
        rig.store(),
    );
    let began = SystemTime::now();
    store.publish(&event("e")).unwrap();
    let record = finished(&store, "e");
    assert!(began.elapsed().unwrap() >= Duration::from_millis(400 + 800));
    assert_eq!(record.status, RecordStatus::Acked);
    assert_eq!((record.runs[0].attempts, record.runs[0].retries), (3, 2));
    assert_eq!(record.runs[1].output.as_deref(), Some("1"));
    eventually("the capability is invoked", || {
        store.invocation("e").unwrap()
    });
    let summary = store.summary().unwrap();
    assert_eq!((summary.records, summary.dead_letters), (1, 0));
}

fn the_last_failed_retry_makes_a_letter_that_no_tick_replays(rig: &Rig) {
    rig.agent_with("a", BROKEN, &retrying("attempts: 4, backoff_ms: 0"));
    let store = rig.route_all_to("a").store();
    store.publish(&event("e")).unwrap();
    rig.serve_until_idle();
    let run = store.record("e").unwrap().runs.remove(0);
    assert_eq!(
        (run.status, run.attempts, run.retry_at),
        (RunStatus::Failed, 4, None)
    );
    assert_eq!(store.dead_letter("e").unwrap().unwrap().replay_count, 0);
    assert!(store.backlog().unwrap().is_empty());
}

fn a_retry_outlasts_its_worker_and_waits_for_a_stopped_agent(rig: &Rig) {
    let script = "function on_event() airsstack.fs.read 'ready' return {} end";
    rig.agent_with(
        "a",
        script,
        &retrying("attempts: 100000, backoff_ms: 200, max_backoff_ms: 200"),
    );
    let flags = ["--allow-read", "."];
    let (worker, store) = (rig.route_all_to("a").worker(&flags), rig.store());
    store.publish(&event("e")).unwrap();
    eventually("it has failed", || store.record("e").unwrap().runs.pop());
    rig.events(&["drain", "a"]).ok();
    await_queue(&store, "@stopped:a");
    let shown = rig.events(&["logs", "e"]).ok();
    assert!(
        shown.contains("a: failed") && shown.contains(", to be retried at 2"),
        "{shown}"
    );
    assert!(!store.record("e").unwrap().is_finished());
    drop(worker);
    rig.files.write("ready", "");
    let _worker = rig.worker(&flags);
    assert_eq!(finished(&store, "e").status, RecordStatus::Acked);
}

fn waiting_for_a_stopped_agent_spends_no_attempt(rig: &Rig) {
    rig.agent_with("a", TRIVIAL, &retrying("attempts: 1"));
    let (_worker, store) = (rig.route_all_to("a").worker(&[]), rig.store());
    rig.events(&["drain", "a"]).ok();
    store.publish(&event("e")).unwrap();
    eventually("it is parked", || {
        assert!(store.record("e").unwrap().runs.is_empty());
        store.backlog().unwrap().get("@stopped:a").map(drop)
    });
    rig.events(&["start", "a"]).ok();
    let run = finished(&store, "e").runs.remove(0);
    assert_eq!(
        (run.status, run.attempts, run.retries),
        (RunStatus::Handled, 1, 0)
    );
}

fn the_tick_of_run_leaves_a_letter_whose_retries_are_used_up(rig: &Rig) {
    rig.agent_with("a", BROKEN, &retrying("attempts: 1"))
        .agent("b", TRIVIAL);
    let store = rig.route_all_to("a, b").store();
    store.publish(&event("spent")).unwrap();
    rig.serve_until_idle();
    // `run` uses none of an agent's attempts, so its own letter is replayed.
    let retries = rig.json(&["run", "/a", "--event-id", "own", "--redrive"])["retries"].take();
    assert_eq!(retries[0]["skipped"], "retries_used_up");
    assert_eq!(retries[1]["replay"]["receipt"]["event_id"], "own:replay-1");
    assert_eq!(store.redrive("spent").unwrap().event_id, "spent:replay-1");
}

#[test]
fn run_in_memory_says_that_it_discards_a_delayed_event() {
    let rig = Rig::sqlite();
    let script = "function on_event(_, ctx) ctx.emit('/a', nil, { delay = 60 }) return {} end";
    rig.agent_with("a", script, "enabled: true\npermissions: {emit: [/a]}")
        .route_all_to("a");
    let shown = rig.files.run(&["events", "run", "/a"]).ok();
    assert!(
        shown.contains("\ndiscarded evt-") && shown.contains("add --store"),
        "{shown}"
    );
    rig.files
        .run(&["events", "run", "/a", "--json"])
        .fails(0, &["discarded evt-", "add --store"]);
    let shown = rig.events(&["run", "/a"]).ok();
    assert!(
        shown.contains("\ndelayed evt-") && !shown.contains("discarded"),
        "{shown}"
    );
}

fn many_letters_are_each_replayed_once(rig: &Rig) {
    let store = rig
        .agent("a", BROKEN)
        .agent("b", BROKEN)
        .route_all_to("a, b")
        .store();
    let events: Vec<_> = (0..300).map(|number| event(&number.to_string())).collect();
    store.publish_all(&events).unwrap();
    rig.serve_until_idle();
    assert_eq!(store.summary().unwrap().records, 600);
    for (id, answer) in store.redrive_needed().unwrap() {
        assert_eq!(answer.unwrap().event_id, format!("{id}:replay-2"));
    }
    assert_eq!(store.summary().unwrap().records, 900);
}
