//! Dead letters, and replaying them.

use serde::Serialize;

use super::backend::typed_edit;
use super::{Routing, Store, Table};
use crate::events::{
    DeadLetter, ErrorKind, Event, Receipt, Record, RecordStatus, Result, RunStatus, block_on, now,
};

/// Why a dead letter was left alone.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Skip {
    /// Its back-off has not passed.
    RedriveNotDue,
    /// Its event is not in the log.
    EventLogMissing,
    /// Its event has been handled after all.
    AlreadyAcked,
    /// A replay of it was handled.
    AlreadyDispatched,
    /// Its last replay has not ended.
    ReplayInFlight,
    /// Its last replay failed.
    ReplayFailed,
}

fn replay_id(letter: &DeadLetter, number: u32) -> String {
    format!("{}:replay-{number}", letter.event.event_id)
}

impl Store {
    /// Keeps a dead letter. If its event has one already, that gains this one's agents.
    pub fn add_dead_letter(&self, letter: DeadLetter) -> Result<()> {
        letter.event.validate()?;
        block_on(self.add_letters(&[letter]))
    }

    /// The dead letter of one event.
    pub fn dead_letter(&self, event_id: &str) -> Result<Option<DeadLetter>> {
        block_on(self.get(Table::Letters, event_id))
    }

    /// Every dead letter, oldest event first.
    pub fn dead_letters(&self) -> Result<Vec<DeadLetter>> {
        let mut letters: Vec<DeadLetter> = block_on(self.list(Table::Letters))?;
        letters.sort_by_cached_key(|DeadLetter { event, .. }| {
            (event.metadata.created_at, event.event_id.clone())
        });
        Ok(letters)
    }

    /// Whether a dead letter's event, or any replay of it, has been handled by all of its agents.
    pub fn is_recovered(&self, letter: &DeadLetter) -> Result<bool> {
        block_on(async {
            let replays = self.replays(letter).await?;
            Ok(self.recovery(letter, &replays).await?.is_some())
        })
    }

    /// Publishes a dead letter's event again, as `<id>:replay-<n>`. The letter stays.
    pub fn redrive(&self, event_id: &str) -> Result<Receipt> {
        loop {
            let letter = self.dead_letter(event_id)?.ok_or_else(|| {
                ErrorKind::NotFound.because(format!("there is no dead letter for `{event_id}`"))
            })?;
            if let Some((sequence, event)) = block_on(self.replay(&letter, Routing::ByWorker))? {
                return Ok(event.receipt(sequence));
            }
        }
    }

    /// [Redrives](Self::redrive) a letter unless it is [recovered](Self::is_recovered) or its last
    /// replay has not ended. Of several callers at once, one publishes.
    pub fn redrive_if_needed(&self, letter: &DeadLetter) -> Result<Result<Receipt, Skip>> {
        block_on(async {
            let replays = self.replays(letter).await?;
            if let Some(skip) = self.recovery(letter, &replays).await? {
                return Ok(Err(skip));
            }
            if replays.first().is_some_and(|last| !last.is_settled()) {
                return Ok(Err(Skip::ReplayInFlight));
            }
            let published = self.replay(letter, Routing::ByWorker).await?;
            Ok(published
                .map(|(sequence, event)| event.receipt(sequence))
                .ok_or(Skip::ReplayInFlight))
        })
    }

    /// [Redrives](Self::redrive) every dead letter, [recovered](Self::is_recovered) or not.
    pub fn redrive_all(&self) -> Result<Vec<Receipt>> {
        let letters = self.dead_letters()?.into_iter();
        letters
            .map(|letter| self.redrive(&letter.event.event_id))
            .collect()
    }

    pub(super) async fn add_letters(&self, letters: &[DeadLetter]) -> Result<()> {
        if letters.is_empty() {
            return Ok(());
        }
        let edits = letters.iter().cloned().map(|new| {
            let key = new.event.event_id.clone();
            let merge = move |old: Option<DeadLetter>| {
                let mut letter = old.unwrap_or_else(|| new.clone());
                letter.agents.extend_from_slice(&new.agents);
                letter.agents.sort();
                letter.agents.dedup();
                Some(letter)
            };
            (key, typed_edit(merge))
        });
        self.writable()?.edit(Table::Letters, edits.collect()).await
    }

