//! Dead letters, and replaying them.

use std::collections::BTreeSet;

use serde::Serialize;

use super::backend::{Edit, typed_edit};
use super::{Routing, Store, Table, concurrently};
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
    /// Each agent that failed has used up its own `retry` attempts.
    RetriesUsedUp,
}

/// How many replays one write publishes.
const BATCH: usize = 256;

/// The event of a replay, after its sequence.
type Replay = (u64, Event);

fn has_cancelled_run(record: &Record) -> bool {
    let mut runs = record.runs.iter();
    runs.any(|run| run.status == RunStatus::Cancelled)
}

/// A tick would add to the attempts that those agents asked for, and run the others again.
fn has_used_up_retries(record: &Record) -> bool {
    let mut failed = record.runs.iter().filter(|run| !run.is_handled());
    record.status == RecordStatus::Failed && failed.all(|run| run.is_last_attempt)
}

/// Whether an event that has the id of a replay of `letter` is one.
///
/// Anyone can publish an event with such an id, and a replay can outlast a pruned event whose id
/// has been used again. `logged` is the sequence of the letter's event, if that is in the log.
fn is_replay_of(
    letter: &DeadLetter,
    logged: Option<u64>,
    (sequence, event): (u64, &Event),
) -> bool {
    let is_later = || event.metadata.created_at >= letter.event.metadata.created_at;
    event.is_replay && logged.map_or_else(is_later, |original| sequence > original)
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
            if let Some(skip) = self.why_not_redrive(letter).await? {
                return Ok(Err(skip));
            }
            let published = self.replay(letter, Routing::ByWorker).await?;
            Ok(published
                .map(|(sequence, event)| event.receipt(sequence))
                .ok_or(Skip::ReplayInFlight))
        })
    }

    /// [`redrive_if_needed`](Self::redrive_if_needed) for every dead letter, many to a write.
    ///
    /// Each answer comes after the id of its letter's event.
    pub fn redrive_needed(&self) -> Result<Vec<(String, Result<Receipt, Skip>)>> {
        let mut answers = Vec::new();
        for letters in self.dead_letters()?.chunks(BATCH) {
            let checks = letters.iter().map(|letter| self.why_not_redrive(letter));
            let skips = block_on(concurrently(checks.collect()))?;
            let needed = letters
                .iter()
                .zip(&skips)
                .filter(|(_, skip)| skip.is_none());
            let mut receipts = self
                .redrive_batch(needed.map(|(letter, _)| letter))?
                .into_iter();
            answers.extend(letters.iter().zip(skips).map(|(letter, skip)| {
                let mut published = || receipts.next().flatten().ok_or(Skip::ReplayInFlight);
                (
                    letter.event.event_id.clone(),
                    skip.map_or_else(&mut published, Err),
                )
            }));
        }
        Ok(answers)
    }

    /// [Redrives](Self::redrive) every dead letter, [recovered](Self::is_recovered) or not.
    pub fn redrive_all(&self) -> Result<Vec<Receipt>> {
        let mut receipts = Vec::new();
        for letters in self.dead_letters()?.chunks(BATCH) {
            for (letter, receipt) in letters.iter().zip(self.redrive_batch(letters.iter())?) {
                receipts.push(receipt.map_or_else(|| self.redrive(&letter.event.event_id), Ok)?);
            }
        }
        Ok(receipts)
    }

    fn redrive_batch<'a>(
        &self,
        letters: impl Iterator<Item = &'a DeadLetter>,
    ) -> Result<Vec<Option<Receipt>>> {
        let replays = block_on(async {
            let letters = letters.map(|letter| self.with_depth(letter));
            let letters = concurrently(letters.collect()).await?;
            self.replay_all(&letters, Routing::ByWorker).await
        })?;
        let receipt = |(sequence, event): Replay| event.receipt(sequence);
        Ok(replays
            .into_iter()
            .map(|replay| replay.map(receipt))
            .collect())
    }

    async fn why_not_redrive(&self, letter: &DeadLetter) -> Result<Option<Skip>> {
        let replays = self.replays(letter).await?;
        let is_in_flight = replays.first().is_some_and(|last| !last.is_settled());
        let recovery = self.recovery(letter, &replays).await?;
        Ok(recovery.or(is_in_flight.then_some(Skip::ReplayInFlight)))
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

    async fn sequence_of(&self, letter: &DeadLetter) -> Result<Option<u64>> {
        let logged = self.backend.find(&letter.event.event_id).await?;
        Ok(logged.map(|(sequence, _)| sequence))
    }

    /// A letter's replays, newest first.
    pub(super) async fn replays(&self, letter: &DeadLetter) -> Result<Vec<Record>> {
        let mut replays = Vec::new();
        if letter.replay_count == 0 {
            return Ok(replays);
        }
        let logged = self.sequence_of(letter).await?;
        for number in (1..=letter.replay_count).rev() {
            match self.try_find(&replay_id(letter, number)).await? {
                Some(record) if is_replay_of(letter, logged, (record.sequence, &record.event)) => {
                    replays.push(record);
                }
                Some(_) => {}
                None => break,
            }
        }
        Ok(replays)
    }

    /// How a letter was recovered, if it was.
    pub(super) async fn recovery(
        &self,
        letter: &DeadLetter,
        replays: &[Record],
    ) -> Result<Option<Skip>> {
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
        Ok(record.as_ref().is_some_and(has_cancelled_run))
    }

    /// One letter's part of a retry tick: its replay, or why there is none.
    pub(in crate::events) async fn retry(
        &self,
        letter: &DeadLetter,
        routing: Routing,
    ) -> Result<Result<Replay, Skip>> {
        let record = self.try_find(&letter.event.event_id).await?;
        if let Some(skip) = self.why_not_retry(letter, record.as_ref()).await? {
            return Ok(Err(skip));
        }
        let replay = self.replay(letter, routing).await?;
        Ok(replay.ok_or(Skip::ReplayInFlight))
    }

    /// A worker's retry tick for the letters of these events, in two writes.
    pub(in crate::events) async fn retry_all(&self, event_ids: &[String]) -> Result<()> {
        let mut seen = BTreeSet::new();
        let mut checks = Vec::new();
        for id in event_ids {
            if seen.insert(id) {
                checks.push(self.letter_to_retry(id));
            }
        }
        let letters = concurrently(checks).await?;
        let letters: Vec<_> = letters.into_iter().flatten().collect();
        self.replay_all(&letters, Routing::ByWorker).await.map(drop)
    }

    async fn letter_to_retry(&self, event_id: &str) -> Result<Option<DeadLetter>> {
        let letter: Option<DeadLetter> = self.get(Table::Letters, event_id).await?;
        let Some((mut letter, record)) = letter.zip(self.try_find(event_id).await?) else {
            return Ok(None);
        };
        letter.event.depth = record.event.depth;
        let is_left_alone = has_cancelled_run(&record)
            || self
                .backend
                .get(Table::Cancellations, event_id)
                .await?
                .is_some()
            || self.why_not_retry(&letter, Some(&record)).await?.is_some();
        Ok((!is_left_alone).then_some(letter))
    }

    async fn why_not_retry(
        &self,
        letter: &DeadLetter,
        record: Option<&Record>,
    ) -> Result<Option<Skip>> {
        let due = letter.redriven_at.unwrap_or(0);
        if letter.next_attempt_after_ms > now().saturating_sub(due) {
            return Ok(Some(Skip::RedriveNotDue));
        }
        match record.map(|record| record.status) {
            None => return Ok(Some(Skip::EventLogMissing)),
            Some(RecordStatus::Acked) => return Ok(Some(Skip::AlreadyAcked)),
            Some(_) => {}
        }
        let replayed = self.replays(letter).await?.first().map(|last| {
            if last.is_handled() {
                Skip::AlreadyDispatched
            } else if last.is_settled() {
                Skip::ReplayFailed
            } else {
                Skip::ReplayInFlight
            }
        });
        let is_used_up = record.is_some_and(has_used_up_retries);
        Ok(replayed.or(is_used_up.then_some(Skip::RetriesUsedUp)))
    }

    /// Only the log keeps the depth, without which a replay would get round its limit.
    async fn with_depth(&self, letter: &DeadLetter) -> Result<DeadLetter> {
        let mut letter = letter.clone();
        if let Some((_, logged)) = self.backend.find(&letter.event.event_id).await? {
            letter.event.depth = logged.depth;
        }
        Ok(letter)
    }

    async fn replay(&self, letter: &DeadLetter, routing: Routing) -> Result<Option<Replay>> {
        let letters = [self.with_depth(letter).await?];
        Ok(self.replay_all(&letters, routing).await?.pop().flatten())
    }

    /// Publishes the next replay of each letter, or gives `None` where someone else just has.
    ///
    /// The log's refusal of a repeated id decides a race, and the count follows the log.
    async fn replay_all(
        &self,
        letters: &[DeadLetter],
        routing: Routing,
    ) -> Result<Vec<Option<Replay>>> {
        let backend = self.writable()?;
        let (mut replays, mut counts) = (vec![None; letters.len()], Vec::new());
        let mut numbers: Vec<_> = letters.iter().map(|letter| letter.replay_count).collect();
        let mut unpublished: Vec<usize> = (0..letters.len()).collect();
        while !unpublished.is_empty() {
            let mut events = Vec::new();
            for &index in &unpublished {
                events.push(next_replay(&letters[index], &mut numbers[index])?);
            }
            let sequences = backend.append(events.clone(), routing).await?;
            let tried = std::mem::take(&mut unpublished).into_iter().zip(events);
            for ((index, event), sequence) in tried.zip(sequences) {
                let letter = &letters[index];
                // A number whose id an unrelated event holds is passed over.
                if sequence.is_none()
                    && let Some((held, holder)) = backend.find(&event.event_id).await?
                    && !is_replay_of(letter, self.sequence_of(letter).await?, (held, &holder))
                {
                    unpublished.push(index);
                    continue;
                }
                replays[index] = sequence.map(|sequence| (sequence, event));
                counts.push((letter.event.event_id.clone(), count_to(numbers[index])));
            }
        }
        if !counts.is_empty() {
            backend.edit(Table::Letters, counts).await?;
        }
        Ok(replays)
    }
}

fn next_replay(letter: &DeadLetter, number: &mut u32) -> Result<Event> {
    let original = &letter.event;
    *number = number.checked_add(1).ok_or_else(|| {
        ErrorKind::Conflict.because(format!("`{}` has no replay number left", original.event_id))
    })?;
    let mut event = original
        .child(&original.topic)
        .with_id(replay_id(letter, *number))
        .with_target(original.target.clone());
    event.payload.clone_from(&original.payload);
    event.is_replay = true;
    Ok(event)
}

fn count_to(number: u32) -> Edit {
    typed_edit(move |letter: Option<DeadLetter>| {
        let mut letter = letter?;
        if letter.replay_count < number {
            letter.replay_count = number;
            letter.redriven_at = Some(now());
            letter.next_attempt_after_ms = letter.retry_delay_ms.saturating_mul(number.into());
        }
        Some(letter)
    })
}
