//! Where an instance's memory comes from.
//!
//! A slot of the pool keeps its pages, so the next instance starts quickly and the memory never goes
//! back to the system. The pool is therefore small, and is for instances that come and go. The
//! others map memory of their own, all of which is returned when they end.

use std::sync::{Arc, Mutex};

use tokio::sync::{OwnedSemaphorePermit, Semaphore};
use wasmtime::{Enabled, PoolingAllocationConfig};

use super::{GuestPre, Host};
use crate::base::{linux, lock};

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

/// What an instance holds for as long as it has its memory.
pub(super) enum Lease {
    InPool { _slot: OwnedSemaphorePermit },
    Outside,
}

/// How many instances are outside any pool, and the most that there have been since the heap was trimmed.
static OUTSIDE: Mutex<(usize, usize)> = Mutex::new((0, 0));
/// wasmtime keeps some 80 KiB of each instance on the heap, where freeing it returns nothing by itself.
const ENDED_BEFORE_TRIM: usize = 64;

impl Lease {
    pub fn outside() -> Self {
        let (live, most) = &mut *lock(&OUTSIDE);
        *live += 1;
        *most = (*most).max(*live);
        Self::Outside
    }
}

impl Drop for Lease {
    fn drop(&mut self) {
        if !matches!(self, Self::Outside) {
            return;
        }
        let mut counts = lock(&OUTSIDE);
        counts.0 -= 1;
        // A trim takes time in proportion to the heap, so it waits until a good part has ended.
        if counts.1 - counts.0 >= ENDED_BEFORE_TRIM.max(counts.1 / 4) {
            counts.1 = counts.0;
            drop(counts);
            linux::return_free_heap();
        }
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

    pub fn lease(&self, occupant: Occupant) -> Option<Lease> {
        let slots = match occupant {
            Occupant::IsolatedCall => &self.for_calls,
            Occupant::Engine => &self.for_engines,
            Occupant::StatefulPlugin => return None,
        };
        let _slot = Arc::clone(slots).try_acquire_owned().ok()?;
        Some(Lease::InPool { _slot })
    }
}
