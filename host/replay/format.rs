//! What a recording holds. These types, and those of `sandbox::journal`, are the stored format.

use std::fmt;

use serde::{Deserialize, Serialize};
use serde_bytes::ByteBuf;

use crate::base::text::printable;
use crate::base::value::{Answer, Values};
use crate::base::{Breach, Error, Outcome, split_position};
use crate::policy::parts::Limit;
use crate::sandbox::journal::{Counters, Question, Written, digest, shortened};
use crate::sandbox::wit::sandbox::{Request, Settings};
use crate::sandbox::{Run, Stop};

/// How the engine was set up.
#[derive(Clone, Serialize, Deserialize)]
pub(super) struct Header {
    /// The release and the interpreter, which together decide the fuel.
    pub build: String,
    pub canonical_nans: bool,
    pub settings: Settings,
    #[serde(default)]
    pub options: Vec<String>,
    pub fuel_limit: Option<u64>,
    pub output_limit: Option<u64>,
    pub disk_limit: Option<u64>,
}

pub(super) const THIS_BUILD: &str = concat!(
    env!("CARGO_PKG_VERSION"),
    "+",
    env!("COMPONENT_FINGERPRINT")
);

/// The entries of one instance come together, in order, however instances overlapped in time.
#[derive(Clone, Serialize, Deserialize)]
pub(super) enum Entry {
    Begin {
        request: Request,
        same_budget: bool,
    },
    Step(Step),
    End(Ending),
    /// The instance's state is saved. Saved states are numbered from 0.
    Save,
    /// Another instance takes over, from this saved state or from nothing.
    ///
    /// Where it is left out, one starts from nothing whenever the last can take no more calls.
    Start {
        saved: Option<usize>,
    },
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
    /// The error in parts. The first release kept only its text.
    #[serde(default)]
    failure: Option<Failure>,
}

/// An error, without the advice that depends on which program met it.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
struct Failure {
    message: String,
    traceback: String,
}

impl Failure {
    fn of(error: &Error) -> Self {
        let (message, traceback) = match (error.breach(), error.script_error()) {
            (Some(breach), _) => (breach.summary().into(), breach.traceback().into()),
            (_, Some(raised)) => (raised.message.clone(), raised.traceback.clone()),
            _ => (error.to_string(), String::new()),
        };
        Self { message, traceback }
    }

    /// Recovers the parts from the words that the first release stored in their place.
    fn from_first_release(text: &str) -> Self {
        let (message, traceback) = text.split_once("\nstack traceback:").unwrap_or((text, ""));
        let advised = message.rsplit_once(" (raise it with --");
        Self {
            message: advised.map_or(message, |(breach, _)| breach).into(),
            traceback: traceback.into(),
        }
    }
}

fn without_position(message: &str) -> &str {
    split_position(message).map_or(message, |(_, _, rest)| rest)
}

/// `message` without the number in each `SCRIPT:LINE:`, wherever that stands.
fn without_lines_of(script: &str, message: &str) -> String {
    // Lua keeps more than this of the end of a long name.
    const KEPT_BYTES: usize = 40;
    let end = &script[script.ceil_char_boundary(script.len().saturating_sub(KEPT_BYTES))..];
    let mark = format!("{end}:");
    let pieces = message.split(&mark).enumerate().map(|(count, piece)| {
        let rest = piece.trim_start_matches(|c: char| c.is_ascii_digit());
        if count > 0 && rest.starts_with(':') {
            rest
        } else {
            piece
        }
    });
    Vec::from_iter(pieces).join(&mark)
}

impl From<Stop> for Halt {
    fn from(stop: Stop) -> Self {
        match stop {
            Stop::Fuel => Self::Fuel,
            Stop::Memory | Stop::GuestMemory => Self::Memory,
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
    pub fn of(run: &Run<Values>) -> Self {
        let interruption = match (&run.result, run.usage.outcome) {
            (Err(Error::AccountEmpty(_)), _) => Some(Halt::Fuel),
            (_, Outcome::Timeout) => Some(Halt::Timeout),
            (_, Outcome::Cancelled) => Some(Halt::Cancelled),
            _ => None,
        };
        let result = match run.result.as_ref().map(Values::answer) {
            Ok(Answer::Nothing) => Ok(ByteBuf::new()),
            Ok(Answer::MessagePack(bytes) | Answer::Json(bytes)) => Ok(digest(bytes)),
            Err(error) => Err(error.to_string()),
        };
        Self {
            fuel: run.usage.fuel,
            interruption,
            result,
            failure: run.result.as_ref().err().map(Failure::of),
        }
    }

    fn failure(&self) -> Option<Failure> {
        let from_text = || {
            self.result
                .as_ref()
                .err()
                .map(|text| Failure::from_first_release(text))
        };
        self.failure.clone().or_else(from_text)
    }

    /// Whether `replayed` ended as this did. Unless `exact`, an error may name other lines of `script`.
    pub fn is_repeated_by(&self, replayed: &Self, exact: bool, script: Option<&str>) -> bool {
        let gist = |failure: Failure| {
            let first_line = failure.message.lines().next().unwrap_or_default();
            let words = without_position(first_line);
            let words = script.map_or(words.into(), |script| without_lines_of(script, words));
            printable(&words).into_owned()
        };
        match (self.failure(), replayed.failure()) {
            (None, None) => self.result == replayed.result,
            (recorded, replayed) if exact => recorded == replayed,
            (recorded, replayed) => recorded.map(gist) == replayed.map(gist),
        }
    }

    /// The error that interrupted the recorded call, which a replay can only stand in for.
    pub fn interrupting_error(&self) -> Option<Error> {
        let (halt, failure) = (self.interruption.as_ref()?, self.failure()?);
        let summary = match self.failure {
            Some(_) => &failure.message,
            None => without_position(&failure.message),
        };
        let breach = Breach::new(summary.to_owned(), failure.traceback);
        Some(match halt {
            Halt::Timeout => Error::Timeout(breach.of_limit(Limit::Timeout.key(), false)),
            Halt::Cancelled => Error::Cancelled(breach),
            _ => Error::AccountEmpty(breach),
        })
    }

    /// What it takes up in memory, roughly.
    pub fn bytes(&self) -> usize {
        2 * self.result.as_ref().map_or_else(String::len, |_| 0)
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
