//! The confined `require`. The host finds the source; this loads and caches it.

use std::cell::RefCell;

use mlua::chunk::ChunkMode;
use mlua::{Function, Lua, Value};

use crate::failure::{Raise, error};
use crate::platform::modules;
use crate::state::{ROOT_TABLE, state};
use crate::{chunk, libraries};

/// A module that was found.
struct Found {
    /// The same for every name that leads to it.
    identity: String,
    /// None for source that the host has.
    built_in: Option<Function>,
}

pub fn create(lua: &Lua) -> mlua::Result<Function> {
    let cache = lua.create_table()?;
    let loading = RefCell::new(Vec::new());
    lua.create_function(move |lua, name: String| {
        if name == ROOT_TABLE {
            return Ok(Value::Table(state().root.clone()));
        }
        let found = find(lua, &name)?;
        let identity = found.identity.as_str();
        let cached: Value = cache.raw_get(identity)?;
        if !cached.is_nil() {
            return Ok(cached);
        }
        if loading.borrow().contains(&found.identity) {
            return Err(error(format!(
                "module `{name}` requires itself, directly or through others"
            )));
        }
        let loader = found
            .built_in
            .map_or_else(|| compile(lua, &name, identity), Ok)?;
        loading.borrow_mut().push(identity.into());
        let returned = loader.call((name, identity));
        loading.borrow_mut().pop();
        let value = match returned? {
            Value::Nil => Value::Boolean(true),
            value => value,
        };
        cache.raw_set(identity, &value)?;
        Ok(value)
    })
}

/// A user's module comes before a built-in one of the same name.
fn find(lua: &Lua, name: &str) -> mlua::Result<Found> {
    let resolved = modules::resolve(name);
    if resolved.is_err()
        && let Some(loader) = libraries::loader(lua, name)?
    {
        return Ok(Found {
            identity: format!("{}{name}", libraries::ORIGIN),
            built_in: Some(loader),
        });
    }
    Ok(Found {
        identity: resolved.or_raise("require")?,
        built_in: None,
    })
}

/// Compiles the module that the host resolved `name` to.
pub fn compile(lua: &Lua, name: &str, identity: &str) -> mlua::Result<Function> {
    let source = modules::source(name).or_raise("require")?;
    lua.load(chunk::text(identity, &source).map_err(error)?)
        .set_name(format!("@{identity}"))
        .set_mode(ChunkMode::Text)
        .into_function()
}
