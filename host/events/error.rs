//! The bus's error, which is also data: run records and dead letters keep it.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

const MAX_MESSAGE_BYTES: usize = 4096;

/// A result whose error is the bus's.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// What sort of thing went wrong.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum ErrorKind {
    /// A name, a file, a script or a result is malformed.
    InvalidArgument,
    /// There is no such event, agent or route.
    NotFound,
    /// It clashes with what exists, or with the present state.
    Conflict,
    /// The agent may not do that.
    PermissionDenied,
    /// A limit of time, work or memory was reached.
    Timeout,
    /// It cannot be done now.
    Unavailable,
    /// A handler raised an error, or the bus itself failed.
    Internal,
    /// This version cannot do that.
    Unsupported,
}

impl ErrorKind {
    /// An error of this kind. The message is cut at 4 KiB.
    pub fn because(self, message: impl Into<String>) -> Error {
        let mut message = message.into();
        message.truncate(message.floor_char_boundary(MAX_MESSAGE_BYTES));
        Error {
            kind: self,
            message,
            retryable: matches!(self, Self::Timeout | Self::Unavailable),
            provider_code: None,
            context: BTreeMap::new(),
        }
    }
}

/// Why an operation or a delivery failed. Make one with [`ErrorKind::because`].
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, thiserror::Error)]
#[error("{kind}: {}", crate::printable(.message).replace('\n', "\n  "))]
#[non_exhaustive]
pub struct Error {
    /// What sort of thing went wrong.
    pub kind: ErrorKind,
    /// The cause, in words. It may hold a script's text.
    pub message: String,
    /// Whether trying again may help. By default, only for `timeout` and `unavailable`.
    pub retryable: bool,
    /// A finer cause, such as `lua_syntax_error`.
    pub provider_code: Option<String>,
    /// Details, such as `file` and `field`.
    pub context: BTreeMap<String, String>,
}

impl Error {
    pub(super) fn with_code(mut self, code: &str) -> Self {
        self.provider_code = Some(code.into());
        self
    }

    pub(super) fn with_context(mut self, key: &str, value: impl Into<String>) -> Self {
        self.context.insert(key.into(), value.into());
        self
    }

    pub(super) fn within(mut self, place: &str) -> Self {
        self.message = format!("{place}: {}", self.message);
        self
    }
}

pub(super) fn invalid(message: impl Into<String>) -> Error {
    ErrorKind::InvalidArgument.because(message)
}

pub(super) fn internal(cause: impl ToString) -> Error {
    ErrorKind::Internal.because(cause.to_string())
}
