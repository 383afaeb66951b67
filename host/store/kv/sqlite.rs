//! The store that lives in a SQLite file.

use std::collections::BTreeMap;
use std::fmt;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, Weak};

use async_trait::async_trait;
use rusqlite::{Connection, OptionalExtension, params};
use tokio::sync::OnceCell;

use super::{Store, StoreError};
use crate::base::paths::resolve_root;
use crate::base::{lock, reactor};
use crate::policy::KvGrant;
use crate::store::database::{Database, DatabaseError, Schema};

const SCHEMA: Schema = Schema {
    application_id: i32::from_be_bytes(*b"AIKV"),
    steps: &["
    CREATE TABLE entries (
        namespace TEXT NOT NULL, key TEXT NOT NULL, value BLOB NOT NULL,
        PRIMARY KEY (namespace, key)
    ) STRICT;
    CREATE TABLE namespaces (namespace TEXT PRIMARY KEY, bytes INTEGER NOT NULL) STRICT;"],
    mode: 0o600,
};

/// A [`Store`] in one file, which any number of engines and processes can share.
///
/// The file is opened on first use, and created private to its owner if it is missing.
#[derive(Clone)]
pub struct SqliteStore {
    path: PathBuf,
    database: Arc<OnceCell<Database>>,
}

#[derive(Debug, thiserror::Error)]
enum Trouble {
    #[error(transparent)]
    Sqlite(#[from] rusqlite::Error),
    #[error(transparent)]
    Database(#[from] DatabaseError),
    #[error(transparent)]
    Refused(#[from] StoreError),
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
        work: impl FnOnce(&Connection) -> Result<T, Trouble> + Send + 'static,
    ) -> Result<T, StoreError> {
        let done = async { self.database().await?.read(work).await };
        done.await.map_err(|trouble| self.explain(trouble))
    }

    async fn write<T: Send + 'static>(
        &self,
        work: impl FnOnce(&Connection) -> Result<T, Trouble> + Send + 'static,
    ) -> Result<T, StoreError> {
        let done = async { self.database().await?.write(work).await };
        done.await.map_err(|trouble| self.explain(trouble))
    }

    fn explain(&self, trouble: Trouble) -> StoreError {
        let path = self.path.display();
        match trouble {
            Trouble::Refused(refusal) => refusal,
            cause => StoreError::Unavailable(format!("cannot use the store `{path}`: {cause}")),
        }
    }
}

fn value(connection: &Connection, grant: &KvGrant, key: &str) -> Result<Option<Vec<u8>>, Trouble> {
    let mut query =
        connection.prepare_cached("SELECT value FROM entries WHERE namespace = ? AND key = ?")?;
    Ok(query
        .query_row([&grant.namespace, key], |row| row.get(0))
        .optional()?)
}

/// Sets or removes an entry, and keeps the namespace's total. Says whether the key was there.
fn replace(
    connection: &Connection,
    grant: &KvGrant,
    key: &str,
    value: Option<&[u8]>,
) -> Result<bool, Trouble> {
    let namespace = grant.namespace.as_str();
    let old: Option<i64> = connection
        .prepare_cached("SELECT length(value) FROM entries WHERE namespace = ? AND key = ?")?
        .query_row([namespace, key], |row| row.get(0))
        .optional()?;
    let size = |length: Option<i64>| length.map_or(0, |length| length + key.len() as i64);
    let growth = size(value.map(|value| value.len() as i64)) - size(old);
    if growth != 0 {
        let total: i64 = connection
            .prepare_cached(
                "INSERT INTO namespaces VALUES (?1, ?2)
                 ON CONFLICT DO UPDATE SET bytes = bytes + ?2 RETURNING bytes",
            )?
            .query_row(params![namespace, growth], |row| row.get(0))?;
        // A namespace whose quota was lowered can still shrink.
        if let Some(quota) = grant
            .quota
            .filter(|&quota| growth > 0 && total as u64 > quota)
        {
            return Err(StoreError::Quota(quota).into());
        }
    }
    match value {
        Some(value) => connection
            .prepare_cached("INSERT OR REPLACE INTO entries VALUES (?, ?, ?)")?
            .execute(params![namespace, key, value])?,
        None => connection
            .prepare_cached("DELETE FROM entries WHERE namespace = ? AND key = ?")?
            .execute([namespace, key])?,
    };
    Ok(old.is_some())
}

#[async_trait]
impl Store for SqliteStore {
    async fn get(&self, grant: &KvGrant, key: &str) -> Result<Option<Vec<u8>>, StoreError> {
        let (grant, key) = (grant.clone(), key.to_owned());
        self.read(move |connection| value(connection, &grant, &key))
            .await
    }

    async fn set(&self, grant: &KvGrant, key: &str, value: &[u8]) -> Result<(), StoreError> {
        let (grant, key, value) = (grant.clone(), key.to_owned(), value.to_vec());
        self.write(move |connection| replace(connection, &grant, &key, Some(&value)).map(drop))
            .await
    }

    async fn delete(&self, grant: &KvGrant, key: &str) -> Result<bool, StoreError> {
        let (grant, key) = (grant.clone(), key.to_owned());
        self.write(move |connection| replace(connection, &grant, &key, None))
            .await
    }

    async fn keys(
        &self,
        grant: &KvGrant,
        prefix: &str,
        after: &str,
        most: usize,
    ) -> Result<Vec<String>, StoreError> {
        let [namespace, prefix, after] = [&grant.namespace, prefix, after].map(str::to_owned);
        self.read(move |connection| {
            let mut query = connection.prepare_cached(
                "SELECT key FROM entries WHERE namespace = ? AND key >= ? AND key != ? ORDER BY key",
            )?;
            let keys = query
                .query_map([&namespace, (&prefix).max(&after), &after], |row| row.get::<_, String>(0))?
                .take_while(|key| key.as_ref().map_or(true, |key| key.starts_with(&prefix)))
                .take(most);
            Ok(keys.collect::<Result<_, _>>()?)
        })
        .await
    }

    async fn increment(&self, grant: &KvGrant, key: &str, amount: i64) -> Result<i64, StoreError> {
        let (grant, key) = (grant.clone(), key.to_owned());
        self.write(move |connection| {
            let current = match value(connection, &grant, &key)? {
                Some(bytes) => str::from_utf8(&bytes)
                    .ok()
                    .and_then(|text| text.parse().ok()),
                None => Some(0_i64),
            };
            let current = current.ok_or(StoreError::NotAnInteger)?;
            let sum = current.checked_add(amount).ok_or(StoreError::Overflow)?;
            replace(connection, &grant, &key, Some(sum.to_string().as_bytes()))?;
            Ok(sum)
        })
        .await
    }

    fn files(&self) -> Vec<PathBuf> {
        let sibling = |suffix| {
            let mut name = self.path.clone().into_os_string();
            name.push(suffix);
            name.into()
        };
        ["", "-wal", "-shm", "-journal"].map(sibling).into()
    }
}

impl fmt::Debug for SqliteStore {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("SqliteStore").field(&self.path).finish()
    }
}
