//! Plugins, and the versions of each.

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::changes::announce;
use super::sql::{Fault, Row, Sql, damaged, values};
use super::{Store, now};

/// What a plugin remembers between calls.
#[derive(Clone, Copy, Default, PartialEq, Eq, Deserialize, Serialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Lifetime {
    /// Each call starts from the state just after loading. Calls run in parallel.
    #[default]
    Isolated,
    /// Calls take turns on one state, which belongs to one replica and ends when it is evicted.
    Stateful,
}

impl Lifetime {
    fn stored(self) -> &'static str {
        match self {
            Self::Isolated => "isolated",
            Self::Stateful => "stateful",
        }
    }

    fn read(row: &mut Row) -> Result<Self, Fault> {
        let text = row.text()?;
        let mut all = [Self::Isolated, Self::Stateful].into_iter();
        all.find(|lifetime| lifetime.stored() == text)
            .ok_or_else(damaged)
    }
}

/// What one version is made of.
#[derive(Clone)]
pub struct Source {
    pub files: BTreeMap<String, String>,
    pub lifetime: Lifetime,
}

impl Source {
    pub fn bytes(&self) -> u64 {
        let sizes = self
            .files
            .iter()
            .map(|(name, text)| name.len() + text.len());
        sizes.sum::<usize>() as u64
    }
}

/// The version that serves.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Current {
    pub version: u64,
    /// Tells this switch from every other, which a version's number does not after a deletion.
    pub revision: u64,
}

pub struct VersionSummary {
    pub version: u64,
    pub created: u64,
    pub bytes: u64,
    pub lifetime: Lifetime,
}

impl VersionSummary {
    fn read(row: &mut Row) -> Result<Self, Fault> {
        Ok(Self {
            version: row.number()?,
            created: row.number()?,
            bytes: row.number()?,
            lifetime: Lifetime::read(row)?,
        })
    }
}

/// One plugin of one tenant.
#[derive(Clone, PartialEq, Eq, Hash)]
pub struct PluginKey {
    pub tenant: String,
    pub name: String,
}

fn read_source(row: &mut Row) -> Result<Source, Fault> {
    Ok(Source {
        lifetime: Lifetime::read(row)?,
        files: serde_json::from_slice(&row.bytes()?).map_err(|_| damaged())?,
    })
}

fn read_current(row: &mut Row) -> Result<Current, Fault> {
    Ok(Current {
        version: row.number()?,
        revision: row.number()?,
    })
}

fn switch(sql: &mut dyn Sql, key: &PluginKey, to: Current) -> Result<Current, Fault> {
    sql.rows(
        "INSERT INTO airsl_plugins VALUES (?1, ?2, ?3, ?4)
         ON CONFLICT (tenant, name) DO UPDATE SET version = ?3, revision = ?4",
        values![&key.tenant, &key.name, to.version, to.revision],
    )?;
    Ok(to)
}

fn encode(source: &Source) -> Result<Vec<u8>, Fault> {
    serde_json::to_vec(&source.files).map_err(Fault::unavailable)
}

/// A plugin that is there already always has room.
fn check_room(sql: &mut dyn Sql, key: &PluginKey, most_plugins: u64) -> Result<(), Fault> {
    let find = "SELECT version FROM airsl_plugins WHERE tenant = ?1 AND name = ?2";
    let is_new = sql.row(find, values![&key.tenant, &key.name])?.is_none();
    let count = "SELECT count(*) FROM airsl_plugins WHERE tenant = ?1";
    match is_new && sql.number(count, values![&key.tenant])? >= Some(most_plugins) {
        true => Err(Fault::TooManyPlugins(most_plugins)),
        false => Ok(()),
    }
}

impl Store {
    /// Fails as [`add_version`](Self::add_version) would now, if the tenant has too many plugins.
    pub async fn check_room(&self, key: PluginKey, most_plugins: u64) -> Result<(), Fault> {
        self.read(move |sql| check_room(sql, &key, most_plugins))
            .await
    }

