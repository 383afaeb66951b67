//! The confined `require`. The host finds the source; this loads and caches it.

use std::cell::RefCell;

use mlua::chunk::ChunkMode;
use mlua::{Function, Lua, Table, Value};

use crate::chunk;
use crate::failure::{Raise, error};
use crate::platform::modules;

pub fn create(lua: &Lua) -> mlua::Result<Function> {
    let cache = lua.create_table()?;
    let loading = RefCell::new(Vec::new());
    lua.create_function(move |lua, name: String| {
        let identity = modules::resolve(&name).or_raise("require")?;
        let cached: Value = cache.raw_get(identity.as_str())?;
        if !cached.is_nil() {
            return Ok(cached);
        }
        if loading.borrow().contains(&identity) {
            return Err(error(format!(
                "module `{name}` requires itself, directly or through others"
            )));
        }
        loading.borrow_mut().push(identity.clone());
        let value = load(lua, &cache, &name, &identity);
        loading.borrow_mut().pop();
        value
    })
}

/// A `package.searchers` entry, so that the full language finds the host's modules too.
pub fn search_host(lua: &Lua, name: String) -> mlua::Result<(Option<Function>, Option<String>)> {
    match modules::resolve(&name) {
        Ok(identity) => Ok((Some(compile(lua, &name, &identity)?), Some(identity))),
        Err(_) => Ok((None, None)),
    }
}

fn compile(lua: &Lua, name: &str, identity: &str) -> mlua::Result<Function> {
    let source = modules::source(name).or_raise("require")?;
    lua.load(chunk::text(identity, &source).map_err(error)?)
        .set_name(format!("@{identity}"))
        .set_mode(ChunkMode::Text)
        .into_function()
}

fn load(lua: &Lua, cache: &Table, name: &str, identity: &str) -> mlua::Result<Value> {
    let value: Value = compile(lua, name, identity)?.call(())?;
    let kept = if value.is_nil() {
        &Value::Boolean(true)
    } else {
        &value
    };
    cache.raw_set(identity, kept)?;
    Ok(value)
}
