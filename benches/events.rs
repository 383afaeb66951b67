//! Events per second for a trivial handler, with a short log and with one ten times as long.
//!
//! Each figure covers publishing, routing, the handler and storing its outcome.

use std::error::Error;
use std::path::Path;
use std::time::Instant;

use airsl_wasm::events::{Bus, Event, Project, ServeOptions, Store};

const EVENTS: usize = 10_000;
/// How many events one call publishes.
const BATCH: usize = 100;

const FILES: [(&str, &str); 3] = [
    (
        "config/routes/topics.yaml",
        "routes: [{pattern: /bench, delivery: fanout, agents: [trivial]}]",
    ),
    (
        "config/agents/agent.yaml",
        "{id: trivial, enabled: true, script: main.lua, subscriptions: [], permissions: {}}",
    ),
    (
        "config/agents/main.lua",
        "function on_event() return {} end",
    ),
];

type Outcome<T> = Result<T, Box<dyn Error>>;

fn publish(store: &Store, count: usize) -> Outcome<()> {
    for _ in 0..count / BATCH {
        let events: Vec<_> = (0..BATCH)
            .map(|_| Event::new("/bench").with_text("payload"))
            .collect();
        store.publish_all(&events)?;
    }
    Ok(())
}

/// Publishes and handles `count` events, and gives their rate.
fn rate(bus: &Bus, store: &Store, count: usize) -> Outcome<f64> {
    let before = store.summary()?.acked;
    let started = Instant::now();
    publish(store, count)?;
    bus.serve(ServeOptions::default().until_idle(true))?;
    let rate = count as f64 / started.elapsed().as_secs_f64();
    assert_eq!(store.summary()?.acked - before, count as u64);
    Ok(rate)
}

fn measure(name: &str, project: &Path, store: &Store) -> Outcome<()> {
    let bus = Bus::builder(Project::load(project)?, store.clone()).build()?;
    let short = rate(&bus, store, EVENTS)?;
    rate(&bus, store, 8 * EVENTS)?;
    let long = rate(&bus, store, EVENTS)?;
    println!("| {name} | {short:.0} | {long:.0} |");
    Ok(())
}

fn main() -> Outcome<()> {
    // Not the system's temporary directory, which may be in memory.
    let directory = tempfile::tempdir_in(env!("CARGO_TARGET_TMPDIR"))?;
    let root = directory.path();
    for (name, text) in FILES {
        let path = root.join(name);
        std::fs::create_dir_all(path.with_file_name(""))?;
        std::fs::write(path, text)?;
    }
    println!(
        "| Store | Events/s, log of {EVENTS} | Events/s, log of {} |",
        10 * EVENTS
    );
    println!("|---|---:|---:|");
    measure("in memory", root, &Store::in_memory()?)?;
    measure("SQLite file", root, &Store::open(root.join("events.db"))?)
}
