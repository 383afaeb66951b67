//! Taking notes while an engine or a plugin runs.

use std::sync::{Arc, Mutex};

use serde_bytes::ByteBuf;

use super::Recording;
use super::format::{Ending, Entry, Header, Step, THIS_BUILD};
use crate::base::{Error, Result, Values, lock};
use crate::engine::{Call, EngineBuilder};
use crate::sandbox::journal::{Counters, Journal, Question, Track, Written, encode};
use crate::sandbox::wit::sandbox::{Request, Settings};
use crate::sandbox::{Blueprint, Gate, Run, Stop, options, settings};

/// The notes are held in the host's memory, which no limit of the script's covers.
pub(super) const MAX_BYTES: usize = 256 << 20;
/// At least what an entry takes besides its data.
pub(super) const ENTRY_BYTES: usize = 512;

/// Keeps what one [`Engine`](crate::Engine) or [`Plugin`](crate::Plugin) receives from outside.
///
/// Give it to [`EngineBuilder::record`]. Clones are the same recorder. A run that would take the
/// recording past 256 MiB is stopped.
#[derive(Clone, Default)]
pub struct Recorder(Arc<Mutex<Notes>>);

#[derive(Clone, Default)]
struct Notes {
    header: Option<Header>,
    /// In the order that the instances started.
    instances: Vec<InstanceNotes>,
    bytes: usize,
}

#[derive(Clone, Default)]
struct InstanceNotes {
    /// The instance whose saved state it started from.
    origin: Option<usize>,
    entries: Vec<Entry>,
    /// Output during the step in progress.
    relayed: Vec<Written>,
}

impl Notes {
    fn make_room(&mut self, bytes: usize) -> Result<(), Stop> {
        self.bytes = self.bytes.saturating_add(ENTRY_BYTES + bytes);
        if self.bytes > MAX_BYTES {
            return Err(Stop::Broken(too_large()));
        }
        Ok(())
    }

    /// The calls that have ended, one instance after another.
    fn entries(&self) -> Vec<Entry> {
        // For each instance, the number of its saved state in the recording.
        let mut numbers = vec![None; self.instances.len()];
        let (mut all, mut saves) = (Vec::new(), 0);
        for (index, instance) in self.instances.iter().enumerate() {
            let is_complete = |entry: &Entry| matches!(entry, Entry::End(_) | Entry::Save);
            let Some(last) = instance.entries.iter().rposition(is_complete) else {
                continue;
            };
            if !all.is_empty() {
                let saved = instance.origin.and_then(|origin| *numbers.get(origin)?);
                all.push(Entry::Start { saved });
            }
            let entries = &instance.entries[..=last];
            if entries.iter().any(|entry| matches!(entry, Entry::Save)) {
                numbers[index] = Some(saves);
                saves += 1;
            }
            all.extend_from_slice(entries);
        }
        all
    }
}

fn too_large() -> String {
    format!("the recording would be larger than {} MiB", MAX_BYTES >> 20)
}

impl<P> EngineBuilder<P> {
    /// Keeps all that the engine or the plugin receives from outside in `recorder`.
    pub fn record(self, recorder: &Recorder) -> Self {
        self.journal(Arc::new(recorder.clone()))
    }
}

impl<T> Call<T> {
    /// Records a call of an isolated plugin in `branch`, and not in the plugin's own recorder.
    ///
    /// `branch` is a [`Recorder::branch`] of that one. Other kinds of call ignore it.
    pub fn with_recorder(mut self, branch: &Recorder) -> Self {
        self.settings.journal = Some(Arc::new(branch.clone()));
        self
    }
}

impl Recorder {
    /// A recorder with nothing in it.
    pub fn new() -> Self {
        Self::default()
    }

    /// A separate recorder that begins with what this one holds, for [`Call::with_recorder`].
    ///
    /// With a branch for each call, a plugin's own recorder holds only its load, and does not grow.
    pub fn branch(&self) -> Self {
        Self(Arc::new(lock(&self.0).clone().into()))
    }

