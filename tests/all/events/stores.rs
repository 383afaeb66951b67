//! The log, routing, dead letters and retries, on both stores.

use airsl_wasm::CancelToken;
use airsl_wasm::events::{
    DeadLetter, ErrorKind, Event, MAX_PAYLOAD_BYTES, Payload, RecordStatus, Report, RunStatus,
    Skip, Store, Target,
};

use serde_json::json;

use super::rig::{BROKEN, Rig, TRIVIAL};

on_both_stores!(
    sequences_continue_after_reopening_and_a_repeated_id_conflicts,
    a_read_only_store_reads_and_refuses_changes,
    one_failure_leaves_a_record_failed,
    the_largest_payload_is_kept_whole_and_a_larger_one_is_refused,
    every_matching_rule_applies_in_order,
    refused_deliveries_are_dead_lettered_and_stop_no_others,
    a_redrive_publishes_a_child_and_keeps_the_letter,
    a_retry_tick_replays_a_letter_once_or_says_why_not,
    dead_letters_are_listed_and_recovered_ones_are_redriven_only_on_request,
    a_replay_keeps_its_depth_and_no_private_field_reaches_json,
    a_bare_redrive_does_not_repeat_a_waiting_replay,
    no_tick_replays_a_cancelled_event,
    an_event_with_the_id_of_a_replay_is_not_taken_for_one,
);

fn event(id: &str) -> Event {
    Event::new("/a").with_id(id)
}

fn ran(report: &Report) -> Vec<&str> {
    report
        .runs
        .iter()
        .map(|run| run.agent_id.as_deref().unwrap())
        .collect()
}

fn sequences_continue_after_reopening_and_a_repeated_id_conflicts(rig: &Rig) {
    assert_eq!(rig.store().publish(&event("a.b:c")).unwrap().sequence, 1);
    let store = rig.store();
    assert_eq!(
        store.publish(&event("a.b:c")).unwrap_err().kind,
        ErrorKind::Conflict
    );
    let answers = store
        .publish_all(&[event("two"), event("two"), event("three")])
        .unwrap();
    let sequences: Vec<_> = answers
        .iter()
        .map(|answer| answer.as_ref().ok().map(|r| r.sequence))
        .collect();
    assert_eq!(sequences, [Some(2), None, Some(3)]);

    let records = store.read(2, 10).unwrap();
    let ids: Vec<_> = records
        .iter()
        .map(|record| &record.event.event_id)
        .collect();
    assert_eq!(ids, ["two", "three"]);
    assert_eq!(records[0].status, RecordStatus::Appended);
    assert_eq!(store.read(0, 1).unwrap()[0].sequence, 1);
    assert!(store.read(4, 10).unwrap().is_empty());
    for unknown in ["a.*", ">", "", "a b", &"x".repeat(10_000)] {
        assert_eq!(store.record(unknown).unwrap_err().kind, ErrorKind::NotFound);
        assert_eq!(
            store.redrive(unknown).unwrap_err().kind,
            ErrorKind::NotFound
        );
    }
}

fn a_read_only_store_reads_and_refuses_changes(rig: &Rig) {
    assert_eq!(
        Store::open_read_only(&rig.location).unwrap_err().kind,
        ErrorKind::NotFound
    );
    rig.store().publish(&event("one")).unwrap();
    let store = Store::open_read_only(&rig.location).unwrap();
    assert_eq!(
        store.publish(&event("two")).unwrap_err().kind,
        ErrorKind::PermissionDenied
    );
    assert_eq!(
        store.ack("one", "a").unwrap_err().kind,
        ErrorKind::PermissionDenied
    );
    let summary = store.summary().unwrap();
    assert_eq!(
        (
            summary.records,
            summary.appended,
            summary.backlog["@router"]
        ),
        (1, 1, 1)
    );
}

