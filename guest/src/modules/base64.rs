use base64::Engine;
use base64::engine::general_purpose::{STANDARD, STANDARD_NO_PAD, URL_SAFE, URL_SAFE_NO_PAD};
use mlua::{BorrowedBytes, Value};

use super::Module;
use super::options::Options;
use crate::failure::error;

pub fn install(base64: &Module) -> mlua::Result<()> {
    base64.function("encode", |_, (bytes, options): (BorrowedBytes, Value)| {
        Ok(match is_for_urls("base64.encode", &options)? {
            true => URL_SAFE_NO_PAD.encode(bytes),
            false => STANDARD.encode(bytes),
        })
    })?;
    base64.function("decode", |lua, (text, options): (BorrowedBytes, Value)| {
        // Tools wrap their output in lines, and some leave the padding off.
        let digits: Vec<u8> = text
            .iter()
            .copied()
            .filter(|byte| !byte.is_ascii_whitespace())
            .collect();
        let engine = match (
            is_for_urls("base64.decode", &options)?,
            digits.ends_with(b"="),
        ) {
            (false, true) => STANDARD,
            (false, false) => STANDARD_NO_PAD,
            (true, true) => URL_SAFE,
            (true, false) => URL_SAFE_NO_PAD,
        };
        let bytes = engine.decode(digits);
        lua.create_string(
            bytes.map_err(|cause| error(format!("base64.decode: not valid base64: {cause}")))?,
        )
    })
}

/// An extra argument that is no table is ignored: `decode(text:gsub(…))` passes a count.
fn is_for_urls(operation: &'static str, options: &Value) -> mlua::Result<bool> {
    Ok(Options::optional(operation, options.as_table(), &["url"])?.flag("url")? == Some(true))
}
