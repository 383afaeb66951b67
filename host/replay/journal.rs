//! What is noted about a run, and the seam where it is noted or played back.
//!
//! These types, and those of `wit/` that they hold, are the stored format.

use std::fmt;
use std::sync::Arc;

use rmp_serde::config::BytesMode;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_bytes::ByteBuf;
use sha2::{Digest, Sha256};

use super::Recorder;
use super::player::Player;
use crate::capabilities::streams::Stream;
use crate::sandbox::wit::sandbox::{Request, Settings};
use crate::sandbox::{Answer, Gate, Stop};
use crate::{Error, Outcome, Run};

const MAX_SHOWN_BYTES: usize = 200;

#[derive(Clone)]
pub(crate) enum Journal {
    Recording(Recorder),
    Playing(Arc<Player>),
}

/// How the engine was set up.
#[derive(Clone, Serialize, Deserialize)]
pub(super) struct Header {
    /// The release and the interpreter, which together decide the fuel.
    pub build: String,
    pub canonical_nans: bool,
    pub settings: Settings,
    pub fuel_limit: Option<u64>,
    pub output_limit: Option<u64>,
    pub disk_limit: Option<u64>,
}

pub(super) const THIS_BUILD: &str = concat!(
    env!("CARGO_PKG_VERSION"),
    "+",
    env!("COMPONENT_FINGERPRINT")
);

#[derive(Clone, Serialize, Deserialize)]
pub(super) enum Entry {
    Begin { request: Request, same_budget: bool },
    Step(Step),
    End(Ending),
}

/// One call from the guest to the outside.
#[derive(Clone, Serialize, Deserialize)]
pub(super) struct Step {
    pub question: Question,
    /// The fuel used before it.
    pub at: u64,
    pub cost: Counters,
    /// What child processes wrote to the script's streams meanwhile.
    pub relayed: Vec<Written>,
    pub answer: Result<ByteBuf, Halt>,
}

#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub(crate) enum Question {
    Call {
        function: String,
        subject: String,
        arguments: ByteBuf,
    },
    Write(Written),
}

#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub(crate) struct Written {
    pub to_stderr: bool,
    pub bytes: ByteBuf,
}

#[derive(Clone, Copy, Serialize, Deserialize)]
pub(super) struct Counters {
    pub fuel: u64,
    pub host_calls: u64,
    pub output_bytes: u64,
    pub disk_bytes: u64,
}

/// A [`Stop`] or an [`Error`] that came from the host.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub(super) enum Halt {
    Fuel,
    Memory,
    Timeout,
    Output,
    Disk,
    Cancelled,
    Broken(String),
}

#[derive(Clone, Serialize, Deserialize)]
pub(super) struct Ending {
    pub fuel: u64,
    /// What ended the call, if a replay would not meet it by itself.
    pub interruption: Option<Halt>,
    /// A digest of the answer, or the error's text.
    pub result: Result<ByteBuf, String>,
}

/// MessagePack with field names, so that a later release can add fields.
pub(super) fn encode(value: &impl Serialize) -> Vec<u8> {
    let mut bytes = Vec::new();
    let mut encoder = rmp_serde::Serializer::new(&mut bytes)
        .with_struct_map()
        .with_bytes(BytesMode::ForceIterables);
    value
        .serialize(&mut encoder)
        .expect("plain data always encodes");
    bytes
}

fn digest(bytes: &[u8]) -> ByteBuf {
    ByteBuf::from(&Sha256::digest(bytes)[..16])
}

fn shortened(text: &str) -> &str {
    &text[..text.floor_char_boundary(MAX_SHOWN_BYTES)]
}

impl Question {
    /// Arguments are kept as a digest: they came from the script, and a replay makes them again.
    pub fn call(function: &str, subject: Option<&str>, arguments: &impl Serialize) -> Self {
        Self::Call {
            function: function.into(),
            subject: shortened(subject.unwrap_or_default()).into(),
            arguments: digest(&encode(arguments)),
        }
    }

    pub fn write(stream: Stream, bytes: &[u8]) -> Self {
        Self::Write(Written::new(stream, bytes))
    }
}

impl fmt::Display for Question {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Call {
                function, subject, ..
            } if subject.is_empty() => write!(f, "called {function}"),
            Self::Call {
                function, subject, ..
            } => write!(f, "called {function} for {subject:?}"),
            Self::Write(Written { to_stderr, bytes }) => {
                let stream = if *to_stderr { "stderr" } else { "stdout" };
                write!(
                    f,
                    "wrote {:?} to {stream}",
                    shortened(&String::from_utf8_lossy(bytes))
                )
            }
        }
    }
}

impl Written {
    pub(super) fn new(stream: Stream, bytes: &[u8]) -> Self {
        Self {
            to_stderr: stream == Stream::Stderr,
            bytes: ByteBuf::from(bytes),
        }
    }
}

impl Counters {
    pub fn read(gate: &Gate) -> Self {
        let meter = gate.meter();
        Self {
            fuel: meter.fuel(),
            host_calls: meter.host_calls,
            output_bytes: meter.output_bytes,
            disk_bytes: meter.disk_bytes,
        }
    }

