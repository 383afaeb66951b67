//! Records as Lua tables.
#![allow(unsafe_code)]

use std::ffi::c_int;

use mlua::{AnyUserData, Function, Lua, Table, UserData, UserDataMethods, ffi, lua_State};

use super::records::{Cell, Records, Source};
use crate::failure::quoted;
use crate::modules::options::Options;
use crate::values;

/// How much text an iterator turns into tables at a time. A call through mlua for each row would
/// cost as much as the row.
const BATCH_BYTES: usize = 4096;
const USUAL_BATCH_ROWS: c_int = 128;
const SKIP_ADVICE: &str = "set `skip` to the number of lines above the header";

unsafe extern "C-unwind" {
    fn airsl_next_row(state: *mut lua_State) -> c_int;
}

unsafe extern "C" {
    fn airsl_push_row(state: *mut lua_State, shape: c_int, text: *const u8, cells: *const Cell);
}

struct Header {
    /// The names in order, for the script.
    columns: Table,
    /// Each name's position from 0. The script never sees it.
    shape: Table,
    width: usize,
}

pub struct Rows {
    records: Records,
    header: Option<Header>,
    /// Raised once the rows before it have been taken, and from then on, so that no row is skipped.
    fault: Option<mlua::Error>,
}

impl Rows {
    pub fn open(
        lua: &Lua,
        operation: &'static str,
        options: Option<Table>,
        source: impl FnOnce() -> mlua::Result<Source>,
    ) -> mlua::Result<Self> {
        let options = Options::optional(
            operation,
            options.as_ref(),
            &["header", "separator", "skip"],
        )?;
        let (separator, has_header) = (super::separator(&options)?, options.flag("header")?);
        let skip = options.get::<u32>("skip", "a number of lines")?;
        let mut records = Records::new(operation, source()?, separator, skip.unwrap_or(0).into())?;
        let header = match has_header {
            Some(false) => None,
            _ => Some(read_header(lua, &mut records, skip.is_some())?),
        };
        Ok(Self {
            records,
            header,
            fault: None,
        })
    }

    pub fn columns(&self) -> Option<Table> {
        self.header.as_ref().map(|header| header.columns.clone())
    }

    pub fn all(&mut self, lua: &Lua) -> mlua::Result<Table> {
        let rows = self.batch(lua, usize::MAX)?;
        rows.set_metatable(Some(values::array_mark(lua)?))?;
        self.fault.take().map_or(Ok(rows), Err)
    }

    /// The rows in about the next `bytes` of text. There are none only at the end.
    fn batch(&mut self, lua: &Lua, bytes: usize) -> mlua::Result<Table> {
        if let Some(fault) = &self.fault {
            return Err(fault.clone());
        }
        let shape = self.header.as_ref().map(|header| header.shape.clone());
        // SAFETY: the call is protected, and its stack holds the shape.
        let batch = unsafe { lua.exec_raw::<Table>(shape, |state| self.push_batch(state, bytes)) };
        if let Err(cause) = &batch {
            self.fault = Some(cause.clone());
        }
        let Some(fault) = &self.fault else {
            return batch;
        };
        self.records.close();
        batch
            .ok()
            .filter(|rows| !rows.is_empty())
            .ok_or_else(|| fault.clone())
    }

    /// Replaces the shape, which is all that the stack holds, with a list of rows.
    ///
    /// A memory error leaves this function without drops, so it owns nothing.
    unsafe fn push_batch(&mut self, state: *mut lua_State, mut bytes: usize) {
        let mut count = 0;
        // SAFETY: a protected call has room for these values. `advance` has checked that the
        // record has a cell for each position in the shape, and so that the shape is not empty.
        unsafe {
            ffi::lua_createtable(state, USUAL_BATCH_ROWS, 0);
            while bytes > 0 && self.advance() {
                let (text, cells) = (self.records.text(), &self.records.cells);
                if self.header.is_some() {
                    airsl_push_row(state, 1, text.as_ptr(), cells.as_ptr());
                } else {
                    ffi::lua_createtable(state, cells.len() as c_int, 0);
                    for (position, cell) in (1..).zip(cells) {
                        let cell = &text[cell.start..cell.end];
                        ffi::lua_pushlstring(state, cell.as_ptr().cast(), cell.len());
                        ffi::lua_rawseti(state, -2, position);
                    }
                }
                count += 1;
                ffi::lua_rawseti(state, 2, count);
                bytes =
                    bytes.saturating_sub(cells.len() + cells[cells.len() - 1].end - cells[0].start);
            }
            ffi::lua_remove(state, 1);
        }
    }

    /// False at the end, or after noting a fault.
    #[inline(always)]
    fn advance(&mut self) -> bool {
        match self.records.advance() {
            Ok(true) => {}
            Ok(false) => return false,
            Err(fault) => {
                self.fault = Some(fault);
                return false;
            }
        }
        let width = self.records.cells.len();
        let Some(header) = self.header.as_ref().filter(|header| header.width != width) else {
            return true;
        };
        let advice = match header.width {
            1 => format!("; if the text starts with a title, {SKIP_ADVICE}"),
            _ => String::new(),
        };
        self.fault = Some(self.records.fault(format_args!(
            "the row has {width} cells and the header has {}, with `{}` as the separator{advice}",
            header.width,
            self.records.separator().escape_ascii()
        )));
        false
    }
}

pub fn next_batch(lua: &Lua, rows: AnyUserData) -> mlua::Result<Table> {
    rows.borrow_mut::<Rows>()?.batch(lua, BATCH_BYTES)
}

/// A function that gives one row at a time from the lists that `next_batch(rows)` gives.
pub fn iterator(lua: &Lua, next_batch: &Function, rows: &AnyUserData) -> mlua::Result<Function> {
    // SAFETY: the call is protected, and its stack holds the four upvalues.
    unsafe {
        lua.exec_raw((next_batch, rows, mlua::Nil, 0), |state| {
            ffi::lua_pushcclosure(state, airsl_next_row, 4)
        })
    }
}

/// A spreadsheet pads a title to the width of the table below it.
fn may_be_title(records: &Records) -> bool {
    let is_blank = |&cell: &Cell| records.cell(cell).trim_ascii().is_empty();
    records.cells.len() > 2 && records.cells[1..].iter().all(is_blank)
}

fn read_header(lua: &Lua, records: &mut Records, is_place_known: bool) -> mlua::Result<Header> {
    let width = if records.advance()? {
        records.cells.len()
    } else {
        0
    };
    if width > 0 && !is_place_known && may_be_title(records) {
        return Err(records.fault(format_args!(
            "only the first column has a name, so this may be a title; {SKIP_ADVICE}, which may be 0"
        )));
    }
    let (columns, shape) = (values::new_array(lua)?, lua.create_table()?);
    for (position, &cell) in records.cells[..width].iter().enumerate() {
        let name = match records.cell(cell).trim_ascii() {
            [] => lua.create_string((position + 1).to_string())?,
            name => lua.create_string(name)?,
        };
        if shape.contains_key(&name)? {
            return Err(records.fault(format_args!(
                "two columns are named {}; read the rows as lists with `header = false`",
                quoted(&name.to_string_lossy())
            )));
        }
        shape.raw_set(&name, position)?;
        columns.raw_push(name)?;
    }
    Ok(Header {
        columns,
        shape,
        width,
    })
}

impl UserData for Rows {
    fn add_methods<M: UserDataMethods<Self>>(methods: &mut M) {
        methods.add_meta_method_mut("__close", |_, rows, ()| {
            rows.records.close();
            Ok(())
        });
    }
}
