//! The JSON-on-stdio protocol of tool hooks.

use mlua::{Lua, Value};

use super::{Module, loose_json};
use crate::failure::Raise;
use crate::streams::{self, Output};
use crate::text::without_mark;
use crate::values::{self, Format};

pub fn install(hook: &Module) -> mlua::Result<()> {
    hook.function("payload", |lua, ()| payload(lua))?;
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

/// A guard that raised here would, under `--fail-open`, let through what it is meant to judge.
fn payload(lua: &Lua) -> mlua::Result<Value> {
    const PAYLOAD: &str = "hook.payload";
    let bytes = streams::read_to_end().or_raise(PAYLOAD)?;
    let text = String::from_utf8_lossy(&bytes);
    let text = without_mark(&text);
    if text.trim().is_empty() {
        return lua.create_table().map(Value::Table);
    }
    // The strict reader is several times quicker, and nearly every payload suits it.
    match values::from_json(lua, PAYLOAD, text) {
        Err(mlua::Error::ExternalError(_)) => loose_json::decode(lua, PAYLOAD, text),
        decoded => decoded,
    }
}

fn emit(lua: &Lua, operation: &str, value: Value) -> mlua::Result<()> {
    streams::write(Output::Stdout, &values::to_bytes(lua, value, Format::Json)?).or_raise(operation)
}
