//! Connections to PostgreSQL, for the service's tables and for the key-value store.

mod encryption;
mod kv;

use std::error::Error;
use std::time::Duration;

use deadpool_postgres::{Manager, Object};
use tokio::sync::OnceCell;
use tokio_postgres::config::SslMode;
use tokio_postgres::types::ToSql;
use tokio_postgres::{Config, NoTls, Row};

use self::encryption::Encryption;
pub use self::kv::PostgresStore;

/// Holds the password, if the URL has none.
pub const PASSWORD_VARIABLE: &str = "PGPASSWORD";
const CONNECTIONS: usize = 8;
/// How long the server has to take a connection, or to answer.
const PATIENCE: Duration = Duration::from_secs(10);
/// A replica that freezes in a transaction must not hold its locks for ever.
const BEGIN: &str = "BEGIN ISOLATION LEVEL READ COMMITTED;
                     SET LOCAL idle_in_transaction_session_timeout = '5s'";
/// "airsl". Whoever holds this advisory lock may create tables.
const SCHEMA_LOCK: i64 = 0x61_6972_736c;

/// Why the database could not be used. It never holds the URL, which may hold a password.
#[derive(Debug, thiserror::Error)]
#[error("cannot use the PostgreSQL database: {0}")]
pub struct Trouble(String);

impl Trouble {
    fn caused_by(error: &(dyn Error + 'static)) -> Self {
        // The outer errors say little more than "db error".
        let causes = std::iter::successors(Some(error), |&cause| cause.source());
        Self(causes.last().map(ToString::to_string).unwrap_or_default())
    }
}

impl From<tokio_postgres::Error> for Trouble {
    fn from(error: tokio_postgres::Error) -> Self {
        Self::caused_by(&error)
    }
}

async fn in_time<T, E: Error + 'static>(
    work: impl Future<Output = Result<T, E>>,
) -> Result<T, Trouble> {
    match tokio::time::timeout(PATIENCE, work).await {
        Ok(result) => result.map_err(|cause| Trouble::caused_by(&cause)),
        Err(_) => Err(Trouble(format!("no answer in {} s", PATIENCE.as_secs()))),
    }
}

/// A set of tables. Its version is the number of steps that have been run.
pub struct Schema {
    pub name: &'static str,
    pub steps: &'static [&'static str],
}

pub struct Pool {
    connections: deadpool_postgres::Pool,
    schema: Schema,
    migrated: OnceCell<()>,
}

impl Pool {
    /// Connects on first use.
    pub fn new(url: &str, schema: Schema) -> Result<Self, Trouble> {
        let (_, rest) = url.split_once("://").unwrap_or_default();
        let mut config: Config = format!("postgres://{rest}").parse()?;
        if let (None, Ok(password)) = (config.get_password(), std::env::var(PASSWORD_VARIABLE)) {
            config.password(password);
        }
        let manager = match config.get_ssl_mode() {
            SslMode::Require => {
                let encryption = Encryption::new().map_err(|cause| Trouble::caused_by(&cause))?;
                Manager::new(config, encryption)
            }
            _ => Manager::new(config, NoTls),
        };
        let connections = deadpool_postgres::Pool::builder(manager)
            .max_size(CONNECTIONS)
            .build();
        Ok(Self {
            connections: connections.map_err(|cause| Trouble::caused_by(&cause))?,
            schema,
            migrated: OnceCell::new(),
        })
    }

    pub async fn session(&self) -> Result<Session, Trouble> {
        self.migrated.get_or_try_init(|| self.migrate()).await?;
        self.connect().await
    }

    async fn connect(&self) -> Result<Session, Trouble> {
        Ok(Session {
            client: Some(in_time(self.connections.get()).await?),
            in_transaction: false,
            in_doubt: false,
        })
    }

    async fn migrate(&self) -> Result<(), Trouble> {
        let Schema { name, steps } = self.schema;
        let mut session = self.connect().await?;
        session.begin().await?;
        let prepare = format!(
            "SELECT pg_advisory_xact_lock({SCHEMA_LOCK});
             CREATE TABLE IF NOT EXISTS airsl_schemas (name TEXT PRIMARY KEY, version BIGINT NOT NULL)"
        );
        session.batch(&prepare).await?;
        let found = "SELECT version FROM airsl_schemas WHERE name = $1";
        let version: i64 = match session.query(found, &[&name]).await?.first() {
            Some(row) => row.try_get(0)?,
            None => 0,
        };
        let known = steps.len() as i64;
        let missing = steps.get(version as usize..).ok_or_else(|| {
            Trouble(format!(
                "its {name} tables have version {version}, and this release knows only up to {known}"
            ))
        })?;
        for step in missing {
            session.batch(step).await?;
        }
        if !missing.is_empty() {
            let note = "INSERT INTO airsl_schemas VALUES ($1, $2)
                        ON CONFLICT (name) DO UPDATE SET version = $2";
            session.query(note, &[&name, &known]).await?;
        }
        session.end(Ok(())).await
    }
}

/// One connection. If it is dropped in the middle of something it is closed, which rolls that back.
pub struct Session {
    client: Option<Object>,
    in_transaction: bool,
    /// Whether an exchange was begun that did not succeed.
    in_doubt: bool,
}

impl Session {
    fn open(&mut self) -> Result<(&Object, &mut bool), Trouble> {
        match &self.client {
            Some(client) if !self.in_doubt => {
                self.in_doubt = true;
                Ok((client, &mut self.in_doubt))
            }
            _ => Err(Trouble("the connection is broken".into())),
        }
    }

    pub async fn exchange<'a, T, F>(
        &'a mut self,
        work: impl FnOnce(&'a Object) -> F,
    ) -> Result<T, Trouble>
    where
        F: Future<Output = Result<T, tokio_postgres::Error>>,
    {
        let (client, in_doubt) = self.open()?;
        let answer = in_time(work(client)).await?;
        *in_doubt = false;
        Ok(answer)
    }

    pub async fn query(
        &mut self,
        statement: &str,
        parameters: &[&(dyn ToSql + Sync)],
    ) -> Result<Vec<Row>, Trouble> {
        self.exchange(|client| async move {
            let statement = client.prepare_cached(statement).await?;
            client.query(&statement, parameters).await
        })
        .await
    }

    async fn batch(&mut self, statements: &str) -> Result<(), Trouble> {
        self.exchange(|client| client.batch_execute(statements))
            .await
    }

    pub async fn begin(&mut self) -> Result<(), Trouble> {
        self.in_transaction = true;
        self.batch(BEGIN).await
    }

    /// Commits if `result` is a success, and otherwise rolls back.
    pub async fn end<T, E: From<Trouble>>(&mut self, result: Result<T, E>) -> Result<T, E> {
        let ended = self
            .batch(if result.is_ok() { "COMMIT" } else { "ROLLBACK" })
            .await;
        self.in_transaction = ended.is_err();
        result.and_then(|answer| Ok(ended.map(|()| answer)?))
    }
}

impl Drop for Session {
    fn drop(&mut self) {
        if self.in_transaction || self.in_doubt {
            drop(self.client.take().map(Object::take));
        }
    }
}
