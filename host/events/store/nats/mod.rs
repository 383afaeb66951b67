//! A store in NATS JetStream, which any number of workers can serve.
//!
//! The log is a stream with a subject for each event id, and a durable consumer for the router.
//! The other queues are durable consumers of one work-queue stream. The server decides which
//! worker gets a job, and gives it to another if that one falls silent.

mod buckets;
mod setup;

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use async_nats::jetstream::consumer::{AckPolicy, PullConsumer, pull};
use async_nats::jetstream::context::PublishErrorKind;
use async_nats::jetstream::message::{Acker, PublishMessage};
use async_nats::jetstream::stream::{LastRawMessageErrorKind, Stream};
use async_nats::jetstream::{AckKind, Context, Message};
use async_trait::async_trait;
use futures::future::try_join_all;
use futures::{StreamExt, TryStreamExt};
use serde::{Deserialize, Serialize};

use self::buckets::{Bucket, MAX_KEY_BYTES, from_token, token};
use super::CONCURRENCY;
use super::backend::{
    Backend, Changes, Counts, Edit, Job, ROUTER, Routing, Table, decode, encode, typed_edit,
};
use super::stored::{StoredEvent, StoredRun};
use crate::events::records::Place;
use crate::events::{Error, ErrorKind, Event, Result, RunRecord, lock};

/// How long a worker may be silent before its jobs go to another.
const ACK_WAIT: Duration = Duration::from_secs(10);
const PULL_WAIT: Duration = Duration::from_millis(250);
/// The longest wait for the server where the client sets no limit of its own.
const SILENCE: Duration = Duration::from_secs(5);
const PUBLISH_BATCH: usize = 256;

pub struct Nats {
    context: Context,
    name: String,
    log: Stream,
    jobs: Stream,
    /// By sequence: the [`Outcomes`] of an event.
    outcomes: Bucket,
    /// By sequence and run key. Together they could pass the server's limit on one message.
    runs: Bucket,
    tables: BTreeMap<Table, Bucket>,
    consumers: Mutex<BTreeMap<String, PullConsumer>>,
    held: Mutex<Held>,
}

/// Whether each run, by its key, was handled.
type Outcomes = BTreeMap<String, bool>;

/// The jobs that have been taken and not finished, by ticket.
#[derive(Default)]
struct Held {
    last_ticket: u64,
    ackers: BTreeMap<u64, Arc<Acker>>,
}

#[derive(Serialize, Deserialize)]
struct Logged<'a> {
    event: StoredEvent<'a>,
    routing: Routing,
}

#[derive(Serialize, Deserialize)]
struct Queued<'a> {
    event: StoredEvent<'a>,
    sequence: u64,
    place: Place,
}

fn unavailable(cause: impl std::fmt::Display) -> Error {
    ErrorKind::Unavailable.because(format!("NATS: {cause}"))
}

fn logged_event(payload: &[u8]) -> Result<Event> {
    decode(payload).map(|logged: Logged| logged.event.into_event())
}

/// A batch whose end the server never sends would otherwise be waited for without limit.
async fn gather(batch: Result<pull::Batch, pull::BatchError>) -> Result<Vec<Message>> {
    let messages = batch.map_err(unavailable)?;
    let messages = messages.take_until(tokio::time::sleep(SILENCE));
    messages.try_collect().await.map_err(unavailable)
}

impl Nats {
    fn subject(&self, stream: &str, name: &str) -> String {
        format!("{}.{stream}.{}", self.name, token(name))
    }

    async fn consumer(&self, queue: &str) -> Result<PullConsumer> {
        if let Some(consumer) = lock(&self.consumers).get(queue) {
            return Ok(consumer.clone());
        }
        let (stream, filter_subject) = match queue {
            ROUTER => (&self.log, String::new()),
            _ => (&self.jobs, self.subject("jobs", queue)),
        };
        let config = pull::Config {
            durable_name: Some(token(queue)),
            description: Some(queue.into()),
            filter_subject,
            ack_policy: AckPolicy::Explicit,
            ack_wait: ACK_WAIT,
            // Each worker bounds what it takes.
            max_ack_pending: -1,
            ..Default::default()
        };
        let consumer = stream.get_or_create_consumer(&token(queue), config).await;
        let consumer = consumer.map_err(unavailable)?;
        lock(&self.consumers).insert(queue.into(), consumer.clone());
        Ok(consumer)
    }

