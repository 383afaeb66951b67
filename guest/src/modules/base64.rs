use base64::Engine;
use base64::engine::general_purpose::{STANDARD, STANDARD_NO_PAD};
use mlua::BorrowedBytes;

use super::Module;
use crate::failure::error;

pub fn install(base64: &Module) -> mlua::Result<()> {
    base64.function("encode", |_, bytes: BorrowedBytes| {
        Ok(STANDARD.encode(bytes))
    })?;
    base64.function("decode", |lua, text: BorrowedBytes| {
        // Tools wrap their output in lines, and some leave the padding off.
        let digits: Vec<u8> = text
            .iter()
            .copied()
            .filter(|byte| !byte.is_ascii_whitespace())
            .collect();
        let engine = if digits.ends_with(b"=") {
            STANDARD
        } else {
            STANDARD_NO_PAD
        };
        let bytes = engine.decode(digits);
        lua.create_string(
            bytes.map_err(|cause| error(format!("base64.decode: not valid base64: {cause}")))?,
        )
    })
}
