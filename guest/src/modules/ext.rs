//! What an extension sees of its host.

use mlua::{Function, Lua, Table};

use super::Module;
use crate::failure::{error, quoted};
use crate::state::{settings, state};

const MAX_EVENT_NAME: usize = 64;
/// Among the declared events, this stands for every well-formed name.
const ANY_EVENT: &str = "*";

pub fn install(ext: &Module) -> mlua::Result<()> {
    ext.function("on", |lua, (event, handler): (String, Function)| {
        check_declared(&event)?;
        lua.registry_value::<Table>(&state().handlers)?
            .raw_set(event, handler)
    })?;
    ext.function("granted", |lua, ()| granted(lua))
}

fn check_declared(event: &str) -> mlua::Result<()> {
    let declared = &settings().events;
    let well_formed = event.len() <= MAX_EVENT_NAME
        && event.starts_with(|c: char| c.is_ascii_lowercase())
        && event
            .chars()
            .all(|c| c.is_ascii_lowercase() || c.is_ascii_digit() || c == '_');
    let is_declared = |wanted: &str| declared.iter().any(|name| name == wanted);
    if (is_declared(event) && event != ANY_EVENT) || (well_formed && is_declared(ANY_EVENT)) {
        return Ok(());
    }
    let event = quoted(event);
    Err(error(if !well_formed {
        format!(
            "invalid event name {event}: use up to {MAX_EVENT_NAME} of a-z, 0-9 and _, starting with a letter"
        )
    } else if declared.is_empty() {
        format!("event {event} is not one this host dispatches; this runtime dispatches no events")
    } else {
        format!(
            "event {event} is not one this host dispatches; it dispatches {} (declare more with --event)",
            declared.join(", ")
        )
    }))
}

fn granted(lua: &Lua) -> mlua::Result<Table> {
    let (settings, grants) = (settings(), &settings().grants);
    let set =
        |names: &[String]| lua.create_table_from(names.iter().map(|name| (name.as_str(), true)));
    let limits = [
        ("memory", settings.memory_limit),
        ("instructions", settings.instruction_limit),
    ];
    let table = lua.create_table_from([
        (
            "fs",
            lua.create_table_from([
                ("read", grants.read.as_slice()),
                ("write", grants.write.as_slice()),
            ])?,
        ),
        ("env", set(&grants.env)?),
        ("proc", lua.create_table_from([("run", set(&grants.run)?)])?),
        ("limits", lua.create_table_from(limits)?),
    ])?;
    table.raw_set("unrestricted", grants.unrestricted)?;
    Ok(table)
}
