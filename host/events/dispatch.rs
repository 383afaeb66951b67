//! Handling one event from start to finish, in the caller's time and with no worker.

use std::collections::{BTreeMap, VecDeque};
use std::sync::Arc;

use serde::Serialize;

use super::agent::Agent;
use super::bus::{Planned, mailbox_full, names_capability};
use super::error::internal;
use super::store::{Changes, Job, Routing, Table};
use super::{
    Bus, DeadLetter, Error, Event, HandlerResult, Invocation, Observation, Receipt, Result,
    RunRecord, Skip, block_on,
};
use crate::CancelToken;

/// Emitted events past this many stay in the log for a worker.
const MAX_DESCENDANTS: usize = 1000;

/// An agent that an event was routed to.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Delivery {
    /// Its id.
    pub agent_id: String,
    /// Why it did not take the event.
    pub refused: Option<Error>,
}

/// What came of one event. Its lists are in route order.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Report {
    /// Its place in the log.
    pub receipt: Receipt,
    /// Where it was routed.
    pub deliveries: Vec<Delivery>,
    /// One for each delivery that was not refused.
    pub runs: Vec<RunRecord>,
    /// One for each run that was handled.
    pub results: Vec<HandlerResult>,
    /// Those of all the runs.
    pub observations: Vec<Observation>,
    /// Of the first capability that a result named.
    pub capability: Option<Invocation>,
    /// Its dead letter, if it has one.
    pub dead_letters: Vec<DeadLetter>,
    /// One for each event that was emitted because of it, directly or not, breadth first.
    pub emitted: Vec<Report>,
    /// The emitted events that have a delay, and so stay in the log for a worker.
    pub delayed: Vec<Receipt>,
}

impl Report {
    /// Whether it was routed and every delivery was handled, and likewise for what was emitted.
    pub fn is_handled(&self) -> bool {
        !self.runs.is_empty()
            && self.results.len() == self.deliveries.len()
            && self.emitted.iter().all(Self::is_handled)
    }
}

/// What a retry tick did with one dead letter.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Retry {
    /// The dead letter's event.
    pub event_id: String,
    /// Why it was left alone.
    pub skipped: Option<Skip>,
    /// Or else what came of its replay.
    pub replay: Option<Report>,
}

impl Bus {
    /// Publishes `event`, routes it and runs its handlers, then does so for the events they emit.
    ///
    /// No worker takes these events, even if this process dies first. For delivery that survives
    /// a crash, [publish](super::Store::publish) and [serve](Self::serve).
    ///
    /// It waits for nothing: `event` is handled at once whatever its delay, and an agent's `retry`
    /// settings are not used.
    pub fn run(&self, event: Event) -> Result<Report> {
        self.run_with_cancel(event, &CancelToken::new())
    }

    /// [`run`](Self::run), with a token that cancels the handlers.
    pub fn run_with_cancel(&self, event: Event, cancel: &CancelToken) -> Result<Report> {
        event.validate()?;
        block_on(async {
            let sequence = self.0.store.append(&event, Routing::ByCaller).await?;
            self.run_chain(sequence, event, cancel).await
        })
    }

    /// Redrives each dead letter that is due and has never been replayed, and runs the replay.
    ///
    /// The letters of cancelled events are left out, as they are from a worker's ticks.
    ///
    /// `cancel` cancels the handlers, and the letters that have not been reached are left as they are.
    pub fn retry_tick(&self, cancel: &CancelToken) -> Result<Vec<Retry>> {
        let (store, mut retries) = (&self.0.store, Vec::new());
        for letter in store.dead_letters()? {
            if cancel.is_cancelled() {
                break;
            }
            if block_on(store.is_cancelled(&letter.event.event_id))? {
                continue;
            }
            retries.push(block_on(async {
                let (skipped, replay) = match store.retry(&letter, Routing::ByCaller).await? {
                    Ok((sequence, event)) => {
                        let report = self.run_chain(sequence, event, cancel).await?;
                        (None, Some(report))
                    }
                    Err(skip) => (Some(skip), None),
                };
                Ok(Retry {
                    event_id: letter.event.event_id.clone(),
                    skipped,
                    replay,
                })
            })?);
        }
        Ok(retries)
    }