    /// Adds a version and switches to it.
    ///
    /// `kept_versions` stay: this one, then the one that it replaces, then the newest.
    pub async fn add_version(
        &self,
        key: PluginKey,
        source: Source,
        most_plugins: u64,
        kept_versions: u64,
    ) -> Result<Current, Fault> {
        self.write(move |sql| {
            let PluginKey { tenant, name } = &key;
            let revision = announce(sql, tenant)?;
            let latest = sql.number(
                "SELECT version FROM airsl_versions WHERE tenant = ?1 AND name = ?2
                 ORDER BY version DESC LIMIT 1",
                values![tenant, name],
            )?;
            check_room(sql, &key, most_plugins)?;
            let version = latest.unwrap_or(0) + 1;
            let serving = "SELECT version FROM airsl_plugins WHERE tenant = ?1 AND name = ?2";
            let replaced = sql.number(serving, values![tenant, name])?.unwrap_or(0);
            let (bytes, lifetime) = (source.bytes(), source.lifetime.stored());
            let files = encode(&source)?;
            sql.rows(
                "INSERT INTO airsl_versions VALUES (?1, ?2, ?3, ?4, ?5, ?6, ?7, ?8)",
                values![
                    tenant,
                    name,
                    version,
                    now(),
                    bytes,
                    lifetime,
                    files,
                    replaced
                ],
            )?;
            sql.rows(
                "DELETE FROM airsl_versions WHERE tenant = ?1 AND name = ?2 AND version NOT IN (
                     SELECT version FROM airsl_versions WHERE tenant = ?1 AND name = ?2
                     ORDER BY version IN (?3, ?4) DESC, version DESC LIMIT ?5)",
                values![tenant, name, version, replaced, kept_versions],
            )?;
            switch(sql, &key, Current { version, revision })
        })
        .await
    }

    /// Switches to a stored version, unless it has ceased to be `source` since that was loaded.
    pub async fn switch_version(
        &self,
        key: PluginKey,
        version: u64,
        source: Source,
    ) -> Result<Option<Current>, Fault> {
        self.write(move |sql| {
            let revision = announce(sql, &key.tenant)?;
            let lifetime = source.lifetime.stored();
            let same = sql.row(
                "SELECT version FROM airsl_versions
                 WHERE tenant = ?1 AND name = ?2 AND version = ?3 AND lifetime = ?4 AND files = ?5",
                values![&key.tenant, &key.name, version, lifetime, encode(&source)?],
            )?;
            same.map(|_| switch(sql, &key, Current { version, revision }))
                .transpose()
        })
        .await
    }

    /// Removes every version, and says whether there was one.
    pub async fn delete_plugin(&self, key: PluginKey) -> Result<bool, Fault> {
        self.write(move |sql| {
            announce(sql, &key.tenant)?;
            sql.rows(
                "DELETE FROM airsl_versions WHERE tenant = ?1 AND name = ?2",
                values![&key.tenant, &key.name],
            )?;
            let removed = sql.row(
                "DELETE FROM airsl_plugins WHERE tenant = ?1 AND name = ?2 RETURNING version",
                values![&key.tenant, &key.name],
            )?;
            Ok(removed.is_some())
        })
        .await
    }

    pub async fn current(&self, key: PluginKey) -> Result<Option<Current>, Fault> {
        self.read(move |sql| {
            let row = sql.row(
                "SELECT version, revision FROM airsl_plugins WHERE tenant = ?1 AND name = ?2",
                values![&key.tenant, &key.name],
            )?;
            row.map(|mut row| read_current(&mut row)).transpose()
        })
        .await
    }

    /// The version that the serving one replaced, or 0. `None` if there is no such plugin.
    pub async fn replaced(&self, key: PluginKey) -> Result<Option<u64>, Fault> {
        self.read(move |sql| {
            sql.number(
                "SELECT replaced FROM airsl_plugins JOIN airsl_versions USING (tenant, name, version)
                 WHERE tenant = ?1 AND name = ?2",
                values![&key.tenant, &key.name],
            )
        })
        .await
    }

    pub async fn current_source(&self, key: PluginKey) -> Result<Option<(Current, Source)>, Fault> {
        self.read(move |sql| {
            let row = sql.row(
                "SELECT version, revision, lifetime, files
                 FROM airsl_plugins JOIN airsl_versions USING (tenant, name, version)
                 WHERE tenant = ?1 AND name = ?2",
                values![&key.tenant, &key.name],
            )?;
            row.map(|mut row| Ok((read_current(&mut row)?, read_source(&mut row)?)))
                .transpose()
        })
        .await
    }

    pub async fn source(&self, key: PluginKey, version: u64) -> Result<Option<Source>, Fault> {
        self.read(move |sql| {
            let row = sql.row(
                "SELECT lifetime, files FROM airsl_versions
                 WHERE tenant = ?1 AND name = ?2 AND version = ?3",
                values![&key.tenant, &key.name, version],
            )?;
            row.map(|mut row| read_source(&mut row)).transpose()
        })
        .await
    }

    /// The kept versions, newest first.
    pub async fn versions(&self, key: PluginKey) -> Result<Vec<VersionSummary>, Fault> {
        self.read(move |sql| {
            let rows = sql.rows(
                "SELECT version, created, bytes, lifetime FROM airsl_versions
                 WHERE tenant = ?1 AND name = ?2 ORDER BY version DESC",
                values![&key.tenant, &key.name],
            )?;
            let rows = rows.into_iter();
            rows.map(|mut row| VersionSummary::read(&mut row)).collect()
        })
        .await
    }

    /// The first `most` plugins whose names follow `after`, each with the version that serves.
    pub async fn plugins(
        &self,
        tenant: String,
        after: String,
        most: u64,
    ) -> Result<Vec<(String, VersionSummary)>, Fault> {
        self.read(move |sql| {
            let rows = sql.rows(
                "SELECT name, version, created, bytes, lifetime
                 FROM airsl_plugins JOIN airsl_versions USING (tenant, name, version)
                 WHERE tenant = ?1 AND name > ?2 ORDER BY name LIMIT ?3",
                values![&tenant, &after, most],
            )?;
            let rows = rows.into_iter();
            rows.map(|mut row| Ok((row.text()?, VersionSummary::read(&mut row)?)))
                .collect()
        })
        .await
    }
}
