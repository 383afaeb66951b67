//! How full the model's context is, and how far to shorten it.

use super::compaction::{BYTES_PER_TOKEN, Goal};

/// Compaction aims this far below the threshold, so that the next turn does not need it again.
const HEADROOM: f64 = 0.75;
/// Assumed to fit any model that has not yet taken more.
const MODEST_BYTES: usize = 16 << 10;

/// Sizes are those of a request's messages, in bytes.
pub struct Window {
    /// The model's capacity in tokens, or 0 if that is unknown.
    capacity: u64,
    /// A size that the model has taken, and the tokens that the whole request came to.
    measured: (usize, f64),
    largest_taken: usize,
}

impl Window {
    /// `fixed_bytes` are those of the system prompt and the tools.
    pub fn new(capacity: u64, fixed_bytes: usize) -> Self {
        Self {
            capacity,
            measured: (0, (fixed_bytes / BYTES_PER_TOKEN) as f64),
            largest_taken: 0,
        }
    }

    pub fn note_reply(&mut self, bytes: usize, input_tokens: u64, capacity: u64) {
        self.largest_taken = self.largest_taken.max(bytes);
        if input_tokens > 0 {
            self.measured = (bytes, input_tokens as f64);
        }
        if capacity > 0 {
            self.capacity = capacity;
        }
    }

    /// The size at which a request would fill this share of the capacity.
    fn bytes_at(&self, share: f64) -> usize {
        let (bytes, tokens) = self.measured;
        let spare_tokens = self.capacity as f64 * share - tokens;
        (bytes as f64 + spare_tokens * BYTES_PER_TOKEN as f64) as usize
    }

    /// Half of the capacity, if that is known.
    fn half(&self) -> Option<usize> {
        let tokens = usize::try_from(self.capacity).unwrap_or(usize::MAX);
        (tokens > 0).then(|| tokens.saturating_mul(BYTES_PER_TOKEN / 2))
    }

    /// What to aim for, if a request of this size reaches the threshold.
    pub fn goal_before(&self, bytes: usize, threshold: f64) -> Option<Goal> {
        let half = self.half()?.max(MODEST_BYTES);
        (bytes >= self.bytes_at(threshold)).then(|| Goal {
            enough: self.bytes_at(threshold * HEADROOM),
            recent: self.bytes_at(threshold).max(half),
            piece: half,
        })
    }

    /// What to aim for once the server has refused a request of this size. There is one try.
    pub fn goal_after_refusal(&self, bytes: usize) -> Goal {
        let safe = self.half().unwrap_or(match self.largest_taken {
            0 => MODEST_BYTES,
            taken => taken,
        });
        Goal {
            enough: 0,
            recent: safe.min(bytes) / 2,
            piece: self.half().unwrap_or(bytes).max(MODEST_BYTES),
        }
    }
}
