//! The log and all that is kept beside it.

mod backend;
mod letters;
mod nats;
mod retention;
mod sqlite;
mod stored;

use std::collections::BTreeMap;
use std::path::Path;
use std::sync::Arc;

use futures::{StreamExt, TryStreamExt};
use serde::Serialize;
use serde::de::DeserializeOwned;

use self::backend::{Backend, decode, encode, typed_edit};
pub(super) use self::backend::{
    Changes, DELAYED, FOLLOW_UPS, Job, RETRIES, ROUTER, Routing, SET_ASIDE, STOPPED, Table,
};
pub use self::letters::Skip;
use self::nats::Nats;
pub use self::retention::{Pruned, Retention};
use self::sqlite::Sqlite;
use super::names::check_id;
use super::{
    Error, ErrorKind, Event, Invocation, Receipt, Record, Result, RunRecord, WorkerStatus, block_on,
};

/// How many requests one operation has under way at a time.
const CONCURRENCY: usize = 64;

/// The results of `work`, in order.
async fn concurrently<T>(work: Vec<impl Future<Output = Result<T>>>) -> Result<Vec<T>> {
    let results = futures::stream::iter(work).buffered(CONCURRENCY);
    results.try_collect().await
}

/// A log of events, with their outcomes and dead letters. Clones are the same store.
#[derive(Clone)]
pub struct Store {
    pub(super) backend: Arc<dyn Backend>,
    read_only: bool,
}

/// A store in figures.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Summary {
    /// How many events are in the log.
    pub records: u64,
    /// How many of them are [appended](super::RecordStatus::Appended).
    pub appended: u64,
    /// How many are [acked](super::RecordStatus::Acked).
    pub acked: u64,
    /// How many have [failed](super::RecordStatus::Failed).
    pub failed: u64,
    /// How many dead letters there are.
    pub dead_letters: u64,
    /// See [`Store::backlog`].
    pub backlog: BTreeMap<String, u64>,
    /// See [`Store::workers`].
    pub workers: Vec<WorkerStatus>,
}

impl Store {
    /// A store that lasts as long as its clones.
    pub fn in_memory() -> Result<Self> {
        Ok(Self {
            backend: Arc::new(Sqlite::in_memory()?),
            read_only: false,
        })
    }

    /// Opens an SQLite file or a NATS store, sets it up if it is new, and migrates it if it is old.
    ///
    /// A NATS store is `nats://HOST[:PORT][,HOST[:PORT]…][/NAME][?OPTION=VALUE&…]`, or the same
    /// with `tls://`. The options are the files `creds`, `ca`, `cert` and `key`, and `replicas`.
    pub fn open(location: impl AsRef<Path>) -> Result<Self> {
        Self::connect(location.as_ref(), false)
    }

    /// Opens a store that exists. Whatever would change it is `permission_denied`.
    pub fn open_read_only(location: impl AsRef<Path>) -> Result<Self> {
        Self::connect(location.as_ref(), true)
    }

    fn connect(location: &Path, read_only: bool) -> Result<Self> {
        let backend: Arc<dyn Backend> = match location.to_str() {
            Some(url) if url.contains("://") => Arc::new(block_on(Nats::open(url, read_only))?),
            _ => Arc::new(Sqlite::open(location, read_only)?),
        };
        Ok(Self { backend, read_only })
    }

    /// Appends an event, and delivers nothing. An id that is in the log is a `conflict`.
    pub fn publish(&self, event: &Event) -> Result<Receipt> {
        event.validate()?;
        block_on(self.append(event, Routing::ByWorker)).map(|sequence| event.receipt(sequence))
    }

    /// [`publish`](Self::publish) for many events at the cost of one, with an answer for each.
    ///
    /// If any event is invalid, none is published.
    pub fn publish_all(&self, events: &[Event]) -> Result<Vec<Result<Receipt>>> {
        events.iter().try_for_each(Event::validate)?;
        let sequences = block_on(self.writable()?.append(events.into(), Routing::ByWorker))?;
        let answer = |(event, sequence): (&Event, Option<u64>)| {
            Ok(event.receipt(sequence.ok_or_else(|| repeated(event))?))
        };
        Ok(events.iter().zip(sequences).map(answer).collect())
    }

    /// The record of one event.
    pub fn record(&self, event_id: &str) -> Result<Record> {
        block_on(self.find(event_id))
    }

    /// Up to `limit` records, from the sequence `from` on.
    pub fn read(&self, from: u64, limit: usize) -> Result<Vec<Record>> {
        block_on(self.records(from, limit))
    }

    /// What came of the capability that one of an event's results named.
    pub fn invocation(&self, event_id: &str) -> Result<Option<Invocation>> {
        block_on(self.get(Table::Invocations, event_id))
    }

    /// Records that `agent_id` handled an event, for a host that does its own delivering.
    pub fn ack(&self, event_id: &str, agent_id: &str) -> Result<()> {
        block_on(self.conclude(event_id, agent_id, None))
    }

