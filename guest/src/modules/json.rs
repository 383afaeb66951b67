use mlua::{BorrowedStr, Table, Value};

use super::Module;
use crate::values::{self, Format};

pub fn install(json: &Module) -> mlua::Result<()> {
    json.function("encode", |lua, value: Value| {
        lua.create_string(values::to_bytes(lua, value, Format::Json)?)
    })?;
    json.function("encode_pretty", |lua, value: Value| {
        let mut text = values::to_bytes(lua, value, Format::PrettyJson)?;
        text.push(b'\n');
        lua.create_string(text)
    })?;
    json.function("decode", |lua, text: BorrowedStr| {
        values::from_json(lua, "json.decode", &text)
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
