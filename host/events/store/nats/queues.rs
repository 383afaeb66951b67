//! Taking jobs from the consumers, and giving them back.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use async_nats::jetstream::consumer::{AckPolicy, PullConsumer, pull};
use async_nats::jetstream::message::Acker;
use async_nats::jetstream::{AckKind, Message};
use futures::StreamExt;
use futures::future::try_join_all;
use serde::{Deserialize, Serialize};

use super::buckets::{from_token, token};
use super::requests::{
    Outgoing, REQUEST_TIMEOUT, first_from, persist, publish, publish_failure, state_of,
    subjects_of, unavailable,
};
use super::{Logged, Nats};
use crate::events::records::Place;
use crate::events::store::backend::{
    DELAYED, Detour, Job, ROUTER, Routing, SET_ASIDE, decode, encode,
};
use crate::events::store::stored::StoredEvent;
use crate::events::{Result, lock, now};

/// How long a worker may be silent before its jobs go to another.
const ACK_WAIT: Duration = Duration::from_secs(10);
const PULL_WAIT: Duration = Duration::from_millis(250);

/// The jobs that have been taken and not finished, by ticket.
#[derive(Default)]
pub struct Held {
    last_ticket: u64,
    ackers: BTreeMap<u64, Arc<Acker>>,
}

#[derive(Serialize, Deserialize)]
struct Queued<'a> {
    event: StoredEvent<'a>,
    sequence: u64,
    place: Place,
    #[serde(default, skip_serializing_if = "Detour::is_none")]
    detour: Detour,
}

/// A server that dies never ends its batch. What has come by then is kept.
async fn gather(batch: Result<pull::Batch, pull::BatchError>) -> Result<Vec<Message>> {
    let (mut batch, mut messages) = (batch.map_err(unavailable)?, Vec::new());
    while let Ok(Some(next)) = tokio::time::timeout(REQUEST_TIMEOUT, batch.next()).await {
        match next {
            Ok(message) => messages.push(message),
            Err(cause) if messages.is_empty() => return Err(unavailable(cause)),
            Err(_) => break,
        }
    }
    Ok(messages)
}