    /// Records that `agent_id` did not, for a host that does its own delivering.
    pub fn fail(&self, event_id: &str, agent_id: &str, error: Error) -> Result<()> {
        block_on(self.conclude(event_id, agent_id, Some(error)))
    }

    /// Unfinished work, by agent. The names of the bus's own queues start with `@`.
    pub fn backlog(&self) -> Result<BTreeMap<String, u64>> {
        block_on(self.backend.backlog())
    }

    /// Counts what the store holds, which takes a pass over every outcome.
    pub fn summary(&self) -> Result<Summary> {
        block_on(async {
            let counts = self.backend.counts().await?;
            Ok(Summary {
                records: counts.records,
                appended: counts.records.saturating_sub(counts.acked + counts.failed),
                acked: counts.acked,
                failed: counts.failed,
                dead_letters: self.backend.list(Table::Letters).await?.len() as u64,
                backlog: self.backend.backlog().await?,
                workers: self.list_workers().await?,
            })
        })
    }

    async fn conclude(&self, event_id: &str, agent_id: &str, error: Option<Error>) -> Result<()> {
        check_id("agent", agent_id)?;
        let record = self.find(event_id).await?;
        let run = RunRecord::new(&record.event, Some(agent_id), None);
        let changes = Changes {
            runs: vec![(
                record.sequence,
                error.into_iter().fold(run, RunRecord::failed),
            )],
            ..Changes::default()
        };
        self.commit(&Arc::new(changes)).await
    }

    pub(super) fn writable(&self) -> Result<&dyn Backend> {
        if self.read_only {
            return Err(ErrorKind::PermissionDenied.because("the store was opened read-only"));
        }
        Ok(&*self.backend)
    }

    pub(super) async fn append(&self, event: &Event, routing: Routing) -> Result<u64> {
        let mut sequences = self
            .writable()?
            .append(vec![event.clone()], routing)
            .await?;
        sequences.pop().flatten().ok_or_else(|| repeated(event))
    }

    async fn with_runs(&self, (sequence, event): (u64, Event)) -> Result<Record> {
        Ok(Record::new(
            sequence,
            event,
            self.backend.runs(sequence).await?,
        ))
    }

    async fn records(&self, from: u64, limit: usize) -> Result<Vec<Record>> {
        let entries = self.backend.read(from, limit).await?.into_iter();
        concurrently(entries.map(|entry| self.with_runs(entry)).collect()).await
    }

    pub(super) async fn try_find(&self, event_id: &str) -> Result<Option<Record>> {
        match self.backend.find(event_id).await? {
            Some(entry) => self.with_runs(entry).await.map(Some),
            None => Ok(None),
        }
    }

    pub(super) async fn find(&self, event_id: &str) -> Result<Record> {
        let missing = || ErrorKind::NotFound.because(format!("there is no event `{event_id}`"));
        self.try_find(event_id).await?.ok_or_else(missing)
    }

    /// The letters go first: a crash in between repeats the delivery, and loses nothing.
    pub(super) async fn commit(&self, changes: &Arc<Changes>) -> Result<()> {
        self.add_letters(&changes.letters).await?;
        self.writable()?.commit(changes).await
    }

    pub(super) async fn get<T: DeserializeOwned>(
        &self,
        table: Table,
        key: &str,
    ) -> Result<Option<T>> {
        self.backend
            .get(table, key)
            .await?
            .as_deref()
            .map(decode)
            .transpose()
    }

    pub(super) async fn list<T: DeserializeOwned>(&self, table: Table) -> Result<Vec<T>> {
        let values = self.backend.list(table).await?;
        values.iter().map(|value| decode(value)).collect()
    }

    pub(super) async fn edit<T: Serialize + DeserializeOwned>(
        &self,
        table: Table,
        key: &str,
        change: impl Fn(Option<T>) -> Option<T> + Send + Sync + 'static,
    ) -> Result<()> {
        self.writable()?
            .edit(table, vec![(key.into(), typed_edit(change))])
            .await
    }

    pub(super) async fn put(&self, table: Table, key: &str, value: &impl Serialize) -> Result<()> {
        self.replace(table, key, Some(encode(value)?)).await
    }

    pub(super) async fn remove(&self, table: Table, key: &str) -> Result<()> {
        self.replace(table, key, None).await
    }

    async fn replace(&self, table: Table, key: &str, value: Option<Vec<u8>>) -> Result<()> {
        let edit: backend::Edit = Box::new(move |_| Ok(value.clone()));
        self.writable()?.edit(table, vec![(key.into(), edit)]).await
    }
}

fn repeated(event: &Event) -> Error {
    ErrorKind::Conflict.because(format!(
        "the event `{}` is already in the log",
        event.event_id
    ))
}

impl std::fmt::Debug for Store {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Store").finish_non_exhaustive()
    }
}
