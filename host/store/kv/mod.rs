//! Where the `kv` module keeps its data.
//!
//! A [`KvGrant`] with a file needs nothing from here: the engine opens a [`SqliteStore`] by itself.
//! To keep the data elsewhere, implement [`Store`] and give it to
//! [`EngineBuilder::kv_store`](crate::EngineBuilder::kv_store).
//!
//! ```
//! use airsl_wasm::{Engine, GrantSet, KvGrant, Policy, Script};
//!
//! let directory = tempfile::tempdir()?;
//! let kv = KvGrant::new("tenant-a").in_file(directory.path().join("state.db"));
//! let policy = Policy::confined().with_grants(GrantSet::none().allow_kv(kv));
//! let engine = Engine::builder().policy(policy).build()?;
//! let script = Script::from_source("return airsstack.kv.increment('visits')");
//! assert_eq!(engine.eval_to::<i64>(&script).result?, 1);
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

mod namespace;
mod sqlite;

use std::path::PathBuf;
use std::time::Duration;

use async_trait::async_trait;

pub use self::sqlite::SqliteStore;
use crate::policy::KvGrant;

/// Why a store did not do what was asked. The script sees the text, and can catch it.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum StoreError {
    /// The write would take the namespace past this quota, and was not made.
    #[error("the write would exceed the quota of {0} bytes (raise it with kv.quota in a policy)")]
    Quota(u64),
    /// The value to increment is not a 64-bit integer in decimal.
    #[error("the stored value is not an integer")]
    NotAnInteger,
    /// The sum does not fit 64 bits.
    #[error("the result does not fit a 64-bit integer")]
    Overflow,
    /// The store does not implement this feature.
    #[error("this host's store does not support {0}")]
    Unsupported(&'static str),
    /// The store cannot be used, for this reason.
    #[error("{0}")]
    Unavailable(String),
}

/// Keys and values, by namespace. Implement it with the `async-trait` crate.
///
/// Each method works within `grant.namespace`. A write is atomic, is durable once it returns, and
/// fails with [`StoreError::Quota`] if it would grow the namespace's keys and values past
/// `grant.quota`. The host drops a future at the call's deadline, so none should block for long.
///
/// Expiry and compare-and-set are optional: their methods fail with [`StoreError::Unsupported`]
/// unless they are implemented. An expired key is missing to every method, and takes up no quota.
#[async_trait]
pub trait Store: Send + Sync {
    /// The value of `key`.
    async fn get(&self, grant: &KvGrant, key: &str) -> Result<Option<Vec<u8>>, StoreError>;

    /// Gives `key` a value that does not expire.
    async fn set(&self, grant: &KvGrant, key: &str, value: &[u8]) -> Result<(), StoreError>;

    /// Removes `key`, and says whether it was there.
    async fn delete(&self, grant: &KvGrant, key: &str) -> Result<bool, StoreError>;

    /// In byte order, the first `most` keys that start with `prefix` and are greater than `after`.
    ///
    /// No key is empty, so an empty `after` starts from the beginning.
    async fn keys(
        &self,
        grant: &KvGrant,
        prefix: &str,
        after: &str,
        most: usize,
    ) -> Result<Vec<String>, StoreError>;

    /// Adds to a value that is kept in decimal, and gives the sum. A missing key counts as 0.
    ///
    /// The key keeps its expiry, if it has one.
    async fn increment(&self, grant: &KvGrant, key: &str, amount: i64) -> Result<i64, StoreError>;

    /// Gives `key` a value that expires after `ttl`.
    async fn set_expiring(
        &self,
        grant: &KvGrant,
        key: &str,
        value: &[u8],
        ttl: Duration,
    ) -> Result<(), StoreError> {
        let _ = (grant, key, value, ttl);
        Err(StoreError::Unsupported("expiry"))
    }

    /// As [`increment`](Self::increment), but a key that this call creates expires after `ttl`.
    async fn increment_expiring(
        &self,
        grant: &KvGrant,
        key: &str,
        amount: i64,
        ttl: Duration,
    ) -> Result<i64, StoreError> {
        let _ = (grant, key, amount, ttl);
        Err(StoreError::Unsupported("expiry"))
    }

    /// If the value of `key` is `expected`, replaces it with `value`, and says whether it did.
    ///
    /// `None` stands for a missing key in both. The new value expires after `ttl`, if there is one.
    async fn compare_and_set(
        &self,
        grant: &KvGrant,
        key: &str,
        expected: Option<&[u8]>,
        value: Option<&[u8]>,
        ttl: Option<Duration>,
    ) -> Result<bool, StoreError> {
        let _ = (grant, key, expected, value, ttl);
        Err(StoreError::Unsupported("compare-and-set"))
    }

    /// Local files that hold the data. An engine keeps them out of its script's reach.
    fn files(&self) -> Vec<PathBuf> {
        Vec::new()
    }
}
