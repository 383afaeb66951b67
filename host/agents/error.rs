//! Why an agent could not be loaded or run.

use crate::Error;

/// The name of the script that calls an agent's code. Its lines mean nothing to the agent's author.
pub(super) const DRIVER: &str = "ghost";

/// Why an agent could not be loaded or run.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum AgentError {
    /// There is no such agent, tool or conversation.
    #[error("{0}")]
    NotFound(String),
    /// A setting, `agent.lua` or `crontab.lua` is not valid.
    #[error("{0}")]
    Invalid(String),
    /// Lua code failed in a way that ends the run.
    #[error("{step}: {cause}")]
    #[non_exhaustive]
    Script {
        /// The file, hook or tool that was running.
        step: String,
        /// The sandbox's account of it.
        cause: Box<Error>,
    },
    /// The model gave no reply.
    #[error("the model request failed: {0}")]
    Model(Box<dyn std::error::Error + Send + Sync>),
    /// The request is more than the model can take. A [`Model`](super::Model) fails with this to
    /// have the conversation compacted and the request made once more.
    #[error("the conversation is too long for the model: {0}")]
    ContextTooLong(String),
    /// Conversations, saved state or the workspace could not be read or written.
    #[error("{0}")]
    Store(Box<dyn std::error::Error + Send + Sync>),
    /// The conversation has outgrown what a run may hold.
    #[error("the conversation is larger than {0} MiB")]
    TooLarge(usize),
    /// The run's [`CancelToken`](crate::CancelToken) was used.
    #[error("the run was cancelled")]
    Cancelled,
}

impl AgentError {
    pub(super) fn script(step: impl Into<String>, cause: Error) -> Self {
        match cause {
            Error::Cancelled(_) => Self::Cancelled,
            cause => Self::Script {
                step: step.into(),
                cause: Box::new(cause.without_script(DRIVER)),
            },
        }
    }

    /// The message of an ordinary Lua error or a wrong result, after which the state is still whole.
    pub(super) fn mistake(&self) -> Option<&str> {
        match self {
            Self::Script { cause, .. } => mistake(cause),
            _ => None,
        }
    }
}

pub(super) fn mistake(error: &Error) -> Option<&str> {
    match error {
        Error::Runtime(raised) | Error::Denied(raised) => Some(&raised.message),
        Error::Conversion(message) => Some(message),
        _ => None,
    }
}
