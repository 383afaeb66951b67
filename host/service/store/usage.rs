//! Counts and fuel, by tenant, hour and plugin.

use std::collections::BTreeMap;
use std::ops::Range;

use super::Store;
use super::sql::{Fault, Sql, damaged, values};

/// The entry of a version that was stored or rolled back to.
pub const LOAD: &str = "load";
/// The entry of fuel that was billed while its call still ran.
pub const UNFINISHED: &str = "";

#[derive(PartialEq, Eq, PartialOrd, Ord)]
pub struct UsageKey {
    pub tenant: String,
    /// When it began, in Unix seconds.
    pub hour: u64,
    /// Empty for `/run`.
    pub plugin: String,
    /// A call's outcome, [`LOAD`] or [`UNFINISHED`].
    pub entry: String,
}

#[derive(Clone, Copy, Default)]
pub struct Tally {
    pub count: u64,
    pub fuel: u64,
}

#[derive(Clone)]
pub struct UsageRange {
    pub tenant: String,
    pub hours: Range<u64>,
}

pub(super) fn add(sql: &mut dyn Sql, usage: &BTreeMap<UsageKey, Tally>) -> Result<(), Fault> {
    let rows: Vec<_> = usage
        .iter()
        .map(|(key, tally)| {
            values![
                &key.tenant,
                key.hour,
                &key.plugin,
                &key.entry,
                tally.count,
                tally.fuel
            ]
        })
        .collect();
    sql.each(
        "INSERT INTO airsl_usage VALUES (?1, ?2, ?3, ?4, ?5, ?6)
         ON CONFLICT (tenant, hour, plugin, entry)
         DO UPDATE SET count = airsl_usage.count + ?5, fuel = airsl_usage.fuel + ?6",
        &rows,
    )?;
    Ok(())
}

impl Store {
    /// The first `most` entries in `range`, from an hour and a plugin on.
    pub async fn usage(
        &self,
        range: UsageRange,
        start: (u64, String),
        most: u64,
    ) -> Result<Vec<(UsageKey, Tally)>, Fault> {
        self.read(move |sql| {
            let UsageRange { tenant, hours } = &range;
            let rows = sql.rows(
                "SELECT hour, plugin, entry, count, fuel FROM airsl_usage
                 WHERE tenant = ?1 AND hour >= ?2 AND hour < ?3 AND (hour, plugin) >= (?4, ?5)
                 ORDER BY hour, plugin, entry LIMIT ?6",
                values![tenant, hours.start, hours.end, start.0, &start.1, most],
            )?;
            let entries = rows.into_iter().map(|mut row| {
                let key = UsageKey {
                    tenant: tenant.clone(),
                    hour: row.number()?,
                    plugin: row.text()?,
                    entry: row.text()?,
                };
                let (count, fuel) = (row.number()?, row.number()?);
                Ok((key, Tally { count, fuel }))
            });
            entries.collect()
        })
        .await
    }

    /// The calls in `range`, and all of its fuel.
    pub async fn usage_total(&self, range: UsageRange) -> Result<Tally, Fault> {
        self.read(move |sql| {
            let row = sql.row(
                "SELECT CAST(coalesce(sum(CASE WHEN entry = ?4 THEN 0 ELSE count END), 0) AS BIGINT),
                        CAST(coalesce(sum(fuel), 0) AS BIGINT)
                 FROM airsl_usage WHERE tenant = ?1 AND hour >= ?2 AND hour < ?3",
                values![&range.tenant, range.hours.start, range.hours.end, LOAD],
            )?;
            let mut row = row.ok_or_else(damaged)?;
            let (count, fuel) = (row.number()?, row.number()?);
            Ok(Tally { count, fuel })
        })
        .await
    }
}
