//! Stand-ins for the C modules that Lua libraries most often need.
//!
//! Each has a face written in Lua, so that it raises strings as the original does, over a few
//! functions in Rust. Nothing is compiled until a script requires it.

mod cjson;
mod lfs;

use mlua::{Function, Lua, Table};

use crate::language::features;
use crate::state::{settings, state};

/// Where `require` says that these modules came from.
pub const ORIGIN: &str = ":built-in:";

/// The loader of the built-in module `name`, if there is one and the host offers it.
pub fn loader(lua: &Lua, name: &str) -> mlua::Result<Option<Function>> {
    let load: fn(&Lua) -> mlua::Result<Table> = match name {
        "lfs" if features().lfs => lfs::load,
        "cjson" if features().cjson => |lua| cjson::load(lua, false),
        "cjson.safe" if features().cjson => |lua| cjson::load(lua, true),
        _ if name == settings().root_table => |_| Ok(state().root.clone()),
        _ => return Ok(None),
    };
    lua.create_function(move |lua, ()| load(lua)).map(Some)
}
