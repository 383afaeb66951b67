//! The modules under the root table, a file for each.

mod base64;
pub mod embedder;
pub mod env;
mod ext;
mod fs;
mod glob;
mod hash;
mod hook;
mod http;
mod json;
mod kv;
mod lines;
mod path;
mod proc;
mod regex;
mod stdio;
mod time;

use mlua::{FromLuaMulti, IntoLuaMulti, Lua, Table};

use crate::failure::error;

type Install = fn(&Module) -> mlua::Result<()>;

const MODULES: [(&str, Install); 15] = [
    ("json", json::install),
    ("path", path::install),
    ("fs", fs::install),
    ("env", env::install),
    ("proc", proc::install),
    ("regex", regex::install),
    ("hash", hash::install),
    ("time", time::install),
    ("glob", glob::install),
    ("stdio", stdio::install),
    ("hook", hook::install),
    ("ext", ext::install),
    ("base64", base64::install),
    ("http", http::install),
    ("kv", kv::install),
];

pub fn root_table(lua: &Lua) -> mlua::Result<Table> {
    let root = lua.create_table()?;
    for (name, install) in MODULES {
        let module = Module::new(lua)?;
        install(&module)?;
        root.raw_set(name, module.table)?;
    }
    Ok(root)
}

/// A table of functions being filled.
pub struct Module<'a> {
    lua: &'a Lua,
    table: Table,
}

impl<'a> Module<'a> {
    fn new(lua: &'a Lua) -> mlua::Result<Self> {
        Ok(Self {
            lua,
            table: lua.create_table()?,
        })
    }

    fn function<A: FromLuaMulti, R: IntoLuaMulti>(
        &self,
        name: &str,
        body: impl Fn(&Lua, A) -> mlua::Result<R> + 'static,
    ) -> mlua::Result<()> {
        self.table.raw_set(name, self.lua.create_function(body)?)
    }
}

/// A misspelt option would otherwise be ignored in silence.
fn reject_unknown_options(operation: &str, options: &Table, known: &[&str]) -> mlua::Result<()> {
    options.for_each(
        |key: String, _: mlua::Value| match known.contains(&key.as_str()) {
            true => Ok(()),
            false => Err(error(format!(
                "{operation}: unknown option {}; the options are {}",
                crate::failure::quoted(&key),
                known.join(", ")
            ))),
        },
    )
}

/// The `timeout` option, given in seconds.
fn timeout_ms(operation: &str, options: &Table) -> mlua::Result<Option<u64>> {
    match options.get::<Option<f64>>("timeout") {
        Ok(None) => Ok(None),
        Ok(Some(seconds)) if seconds > 0.0 => Ok(Some((seconds * 1000.0).ceil() as u64)),
        _ => Err(error(format!(
            "{operation}: `timeout` must be a number of seconds above 0"
        ))),
    }
}

/// An option that maps names to text, in name order.
fn string_map(options: &Table, key: &str) -> mlua::Result<Vec<(String, String)>> {
    let map: Option<std::collections::BTreeMap<String, String>> = options.get(key)?;
    Ok(map.into_iter().flatten().collect())
}