    async fn run_chain(&self, sequence: u64, event: Event, cancel: &CancelToken) -> Result<Report> {
        let mut waiting = VecDeque::new();
        let mut report = self.run_one(sequence, event, cancel, &mut waiting).await?;
        while report.emitted.len() < MAX_DESCENDANTS
            && let Some(child) = waiting.pop_front()
        {
            if child.metadata.not_before.is_some() {
                let sequence = self.0.store.append(&child, Routing::ByWorker).await?;
                report.delayed.push(child.receipt(sequence));
                continue;
            }
            let sequence = self.0.store.append(&child, Routing::ByCaller).await?;
            report
                .emitted
                .push(self.run_one(sequence, child, cancel, &mut waiting).await?);
        }
        let rest = Changes {
            events: waiting.into(),
            ..Changes::default()
        };
        self.0.store.commit(&Arc::new(rest)).await?;
        Ok(report)
    }

    async fn run_one(
        &self,
        sequence: u64,
        event: Event,
        cancel: &CancelToken,
        emitted: &mut VecDeque<Event>,
    ) -> Result<Report> {
        let (bus, job) = (&*self.0, Job::new(sequence, event));
        let (mut changes, mut deliveries) = (Changes::default(), Vec::new());
        let mut mailboxes: BTreeMap<&str, (Arc<Agent>, Vec<Job>)> = BTreeMap::new();
        for Planned {
            place,
            agent_id,
            agent,
        } in bus.plan(&job.event)
        {
            let taken = agent.and_then(|agent| {
                let entry = mailboxes.entry(agent.id());
                let (_, mailbox) = entry.or_insert_with(|| (Arc::clone(agent), Vec::new()));
                if mailbox.len() == agent.reach.agent.capacity {
                    return Err(mailbox_full(agent));
                }
                mailbox.push(job.at(place));
                Ok(())
            });
            if let Err(error) = &taken {
                bus.refuse(&mut changes, &job.at(place), agent_id, error.clone());
            }
            deliveries.extend(agent_id.map(|id| Delivery {
                agent_id: id.into(),
                refused: taken.err(),
            }));
        }

        let (mut runs, mut children) = (Vec::new(), Vec::new());
        let mailboxes = mailboxes.into_values().collect();
        for (job, (run, events)) in self.empty_mailboxes(mailboxes, cancel).await? {
            bus.settle(&mut changes, &job, run.clone());
            runs.push(run);
            children.extend(events);
        }
        emitted.extend(children);
        bus.store.commit(&Arc::new(changes)).await?;

        let (id, mut capability) = (&job.event.event_id, None);
        if let Some(run) = runs.iter().find(|run| names_capability(run)) {
            capability = bus.follow_up(&job.event, run).await;
            bus.store.put(Table::Invocations, id, &capability).await?;
        }
        Ok(Report {
            receipt: job.event.receipt(sequence),
            deliveries,
            results: runs.iter().filter_map(|run| run.result.clone()).collect(),
            observations: runs
                .iter()
                .flat_map(|run| run.observations.clone())
                .collect(),
            runs,
            capability,
            dead_letters: Vec::from_iter(bus.store.get(Table::Letters, id).await?),
            emitted: Vec::new(),
            delayed: Vec::new(),
        })
    }

    /// The agents run side by side, and the endings come back in route order.
    async fn empty_mailboxes(
        &self,
        mailboxes: Vec<(Arc<Agent>, Vec<Job>)>,
        cancel: &CancelToken,
    ) -> Result<Vec<(Job, (RunRecord, Vec<Event>))>> {
        let tasks = mailboxes.into_iter().map(|(agent, mailbox)| {
            let (bus, cancel) = (Arc::clone(&self.0), cancel.clone());
            tokio::spawn(async move {
                let (_turn, mut endings) = (agent.turn.lock().await, Vec::new());
                for job in mailbox {
                    let ending = agent.handle(bus.errand(&agent, &job, &cancel)).await;
                    endings.push((job, ending));
                }
                endings
            })
        });
        let endings = futures::future::try_join_all(tasks)
            .await
            .map_err(internal)?;
        let mut endings: Vec<_> = endings.into_iter().flatten().collect();
        endings.sort_by_key(|(job, _)| job.place);
        Ok(endings)
    }
}
