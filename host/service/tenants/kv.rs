//! A key-value store whose breakdowns are told to the operator, and not to the script.

use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;

use crate::KvGrant;
use crate::kv::{Store, StoreError};

/// A store's own words name its file or its server.
pub struct Discreet(pub Arc<dyn Store>);

fn discreetly<T>(result: Result<T, StoreError>) -> Result<T, StoreError> {
    result.map_err(|error| match error {
        StoreError::Unavailable(cause) => {
            tracing::error!(cause, "the key-value store failed");
            StoreError::Unavailable("the key-value store is unavailable".into())
        }
        refusal => refusal,
    })
}

#[async_trait]
impl Store for Discreet {
    async fn get(&self, grant: &KvGrant, key: &str) -> Result<Option<Vec<u8>>, StoreError> {
        discreetly(self.0.get(grant, key).await)
    }

    async fn set(&self, grant: &KvGrant, key: &str, value: &[u8]) -> Result<(), StoreError> {
        discreetly(self.0.set(grant, key, value).await)
    }

    async fn set_expiring(
        &self,
        grant: &KvGrant,
        key: &str,
        value: &[u8],
        ttl: Duration,
    ) -> Result<(), StoreError> {
        discreetly(self.0.set_expiring(grant, key, value, ttl).await)
    }

    async fn compare_and_set(
        &self,
        grant: &KvGrant,
        key: &str,
        expected: Option<&[u8]>,
        value: Option<&[u8]>,
        ttl: Option<Duration>,
    ) -> Result<bool, StoreError> {
        discreetly(
            self.0
                .compare_and_set(grant, key, expected, value, ttl)
                .await,
        )
    }

    async fn delete(&self, grant: &KvGrant, key: &str) -> Result<bool, StoreError> {
        discreetly(self.0.delete(grant, key).await)
    }

    async fn keys(
        &self,
        grant: &KvGrant,
        prefix: &str,
        after: &str,
        most: usize,
    ) -> Result<Vec<String>, StoreError> {
        discreetly(self.0.keys(grant, prefix, after, most).await)
    }

    async fn increment(&self, grant: &KvGrant, key: &str, amount: i64) -> Result<i64, StoreError> {
        discreetly(self.0.increment(grant, key, amount).await)
    }

    async fn increment_expiring(
        &self,
        grant: &KvGrant,
        key: &str,
        amount: i64,
        ttl: Duration,
    ) -> Result<i64, StoreError> {
        discreetly(self.0.increment_expiring(grant, key, amount, ttl).await)
    }

    fn files(&self) -> Vec<PathBuf> {
        self.0.files()
    }
}
