//! The JSON-on-stdio protocol of tool hooks.

use mlua::{Lua, Value};

use super::{Module, stdio};
use crate::failure::Raise;
use crate::streams::{self, Output};
use crate::values::{self, Format};

pub fn install(hook: &Module) -> mlua::Result<()> {
    hook.function("payload", |lua, ()| {
        let text = stdio::read_text("hook.payload")?;
        match text.strip_prefix('\u{feff}').unwrap_or(&text) {
            text if text.trim().is_empty() => lua.create_table().map(Value::Table),
            text => values::from_json(lua, "hook.payload", text),
        }
    })?;
    hook.function("emit", |lua, value: Value| emit(lua, "hook.emit", value))?;
    hook.function("context", |lua, (event, text): (String, String)| {
        let output =
            lua.create_table_from([("hookEventName", event), ("additionalContext", text)])?;
        emit(
            lua,
            "hook.context",
            Value::Table(lua.create_table_from([("hookSpecificOutput", output)])?),
        )
    })
}

fn emit(lua: &Lua, operation: &str, value: Value) -> mlua::Result<()> {
    streams::write(Output::Stdout, &values::to_bytes(lua, value, Format::Json)?).or_raise(operation)
}
