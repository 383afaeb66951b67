//! A durable topic bus whose handlers run in the sandbox.
//!
//! A [`Store`] keeps the log of events. A [`Project`] says which agents handle which topics, and a
//! [`Bus`] runs their Lua handlers: for one event with [`Bus::run`], or for whatever is published
//! with [`Bus::serve`]. Delivery is at least once. Every method blocks its thread.
//!
//! ```no_run
//! use airsl_wasm::events::{Bus, Event, Project, Store};
//!
//! let bus = Bus::builder(Project::load("examples/orders")?, Store::in_memory()?).build()?;
//! let report = bus.run(Event::new("/orders/created").with_text("A-1001"))?;
//! for run in report.runs {
//!     println!("{:?}: {}", run.agent_id, run.status);
//! }
//! # Ok::<(), airsl_wasm::events::Error>(())
//! ```

mod agent;
mod authority;
mod bus;
mod capabilities;
mod check;
mod control;
mod dispatch;
mod error;
mod event;
mod extensions;
mod generation;
mod handler;
mod liveness;
mod names;
mod project;
mod records;
mod store;
mod worker;

use std::time::{Duration, SystemTime};

pub use self::agent::{AgentState, AgentStatus};
pub use self::bus::{Bus, BusBuilder};
pub use self::capabilities::{Invocation, MemorySnapshot, ToolReply, ToolRequest, ToolStatus};
pub use self::control::{Command, Reply, WorkerStatus};
pub use self::dispatch::{Delivery, Report, Retry};
pub use self::error::{Error, ErrorKind, Result};
pub use self::event::{Event, MAX_DELAY, MAX_PAYLOAD_BYTES, Metadata, Payload, Receipt, Target};
pub use self::generation::{
    GenerationGate, Health, ScriptHealth, ShadowReport, shadow_load, usual_probe,
};
pub use self::names::Pattern;
pub use self::project::Project;
pub use self::records::{
    DeadLetter, HandlerResult, Level, Observation, Record, RecordStatus, RunRecord, RunStatus,
    RunUsage,
};
pub use self::store::{Pruned, Retention, Skip, Store, Summary};
pub use self::worker::ServeOptions;
use crate::plumbing::lock;

/// Runs `work` on this thread, and the tasks that it starts on the crate's threads.
fn block_on<T>(work: impl Future<Output = Result<T>>) -> Result<T> {
    crate::run_with_tokio(work).map_err(error::internal)?
}

fn milliseconds(time: Duration) -> u64 {
    time.as_millis().try_into().unwrap_or(u64::MAX)
}

/// Milliseconds since the Unix epoch.
fn now() -> u64 {
    milliseconds(SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default())
}

/// Shows an enum's variants by the names that they have in JSON.
macro_rules! display_as_serialized {
    ($($name:ty),*) => {$(
        impl std::fmt::Display for $name {
            fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
                serde::Serialize::serialize(self, f)
            }
        }
    )*};
}
display_as_serialized!(
    AgentState,
    ErrorKind,
    Health,
    Level,
    RecordStatus,
    RunStatus,
    Skip,
    ToolStatus
);