impl Nats {
    pub(super) async fn consumer(&self, queue: &str) -> Result<PullConsumer> {
        if let Some(consumer) = lock(&self.consumers).get(queue) {
            return Ok(consumer.clone());
        }
        let (stream, filter_subject) = match queue {
            ROUTER => (&self.log, String::new()),
            _ => (&self.jobs, self.subject("jobs", queue)),
        };
        let name = token(queue);
        let config = pull::Config {
            durable_name: Some(name.clone()),
            description: Some(queue.into()),
            filter_subject,
            ack_policy: AckPolicy::Explicit,
            ack_wait: ACK_WAIT,
            // Each worker bounds what it takes.
            max_ack_pending: -1,
            ..Default::default()
        };
        let consumer: PullConsumer = persist(|| async {
            let found = stream.get_or_create_consumer(&name, config.clone()).await;
            found.map_err(unavailable)
        })
        .await?;
        lock(&self.consumers).insert(queue.into(), consumer.clone());
        Ok(consumer)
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

    pub(super) async fn take_jobs(&self, queue: &str, limit: usize) -> Result<Vec<Job>> {
        let mut taken = Vec::new();
        // No jobs must mean that none is ready, and not that this batch happened to hold none.
        while taken.is_empty() {
            let messages = self.pull(queue, limit).await?;
            if messages.is_empty() {
                break;
            }
            for message in messages {
                if let Some(job) = self.job_in(queue, &message).await? {
                    taken.push((job, message.split().1));
                }
            }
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

    /// Answers the server itself for a message that is no work for a worker now.
    async fn job_in(&self, queue: &str, message: &Message) -> Result<Option<Job>> {
        let sequence = message.info().map_err(unavailable)?.stream_sequence;
        let job = match queue {
            ROUTER => decode(&message.payload).map(|logged: Logged| {
                let job = logged.event.into_job(sequence);
                (logged.routing == Routing::ByWorker).then_some(job)
            }),
            _ => decode(&message.payload).map(|queued: Queued| {
                Some(Job {
                    place: queued.place,
                    detour: queued.detour,
                    ..queued.event.into_job(queued.sequence)
                })
            }),
        };
        let answer = match job {
            Ok(Some(job)) => match job.detour.due.saturating_sub(now()) {
                early if early > 0 && queue == DELAYED => {
                    AckKind::Nak(Some(Duration::from_millis(early)))
                }
                _ => return Ok(Some(job)),
            },
            Ok(None) => AckKind::Ack,
            Err(_) => {
                return self
                    .set_aside(queue, sequence, message)
                    .await
                    .map(|()| None);
            }
        };
        message.ack_with(answer).await.map_err(unavailable)?;
        Ok(None)
    }

    /// Moves a message that no store wrote to a subject that no worker reads.
    async fn set_aside(&self, queue: &str, sequence: u64, message: &Message) -> Result<()> {
        let aside = self.subject("jobs", SET_ASIDE);
        // With no header, since the payload may be as large as the server allows.
        let sent = self.context.publish(aside.clone(), message.payload.clone());
        let ack = sent.await.map_err(publish_failure)?;
        ack.await.map_err(publish_failure)?;
        message.double_ack().await.map_err(unavailable)?;
        if queue == ROUTER {
            // If it stays, readers pass over it.
            let _ = self.log.delete_message(sequence).await;
        }
        lock(&self.warnings).push(format!(
            "message {sequence} on {} is not an event, and was set aside on {aside}",
            message.subject
        ));
        Ok(())
    }

    pub(super) async fn enqueue(&self, jobs: &[(String, Job)]) -> Result<()> {
        let mut messages = Vec::new();
        for (queue, job) in jobs {
            // The server drops the copy that routing an event twice would make.
            let mut id = format!("{}-{}-{}", job.sequence, job.place.index, token(queue));
            if !job.detour.is_none() {
                id += &format!(" {} {}", job.detour.hops, job.detour.due);
            }
            let queued = Queued {
                event: StoredEvent::of_job(job),
                sequence: job.sequence,
                place: job.place,
                detour: job.detour.clone(),
            };
            messages.push(Outgoing {
                subject: self.subject("jobs", queue),
                payload: encode(&queued)?.into(),
                id: Some(id),
            });
        }
        publish(&self.context, &self.jobs, &messages)
            .await
            .map(drop)
    }

    /// If an acknowledgement is lost, the job is delivered again.
    pub(super) async fn finish(&self, tickets: &[u64]) -> Result<()> {
        let acks = tickets.iter().filter_map(|ticket| {
            let acker = lock(&self.held).ackers.remove(ticket)?;
            Some(async move {
                persist(|| async { acker.double_ack().await.map_err(unavailable) }).await
            })
        });
        try_join_all(acks.collect::<Vec<_>>()).await.map(drop)
    }

    pub(super) async fn answer_held(&self, answer: AckKind) -> Result<()> {
        let ackers: Vec<_> = lock(&self.held).ackers.values().cloned().collect();
        let send = async {
            for acker in &ackers {
                acker.ack_with(answer).await.map_err(unavailable)?;
            }
            self.context.client().flush().await.map_err(unavailable)
        };
        let sent = tokio::time::timeout(REQUEST_TIMEOUT, send).await;
        sent.map_err(|_| unavailable("the server does not answer"))?
    }

    pub(super) async fn give_back(&self) -> Result<()> {
        let released = self.answer_held(AckKind::Nak(None)).await;
        lock(&self.held).ackers.clear();
        released
    }

    pub(super) async fn queue_lengths(&self) -> Result<BTreeMap<String, u64>> {
        let ask = || async {
            self.log
                .consumer_info(token(ROUTER))
                .await
                .map_err(unavailable)
        };
        let router = persist(ask).await?;
        let subjects = subjects_of(&self.jobs).await?;
        // Read last, so that an event emitted by a job that has just ended is counted.
        let logged = state_of(&self.log).await?.last_sequence;
        let mut read = router.delivered.stream_sequence;
        if logged > read {
            // What was pruned before the router came to it is not waiting.
            let next = first_from(&self.log, read + 1).await?;
            read = next.map_or(logged, |message| message.sequence - 1);
        }
        let unrouted = logged.saturating_sub(read) + router.num_ack_pending as u64;
        let queues = subjects
            .into_iter()
            .filter_map(|(token, count)| Some((from_token(&token)?, count as u64)));
        Ok(queues
            .chain([(ROUTER.into(), unrouted)])
            .filter(|(_, count)| *count > 0)
            .collect())
    }
}
