//! The key-value store that lives in PostgreSQL.

use std::fmt;
use std::time::Duration;

use async_trait::async_trait;
use tokio_postgres::Row;

use super::{Pool, Schema, Session, Trouble};
use crate::kv::{Store, StoreError};
use crate::service::turns::Turns;
use crate::{Error, KvGrant};

/// Keys are bytes, which sort as the trait asks and may hold a NUL. An index entry is limited to
/// about 2,700 bytes, so a key is found by its hash and sorted by its beginning.
const SCHEMA: Schema = Schema {
    name: "kv",
    steps: &[
        "
        CREATE TABLE airsl_kv_namespaces (
            id BIGINT GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
            hash BYTEA NOT NULL UNIQUE, namespace BYTEA NOT NULL, bytes BIGINT NOT NULL
        );
        CREATE TABLE airsl_kv (
            namespace BIGINT NOT NULL, hash BYTEA NOT NULL,
            key BYTEA NOT NULL, value BYTEA NOT NULL, expires TIMESTAMPTZ,
            PRIMARY KEY (namespace, hash)
        );
        CREATE INDEX airsl_kv_by_key ON airsl_kv (namespace, substring(key FOR 2000));
        CREATE INDEX airsl_kv_by_expiry ON airsl_kv (namespace, expires) WHERE expires IS NOT NULL",
    ],
};
/// How many expired keys each write removes in passing.
const RECLAIMED_IN_PASSING: i64 = 16;

/// A [`Store`] in a PostgreSQL database, which any number of machines can share.
///
/// It connects on first use, and creates its tables if they are missing. An engine can use it on any
/// executor; to call its methods yourself, be inside a tokio runtime.
pub struct PostgresStore {
    pool: Pool,
    /// A namespace's writers take turns in the database too, but there each would hold a connection.
    writers: Turns,
}

impl From<Trouble> for StoreError {
    fn from(trouble: Trouble) -> Self {
        Self::Unavailable(trouble.to_string())
    }
}

fn column<T: for<'a> tokio_postgres::types::FromSql<'a>>(
    row: &Row,
    index: usize,
) -> Result<T, Trouble> {
    Ok(row.try_get(index)?)
}

/// What a write makes of a key.
enum Change {
    Nothing,
    Remove,
    /// A value, and how long it lasts.
    Set(Vec<u8>, Option<Duration>),
    /// A value that keeps the expiry of the one before it.
    Replace(Vec<u8>),
}

impl PostgresStore {
    /// Whether `text` is meant as the address of a PostgreSQL database, and not as a file's name.
    pub fn is_url(text: &str) -> bool {
        let scheme = text.split_once("://").map_or("", |(scheme, _)| scheme);
        ["postgres", "postgresql"]
            .iter()
            .any(|known| scheme.eq_ignore_ascii_case(known))
    }

    /// The store at `postgres://USER:PASSWORD@HOST:PORT/DATABASE`.
    ///
    /// `PGPASSWORD` supplies a missing password. With `?sslmode=require` the connection is encrypted,
    /// and the server's certificate is checked against the system's authorities.
    pub fn new(url: &str) -> Result<Self, Error> {
        Ok(Self {
            pool: Pool::new(url, SCHEMA).map_err(|cause| Error::Config(cause.to_string()))?,
            writers: Turns::default(),
        })
    }

    /// Shows `decide` the key's value, and makes the change that it asks for, as one step.
    async fn update<T: Send>(
        &self,
        grant: &KvGrant,
        key: &str,
        decide: impl FnOnce(Option<&[u8]>) -> Result<(Change, T), StoreError> + Send,
    ) -> Result<T, StoreError> {
        let _turn = self.writers.take(&grant.namespace).await;
        let mut session = self.pool.session().await?;
        session.begin().await?;
        let result = async {
            let mut namespace = Namespace::lock(&mut session, grant).await?;
            let old = namespace.live_value(key.as_bytes()).await?;
            let (change, answer) = decide(old.as_deref())?;
            let old_length = old.map(|old| old.len());
            namespace.apply(key.as_bytes(), old_length, change).await?;
            namespace.finish(grant.quota).await?;
            Ok(answer)
        }
        .await;
        session.end(result).await
    }

