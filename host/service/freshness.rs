//! Whether what this replica remembers of the store is still true.

use std::sync::Mutex;
use std::sync::atomic::{AtomicU64, Ordering::SeqCst};
use std::time::{Duration, Instant};

use super::tenants::Tenant;
use super::{State, lock};

const PERIOD: Duration = Duration::from_millis(250);
/// A replica that has not read the changes for this long trusts nothing that it remembers.
const LONGEST_SILENCE: Duration = Duration::from_secs(2);

/// A moment in the order of changes. Take it before the read whose result is to be remembered.
#[derive(Clone, Copy)]
pub struct Stamp(u64);

#[derive(Default)]
pub struct Freshness {
    changes: AtomicU64,
    heard: Mutex<Option<Instant>>,
}

/// When a tenant's rows last changed.
#[derive(Default)]
pub struct LastChange(AtomicU64);

impl Freshness {
    pub fn stamp(&self) -> Stamp {
        Stamp(self.changes.load(SeqCst))
    }

    /// Outdates all that is remembered of `tenant`. Call it after the change is committed.
    pub fn outdate(&self, tenant: &Tenant) {
        let moment = self.changes.fetch_add(1, SeqCst) + 1;
        tenant.last_change.0.fetch_max(moment, SeqCst);
    }

    pub fn is_in_touch(&self) -> bool {
        lock(&self.heard).is_some_and(|heard| heard.elapsed() < LONGEST_SILENCE)
    }

    /// Whether what was read of `tenant` after `stamp` can still be used.
    pub fn holds(&self, tenant: &Tenant, stamp: Stamp) -> bool {
        stamp.0 >= tenant.last_change.0.load(SeqCst) && self.is_in_touch()
    }
}

impl State {
    /// Reads what has changed since `revision`, and moves that on.
    pub async fn catch_up(&self, revision: &mut u64) {
        let asked = Instant::now();
        let changes = self.store.changes_since(*revision).await;
        for (name, changed) in changes.iter().flatten() {
            *revision = (*revision).max(*changed);
            if let Some(tenant) = self.tenants.get(name) {
                self.freshness.outdate(&tenant);
            }
        }
        if changes.is_ok() {
            *lock(&self.freshness.heard) = Some(asked);
        }
        self.health.reading.note(changes.err());
    }

    pub async fn keep_fresh(&self, mut revision: u64) {
        loop {
            tokio::time::sleep(PERIOD).await;
            self.catch_up(&mut revision).await;
        }
    }
}
