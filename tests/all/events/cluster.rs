//! A store with three replicas, on three NATS servers.

use airsl_wasm::events::{ErrorKind, Event};

use super::nats_server::NatsServer;
use super::rig::{BROKEN, Rig, TRIVIAL, eventually};

fn rig() -> Rig {
    Rig::on(NatsServer::cluster(), "/shop?replicas=3")
}

fn events(count: usize) -> Vec<Event> {
    (0..count).map(|_| Event::new("/a")).collect()
}

#[test]
#[ignore = "needs a current nats-server"]
fn writes_to_one_key_of_a_nats_cluster_all_take_effect() {
    let rig = rig();
    rig.agent("a", BROKEN)
        .agent("b", BROKEN)
        .route_all_to("a, b");
    let (store, twice) = (rig.store(), Event::new("/a"));
    let answers = store.publish_all(&[twice.clone(), twice]).unwrap();
    assert_eq!(answers[0].as_ref().unwrap().sequence, 1);
    assert_eq!(answers[1].as_ref().unwrap_err().kind, ErrorKind::Conflict);
    store.publish_all(&events(49)).unwrap();
    std::thread::scope(|scope| {
        scope.spawn(|| rig.serve_until_idle());
        rig.serve_until_idle();
    });
    let letters = store.dead_letters().unwrap();
    assert_eq!(letters.len(), 50);
    for letter in letters {
        assert_eq!(
            (letter.agents.join(" "), letter.replay_count),
            ("a b".into(), 1)
        );
    }
}

#[test]
#[ignore = "needs a current nats-server"]
fn a_worker_and_a_publisher_outlast_the_death_of_the_nats_node_that_leads_the_log() {
    let mut rig = rig();
    let mut worker = rig.agent("a", TRIVIAL).route_all_to("a").worker(&[]);
    let store = rig.store();
    let log = rig.servers[0].request("$JS.API.STREAM.INFO.shop_log", "");
    assert_eq!(log["config"]["num_replicas"], 3);
    let leader: usize = log["cluster"]["leader"].as_str().unwrap().parse().unwrap();
    let mut receipts = Vec::new();
    for batch in 0..10 {
        let answers = store.publish_all(&events(50)).unwrap();
        receipts.extend(answers.into_iter().map(Result::unwrap));
        if batch == 5 {
            rig.servers[leader].process.0.kill().unwrap();
        }
    }
    eventually("no work is left", || {
        assert_eq!(worker.0.try_wait().unwrap(), None);
        store.backlog().unwrap().is_empty().then_some(())
    });
    // The dead node is still in the URL.
    let records = rig.store().read(1, usize::MAX).unwrap();
    assert_eq!((receipts.len(), records.len()), (500, 500));
    for receipt in receipts {
        let record = records
            .iter()
            .find(|record| record.sequence == receipt.sequence);
        let record = record.unwrap();
        assert_eq!(record.event.event_id, receipt.event_id);
        assert!(record.is_finished(), "{record:?}");
    }
}
