//! Comma-separated values, as spreadsheets save and open them.

mod encode;
mod guess;
mod quotes;
mod records;
mod rows;
mod simple_line;

use mlua::{BorrowedBytes, Nil, Table};

use self::records::Source;
use self::rows::Rows;
use super::Module;
use super::lines::Reader;
use super::options::Options;
use crate::failure::Raise;

/// As many as a spreadsheet has.
const MAX_COLUMNS: usize = 16_384;

pub fn install(csv: &Module) -> mlua::Result<()> {
    csv.function(
        "decode",
        |lua, (text, options): (BorrowedBytes, Option<Table>)| {
            let mut rows = Rows::open(lua, "csv.decode", options, || Ok(Source::Text(text)))?;
            Ok((rows.all(lua)?, rows.columns()))
        },
    )?;
    csv.function("encode", encode::encode)?;

    let next_batch = csv.lua.create_function(rows::next_batch)?;
    csv.function(
        "rows",
        move |lua, (path, options): (String, Option<Table>)| {
            let source = || Reader::open(path).map(Source::file).or_raise("csv.rows");
            let rows = Rows::open(lua, "csv.rows", options, source)?;
            let columns = rows.columns();
            let rows = lua.create_userdata(rows)?;
            // The fourth value of a generic `for` is closed when the loop is left.
            Ok((rows::iterator(lua, &next_batch, &rows)?, columns, Nil, rows))
        },
    )
}

fn separator(options: &Options) -> mlua::Result<Option<u8>> {
    match options.bytes("separator")?.as_deref() {
        None => Ok(None),
        Some(&[byte]) if can_separate(byte) => Ok(Some(byte)),
        Some(_) => Err(options.must_be(
            "separator",
            "one ASCII character, other than a quote or a line break",
        )),
    }
}

fn can_separate(byte: u8) -> bool {
    byte.is_ascii() && !b"\"\r\n".contains(&byte)
}
