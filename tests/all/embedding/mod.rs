//! The library, as an embedder uses it.

mod accounts;
mod blocking;
mod concurrency;
mod engines;
mod errors;
mod examples;
mod host_modules;
mod plugins;
mod values;
mod whole_values;

use std::fmt::Debug;
use std::time::{Duration, Instant};

use airsl_wasm::{
    Engine, EngineBuilder, HostModule, Lifetime, Plugin, Policy, ResourceLimits, Run, Script,
};
use serde::de::DeserializeOwned;

const LIFETIMES: [Lifetime; 2] = [Lifetime::Stateful, Lifetime::Isolated];

fn script(source: &str) -> Script {
    Script::from_source(source)
}

fn confined() -> EngineBuilder {
    Engine::builder().policy(Policy::confined())
}

fn limited(limits: ResourceLimits) -> EngineBuilder {
    Engine::builder().policy(Policy::confined().with_limits(limits))
}

fn engine() -> Engine {
    confined().build().unwrap()
}

#[track_caller]
fn eval<T: DeserializeOwned>(engine: &Engine, source: &str) -> T {
    engine.eval_to(&script(source)).result.unwrap()
}

#[track_caller]
fn load(builder: EngineBuilder, source: &str, lifetime: Lifetime) -> Plugin {
    Plugin::load(builder, &script(source), lifetime)
        .result
        .unwrap()
}

#[track_caller]
fn number(plugin: &Plugin, function: &str) -> i64 {
    plugin.call(function, ()).result.unwrap()
}

#[track_caller]
fn assert_fails<T: Debug>(run: Run<T>, fragment: &str) {
    let message = run.result.unwrap_err().to_string();
    assert!(message.contains(fragment), "{message:?} lacks {fragment:?}");
}

macro_rules! assert_error {
    ($run:expr, $pattern:pat) => {
        match &$run.result {
            Err($pattern) => {}
            other => panic!("expected {}, got {other:?}", stringify!($pattern)),
        }
    };
}
use assert_error;

/// `airsstack.door.wait()` stands here until the test opens the door.
#[derive(Clone)]
struct Door {
    waiting: tokio::sync::watch::Sender<usize>,
    open: tokio::sync::watch::Sender<bool>,
}

impl Door {
    fn new() -> Self {
        Self {
            waiting: Default::default(),
            open: Default::default(),
        }
    }

    fn module(&self) -> HostModule {
        let door = self.clone();
        HostModule::new("door").async_function("wait", move |_, ()| {
            door.waiting.send_modify(|count| *count += 1);
            let mut open = door.open.subscribe();
            async move { Ok(open.wait_for(|open| *open).await.map(drop)?) }
        })
    }

    fn arrivals(&self) -> usize {
        *self.waiting.borrow()
    }

    #[track_caller]
    fn await_arrivals(&self, count: usize) {
        let deadline = Instant::now() + Duration::from_secs(120);
        while self.arrivals() < count {
            assert!(Instant::now() < deadline, "{count} calls never arrived");
            std::thread::sleep(Duration::from_millis(1));
        }
    }

    /// Polls a call until it is the `count`th to stand at the door.
    async fn hold<F: Future<Output: Debug> + Unpin>(&self, count: usize, call: &mut F) {
        let mut waiting = self.waiting.subscribe();
        tokio::select! {
            ended = call => panic!("the call ended early: {ended:?}"),
            _ = waiting.wait_for(|arrived| *arrived >= count) => {}
        }
    }

    fn open(&self) {
        self.open.send_replace(true);
    }
}
