//! A line of Lua source with a mark under part of it.

use std::ops::Range;

use airsl_wasm::printable;
use annotate_snippets::{Annotation, AnnotationKind, Renderer, Snippet};

use super::one_line;

/// How much of a long line is kept on each side of the mark, and under it.
const MAX_PIECE_BYTES: usize = 400;

/// Source as Lua reads it: with no byte-order mark, and with every line ending made `\n`.
pub struct Source {
    text: String,
    line_starts: Vec<usize>,
}

impl Source {
    pub fn new(bytes: &[u8]) -> Self {
        let decoded = String::from_utf8_lossy(bytes);
        let whole = decoded.strip_prefix('\u{feff}').unwrap_or(&decoded);
        let (mut text, mut line_starts) = (String::with_capacity(whole.len()), vec![0]);
        let mut characters = whole.chars().peekable();
        while let Some(character) = characters.next() {
            if matches!(character, '\n' | '\r') {
                characters.next_if(|&next| matches!(next, '\n' | '\r') && next != character);
                text.push('\n');
                line_starts.push(text.len());
            } else {
                text.push(character);
            }
        }
        Self { text, line_starts }
    }

    pub fn text(&self) -> &str {
        &self.text
    }

    /// The line that holds the byte at `offset`, counted from 1.
    pub fn line_at(&self, offset: usize) -> usize {
        self.line_starts.partition_point(|&start| start <= offset)
    }

    /// The column of the byte at `offset`, in characters, counted from 1.
    pub fn column_at(&self, offset: usize) -> usize {
        let start = self.line_starts[self.line_at(offset) - 1];
        self.text[start..offset].chars().count() + 1
    }

    fn line(&self, number: usize) -> Option<Range<usize>> {
        let start = *self.line_starts.get(number.checked_sub(1)?)?;
        let next = self.line_starts.get(number);
        Some(start..next.map_or(self.text.len(), |next| next - 1))
    }

    /// A line without the space around it.
    pub fn code_on(&self, number: usize) -> Option<Range<usize>> {
        let line = self.line(number)?;
        let unindented = self.text[line.clone()].trim_start();
        let start = line.end - unindented.len();
        Some(start..start + unindented.trim_end().len())
    }

    /// The line on which `span` starts, with the span marked.
    pub fn excerpt(
        &self,
        name: &str,
        span: &Range<usize>,
    ) -> Snippet<'static, Annotation<'static>> {
        let (text, number) = (&self.text, self.line_at(span.start));
        let line = self.line(number).unwrap_or_default();
        let from = text.ceil_char_boundary(span.start.saturating_sub(MAX_PIECE_BYTES));
        let up_to = |at: usize| text.floor_char_boundary(line.end.min(at + MAX_PIECE_BYTES));
        let end = up_to(span.start).min(span.end);
        let [before, marked, after] = [
            from.max(line.start)..span.start,
            span.start..end,
            end..up_to(end),
        ]
        .map(|piece| printable(&text[piece]));
        let mark = before.len()..before.len() + marked.len();
        Snippet::source([before, marked, after].concat())
            .line_start(number)
            .path(one_line(&printable(name)))
            .annotation(AnnotationKind::Primary.span(mark))
    }
}

/// Uses colour on a terminal, unless the environment asks for none.
pub fn renderer(is_terminal: bool) -> Renderer {
    let variable = |name| std::env::var_os(name).unwrap_or_default();
    match is_terminal && variable("NO_COLOR").is_empty() && variable("TERM") != "dumb" {
        true => Renderer::styled(),
        false => Renderer::plain(),
    }
}
