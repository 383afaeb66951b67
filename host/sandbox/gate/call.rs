//! The way in for every call from the guest: it is counted, charged and, if need be, journaled.

use serde::Serialize;
use serde::de::DeserializeOwned;

use super::{Fault, Gate};
use crate::sandbox::journal::{Counters, Question, Written, encode};
use crate::sandbox::{BYTE, NAME_BYTE, Stop, per};

/// The longest path, key, or name of a variable, program or module.
const MAX_NAME_BYTES: usize = 4096;

/// One call from the guest, about to be served.
#[must_use]
pub(crate) struct HostCall<'g> {
    gate: &'g Gate,
    /// Made only for a journal.
    question: Option<Box<Question>>,
    /// What it costs to take the arguments in, whatever the answer.
    fuel: u64,
    names_fit: bool,
}

impl Gate {
    /// A call to `function`, which is `interface.function` as recordings have it.
    ///
    /// A replay compares `arguments`, so they must stay as they were when it was first released.
    pub fn call(&self, function: &str, arguments: &impl Serialize) -> HostCall<'_> {
        self.asked(|| Question::call(function, arguments))
    }

    /// A write to the script's stdout or stderr.
    pub fn write_call(&self, to_stderr: bool, bytes: &[u8]) -> HostCall<'_> {
        self.asked(|| Question::Write(Written::new(to_stderr, bytes)))
    }

    fn asked(&self, question: impl FnOnce() -> Question) -> HostCall<'_> {
        HostCall {
            gate: self,
            question: self.track.as_ref().map(|_| Box::new(question())),
            fuel: 0,
            names_fit: true,
        }
    }

    /// Whether all output must come through the host, so that [`relay`](Self::relay) is told of it.
    pub fn is_journaled(&self) -> bool {
        self.track.is_some()
    }

    /// Tells a journal of bytes that are going to the script's stdout or stderr.
    pub fn relay(&self, to_stderr: bool, bytes: &[u8]) {
        if let Some(track) = &self.track {
            track.relay(self, Written::new(to_stderr, bytes));
        }
    }
}

impl HostCall<'_> {
    /// Bounds and charges for the names that the host will examine. Messages show the first.
    pub fn naming(mut self, names: &[&str]) -> Self {
        for name in names {
            self.carry(per(NAME_BYTE, name.len().min(MAX_NAME_BYTES)));
            if name.len() > MAX_NAME_BYTES {
                self.carry(per(BYTE, name.len()));
                self.names_fit = false;
            }
        }
        if let Some(question) = self.question.as_mut().filter(|_| self.names_fit) {
            question.set_names(names);
        }
        self.shown_as(names.first().unwrap_or(&""))
    }

    /// Says what the call is about, for the messages of a replay.
    pub fn shown_as(mut self, subject: &str) -> Self {
        if let Some(question) = &mut self.question {
            question.set_subject(subject);
        }
        self
    }

    /// Adds work that is done even if the call is refused, such as taking its data in.
    pub fn costing(mut self, fuel: u64) -> Self {
        self.carry(fuel);
        self
    }

    fn carry(&mut self, fuel: u64) {
        self.fuel = self.fuel.saturating_add(fuel);
    }

    pub fn names_fit(&self) -> bool {
        self.names_fit
    }

    /// Serves a call that can fail.
    pub async fn serve<T: Serialize + DeserializeOwned>(
        self,
        body: impl Future<Output = Result<T, Fault>>,
    ) -> Result<T, Fault> {
        let names_fit = self.names_fit;
        let answered = self.answer(async {
            let served = match names_fit {
                true => body.await,
                false => Err(Fault::invalid(format!(
                    "a path or name is longer than {MAX_NAME_BYTES} bytes"
                ))),
            };
            match served {
                Ok(value) => Ok(Ok(value)),
                Err(Fault::Failed(failure)) => Ok(Err(failure)),
                Err(Fault::Stopped(stop)) => Err(stop),
            }
        });
        answered.await?.map_err(Fault::Failed)
    }

    /// Gets an answer from outside. A recording keeps it, and a replay gives it without asking.
    pub async fn answer<T: Serialize + DeserializeOwned>(
        self,
        body: impl Future<Output = Result<T, Stop>>,
    ) -> Result<T, Stop> {
        if let Some(replayed) = self.replayed() {
            return replayed;
        }
        let (before, admitted) = self.admit();
        let answer = match admitted {
            Ok(()) => {
                self.gate.take_turns().await;
                body.await
            }
            Err(stop) => Err(stop),
        };
        self.recorded(before, answer)
    }

    /// As [`answer`](Self::answer), for a WASI call that has no way to wait or to fail.
    ///
    /// If the budget runs out, the meter remembers that, and ends the run when the call returns.
    pub fn observe<T: Serialize + DeserializeOwned + Default>(self, read: impl FnOnce() -> T) -> T {
        let answer = self.replayed().unwrap_or_else(|| {
            let (before, admitted) = self.admit();
            self.recorded(before, admitted.map(|()| read()))
        });
        answer.unwrap_or_default()
    }

    fn replayed<T: DeserializeOwned>(&self) -> Option<Result<T, Stop>> {
        let (gate, question) = (self.gate, self.question.as_ref()?);
        let answer = gate.track.as_ref()?.replay(gate, question)?;
        Some(answer.and_then(|bytes| {
            rmp_serde::from_slice(&bytes).map_err(|_| {
                let reason = "the recording holds an answer that this release cannot read";
                gate.meter().stop(Stop::Broken(reason.into()))
            })
        }))
    }

    /// Counts and charges the call. A journal also gets the counters as they stood before.
    fn admit(&self) -> (Option<Counters>, Result<(), Stop>) {
        let before = self.question.as_ref().map(|_| Counters::read(self.gate));
        (before, self.gate.meter().host_call(self.fuel))
    }

    fn recorded<T: Serialize>(
        self,
        before: Option<Counters>,
        answer: Result<T, Stop>,
    ) -> Result<T, Stop> {
        if let (Some(track), Some(question), Some(before)) =
            (&self.gate.track, self.question, before)
        {
            let encoded = answer.as_ref().map(encode).map_err(Stop::clone);
            track.record(self.gate, *question, before, encoded)?;
        }
        answer
    }
}
