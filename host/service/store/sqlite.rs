//! The service's statements on a SQLite file.

use std::error::Error;
use std::fs::{File, TryLockError};
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};

use rusqlite::types::{Assign, ValueRef};
use rusqlite::{Connection, ToSql, params_from_iter};

use super::sql::{Fault, Row, Sql, Value, damaged};
use crate::kv::SqliteStore;
use crate::plumbing::database::{Database, DatabaseError, Schema, files_of};

const SCHEMA: Schema = Schema {
    // "AISV"
    application_id: 0x4149_5356,
    steps: &[include_str!("schema.sql")],
    mode: 0o600,
};
const LOCK_EXTENSION: &str = "lock";

pub struct Sqlite {
    pub database: Database,
    /// With no symlink in it, as SQLite names its own files.
    path: PathBuf,
    /// Locked while the service runs. Being alone lets it lease all of each account.
    _lock: File,
}

impl Sqlite {
    pub fn open(path: &Path) -> Result<Self, Fault> {
        // The rest of a URL may hold a password, and would make a strange name for a file.
        if let Some((scheme, _)) = path.to_string_lossy().split_once("://") {
            let message =
                format!("the store is a file or a postgres:// URL, not a {scheme}:// one");
            return Err(Fault::Unavailable(message));
        }
        Self::open_alone(path).map_err(|cause| {
            Fault::Unavailable(format!(
                "cannot use the store `{}`: {cause}",
                path.display()
            ))
        })
    }

    fn open_alone(path: &Path) -> Result<Self, Box<dyn Error>> {
        let database = Database::open(path, &SCHEMA)?;
        let path = path.canonicalize()?;
        let mut options = File::options();
        let lock = options
            .create(true)
            .append(true)
            .mode(SCHEMA.mode)
            .open(path.with_added_extension(LOCK_EXTENSION))?;
        match lock.try_lock() {
            Err(TryLockError::WouldBlock) => {
                Err("another service is using it; replicas need a postgres:// store".into())
            }
            Err(TryLockError::Error(cause)) => Err(cause.into()),
            Ok(()) => Ok(Self {
                database,
                path,
                _lock: lock,
            }),
        }
    }

    pub fn kv(&self) -> SqliteStore {
        SqliteStore::new(self.path.with_added_extension("kv"))
    }

    pub fn files(&self) -> Vec<PathBuf> {
        let mut files = files_of(&self.path);
        files.push(self.path.with_added_extension(LOCK_EXTENSION));
        files
    }
}

impl From<DatabaseError> for Fault {
    fn from(error: DatabaseError) -> Self {
        Self::unavailable(error)
    }
}

impl From<rusqlite::Error> for Fault {
    fn from(error: rusqlite::Error) -> Self {
        Self::unavailable(error)
    }
}

impl ToSql for Value {
    fn to_sql(&self, to: Assign) -> rusqlite::Result<()> {
        match self {
            Self::Integer(number) => number.to_sql(to),
            Self::Text(text) => text.to_sql(to),
            Self::Bytes(bytes) => bytes.to_sql(to),
        }
    }
}

fn convert(row: &rusqlite::Row) -> Result<Row, Fault> {
    let columns = (0..row.as_ref().column_count()).map(|index| match row.get_ref(index)? {
        ValueRef::Integer(number) => Ok(Value::Integer(number)),
        ValueRef::Text(_) => Ok(Value::Text(row.get(index)?)),
        ValueRef::Blob(bytes) => Ok(Value::Bytes(bytes.into())),
        ValueRef::Null | ValueRef::Real(_) => Err(damaged()),
    });
    columns.collect::<Result<_, _>>().map(Row::new)
}

impl Sql for &Connection {
    fn each(&mut self, statement: &str, sets: &[Vec<Value>]) -> Result<Vec<Vec<Row>>, Fault> {
        let mut statement = self.prepare_cached(statement)?;
        let run = |values| {
            statement
                .query_and_then(params_from_iter(values), convert)?
                .collect()
        };
        sets.iter().map(run).collect()
    }
}
