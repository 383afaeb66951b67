//! YAML 1.2 text.

mod decode;
mod scalar;

use mlua::{BorrowedBytes, Value};

use super::Module;
use crate::failure::error;
use crate::values::{self, Format};

pub fn install(yaml: &Module) -> mlua::Result<()> {
    yaml.function("decode", |lua, bytes: BorrowedBytes| {
        let documents = decode::documents(lua, "yaml.decode", &bytes)?;
        match documents.raw_len() {
            0 => Ok(values::NULL),
            1 => documents.raw_get(1),
            count => Err(error(format!(
                "yaml.decode: the text has {count} documents; read them with yaml.decode_all"
            ))),
        }
    })?;
    yaml.function("decode_all", |lua, bytes: BorrowedBytes| {
        decode::documents(lua, "yaml.decode_all", &bytes)
    })?;
    yaml.function("encode", |lua, value: Value| {
        lua.create_string(values::to_bytes(lua, value, Format::Yaml)?)
    })
}
