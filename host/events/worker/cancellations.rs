//! The worker's copy of the store's cancellations, which spares each delivery a read.

use std::collections::HashSet;
use std::sync::Arc;
use std::time::{Duration, Instant};

use super::Worker;
use crate::events::store::Table;
use crate::events::{Result, lock};

const SWEEP_INTERVAL: Duration = Duration::from_secs(5);

impl Worker {
    /// The sequence of the event with this id, if the store has it as cancelled.
    ///
    /// The worker goes by sequences, since the id of a pruned event can be used again.
    async fn cancelled_sequence(&self, event_id: &str) -> Result<Option<u64>> {
        let backend = &self.bus.store.backend;
        let logged = self.patiently(|| backend.find(event_id)).await?;
        let order = self.patiently(|| backend.get(Table::Cancellations, event_id));
        Ok(order.await?.and(logged).map(|(sequence, _)| sequence))
    }

    /// Cancels the running and waiting deliveries of an event that the store has as cancelled.
    pub(super) async fn cancel(&self, event_id: &str) -> Result<()> {
        if let Some(sequence) = self.cancelled_sequence(event_id).await? {
            lock(&self.cancelled).insert(sequence, event_id.into());
            let running = lock(&self.running);
            let chosen = running
                .values()
                .filter(|running| running.sequence == sequence);
            chosen.for_each(|running| running.cancel.cancel());
        }
        Ok(())
    }

    pub(super) async fn load_cancellations(&self) -> Result<()> {
        for event_id in self.bus.store.list::<String>(Table::Cancellations).await? {
            self.cancel(&event_id).await?;
        }
        Ok(())
    }

    /// Forgets the cancellations of pruned events, whichever process pruned them.
    pub(super) async fn sweep_cancellations(self: Arc<Self>) -> Result<()> {
        while !self.is_stopping() {
            let began = Instant::now();
            // This is read first, so that one that comes in meanwhile is not taken for pruned.
            let known = lock(&self.cancelled).clone();
            if !known.is_empty() {
                let stored = self.patiently(|| self.bus.store.list::<String>(Table::Cancellations));
                let mut stored: HashSet<String> = stored.await?.into_iter().collect();
                let mut cancelled = lock(&self.cancelled);
                // Of several events that have had one id, only the newest can be in the log.
                for (sequence, event_id) in known.iter().rev() {
                    if !stored.remove(event_id) {
                        cancelled.remove(sequence);
                    }
                }
            }
            self.rest(SWEEP_INTERVAL.max(20 * began.elapsed())).await;
        }
        Ok(())
    }
}