fn one_failure_leaves_a_record_failed(rig: &Rig) {
    let store = rig.store();
    store.publish(&event("one")).unwrap();
    store.ack("one", "a").unwrap();
    assert_eq!(store.record("one").unwrap().status, RecordStatus::Acked);
    store
        .fail("one", "b", ErrorKind::Internal.because("no"))
        .unwrap();
    store.ack("one", "c").unwrap();
    let record = store.record("one").unwrap();
    assert_eq!(
        (record.status, record.runs.len()),
        (RecordStatus::Failed, 3)
    );
    assert_eq!(store.summary().unwrap().failed, 1);
    assert_eq!(
        store.ack("other", "a").unwrap_err().kind,
        ErrorKind::NotFound
    );
}

fn the_largest_payload_is_kept_whole_and_a_larger_one_is_refused(rig: &Rig) {
    rig.agent("a", BROKEN).route_all_to("a");
    let (store, mut large) = (rig.store(), event("large"));
    large.payload = Some(Payload::Bytes(vec![0xff; MAX_PAYLOAD_BYTES]));
    store.publish(&large).unwrap();
    rig.serve_until_idle();
    assert_eq!(store.dead_letter("large").unwrap().unwrap().event, large);
    let refusal = store.publish(&event("larger").with_text("x".repeat(MAX_PAYLOAD_BYTES + 1)));
    assert!(refusal.unwrap_err().message.contains("the limit is 262144"));
}

fn every_matching_rule_applies_in_order(rig: &Rig) {
    rig.agent("a", TRIVIAL)
        .agent("b", TRIVIAL)
        .agent("c", TRIVIAL)
        .routes(&[
            ("/x/y", "fanout", "b, a"),
            ("/x/*", "compete", "c, a"),
            ("/x/**", "fanout", "a"),
        ]);
    let bus = rig.bus();
    let twice = bus.run(Event::new("/x/y").with_id("twice")).unwrap();
    assert_eq!(ran(&twice), ["b", "a", "c", "a"]);
    let record = rig.store().record("twice").unwrap();
    assert_eq!((record.status, record.runs.len()), (RecordStatus::Acked, 4));
    assert_eq!(ran(&bus.run(Event::new("/x")).unwrap()), ["a"]);
    let aimed = Event::new("/elsewhere").with_target(Target::Agent("c".into()));
    assert_eq!(ran(&bus.run(aimed).unwrap()), ["c"]);
    let adapter = Event::new("/x/z").with_target(Target::Adapter("b".into()));
    assert_eq!(ran(&bus.run(adapter).unwrap()), ["c", "a"]);

    let lost = bus.run(Event::new("/X")).unwrap();
    assert!(!lost.is_handled());
    assert_eq!(lost.dead_letters[0].reason.kind, ErrorKind::NotFound);
    // A worker leaves alone what `run` has handled.
    rig.serve_until_idle();
    assert_eq!(rig.store().workers().unwrap()[0].agents[0].handled, 0);
}

fn refused_deliveries_are_dead_lettered_and_stop_no_others(rig: &Rig) {
    rig.agent_with("off", TRIVIAL, "enabled: false\npermissions: {}")
        .agent_with(
            "small",
            TRIVIAL,
            "enabled: true\npermissions: {}\ninbox: {capacity: 1}",
        )
        .agent("bad", BROKEN)
        .route_all_to("off, small, small, bad");
    let report = rig.bus().run(event("one")).unwrap();
    let refusals = report
        .deliveries
        .iter()
        .map(|delivery| Some(delivery.refused.as_ref()?.kind));
    let refusals: Vec<_> = refusals.collect();
    assert_eq!(
        refusals,
        [
            Some(ErrorKind::NotFound),
            None,
            Some(ErrorKind::Unavailable),
            None
        ]
    );
    let statuses: Vec<_> = report.runs.iter().map(|run| run.status).collect();
    assert_eq!(statuses, [RunStatus::Handled, RunStatus::Failed]);
    let letters = rig.store().dead_letters().unwrap();
    assert_eq!(letters.len(), 1);
    assert_eq!(letters[0].agents, ["bad", "off", "small"]);
}

