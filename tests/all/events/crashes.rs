//! Workers that are killed while events are published.

use std::time::Duration;

use airsl_wasm::events::{Event, Receipt, Store};

use super::rig::{Rig, eventually};

const EVENTS: usize = 10_000;
const BATCH: usize = 100;
/// Fails on every hundredth event.
const SCRIPT: &str = "function on_event(e) assert(e.payload % 100 ~= 0) return {} end";

/// Publishes the events a batch at a time, and calls `between` with the number of each batch.
fn publish(store: &Store, mut between: impl FnMut(usize)) -> Vec<Receipt> {
    let mut receipts = Vec::new();
    for batch in 0..EVENTS / BATCH {
        let numbers = batch * BATCH..(batch + 1) * BATCH;
        let events: Vec<_> = numbers
            .map(|n| Event::new("/a").with_text(n.to_string()))
            .collect();
        receipts.extend(
            store
                .publish_all(&events)
                .unwrap()
                .into_iter()
                .map(Result::unwrap),
        );
        between(batch);
    }
    receipts
}

/// Publishes events until the worker has had a share of them.
fn await_work(store: &Store, pid: u32) {
    eventually("the worker has handled something", || {
        store.publish(&Event::new("/a").with_text("1")).unwrap();
        let workers = store.workers().unwrap();
        workers
            .iter()
            .find(|worker| worker.pid == pid && worker.agents[0].handled > 0)
            .map(drop)
    });
}

fn pause_at_random() {
    std::thread::sleep(Duration::from_micros(rand::random_range(0..40_000)));
}

fn assert_none_is_lost(store: &Store, receipts: &[Receipt]) {
    eventually("no work is left", || {
        store.backlog().unwrap().is_empty().then_some(())
    });
    let records = store.read(1, usize::MAX).unwrap();
    assert_eq!(receipts.len(), EVENTS);
    for (number, receipt) in receipts.iter().enumerate() {
        let record = &records[receipt.sequence as usize - 1];
        assert_eq!(record.event.event_id, receipt.event_id);
        assert!(record.is_finished(), "{record:?}");
        let is_handled = record.runs[0].is_handled();
        assert!(!is_handled || number % 100 != 0, "{record:?}");
        assert!(
            is_handled || store.dead_letter(&receipt.event_id).unwrap().is_some(),
            "{record:?}"
        );
    }
    let handled = records
        .iter()
        .filter(|record| record.runs[0].is_handled())
        .count();
    assert!(handled > EVENTS / 2, "only {handled} were handled");
}

#[test]
fn no_event_is_lost_when_the_worker_is_killed_again_and_again() {
    let rig = Rig::sqlite();
    let mut worker = Some(rig.agent("a", SCRIPT).route_all_to("a").worker(&[]));
    let (store, mut kills_with_work_left) = (rig.store(), 0);
    let receipts = publish(&store, |batch| {
        if batch % 10 == 9 {
            pause_at_random();
            // Dropping it sends SIGKILL.
            worker = None;
            kills_with_work_left += usize::from(!store.backlog().unwrap().is_empty());
            worker = Some(rig.worker(&[]));
        }
    });
    assert!(kills_with_work_left > 0);
    assert_none_is_lost(&store, &receipts);
}

#[test]
#[ignore = "needs nats-server"]
fn no_event_is_lost_when_one_of_two_nats_workers_is_killed() {
    let rig = Rig::nats();
    rig.agent("a", SCRIPT).route_all_to("a");
    let (survivor, victim, store) = (rig.worker(&[]), rig.worker(&[]), rig.store());
    await_work(&store, survivor.0.id());
    await_work(&store, victim.0.id());
    let (mut victim, fatal_batch) = (Some(victim), rand::random_range(20..80));
    let receipts = publish(&store, |batch| {
        if batch == fatal_batch {
            pause_at_random();
            victim = None;
        }
    });
    assert_none_is_lost(&store, &receipts);
}
