//! JSON as JavaScript and Python write it, which is more than `json.decode` takes: half of a
//! surrogate pair, `NaN` and `Infinity`, a number past a float's range, and nesting of any depth.

use mlua::{Lua, Table, Value};
use serde::de::{Deserializer, IgnoredAny, Visitor};

use crate::failure::error;
use crate::{text, values};

struct Reader<'a> {
    lua: &'a Lua,
    operation: &'a str,
    text: &'a str,
    rest: &'a str,
}

pub fn decode(lua: &Lua, operation: &str, text: &str) -> mlua::Result<Value> {
    let mut reader = Reader {
        lua,
        operation,
        text,
        rest: text,
    };
    // The tables that enclose the current one. In a Lua table, so that only memory bounds the depth.
    let outer = lua.create_table()?;
    let (root, mut open) = reader.begin_value()?;
    while let Some(table) = open.take() {
        let is_array = table.has_metatable();
        if reader.skip(if is_array { ']' } else { '}' }) {
            open = outer.raw_pop()?;
            continue;
        }
        if !table.is_empty() {
            reader.expect(',')?;
        }
        let key = match is_array {
            true => Value::Integer(table.raw_len() as i64 + 1),
            false => reader.key()?,
        };
        let (value, inner) = reader.begin_value()?;
        table.raw_set(key, value)?;
        if inner.is_some() {
            outer.raw_push(&table)?;
        }
        open = inner.or(Some(table));
    }
    reader.skip_space();
    match reader.rest {
        "" => Ok(root),
        _ => Err(reader.expected("the end")),
    }
}

impl Reader<'_> {
    fn expected(&self, what: &str) -> mlua::Error {
        let line = text::line_at(self.text.as_bytes(), self.text.len() - self.rest.len());
        error(format!(
            "{}: invalid JSON: expected {what} at line {line}",
            self.operation
        ))
    }

    fn skip_space(&mut self) {
        self.rest = self.rest.trim_start_matches([' ', '\t', '\n', '\r']);
    }

    fn skip(&mut self, mark: char) -> bool {
        self.skip_space();
        self.rest
            .strip_prefix(mark)
            .map(|rest| self.rest = rest)
            .is_some()
    }

    fn expect(&mut self, mark: char) -> mlua::Result<()> {
        self.skip(mark)
            .then_some(())
            .ok_or_else(|| self.expected(&format!("`{mark}`")))
    }

    fn key(&mut self) -> mlua::Result<Value> {
        let key = self.string()?;
        self.expect(':').map(|()| key)
    }

    /// A whole scalar, or a new table that is also given second because it is still to be filled.
    fn begin_value(&mut self) -> mlua::Result<(Value, Option<Table>)> {
        let table = if self.skip('[') {
            values::new_array(self.lua)?
        } else if self.skip('{') {
            self.lua.create_table()?
        } else if self.rest.starts_with('"') {
            return Ok((self.string()?, None));
        } else {
            return Ok((self.word()?, None));
        };
        Ok((Value::Table(table.clone()), Some(table)))
    }

    fn string(&mut self) -> mlua::Result<Value> {
        self.skip_space();
        // serde_json checks no surrogate in a string that it skips, or that it reads as bytes.
        let mut skipped = serde_json::Deserializer::from_str(self.rest).into_iter::<IgnoredAny>();
        if !self.rest.starts_with('"') || !matches!(skipped.next(), Some(Ok(_))) {
            return Err(self.expected("a whole string"));
        }
        let (literal, rest) = self.rest.split_at(skipped.byte_offset());
        let text = serde_json::Deserializer::from_str(literal).deserialize_bytes(Mended);
        let text = text.map_err(|_| self.expected("a whole string"))?;
        self.rest = rest;
        self.lua.create_string(text).map(Value::String)
    }

    fn word(&mut self) -> mlua::Result<Value> {
        let is_end = |c: char| !c.is_ascii_alphanumeric() && !"+-.".contains(c);
        let (word, rest) = self
            .rest
            .split_at(self.rest.find(is_end).unwrap_or(self.rest.len()));
        let value = match word {
            "null" => values::NULL,
            "true" | "false" => Value::Boolean(word == "true"),
            "NaN" => Value::Number(f64::NAN),
            "Infinity" => Value::Number(f64::INFINITY),
            "-Infinity" => Value::Number(f64::NEG_INFINITY),
            _ => number(word).ok_or_else(|| self.expected("a value"))?,
        };
        self.rest = rest;
        Ok(value)
    }
}

fn number(word: &str) -> Option<Value> {
    serde_json::from_str::<IgnoredAny>(word).ok()?;
    match word.parse() {
        Ok(integer) if word != "-0" => Some(Value::Integer(integer)),
        _ => word.parse().ok().map(Value::Number),
    }
}

/// Reads a string with U+FFFD for each lone surrogate, so that every text function takes it.
struct Mended;

impl Visitor<'_> for Mended {
    type Value = String;

    fn expecting(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str("a string")
    }

    fn visit_bytes<E>(self, bytes: &[u8]) -> Result<String, E> {
        const SURROGATE_START: u8 = 0xED;
        let mut text = String::with_capacity(bytes.len());
        for chunk in bytes.utf8_chunks() {
            text.push_str(chunk.valid());
            if chunk.invalid().first() == Some(&SURROGATE_START) {
                text.push(char::REPLACEMENT_CHARACTER);
            }
        }
        Ok(text)
    }
}