    /// Publishes in order, and gives each sequence, or `None` where the subject was not free.
    async fn publish(&self, messages: Vec<(String, PublishMessage)>) -> Result<Vec<Option<u64>>> {
        let (mut messages, mut sequences) = (messages.into_iter().peekable(), Vec::new());
        while messages.peek().is_some() {
            let mut acks = Vec::new();
            for (subject, message) in messages.by_ref().take(PUBLISH_BATCH) {
                acks.push(
                    self.context
                        .send_publish(subject, message)
                        .await
                        .map_err(unavailable)?,
                );
            }
            for ack in acks {
                sequences.push(match ack.await {
                    Ok(ack) => Some(ack.sequence),
                    Err(cause) if cause.kind() == PublishErrorKind::WrongLastSequence => None,
                    Err(cause) => return Err(unavailable(cause)),
                });
            }
        }
        Ok(sequences)
    }

    async fn pull(&self, queue: &str, limit: usize) -> Result<Vec<Message>> {
        let consumer = self.consumer(queue).await?;
        let ready = gather(consumer.fetch().max_messages(limit).messages().await).await?;
        if !ready.is_empty() {
            return Ok(ready);
        }
        let next = consumer.batch().max_messages(1).expires(PULL_WAIT);
        gather(next.messages().await).await
    }

