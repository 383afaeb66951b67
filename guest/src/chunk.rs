//! Source files as people save them.

/// The text to compile: without a byte-order mark or a `#!` line, and with its lines in place.
pub fn text<'a>(name: &str, source: &'a [u8]) -> Result<&'a str, String> {
    if source.starts_with(b"\x1bLua") {
        return Err(format!(
            "{name}:1: this is a precompiled binary chunk; only source text runs"
        ));
    }
    let text = str::from_utf8(source).map_err(|error| {
        let line = source[..error.valid_up_to()]
            .split(|&byte| byte == b'\n')
            .count();
        format!("{name}:{line}: the source is not valid UTF-8; save it as UTF-8")
    })?;
    let text = text.strip_prefix('\u{feff}').unwrap_or(text);
    if text.starts_with('#') {
        return Ok(&text[text.find(['\n', '\r']).unwrap_or(text.len())..]);
    }
    Ok(text)
}