    /// About how much memory it holds.
    pub fn bytes(&self) -> usize {
        lock(&self.0).bytes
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
        let entries = notes.entries().into();
        Ok(Recording { header, entries })
    }
}

impl Journal for Recorder {
    fn attach(&self, blueprint: &Blueprint) -> Result<()> {
        let mut notes = lock(&self.0);
        if notes.header.is_some() {
            return Err(Error::Config("a recorder can serve only one engine".into()));
        }
        let limits = blueprint.policy.limits();
        notes.header = Some(Header {
            build: THIS_BUILD.into(),
            canonical_nans: blueprint.runtime.has_canonical_nans(),
            settings: settings(blueprint),
            options: options(blueprint),
            fuel_limit: limits.fuel(),
            output_limit: limits.output(),
            disk_limit: limits.disk(),
        });
        Ok(())
    }

    fn settings(&self) -> Option<Settings> {
        None
    }

    fn options(&self) -> Option<Vec<String>> {
        None
    }

    fn track(&self, origin: Option<usize>) -> Box<dyn Track> {
        let mut notes = lock(&self.0);
        // Once the recording is too large it is lost anyway, and must not go on growing.
        if notes.make_room(0).is_ok() || notes.instances.is_empty() {
            notes.instances.push(InstanceNotes {
                origin,
                ..InstanceNotes::default()
            });
        }
        Box::new(Pen {
            notes: Arc::clone(&self.0),
            instance: notes.instances.len() - 1,
        })
    }
}

/// Writes one instance's notes.
struct Pen {
    notes: Arc<Mutex<Notes>>,
    instance: usize,
}

impl Pen {
    fn add(&self, entry: Entry, bytes: usize) -> Result<(), Stop> {
        let mut notes = lock(&self.notes);
        notes.make_room(bytes)?;
        notes.instances[self.instance].entries.push(entry);
        Ok(())
    }
}

// Where `add` fails and no run can be stopped, `Recorder::recording` reports it.
impl Track for Pen {
    fn begin(&self, request: &Request, same_budget: bool) {
        let (bytes, request) = (encode(request).len(), request.clone());
        let _ = self.add(
            Entry::Begin {
                request,
                same_budget,
            },
            bytes,
        );
    }

    fn end(&self, run: &mut Run<Values>) {
        let ending = Ending::of(run);
        let bytes = ending.bytes();
        let _ = self.add(Entry::End(ending), bytes);
    }

    /// An instance is saved at most once, so its own number serves.
    fn save(&self) -> usize {
        let _ = self.add(Entry::Save, 0);
        self.instance
    }

    fn record(
        &self,
        gate: &Gate,
        question: Question,
        before: Counters,
        answer: Result<Vec<u8>, Stop>,
    ) -> Result<(), Stop> {
        let mut bytes = answer.as_ref().map_or(0, Vec::len) + question.name_bytes();
        let mut notes = lock(&self.notes);
        let mut relayed = std::mem::take(&mut notes.instances[self.instance].relayed);
        if let Question::Write(written) = &question {
            // The question holds these bytes already.
            let copies = relayed.drain(..).map(|copy| ENTRY_BYTES + copy.bytes.len());
            notes.bytes -= copies.sum::<usize>();
            bytes += written.bytes.len();
        }
        drop(notes);
        let step = Step {
            question,
            at: before.fuel,
            cost: Counters::read(gate).since(before),
            relayed,
            answer: answer.map(ByteBuf::from).map_err(Into::into),
        };
        self.add(Entry::Step(step), bytes)
            .map_err(|full| gate.meter().stop(full))
    }

    fn relay(&self, gate: &Gate, written: Written) {
        let mut notes = lock(&self.notes);
        match notes.make_room(written.bytes.len()) {
            Ok(()) => notes.instances[self.instance].relayed.push(written),
            Err(full) => drop(gate.meter().stop(full)),
        }
    }
}

impl std::fmt::Debug for Recorder {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Recorder").finish_non_exhaustive()
    }
}
