//! Taking notes while an engine runs.

use std::sync::{Arc, Mutex};

use serde::Serialize;
use serde_bytes::ByteBuf;

use super::Recording;
use super::journal::{
    Counters, Ending, Entry, Header, Question, Step, THIS_BUILD, Written, encode,
};
use crate::builder::Blueprint;
use crate::capabilities::streams::Stream;
use crate::sandbox::wit::sandbox::Request;
use crate::sandbox::{Gate, Stop, settings};
use crate::{Error, Result, lock};

/// The notes are held in the host's memory, which no limit of the script's covers.
pub(super) const MAX_BYTES: usize = 256 << 20;
/// At least what an entry takes besides its data.
const ENTRY_BYTES: usize = 512;

/// Keeps what one [`Engine`](crate::Engine) receives from outside. Clones are the same recorder.
///
/// Give it to [`EngineBuilder::record`](crate::EngineBuilder::record). A run that would take the
/// recording past 256 MiB is stopped.
#[derive(Clone, Default)]
pub struct Recorder(Arc<Mutex<Notes>>);

#[derive(Default)]
struct Notes {
    header: Option<Header>,
    entries: Vec<Entry>,
    /// Output during the step in progress.
    relayed: Vec<Written>,
    bytes: usize,
}

impl Notes {
    fn make_room(&mut self, bytes: usize) -> Result<(), Stop> {
        self.bytes = self.bytes.saturating_add(ENTRY_BYTES + bytes);
        if self.bytes > MAX_BYTES {
            return Err(Stop::Broken(too_large()));
        }
        Ok(())
    }
}

fn too_large() -> String {
    format!("the recording would be larger than {} MiB", MAX_BYTES >> 20)
}

impl Recorder {
    /// A recorder with nothing in it.
    pub fn new() -> Self {
        Self::default()
    }

    /// The calls that have ended so far. Fails if no engine was built, or if they did not fit.
    pub fn recording(&self) -> Result<Recording> {
        let notes = lock(&self.0);
        if notes.bytes > MAX_BYTES {
            return Err(Error::Recording(too_large()));
        }
        let header = notes.header.clone();
        let header = header
            .ok_or_else(|| Error::Recording("no engine was built with this recorder".into()))?;
        let last = notes
            .entries
            .iter()
            .rposition(|entry| matches!(entry, Entry::End(_)));
        let entries = notes.entries[..last.map_or(0, |last| last + 1)].into();
        Ok(Recording { header, entries })
    }

    pub(crate) fn attach(&self, blueprint: &Blueprint) -> Result<()> {
        let mut notes = lock(&self.0);
        if notes.header.is_some() {
            return Err(Error::Config("a recorder can serve only one engine".into()));
        }
        let limits = blueprint.policy.limits();
        notes.header = Some(Header {
            build: THIS_BUILD.into(),
            canonical_nans: blueprint.runtime.has_canonical_nans(),
            settings: settings(blueprint),
            fuel_limit: limits.fuel(),
            output_limit: limits.output(),
            disk_limit: limits.disk(),
        });
        Ok(())
    }

    pub(super) fn begin(&self, request: &Request, same_budget: bool) {
        let mut notes = lock(&self.0);
        if notes.make_room(encode(request).len()).is_ok() {
            notes.entries.push(Entry::Begin {
                request: request.clone(),
                same_budget,
            });
        }
    }

    pub(super) fn end(&self, ending: Ending) {
        let mut notes = lock(&self.0);
        if notes
            .make_room(ending.result.as_ref().map_or_else(String::len, |_| 0))
            .is_ok()
        {
            notes.entries.push(Entry::End(ending));
        }
    }

    pub(super) fn relay(&self, gate: &Gate, stream: Stream, bytes: &[u8]) {
        let mut notes = lock(&self.0);
        match notes.make_room(bytes.len()) {
            Ok(()) => notes.relayed.push(Written::new(stream, bytes)),
            Err(full) => drop(gate.meter().stop(full)),
        }
    }

    pub(super) fn step<T: Serialize>(
        &self,
        gate: &Gate,
        question: Question,
        before: Counters,
        answer: &Result<T, Stop>,
    ) -> Result<(), Stop> {
        let answer = match answer {
            Ok(value) => Ok(ByteBuf::from(encode(value))),
            Err(stop) => Err(stop.clone().into()),
        };
        let mut notes = lock(&self.0);
        let mut relayed = std::mem::take(&mut notes.relayed);
        let mut bytes = answer.as_ref().map_or(0, |answer| answer.len());
        if let Question::Write(written) = &question {
            // The question holds these bytes already.
            notes.bytes -= relayed
                .drain(..)
                .map(|copy| ENTRY_BYTES + copy.bytes.len())
                .sum::<usize>();
            bytes += written.bytes.len();
        }
        notes
            .make_room(bytes)
            .map_err(|full| gate.meter().stop(full))?;
        let cost = Counters::read(gate).since(before);
        notes.entries.push(Entry::Step(Step {
            question,
            at: before.fuel,
            cost,
            relayed,
            answer,
        }));
        Ok(())
    }
}

impl std::fmt::Debug for Recorder {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Recorder").finish_non_exhaustive()
    }
}
