//! What agents and the scheduler keep between runs, in the product's key-value store.

use std::sync::Arc;

use super::{AgentHost, RunContext, lock};
use crate::kv::{SqliteStore, Store, StoreError};
use crate::{HostResult, KvGrant};

const MAX_KEY_BYTES: usize = 1024;

/// One namespace of the host's store.
pub(super) struct Saved<'a> {
    host: &'a AgentHost,
    grant: KvGrant,
}

impl RunContext {
    pub(super) fn saved(&self) -> Saved<'_> {
        let grant = KvGrant::new(format!("agent:{}", self.session.agent));
        let quota = self
            .host
            .0
            .policy
            .grants()
            .kv()
            .map_or(grant.quota, |granted| granted.quota);
        Saved {
            host: &self.host,
            grant: grant.with_quota(quota),
        }
    }
}

impl<'a> Saved<'a> {
    pub fn of_scheduler(host: &'a AgentHost) -> Self {
        Self {
            host,
            grant: KvGrant::new("agent-scheduler").with_quota(None),
        }
    }

    fn store_for(&self, key: &str) -> HostResult<Arc<dyn Store>> {
        if !(1..=MAX_KEY_BYTES).contains(&key.len()) {
            return Err(format!("a key has from 1 to {MAX_KEY_BYTES} bytes").into());
        }
        let mut slot = lock(&self.host.0.state);
        if let Some(store) = &*slot {
            return Ok(Arc::clone(store));
        }
        let file = self.host.0.workspace.data_file("state.sqlite")?;
        Ok(Arc::clone(slot.insert(Arc::new(SqliteStore::new(file)))))
    }

    pub async fn get(&self, key: String) -> HostResult<Option<Vec<u8>>> {
        Ok(self.store_for(&key)?.get(&self.grant, &key).await?)
    }

    pub async fn set(&self, key: String, value: Vec<u8>) -> HostResult<()> {
        Ok(self.store_for(&key)?.set(&self.grant, &key, &value).await?)
    }

    /// Sets the value if `is_open` says so of the present one. Of those who race, only one succeeds.
    pub async fn claim(
        &self,
        key: &str,
        value: &[u8],
        is_open: impl Fn(&[u8]) -> bool,
    ) -> HostResult<bool> {
        let store = self.store_for(key)?;
        let held = store.get(&self.grant, key).await?;
        if !held.as_deref().is_none_or(is_open) {
            return Ok(false);
        }
        match store
            .compare_and_set(&self.grant, key, held.as_deref(), Some(value), None)
            .await
        {
            // An embedder's store need not have it, and then serves a single scheduler.
            Err(StoreError::Unsupported(_)) => store.set(&self.grant, key, value).await?,
            swapped => return Ok(swapped?),
        }
        Ok(true)
    }

    pub async fn delete(&self, key: String) -> HostResult<()> {
        self.store_for(&key)?.delete(&self.grant, &key).await?;
        Ok(())
    }
}
