//! `tools.SERVER.TOOL`. Any name gives a function, so that the host can refuse it or start its server.

use mlua::{Lua, MultiValue, Table, Value};

use crate::failure::Raise;
use crate::platform::tools;
use crate::values::{self, Format};

pub fn install(lua: &Lua, root: &Table) -> mlua::Result<()> {
    root.raw_set("tools", directory(lua, None)?)
}

/// The table of one server's tools, or else of the servers.
fn directory(lua: &Lua, server: Option<String>) -> mlua::Result<Table> {
    let listed = server.clone();
    let index = lua.create_function(move |lua, (table, key): (Table, Value)| {
        let Some(name) = key.as_string() else {
            return Ok(Value::Nil);
        };
        let member = member(lua, server.as_deref(), &name.to_str()?)?;
        table.raw_set(name, &member)?;
        Ok(member)
    })?;
    let pairs = lua.create_function(move |lua, ()| {
        let names = tools::names(listed.as_deref()).or_raise("tools.list")?;
        let (server, mut names) = (listed.clone(), names.into_iter());
        lua.create_function_mut(move |lua, ()| match names.next() {
            Some(name) => {
                let member = member(lua, server.as_deref(), &name)?;
                Ok((Some(name), member))
            }
            None => Ok((None, Value::Nil)),
        })
    })?;
    let table = lua.create_table()?;
    let metatable = lua.create_table_from([("__index", index), ("__pairs", pairs)])?;
    table.set_metatable(Some(metatable))?;
    Ok(table)
}

fn member(lua: &Lua, server: Option<&str>, name: &str) -> mlua::Result<Value> {
    let name = name.to_owned();
    let Some(server) = server.map(String::from) else {
        return directory(lua, Some(name)).map(Value::Table);
    };
    let call = lua.create_function(move |lua, args: MultiValue| {
        let args = values::to_bytes(lua, args, Format::MessagePackList)?;
        let answer = tools::call(&server, &name, &args).or_raise("tools.call")?;
        values::from_message_pack(lua, &answer)
    });
    call.map(Value::Function)
}
