//! The store that lives in a SQLite file.

use std::collections::BTreeMap;
use std::fmt;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, Weak};
use std::time::Duration;

use async_trait::async_trait;
use tokio::sync::OnceCell;

use super::namespace::{Namespace, SCHEMA, Trouble};
use super::{Store, StoreError};
use crate::base::paths::resolve_root;
use crate::base::{lock, reactor};
use crate::policy::KvGrant;
use crate::store::database::{Database, DatabaseError, files_of};

/// A [`Store`] in one file, which any number of engines and processes can share.
///
/// The file is opened on first use, and created private to its owner if it is missing.
#[derive(Clone)]
pub struct SqliteStore {
    path: PathBuf,
    database: Arc<OnceCell<Database>>,
}

impl SqliteStore {
    /// The store in `file`.
    pub fn new(file: impl AsRef<Path>) -> Self {
        // Each file is opened once, or a thousand plugins would hold thousands of descriptors.
        static OPEN: Mutex<BTreeMap<PathBuf, Weak<OnceCell<Database>>>> =
            Mutex::new(BTreeMap::new());
        let path = resolve_root(file.as_ref()).unwrap_or_else(|| file.as_ref().into());
        let mut open = lock(&OPEN);
        let database = open.get(&path).and_then(Weak::upgrade).unwrap_or_else(|| {
            let database = Arc::default();
            open.retain(|_, database| database.strong_count() > 0);
            open.insert(path.clone(), Arc::downgrade(&database));
            database
        });
        Self { path, database }
    }

    async fn database(&self) -> Result<&Database, DatabaseError> {
        let open = || async {
            let path = self.path.clone();
            reactor::off_executor(move || Database::open(&path, &SCHEMA)).await?
        };
        self.database.get_or_try_init(open).await
    }

    async fn read<T: Send + 'static>(
        &self,
        grant: &KvGrant,
        work: impl FnOnce(&Namespace) -> Result<T, Trouble> + Send + 'static,
    ) -> Result<T, StoreError> {
        let grant = grant.clone();
        let done = async {
            self.database()
                .await?
                .read(move |connection| work(&Namespace::new(connection, &grant)))
                .await
        };
        done.await.map_err(|trouble| self.explain(trouble))
    }

    /// Runs `work` on a namespace that has no expired keys.
    async fn write<T: Send + 'static>(
        &self,
        grant: &KvGrant,
        work: impl FnOnce(&Namespace) -> Result<T, Trouble> + Send + 'static,
    ) -> Result<T, StoreError> {
        let grant = grant.clone();
        let change = move |connection: &rusqlite::Connection| {
            let namespace = Namespace::new(connection, &grant);
            namespace.remove_expired()?;
            match work(&namespace) {
                // Committed all the same, or a script could have that removal done over and over.
                Err(Trouble::Refused(refusal)) => Ok(Err(refusal)),
                answer => answer.map(Ok),
            }
        };
        let done = async { self.database().await?.write(change).await };
        done.await.map_err(|trouble| self.explain(trouble))?
    }

    /// Says whether the key was there.
    async fn replace(
        &self,
        grant: &KvGrant,
        key: &str,
        value: Option<&[u8]>,
        ttl: Option<Duration>,
    ) -> Result<bool, StoreError> {
        let (key, value) = (key.to_owned(), value.map(<[u8]>::to_vec));
        self.write(grant, move |namespace| {
            namespace.replace(&key, value.as_deref(), ttl)
        })
        .await
    }

    fn explain(&self, trouble: Trouble) -> StoreError {
        let path = self.path.display();
        match trouble {
            Trouble::Refused(refusal) => refusal,
            cause => StoreError::Unavailable(format!("cannot use the store `{path}`: {cause}")),
        }
    }
}

#[async_trait]
impl Store for SqliteStore {
    async fn get(&self, grant: &KvGrant, key: &str) -> Result<Option<Vec<u8>>, StoreError> {
        let key = key.to_owned();
        self.read(grant, move |namespace| namespace.value(&key))
            .await
    }

    async fn set(&self, grant: &KvGrant, key: &str, value: &[u8]) -> Result<(), StoreError> {
        self.replace(grant, key, Some(value), None).await.map(drop)
    }

    async fn delete(&self, grant: &KvGrant, key: &str) -> Result<bool, StoreError> {
        self.replace(grant, key, None, None).await
    }

    async fn keys(
        &self,
        grant: &KvGrant,
        prefix: &str,
        after: &str,
        most: usize,
    ) -> Result<Vec<String>, StoreError> {
        let (prefix, after) = (prefix.to_owned(), after.to_owned());
        let list = move |namespace: &Namespace| namespace.keys(&prefix, &after, most);
        // Expired keys are removed, not passed over, so that a listing costs no more than it gives.
        match self
            .read(grant, |namespace| namespace.first_expired())
            .await?
        {
            Some(_) => self.write(grant, list).await,
            None => self.read(grant, list).await,
        }
    }

    async fn increment(&self, grant: &KvGrant, key: &str, amount: i64) -> Result<i64, StoreError> {
        let key = key.to_owned();
        self.write(grant, move |namespace| {
            namespace.increment(&key, amount, None)
        })
        .await
    }

    async fn set_expiring(
        &self,
        grant: &KvGrant,
        key: &str,
        value: &[u8],
        ttl: Duration,
    ) -> Result<(), StoreError> {
        self.replace(grant, key, Some(value), Some(ttl))
            .await
            .map(drop)
    }

    async fn increment_expiring(
        &self,
        grant: &KvGrant,
        key: &str,
        amount: i64,
        ttl: Duration,
    ) -> Result<i64, StoreError> {
        let key = key.to_owned();
        self.write(grant, move |namespace| {
            namespace.increment(&key, amount, Some(ttl))
        })
        .await
    }

    async fn compare_and_set(
        &self,
        grant: &KvGrant,
        key: &str,
        expected: Option<&[u8]>,
        value: Option<&[u8]>,
        ttl: Option<Duration>,
    ) -> Result<bool, StoreError> {
        let (key, [expected, value]) = (
            key.to_owned(),
            [expected, value].map(|bytes| bytes.map(<[u8]>::to_vec)),
        );
        self.write(grant, move |namespace| {
            let matches = namespace.value(&key)? == expected;
            if matches {
                namespace.replace(&key, value.as_deref(), ttl)?;
            }
            Ok(matches)
        })
        .await
    }

    fn files(&self) -> Vec<PathBuf> {
        files_of(&self.path)
    }
}

impl fmt::Debug for SqliteStore {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("SqliteStore").field(&self.path).finish()
    }
}
