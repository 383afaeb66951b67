//! What the service keeps for good, in SQLite or in PostgreSQL.

mod accounts;
mod changes;
mod plugins;
mod postgres;
mod sql;
mod sqlite;
mod tokens;
mod usage;

use std::ffi::OsStr;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::SystemTime;

pub use self::accounts::{Claim, Lease, Statement};
pub use self::plugins::{Current, Lifetime, PluginKey, Source, VersionSummary};
pub use self::sql::Fault;
use self::sql::{Sql, values};
use self::sqlite::Sqlite;
pub use self::tokens::{StoredToken, TokenHash};
pub use self::usage::{LOAD, Tally, UNFINISHED, UsageKey, UsageRange};
use super::postgres::{Pool, PostgresStore};
use crate::kv;

pub struct Store {
    backend: Backend,
    /// For the scripts' `kv` module. It has connections of its own, so scripts cannot hold up billing.
    pub kv: Arc<dyn kv::Store>,
}

enum Backend {
    Sqlite(Sqlite),
    Postgres(Pool),
}

/// In Unix seconds.
pub fn now() -> u64 {
    let since = SystemTime::UNIX_EPOCH.elapsed();
    since.unwrap_or_default().as_secs()
}

impl Store {
    /// Opens a file or connects to a URL, and creates the tables if they are missing.
    pub async fn open(location: &OsStr) -> Result<Self, Fault> {
        if let Some(url) = location.to_str().filter(|text| PostgresStore::is_url(text)) {
            let pool = Pool::new(url, postgres::SCHEMA)?;
            pool.session().await?;
            return Ok(Self {
                backend: Backend::Postgres(pool),
                kv: Arc::new(PostgresStore::new(url).map_err(Fault::unavailable)?),
            });
        }
        let sqlite = Sqlite::open(location.as_ref())?;
        let store = Self {
            kv: Arc::new(sqlite.kv()),
            backend: Backend::Sqlite(sqlite),
        };
        // No other service has this file, so whatever a replica left in it is from a crash.
        let forget = |sql: &mut dyn Sql| {
            sql.rows("DELETE FROM airsl_leases", values![])?;
            sql.rows("DELETE FROM airsl_replicas", values![])
        };
        store.write(forget).await?;
        Ok(store)
    }

    /// Whether other replicas may be using it.
    pub fn is_shared(&self) -> bool {
        matches!(self.backend, Backend::Postgres(_))
    }

    pub fn files(&self) -> Vec<PathBuf> {
        match &self.backend {
            Backend::Sqlite(sqlite) => [sqlite.files(), self.kv.files()].concat(),
            Backend::Postgres(_) => Vec::new(),
        }
    }

    async fn read<T: Send + 'static>(
        &self,
        work: impl FnOnce(&mut dyn Sql) -> Result<T, Fault> + Send + 'static,
    ) -> Result<T, Fault> {
        match &self.backend {
            Backend::Sqlite(sqlite) => sqlite.database.read(|mut sql| work(&mut sql)).await,
            Backend::Postgres(pool) => postgres::run(pool, false, work).await,
        }
    }

    /// Runs `work` in a transaction, which is durable once this returns and undone if `work` fails.
    async fn write<T: Send + 'static>(
        &self,
        work: impl FnOnce(&mut dyn Sql) -> Result<T, Fault> + Send + 'static,
    ) -> Result<T, Fault> {
        match &self.backend {
            Backend::Sqlite(sqlite) => sqlite.database.write(|mut sql| work(&mut sql)).await,
            Backend::Postgres(pool) => postgres::run(pool, true, work).await,
        }
    }
}
