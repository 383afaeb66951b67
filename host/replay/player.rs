//! Answering the guest from a recording, and noticing when it asks something else.

use std::fmt::Display;
use std::sync::Mutex;

use serde::de::DeserializeOwned;

use super::journal::{Ending, Entry, Halt, Question, Step, Written};
use super::{Divergence, Recording};
use crate::lock;
use crate::sandbox::{Gate, Stop};

pub(crate) struct Player {
    pub(super) recording: Recording,
    /// Whether the interpreter and the script are the recorded ones, so that fuel must match too.
    pub(super) exact: bool,
    pub(super) progress: Mutex<Progress>,
}

#[derive(Default)]
pub(super) struct Progress {
    next: usize,
    pub output: Vec<Written>,
    pub divergence: Option<Divergence>,
}

impl Progress {
    /// Keeps the first difference. The run is then cancelled, which gives its position.
    fn diverge(&mut self, recorded: impl Display, replayed: impl Display) -> Stop {
        self.divergence.get_or_insert_with(|| Divergence {
            step: self.next + 1,
            position: None,
            recorded: recorded.to_string(),
            replayed: replayed.to_string(),
        });
        Stop::Cancelled
    }
}

fn describe(entry: Option<&Entry>) -> String {
    match entry {
        Some(Entry::Step(step)) => step.question.to_string(),
        Some(Entry::End(ending)) => ending.to_string(),
        Some(Entry::Begin { .. }) => "began a call".into(),
        None => "had ended".into(),
    }
}

impl Player {
    pub(super) fn begin(&self) {
        let mut progress = lock(&self.progress);
        match self.recording.entries.get(progress.next) {
            Some(Entry::Begin { .. }) => progress.next += 1,
            other => drop(progress.diverge(describe(other), "began a call")),
        }
    }

    pub(super) fn answer<T: DeserializeOwned>(
        &self,
        gate: &Gate,
        question: &Question,
    ) -> Result<T, Stop> {
        let mut progress = lock(&self.progress);
        let mut meter = gate.meter();
        let step = self
            .matching(&mut progress, question, meter.fuel())
            .map_err(|stop| meter.stop(stop))?;
        let answer = match &step.answer {
            Ok(bytes) => rmp_serde::from_slice(bytes).map_err(|_| {
                progress.diverge("got an answer that this release cannot read", question)
            }),
            Err(halt) => Err(halt.clone().into()),
        };
        progress.next += 1;
        progress.output.extend_from_slice(&step.relayed);
        let counted = meter.take_output(step.cost.output_bytes as usize);
        // The output limit cuts a write short. Any other stop comes before it is made.
        if let (Question::Write(written), Ok(_) | Err(Halt::Output)) = (question, &step.answer) {
            let mut written = written.clone();
            written.bytes.truncate(counted);
            progress.output.push(written);
        }
        meter.host_calls = meter
            .host_calls
            .saturating_add(step.cost.host_calls.min(u32::MAX.into()));
        meter.disk_bytes = meter.disk_bytes.saturating_add(step.cost.disk_bytes);
        let answer = answer.map_err(|stop| meter.stop(stop));
        meter.charge(step.cost.fuel)?;
        answer
    }

    fn matching(
        &self,
        progress: &mut Progress,
        question: &Question,
        fuel: u64,
    ) -> Result<&Step, Stop> {
        match self.recording.entries.get(progress.next) {
            _ if progress.divergence.is_some() => Err(Stop::Cancelled),
            Some(Entry::Step(step)) if step.question == *question => {
                if self.exact && step.at != fuel {
                    return Err(progress.diverge(
                        format!("{question} at {} fuel", step.at),
                        format!("did so at {fuel} fuel"),
                    ));
                }
                Ok(step)
            }
            Some(Entry::End(Ending {
                interruption: Some(halt),
                ..
            })) => Err(halt.clone().into()),
            other if describe(other) == question.to_string() => {
                Err(progress.diverge(question, "did so with other data"))
            }
            other => Err(progress.diverge(describe(other), question)),
        }
    }

    pub(super) fn end(&self, replayed: &Ending) {
        let mut progress = lock(&self.progress);
        let entry = self.recording.entries.get(progress.next);
        let Some(Entry::End(recorded)) = entry else {
            progress.diverge(describe(entry), replayed);
            return;
        };
        // A replay has no deadline. Its fuel runs out where the recorded run was interrupted.
        let both_interrupted = recorded.interruption.is_some() && replayed.interruption.is_some();
        let alike = match (&recorded.result, &replayed.result) {
            // Other code has other line numbers, and runs out of fuel in other places.
            (Err(recorded), Err(replayed)) if !self.exact => gist(recorded) == gist(replayed),
            (recorded, replayed) => recorded == replayed,
        };
        if !alike && !both_interrupted {
            match recorded.to_string() == replayed.to_string() {
                true => progress.diverge(recorded, "did so with another result"),
                false => progress.diverge(recorded, replayed),
            };
        } else if self.exact && recorded.fuel != replayed.fuel {
            progress.diverge(
                format!("{recorded} at {} fuel", recorded.fuel),
                format!("did so at {} fuel", replayed.fuel),
            );
        }
        progress.next += 1;
    }
}

/// An error's first line, without the `FILE:LINE: ` in front.
fn gist(error: &str) -> &str {
    let line = error.lines().next().unwrap_or_default();
    line.split_once(": ")
        .filter(|(place, _)| place.ends_with(|c: char| c.is_ascii_digit()))
        .map_or(line, |(_, rest)| rest)
}
