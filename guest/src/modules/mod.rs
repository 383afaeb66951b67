//! The modules under the root table, a file for each.

mod base64;
mod csv;
mod decimal;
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
mod loose_json;
mod options;
mod path;
mod proc;
mod random;
mod regex;
#[cfg(not(feature = "portable"))]
mod sha256;
mod stdio;
mod time;
mod toml;
pub mod tools;
mod url;
mod yaml;

use mlua::{FromLuaMulti, IntoLuaMulti, Lua, Table};

type Install = fn(&Module) -> mlua::Result<()>;

/// How many of the modules, from the first, are airsl's. An embedder may replace the others.
const AIRSL_MODULES: usize = 12;
const MODULES: [(&str, Install); 21] = [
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
    ("csv", csv::install),
    ("yaml", yaml::install),
    ("toml", toml::install),
    ("decimal", decimal::install),
    ("url", url::install),
    ("random", random::install),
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
