//! Rows as text.

use mlua::{Lua, LuaString, Table, Value};

use super::MAX_COLUMNS;
use super::guess::USUAL_SEPARATORS;
use crate::failure::error;
use crate::modules::decimal;
use crate::modules::options::Options;
use crate::stop;
use crate::values::viewed;

const KNOWN: [&str; 4] = ["columns", "formulas", "header", "separator"];

pub fn encode(lua: &Lua, (rows, options): (Table, Option<Table>)) -> mlua::Result<LuaString> {
    let options = Options::optional("csv.encode", options.as_ref(), &KNOWN)?;
    let mut writer = Writer {
        lua,
        text: Vec::new(),
        separator: super::separator(&options)?.unwrap_or(b','),
        keeps_formulas: options.flag("formulas")? == Some(true),
    };
    if rows.pairs::<Value, Value>().count() != rows.raw_len() {
        return Err(error("csv.encode: give a list of rows"));
    }
    let columns = match options.get::<Table>("columns", "a list of names")? {
        Some(names) if (1..=MAX_COLUMNS).contains(&names.raw_len()) => {
            let names = (1..=names.raw_len())
                .map(|at| names.raw_get(at))
                .collect::<Result<_, _>>();
            names.map_err(|_| options.must_be("columns", "a list of names"))?
        }
        Some(_) => {
            return Err(options.must_be("columns", &format!("a list of 1 to {MAX_COLUMNS} names")));
        }
        None => names_in(lua, &rows)?,
    };
    if options.flag("header")? != Some(false) && !columns.is_empty() {
        writer.row(0, columns.len(), |at| {
            Ok(Value::String(columns[at].clone()))
        })?;
    }
    for number in 1..=rows.raw_len() {
        let row = row_at(&rows, number)?;
        match last_position(&row, number)? {
            0 => writer.row(number, columns.len(), |at| row.raw_get(&columns[at]))?,
            last => writer.row(number, last.max(columns.len()), |at| row.raw_get(at + 1))?,
        }
    }
    lua.create_string(writer.text)
}

fn fault(row: usize, cause: impl std::fmt::Display) -> mlua::Error {
    error(format!("csv.encode: row {row}: {cause}"))
}

fn row_at(rows: &Table, number: usize) -> mlua::Result<Table> {
    match rows.raw_get(number)? {
        Value::Table(row) => Ok(viewed(row)),
        other => Err(fault(
            number,
            format_args!("a {} value is not a row", other.type_name()),
        )),
    }
}

/// How long a row that is a list is, holes included, or 0 for a row by name.
fn last_position(row: &Table, number: usize) -> mlua::Result<usize> {
    let (mut last, mut has_names) = (0, false);
    row.for_each(|key: Value, _: Value| {
        match key {
            Value::String(_) => has_names = true,
            Value::Integer(at) if (1..=MAX_COLUMNS as i64).contains(&at) => {
                last = last.max(at as usize)
            }
            _ => {
                return Err(fault(
                    number,
                    format_args!("a key must be a name, or a position up to {MAX_COLUMNS}"),
                ));
            }
        }
        Ok(())
    })?;
    match has_names && last > 0 {
        true => Err(fault(number, "it has both names and positions")),
        false => Ok(last),
    }
}

/// Every name that some row has, in byte order.
fn names_in(lua: &Lua, rows: &Table) -> mlua::Result<Vec<LuaString>> {
    let (seen, mut names) = (lua.create_table()?, Vec::new());
    for number in 1..=rows.raw_len() {
        row_at(rows, number)?.for_each(|key: Value, _: Value| match key {
            Value::String(name) if !seen.raw_get::<bool>(&name)? => {
                if names.len() == MAX_COLUMNS {
                    return Err(fault(
                        number,
                        format_args!("there are more than {MAX_COLUMNS} columns"),
                    ));
                }
                names.push(name.clone());
                seen.raw_set(name, true)
            }
            _ => Ok(()),
        })?;
    }
    names.sort();
    Ok(names)
}

struct Writer<'a> {
    lua: &'a Lua,
    text: Vec<u8>,
    separator: u8,
    keeps_formulas: bool,
}

impl Writer<'_> {
    fn row(
        &mut self,
        number: usize,
        width: usize,
        cell_at: impl Fn(usize) -> mlua::Result<Value>,
    ) -> mlua::Result<()> {
        let start = self.text.len();
        for at in 0..width {
            if at > 0 {
                self.text.push(self.separator);
            }
            match cell_at(at)? {
                value if value.is_nil() || value.is_null() => {}
                Value::Boolean(flag) => self.cell(flag.to_string().as_bytes()),
                value => {
                    let kind = value.type_name();
                    let text = decimal::as_exact_text(self.lua, value)?.ok_or_else(|| {
                        fault(number, format_args!("cell {} is a {kind} value", at + 1))
                    })?;
                    self.cell(&text.as_bytes());
                }
            }
            stop::check_room(self.text.len())?;
        }
        // It would be taken for a blank line.
        if width == 1 && self.text[start..].trim_ascii().is_empty() {
            self.text.insert(start, b'"');
            self.text.push(b'"');
        }
        self.text.push(b'\n');
        Ok(())
    }

    fn cell(&mut self, text: &[u8]) {
        // A spreadsheet may split at another separator than ours, and so start a cell anywhere.
        let is_special = |byte: &u8| {
            *byte == self.separator || USUAL_SEPARATORS.contains(byte) || b"\"\r\n".contains(byte)
        };
        let quote: &[u8] = if text.iter().any(is_special) {
            b"\""
        } else {
            b""
        };
        self.text.extend_from_slice(quote);
        if !self.keeps_formulas && is_formula(text) {
            self.text.push(b'\'');
        }
        for piece in text.split_inclusive(|&byte| byte == b'"') {
            self.text.extend_from_slice(piece);
            if piece.ends_with(b"\"") {
                self.text.push(b'"');
            }
        }
        self.text.extend_from_slice(quote);
    }
}

/// Whether a spreadsheet would work the cell out. A signed number it only reads.
fn is_formula(text: &[u8]) -> bool {
    let is_number = |digits: &[u8]| {
        digits
            .first()
            .is_some_and(|&first| first == b'.' || first.is_ascii_digit())
            && str::from_utf8(digits)
                .is_ok_and(|digits| digits.replace(',', ".").parse::<f64>().is_ok())
    };
    match text.trim_ascii_start() {
        [b'=' | b'@', ..] => true,
        [b'+' | b'-', digits @ ..] => !is_number(digits),
        _ => false,
    }
}
