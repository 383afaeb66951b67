//! What a kind of store must provide: a log, queues of jobs, run records and a few small tables.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::sync::Arc;

use async_trait::async_trait;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use crate::events::error::internal;
use crate::events::records::Place;
use crate::events::{DeadLetter, Error, ErrorKind, Event, Record, Result, RunRecord};

/// Covers the layout of a store and every value in it.
pub const FORMAT: u32 = 2;

// Each agent's queue has its id for a name. No id holds an `@`.
/// Events that have not been routed.
pub const ROUTER: &str = "@router";
/// Events that have been dead-lettered since the last retry tick.
pub const RETRIES: &str = "@retries";
/// Deliveries whose results name a capability.
pub const FOLLOW_UPS: &str = "@follow-ups";
/// Jobs that wait for a time. It gives out only those that are due.
pub const DELAYED: &str = "@delayed";
/// Before an agent's id: jobs that wait for that agent to be started.
pub const STOPPED: &str = "@stopped:";
/// Messages that no store wrote. Nothing takes them.
pub const SET_ASIDE: &str = "@set-aside";

/// What a job carries once it has had to wait.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Detour {
    /// The queue that it goes to after the wait.
    pub then: String,
    /// When it leaves [`DELAYED`], in milliseconds since the Unix epoch.
    pub due: u64,
    /// How many waits it has begun. This tells its return to a queue from a repeated write.
    pub hops: u32,
    /// How many times the delivery has failed.
    pub failures: u32,
    /// How many tries those failures took.
    pub attempts: u32,
}

impl Detour {
    pub fn is_none(&self) -> bool {
        self.hops == 0
    }
}

/// An entry of a queue.
#[derive(Clone)]
pub struct Job {
    /// Names it in [`Changes::done`], once it has been taken.
    pub ticket: u64,
    pub sequence: u64,
    pub event: Arc<Event>,
    pub place: Place,
    pub detour: Detour,
    /// Whether its event was stored in format 1.
    pub is_format_1: bool,
}

impl Job {
    pub fn new(sequence: u64, event: Event) -> Self {
        Self {
            ticket: 0,
            sequence,
            event: Arc::new(event),
            place: Place::ONLY,
            detour: Detour::default(),
            is_format_1: false,
        }
    }

    /// Tells this delivery from every other, and is the same when it is repeated.
    ///
    /// A pruned event's id can be used again, but not its sequence. An event of format 1 does
    /// without that, since a worker of that format may already have published its children.
    pub fn origin(&self) -> String {
        let origin = format!("{} {}", self.event.event_id, self.place.index);
        match self.is_format_1 {
            true => origin,
            false => format!("{origin} @{}", self.sequence),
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
    /// Has `job` wait until `due`, and then go to the queue `then`.
    pub fn delay(&mut self, mut job: Job, due: u64, then: &str) {
        job.detour.due = due;
        self.divert(DELAYED.into(), job, then);
    }

    /// Has `job` wait until an agent is started, and then go to the queue `then`.
    pub fn park(&mut self, job: Job, agent_id: &str, then: &str) {
        self.divert(format!("{STOPPED}{agent_id}"), job, then);
    }

    fn divert(&mut self, queue: String, mut job: Job, then: &str) {
        job.detour.then = then.into();
        job.detour.hops = job.detour.hops.saturating_add(1);
        self.jobs.push((queue, job));
    }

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

/// An event to remove, and the tables that have an entry under its id.
pub struct Spent {
    pub record: Record,
    pub tables: Vec<Table>,
}

#[async_trait]
pub trait Backend: Send + Sync {
    /// Gives each event's sequence, or `None` if its id is in the log.
    async fn append(&self, events: Vec<Event>, routing: Routing) -> Result<Vec<Option<u64>>>;
    async fn find(&self, event_id: &str) -> Result<Option<(u64, Event)>>;
    async fn read(&self, from: u64, limit: usize) -> Result<Vec<(u64, Event)>>;
    async fn runs(&self, sequence: u64) -> Result<Vec<RunRecord>>;
    async fn counts(&self) -> Result<Counts>;

    /// How many events the log holds.
    async fn length(&self) -> Result<u64>;
    /// What the events and their runs take up.
    async fn bytes(&self) -> Result<u64>;
    /// One record's share of that.
    fn bytes_of(&self, record: &Record) -> Result<u64>;
    async fn remove(&self, spent: Vec<Spent>) -> Result<()>;

    /// The files through which a script could read or change the store.
    fn secret_files(&self) -> Vec<PathBuf>;

    /// Begins a worker's use of the queues, and says whether it is the only one there can be.
    async fn claim(&self) -> Result<bool>;
    /// Whether a worker has a claim now, if the store can tell.
    fn is_claimed(&self) -> Option<bool>;
    /// Waits a moment for jobs. They come back to the queue unless they are committed as done.
    async fn take(&self, queue: &str, limit: usize) -> Result<Vec<Job>>;
    /// What `take` has had to put up with since this was last called.
    fn take_warnings(&self) -> Vec<String>;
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
        "the store has format {found}, and this version of airsl-wasm reads formats up to {FORMAT}"
    ))
}
