//! The loaded plugins, within a budget of memory.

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
}

impl Loaded {
    fn bytes(&self) -> u64 {
        let recorded = self.recorder.as_ref().map_or(0, Recorder::bytes) as u64;
        self.plugin.footprint() + self.source_bytes + recorded + OVERHEAD_BYTES
    }

    fn is_stateful(&self) -> bool {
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

#[derive(Default)]
struct Entries {
    /// The one that has been idle longest comes first.
    by_use: LinkedHashMap<PluginKey, Entry>,
    bytes: u64,
    stateful: u32,
}

impl Entries {
    fn remove(&mut self, key: &PluginKey) -> Option<Arc<Loaded>> {
        let Entry { loaded, bytes, .. } = self.by_use.remove(key)?;
        self.bytes -= bytes;
        self.stateful -= u32::from(loaded.is_stateful());
        Some(loaded)
    }

    /// Evicts until the rest fits, and gives what was evicted. A call that runs on one still ends.
    fn shrink(&mut self, most_bytes: u64) -> Vec<Arc<Loaded>> {
        let mut evicted = Vec::new();
        loop {
            let mut idlest = self.by_use.iter();
            let victim = if self.stateful > MOST_STATEFUL {
                idlest.find(|(_, entry)| entry.loaded.is_stateful())
            } else {
                idlest.next().filter(|_| self.bytes > most_bytes)
            };
            let Some(key) = victim.map(|(key, _)| key.clone()) else {
                return evicted;
            };
            evicted.extend(self.remove(&key));
        }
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
        let entry = entries.by_use.to_back(key)?;
        Some((Arc::clone(&entry.loaded), entry.checked))
    }

    /// Says how many others were evicted to make room.
    pub fn insert(&self, key: &PluginKey, loaded: Arc<Loaded>, checked: Stamp) -> usize {
        let bytes = loaded.bytes();
        let mut entries = lock(&self.entries);
        let replaced = entries.remove(key);
        entries.bytes += bytes;
        entries.stateful += u32::from(loaded.is_stateful());
        let entry = Entry {
            loaded,
            checked,
            bytes,
        };
        entries.by_use.insert(key.clone(), entry);
        let evicted = entries.shrink(self.most_bytes);
        drop((entries, replaced));
        evicted.len()
    }

    /// Takes note of what a call has made a stateful plugin grow to. Says how many were evicted.
    pub fn weigh(&self, key: &PluginKey) -> usize {
        let mut entries = lock(&self.entries);
        let Some(entry) = entries.by_use.get_mut(key) else {
            return 0;
        };
        let bytes = entry.loaded.bytes();
        let before = std::mem::replace(&mut entry.bytes, bytes);
        entries.bytes = entries.bytes - before + bytes;
        let evicted = entries.shrink(self.most_bytes);
        drop(entries);
        evicted.len()
    }

    pub fn remove(&self, key: &PluginKey) {
        let removed = lock(&self.entries).remove(key);
        drop(removed);
    }

    /// How many are loaded, and their bytes.
    pub fn size(&self) -> (usize, u64) {
        let entries = lock(&self.entries);
        (entries.by_use.len(), entries.bytes)
    }
}
