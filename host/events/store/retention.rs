//! Removing the oldest events, once nothing more can come of them.

use std::time::Duration;

use serde::Serialize;

use super::backend::Spent;
use super::{Store, Table, concurrently};
use crate::CancelToken;
use crate::events::bus::names_capability;
use crate::events::{DeadLetter, Record, Result, block_on, milliseconds, now};

const PAGE: usize = 512;

/// How much of the log to keep. An event goes if any one bound calls for it. Default: no bounds.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[must_use]
pub struct Retention {
    age: Option<Duration>,
    events: Option<u64>,
    bytes: Option<u64>,
}

impl Retention {
    /// Removes events that are older than this. A delayed event ages from when it was due.
    pub fn max_age(self, age: Option<Duration>) -> Self {
        Self { age, ..self }
    }

    /// Removes the oldest events while there are more than this many.
    pub fn max_events(self, events: Option<u64>) -> Self {
        Self { events, ..self }
    }

    /// Removes the oldest events while the events and their runs take more bytes than this.
    pub fn max_bytes(self, bytes: Option<u64>) -> Self {
        Self { bytes, ..self }
    }

    fn is_expired(&self, time: u64) -> bool {
        self.age
            .is_some_and(|age| now().saturating_sub(time) >= milliseconds(age))
    }
}

/// What [`Store::prune`] did.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct Pruned {
    /// How many events it removed.
    pub events: u64,
    /// How many recovered dead letters went with them.
    pub dead_letters: u64,
    /// How many events were past a bound, but are unfinished or belong to an open dead letter.
    pub kept: u64,
}

/// What an event still means to the bus.
enum Standing {
    Needed,
    /// It can go once the dead letter of the event with this id has.
    ReplayOf(String),
    Spent(Vec<Table>),
}

impl Store {
    /// Removes the events that are past `retention`, oldest first, with their runs.
    ///
    /// It keeps every unfinished event, and every open dead letter with its event and replays.
    /// Sequences are never used again, but the id of a removed event can be.
    pub fn prune(&self, retention: Retention) -> Result<Pruned> {
        block_on(self.prune_until(retention, &CancelToken::new()))
    }

    pub(in crate::events) async fn prune_until(
        &self,
        retention: Retention,
        stop: &CancelToken,
    ) -> Result<Pruned> {
        let backend = self.writable()?;
        let (mut pruned, mut from) = (Pruned::default(), 1);
        let mut extra_events = match retention.events {
            Some(most) => backend.length().await?.saturating_sub(most),
            None => 0,
        };
        let mut extra_bytes = match retention.bytes {
            Some(most) => backend.bytes().await?.saturating_sub(most),
            None => 0,
        };
        let mut is_done = false;
        while !is_done && !stop.is_cancelled() {
            let records = self.records(from, PAGE).await?;
            let Some(last) = records.last() else { break };
            from = last.sequence + 1;
            let standings = records.iter().map(|record| self.standing(record));
            let standings = concurrently(standings.collect()).await?;
            let mut spent: Vec<Spent> = Vec::new();
            for (record, standing) in records.into_iter().zip(standings) {
                let metadata = &record.event.metadata;
                let is_extra = extra_events > 0 || extra_bytes > 0;
                is_done = !is_extra && !retention.is_expired(metadata.created_at);
                if is_done {
                    break;
                }
                if !is_extra
                    && !metadata
                        .not_before
                        .is_none_or(|due| retention.is_expired(due))
                {
                    continue;
                }
                let goes = |id: &str| spent.iter().any(|gone| gone.record.event.event_id == id);
                let tables = match standing {
                    Standing::Spent(tables) => tables,
                    Standing::ReplayOf(id) if goes(&id) => self.tables_of(&record).await?,
                    _ => {
                        pruned.kept += 1;
                        continue;
                    }
                };
                extra_events = extra_events.saturating_sub(1);
                extra_bytes = extra_bytes.saturating_sub(backend.bytes_of(&record)?);
                pruned.events += 1;
                pruned.dead_letters += u64::from(tables.contains(&Table::Letters));
                spent.push(Spent { record, tables });
            }
            if !spent.is_empty() {
                backend.remove(spent).await?;
            }
        }
        Ok(pruned)
    }

    async fn standing(&self, record: &Record) -> Result<Standing> {
        if !record.is_settled() {
            return Ok(Standing::Needed);
        }
        let (event, mut tables) = (&record.event, self.tables_of(record).await?);
        if record.runs.iter().any(names_capability) && !tables.contains(&Table::Invocations) {
            return Ok(Standing::Needed);
        }
        if let Some(id) = event
            .metadata
            .causation_id
            .as_ref()
            .filter(|_| event.is_replay)
            && self.backend.get(Table::Letters, id).await?.is_some()
        {
            return Ok(Standing::ReplayOf(id.clone()));
        }
        let letter: Option<DeadLetter> = self.get(Table::Letters, &event.event_id).await?;
        if let Some(letter) = letter {
            let replays = self.replays(&letter).await?;
            if self.recovery(&letter, &replays).await?.is_none() {
                return Ok(Standing::Needed);
            }
            tables.insert(0, Table::Letters);
        }
        Ok(Standing::Spent(tables))
    }

    /// The tables, besides the letters, that have an entry under the event's id.
    async fn tables_of(&self, record: &Record) -> Result<Vec<Table>> {
        let mut tables = Vec::new();
        for table in [Table::Invocations, Table::Cancellations] {
            let entry = self.backend.get(table, &record.event.event_id).await?;
            tables.extend(entry.map(|_| table));
        }
        Ok(tables)
    }
}
