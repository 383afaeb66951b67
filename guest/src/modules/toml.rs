//! TOML text.

use std::fmt::Display;
use std::ops::Range;

use mlua::{BorrowedBytes, Lua, Table, Value};
use toml::Spanned;
use toml::de::{DeTable, DeValue};

use super::Module;
use crate::failure::error;
use crate::text;
use crate::values::{self, Format};

/// The parser's tree, which the Lua ceiling does not count, is many times the size of its text.
const MAX_BYTES: usize = 1 << 20;
const MAX_DEPTH: usize = 128;

pub fn install(module: &Module) -> mlua::Result<()> {
    module.function("decode", |lua, bytes: BorrowedBytes| {
        let text = text::document("toml.decode", &bytes, MAX_BYTES)?;
        let decoder = Decoder { lua, text };
        let root = DeTable::parse(text)
            .map_err(|cause| decoder.fault(cause.span().unwrap_or_default(), cause.message()))?;
        decoder.table(root.get_ref(), 1)
    })?;
    module.function("encode", encode)
}

/// TOML's serializer reads a value more than once, so it gets a tree and not the Lua stack.
fn encode(lua: &Lua, table: Table) -> mlua::Result<String> {
    let refusal = |cause: &dyn Display| error(format!("cannot encode as TOML: {cause}"));
    let json = values::to_bytes(lua, table, Format::JsonForToml)?;
    if json.len() > MAX_BYTES {
        return Err(refusal(&format_args!(
            "the value is larger than {MAX_BYTES} bytes"
        )));
    }
    if !json.starts_with(b"{") {
        return Err(refusal(&"a document is a table by name, not a list"));
    }
    let tree: toml::Table =
        serde_json::from_slice(&json).map_err(|cause| match cause.is_data() {
            true => refusal(&"it holds a null, or a number that is not finite"),
            false => refusal(&format_args!("tables nest {MAX_DEPTH} deep or more")),
        })?;
    toml::to_string(&tree).map_err(|cause| refusal(&cause))
}

struct Decoder<'a> {
    lua: &'a Lua,
    text: &'a str,
}

impl Decoder<'_> {
    fn fault(&self, at: Range<usize>, cause: impl Display) -> mlua::Error {
        let line = text::line_at(self.text.as_bytes(), at.start);
        error(format!("toml.decode: line {line}: {cause}"))
    }

    fn table(&self, entries: &DeTable, depth: usize) -> mlua::Result<Table> {
        let table = self.lua.create_table_with_capacity(0, entries.len())?;
        for (name, value) in entries {
            table.raw_set(&**name.get_ref(), self.value(value, depth + 1)?)?;
        }
        Ok(table)
    }

    fn value(&self, value: &Spanned<DeValue>, depth: usize) -> mlua::Result<Value> {
        let fault = |cause: &dyn Display| self.fault(value.span(), cause);
        let string = |text: &str| self.lua.create_string(text).map(Value::String);
        match value.get_ref() {
            DeValue::String(text) => string(text),
            DeValue::Datetime(moment) => string(&moment.to_string()),
            DeValue::Boolean(flag) => Ok(Value::Boolean(*flag)),
            DeValue::Integer(digits) => i64::from_str_radix(digits.as_str(), digits.radix())
                .map(Value::Integer)
                .map_err(|_| fault(&"the integer does not fit 64 bits")),
            DeValue::Float(digits) => digits
                .as_str()
                .parse()
                .map(Value::Number)
                .map_err(|cause| fault(&cause)),
            _ if depth > MAX_DEPTH => {
                Err(fault(&format_args!("tables nest deeper than {MAX_DEPTH}")))
            }
            DeValue::Table(entries) => self.table(entries, depth).map(Value::Table),
            DeValue::Array(items) => {
                let array = values::new_array(self.lua)?;
                for item in items.iter() {
                    array.raw_push(self.value(item, depth + 1)?)?;
                }
                Ok(Value::Table(array))
            }
        }
    }
}
