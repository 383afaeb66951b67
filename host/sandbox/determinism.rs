//! Clocks and randomness that are the same on every run.

use std::sync::OnceLock;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::{Duration, SystemTime};

use sha2::{Digest, Sha256};

use super::Runtime;
use crate::base::Result;

/// 2000-01-01T00:00:00Z.
const DEFAULT_NOW: Duration = Duration::from_secs(946_684_800);

/// What a deterministic engine has in place of the host's clocks and randomness.
///
/// The wall clock stands still, the local time zone is UTC, and the clocks that measure intervals
/// gain a millisecond at each reading. Randomness can be predicted by anyone who knows the seed.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[must_use]
pub struct Determinism {
    seed: u64,
    pub(crate) now: Duration,
}

impl Default for Determinism {
    fn default() -> Self {
        Self {
            seed: 0,
            now: DEFAULT_NOW,
        }
    }
}

impl Determinism {
    /// Seed 0, at the start of the year 2000.
    pub fn new() -> Self {
        Self::default()
    }

    /// Replaces the seed.
    pub fn with_seed(self, seed: u64) -> Self {
        Self { seed, ..self }
    }

    /// Replaces the time. One before 1970 counts as the start of 1970.
    pub fn with_now(self, now: SystemTime) -> Self {
        Self {
            now: now
                .duration_since(SystemTime::UNIX_EPOCH)
                .unwrap_or_default(),
            ..self
        }
    }

    /// The runtime of deterministic engines that were not given one.
    pub(crate) fn shared_runtime() -> Result<Runtime> {
        static SHARED: OnceLock<Runtime> = OnceLock::new();
        if let Some(runtime) = SHARED.get() {
            return Ok(runtime.clone());
        }
        let runtime = Runtime::builder()
            .pooling(false)
            .canonical_nans(true)
            .build()?;
        Ok(SHARED.get_or_init(|| runtime).clone())
    }
}

/// How far one instance has read its fixed clocks and randomness.
#[derive(Default)]
pub(crate) struct Readings {
    pub ticks: AtomicU64,
    draws: AtomicU64,
}

impl Readings {
    pub fn tick(&self) -> Duration {
        Duration::from_millis(self.ticks.fetch_add(1, Ordering::Relaxed) + 1)
    }

    /// Counts a wait that has ended.
    pub fn advance(&self, waited: Duration) {
        self.ticks
            .fetch_add(waited.as_millis() as u64, Ordering::Relaxed);
    }

    /// A hash, because a library's generator may change its stream between releases.
    pub fn draw(&self, determinism: &Determinism) -> u64 {
        let index = self.draws.fetch_add(1, Ordering::Relaxed);
        let digest = Sha256::digest(
            [determinism.seed, index]
                .map(u64::to_le_bytes)
                .as_flattened(),
        );
        u64::from_le_bytes(std::array::from_fn(|at| digest[at]))
    }
}