fn a_redrive_publishes_a_child_and_keeps_the_letter(rig: &Rig) {
    rig.agent("a", BROKEN).route_all_to("a");
    let bus = rig.bus();
    let id = "x".repeat(128);
    let mut original = event(&id)
        .with_text("hi")
        .with_target(Target::Agent("a".into()));
    original.metadata.request_id = Some("req".into());
    let store = rig.store();
    let mut letter = DeadLetter::new(original.clone(), ErrorKind::Internal.because("no"));
    letter.retry_delay_ms = 3_600_000;
    store.add_dead_letter(letter).unwrap();
    bus.run(original.clone()).unwrap();

    assert_eq!(
        store.redrive(&id).unwrap().event_id,
        format!("{id}:replay-1")
    );
    assert_eq!(
        store.redrive_all().unwrap()[0].event_id,
        format!("{id}:replay-2")
    );
    let replay = store.record(&format!("{id}:replay-2")).unwrap().event;
    assert_eq!(
        (&replay.payload, &replay.target),
        (&original.payload, &original.target)
    );
    assert_eq!(replay.metadata.causation_id.as_ref(), Some(&id));
    assert_eq!(replay.metadata.correlation_id.as_ref(), Some(&id));
    assert_eq!(replay.metadata.request_id, None);
    let letter = store.dead_letter(&id).unwrap().unwrap();
    assert_eq!(
        (letter.replay_count, letter.next_attempt_after_ms),
        (2, 7_200_000)
    );
    assert_eq!(
        bus.retry_tick(&CancelToken::new()).unwrap()[0].skipped,
        Some(Skip::RedriveNotDue)
    );
}

fn a_retry_tick_replays_a_letter_once_or_says_why_not(rig: &Rig) {
    let script =
        "function on_event(e, ctx) assert(e.payload and ctx.trace.causation_id) return {} end";
    rig.agent("a", script).route_all_to("a");
    let (bus, store) = (rig.bus(), rig.store());
    for failing in [
        event("1-heals").with_text("x"),
        event("2-stays"),
        event("3-flying"),
    ] {
        bus.run(failing).unwrap();
    }
    store.redrive("3-flying").unwrap();
    store.publish(&event("4-acked")).unwrap();
    store.ack("4-acked", "a").unwrap();
    for id in ["4-acked", "5-unlogged"] {
        store
            .add_dead_letter(DeadLetter::new(
                event(id),
                ErrorKind::Internal.because("no"),
            ))
            .unwrap();
    }
    let first = bus.retry_tick(&CancelToken::new()).unwrap();
    let replays: Vec<_> = first
        .iter()
        .map(|retry| Some(retry.replay.as_ref()?.is_handled()))
        .collect();
    assert_eq!(replays, [Some(true), Some(false), None, None, None]);
    let second: Vec<_> = bus
        .retry_tick(&CancelToken::new())
        .unwrap()
        .iter()
        .map(|retry| retry.skipped.unwrap())
        .collect();
    let expected = [
        Skip::AlreadyDispatched,
        Skip::ReplayFailed,
        Skip::ReplayInFlight,
        Skip::AlreadyAcked,
        Skip::EventLogMissing,
    ];
    assert_eq!(second, expected);
    assert_eq!(store.dead_letters().unwrap().len(), 5);
}

