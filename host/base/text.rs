//! A script's text on a terminal.

use std::borrow::Cow;

/// Spells out control characters other than newline and tab, and those that reorder text.
///
/// The messages of [`Error`](crate::Error) have been through this already.
///
/// ```
/// assert_eq!(airsl_wasm::printable("\x1b[2Jhi"), "\\u{1b}[2Jhi");
/// ```
pub fn printable(text: &str) -> Cow<'_, str> {
    if !text.chars().any(is_unsafe) {
        return text.into();
    }
    let mut shown = String::with_capacity(text.len());
    for character in text.chars() {
        match is_unsafe(character) {
            true => shown.extend(character.escape_unicode()),
            false => shown.push(character),
        }
    }
    shown.into()
}

pub(crate) fn is_unsafe(character: char) -> bool {
    match character {
        '\n' | '\t' => false,
        '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}' => true,
        other => other.is_control(),
    }
}

/// Later lines are indented, so that none can pass for a diagnostic of its own.
pub(crate) fn continued(text: &str) -> String {
    printable(text).replace('\n', "\n  ")
}
