//! The worker's own queues: retry ticks, and the capabilities that results name.

use std::sync::Arc;
use std::time::Duration;

use futures::future::try_join_all;

use super::{BATCH, Worker};
use crate::events::bus::names_capability;
use crate::events::store::{Changes, FOLLOW_UPS, Job, RETRIES, Routing, Table};
use crate::events::{DeadLetter, Invocation, Result};

/// Follow-ups that wait for an event's other deliveries. More than this stay in the store.
const MAX_WAITING: usize = 16 * BATCH;
const RECHECK: Duration = Duration::from_millis(100);

impl Worker {
    /// A tick replays a letter once at most, so only the letters since the last one matter.
    pub(super) async fn retry(self: Arc<Self>, interval: Duration) -> Result<()> {
        while let Some(jobs) = self.take(RETRIES, BATCH).await? {
            let (mut changes, is_last_batch) = (Changes::default(), jobs.len() < BATCH);
            for job in jobs {
                self.patiently(|| self.retry_one(&job.event.event_id))
                    .await?;
                changes.done.push(job.ticket);
            }
            self.commit(changes).await?;
            if is_last_batch {
                let _ = tokio::time::timeout(interval, self.stopping.cancelled()).await;
            }
        }
        Ok(())
    }

    async fn retry_one(&self, event_id: &str) -> Result<()> {
        let store = &self.bus.store;
        if !store.is_cancelled(event_id).await?
            && let Some(letter) = store.get::<DeadLetter>(Table::Letters, event_id).await?
        {
            // A letter that is skipped needs nothing more from a tick.
            let _ = store.retry(&letter, Routing::ByWorker).await?;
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
                for (job, is_settled) in batch.iter().zip(settled) {
                    match is_settled {
                        true => changes.done.push(job.ticket),
                        false => waiting.push(job.clone()),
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

    /// False while other deliveries of the event are unfinished.
    async fn follow_up_one(&self, job: &Job) -> Result<bool> {
        let (store, id) = (&self.bus.store, &job.event.event_id);
        let record = store.find(id).await?;
        if !record.is_finished() {
            return Ok(false);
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
        Ok(true)
    }
}