fn dead_letters_are_listed_and_recovered_ones_are_redriven_only_on_request(rig: &Rig) {
    let script = "function on_event(e, ctx) if not (e.payload and ctx.trace.causation_id) then error('no', 0) end return {} end";
    rig.agent("a", script).route_all_to("a");
    let events = [event("1-heals").with_text("x"), event("2-stays")];
    rig.store().publish_all(&events).unwrap();
    rig.serve_until_idle();
    let listed = rig.events(&["inspect"]).ok();
    assert_eq!(
        listed.lines().skip(1).take(3).collect::<Vec<_>>(),
        [
            "dead letters: 2",
            "  1-heals /a (recovered, redrives: 1) a: lua_runtime_error: no",
            "  2-stays /a (open, redrives: 1) a: lua_runtime_error: no",
        ]
    );
    let mut letter = rig.json(&["inspect"])["letters"][0].take();
    assert_eq!(letter["reason"].take()["message"], "no");
    assert_eq!(
        letter,
        json!({ "event_id": "1-heals", "topic": "/a", "agents": ["a"], "reason": null, "replay_count": 1, "recovered": true })
    );

    assert_eq!(
        rig.events(&["redrive"]).ok(),
        "2-stays:replay-2 /a (sequence 5)\n"
    );
    assert_eq!(
        rig.events(&["redrive", "--all"]).ok(),
        "1-heals:replay-2 /a (sequence 6)\n2-stays:replay-3 /a (sequence 7)\n"
    );
    // A later replay does not undo a recovery.
    for id in ["1-heals:replay-2", "2-stays:replay-3"] {
        rig.store()
            .fail(id, "a", ErrorKind::Internal.because("no"))
            .unwrap();
    }
    assert_eq!(
        rig.events(&["redrive"]).ok(),
        "2-stays:replay-4 /a (sequence 8)\n"
    );
    rig.store().ack("2-stays:replay-4", "a").unwrap();
    assert_eq!(
        rig.events(&["redrive"]).ok(),
        "no dead letter needs a redrive\n"
    );
    rig.events(&["redrive", "1-heals", "--all"])
        .fails(2, &["cannot be used with"]);
}

fn a_bare_redrive_does_not_repeat_a_waiting_replay(rig: &Rig) {
    rig.agent("a", BROKEN).route_all_to("a");
    rig.bus().run(event("d")).unwrap();
    let store = rig.store();
    let stale = store.dead_letter("d").unwrap().unwrap();
    assert_eq!(
        rig.events(&["redrive"]).ok(),
        "d:replay-1 /a (sequence 2)\n"
    );
    assert_eq!(
        rig.events(&["redrive"]).ok(),
        "skipped d: replay_in_flight\n"
    );
    assert_eq!(
        rig.json(&["redrive"]),
        json!({ "receipts": [], "replay_in_flight": ["d"] })
    );
    assert_eq!(
        store.redrive_if_needed(&stale).unwrap(),
        Err(Skip::ReplayInFlight)
    );
    rig.serve_until_idle();
    assert_eq!(store.summary().unwrap().records, 2);
    assert_eq!(
        rig.events(&["redrive"]).ok(),
        "d:replay-2 /a (sequence 3)\n"
    );
    assert_eq!(
        rig.events(&["redrive", "d"]).ok(),
        "d:replay-3 /a (sequence 4)\n"
    );
}

fn no_tick_replays_a_cancelled_event(rig: &Rig) {
    rig.agent("a", BROKEN)
        .routes(&[("/a", "fanout", "a"), ("/b", "fanout", "a, off")]);
    rig.agent_with("off", TRIVIAL, "enabled: false\npermissions: {}");
    let (bus, store, cancel) = (rig.bus(), rig.store(), CancelToken::new());
    cancel.cancel();
    for cancelled in [event("whole"), Event::new("/b").with_id("part")] {
        bus.run_with_cancel(cancelled, &cancel).unwrap();
    }
    let ran = rig.json(&["run", "/a", "--event-id", "other", "--redrive"]);
    let retried = ran["retries"].as_array().unwrap().iter();
    assert_eq!(
        retried.map(|retry| &retry["event_id"]).collect::<Vec<_>>(),
        ["other"]
    );
    rig.serve_until_idle();
    for id in ["whole", "part"] {
        assert_eq!(store.dead_letter(id).unwrap().unwrap().replay_count, 0);
    }
    let asked_for = rig.json(&["redrive"]);
    assert_eq!(asked_for["receipts"].as_array().unwrap().len(), 3);
}

