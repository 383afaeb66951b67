use mlua::{BorrowedStr, Table, Value};

use super::Module;
use crate::text::without_mark;
use crate::values::{self, Format};

pub fn install(json: &Module) -> mlua::Result<()> {
    json.function("encode", |lua, (value, options): (Value, Value)| {
        let format = if is_strict(&options)? {
            Format::StrictJson
        } else {
            Format::Json
        };
        lua.create_string(values::to_bytes(lua, value, format)?)
    })?;
    json.function("encode_pretty", |lua, (value, options): (Value, Value)| {
        let format = if is_strict(&options)? {
            Format::StrictPrettyJson
        } else {
            Format::PrettyJson
        };
        let mut text = values::to_bytes(lua, value, format)?;
        text.push(b'\n');
        lua.create_string(text)
    })?;
    json.function("decode", |lua, text: BorrowedStr| {
        values::from_json(lua, "json.decode", without_mark(&text))
    })?;
    json.function("array", |lua, items: Option<Table>| {
        let items = items.map_or_else(|| lua.create_table(), Ok)?;
        let mark = values::array_mark(lua)?;
        if items.metatable().is_some_and(|present| present != mark) {
            return Err(crate::failure::error(
                "json.array: the table already has a metatable",
            ));
        }
        items.set_metatable(Some(mark))?;
        Ok(items)
    })?;
    json.table.raw_set("null", values::NULL)
}

/// Other options are ignored, as in airsl: scripts pass those of other JSON libraries.
fn is_strict(options: &Value) -> mlua::Result<bool> {
    options
        .as_table()
        .map_or(Ok(false), |options| options.raw_get("strict"))
}