    async fn add(
        &self,
        grant: &KvGrant,
        key: &str,
        amount: i64,
        ttl: Option<Duration>,
    ) -> Result<i64, StoreError> {
        self.update(grant, key, |old| {
            let Some(old) = old else {
                return Ok((Change::Set(amount.to_string().into(), ttl), amount));
            };
            let old = str::from_utf8(old).ok().and_then(|text| text.parse().ok());
            let old: i64 = old.ok_or(StoreError::NotAnInteger)?;
            let sum = old.checked_add(amount).ok_or(StoreError::Overflow)?;
            Ok((Change::Replace(sum.to_string().into()), sum))
        })
        .await
    }
}

/// A namespace that this transaction alone may change.
struct Namespace<'a> {
    session: &'a mut Session,
    id: i64,
    /// Of keys and values, as the transaction has left them so far.
    bytes: i64,
    has_grown: bool,
}

impl<'a> Namespace<'a> {
    async fn lock(session: &'a mut Session, grant: &KvGrant) -> Result<Self, Trouble> {
        let lock =
            "INSERT INTO airsl_kv_namespaces (hash, namespace, bytes) VALUES (sha256($1), $1, 0)
                    ON CONFLICT (hash) DO UPDATE SET bytes = airsl_kv_namespaces.bytes
                    RETURNING id, bytes";
        let rows = session.query(lock, &[&grant.namespace.as_bytes()]).await?;
        let row = rows
            .first()
            .ok_or(Trouble("no namespace was made".into()))?;
        Ok(Self {
            id: column(row, 0)?,
            bytes: column(row, 1)?,
            session,
            has_grown: false,
        })
    }

    /// The value of `key`, which is removed first if it has expired.
    async fn live_value(&mut self, key: &[u8]) -> Result<Option<Vec<u8>>, Trouble> {
        let find = "SELECT value, coalesce(expires <= clock_timestamp(), false) FROM airsl_kv
                    WHERE namespace = $1 AND hash = sha256($2)";
        let Some(row) = self.session.query(find, &[&self.id, &key]).await?.pop() else {
            return Ok(None);
        };
        let value: Vec<u8> = column(&row, 0)?;
        if column(&row, 1)? {
            self.apply(key, Some(value.len()), Change::Remove).await?;
            return Ok(None);
        }
        Ok(Some(value))
    }

    async fn apply(
        &mut self,
        key: &[u8],
        old_length: Option<usize>,
        change: Change,
    ) -> Result<(), Trouble> {
        let new_length = match &change {
            Change::Nothing => return Ok(()),
            Change::Remove => {
                let remove = "DELETE FROM airsl_kv WHERE namespace = $1 AND hash = sha256($2)";
                self.session.query(remove, &[&self.id, &key]).await?;
                None
            }
            Change::Set(value, ttl) => {
                let set = "INSERT INTO airsl_kv
                           VALUES ($1, sha256($2), $2, $3, clock_timestamp() + make_interval(secs => $4))
                           ON CONFLICT (namespace, hash)
                           DO UPDATE SET value = excluded.value, expires = excluded.expires";
                let seconds = ttl.map(|ttl| ttl.as_secs_f64());
                self.session
                    .query(set, &[&self.id, &key, value, &seconds])
                    .await?;
                Some(value.len())
            }
            Change::Replace(value) => {
                let replace =
                    "UPDATE airsl_kv SET value = $3 WHERE namespace = $1 AND hash = sha256($2)";
                self.session
                    .query(replace, &[&self.id, &key, value])
                    .await?;
                Some(value.len())
            }
        };
        let size = |length: Option<usize>| length.map_or(0, |length| (length + key.len()) as i64);
        let growth = size(new_length) - size(old_length);
        self.bytes += growth;
        self.has_grown = growth > 0;
        Ok(())
    }

