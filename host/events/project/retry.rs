//! An agent's `retry` settings.

use serde::Deserialize;

use super::numbers;
use crate::events::{MAX_DELAY, milliseconds};

const DEFAULT_ATTEMPTS: u32 = 5;
const DEFAULT_BACKOFF_MS: u64 = 1000;
const DEFAULT_MAX_BACKOFF_MS: u64 = 300_000;

#[derive(Clone, Copy, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct RetrySpec {
    #[serde(default, deserialize_with = "numbers::count")]
    attempts: Option<u32>,
    #[serde(default, deserialize_with = "numbers::milliseconds")]
    backoff_ms: Option<u64>,
    #[serde(default, deserialize_with = "numbers::milliseconds")]
    max_backoff_ms: Option<u64>,
}

impl RetrySpec {
    /// The milliseconds to wait after this many failures, or `None` if no attempt is left.
    pub fn pause_after(&self, failures: u32) -> Option<u64> {
        let first = self.backoff_ms.unwrap_or(DEFAULT_BACKOFF_MS);
        let longest = self
            .max_backoff_ms
            .unwrap_or(first.max(DEFAULT_MAX_BACKOFF_MS));
        let doubled = first.saturating_mul(2u64.saturating_pow(failures.saturating_sub(1)));
        (failures < self.attempts.unwrap_or(DEFAULT_ATTEMPTS))
            .then(|| doubled.min(longest).min(milliseconds(MAX_DELAY)))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_pause_doubles_up_to_its_bound_and_ends_with_the_attempts() {
        let spec = RetrySpec {
            attempts: Some(100),
            backoff_ms: Some(100),
            max_backoff_ms: Some(500),
        };
        assert_eq!(
            [1, 2, 3, 4, 99, 100].map(|failures| spec.pause_after(failures)),
            [Some(100), Some(200), Some(400), Some(500), Some(500), None]
        );
    }
}