    pub fn since(self, before: Self) -> Self {
        Self {
            fuel: self.fuel.saturating_sub(before.fuel),
            host_calls: self.host_calls.saturating_sub(before.host_calls),
            output_bytes: self.output_bytes.saturating_sub(before.output_bytes),
            disk_bytes: self.disk_bytes.saturating_sub(before.disk_bytes),
        }
    }
}

impl From<Stop> for Halt {
    fn from(stop: Stop) -> Self {
        match stop {
            Stop::Fuel => Self::Fuel,
            Stop::Memory => Self::Memory,
            Stop::Timeout => Self::Timeout,
            Stop::Output => Self::Output,
            Stop::Disk => Self::Disk,
            Stop::Cancelled => Self::Cancelled,
            Stop::Broken(reason) => Self::Broken(reason),
        }
    }
}

impl From<Halt> for Stop {
    fn from(halt: Halt) -> Self {
        match halt {
            Halt::Fuel => Self::Fuel,
            Halt::Memory => Self::Memory,
            Halt::Timeout => Self::Timeout,
            Halt::Output => Self::Output,
            Halt::Disk => Self::Disk,
            Halt::Cancelled => Self::Cancelled,
            Halt::Broken(reason) => Self::Broken(reason),
        }
    }
}

impl Ending {
    pub fn of(run: &Run<Answer>) -> Self {
        let interruption = match (&run.result, run.usage.outcome) {
            (Err(Error::AccountEmpty(_)), _) => Some(Halt::Fuel),
            (_, Outcome::Timeout) => Some(Halt::Timeout),
            (_, Outcome::Cancelled) => Some(Halt::Cancelled),
            _ => None,
        };
        let result = match &run.result {
            Ok(Answer::Nothing) => Ok(ByteBuf::new()),
            Ok(Answer::MessagePack(bytes) | Answer::Json(bytes)) => Ok(digest(bytes)),
            Err(error) => Err(error.to_string()),
        };
        Self {
            fuel: run.usage.fuel,
            interruption,
            result,
        }
    }
}

impl fmt::Display for Ending {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.result {
            Ok(_) => f.write_str("finished"),
            Err(text) => write!(
                f,
                "ended with {:?}",
                shortened(text.lines().next().unwrap_or_default())
            ),
        }
    }
}

impl Journal {
    /// The settings that the guest had when the run was recorded.
    pub fn recorded_settings(&self) -> Option<Settings> {
        match self {
            Self::Recording(_) => None,
            Self::Playing(player) => Some(player.recording.header.settings.clone()),
        }
    }

    pub fn begin(&self, request: &Request, same_budget: bool) {
        match self {
            Self::Recording(recorder) => recorder.begin(request, same_budget),
            Self::Playing(player) => player.begin(),
        }
    }

    pub fn end(&self, run: &mut Run<Answer>) {
        match self {
            Self::Recording(recorder) => recorder.end(Ending::of(run)),
            Self::Playing(player) => {
                player.end(&Ending::of(run));
                // It has been compared, and the type that the recorded caller wanted is not known.
                run.result
                    .iter_mut()
                    .for_each(|answer| *answer = Answer::Nothing);
            }
        }
    }
}

impl Gate {
    /// Gets an answer from outside. A recording keeps it, and a replay gives it without asking.
    pub async fn journaled<T: Serialize + DeserializeOwned>(
        &self,
        question: impl FnOnce() -> Question,
        ask: impl Future<Output = Result<T, Stop>>,
    ) -> Result<T, Stop> {
        match &self.blueprint.options.journal {
            Some(Journal::Playing(player)) => player.answer(self, &question()),
            journal => {
                let before = journal.as_ref().map(|_| Counters::read(self));
                let answer = ask.await;
                if let (Some(Journal::Recording(recorder)), Some(before)) = (journal, before) {
                    recorder.step(self, question(), before, &answer)?;
                }
                answer
            }
        }
    }

    /// As [`journaled`](Self::journaled), for a WASI call that has no way to wait or to fail.
    ///
    /// The meter keeps a stop, and ends the run when the call returns.
    pub fn observed<T: Serialize + DeserializeOwned + Default>(
        &self,
        function: &str,
        fuel: u64,
        read: impl FnOnce() -> T,
    ) -> T {
        let observe = || self.meter().host_call(fuel).map(|()| read());
        if self.blueprint.options.journal.is_none() {
            return observe().unwrap_or_default();
        }
        let observed = self.journaled(|| Question::call(function, None, &()), async { observe() });
        pollster::block_on(observed).unwrap_or_default()
    }

    /// Whether output must come through the host, so that [`note_output`](Self::note_output) sees it.
    pub fn is_recording(&self) -> bool {
        matches!(self.blueprint.options.journal, Some(Journal::Recording(_)))
    }

    /// Tells a recording of bytes that are going to the script's stdout or stderr.
    pub fn note_output(&self, stream: Stream, bytes: &[u8]) {
        if let Some(Journal::Recording(recorder)) = &self.blueprint.options.journal {
            recorder.relay(self, stream, bytes);
        }
    }
}
