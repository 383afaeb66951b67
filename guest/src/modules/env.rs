use mlua::{Lua, LuaString};

use super::Module;
use crate::failure::Raise;
use crate::language::features;
use crate::platform::{Failure, variables};

pub fn install(env: &Module) -> mlua::Result<()> {
    env.function("get", |_, name: String| {
        variables::get(&name, true).or_raise("env.get")
    })?;
    env.function("all", |lua, ()| {
        lua.create_table_from(variables::all().or_raise("env.all")?)
    })?;
    env.function("set", |_, (name, value): (String, Option<String>)| {
        variables::set(&name, value.as_deref()).or_raise("env.set")
    })
}

/// `os.getenv`, which needs the same grant and does not see the overlay.
pub fn os_getenv(_: &Lua, name: LuaString) -> mlua::Result<Option<String>> {
    // The host takes a variable that is not UTF-8 to be unset.
    let Ok(name) = name.to_str() else {
        return Ok(None);
    };
    match variables::get(&name, false) {
        // Libraries look for optional variables as they load. The host has audited the refusal.
        Err(Failure::Denied(_)) if features().standalone => Ok(None),
        answer => answer.or_raise("os.getenv"),
    }
}
