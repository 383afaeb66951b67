//! Access that the host withholds.
//!
//! WASI has no word for a refusal: the host's clocks stand at zero, and its streams merely fail.
//! So the guest asks first, and gets a refusal that is audited and says how to lift it.

use mlua::{Function, Lua, MultiValue, Nil, Table};

use super::features;
use crate::failure::Raise;
use crate::platform::Failure;
use crate::platform::access::{self, Kind};
use crate::state::state;

pub fn check(kind: Kind) -> Result<(), Failure> {
    match features().withheld.contains(&kind) {
        true => access::check(kind),
        false => Ok(()),
    }
}

pub(super) fn adjust_globals(lua: &Lua) -> mlua::Result<()> {
    let withheld = &features().withheld;
    if withheld.contains(&Kind::Stdout) {
        lua.globals().raw_set("print", Nil)?;
    }
    if !withheld.contains(&Kind::Clock) {
        return Ok(());
    }
    let time: Table = state().root.raw_get("time")?;
    for operation in ["time.now", "time.now_ms", "time.monotonic"] {
        guard_clock(lua, &time, operation, None)?;
    }
    if let Some(os) = lua.globals().raw_get::<Option<Table>>("os")? {
        guard_clock(lua, &os, "os.clock", None)?;
        guard_clock(lua, &os, "os.time", Some(0))?;
        guard_clock(lua, &os, "os.date", Some(1))?;
    }
    Ok(())
}

/// `time_at` is the argument that, when it is given, takes the place of the clock.
fn guard_clock(
    lua: &Lua,
    library: &Table,
    operation: &'static str,
    time_at: Option<usize>,
) -> mlua::Result<()> {
    let (_, name) = operation.split_once('.').unwrap_or_default();
    let original: Function = library.raw_get(name)?;
    let guarded = lua.create_function(move |_, args: MultiValue| {
        let given = time_at.and_then(|index| args.get(index));
        if given.is_none_or(|time| time.is_nil()) {
            check(Kind::Clock).or_raise(operation)?;
        }
        original.call::<MultiValue>(args)
    })?;
    library.raw_set(name, guarded)
}
