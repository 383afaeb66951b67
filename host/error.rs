//! Everything that can go wrong, in one enum.

use std::path::PathBuf;
use std::{fmt, io};

use crate::profile::Frame;
use crate::text::{continued, printable};
use crate::{Outcome, PolicyError};

/// A result whose error is this crate's.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// Why a call, or the setting up of one, failed.
///
/// A variant that holds a [`Breach`] comes from the sandbox's own accounting. No script can
/// produce one by what it raises.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// A script file could not be read.
    #[error("cannot read script `{}`: {cause}", continued(&.path.to_string_lossy()))]
    #[non_exhaustive]
    Unreadable {
        /// The path as it was given.
        path: PathBuf,
        /// What the system said.
        cause: io::Error,
    },
    /// The source does not compile.
    #[error("{0}")]
    Syntax(ScriptError),
    /// The script raised an error and did not catch it.
    #[error("{0}")]
    Runtime(ScriptError),
    /// The script did not catch a refusal: it asked for something that is not granted.
    #[error("{0}")]
    Denied(ScriptError),
    /// The script called `proc.exit` or `os.exit`.
    #[error("the script exited with code {0}")]
    Exit(i32),
    /// The budget of Lua instructions is spent.
    #[error("{0}")]
    InstructionLimit(Breach),
    /// The budget of fuel is spent.
    #[error("{0}")]
    FuelLimit(Breach),
    /// The [`FuelAccount`](crate::FuelAccount) is empty.
    #[error("{0}")]
    AccountEmpty(Breach),
    /// The script needed more memory than its limit.
    #[error("{0}")]
    MemoryLimit(Breach),
    /// The time limit passed.
    #[error("{0}")]
    Timeout(Breach),
    /// The script wrote too much to stdout and stderr.
    #[error("{0}")]
    OutputLimit(Breach),
    /// The script wrote too much to files.
    #[error("{0}")]
    DiskLimit(Breach),
    /// The call's [`CancelToken`](crate::CancelToken) was used.
    #[error("{0}")]
    Cancelled(Breach),
    /// An argument or a result does not fit its Rust type.
    #[error("{}", continued(.0))]
    Conversion(String),
    /// A setting is not valid.
    #[error("{}", continued(.0))]
    Config(String),
    /// A policy file or a manifest was refused.
    #[error(transparent)]
    Policy(#[from] PolicyError),
    /// A [`Recording`](crate::replay::Recording) could not be made, read or written.
    #[error("{}", continued(.0))]
    Recording(String),
    /// The [`Runtime`](crate::Runtime) holds as many engines as it was built for.
    #[error("all {0} engine slots are in use; drop an engine or raise RuntimeBuilder::max_engines")]
    Busy(usize),
    /// A host function called the engine that was calling it.
    #[error("the engine is already running the script that made this call")]
    Reentry,
    /// The host function of this name panicked.
    #[error("the host function `{0}` panicked")]
    HostPanic(String),
    /// The sandbox itself could not go on, through no fault of the script's Lua.
    #[error("the sandbox failed: {}", continued(.0))]
    Sandbox(String),
}

impl Error {
    /// How a run that ends in this error is reported.
    pub fn outcome(&self) -> Outcome {
        match self {
            Self::Exit(0) => Outcome::Ok,
            Self::InstructionLimit(_) => Outcome::Instructions,
            Self::FuelLimit(_) | Self::AccountEmpty(_) => Outcome::Fuel,
            Self::MemoryLimit(_) => Outcome::Memory,
            Self::Timeout(_) => Outcome::Timeout,
            Self::OutputLimit(_) => Outcome::Output,
            Self::DiskLimit(_) => Outcome::Disk,
            Self::Cancelled(_) => Outcome::Cancelled,
            _ => Outcome::Error,
        }
    }

    /// The limit that stopped the script, if one did.
    pub fn exhausted_limit(&self) -> Option<Outcome> {
        Some(self.outcome())
            .filter(|outcome| !matches!(outcome, Outcome::Ok | Outcome::Error | Outcome::Cancelled))
    }
}

/// A Lua error. Its `Display` is safe for a terminal; its fields are as the script gave them.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct ScriptError {
    /// Usually starts with `FILE:LINE:`.
    pub message: String,
    /// One frame a line, innermost first; empty where there was no stack.
    pub traceback: String,
}

impl fmt::Display for ScriptError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&continued(&self.message))?;
        write_traceback(f, &self.traceback)
    }
}

/// A run that the sandbox stopped.
#[derive(Clone, Debug)]
pub struct Breach {
    pub(crate) message: String,
    pub(crate) traceback: String,
}

impl Breach {
    /// The Lua function and line that were running, where that could be recovered.
    pub fn position(&self) -> Option<Frame> {
        self.traceback
            .lines()
            .filter_map(Frame::parse)
            .find(|frame| frame.line.is_some())
    }
}

impl fmt::Display for Breach {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if let Some(Frame {
            file,
            line: Some(line),
            ..
        }) = self.position()
        {
            write!(f, "{}:{line}: ", printable(&file))?;
        }
        f.write_str(&continued(&self.message))?;
        write_traceback(f, &self.traceback)
    }
}

fn write_traceback(f: &mut fmt::Formatter<'_>, traceback: &str) -> fmt::Result {
    if !traceback.trim().is_empty() {
        f.write_str("\nstack traceback:")?;
    }
    let mut frames = traceback
        .lines()
        .map(str::trim)
        .filter(|frame| !frame.is_empty());
    frames.try_for_each(|frame| write!(f, "\n\t{}", printable(frame)))
}
