//! Pruning the log, on both stores.

use std::time::Duration;

use airsl_wasm::events::{Event, Retention, Store};
use serde_json::json;

use super::rig::{Rig, TRIVIAL, eventually};

on_both_stores!(
    pruning_keeps_open_letters_and_unfinished_events,
    each_bound_removes_the_oldest_events_and_no_more,
    a_worker_prunes_as_it_goes,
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
