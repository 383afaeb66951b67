//! Source files as people save them.

use crate::language::features;

/// The text to compile: without a byte-order mark or a `#!` line, and with its lines in place.
pub fn text<'a>(name: &str, source: &'a [u8]) -> Result<&'a [u8], String> {
    if source.starts_with(b"\x1bLua") {
        return Err(format!(
            "{name}:1: this is a precompiled binary chunk; only source text runs"
        ));
    }
    // Lua itself takes any bytes in strings and comments, and some libraries are saved as Latin-1.
    if !features().standalone || is_utf16(source) {
        check_encoding(name, source)?;
    }
    let text = source.strip_prefix("\u{feff}".as_bytes()).unwrap_or(source);
    if text.starts_with(b"#") {
        let end = text.iter().position(|byte| b"\n\r".contains(byte));
        return Ok(&text[end.unwrap_or(text.len())..]);
    }
    Ok(text)
}

fn is_utf16(source: &[u8]) -> bool {
    source.starts_with(b"\xff\xfe") || source.starts_with(b"\xfe\xff")
}

fn check_encoding(name: &str, source: &[u8]) -> Result<(), String> {
    str::from_utf8(source).map(drop).map_err(|error| {
        let line = source[..error.valid_up_to()]
            .split(|&byte| byte == b'\n')
            .count();
        format!("{name}:{line}: the source is not valid UTF-8; save it as UTF-8")
    })
}
