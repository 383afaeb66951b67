//! A table of options, read so that a mistake names the function and the field.

use mlua::{BorrowedBytes, FromLua, Table, Value};

use crate::failure::{error, quoted};
use crate::values::viewed;

pub struct Options<'a> {
    operation: &'static str,
    table: Option<&'a Table>,
}

impl<'a> Options<'a> {
    /// A misspelt option would otherwise be ignored in silence.
    pub fn new(operation: &'static str, table: &'a Table, known: &[&str]) -> mlua::Result<Self> {
        table.for_each(|key: Value, _: Value| {
            let key = key.to_string()?;
            if known.contains(&key.as_str()) {
                return Ok(());
            }
            Err(error(format!(
                "{operation}: unknown option {}; the options are {}",
                quoted(&key),
                known.join(", ")
            )))
        })?;
        Ok(Self {
            operation,
            table: Some(table),
        })
    }

    /// For a last argument that may be left out.
    pub fn optional(
        operation: &'static str,
        table: Option<&'a Table>,
        known: &[&str],
    ) -> mlua::Result<Self> {
        match table {
            Some(table) => Self::new(operation, table, known),
            None => Ok(Self { operation, table }),
        }
    }

    pub fn must_be(&self, key: &str, kind: &str) -> mlua::Error {
        error(format!("{}: `{key}` must be {kind}", self.operation))
    }

    pub fn get<T: FromLua>(&self, key: &str, kind: &str) -> mlua::Result<Option<T>> {
        let Some(table) = self.table else {
            return Ok(None);
        };
        table.get(key).map_err(|cause| match cause {
            mlua::Error::FromLuaConversionError { .. } => self.must_be(key, kind),
            other => other,
        })
    }

    pub fn flag(&self, key: &str) -> mlua::Result<Option<bool>> {
        match self.get(key, "")? {
            None => Ok(None),
            Some(Value::Boolean(flag)) => Ok(Some(flag)),
            Some(_) => Err(self.must_be(key, "true or false")),
        }
    }

    pub fn text(&self, key: &str) -> mlua::Result<Option<String>> {
        self.get(key, "UTF-8 text")
    }

    pub fn bytes(&self, key: &str) -> mlua::Result<Option<Vec<u8>>> {
        let bytes = self.get::<BorrowedBytes>(key, "a string")?;
        Ok(bytes.map(|bytes| bytes.to_vec()))
    }

    /// The `timeout` option, which is given in seconds.
    pub fn timeout_ms(&self) -> mlua::Result<Option<u64>> {
        self.milliseconds("timeout")
    }

    /// An option that is given in seconds.
    pub fn milliseconds(&self, key: &str) -> mlua::Result<Option<u64>> {
        const KIND: &str = "a number of seconds above 0";
        match self.get::<f64>(key, KIND)? {
            None => Ok(None),
            Some(seconds) if seconds > 0.0 => Ok(Some((seconds * 1000.0).ceil() as u64)),
            Some(_) => Err(self.must_be(key, KIND)),
        }
    }

    /// An option that maps names to text, in name order.
    pub fn text_by_name(&self, key: &str) -> mlua::Result<Vec<(String, String)>> {
        const KIND: &str = "a table of UTF-8 text by name, such as { name = 'value' }";
        let mut entries = Vec::new();
        if let Some(map) = self.get(key, KIND)?.map(viewed) {
            for entry in map.pairs::<Value, String>() {
                let entry = match entry {
                    Ok((Value::String(name), value)) => {
                        name.to_str().ok().map(|name| (name.to_owned(), value))
                    }
                    _ => None,
                };
                entries.push(entry.ok_or_else(|| self.must_be(key, KIND))?);
            }
        }
        entries.sort();
        Ok(entries)
    }
}
