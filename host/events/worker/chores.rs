//! The worker's own queues: retry ticks, pruning, and the capabilities that results name.

use std::sync::Arc;
use std::time::{Duration, Instant};

use futures::future::try_join_all;

use super::{BATCH, Worker};
use crate::events::bus::names_capability;
use crate::events::store::{Changes, FOLLOW_UPS, Job, RETRIES, Table};
use crate::events::{Invocation, Result, now};

/// Follow-ups that wait for an event's other deliveries. More than this stay in the store.
const MAX_WAITING: usize = 16 * BATCH;
const RECHECK: Duration = Duration::from_millis(100);
const PRUNE_INTERVAL: Duration = Duration::from_secs(5);

enum FollowUp {
    Done,
    /// Other deliveries of the event are under way.
    Soon,
    /// One of them will be retried at this time.
    At(u64),
}

impl Worker {
    /// A tick replays a letter once at most, so only the letters since the last one matter.
    pub(super) async fn retry(self: Arc<Self>, interval: Duration) -> Result<()> {
        while let Some(jobs) = self.take(RETRIES, BATCH).await? {
            let (mut changes, is_last_batch) = (Changes::default(), jobs.len() < BATCH);
            let mut event_ids = Vec::new();
            for job in jobs {
                changes.done.push(job.ticket);
                let event = Arc::clone(&job.event);
                let mut route = self.bus.project.route(&event).into_iter();
                match route.find(|id| self.is_stopped(id)) {
                    Some(agent_id) => changes.park(job, agent_id, RETRIES),
                    None => event_ids.push(event.event_id.clone()),
                }
            }
            self.patiently(|| self.bus.store.retry_all(&event_ids))
                .await?;
            self.commit(changes).await?;
            if is_last_batch {
                self.rest(interval).await;
            }
        }
        Ok(())
    }

    pub(super) async fn prune(self: Arc<Self>) -> Result<()> {
        while !self.is_stopping() {
            let (began, retention) = (Instant::now(), self.options.retention);
            self.patiently(|| self.bus.store.prune_until(retention, &self.stopping))
                .await?;
            // Each pass reads again all that it has to keep, so slow ones are spaced out.
            self.rest(PRUNE_INTERVAL.max(4 * began.elapsed())).await;
        }
        Ok(())
    }

    pub(super) async fn follow_up(self: Arc<Self>) -> Result<()> {
        let mut waiting: Vec<Job> = Vec::new();
        while !self.is_stopping() {
            if waiting.len() < MAX_WAITING {
                waiting.extend(self.take(FOLLOW_UPS, BATCH).await?.unwrap_or_default());
            }
            let mut changes = Changes::default();
            for batch in std::mem::take(&mut waiting).chunks(BATCH) {
                let tries = batch
                    .iter()
                    .map(|job| self.patiently(|| self.follow_up_one(job)));
                let settled = try_join_all(tries.collect::<Vec<_>>()).await?;
                for (job, follow_up) in batch.iter().zip(settled) {
                    match follow_up {
                        FollowUp::Done => changes.done.push(job.ticket),
                        FollowUp::Soon => waiting.push(job.clone()),
                        FollowUp::At(due) => {
                            changes.done.push(job.ticket);
                            changes.delay(job.clone(), due, FOLLOW_UPS);
                        }
                    }
                }
            }
            if changes.done.is_empty() && !waiting.is_empty() {
                tokio::time::sleep(RECHECK).await;
            }
            self.commit(changes).await?;
        }
        Ok(())
    }

    async fn follow_up_one(&self, job: &Job) -> Result<FollowUp> {
        let (store, id) = (&self.bus.store, &job.event.event_id);
        let record = store.try_find(id).await?;
        let Some(record) = record.filter(|record| record.sequence == job.sequence) else {
            // It was pruned, which it can be only once its capability has been invoked.
            return Ok(FollowUp::Done);
        };
        if !record.is_finished() {
            let retry = record.runs.iter().filter_map(|run| run.retry_at).max();
            return Ok(retry
                .filter(|due| *due > now())
                .map_or(FollowUp::Soon, FollowUp::At));
        }
        let first = record.runs.iter().find(|run| names_capability(run));
        if let Some(run) = first.filter(|run| run.place == Some(job.place))
            && store
                .get::<Invocation>(Table::Invocations, id)
                .await?
                .is_none()
        {
            let invocation = self.bus.follow_up(&job.event, run).await;
            self.patiently(|| store.put(Table::Invocations, id, &invocation))
                .await?;
        }
        Ok(FollowUp::Done)
    }
}
