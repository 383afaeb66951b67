//! An error as plain data, for a file or for another program.

use serde::{Serialize, Serializer};

use super::value::shared_spelling;
use super::{Error, Value};

/// What [`Error::report`] gives. It serializes to the `error` of the object that `--report` writes.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct ErrorReport {
    /// One word for the variant of [`Error`], such as `syntax`, `denied` or `fuel`.
    pub kind: &'static str,
    /// Without the traceback. What a script put in it has not been made safe for a terminal.
    pub message: String,
    /// One frame a line, innermost first; empty where there was no stack.
    pub traceback: String,
    /// The script at fault, if that is known.
    pub file: Option<String>,
    /// The line in `file`.
    pub line: Option<u32>,
    /// See [`ScriptError::value`](crate::ScriptError::value). It serializes to what JSON can hold.
    #[serde(serialize_with = "as_json")]
    pub value: Option<Value>,
}

impl Error {
    /// The error as plain data.
    pub fn report(&self) -> ErrorReport {
        let (message, traceback, position) = match (self.script_error(), self.breach()) {
            (Some(raised), _) => (
                raised.message.clone(),
                &*raised.traceback,
                raised.position(),
            ),
            (_, Some(breach)) => (
                breach.headline(None),
                breach.traceback(),
                breach.position().and_then(|at| Some((at.file, at.line?))),
            ),
            _ => (self.to_string(), "", None),
        };
        let (file, line) = position.unzip();
        ErrorReport {
            kind: self.kind(),
            message,
            traceback: traceback.into(),
            file,
            line,
            value: self
                .script_error()
                .and_then(|raised| raised.value().cloned()),
        }
    }

    fn kind(&self) -> &'static str {
        match self {
            Self::Unreadable { .. } => "unreadable",
            Self::Syntax(_) => "syntax",
            Self::Runtime(_) => "runtime",
            Self::Denied(_) => "denied",
            Self::Exit(_) => "exit",
            Self::InstructionLimit(_) => "instructions",
            Self::FuelLimit(_) => "fuel",
            Self::AccountEmpty(_) => "account",
            Self::MemoryLimit(_) => "memory",
            Self::Timeout(_) => "timeout",
            Self::OutputLimit(_) => "output",
            Self::DiskLimit(_) => "disk",
            Self::Cancelled(_) => "cancelled",
            Self::Conversion(_) => "conversion",
            Self::Config(_) => "config",
            Self::Policy(_) => "policy",
            Self::Recording(_) => "recording",
            Self::Busy(_) => "busy",
            Self::Reentry => "reentry",
            Self::Deadlock => "deadlock",
            Self::HostPanic(_) => "panic",
            Self::Sandbox(_) => "sandbox",
        }
    }
}

fn as_json<S: Serializer>(value: &Option<Value>, out: S) -> Result<S::Ok, S::Error> {
    value.as_ref().map(JsonForm).serialize(out)
}

/// A report must be written whatever a script raises, and should lose none of it.
pub(crate) struct JsonForm<'a>(pub &'a Value);

impl Serialize for JsonForm<'_> {
    fn serialize<S: Serializer>(&self, out: S) -> Result<S::Ok, S::Error> {
        match self.0 {
            Value::Float(value) if !value.is_finite() => out.collect_str(value),
            Value::Bytes(bytes) => out.collect_seq(bytes),
            Value::Array(items) => out.collect_seq(items.iter().map(JsonForm)),
            Value::Map(entries) => {
                let can_be_key = |key: &Value| matches!(key, Value::Text(_) | Value::Integer(_));
                let pairs = entries
                    .iter()
                    .map(|(key, item)| (JsonForm(key), JsonForm(item)));
                if entries.iter().all(|(key, _)| can_be_key(key))
                    && shared_spelling(entries).is_none()
                {
                    out.collect_map(pairs)
                } else {
                    out.collect_seq(pairs)
                }
            }
            other => other.serialize(out),
        }
    }
}
