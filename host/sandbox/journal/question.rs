//! A call from the guest to the outside, as a journal keeps it. These types are a stored format.

use std::fmt;

use rmp_serde::config::BytesMode;
use serde::{Deserialize, Serialize};
use serde_bytes::ByteBuf;
use sha2::{Digest, Sha256};

use super::effects::is_exclusive_write;
use crate::sandbox::Gate;

const MAX_SHOWN_BYTES: usize = 200;

/// What the guest asked of the outside.
#[derive(Clone, Serialize, Deserialize)]
pub(crate) enum Question {
    Call {
        function: String,
        /// For messages, and for pairing the calls of an edited script.
        subject: String,
        /// The paths or the key in full, where `subject` is not all of that. The first release
        /// stored none.
        #[serde(default, skip_serializing_if = "Vec::is_empty")]
        names: Vec<String>,
        arguments: ByteBuf,
        /// Not stored: only a call that is being made needs it.
        #[serde(skip)]
        is_exclusive_write: bool,
    },
    Write(Written),
}

#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub(crate) struct Written {
    pub to_stderr: bool,
    pub bytes: ByteBuf,
}

#[derive(Clone, Copy, Serialize, Deserialize)]
pub(crate) struct Counters {
    pub fuel: u64,
    pub host_calls: u64,
    pub output_bytes: u64,
    pub disk_bytes: u64,
}

/// MessagePack with field names, so that a later release can add fields.
pub(crate) fn encode(value: &impl Serialize) -> Vec<u8> {
    let mut bytes = Vec::new();
    let mut encoder = rmp_serde::Serializer::new(&mut bytes)
        .with_struct_map()
        .with_bytes(BytesMode::ForceIterables);
    value
        .serialize(&mut encoder)
        .expect("plain data always encodes");
    bytes
}

pub(crate) fn digest(bytes: &[u8]) -> ByteBuf {
    ByteBuf::from(&Sha256::digest(bytes)[..16])
}

pub(crate) fn shortened(text: &str) -> &str {
    &text[..text.floor_char_boundary(MAX_SHOWN_BYTES)]
}

impl Question {
    /// Arguments are kept as a digest: they came from the script, and a replay makes them again.
    pub fn call(function: &str, arguments: &impl Serialize) -> Self {
        let arguments = encode(arguments);
        Self::Call {
            function: function.into(),
            subject: String::new(),
            names: Vec::new(),
            arguments: digest(&arguments),
            is_exclusive_write: is_exclusive_write(function, &arguments),
        }
    }

    pub fn set_subject(&mut self, text: &str) {
        if let Self::Call { subject, .. } = self {
            *subject = shortened(text).into();
        }
    }

    pub fn set_names(&mut self, given: &[&str]) {
        let is_all_in_subject = matches!(given, [only] if only.len() <= MAX_SHOWN_BYTES);
        if self.is_about_places()
            && !is_all_in_subject
            && let Self::Call { names, .. } = self
        {
            *names = given.iter().map(|name| name.to_string()).collect();
        }
    }

    /// What its names take up in memory, beyond a subject.
    pub fn name_bytes(&self) -> usize {
        match self {
            Self::Call { names, .. } => names.iter().map(String::len).sum(),
            Self::Write(_) => 0,
        }
    }

    pub fn is_same_as(&self, other: &Self) -> bool {
        match (self, other) {
            (Self::Write(ours), Self::Write(theirs)) => ours == theirs,
            (
                Self::Call {
                    function,
                    arguments,
                    ..
                },
                Self::Call {
                    function: their_function,
                    arguments: their_arguments,
                    ..
                },
            ) => (function, arguments) == (their_function, their_arguments),
            _ => false,
        }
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
    pub(crate) fn new(to_stderr: bool, bytes: &[u8]) -> Self {
        Self {
            to_stderr,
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
