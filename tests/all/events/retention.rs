//! Pruning the log, on both stores.

use std::time::Duration;

use airsl_wasm::events::{Event, Retention, RunStatus, Store};
use serde_json::json;

use super::rig::{Rig, TRIVIAL, UNLIMITED, eventually, finished};
use crate::support::repository;

on_both_stores!(
    pruning_keeps_open_letters_and_unfinished_events,
    each_bound_removes_the_oldest_events_and_no_more,
    a_worker_prunes_as_it_goes,
    a_reused_id_is_not_recovered_by_an_old_replay,
    a_reused_id_has_children_of_its_own,
    a_reused_id_is_not_cancelled,
);

fn event(id: &str) -> Event {
    Event::new("/a").with_id(id).with_text(id)
}

fn ids(store: &Store) -> Vec<String> {
    let records = store.read(1, usize::MAX).unwrap().into_iter();
    records.map(|record| record.event.event_id).collect()
}

fn pruning_keeps_open_letters_and_unfinished_events(rig: &Rig) {
    let script = "function on_event(e, ctx)
        assert(e.payload == 'fine' or e.payload == 'heals' and ctx.trace.causation_id) return {} end";
    let store = rig.agent("a", script).route_all_to("a").store();
    let later = event("later").with_delay(Duration::from_secs(3600));
    store
        .publish_all(&[event("fine"), event("heals"), event("stays"), later])
        .unwrap();
    rig.serve_until_idle();
    store.publish(&event("waiting")).unwrap();
    rig.events(&["prune"]).fails(2, &["--max-age"]);
    assert_eq!(rig.json(&["prune", "--max-age", "1h"])["events"], 0);
    assert_eq!(
        rig.json(&["prune", "--max-age", "0"]),
        json!({ "events": 3, "dead_letters": 1, "kept": 4 })
    );
    assert_eq!(ids(&store), ["stays", "later", "stays:replay-1", "waiting"]);
    let summary = store.summary().unwrap();
    assert_eq!(
        (summary.acked, summary.failed, summary.dead_letters),
        (0, 2, 1)
    );
    assert_eq!(store.redrive("stays").unwrap().event_id, "stays:replay-2");
}

fn each_bound_removes_the_oldest_events_and_no_more(rig: &Rig) {
    let (bus, store) = (
        rig.agent("a", "on_event = function() return {} end")
            .route_all_to("a")
            .bus(),
        rig.store(),
    );
    for number in 1..=8 {
        let mut event = event(&number.to_string()).with_text("x".repeat(10_000));
        if number <= 2 {
            event.metadata.created_at -= 7_200_000;
        }
        bus.run(event).unwrap();
    }
    let all = Retention::default();
    for (retention, left) in [
        (all, "12345678"),
        (all.max_age(Some(Duration::from_secs(3600))), "345678"),
        (all.max_events(Some(5)), "45678"),
        (all.max_bytes(Some(25_000)), "78"),
        (all.max_events(Some(0)), ""),
    ] {
        store.prune(retention).unwrap();
        assert_eq!(ids(&store).concat(), left);
    }
    assert!(store.backlog().unwrap().is_empty());
    assert_eq!(rig.store().publish(&event("1")).unwrap().sequence, 9);
    assert!(store.record("1").unwrap().runs.is_empty());
}

fn a_worker_prunes_as_it_goes(rig: &Rig) {
    let _worker = rig
        .agent("a", TRIVIAL)
        .route_all_to("a")
        .worker(&["--max-events", "2"]);
    let store = rig.store();
    store.publish_all(&["1", "2", "3", "4"].map(event)).unwrap();
    eventually("two are left", || (ids(&store) == ["3", "4"]).then_some(()));
}

fn keep(store: &Store, events: u64) {
    store
        .prune(Retention::default().max_events(Some(events)))
        .unwrap();
}

fn a_reused_id_is_not_recovered_by_an_old_replay(rig: &Rig) {
    let script = "function on_event(e, ctx)
        assert(e.payload == 'heals' and ctx.trace.causation_id) return {} end";
    let store = rig.agent("a", script).route_all_to("a").store();
    store.publish(&event("o1").with_text("heals")).unwrap();
    rig.serve_until_idle();
    keep(&store, 1);
    assert_eq!(ids(&store), ["o1:replay-1"]);

    store.publish(&event("o1")).unwrap();
    rig.serve_until_idle();
    keep(&store, 0);
    let letter = store.dead_letter("o1").unwrap().unwrap();
    assert!(!store.is_recovered(&letter).unwrap());
    assert_eq!(
        store.record("o1:replay-2").unwrap().event.text(),
        Some("o1")
    );
}

const PARENT: &str =
    "function on_event(e, ctx) ctx.emit('/b', e.payload, { delay = 3600 }) return {} end";
const MAY_EMIT: &str = "enabled: true\npermissions: {emit: [/b]}";

fn a_reused_id_has_children_of_its_own(rig: &Rig) {
    let store = rig
        .agent_with("a", PARENT, MAY_EMIT)
        .route_all_to("a")
        .store();
    for payload in ["first", "second"] {
        store.publish(&event("o1").with_text(payload)).unwrap();
        rig.serve_until_idle();
        keep(&store, 0);
    }
    let children = store.read(1, 10).unwrap();
    let payloads: Vec<_> = children.iter().map(|child| child.event.text()).collect();
    assert_eq!(payloads, [Some("first"), Some("second")]);
}

#[test]
fn an_event_of_format_1_keeps_the_ids_of_its_children() {
    let rig = Rig::sqlite();
    std::fs::copy(
        repository("tests/released/ad6c434/events.db"),
        &rig.location,
    )
    .unwrap();
    rig.agent_with("a", PARENT, MAY_EMIT)
        .route_all_to("a")
        .serve_until_idle();
    // From the SHA-256 of `waiting 0 0`: the parent, the delivery and the emit.
    let child = rig
        .store()
        .record("evt-c38ab069cd96f20555a33317ace7ee64")
        .unwrap();
    assert_eq!(
        child.event.metadata.causation_id.as_deref(),
        Some("waiting")
    );
}

fn a_reused_id_is_not_cancelled(rig: &Rig) {
    let script = "function on_event(e, ctx)
        while e.payload == 'spin' and not ctx.trace.causation_id do end return {} end";
    let _worker = rig.agent("a", script).route_all_to("a").worker(&UNLIMITED);
    let store = rig.store();
    store.publish(&event("c1").with_text("spin")).unwrap();
    rig.events(&["cancel", "c1"]).ok();
    assert_eq!(finished(&store, "c1").runs[0].status, RunStatus::Cancelled);
    store.redrive("c1").unwrap();
    finished(&store, "c1:replay-1");
    keep(&store, 0);
    store.publish(&event("c1")).unwrap();
    assert_eq!(finished(&store, "c1").runs[0].status, RunStatus::Handled);
}
