//! The SQLite store's tables, and what can be done to one namespace of them.

use std::time::{Duration, SystemTime};

use rusqlite::{Connection, OptionalExtension, params};

use super::StoreError;
use crate::policy::KvGrant;
use crate::store::database::{DatabaseError, Schema};

pub(super) const SCHEMA: Schema = Schema {
    application_id: i32::from_be_bytes(*b"AIKV"),
    steps: &[
        "CREATE TABLE entries (
        namespace TEXT NOT NULL, key TEXT NOT NULL, value BLOB NOT NULL,
        PRIMARY KEY (namespace, key)
    ) STRICT;
    CREATE TABLE namespaces (namespace TEXT PRIMARY KEY, bytes INTEGER NOT NULL) STRICT;",
        // Not a column of `entries`, which SQLite could reach only by reading past each value.
        "CREATE TABLE expiries (
        namespace TEXT NOT NULL, key TEXT NOT NULL, unix_ms INTEGER NOT NULL,
        PRIMARY KEY (namespace, key)
    ) STRICT, WITHOUT ROWID;
    CREATE INDEX expiries_by_time ON expiries (namespace, unix_ms);",
    ],
    mode: 0o600,
};

#[derive(Debug, thiserror::Error)]
pub(super) enum Trouble {
    #[error(transparent)]
    Sqlite(#[from] rusqlite::Error),
    #[error(transparent)]
    Database(#[from] DatabaseError),
    /// Always found before anything is changed.
    #[error(transparent)]
    Refused(#[from] StoreError),
}

/// A namespace at one moment. Each change must follow [`remove_expired`](Self::remove_expired).
pub(super) struct Namespace<'a> {
    connection: &'a Connection,
    name: &'a str,
    quota: Option<u64>,
    now_ms: i64,
}

fn milliseconds(duration: Duration) -> i64 {
    duration.as_millis().try_into().unwrap_or(i64::MAX)
}

impl<'a> Namespace<'a> {
    pub fn new(connection: &'a Connection, grant: &'a KvGrant) -> Self {
        Self {
            connection,
            name: &grant.namespace,
            quota: grant.quota,
            now_ms: milliseconds(SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default()),
        }
    }

    pub fn value(&self, key: &str) -> Result<Option<Vec<u8>>, Trouble> {
        let mut query = self.connection.prepare_cached(
            "SELECT value FROM entries WHERE namespace = ?1 AND key = ?2 AND NOT EXISTS
             (SELECT 1 FROM expiries WHERE namespace = ?1 AND key = ?2 AND unix_ms <= ?3)",
        )?;
        Ok(query
            .query_row(params![self.name, key, self.now_ms], |row| row.get(0))
            .optional()?)
    }

    /// Expired keys are among them, until they are removed.
    pub fn keys(&self, prefix: &str, after: &str, most: usize) -> Result<Vec<String>, Trouble> {
        let mut query = self.connection.prepare_cached(
            "SELECT key FROM entries WHERE namespace = ? AND key >= ? AND key != ? ORDER BY key",
        )?;
        let keys = query
            .query_map([self.name, prefix.max(after), after], |row| {
                row.get::<_, String>(0)
            })?
            .take_while(|key| key.as_ref().map_or(true, |key| key.starts_with(prefix)))
            .take(most);
        Ok(keys.collect::<Result<_, _>>()?)
    }

    pub fn first_expired(&self) -> Result<Option<String>, Trouble> {
        let mut query = self.connection.prepare_cached(
            "SELECT key FROM expiries WHERE namespace = ? AND unix_ms <= ? ORDER BY unix_ms LIMIT 1",
        )?;
        Ok(query
            .query_row(params![self.name, self.now_ms], |row| row.get(0))
            .optional()?)
    }

    /// Each key is removed once, and the write that made it has paid for that.
    pub fn remove_expired(&self) -> Result<(), Trouble> {
        while let Some(key) = self.first_expired()? {
            self.replace(&key, None, None)?;
        }
        Ok(())
    }

    /// Sets or removes an entry and its expiry. Says whether the key was there.
    pub fn replace(
        &self,
        key: &str,
        value: Option<&[u8]>,
        ttl: Option<Duration>,
    ) -> Result<bool, Trouble> {
        let was_there = self.replace_value(key, value)?;
        match value.and(ttl) {
            Some(ttl) => self
                .connection
                .prepare_cached("INSERT OR REPLACE INTO expiries VALUES (?, ?, ?)")?
                .execute(params![
                    self.name,
                    key,
                    self.now_ms.saturating_add(milliseconds(ttl))
                ])?,
            None => self
                .connection
                .prepare_cached("DELETE FROM expiries WHERE namespace = ? AND key = ?")?
                .execute([self.name, key])?,
        };
        Ok(was_there)
    }

    /// Only a new key gets `ttl`.
    pub fn increment(&self, key: &str, amount: i64, ttl: Option<Duration>) -> Result<i64, Trouble> {
        let Some(bytes) = self.value(key)? else {
            self.replace(key, Some(amount.to_string().as_bytes()), ttl)?;
            return Ok(amount);
        };
        let current: Option<i64> = str::from_utf8(&bytes)
            .ok()
            .and_then(|text| text.parse().ok());
        let current = current.ok_or(StoreError::NotAnInteger)?;
        let sum = current.checked_add(amount).ok_or(StoreError::Overflow)?;
        self.replace_value(key, Some(sum.to_string().as_bytes()))?;
        Ok(sum)
    }

    fn replace_value(&self, key: &str, value: Option<&[u8]>) -> Result<bool, Trouble> {
        let old: Option<i64> = self
            .connection
            .prepare_cached("SELECT length(value) FROM entries WHERE namespace = ? AND key = ?")?
            .query_row([self.name, key], |row| row.get(0))
            .optional()?;
        let size = |length: Option<i64>| length.map_or(0, |length| length + key.len() as i64);
        self.grow(size(value.map(|value| value.len() as i64)) - size(old))?;
        match value {
            Some(value) => self
                .connection
                .prepare_cached("INSERT OR REPLACE INTO entries VALUES (?, ?, ?)")?
                .execute(params![self.name, key, value])?,
            None => self
                .connection
                .prepare_cached("DELETE FROM entries WHERE namespace = ? AND key = ?")?
                .execute([self.name, key])?,
        };
        Ok(old.is_some())
    }

    /// Keeps the namespace's total.
    fn grow(&self, bytes: i64) -> Result<(), Trouble> {
        if bytes == 0 {
            return Ok(());
        }
        let before: Option<i64> = self
            .connection
            .prepare_cached("SELECT bytes FROM namespaces WHERE namespace = ?")?
            .query_row([self.name], |row| row.get(0))
            .optional()?;
        let total = before.unwrap_or(0).saturating_add(bytes);
        // A namespace whose quota was lowered can still shrink.
        if let Some(quota) = self
            .quota
            .filter(|&quota| bytes > 0 && total as u64 > quota)
        {
            return Err(StoreError::Quota(quota).into());
        }
        self.connection
            .prepare_cached("INSERT OR REPLACE INTO namespaces VALUES (?, ?)")?
            .execute(params![self.name, total])?;
        Ok(())
    }
}
