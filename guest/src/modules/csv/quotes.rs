//! Finds a quote that was left open, and that the opening quote of a later row seems to close.
//!
//! The parser reads on in silence, and would make one cell of the rows between the two.

#[derive(Clone, Copy, Default, PartialEq)]
pub enum Quotes {
    #[default]
    AtCell,
    Outside,
    Open {
        spans_lines: bool,
    },
    Closed {
        spans_lines: bool,
    },
    /// Text follows the quote that ends a cell of several lines.
    Mismatched,
}

impl Quotes {
    /// Follows the next piece of a record.
    pub fn after(self, piece: &[u8], separator: u8) -> Self {
        piece.iter().fold(self, |state, &byte| match (state, byte) {
            (Self::Mismatched, _) => state,
            (Self::AtCell, b'"') => Self::Open { spans_lines: false },
            (Self::Open { spans_lines }, b'"') => Self::Closed { spans_lines },
            (Self::Closed { spans_lines }, b'"') => Self::Open { spans_lines },
            (Self::Open { .. }, b'\r' | b'\n') => Self::Open { spans_lines: true },
            (Self::Open { .. }, _) => state,
            _ if byte == separator => Self::AtCell,
            (Self::Closed { spans_lines: true }, _) if !byte.is_ascii_whitespace() => {
                Self::Mismatched
            }
            _ => Self::Outside,
        })
    }
}
