//! A tenant's limit on concurrent calls, and its queue.

use std::sync::Arc;
use std::time::Duration;

use tokio::sync::{OwnedSemaphorePermit, Semaphore};

use crate::ServiceLimits;
use crate::service::http::Refusal;

const LONGEST_WAIT: Duration = Duration::from_secs(30);

pub struct Admission {
    concurrency: usize,
    queue: usize,
    running: Arc<Semaphore>,
    /// Running or waiting.
    present: Arc<Semaphore>,
}

/// The right to run one call.
pub struct Seat {
    _running: OwnedSemaphorePermit,
    _present: OwnedSemaphorePermit,
}

fn sizes(limits: ServiceLimits) -> (usize, usize) {
    let size = |limit: Option<u64>| limit.unwrap_or(u64::MAX).min(1 << 24) as usize;
    (size(limits.concurrency()), size(limits.queue()))
}

impl Admission {
    pub fn new(limits: ServiceLimits) -> Self {
        let (concurrency, queue) = sizes(limits);
        Self {
            concurrency,
            queue,
            running: Semaphore::new(concurrency).into(),
            present: Semaphore::new(concurrency + queue).into(),
        }
    }

    pub fn enforces(&self, limits: ServiceLimits) -> bool {
        (self.concurrency, self.queue) == sizes(limits)
    }

    /// How many calls are running, and how many are waiting.
    pub fn load(&self) -> (usize, usize) {
        let running = self.concurrency - self.running.available_permits();
        let present = self.concurrency + self.queue - self.present.available_permits();
        (running, present.saturating_sub(running))
    }

    /// Waits for a turn, first come first served.
    pub async fn seat(&self) -> Result<Seat, Refusal> {
        let present = Arc::clone(&self.present).try_acquire_owned().map_err(|_| {
            Refusal::busy(format!(
                "this tenant has {} calls running and {} waiting (service.concurrency and service.queue in its policy)",
                self.concurrency, self.queue
            ))
        })?;
        let turn = Arc::clone(&self.running).acquire_owned();
        let Ok(Ok(running)) = tokio::time::timeout(LONGEST_WAIT, turn).await else {
            let waited = LONGEST_WAIT.as_secs();
            return Err(Refusal::busy(format!(
                "the call waited {waited} s for its turn"
            )));
        };
        Ok(Seat {
            _running: running,
            _present: present,
        })
    }
}
