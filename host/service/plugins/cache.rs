//! The loaded plugins, within a budget of memory.
//!
//! Room is made at the cost of the tenant that holds most. So one that holds no more than an equal
//! share never loses a plugin to another.

use std::collections::{BTreeSet, HashMap};
use std::sync::{Arc, Mutex};

use hashlink::LinkedHashMap;

use crate::Plugin;
use crate::replay::Recorder;
use crate::service::freshness::Stamp;
use crate::service::lock;
use crate::service::store::{Current, Lifetime, PluginKey};
use crate::service::tenants::Terms;

/// Each holds one of the runtime's slots for as long as it is loaded.
pub const MOST_STATEFUL: u32 = 1024;
/// What the host keeps for a plugin besides its Lua state and its files.
const OVERHEAD_BYTES: u64 = 8 << 10;

pub struct Loaded {
    pub plugin: Plugin,
    pub current: Current,
    pub terms: Arc<Terms>,
    pub lifetime: Lifetime,
    pub source_bytes: u64,
    /// Of its load, which the recording of each call begins with.
    pub recorder: Option<Recorder>,
    /// Held by the call that runs, if it is stateful.
    pub turn: Arc<tokio::sync::Mutex<()>>,
}

impl Loaded {
    fn bytes(&self) -> u64 {
        let recorded = self.recorder.as_ref().map_or(0, Recorder::bytes) as u64;
        self.plugin.footprint() + self.source_bytes + recorded + OVERHEAD_BYTES
    }

    pub fn is_stateful(&self) -> bool {
        self.lifetime == Lifetime::Stateful
    }
}

struct Entry {
    loaded: Arc<Loaded>,
    /// When the store was last seen to name this version.
    checked: Stamp,
    bytes: u64,
}

pub struct Cache {
    most_bytes: u64,
    entries: Mutex<Entries>,
}

/// How much of one resource the tenants hold.
#[derive(Default)]
struct Shares {
    total: u64,
    by_tenant: HashMap<String, u64>,
    by_size: BTreeSet<(u64, String)>,
}

impl Shares {
    fn change(&mut self, tenant: &str, less: u64, more: u64) {
        if less == more {
            return;
        }
        let before = self.by_tenant.remove(tenant).unwrap_or(0);
        self.by_size.remove(&(before, tenant.into()));
        self.total = self.total - less + more;
        let after = before - less + more;
        if after > 0 {
            self.by_tenant.insert(tenant.into(), after);
            self.by_size.insert((after, tenant.into()));
        }
    }

    /// The tenant that holds most, if together they hold more than `most`.
    fn largest_if_over(&self, most: u64) -> Option<&String> {
        let (_, tenant) = self.by_size.last().filter(|_| self.total > most)?;
        Some(tenant)
    }
}

#[derive(Default)]
struct Entries {
    /// By tenant and name. Of a tenant's, the one that has been idle longest comes first.
    by_use: HashMap<String, LinkedHashMap<String, Entry>>,
    bytes: Shares,
    stateful: Shares,
}

impl Entries {
    fn remove(&mut self, key: &PluginKey) -> Option<Arc<Loaded>> {
        let Entry { loaded, bytes, .. } = self.by_use.get_mut(&key.tenant)?.remove(&key.name)?;
        self.bytes.change(&key.tenant, bytes, 0);
        self.stateful
            .change(&key.tenant, loaded.is_stateful().into(), 0);
        Some(loaded)
    }

    fn victim(&self, most_bytes: u64) -> Option<PluginKey> {
        let (tenant, any_will_do) = match self.stateful.largest_if_over(MOST_STATEFUL.into()) {
            Some(tenant) => (tenant, false),
            None => (self.bytes.largest_if_over(most_bytes)?, true),
        };
        let mut idlest = self.by_use.get(tenant)?.iter();
        let (name, _) = idlest.find(|(_, entry)| any_will_do || entry.loaded.is_stateful())?;
        Some(PluginKey {
            tenant: tenant.clone(),
            name: name.clone(),
        })
    }

    /// Evicts until the rest fits, and gives what was evicted. A call that runs on one still ends.
    fn shrink(&mut self, most_bytes: u64) -> Vec<Arc<Loaded>> {
        std::iter::from_fn(|| self.remove(&self.victim(most_bytes)?)).collect()
    }
}

// Taking a plugin apart is slow, so each method lets go of the lock before it drops one.
impl Cache {
    pub fn new(most_bytes: u64) -> Self {
        Self {
            most_bytes,
            entries: Mutex::default(),
        }
    }

    pub fn get(&self, key: &PluginKey) -> Option<(Arc<Loaded>, Stamp)> {
        let mut entries = lock(&self.entries);
        let entry = entries.by_use.get_mut(&key.tenant)?.to_back(&key.name)?;
        Some((Arc::clone(&entry.loaded), entry.checked))
    }

    /// Whether it is small enough to be kept at all.
    pub fn can_hold(&self, loaded: &Loaded) -> bool {
        loaded.bytes() <= self.most_bytes
    }

    /// Says how many were evicted to make room.
    pub fn insert(&self, key: &PluginKey, loaded: Arc<Loaded>, checked: Stamp) -> usize {
        if !self.can_hold(&loaded) {
            self.remove(key);
            return 0;
        }
        let (bytes, slots) = (loaded.bytes(), loaded.is_stateful().into());
        let mut entries = lock(&self.entries);
        let replaced = entries.remove(key);
        entries.bytes.change(&key.tenant, 0, bytes);
        entries.stateful.change(&key.tenant, 0, slots);
        let entry = Entry {
            loaded,
            checked,
            bytes,
        };
        let own = entries.by_use.entry(key.tenant.clone()).or_default();
        own.insert(key.name.clone(), entry);
        let evicted = entries.shrink(self.most_bytes);
        drop((entries, replaced));
        evicted.len()
    }

    /// Takes note of what a call has made a stateful plugin grow to. Says how many were evicted.
    pub fn weigh(&self, key: &PluginKey) -> usize {
        let mut entries = lock(&self.entries);
        let own = entries.by_use.get_mut(&key.tenant);
        let Some(entry) = own.and_then(|own| own.get_mut(&key.name)) else {
            return 0;
        };
        let bytes = entry.loaded.bytes();
        let before = std::mem::replace(&mut entry.bytes, bytes);
        entries.bytes.change(&key.tenant, before, bytes);
        let evicted = if bytes > self.most_bytes {
            Vec::from_iter(entries.remove(key))
        } else {
            entries.shrink(self.most_bytes)
        };
        drop(entries);
        evicted.len()
    }

    pub fn remove(&self, key: &PluginKey) {
        let removed = lock(&self.entries).remove(key);
        drop(removed);
    }

    pub fn remove_tenant(&self, tenant: &str) {
        let mut entries = lock(&self.entries);
        let removed = entries.by_use.remove(tenant).unwrap_or_default();
        for Entry { loaded, bytes, .. } in removed.values() {
            entries.bytes.change(tenant, *bytes, 0);
            entries
                .stateful
                .change(tenant, loaded.is_stateful().into(), 0);
        }
        drop(entries);
    }

    /// How many are loaded, and their bytes.
    pub fn size(&self) -> (usize, u64) {
        let entries = lock(&self.entries);
        let count = entries.by_use.values().map(LinkedHashMap::len).sum();
        (count, entries.bytes.total)
    }
}
