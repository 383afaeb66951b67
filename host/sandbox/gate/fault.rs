//! How a host call goes wrong.

use std::io;
use std::path::Path;

use crate::sandbox::Stop;
use crate::sandbox::wit::types::{Failure, IoFailure};

/// An error for the script, or the end of it.
#[derive(Debug)]
pub enum Fault {
    Failed(Failure),
    Stopped(Stop),
}

impl From<Stop> for Fault {
    fn from(stop: Stop) -> Self {
        Self::Stopped(stop)
    }
}

impl Fault {
    pub const TOO_LARGE: Self = Self::Failed(Failure::TooLarge);

    pub fn invalid(reason: impl Into<String>) -> Self {
        Self::Failed(Failure::Invalid(reason.into()))
    }

    pub fn io(target: impl AsRef<Path>, cause: &io::Error) -> Self {
        Self::system(
            target,
            cause.raw_os_error().unwrap_or(0),
            &cause.to_string(),
        )
    }

    /// From the code and the text of an [`io::Error`], as a recording keeps them.
    pub fn system(target: impl AsRef<Path>, code: i32, text: &str) -> Self {
        Self::Failed(Failure::Io(IoFailure {
            target: target.as_ref().to_string_lossy().into(),
            code,
            // Lua shows the system's words alone.
            text: text.trim_end_matches(&format!(" (os error {code})")).into(),
        }))
    }
}
