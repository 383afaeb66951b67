//! A store in NATS JetStream, which any number of workers can serve.
//!
//! The log is a stream with a subject for each event id, and a durable consumer for the router.
//! The other queues are durable consumers of one work-queue stream. The server decides which
//! worker gets a job, and gives it to another if that one falls silent.

mod address;
mod buckets;
mod queues;
mod requests;
mod setup;

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::sync::{Arc, Mutex};

use async_nats::jetstream::consumer::PullConsumer;
use async_nats::jetstream::message::StreamMessage;
use async_nats::jetstream::stream::Stream;
use async_nats::jetstream::{AckKind, Context};
use async_trait::async_trait;
use futures::future::try_join_all;
use serde::{Deserialize, Serialize};

use self::buckets::{Bucket, MAX_KEY_BYTES, token};
use self::queues::Held;
use self::requests::{Outgoing, first_from, last_on, publish, purge, state_of};
use super::backend::{
    Backend, Changes, Counts, Edit, Job, Routing, Spent, Table, decode, encode, typed_edit,
};
use super::stored::{StoredEvent, StoredRun};
use super::{CONCURRENCY, concurrently};
use crate::events::{Event, Record, Result, RunRecord, lock};

/// What a server counts for a stored message, besides its subject and payload.
const MESSAGE_OVERHEAD: usize = 30;
/// The same, with the header that a message of the log has.
const LOG_MESSAGE_OVERHEAD: usize = MESSAGE_OVERHEAD + 56;

pub struct Nats {
    context: Context,
    name: String,
    secret_files: Vec<PathBuf>,
    log: Stream,
    jobs: Stream,
    /// By sequence: the [`Outcomes`] of an event.
    outcomes: Bucket,
    /// By sequence and run key. Together they could pass the server's limit on one message.
    runs: Bucket,
    tables: BTreeMap<Table, Bucket>,
    consumers: Mutex<BTreeMap<String, PullConsumer>>,
    held: Mutex<Held>,
    warnings: Mutex<Vec<String>>,
}

/// Whether each run, by its key, was handled.
type Outcomes = BTreeMap<String, bool>;

#[derive(Serialize, Deserialize)]
struct Logged<'a> {
    event: StoredEvent<'a>,
    routing: Routing,
}

/// `None` for a message that no store wrote.
fn log_entry(message: &StreamMessage) -> Option<(u64, Event)> {
    let logged: Logged = decode(&message.payload).ok()?;
    Some((message.sequence, logged.event.into_event()))
}

fn run_key(sequence: u64, key: &str) -> String {
    format!("{sequence} {key}")
}

impl Nats {
    fn subject(&self, stream: &str, name: &str) -> String {
        format!("{}.{stream}.{}", self.name, token(name))
    }

    fn log_message(&self, event: &Event, routing: Routing) -> Result<Outgoing> {
        let logged = Logged {
            event: StoredEvent::new(event),
            routing,
        };
        Ok(Outgoing {
            subject: self.subject("log", &event.event_id),
            payload: encode(&logged)?.into(),
            id: None,
        })
    }

    async fn record_runs(&self, sequence: u64, runs: Vec<&RunRecord>) -> Result<()> {
        for run in &runs {
            let stored = encode(&StoredRun::new(run))?;
            self.runs
                .put(&run_key(sequence, &run.key()), stored)
                .await?;
        }
        let new: Outcomes = runs
            .iter()
            .map(|run| (run.key(), run.is_handled()))
            .collect();
        let add = typed_edit(move |old: Option<Outcomes>| {
            Some(old.into_iter().flatten().chain(new.clone()).collect())
        });
        self.outcomes.edit(&sequence.to_string(), &add).await
    }

    /// The runs go last: without them, an event that an interruption left would seem unfinished.
    async fn remove_one(&self, Spent { record, tables }: &Spent) -> Result<()> {
        let id = &record.event.event_id;
        // Once the id is free, what is left under it would pass to the next event that has it.
        for table in tables.iter().filter(|table| **table != Table::Invocations) {
            self.tables[table].purge(id).await?;
        }
        purge(&self.log, &self.subject("log", id)).await?;
        if tables.contains(&Table::Invocations) {
            self.tables[&Table::Invocations].purge(id).await?;
        }
        self.outcomes.purge(&record.sequence.to_string()).await?;
        for run in &record.runs {
            self.runs
                .purge(&run_key(record.sequence, &run.key()))
                .await?;
        }
        Ok(())
    }
}

#[async_trait]
impl Backend for Nats {
    async fn append(&self, events: Vec<Event>, routing: Routing) -> Result<Vec<Option<u64>>> {
        let messages = events.iter().map(|event| self.log_message(event, routing));
        let messages = messages.collect::<Result<Vec<_>>>()?;
        publish(&self.context, &self.log, &messages).await
    }

    async fn find(&self, event_id: &str) -> Result<Option<(u64, Event)>> {
        if !(1..=MAX_KEY_BYTES).contains(&event_id.len()) {
            return Ok(None);
        }
        let message = last_on(&self.log, &self.subject("log", event_id)).await?;
        Ok(message.as_ref().and_then(log_entry))
    }