    /// A letter's replays, newest first. Anyone can publish an event with the id of one.
    async fn replays(&self, letter: &DeadLetter) -> Result<Vec<Record>> {
        let mut replays = Vec::new();
        for number in (1..=letter.replay_count).rev() {
            match self.try_find(&replay_id(letter, number)).await? {
                Some(record) if record.event.is_replay => replays.push(record),
                Some(_) => {}
                None => break,
            }
        }
        Ok(replays)
    }

    /// How a letter was recovered, if it was.
    async fn recovery(&self, letter: &DeadLetter, replays: &[Record]) -> Result<Option<Skip>> {
        if replays.iter().any(Record::is_handled) {
            return Ok(Some(Skip::AlreadyDispatched));
        }
        let record = self.try_find(&letter.event.event_id).await?;
        Ok(record
            .filter(Record::is_handled)
            .map(|_| Skip::AlreadyAcked))
    }

    /// Whether an event, or any delivery of it, was cancelled. A retry tick must not undo that.
    pub(in crate::events) async fn is_cancelled(&self, event_id: &str) -> Result<bool> {
        let order: Option<String> = self.get(Table::Cancellations, event_id).await?;
        if order.is_some() {
            return Ok(true);
        }
        let record = self.try_find(event_id).await?;
        let mut runs = record.iter().flat_map(|record| &record.runs);
        Ok(runs.any(|run| run.status == RunStatus::Cancelled))
    }

    /// One letter's part of a retry tick: its replay, or why there is none.
    pub(in crate::events) async fn retry(
        &self,
        letter: &DeadLetter,
        routing: Routing,
    ) -> Result<Result<(u64, Event), Skip>> {
        let due = letter.redriven_at.unwrap_or(0);
        if letter.next_attempt_after_ms > now().saturating_sub(due) {
            return Ok(Err(Skip::RedriveNotDue));
        }
        match self.try_find(&letter.event.event_id).await? {
            None => return Ok(Err(Skip::EventLogMissing)),
            Some(record) if record.status == RecordStatus::Acked => {
                return Ok(Err(Skip::AlreadyAcked));
            }
            Some(_) => {}
        }
        if let Some(last) = self.replays(letter).await?.first() {
            return Ok(Err(if last.is_handled() {
                Skip::AlreadyDispatched
            } else if last.is_settled() {
                Skip::ReplayFailed
            } else {
                Skip::ReplayInFlight
            }));
        }
        Ok(self
            .replay(letter, routing)
            .await?
            .ok_or(Skip::ReplayInFlight))
    }

    /// Publishes the next replay, or gives `None` if someone else just has.
    ///
    /// The log's refusal of a repeated id decides a race, and the count follows the log.
    async fn replay(&self, letter: &DeadLetter, routing: Routing) -> Result<Option<(u64, Event)>> {
        let original = &letter.event;
        let mut event = original
            .child(&original.topic)
            .with_target(original.target.clone());
        event.payload.clone_from(&original.payload);
        event.is_replay = true;
        // Only the log keeps the depth, without which a replay would get round its limit.
        if let Some((_, logged)) = self.backend.find(&original.event_id).await? {
            event.depth = logged.depth;
        }
        let mut number = letter.replay_count;
        let sequence = loop {
            number = number.checked_add(1).ok_or_else(|| {
                ErrorKind::Conflict
                    .because(format!("`{}` has no replay number left", original.event_id))
            })?;
            event.event_id = replay_id(letter, number);
            let mut sequences = self
                .writable()?
                .append(vec![event.clone()], routing)
                .await?;
            if let Some(sequence) = sequences.pop().flatten() {
                break Some(sequence);
            }
            // A number whose id an unrelated event holds is passed over.
            let holder = self.backend.find(&event.event_id).await?;
            if holder.is_none_or(|(_, holder)| holder.is_replay) {
                break None;
            }
        };
        let count = move |letter: Option<DeadLetter>| {
            let mut letter = letter?;
            if letter.replay_count < number {
                letter.replay_count = number;
                letter.redriven_at = Some(now());
                letter.next_attempt_after_ms = letter.retry_delay_ms.saturating_mul(number.into());
            }
            Some(letter)
        };
        self.edit(Table::Letters, &original.event_id, count).await?;
        Ok(sequence.map(|sequence| (sequence, event)))
    }
}
