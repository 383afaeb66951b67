//! What a tenant has used, for its invoice.

use std::collections::BTreeMap;

use axum::Json;
use axum::http::Method;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{Time, is_name, operation};
use crate::service::http::{Api, Context, Refusal};
use crate::service::store::{LOAD, Tally, UNFINISHED, UsageKey, UsageRange};

const PAGE_ENTRIES: usize = 10_000;

pub fn add(api: &mut Api) {
    let summary = "Calls, outcomes and fuel, by hour and plugin";
    api.of_tenant(operation("get_usage", Method::GET, "/usage", summary), read);
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct UsageQuery {
    /// Counts the hours that begin at this time or later.
    #[schemars(extend("format" = "date-time"))]
    from: Option<String>,
    /// Counts the hours that begin before this time.
    #[schemars(extend("format" = "date-time"))]
    to: Option<String>,
    /// The `next` of the page before.
    #[schemars(pattern("^[0-9]{1,18}:([A-Za-z0-9][A-Za-z0-9_-]{0,63})?$"))]
    page: Option<String>,
}

#[derive(Serialize, JsonSchema)]
struct UsageReport {
    /// In the whole period, on every page.
    calls: u64,
    /// In the whole period, on every page.
    fuel: u64,
    /// Oldest first.
    hours: Vec<PluginHour>,
    /// Set if there are more.
    next: Option<String>,
}

/// One plugin in one hour.
#[derive(Serialize, JsonSchema)]
struct PluginHour {
    /// When the hour began.
    hour: Time,
    /// Null for scripts that were run once.
    plugin: Option<String>,
    calls: u64,
    /// The calls by how they ended.
    outcomes: BTreeMap<String, u64>,
    /// Versions that were tried, by being stored or rolled back to.
    loads: u64,
    /// Of the calls and the loads.
    fuel: u64,
}

impl PluginHour {
    /// Adds up entries that are all of one hour and plugin.
    fn sum(entries: &[(UsageKey, Tally)]) -> Option<Self> {
        let (first, _) = entries.first()?;
        let mut sum = Self {
            hour: Time::from_unix(first.hour),
            plugin: Some(first.plugin.clone()).filter(|name| !name.is_empty()),
            calls: 0,
            outcomes: BTreeMap::new(),
            loads: 0,
            fuel: 0,
        };
        for (key, tally) in entries {
            sum.fuel += tally.fuel;
            match key.entry.as_str() {
                UNFINISHED => {}
                LOAD => sum.loads += tally.count,
                outcome => {
                    sum.calls += tally.count;
                    sum.outcomes.insert(outcome.into(), tally.count);
                }
            }
        }
        Some(sum)
    }
}

fn unix_seconds(field: &str, time: Option<String>) -> Result<Option<u64>, Refusal> {
    let parse = |time: String| match time.parse::<jiff::Timestamp>() {
        Ok(time) => Ok(time.as_second().try_into().unwrap_or(0)),
        Err(_) => Err(Refusal::invalid(format!(
            "`{field}` is not a time such as 2026-01-31T00:00:00Z"
        ))),
    };
    time.map(parse).transpose()
}

fn page_start(page: &str) -> Option<(u64, String)> {
    let (hour, plugin) = page.split_once(':')?;
    let is_plugin = plugin.is_empty() || is_name(plugin);
    is_plugin.then_some((hour.parse().ok()?, plugin.into()))
}

async fn read(context: Context, query: UsageQuery) -> Result<Json<UsageReport>, Refusal> {
    let (from, to) = (
        unix_seconds("from", query.from)?,
        unix_seconds("to", query.to)?,
    );
    let range = UsageRange {
        tenant: context.tenant.name.clone(),
        hours: from.unwrap_or(0)..to.unwrap_or(u64::MAX),
    };
    let start = page_start(query.page.as_deref().unwrap_or("0:"));
    let start = start.ok_or_else(|| Refusal::invalid("`page` is not the `next` of a page"))?;
    let store = &context.state.store;
    context.state.settle().await?;
    let entries = store
        .usage(range.clone(), start, PAGE_ENTRIES as u64)
        .await?;
    let mut groups = entries.chunk_by(|(a, _), (b, _)| (a.hour, &a.plugin) == (b.hour, &b.plugin));
    // A full page may have cut its last group short, so the next page starts with that.
    let cut = (entries.len() == PAGE_ENTRIES)
        .then(|| groups.next_back()?.first())
        .flatten();
    let total = store.usage_total(range).await?;
    Ok(Json(UsageReport {
        calls: total.count,
        fuel: total.fuel,
        next: cut.map(|(key, _)| format!("{}:{}", key.hour, key.plugin)),
        hours: groups.filter_map(PluginHour::sum).collect(),
    }))
}