fn an_event_with_the_id_of_a_replay_is_not_taken_for_one(rig: &Rig) {
    rig.agent("a", "function on_event(e) assert(e.payload) return {} end")
        .route_all_to("a");
    let (bus, store) = (rig.bus(), rig.store());
    for id in ["d", "e"] {
        let stranger = event(&format!("{id}:replay-1")).with_text("fine");
        assert!(bus.run(stranger).unwrap().is_handled());
        bus.run(event(id)).unwrap();
    }
    assert_eq!(store.redrive("d").unwrap().event_id, "d:replay-2");
    let tick = bus.retry_tick(&CancelToken::new()).unwrap();
    assert_eq!(tick[0].skipped, Some(Skip::ReplayInFlight));
    assert_eq!(
        tick[1].replay.as_ref().unwrap().receipt.event_id,
        "e:replay-2"
    );
    for letter in store.dead_letters().unwrap() {
        assert_eq!(
            (letter.replay_count, store.is_recovered(&letter).unwrap()),
            (2, false)
        );
    }
}

fn a_replay_keeps_its_depth_and_no_private_field_reaches_json(rig: &Rig) {
    let script = "function on_event(_, ctx) ctx.emit('/a') return {} end";
    rig.agent_with("a", script, "enabled: true\npermissions: {emit: [/a]}")
        .route_all_to("a");
    let store = rig.store();
    store.publish(&event("first")).unwrap();
    rig.serve_until_idle();
    let records = store.read(1, 100).unwrap();
    assert_eq!(records.len(), 10);
    let refusal = records[9].runs[0].error.as_ref().unwrap();
    assert!(refusal.message.contains("at most 8 deep"), "{refusal}");

    let shown = json!(records[9]);
    let keys: Vec<_> = shown["event"].as_object().unwrap().keys().collect();
    assert_eq!(keys.len(), 5, "{keys:?}");
    assert_eq!(shown["runs"][0].get("place"), None);
    let read: Event = serde_json::from_value(json!(records[0].event)).unwrap();
    assert_eq!(read, records[0].event);
}

#[test]
fn a_cancelled_retry_tick_replays_nothing() {
    let (rig, cancel) = (Rig::sqlite(), CancelToken::new());
    let bus = rig.agent("a", BROKEN).route_all_to("a").bus();
    bus.run(event("one")).unwrap();
    cancel.cancel();
    assert!(bus.retry_tick(&cancel).unwrap().is_empty());
    assert_eq!(rig.store().dead_letters().unwrap()[0].replay_count, 0);
}

#[test]
fn a_file_that_is_no_store_or_a_newer_one_is_refused_and_left_alone() {
    let rig = Rig::sqlite();
    drop(rig.store());
    let database = rusqlite::Connection::open(&rig.location).unwrap();
    database.pragma_update(None, "user_version", 3).unwrap();
    let newer = Store::open(&rig.location).unwrap_err();
    assert_eq!(newer.kind, ErrorKind::Unsupported);
    assert!(newer.message.contains("has format 3"), "{newer}");

    let other = rig.files.path("other.db");
    rusqlite::Connection::open(&other)
        .unwrap()
        .execute("CREATE TABLE t (x)", ())
        .unwrap();
    assert!(
        Store::open(other)
            .unwrap_err()
            .message
            .contains("not an event store")
    );
    let text = "some notes that are not a database";
    let refusal = Store::open(rig.files.write("notes.txt", text)).unwrap_err();
    assert_eq!(
        (refusal.kind, rig.files.read("notes.txt")),
        (ErrorKind::InvalidArgument, text.into())
    );
}

#[test]
fn writers_that_make_a_store_at_once_all_succeed() {
    let rig = Rig::sqlite();
    std::thread::scope(|scope| {
        for _ in 0..8 {
            scope.spawn(|| rig.store().publish(&Event::new("/a")).unwrap());
        }
    });
    assert_eq!(rig.store().summary().unwrap().records, 8);
}
