//! The store that lives in a SQLite file.

use std::collections::BTreeMap;
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, Weak};
use std::time::{Duration, Instant};
use std::{fmt, fs, io};

use async_trait::async_trait;
use rusqlite::{Connection, ErrorCode, OpenFlags, OptionalExtension, TransactionBehavior, params};

use super::{Store, StoreError};
use crate::capabilities::files::resolve_root;
use crate::{KvGrant, lock, reactor};

/// "AIKV", which tells this file from another program's database.
const APPLICATION_ID: i32 = 0x4149_4b56;
const SCHEMA_VERSION: i32 = 1;
const SCHEMA: &str = "
    CREATE TABLE entries (
        namespace TEXT NOT NULL, key TEXT NOT NULL, value BLOB NOT NULL,
        PRIMARY KEY (namespace, key)
    ) STRICT;
    CREATE TABLE namespaces (namespace TEXT PRIMARY KEY, bytes INTEGER NOT NULL) STRICT;";
/// How long another process may hold the file before a call with no deadline gives up.
const PATIENCE: Duration = Duration::from_secs(30);

type Link = Mutex<Option<Connection>>;

/// A [`Store`] in one file, which any number of engines and processes can share.
///
/// The file is opened on first use, and created private to its owner if it is missing.
#[derive(Clone)]
pub struct SqliteStore {
    path: PathBuf,
    link: Arc<Link>,
}

