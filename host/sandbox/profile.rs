//! Where a script's fuel goes.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex};

use crate::base::{Frame, lock};

/// Past this much text, new stacks are counted together, so that a profile stays bounded.
const MAX_STACK_BYTES: usize = 32 << 20;
const OVERFLOW: &str = "(other stacks): in ?";

/// Fuel by call stack, gathered from the engines that it is given to. Clones are the same profile.
#[derive(Clone, Debug, Default)]
pub struct Profile(Arc<Mutex<Samples>>);

#[derive(Debug, Default)]
struct Samples {
    fuel_by_traceback: BTreeMap<String, u64>,
    bytes: usize,
}

impl Profile {
    /// An empty profile, for [`EngineBuilder::profile`](crate::EngineBuilder::profile).
    pub fn new() -> Self {
        Self::default()
    }

    /// Each stack seen so far, outermost frame first, with the fuel burnt at its innermost.
    pub fn stacks(&self) -> Vec<(Vec<Frame>, u64)> {
        let frames = |traceback: &str| traceback.lines().rev().filter_map(Frame::parse).collect();
        let samples = lock(&self.0);
        samples
            .fuel_by_traceback
            .iter()
            .map(|(traceback, &fuel)| (frames(traceback), fuel))
            .collect()
    }

    pub(crate) fn add(&self, mut traceback: String, fuel: u64) {
        let mut samples = lock(&self.0);
        if !samples.fuel_by_traceback.contains_key(&traceback) {
            samples.bytes = samples.bytes.saturating_add(traceback.len());
            if samples.bytes > MAX_STACK_BYTES {
                traceback = OVERFLOW.into();
            }
        }
        *samples.fuel_by_traceback.entry(traceback).or_default() += fuel;
    }
}
