//! Why an agent could not be loaded or run.

use crate::Error;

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
    #[error("{step}: {}", without_driver(.cause))]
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
                cause: Box::new(cause),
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
        Error::Runtime(raised) | Error::Denied(raised) => {
            Some(after_driver_position(&raised.message).unwrap_or(&raised.message))
        }
        Error::Conversion(message) => Some(message),
        _ => None,
    }
}

/// What follows `ghost:LINE:`, if `text` starts with such a position in the driver.
fn after_driver_position(text: &str) -> Option<&str> {
    let (line, rest) = text.strip_prefix("ghost:")?.split_once(": ")?;
    line.parse::<u32>().is_ok().then_some(rest)
}

/// The driver's lines, and the library functions that it calls, mean nothing to an agent's author.
fn without_driver(error: &Error) -> String {
    const HEADING: &str = "\nstack traceback:";
    let text = error.to_string();
    let (message, traceback) = text.rsplit_once(HEADING).unwrap_or((&text, ""));
    let (mut frames, mut in_agent) = (Vec::new(), false);
    // Outermost first, so that a frame with no line goes the way of its caller.
    for frame in traceback.lines().rev().map(str::trim) {
        if !frame.starts_with(['[', '(', '.']) && !frame.is_empty() {
            in_agent = after_driver_position(frame).is_none();
        }
        if in_agent && !frame.is_empty() {
            frames.push(frame);
        }
    }
    let message = after_driver_position(message).unwrap_or(message);
    if frames.is_empty() {
        return message.into();
    }
    frames.reverse();
    format!("{message}{HEADING}\n\t{}", frames.join("\n\t"))
}
