//! An agent's mailbox: filling it from the agent's queue, and running what is in it.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};

use tokio::sync::mpsc::{self, error::TrySendError};
use tokio::task::JoinSet;

use super::appetite::Appetite;
use super::{BATCH, Endings, Running, Worker};
use crate::CancelToken;
use crate::events::agent::Agent;
use crate::events::bus::{mailbox_full, names_capability};
use crate::events::error::internal;
use crate::events::store::{Changes, FOLLOW_UPS, Job};
use crate::events::{Error, Result, lock};

/// A burst waits in the store for room, unless the agent has been on one delivery for this many
/// pulses. By the wall clock, every agent would seem stuck after the process had been paused.
const STUCK_AFTER: u64 = 20;
const PULSE: Duration = Duration::from_millis(100);
const STUCK_CHECK: Duration = Duration::from_millis(100);

impl Worker {
    pub(super) fn start_agent(
        self: &Arc<Self>,
        tasks: &mut JoinSet<Result<()>>,
        agent: &Arc<Agent>,
        endings: &Endings,
    ) {
        let (slot, mailbox) = mpsc::channel(agent.reach.agent.capacity);
        let appetite = Arc::new(Appetite::new(agent.reach.agent.capacity));
        tasks.spawn(Arc::clone(self).fill(
            Arc::clone(agent),
            slot,
            Arc::clone(&appetite),
            endings.clone(),
        ));
        tasks.spawn(Arc::clone(self).empty(Arc::clone(agent), mailbox, appetite, endings.clone()));
    }

    pub(super) async fn keep_pulse(self: Arc<Self>) -> Result<()> {
        while !self.is_stopping() {
            self.rest(PULSE).await;
            self.pulse.fetch_add(1, Relaxed);
        }
        Ok(())
    }

    fn is_stuck(&self, agent: &Agent) -> bool {
        let running = lock(&self.running);
        running
            .get(agent.id())
            .is_some_and(|running| self.pulse.load(Relaxed) > running.since + STUCK_AFTER)
    }

    /// Waits until the agent should take more from its queue, and says how many deliveries.
    async fn share(
        &self,
        agent: &Agent,
        mailbox: &mpsc::Sender<Job>,
        appetite: &Appetite,
    ) -> Result<usize> {
        while !self.is_alone && !self.is_stopping() {
            if let Ok(wanted) = tokio::time::timeout(STUCK_CHECK, appetite.wanted()).await {
                return Ok(wanted);
            }
            if self.is_stuck(agent) {
                let excess = self.patiently(|| self.excess(agent)).await?;
                if excess > 0 {
                    return Ok(BATCH.min(excess.saturating_add(mailbox.capacity())));
                }
            }
        }
        Ok(BATCH)
    }

    /// How many of an agent's deliveries would not fit even in the mailboxes of all the workers.
    async fn excess(&self, agent: &Agent) -> Result<usize> {
        let store = &self.bus.store;
        let backlog = store.backend.backlog().await?.remove(agent.id());
        let backlog = usize::try_from(backlog.unwrap_or(0)).unwrap_or(usize::MAX);
        // The delivery that is running has left the mailbox.
        let room = agent.reach.agent.capacity.saturating_add(1);
        if backlog <= room {
            return Ok(0);
        }
        let workers = store.list_workers().await?;
        let running = workers.iter().filter(|worker| worker.running).count();
        Ok(backlog.saturating_sub(room.saturating_mul(running.max(1))))
    }

    async fn fill(
        self: Arc<Self>,
        agent: Arc<Agent>,
        mailbox: mpsc::Sender<Job>,
        appetite: Arc<Appetite>,
        endings: Endings,
    ) -> Result<()> {
        loop {
            let limit = self.share(&agent, &mailbox, &appetite).await?;
            let Some(jobs) = self.take(agent.id(), limit).await? else {
                return Ok(());
            };
            appetite.took(jobs.len());
            for mut job in jobs {
                loop {
                    job = match mailbox.try_send(job) {
                        Ok(()) => break,
                        Err(TrySendError::Closed(_)) => return Ok(()),
                        Err(TrySendError::Full(job)) => job,
                    };
                    if self.is_stuck(&agent) {
                        self.refuse(agent.id(), &job, mailbox_full(&agent), &endings)
                            .await?;
                        appetite.refused();
                        break;
                    }
                    // Waiting for half of it wakes this task once for many deliveries.
                    let room = mailbox.reserve_many(mailbox.max_capacity().div_ceil(2));
                    let _ = tokio::time::timeout(STUCK_CHECK, room).await;
                }
            }
        }
    }

    async fn empty(
        self: Arc<Self>,
        agent: Arc<Agent>,
        mut mailbox: mpsc::Receiver<Job>,
        appetite: Arc<Appetite>,
        endings: Endings,
    ) -> Result<()> {
        while let Some(job) = mailbox.recv().await
            && !self.is_stopping()
        {
            let _turn = agent.turn.lock().await;
            let cancel = self.begin(&agent, &job);
            let mut errand = self.bus.errand(&agent, &job, &cancel);
            errand.stamp = true;
            let began = Instant::now();
            let (run, events) = agent.handle(errand).await;
            lock(&self.running).remove(agent.id());
            appetite.ran(began.elapsed());

            let mut changes = Changes {
                events,
                done: vec![job.ticket],
                ..Changes::default()
            };
            if names_capability(&run) {
                changes.jobs.push((FOLLOW_UPS.into(), job.clone()));
            }
            self.settle(&mut changes, &job, run);
            endings.send(changes).await.map_err(internal)?;
        }
        Ok(())
    }

    /// It is listed as running before the cancellations are read, so that none falls in between.
    fn begin(&self, agent: &Agent, job: &Job) -> CancelToken {
        let cancel = CancelToken::new();
        let running = Running {
            sequence: job.sequence,
            cancel: cancel.clone(),
            since: self.pulse.load(Relaxed),
        };
        lock(&self.running).insert(agent.id().into(), running);
        if lock(&self.cancelled).contains_key(&job.sequence) {
            cancel.cancel();
        }
        cancel
    }

    async fn refuse(&self, agent_id: &str, job: &Job, why: Error, endings: &Endings) -> Result<()> {
        let mut changes = Changes::default();
        self.turn_away(&mut changes, job, Some(agent_id), why);
        changes.done.push(job.ticket);
        endings.send(changes).await.map_err(internal)
    }

    /// Empties the queue of an agent that was removed or disabled after events were routed to it.
    pub(super) async fn refuse_all(
        self: Arc<Self>,
        agent_id: String,
        why: Error,
        endings: Endings,
    ) -> Result<()> {
        while let Some(jobs) = self.take(&agent_id, BATCH).await? {
            for job in jobs {
                self.refuse(&agent_id, &job, why.clone(), &endings).await?;
            }
        }
        Ok(())
    }
}