#[derive(Debug, thiserror::Error)]
enum Trouble {
    #[error(transparent)]
    Sqlite(#[from] rusqlite::Error),
    #[error(transparent)]
    File(#[from] io::Error),
    #[error(transparent)]
    Refused(#[from] StoreError),
}

impl SqliteStore {
    /// The store in `file`.
    pub fn new(file: impl AsRef<Path>) -> Self {
        // One connection for each file, or a thousand plugins would hold three thousand descriptors.
        static LINKS: Mutex<BTreeMap<PathBuf, Weak<Link>>> = Mutex::new(BTreeMap::new());
        let path = resolve_root(file.as_ref()).unwrap_or_else(|| file.as_ref().into());
        let mut links = lock(&LINKS);
        let link = links.get(&path).and_then(Weak::upgrade).unwrap_or_else(|| {
            let link = Arc::default();
            links.retain(|_, link| link.strong_count() > 0);
            links.insert(path.clone(), Arc::downgrade(&link));
            link
        });
        Self { path, link }
    }

    /// Tries `work` until the file is free. SQLite itself never waits, so this can be dropped.
    async fn with<T>(
        &self,
        work: impl Fn(&mut Connection) -> Result<T, Trouble>,
    ) -> Result<T, StoreError> {
        let began = Instant::now();
        let unavailable = |cause: &dyn fmt::Display| {
            let path = self.path.display();
            StoreError::Unavailable(format!("cannot use the store `{path}`: {cause}"))
        };
        loop {
            match self.attempt(&work) {
                Ok(answer) => return Ok(answer),
                Err(Trouble::Refused(refusal)) => return Err(refusal),
                Err(Trouble::Sqlite(cause)) if is_busy(&cause) && began.elapsed() < PATIENCE => {}
                Err(cause) => return Err(unavailable(&cause)),
            }
            // Uneven, so that two waiters do not keep colliding.
            let pause = Duration::from_millis(rand::random_range(1..=5));
            reactor::within(async { tokio::time::sleep(pause).await })
                .await
                .map_err(|cause| unavailable(cause))?;
        }
    }

    fn attempt<T>(
        &self,
        work: impl Fn(&mut Connection) -> Result<T, Trouble>,
    ) -> Result<T, Trouble> {
        match &mut *lock(&self.link) {
            Some(connection) => work(connection),
            closed => work(closed.insert(connect(&self.path)?)),
        }
    }

    /// Runs `work` as the only writer. If it fails, nothing has changed.
    async fn write<T>(
        &self,
        work: impl Fn(&Connection) -> Result<T, Trouble>,
    ) -> Result<T, StoreError> {
        self.with(|connection| {
            let change = connection.transaction_with_behavior(TransactionBehavior::Immediate)?;
            let answer = work(&change)?;
            change.commit()?;
            Ok(answer)
        })
        .await
    }
}

fn is_busy(error: &rusqlite::Error) -> bool {
    use ErrorCode::{DatabaseBusy, FileLockingProtocolFailed};
    matches!(
        error.sqlite_error_code(),
        Some(DatabaseBusy | FileLockingProtocolFailed)
    )
}

fn connect(path: &Path) -> Result<Connection, Trouble> {
    fs::create_dir_all(path.parent().unwrap_or(path))?;
    // SQLite would let everyone read it. The files that it adds take this one's mode.
    match fs::File::options()
        .write(true)
        .create_new(true)
        .mode(0o600)
        .open(path)
    {
        Err(cause) if cause.kind() != io::ErrorKind::AlreadyExists => return Err(cause.into()),
        created => drop(created),
    }
    let flags = OpenFlags::SQLITE_OPEN_READ_WRITE | OpenFlags::SQLITE_OPEN_NO_MUTEX;
    let mut connection = Connection::open_with_flags(path, flags)?;
    connection.busy_timeout(Duration::ZERO)?;
    connection.pragma_update(None, "synchronous", "FULL")?;
    if is_blank(&connection)? {
        connection.pragma_update(None, "journal_mode", "WAL")?;
        let change = connection.transaction_with_behavior(TransactionBehavior::Immediate)?;
        // Another process may have been first.
        if is_blank(&change)? {
            change.execute_batch(SCHEMA)?;
            change.pragma_update(None, "application_id", APPLICATION_ID)?;
            change.pragma_update(None, "user_version", SCHEMA_VERSION)?;
        }
        change.commit()?;
    }
    Ok(connection)
}

/// Fails for a database that is neither blank nor one that this release understands.
fn is_blank(connection: &Connection) -> Result<bool, Trouble> {
    let query = "SELECT application_id, user_version, (SELECT count(*) FROM sqlite_schema)
                 FROM pragma_application_id, pragma_user_version";
    let marks: (i32, i32, i64) = connection.query_row(query, [], |row| row.try_into())?;
    let problem = match marks {
        (0, 0, 0) => return Ok(true),
        (APPLICATION_ID, SCHEMA_VERSION, _) => return Ok(false),
        (APPLICATION_ID, version, _) => format!(
            "it has schema version {version}, and this release knows only version {SCHEMA_VERSION}"
        ),
        _ => "it is another program's database".into(),
    };
    Err(io::Error::other(problem).into())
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
        self.with(|connection| value(connection, grant, key)).await
    }

    async fn set(&self, grant: &KvGrant, key: &str, value: &[u8]) -> Result<(), StoreError> {
        self.write(|connection| replace(connection, grant, key, Some(value)).map(drop))
            .await
    }

    async fn delete(&self, grant: &KvGrant, key: &str) -> Result<bool, StoreError> {
        self.write(|connection| replace(connection, grant, key, None))
            .await
    }

    async fn keys(
        &self,
        grant: &KvGrant,
        prefix: &str,
        after: &str,
        most: usize,
    ) -> Result<Vec<String>, StoreError> {
        self.with(|connection| {
            let mut query = connection.prepare_cached(
                "SELECT key FROM entries WHERE namespace = ? AND key >= ? AND key != ? ORDER BY key",
            )?;
            let keys = query
                .query_map([&grant.namespace, prefix.max(after), after], |row| row.get::<_, String>(0))?
                .take_while(|key| key.as_ref().map_or(true, |key| key.starts_with(prefix)))
                .take(most);
            Ok(keys.collect::<Result<_, _>>()?)
        })
        .await
    }

    async fn increment(&self, grant: &KvGrant, key: &str, amount: i64) -> Result<i64, StoreError> {
        self.write(|connection| {
            let current = match value(connection, grant, key)? {
                Some(bytes) => str::from_utf8(&bytes)
                    .ok()
                    .and_then(|text| text.parse().ok()),
                None => Some(0_i64),
            };
            let current = current.ok_or(StoreError::NotAnInteger)?;
            let sum = current.checked_add(amount).ok_or(StoreError::Overflow)?;
            replace(connection, grant, key, Some(sum.to_string().as_bytes()))?;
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
