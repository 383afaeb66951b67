//! What a kind of store must provide: a log, queues of jobs, run records and a few small tables.

use std::collections::BTreeMap;
use std::sync::Arc;

use async_trait::async_trait;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use crate::events::error::internal;
use crate::events::records::Place;
use crate::events::{DeadLetter, Error, ErrorKind, Event, Result, RunRecord};

/// Covers the layout of a store and every value in it.
pub const FORMAT: u32 = 1;

// Each agent's queue has its id for a name. No id holds an `@`.
/// Events that have not been routed.
pub const ROUTER: &str = "@router";
/// Events that have been dead-lettered since the last retry tick.
pub const RETRIES: &str = "@retries";
/// Deliveries whose results name a capability.
pub const FOLLOW_UPS: &str = "@follow-ups";

/// An entry of a queue.
#[derive(Clone)]
pub struct Job {
    /// Names it in [`Changes::done`], once it has been taken.
    pub ticket: u64,
    pub sequence: u64,
    pub event: Arc<Event>,
    pub place: Place,
}

impl Job {
    pub fn new(sequence: u64, event: Event) -> Self {
        Self {
            ticket: 0,
            sequence,
            event: Arc::new(event),
            place: Place::ONLY,
        }
    }

    pub fn at(&self, place: Place) -> Self {
        Self {
            place,
            ..self.clone()
        }
    }
}

/// Who routes a new event.
#[derive(Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub enum Routing {
    ByWorker,
    ByCaller,
}

/// The outcome of some jobs. `done` never takes effect before the rest has.
#[derive(Default)]
pub struct Changes {
    pub letters: Vec<DeadLetter>,
    /// For a worker to route. One whose id is in the log is left out.
    pub events: Vec<Event>,
    /// Each after its event's sequence.
    pub runs: Vec<(u64, RunRecord)>,
    /// Each after the name of its queue.
    pub jobs: Vec<(String, Job)>,
    pub done: Vec<u64>,
}

impl Changes {
    pub fn absorb(&mut self, other: Self) {
        self.letters.extend(other.letters);
        self.events.extend(other.events);
        self.runs.extend(other.runs);
        self.jobs.extend(other.jobs);
        self.done.extend(other.done);
    }
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Table {
    Letters,
    Invocations,
    Cancellations,
    Workers,
    Orders,
    Replies,
}

impl Table {
    pub const ALL: [Self; 6] = [
        Self::Letters,
        Self::Invocations,
        Self::Cancellations,
        Self::Workers,
        Self::Orders,
        Self::Replies,
    ];

    pub fn name(self) -> &'static str {
        match self {
            Self::Letters => "letters",
            Self::Invocations => "invocations",
            Self::Cancellations => "cancellations",
            Self::Workers => "workers",
            Self::Orders => "orders",
            Self::Replies => "replies",
        }
    }
}

/// Makes a key's new value from its old one, atomically. It may be called more than once.
pub type Edit = Box<dyn Fn(Option<&[u8]>) -> Result<Option<Vec<u8>>> + Send + Sync>;

pub struct Counts {
    pub records: u64,
    pub acked: u64,
    pub failed: u64,
}

#[async_trait]
pub trait Backend: Send + Sync {
    /// Gives each event's sequence, or `None` if its id is in the log.
    async fn append(&self, events: Vec<Event>, routing: Routing) -> Result<Vec<Option<u64>>>;
    async fn find(&self, event_id: &str) -> Result<Option<(u64, Event)>>;
    async fn read(&self, from: u64, limit: usize) -> Result<Vec<(u64, Event)>>;
    async fn runs(&self, sequence: u64) -> Result<Vec<RunRecord>>;
    async fn counts(&self) -> Result<Counts>;

    /// Begins a worker's use of the queues, and says whether it is the only one there can be.
    async fn claim(&self) -> Result<bool>;
    /// Waits a moment for jobs. They come back to the queue unless they are committed as done.
    async fn take(&self, queue: &str, limit: usize) -> Result<Vec<Job>>;
    /// Applies all but the letters. It is safe to repeat after an error.
    async fn commit(&self, changes: &Arc<Changes>) -> Result<()>;
    /// Says that the jobs that were taken are still being worked on.
    async fn keep_alive(&self) -> Result<()>;
    /// Ends what `claim` began, and gives unfinished jobs back.
    async fn release(&self) -> Result<()>;
    /// The unfinished jobs of each queue that has any.
    async fn backlog(&self) -> Result<BTreeMap<String, u64>>;

    async fn get(&self, table: Table, key: &str) -> Result<Option<Vec<u8>>>;
    async fn list(&self, table: Table) -> Result<Vec<Vec<u8>>>;
    async fn edit(&self, table: Table, edits: Vec<(String, Edit)>) -> Result<()>;
}

pub fn encode(value: &impl Serialize) -> Result<Vec<u8>> {
    rmp_serde::to_vec_named(value).map_err(internal)
}

pub fn decode<T: DeserializeOwned>(bytes: &[u8]) -> Result<T> {
    rmp_serde::from_slice(bytes)
        .map_err(|cause| internal(format!("the store holds a damaged value: {cause}")))
}

pub fn typed_edit<T: Serialize + DeserializeOwned>(
    change: impl Fn(Option<T>) -> Option<T> + Send + Sync + 'static,
) -> Edit {
    Box::new(move |old| {
        change(old.map(decode).transpose()?)
            .as_ref()
            .map(encode)
            .transpose()
    })
}

pub fn other_format(found: impl std::fmt::Display) -> Error {
    ErrorKind::Unsupported.because(format!(
        "the store has format {found}, and this version of airsl-wasm reads format {FORMAT}"
    ))
}
