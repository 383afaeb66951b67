//! Answering the guest from a recording, and noticing when it asks something else.

use std::fmt::Display;
use std::sync::{Arc, Mutex};

use super::edits::Edits;
use super::format::{Ending, Entry, Halt, Step};
use super::recorder::{ENTRY_BYTES, MAX_BYTES};
use super::{Divergence, Recording};
use crate::base::{Result, Values, lock};
use crate::sandbox::journal::{Journal, Question, Track, Written};
use crate::sandbox::wit::sandbox::{Request, Settings};
use crate::sandbox::{Blueprint, Gate, Run, Stop};

/// The instances of a replay run one after another, so one player follows them all.
pub(super) struct Player {
    pub(super) recording: Recording,
    /// Whether the interpreter and the script are the recorded ones, so that fuel must match too.
    pub(super) exact: bool,
    /// Whether another script has taken the recorded one's place.
    pub(super) is_edited: bool,
    pub(super) progress: Mutex<Progress>,
}

#[derive(Default)]
pub(super) struct Progress {
    /// The entry that is due.
    pub next: usize,
    pub output: Vec<Written>,
    pub divergence: Option<Divergence>,
    pub edits: Edits,
    /// About what an edited script's calls take up in memory, which no recording bounds.
    edited_bytes: usize,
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
        Some(Entry::Save | Entry::Start { .. }) | None => "had ended".into(),
    }
}

impl Journal for Arc<Player> {
    fn attach(&self, _: &Blueprint) -> Result<()> {
        Ok(())
    }

    fn settings(&self) -> Option<Settings> {
        Some(self.recording.header.settings.clone())
    }

    fn options(&self) -> Option<Vec<String>> {
        Some(self.recording.header.options.clone())
    }

    fn track(&self, _: Option<usize>) -> Box<dyn Track> {
        Box::new(Arc::clone(self))
    }
}

impl Track for Arc<Player> {
    fn begin(&self, _: &Request, _: bool) {
        let mut progress = lock(&self.progress);
        match self.recording.entries.get(progress.next) {
            Some(Entry::Begin { .. }) => progress.next += 1,
            other => drop(progress.diverge(describe(other), "began a call")),
        }
    }

    fn end(&self, run: &mut Run<Values>) {
        self.compare(&Ending::of(run));
        // It has been compared, and the type that the recorded caller wanted is not known.
        if let Ok(values) = &mut run.result {
            *values = Values::NONE;
        }
    }

    /// The replay itself keeps the saved states, in the order of the recording.
    fn save(&self) -> usize {
        lock(&self.progress).next
    }

    fn replay(&self, gate: &Gate, question: &Question) -> Option<Result<Vec<u8>, Stop>> {
        Some(self.answer(gate, question))
    }

    /// Only what a stopped guest had gathered comes this way. All other output is a call.
    fn relay(&self, _: &Gate, written: Written) {
        lock(&self.progress).output.push(written);
    }
}

impl Player {
    fn answer(&self, gate: &Gate, question: &Question) -> Result<Vec<u8>, Stop> {
        let mut progress = lock(&self.progress);
        if self.is_edited && question.brings_nothing_in() && progress.divergence.is_none() {
            return self.answer_freely(gate, &mut progress, question);
        }
        self.pass_gap(&mut progress);
        let fuel = gate.meter().fuel();
        let step = self.matching(&mut progress, question, fuel);
        let step = step.map_err(|stop| gate.meter().stop(stop))?;
        progress.next += 1;
        Self::repeat(gate, &mut progress, question, step)
    }

    /// Answers an edited script's call that brings nothing in, whether or not it was recorded.
    fn answer_freely(
        &self,
        gate: &Gate,
        progress: &mut Progress,
        question: &Question,
    ) -> Result<Vec<u8>, Stop> {
        let entries = &self.recording.entries;
        progress.edits.enter_gap(entries, &mut progress.next);
        let partner = progress.edits.pair(entries, question);
        let (written, bytes) = match (question, partner) {
            (Question::Write(written), _) => (Some(written), written.bytes.len()),
            // A write that was refused then would be refused now, whatever its data.
            (_, Some(step)) => return Self::repeat(gate, progress, question, step),
            (_, None) => (None, 0),
        };
        let mut meter = gate.meter();
        progress.edited_bytes += ENTRY_BYTES + bytes + 2 * question.name_bytes();
        if progress.edited_bytes > MAX_BYTES {
            let limit = MAX_BYTES >> 20;
            let reason = format!("the edited script's output would be larger than {limit} MiB");
            return Err(meter.stop(Stop::Broken(reason)));
        }
        let same = partner.filter(|step| step.question.is_same_as(question));
        match same {
            // The same write costs what it did, so that a fuel limit is met where it was.
            Some(step) => {
                meter.host_calls += 1;
                meter.charge(step.cost.fuel)?;
            }
            None => meter.host_call(0)?,
        }
        if let Some(written) = written {
            let counted = meter.take_output(bytes);
            let kept = Written::new(written.to_stderr, &written.bytes[..counted]);
            progress.output.push(kept);
            if counted < bytes {
                return Err(meter.stop(Stop::Output));
            }
        }
        let recorded = same.and_then(|step| step.answer.as_ref().ok());
        Ok(recorded.map_or_else(|| question.success(), |answer| answer.to_vec()))
    }

    /// Passes over the recorded calls that an edited script is free to leave out.
    fn pass_gap(&self, progress: &mut Progress) {
        if self.is_edited && progress.divergence.is_none() {
            let entries = &self.recording.entries;
            progress.edits.enter_gap(entries, &mut progress.next);
            progress.edits.leave_gap(entries);
        }
    }

    /// Gives the answer of `step`, and counts what it cost.
    fn repeat(
        gate: &Gate,
        progress: &mut Progress,
        question: &Question,
        step: &Step,
    ) -> Result<Vec<u8>, Stop> {
        let mut meter = gate.meter();
        let answer = match &step.answer {
            Ok(bytes) => Ok(bytes.to_vec()),
            Err(halt) => Err(halt.clone().into()),
        };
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
            Some(Entry::Step(step)) if step.question.is_same_as(question) => {
                if self.exact && step.at != fuel {
                    return Err(progress.diverge(
                        format!("{question} at {} fuel", step.at),
                        format!("did so at {fuel} fuel"),
                    ));
                }
                if progress.edits.has_outdated(question) {
                    let why = "did so after changing it, so the recorded answer no longer holds";
                    return Err(progress.diverge(question, why));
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

    /// The name of the first script, which an edited one runs under.
    fn script_name(&self) -> Option<&str> {
        self.recording.entries.iter().find_map(|entry| match entry {
            Entry::Begin {
                request: Request::Execute(chunk) | Request::Eval(chunk) | Request::Load(chunk),
                ..
            } => Some(&*chunk.name),
            _ => None,
        })
    }

    fn compare(&self, replayed: &Ending) {
        let mut progress = lock(&self.progress);
        self.pass_gap(&mut progress);
        let entry = self.recording.entries.get(progress.next);
        let Some(Entry::End(recorded)) = entry else {
            progress.diverge(describe(entry), replayed);
            return;
        };
        // A replay has no deadline. Its fuel runs out where the recorded run was interrupted.
        let both_interrupted = recorded.interruption.is_some() && replayed.interruption.is_some();
        if !recorded.is_repeated_by(replayed, self.exact, self.script_name()) && !both_interrupted {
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
