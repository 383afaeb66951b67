//! The calls that bring nothing into a script, and that an edited script may therefore change.

use serde::Serialize;

use super::{Question, encode};
use crate::sandbox::wit::files::WriteMode;

const WRITE: &str = "files.write";
const CLOSE: &str = "files.close";
/// These only wait or let go, and leave nothing behind.
const TRACELESS: [&str; 2] = ["time.sleep", CLOSE];
/// These change something outside, and answer with nothing but their success.
const CHANGES: [&str; 13] = [
    WRITE,
    "files.write_chunk",
    "files.make_directory",
    "files.remove",
    "files.copy",
    "files.rename",
    "entries.make_directory",
    "entries.remove_directory",
    "entries.set_times",
    "entries.link",
    "kv.set",
    "kv.set_expiring",
    "variables.set",
];

/// Whether this call is an exclusive write, whose answer tells whether the file was there.
pub(super) fn is_exclusive_write(function: &str, encoded_arguments: &[u8]) -> bool {
    // The mode is the last argument.
    function == WRITE && encoded_arguments.ends_with(&encode(&WriteMode::Exclusive))
}

fn success(value: impl Serialize) -> Vec<u8> {
    encode(&Ok::<_, ()>(value))
}

impl Question {
    /// Whether the script learns nothing from the answer, other than that the call has worked.
    pub fn brings_nothing_in(&self) -> bool {
        match self {
            Self::Write(_) => true,
            Self::Call {
                is_exclusive_write: true,
                ..
            } => false,
            Self::Call { function, .. } => self.is_change() || TRACELESS.contains(&&**function),
        }
    }

    /// Whether it changes a file, the store or a variable.
    pub fn is_change(&self) -> bool {
        matches!(self, Self::Call { function, .. } if CHANGES.contains(&&**function))
    }

    /// The encoded answer that says that a call which brings nothing in has worked.
    pub fn success(&self) -> Vec<u8> {
        match self {
            Self::Call { function, .. } if function == WRITE => success(true),
            Self::Call { function, .. } if function == CLOSE => encode(&()),
            _ => success(()),
        }
    }

    /// The function and what it acts on, which stay the same when only the data changes.
    pub fn heading(&self) -> (&str, &[u8]) {
        match self {
            // These carry no data, and their subject is only one of two paths.
            Self::Call {
                function,
                arguments,
                ..
            } if self.has_two_paths() => (function, arguments),
            Self::Call {
                function, subject, ..
            } => (function, subject.as_bytes()),
            Self::Write(written) if written.to_stderr => ("stderr", &[]),
            Self::Write(_) => ("stdout", &[]),
        }
    }
}