    /// Pruning leaves gaps, so it asks for as many at once as the last round found worth it.
    async fn read(&self, from: u64, limit: usize) -> Result<Vec<(u64, Event)>> {
        let (mut entries, mut next, mut width) = (Vec::new(), from.max(1), CONCURRENCY);
        let last = state_of(&self.log).await?.last_sequence;
        while entries.len() < limit && next <= last {
            let sequences = (next..=last).take(width.min(limit - entries.len()));
            let asked = sequences.map(|sequence| first_from(&self.log, sequence));
            let found = concurrently(asked.collect()).await?;
            let mut found: Vec<_> = found.into_iter().flatten().collect();
            found.sort_by_key(|message| message.sequence);
            found.dedup_by_key(|message| message.sequence);
            let Some(newest) = found.last() else { break };
            (next, width) = (newest.sequence + 1, 2 * found.len().min(CONCURRENCY));
            entries.extend(found.iter().filter_map(log_entry));
        }
        Ok(entries)
    }

    async fn runs(&self, sequence: u64) -> Result<Vec<RunRecord>> {
        let outcomes = self.outcomes.get(&sequence.to_string()).await?;
        let outcomes: Option<Outcomes> = outcomes.as_deref().map(decode).transpose()?;
        let mut runs = Vec::new();
        for key in outcomes.unwrap_or_default().into_keys() {
            let run = self.runs.get(&run_key(sequence, &key)).await?;
            let stored = run.as_deref().map(decode).transpose()?;
            runs.extend(stored.map(StoredRun::into_run));
        }
        Ok(runs)
    }

    async fn counts(&self) -> Result<Counts> {
        let (mut acked, mut failed) = (0, 0);
        for outcomes in self.outcomes.list().await? {
            match decode::<Outcomes>(&outcomes)?
                .into_values()
                .all(|handled| handled)
            {
                true => acked += 1,
                false => failed += 1,
            }
        }
        Ok(Counts {
            records: self.length().await?,
            acked,
            failed,
        })
    }

    async fn length(&self) -> Result<u64> {
        Ok(state_of(&self.log).await?.messages)
    }

    async fn bytes(&self) -> Result<u64> {
        Ok(state_of(&self.log).await?.bytes + state_of(&self.runs.stream).await?.bytes)
    }

    fn bytes_of(&self, record: &Record) -> Result<u64> {
        let logged = self.log_message(&record.event, Routing::ByWorker)?;
        let mut bytes = LOG_MESSAGE_OVERHEAD + logged.subject.len() + logged.payload.len();
        for run in &record.runs {
            let subject = self.runs.subject(&run_key(record.sequence, &run.key()));
            bytes += MESSAGE_OVERHEAD + subject.len() + encode(&StoredRun::new(run))?.len();
        }
        Ok(bytes as u64)
    }

    async fn remove(&self, spent: Vec<Spent>) -> Result<()> {
        let removals = spent.iter().map(|spent| self.remove_one(spent));
        concurrently(removals.collect()).await.map(drop)
    }

    fn secret_files(&self) -> Vec<PathBuf> {
        self.secret_files.clone()
    }

    async fn claim(&self) -> Result<bool> {
        Ok(false)
    }

    fn is_claimed(&self) -> Option<bool> {
        None
    }

    async fn take(&self, queue: &str, limit: usize) -> Result<Vec<Job>> {
        self.take_jobs(queue, limit).await
    }

    fn take_warnings(&self) -> Vec<String> {
        std::mem::take(&mut lock(&self.warnings))
    }

    async fn commit(&self, changes: &Arc<Changes>) -> Result<()> {
        self.append(changes.events.clone(), Routing::ByWorker)
            .await?;
        let mut by_event: BTreeMap<u64, Vec<&RunRecord>> = BTreeMap::new();
        for (sequence, run) in &changes.runs {
            by_event.entry(*sequence).or_default().push(run);
        }
        let writes = by_event
            .into_iter()
            .map(|(sequence, runs)| self.record_runs(sequence, runs));
        try_join_all(writes.collect::<Vec<_>>()).await?;
        self.enqueue(&changes.jobs).await?;
        self.finish(&changes.done).await
    }

    async fn keep_alive(&self) -> Result<()> {
        self.answer_held(AckKind::Progress).await
    }

    async fn release(&self) -> Result<()> {
        self.give_back().await
    }

    async fn backlog(&self) -> Result<BTreeMap<String, u64>> {
        self.queue_lengths().await
    }

    async fn get(&self, table: Table, key: &str) -> Result<Option<Vec<u8>>> {
        self.tables[&table].get(key).await
    }

    async fn list(&self, table: Table) -> Result<Vec<Vec<u8>>> {
        self.tables[&table].list().await
    }

    /// The edits of one key take turns, since a cluster refuses a write while another is under way.
    async fn edit(&self, table: Table, edits: Vec<(String, Edit)>) -> Result<()> {
        let mut by_key: BTreeMap<String, Vec<Edit>> = BTreeMap::new();
        for (key, edit) in edits {
            by_key.entry(key).or_default().push(edit);
        }
        let bucket = &self.tables[&table];
        let writes = by_key.into_iter().map(|(key, edits)| async move {
            for edit in &edits {
                bucket.edit(&key, edit).await?;
            }
            Ok(())
        });
        try_join_all(writes.collect::<Vec<_>>()).await.map(drop)
    }
}
