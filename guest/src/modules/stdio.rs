use mlua::BorrowedBytes;

use super::{Module, lines};
use crate::failure::Raise;
use crate::streams::{self, Output};

pub fn install(stdio: &Module) -> mlua::Result<()> {
    stdio.function("read", |_, ()| read_text("stdio.read"))?;
    stdio.function("lines", |lua, ()| {
        lines::split(lua, &read_text("stdio.lines")?)
    })?;
    stdio.function("write", |_, bytes: BorrowedBytes| {
        streams::write(Output::Stdout, &bytes).or_raise("stdio.write")
    })?;
    stdio.function("error", |_, bytes: BorrowedBytes| {
        streams::write(Output::Stderr, &bytes).or_raise("stdio.error")
    })?;
    stdio.function("isatty", |_, name: Option<String>| {
        Ok(streams::is_terminal(name.as_deref()))
    })
}

fn read_text(operation: &str) -> mlua::Result<String> {
    streams::read_to_end()
        .and_then(|bytes| String::from_utf8(bytes).map_err(|_| lines::not_utf8("stdin")))
        .or_raise(operation)
}
