//! Events per second for a trivial handler, with a short log and with one ten times as long.
//!
//! Each figure covers publishing, routing, the handler and storing its outcome. The NATS row needs
//! `nats-server` on the `PATH`, and is for one node on this machine.

use std::error::Error;
use std::path::Path;
use std::process::{Child, Command, Stdio};
use std::time::{Duration, Instant};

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

/// A NATS server that ends with the benchmark.
struct Server(Child);

impl Drop for Server {
    fn drop(&mut self) {
        let _ = self.0.kill().and_then(|()| self.0.wait());
    }
}

/// Also gives its URL.
fn start_nats(directory: &Path) -> Outcome<(Server, String)> {
    let started = Command::new("nats-server")
        .args("-js -a 127.0.0.1 -p -1 -sd nats --ports_file_dir .".split(' '))
        .current_dir(directory)
        .stderr(Stdio::null())
        .spawn();
    let server = Server(started.map_err(|cause| format!("cannot start nats-server: {cause}"))?);
    let file = directory.join(format!("nats-server_{}.ports", server.0.id()));
    for _ in 0..200 {
        std::thread::sleep(Duration::from_millis(50));
        let ports = std::fs::read(&file).unwrap_or_default();
        let ports: serde_json::Value = serde_json::from_slice(&ports).unwrap_or_default();
        if let Some(url) = ports["nats"][0].as_str() {
            return Ok((server, url.into()));
        }
    }
    Err("nats-server did not start listening".into())
}

/// How many times longer it takes to replay dead letters than it took to fail their events.
fn replay_ratio(project: &Path) -> Outcome<f64> {
    std::fs::write(
        project.join(FILES[2].0),
        "function on_event() error('no') end",
    )?;
    let store = Store::open(project.join("letters.db"))?;
    let bus = Bus::builder(Project::load(project)?, store.clone()).build()?;
    publish(&store, 2 * EVENTS)?;
    let time = |ticks| -> Outcome<Duration> {
        let started = Instant::now();
        bus.serve(
            ServeOptions::default()
                .until_idle(true)
                .retry_interval(ticks),
        )?;
        Ok(started.elapsed())
    };
    let (failing, replaying) = (time(None)?, time(Some(Duration::from_secs(1)))?);
    assert_eq!(store.summary()?.failed, 4 * EVENTS as u64);
    Ok(replaying.div_duration_f64(failing))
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
    measure("SQLite file", root, &Store::open(root.join("events.db"))?)?;
    match start_nats(root) {
        Ok((_server, url)) => measure("NATS, one node", root, &Store::open(url)?)?,
        Err(cause) => eprintln!("NATS was not measured: {cause}"),
    }
    let (letters, ratio) = (2 * EVENTS, replay_ratio(root)?);
    println!("\nReplaying {letters} dead letters takes {ratio:.1} times as long as failing them.");
    Ok(())
}
