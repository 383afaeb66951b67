//! A tenant's limit on concurrent calls, and its queue.

use std::sync::{Arc, Mutex};

use tokio::sync::Semaphore;

use crate::service::http::Refusal;
use crate::service::lock;
use crate::service::turns::in_time;
use crate::{Policy, ServiceLimits};

/// It outlasts changes of policy, so the calls under way count against new limits.
pub struct Admission {
    turns: Semaphore,
    count: Mutex<Count>,
}

struct Count {
    limits: ServiceLimits,
    /// Running or waiting.
    present: usize,
    running: usize,
    /// Turns that were out when the limit was lowered. They are destroyed as they come back.
    surplus: usize,
}

/// A place in the queue, and then the right to run one call.
pub struct Seat {
    admission: Arc<Admission>,
    is_running: bool,
}

/// The concurrency and the queue.
fn sizes(limits: ServiceLimits) -> (usize, usize) {
    let size = |limit: Option<u64>| limit.unwrap_or(u64::MAX).min(1 << 24) as usize;
    (size(limits.concurrency()), size(limits.queue()))
}

impl Admission {
    /// With the default limits.
    pub fn new() -> Self {
        let limits = Policy::confined().service();
        Self {
            turns: Semaphore::new(sizes(limits).0),
            count: Mutex::new(Count {
                limits,
                present: 0,
                running: 0,
                surplus: 0,
            }),
        }
    }

    pub fn limits(&self) -> ServiceLimits {
        lock(&self.count).limits
    }

    pub fn set_limits(&self, limits: ServiceLimits) {
        let mut count = lock(&self.count);
        let (turns, wanted) = (sizes(count.limits).0 + count.surplus, sizes(limits).0);
        self.turns.add_permits(wanted.saturating_sub(turns));
        let surplus = turns.saturating_sub(wanted);
        count.surplus = surplus - self.turns.forget_permits(surplus);
        count.limits = limits;
    }

    /// How many calls are running, and how many are waiting.
    pub fn load(&self) -> (usize, usize) {
        let count = lock(&self.count);
        (count.running, count.present - count.running)
    }

    /// Waits for a turn, first come first served.
    pub async fn seat(self: &Arc<Self>) -> Result<Seat, Refusal> {
        let mut seat = self.enqueue()?;
        while !seat.is_running {
            let turn = in_time(self.turns.acquire()).await?;
            turn.map_err(Refusal::internal)?.forget();
            let mut count = lock(&self.count);
            // The limit may have been lowered while this turn was on its way here.
            if count.surplus > 0 {
                count.surplus -= 1;
            } else {
                count.running += 1;
                seat.is_running = true;
            }
        }
        Ok(seat)
    }

    fn enqueue(self: &Arc<Self>) -> Result<Seat, Refusal> {
        let mut count = lock(&self.count);
        let (concurrency, queue) = sizes(count.limits);
        if count.present >= concurrency + queue {
            return Err(Refusal::busy(format!(
                "this tenant may have {concurrency} calls running and {queue} waiting (service.concurrency and service.queue in its policy)"
            )));
        }
        count.present += 1;
        Ok(Seat {
            admission: Arc::clone(self),
            is_running: false,
        })
    }
}

impl Drop for Seat {
    fn drop(&mut self) {
        let mut count = lock(&self.admission.count);
        count.present -= 1;
        if self.is_running {
            count.running -= 1;
            match count.surplus {
                0 => self.admission.turns.add_permits(1),
                _ => count.surplus -= 1,
            }
        }
    }
}
