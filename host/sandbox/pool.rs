//! Where an instance's memory comes from.
//!
//! A slot of the pool keeps its pages, so the next instance starts quickly and the memory never goes
//! back to the system. The pool is therefore small, and is for instances that come and go. The
//! others map memory of their own, all of which is returned when they end.

use std::sync::Arc;

use tokio::sync::{OwnedSemaphorePermit, Semaphore};
use wasmtime::{Enabled, PoolingAllocationConfig};

use super::{GuestPre, Host};

/// For engines, and as many again for isolated calls, so that neither crowds the other out.
const MOST_SLOTS: u32 = 64;
/// A component is its main module and two small ones that wire up its imports.
const CORE_INSTANCES: u32 = 3;
const TABLES: u32 = 2;

/// What an instance is for, which says how long it is likely to live.
#[derive(Clone, Copy)]
pub(crate) enum Occupant {
    IsolatedCall,
    Engine,
    StatefulPlugin,
}

#[derive(Clone, Copy)]
pub(super) struct PoolSize {
    engines: u32,
    calls: u32,
}

impl PoolSize {
    pub fn up_to(engines: u32, calls: u32) -> Self {
        Self {
            engines: engines.min(MOST_SLOTS),
            calls: calls.min(MOST_SLOTS),
        }
    }

    pub fn allocator(self) -> PoolingAllocationConfig {
        let slots = self.engines + self.calls;
        let mut pool = PoolingAllocationConfig::new();
        pool.total_component_instances(slots)
            .total_core_instances(slots * CORE_INSTANCES)
            .total_memories(slots)
            .total_tables(slots * TABLES)
            .total_stacks(slots)
            .table_elements(4096)
            .linear_memory_keep_resident(2 << 20)
            .table_keep_resident(64 << 10)
            .pagemap_scan(Enabled::Auto);
        pool
    }
}

pub(super) struct Pool {
    /// On a wasmtime engine that allocates from the pool.
    pub guest: GuestPre<Host>,
    for_engines: Arc<Semaphore>,
    for_calls: Arc<Semaphore>,
}

impl Pool {
    pub fn new(guest: GuestPre<Host>, size: PoolSize) -> Self {
        Self {
            guest,
            for_engines: Arc::new(Semaphore::new(size.engines as usize)),
            for_calls: Arc::new(Semaphore::new(size.calls as usize)),
        }
    }

    /// The right to one slot, which must outlive the instance in it.
    pub fn slot(&self, occupant: Occupant) -> Option<OwnedSemaphorePermit> {
        let slots = match occupant {
            Occupant::IsolatedCall => &self.for_calls,
            Occupant::Engine => &self.for_engines,
            Occupant::StatefulPlugin => return None,
        };
        Arc::clone(slots).try_acquire_owned().ok()
    }
}
