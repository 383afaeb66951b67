//! Everything that can go wrong, in one enum.

use std::io;
use std::path::PathBuf;

use super::text::continued;
use super::{Breach, Outcome, PolicyError, ScriptError};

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
    /// A blocking call would wait for ever, behind an async call that only its own thread can poll.
    #[error("a blocking call cannot wait for an async call on the same thread; use run_async")]
    Deadlock,
    /// The host function of this name panicked.
    #[error("the host function `{0}` panicked")]
    HostPanic(String),
    /// The sandbox itself could not go on, through no fault of the script's Lua.
    #[error("the sandbox failed: {}", continued(.0))]
    Sandbox(String),
}

/// The pattern of every variant that holds a [`Breach`].
macro_rules! any_breach {
    ($breach:ident) => {
        Error::InstructionLimit($breach)
            | Error::FuelLimit($breach)
            | Error::AccountEmpty($breach)
            | Error::MemoryLimit($breach)
            | Error::Timeout($breach)
            | Error::OutputLimit($breach)
            | Error::DiskLimit($breach)
            | Error::Cancelled($breach)
    };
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

    /// The details, if the sandbox stopped the script.
    pub fn breach(&self) -> Option<&Breach> {
        match self {
            any_breach!(breach) => Some(breach),
            _ => None,
        }
    }

    /// The details, if Lua raised the error.
    pub fn script_error(&self) -> Option<&ScriptError> {
        match self {
            Self::Syntax(raised) | Self::Runtime(raised) | Self::Denied(raised) => Some(raised),
            _ => None,
        }
    }

    /// Takes the script of this name out of the position and the traceback.
    ///
    /// This suits a script of the embedder's own that calls the user's code.
    #[must_use]
    pub fn without_script(mut self, name: &str) -> Self {
        match &mut self {
            Self::Syntax(raised) | Self::Runtime(raised) | Self::Denied(raised) => {
                raised.hide(name);
            }
            any_breach!(breach) => breach.hide(name),
            _ => {}
        }
        self
    }
}
