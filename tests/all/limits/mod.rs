//! Nothing escapes its budget, and every run accounts for itself.

mod accounting;
mod batches;
mod budgets;
mod children;
mod containment;
mod files;
mod next_run;
mod process_table;
mod properties;
mod protected;
mod soak;
mod spelling;
mod waiting;

use std::process::{Child, Command};
use std::time::{Duration, Instant};

use airsl_wasm::{Engine, GrantSet, Policy, ResourceLimits, Run, Script};
use serde::de::DeserializeOwned;
use serde_json::Value;

use crate::support::Scratch;

/// Only there to end a test that would otherwise hang.
const HANG_GUARD: Duration = Duration::from_secs(600);

#[track_caller]
fn eventually(what: &str, mut holds: impl FnMut() -> bool) {
    let began = Instant::now();
    while !holds() {
        assert!(began.elapsed() < HANG_GUARD, "gave up waiting until {what}");
        std::thread::sleep(Duration::from_millis(20));
    }
}

#[track_caller]
fn exit_code(child: &mut Child) -> Option<i32> {
    eventually("the command ends", || child.try_wait().unwrap().is_some());
    child.wait().unwrap().code()
}

fn limited(change: impl FnOnce(ResourceLimits) -> ResourceLimits) -> Policy {
    Policy::confined().with_limits(change(Policy::confined().limits()))
}

/// Reading and writing one directory.
fn within(root: impl AsRef<std::path::Path>) -> GrantSet {
    GrantSet::none().allow_read(&root).allow_write(&root)
}

fn engine(policy: Policy) -> Engine {
    Engine::builder().policy(policy).build().unwrap()
}

fn evaluate<T: DeserializeOwned>(policy: Policy, source: &str) -> Run<T> {
    engine(policy).eval_to(&Script::from_source(source).with_name("main.lua"))
}

fn make_fifo(scratch: &Scratch, name: &str) {
    let made = Command::new("mkfifo").arg(scratch.path(name)).status();
    assert!(made.unwrap().success());
}

fn report(scratch: &Scratch) -> Value {
    serde_json::from_str(&scratch.read("report.json")).unwrap()
}
