//! A project, a store and workers to test with.

use std::process::{Child, Stdio};
use std::time::{Duration, Instant};

use airsl_wasm::events::{Bus, BusBuilder, Project, Record, ServeOptions, Store};
use serde_json::Value;

use super::nats_server::NatsServer;
use crate::support::{Ran, Scratch};

pub const TRIVIAL: &str = "function on_event(event) return { note = event.payload } end";
pub const BROKEN: &str = "function on_event() error('boom') end";
/// Spins on the payload `spin`.
pub const SPINNER: &str = "function on_event(e) while e.payload == 'spin' do end return {} end";
/// With these a spinner runs until it is cancelled.
pub const UNLIMITED: [&str; 4] = ["--instruction-limit", "none", "--timeout", "1h"];

/// A process that does not outlive its test.
pub struct Process(pub Child);

impl Drop for Process {
    fn drop(&mut self) {
        self.0.kill().unwrap();
        self.0.wait().unwrap();
    }
}

impl Process {
    pub fn exit_code(&mut self) -> Option<i32> {
        eventually("the process ends", || self.0.try_wait().unwrap()).code()
    }
}

#[track_caller]
pub fn eventually<T>(what: &str, mut look: impl FnMut() -> Option<T>) -> T {
    let deadline = Instant::now() + Duration::from_secs(300);
    loop {
        if let Some(found) = look() {
            return found;
        }
        assert!(Instant::now() < deadline, "gave up waiting until {what}");
        std::thread::sleep(Duration::from_millis(50));
    }
}

pub struct Rig {
    pub servers: Vec<NatsServer>,
    pub files: Scratch,
    pub location: String,
}

impl Rig {
    pub fn sqlite() -> Self {
        let files = Scratch::new();
        Self {
            servers: Vec::new(),
            location: files.path("events.db").to_str().unwrap().into(),
            files,
        }
    }

    /// With a server of its own.
    pub fn nats() -> Self {
        Self::nats_with("")
    }

    /// The same, with more in the server's configuration file.
    pub fn nats_with(settings: &str) -> Self {
        Self::on(vec![NatsServer::start(settings)], "")
    }

    /// `rest` follows the servers in the store's URL.
    pub fn on(servers: Vec<NatsServer>, rest: &str) -> Self {
        let addresses: Vec<_> = servers.iter().map(|server| &*server.address).collect();
        Self {
            location: format!("nats://{}{rest}", addresses.join(",")),
            files: Scratch::new(),
            servers,
        }
    }

    pub fn is_nats(&self) -> bool {
        !self.servers.is_empty()
    }

    pub fn agent(&self, id: &str, script: &str) -> &Self {
        self.agent_with(id, script, "enabled: true\npermissions: {}")
    }

    pub fn agent_with(&self, id: &str, script: &str, settings: &str) -> &Self {
        let yaml = format!("id: {id}\nscript: main.lua\nsubscriptions: []\n{settings}\n");
        self.files
            .write(&format!("config/agents/{id}/agent.yaml"), yaml);
        self.files
            .write(&format!("config/agents/{id}/main.lua"), script);
        self
    }

    /// Each rule is a pattern, a delivery and agents with commas between them.
    pub fn routes(&self, rules: &[(&str, &str, &str)]) -> &Self {
        let mut yaml = String::from("routes:\n");
        for (pattern, delivery, agents) in rules {
            yaml += &format!(
                "  - pattern: {pattern}\n    delivery: {delivery}\n    agents: [{agents}]\n"
            );
        }
        self.files.write("config/routes/topics.yaml", yaml);
        self
    }

    pub fn route_all_to(&self, agents: &str) -> &Self {
        self.routes(&[("/**", "fanout", agents)])
    }

    pub fn store(&self) -> Store {
        Store::open(&self.location).unwrap()
    }

    pub fn builder(&self) -> BusBuilder {
        Bus::builder(Project::load(&self.files.root).unwrap(), self.store())
    }

    pub fn bus(&self) -> Bus {
        self.builder().build().unwrap()
    }

    pub fn serve_until_idle(&self) {
        self.bus()
            .serve(ServeOptions::default().until_idle(true))
            .unwrap();
    }

    pub fn events(&self, args: &[&str]) -> Ran {
        self.files
            .run(&[&["events", "--store", &self.location], args].concat())
    }

    pub fn json(&self, args: &[&str]) -> Value {
        serde_json::from_str(&self.events(&[args, &["--json"]].concat()).stdout).unwrap()
    }

    /// How the script did in a reload. A shadow load that a busy machine made late is tried again.
    pub fn reload(&self, agent: &str, flags: &[&str]) -> Value {
        eventually("a shadow load ends in time", || {
            let mut replies = self.json(&[&["reload", agent], flags].concat());
            let script = replies["replies"][0]["shadow"]["scripts"][0].take();
            (script["provider_code"] != "lua_timeout").then_some(script)
        })
    }

    /// Starts `events serve`, and waits until it has reported.
    pub fn worker(&self, flags: &[&str]) -> Process {
        let store = self.store();
        let args = [&["events", "serve", "--store", &self.location], flags].concat();
        let mut worker = Process(
            self.files
                .command(&args)
                .stdout(Stdio::null())
                .spawn()
                .unwrap(),
        );
        eventually("the worker reports", || {
            let workers = store.workers().unwrap();
            let found = workers.iter().any(|status| status.pid == worker.0.id());
            assert!(
                found || worker.0.try_wait().unwrap().is_none(),
                "the worker ended"
            );
            found.then_some(())
        });
        worker
    }
}

#[track_caller]
pub fn finished(store: &Store, event_id: &str) -> Record {
    eventually(&format!("{event_id} is finished"), || {
        store.record(event_id).ok().filter(Record::is_finished)
    })
}
