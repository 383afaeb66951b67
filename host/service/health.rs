//! Whether the work that goes on in the background is succeeding.

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use super::store::Fault;

pub struct Health {
    pub reading: Chore,
    pub billing: Chore,
}

impl Health {
    pub fn new() -> Self {
        let chore = |name| Chore {
            name,
            is_failing: AtomicBool::new(false),
        };
        Self {
            reading: chore("reading changes"),
            billing: chore("billing"),
        }
    }

    pub fn is_good(&self) -> bool {
        !self.reading.is_failing.load(Relaxed) && !self.billing.is_failing.load(Relaxed)
    }
}

pub struct Chore {
    name: &'static str,
    is_failing: AtomicBool,
}

impl Chore {
    /// Takes how the latest attempt ended. An outage is logged once at each end.
    pub fn note(&self, fault: Option<Fault>) {
        match (self.is_failing.swap(fault.is_some(), Relaxed), fault) {
            (false, Some(fault)) => tracing::error!(chore = self.name, %fault, "the store fails"),
            (true, None) => tracing::info!(chore = self.name, "the store is back"),
            _ => {}
        }
    }
}
