//! Why a Lua value does not fit a Rust type, in Lua's words and at a bounded length.

use std::fmt::{self, Display, Write};

use serde::de::{Error, Expected, Unexpected};
use serde_path_to_error::{Path, Segment};

/// A script chooses the strings and keys that a message quotes.
const MAX_QUOTED_BYTES: usize = 64;
const MAX_MESSAGE_BYTES: usize = 512;

#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub(crate) struct Mismatch(String);

impl Error for Mismatch {
    fn custom<T: Display>(message: T) -> Self {
        Self(shortened(message, MAX_MESSAGE_BYTES))
    }

    fn invalid_type(found: Unexpected, expected: &dyn Expected) -> Self {
        let found = match found {
            Unexpected::Unit => "nil".into(),
            Unexpected::Seq => "a list".into(),
            Unexpected::Map => "a table".into(),
            Unexpected::Bytes(_) => "a string that is not UTF-8".into(),
            other => shortened(other, MAX_QUOTED_BYTES),
        };
        Self::custom(format_args!("expected {expected}, got {found}"))
    }

    fn invalid_value(found: Unexpected, expected: &dyn Expected) -> Self {
        Self::invalid_type(found, expected)
    }
}

impl Mismatch {
    /// Adds where in the value it is, with positions counted from one.
    pub(super) fn at(self, path: &Path) -> String {
        let place = fmt::from_fn(|f| {
            path.iter().try_for_each(|segment| match segment {
                Segment::Seq { index } => write!(f, "[{}]", index + 1),
                Segment::Map { key } | Segment::Enum { variant: key } => write!(f, ".{key}"),
                Segment::Unknown => f.write_str("[?]"),
            })
        });
        // A key that was itself refused has no name, and the place is then its table.
        match shortened(place, MAX_MESSAGE_BYTES).trim_end_matches("[?]") {
            "" => self.0,
            place => format!("{self} at `{}`", place.trim_start_matches('.')),
        }
    }
}

fn shortened(text: impl Display, limit: usize) -> String {
    struct Bounded(String, usize);
    impl Write for Bounded {
        fn write_str(&mut self, piece: &str) -> fmt::Result {
            let fitting = piece.floor_char_boundary(self.1 - self.0.len());
            self.0.push_str(&piece[..fitting]);
            (fitting == piece.len()).then_some(()).ok_or(fmt::Error)
        }
    }
    let mut out = Bounded(String::new(), limit);
    if write!(out, "{text}").is_err() {
        out.0.push('…');
    }
    out.0
}