    async fn reclaim(&mut self, most: i64) -> Result<(), Trouble> {
        let reclaim = "WITH gone AS (
                           DELETE FROM airsl_kv WHERE namespace = $1 AND hash IN (
                               SELECT hash FROM airsl_kv
                               WHERE namespace = $1 AND expires <= statement_timestamp() LIMIT $2
                           ) RETURNING length(key) + length(value) AS bytes
                       ) SELECT coalesce(sum(bytes), 0) FROM gone";
        for row in self.session.query(reclaim, &[&self.id, &most]).await? {
            self.bytes -= column::<i64>(&row, 0)?;
        }
        Ok(())
    }

    async fn finish(mut self, quota: Option<u64>) -> Result<(), StoreError> {
        // A namespace whose quota was lowered can still shrink.
        let quota = quota.filter(|_| self.has_grown);
        let exceeded = |bytes: i64| quota.filter(|&quota| bytes.unsigned_abs() > quota);
        let most = exceeded(self.bytes).map_or(RECLAIMED_IN_PASSING, |_| i64::MAX);
        self.reclaim(most).await?;
        if let Some(quota) = exceeded(self.bytes) {
            return Err(StoreError::Quota(quota));
        }
        let total = "UPDATE airsl_kv_namespaces SET bytes = $2 WHERE id = $1";
        self.session.query(total, &[&self.id, &self.bytes]).await?;
        Ok(())
    }
}

#[async_trait]
impl Store for PostgresStore {
    async fn get(&self, grant: &KvGrant, key: &str) -> Result<Option<Vec<u8>>, StoreError> {
        let get = "SELECT value FROM airsl_kv
                   WHERE namespace = (SELECT id FROM airsl_kv_namespaces WHERE hash = sha256($1))
                   AND hash = sha256($2) AND (expires IS NULL OR expires > clock_timestamp())";
        let mut session = self.pool.session().await?;
        let rows = session
            .query(get, &[&grant.namespace.as_bytes(), &key.as_bytes()])
            .await?;
        Ok(rows.first().map(|row| column(row, 0)).transpose()?)
    }

    async fn set(&self, grant: &KvGrant, key: &str, value: &[u8]) -> Result<(), StoreError> {
        self.update(grant, key, |_| Ok((Change::Set(value.into(), None), ())))
            .await
    }

    async fn set_expiring(
        &self,
        grant: &KvGrant,
        key: &str,
        value: &[u8],
        ttl: Duration,
    ) -> Result<(), StoreError> {
        self.update(grant, key, |_| {
            Ok((Change::Set(value.into(), Some(ttl)), ()))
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
        self.update(grant, key, |old| {
            Ok(match value {
                _ if old != expected => (Change::Nothing, false),
                Some(value) => (Change::Set(value.into(), ttl), true),
                None => (Change::Remove, true),
            })
        })
        .await
    }

    async fn delete(&self, grant: &KvGrant, key: &str) -> Result<bool, StoreError> {
        self.update(grant, key, |old| Ok((Change::Remove, old.is_some())))
            .await
    }

    async fn keys(
        &self,
        grant: &KvGrant,
        prefix: &str,
        after: &str,
        most: usize,
    ) -> Result<Vec<String>, StoreError> {
        let keys = "SELECT key FROM airsl_kv
                    WHERE namespace = (SELECT id FROM airsl_kv_namespaces WHERE hash = sha256($1))
                    AND substring(key FOR 2000)
                        BETWEEN substring($2::bytea FOR 2000) AND substring($3::bytea FOR 2000)
                    AND key >= $2 AND key < $3 AND key != $4
                    AND (expires IS NULL OR expires > clock_timestamp())
                    ORDER BY substring(key FOR 2000), key LIMIT $5";
        // No UTF-8 text holds this byte, so it sorts after every key that has the prefix.
        let end = [prefix.as_bytes(), &[0xff]].concat();
        let (namespace, start) = (grant.namespace.as_bytes(), prefix.max(after).as_bytes());
        let most = i64::try_from(most).unwrap_or(i64::MAX);
        let mut session = self.pool.session().await?;
        let rows = session
            .query(keys, &[&namespace, &start, &end, &after.as_bytes(), &most])
            .await?;
        let key = |row| Ok(String::from_utf8_lossy(&column::<Vec<u8>>(row, 0)?).into());
        rows.iter().map(key).collect()
    }

    async fn increment(&self, grant: &KvGrant, key: &str, amount: i64) -> Result<i64, StoreError> {
        self.add(grant, key, amount, None).await
    }

    async fn increment_expiring(
        &self,
        grant: &KvGrant,
        key: &str,
        amount: i64,
        ttl: Duration,
    ) -> Result<i64, StoreError> {
        self.add(grant, key, amount, Some(ttl)).await
    }
}

impl fmt::Debug for PostgresStore {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("PostgresStore").finish_non_exhaustive()
    }
}
