//! Opening, migrating and using a SQLite file, without stalling an executor.

use std::os::unix::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::{Duration, Instant};
use std::{fs, io, thread};

use rusqlite::{Connection, ErrorCode, OpenFlags, TransactionBehavior};
use tokio::sync::Mutex;

use crate::base::reactor;

/// How long another process may hold the file before a use of it fails.
const PATIENCE: Duration = Duration::from_secs(30);

/// One kind of database, through all its versions.
pub(crate) struct Schema {
    /// Tells this kind of file from others.
    pub application_id: i32,
    /// The SQL that leads to version 1, to version 2, and so on. A released step never changes.
    pub steps: &'static [&'static str],
    /// The permissions of a new file, before the umask. The files that SQLite adds take them too.
    pub mode: u32,
}

#[derive(Debug, thiserror::Error)]
pub(crate) enum DatabaseError {
    #[error(transparent)]
    Sqlite(#[from] rusqlite::Error),
    #[error(transparent)]
    Io(#[from] io::Error),
    #[cfg(feature = "events")]
    #[error("it holds nothing")]
    Blank,
    #[error("it is another program's database")]
    Foreign,
    #[error("it has schema version {found}, and this release knows only version {known}")]
    Version { found: i64, known: usize },
    #[error("the write was given up before it began")]
    Abandoned,
}

/// A database that many tasks and processes can share. Clones use the same connections.
///
/// Tasks wait for a connection in turn and hold no thread meanwhile. Reads have one of their own,
/// so that they do not wait for a commit to reach the disk.
#[derive(Clone, Debug)]
pub(crate) struct Database {
    writer: Arc<Mutex<Connection>>,
    reader: Arc<Mutex<Connection>>,
}

impl Database {
    /// Opens `path`, making it and its directory if they are missing, and migrates it. This blocks.
    pub fn open(path: &Path, schema: &Schema) -> Result<Self, DatabaseError> {
        fs::create_dir_all(path.parent().unwrap_or(path))?;
        let mut new = fs::File::options();
        match new
            .write(true)
            .create_new(true)
            .mode(schema.mode)
            .open(path)
        {
            Err(cause) if cause.kind() != io::ErrorKind::AlreadyExists => return Err(cause.into()),
            created => drop(created),
        }
        let access = OpenFlags::SQLITE_OPEN_READ_WRITE | OpenFlags::SQLITE_OPEN_CREATE;
        let mut writer = connect(path, access)?;
        if schema.version_of(&writer)? == 0 {
            use_write_ahead_log(&writer)?;
        }
        schema.migrate(&mut writer)?;
        // Not opened read-only: whichever connection closes last has to fold the log into the file.
        let reader = connect(path, access)?;
        Ok(Self {
            writer: Arc::new(writer.into()),
            reader: Arc::new(reader.into()),
        })
    }

    /// Opens a file of the current version, and changes nothing in it. This blocks.
    #[cfg(feature = "events")]
    pub fn open_read_only(path: &Path, schema: &Schema) -> Result<Self, DatabaseError> {
        let connection = connect(path, OpenFlags::SQLITE_OPEN_READ_ONLY)?;
        match schema.version_of(&connection)? {
            0 => Err(DatabaseError::Blank),
            version if version < schema.steps.len() => Err(schema.unknown(version as i64)),
            _ => Ok(Self::on_one(connection)),
        }
    }

    #[cfg(any(feature = "events", feature = "agents"))]
    pub fn in_memory(schema: &Schema) -> Result<Self, DatabaseError> {
        let mut connection = Connection::open_in_memory()?;
        schema.migrate(&mut connection)?;
        Ok(Self::on_one(connection))
    }

    #[cfg(any(feature = "events", feature = "agents"))]
    fn on_one(connection: Connection) -> Self {
        let writer = Arc::new(Mutex::new(connection));
        Self {
            reader: Arc::clone(&writer),
            writer,
        }
    }

    /// Runs queries. Each sees every write that has returned.
    pub async fn read<T: Send + 'static, E: From<DatabaseError> + Send + 'static>(
        &self,
        work: impl FnOnce(&Connection) -> Result<T, E> + Send + 'static,
    ) -> Result<T, E> {
        let connection = Arc::clone(&self.reader).lock_owned().await;
        let done = reactor::off_executor(move || work(&connection));
        done.await.map_err(DatabaseError::Io)?
    }

    /// Runs `work` as the only writer. It is on the disk once this returns, and undone if it fails.
    ///
    /// If the future is dropped while another process holds the file, `work` is never begun.
    pub async fn write<T: Send + 'static, E: From<DatabaseError> + Send + 'static>(
        &self,
        work: impl FnOnce(&Connection) -> Result<T, E> + Send + 'static,
    ) -> Result<T, E> {
        let mut connection = Arc::clone(&self.writer).lock_owned().await;
        let caller = Arc::new(());
        let waiting = Arc::downgrade(&caller);
        let done = reactor::off_executor(move || {
            let change = connection
                .transaction_with_behavior(TransactionBehavior::Immediate)
                .map_err(DatabaseError::Sqlite)?;
            waiting.upgrade().ok_or(DatabaseError::Abandoned)?;
            let answer = work(&change)?;
            change.commit().map_err(DatabaseError::Sqlite)?;
            Ok(answer)
        });
        done.await.map_err(DatabaseError::Io)?
    }
}

/// The database at `path`, and the files that SQLite keeps beside it.
pub(crate) fn files_of(path: &Path) -> Vec<PathBuf> {
    let with_suffix = |suffix| {
        let mut name = path.as_os_str().to_owned();
        name.push(suffix);
        name.into()
    };
    ["", "-wal", "-shm", "-journal"].map(with_suffix).into()
}

fn connect(path: &Path, access: OpenFlags) -> Result<Connection, DatabaseError> {
    // As an absolute path, no name has a special meaning to SQLite.
    let path = std::path::absolute(path)?;
    let connection = Connection::open_with_flags(path, access | OpenFlags::SQLITE_OPEN_NO_MUTEX)?;
    connection.busy_timeout(PATIENCE)?;
    connection.pragma_update(None, "synchronous", "FULL")?;
    connection.pragma_update(None, "foreign_keys", true)?;
    Ok(connection)
}

/// SQLite does not wait for the lock that this needs, and processes that start together all want it.
fn use_write_ahead_log(connection: &Connection) -> rusqlite::Result<()> {
    use ErrorCode::{DatabaseBusy, FileLockingProtocolFailed};
    let began = Instant::now();
    loop {
        let set = connection.pragma_update(None, "journal_mode", "WAL");
        let code = set
            .as_ref()
            .err()
            .and_then(|cause| cause.sqlite_error_code());
        if !matches!(code, Some(DatabaseBusy | FileLockingProtocolFailed))
            || began.elapsed() > PATIENCE
        {
            return set;
        }
        // Uneven, so that two waiters do not keep colliding.
        thread::sleep(Duration::from_millis(rand::random_range(1..=5)));
    }
}

impl Schema {
    /// 0 for a blank database. Fails for one of another kind, or from a later release.
    fn version_of(&self, connection: &Connection) -> Result<usize, DatabaseError> {
        let query = "SELECT application_id, user_version, (SELECT count(*) FROM sqlite_schema)
                     FROM pragma_application_id, pragma_user_version";
        let marks: (i32, i64, i64) = connection.query_row(query, [], |row| row.try_into())?;
        match marks {
            (0, 0, 0) => Ok(0),
            (0, 0, _) => Err(DatabaseError::Foreign),
            (id, version, _) if id == self.application_id => usize::try_from(version)
                .ok()
                .filter(|version| (1..=self.steps.len()).contains(version))
                .ok_or(self.unknown(version)),
            _ => Err(DatabaseError::Foreign),
        }
    }

    fn unknown(&self, found: i64) -> DatabaseError {
        let known = self.steps.len();
        DatabaseError::Version { found, known }
    }

    fn migrate(&self, connection: &mut Connection) -> Result<(), DatabaseError> {
        if self.version_of(connection)? == self.steps.len() {
            return Ok(());
        }
        let change = connection.transaction_with_behavior(TransactionBehavior::Immediate)?;
        // Asked again under the lock, because another process may have been first.
        for step in &self.steps[self.version_of(&change)?..] {
            change.execute_batch(step)?;
        }
        change.pragma_update(None, "application_id", self.application_id)?;
        change.pragma_update(None, "user_version", self.steps.len() as i64)?;
        Ok(change.commit()?)
    }
}