    async fn record_runs(&self, sequence: u64, runs: Vec<&RunRecord>) -> Result<()> {
        for run in &runs {
            let stored = encode(&StoredRun::new(run))?;
            self.runs
                .put(&format!("{sequence} {}", run.key()), stored)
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

    async fn answer_held(&self, answer: AckKind) -> Result<()> {
        let ackers: Vec<_> = lock(&self.held).ackers.values().cloned().collect();
        let send = async {
            for acker in &ackers {
                acker.ack_with(answer).await.map_err(unavailable)?;
            }
            self.context.client().flush().await.map_err(unavailable)
        };
        let sent = tokio::time::timeout(SILENCE, send).await;
        sent.map_err(|_| unavailable("the server does not answer"))?
    }
}

#[async_trait]
impl Backend for Nats {
    async fn append(&self, events: Vec<Event>, routing: Routing) -> Result<Vec<Option<u64>>> {
        let message = |event: &Event| {
            let logged = Logged {
                event: StoredEvent::new(event),
                routing,
            };
            let message = PublishMessage::build()
                .payload(encode(&logged)?.into())
                .expected_last_subject_sequence(0);
            Ok((self.subject("log", &event.event_id), message))
        };
        let messages = events.iter().map(message).collect::<Result<_>>()?;
        self.publish(messages).await
    }

    async fn find(&self, event_id: &str) -> Result<Option<(u64, Event)>> {
        if !(1..=MAX_KEY_BYTES).contains(&event_id.len()) {
            return Ok(None);
        }
        let subject = self.subject("log", event_id);
        match self.log.get_last_raw_message_by_subject(&subject).await {
            Ok(message) => Ok(Some((message.sequence, logged_event(&message.payload)?))),
            Err(cause) if cause.kind() == LastRawMessageErrorKind::NoMessageFound => Ok(None),
            Err(cause) => Err(unavailable(cause)),
        }
    }

    async fn read(&self, from: u64, limit: usize) -> Result<Vec<(u64, Event)>> {
        let state = self.log.get_info().await.map_err(unavailable)?.state;
        let sequences = (from.max(state.first_sequence).max(1)..=state.last_sequence).take(limit);
        let entries = futures::stream::iter(sequences).map(|sequence| async move {
            let message = self
                .log
                .get_raw_message(sequence)
                .await
                .map_err(unavailable)?;
            Ok((sequence, logged_event(&message.payload)?))
        });
        entries.buffered(CONCURRENCY).try_collect().await
    }

    async fn runs(&self, sequence: u64) -> Result<Vec<RunRecord>> {
        let outcomes = self.outcomes.get(&sequence.to_string()).await?;
        let outcomes: Option<Outcomes> = outcomes.as_deref().map(decode).transpose()?;
        let mut runs = Vec::new();
        for key in outcomes.unwrap_or_default().into_keys() {
            let run = self.runs.get(&format!("{sequence} {key}")).await?;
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
            records: self
                .log
                .get_info()
                .await
                .map_err(unavailable)?
                .state
                .messages,
            acked,
            failed,
        })
    }

    async fn claim(&self) -> Result<bool> {
        Ok(false)
    }

    async fn take(&self, queue: &str, limit: usize) -> Result<Vec<Job>> {
        let mut taken = Vec::new();
        for message in self.pull(queue, limit).await? {
            let job = if queue == ROUTER {
                let logged: Logged = decode(&message.payload)?;
                if logged.routing == Routing::ByCaller {
                    message.ack().await.map_err(unavailable)?;
                    continue;
                }
                Job::new(
                    message.info().map_err(unavailable)?.stream_sequence,
                    logged.event.into_event(),
                )
            } else {
                let queued: Queued = decode(&message.payload)?;
                Job::new(queued.sequence, queued.event.into_event()).at(queued.place)
            };
            taken.push((job, message.split().1));
        }
        let mut held = lock(&self.held);
        let hold = |(job, acker)| {
            held.last_ticket += 1;
            let ticket = held.last_ticket;
            held.ackers.insert(ticket, Arc::new(acker));
            Job { ticket, ..job }
        };
        Ok(taken.into_iter().map(hold).collect())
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

        let mut messages = Vec::new();
        for (queue, job) in &changes.jobs {
            let (event, sequence, place) = (StoredEvent::new(&job.event), job.sequence, job.place);
            // The server drops the copy that routing an event twice would make.
            let message = PublishMessage::build()
                .message_id(format!("{sequence}-{}-{}", place.index, token(queue)))
                .payload(
                    encode(&Queued {
                        event,
                        sequence,
                        place,
                    })?
                    .into(),
                );
            messages.push((self.subject("jobs", queue), message));
        }
        self.publish(messages).await?;

        // If an acknowledgement is lost, the job is delivered again.
        let acks = changes.done.iter().filter_map(|ticket| {
            let acker = lock(&self.held).ackers.remove(ticket)?;
            Some(async move { acker.double_ack().await })
        });
        try_join_all(acks.collect::<Vec<_>>())
            .await
            .map(drop)
            .map_err(unavailable)
    }

    async fn keep_alive(&self) -> Result<()> {
        self.answer_held(AckKind::Progress).await
    }

    async fn release(&self) -> Result<()> {
        let released = self.answer_held(AckKind::Nak(None)).await;
        lock(&self.held).ackers.clear();
        released
    }

    async fn backlog(&self) -> Result<BTreeMap<String, u64>> {
        let router = self
            .log
            .consumer_info(token(ROUTER))
            .await
            .map_err(unavailable)?;
        let subjects = self
            .jobs
            .info_with_subjects(">")
            .await
            .map_err(unavailable)?;
        let subjects: Vec<(String, usize)> = subjects.try_collect().await.map_err(unavailable)?;
        // Read last, so that an event emitted by a job that has just ended is counted.
        let logged = self
            .log
            .get_info()
            .await
            .map_err(unavailable)?
            .state
            .last_sequence;
        let unread = logged.saturating_sub(router.delivered.stream_sequence);
        let queues = subjects.into_iter().filter_map(|(subject, count)| {
            Some((from_token(subject.rsplit('.').next()?)?, count as u64))
        });
        let unrouted = (ROUTER.into(), unread + router.num_ack_pending as u64);
        Ok(queues
            .chain([unrouted])
            .filter(|(_, count)| *count > 0)
            .collect())
    }

    async fn get(&self, table: Table, key: &str) -> Result<Option<Vec<u8>>> {
        self.tables[&table].get(key).await
    }

    async fn list(&self, table: Table) -> Result<Vec<Vec<u8>>> {
        self.tables[&table].list().await
    }

    async fn edit(&self, table: Table, edits: Vec<(String, Edit)>) -> Result<()> {
        let bucket = &self.tables[&table];
        let writes: Vec<_> = edits
            .iter()
            .map(|(key, edit)| bucket.edit(key, edit))
            .collect();
        try_join_all(writes).await.map(drop)
    }
}
