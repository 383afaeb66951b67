//! Lua strings as text.
#![allow(unsafe_code)]

use std::ops::Deref;

use mlua::{BorrowedBytes, FromLua, Lua, Value};

use crate::failure::error;

/// Set among a string's marks once it is known to be UTF-8. See `lua/modules.c`.
const CHECKED: u8 = 1 << 7;

unsafe extern "C" {
    fn airsl_string_marks(contents: *const u8) -> *mut u8;
}

/// A UTF-8 argument that is checked once in the string's life.
///
/// A function that reads only part of its text needs this, or a loop over the text is quadratic.
pub struct Text(BorrowedBytes);

impl FromLua for Text {
    fn from_lua(value: Value, lua: &Lua) -> mlua::Result<Self> {
        let bytes = BorrowedBytes::from_lua(value, lua)?;
        // SAFETY: `bytes` is the whole of a string that it keeps alive, and no Lua code runs here.
        let marks = unsafe { &mut *airsl_string_marks(bytes.as_ptr()) };
        if *marks & CHECKED == 0 {
            str::from_utf8(&bytes).map_err(|cause| mlua::Error::FromLuaConversionError {
                from: "string",
                to: "&str".into(),
                message: Some(cause.to_string()),
            })?;
            *marks |= CHECKED;
        }
        Ok(Self(bytes))
    }
}

impl Deref for Text {
    type Target = str;

    fn deref(&self) -> &str {
        // SAFETY: the string has been checked, and Lua's strings never change.
        unsafe { str::from_utf8_unchecked(&self.0) }
    }
}

/// Without the byte-order mark that some editors put first.
pub fn without_mark(text: &str) -> &str {
    text.strip_prefix('\u{feff}').unwrap_or(text)
}

/// The line, from 1, that holds the byte at `offset`.
pub fn line_at(bytes: &[u8], offset: usize) -> usize {
    memchr::memchr_iter(b'\n', &bytes[..offset.min(bytes.len())]).count() + 1
}

/// The text of a file of at most `most_bytes`, or an error that says why it is none.
pub fn document<'a>(operation: &str, bytes: &'a [u8], most_bytes: usize) -> mlua::Result<&'a str> {
    if bytes.len() > most_bytes {
        return Err(error(format!(
            "{operation}: the text is longer than {most_bytes} bytes"
        )));
    }
    str::from_utf8(bytes).map(without_mark).map_err(|cause| {
        let line = line_at(bytes, cause.valid_up_to());
        error(format!("{operation}: line {line}: the text is not UTF-8"))
    })
}
