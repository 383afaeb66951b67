//! Lua's own `package` library, taught about the host's modules and the built-in libraries.

use std::cell::RefCell;
use std::ffi::c_int;

use mlua::{Function, IntoLuaMulti, Lua, LuaString, MultiValue, Nil, Table, Value, ffi, lua_State};

use super::{features, require};
use crate::failure::{Raise, error};
use crate::platform::{Failure, modules};
use crate::state::{ROOT_TABLE, settings, state};
use crate::{libc, libraries};

const NO_C_MODULES: &str = "no C modules: the sandbox cannot load them";

struct SearchPath {
    package: Table,
    /// The host's templates, as they were when `package.path` was last set from them.
    roots: Option<String>,
    /// What follows them: Lua's default, where the grants would let a script reach it.
    default: Option<String>,
}

thread_local! {
    static SEARCH_PATH: RefCell<Option<SearchPath>> = const { RefCell::new(None) };
}

pub fn adapt(lua: &Lua, package: Table) -> mlua::Result<()> {
    let loaded: Table = package.raw_get("loaded")?;
    loaded.raw_set(ROOT_TABLE, &state().root)?;
    let searchers: Table = package.raw_get("searchers")?;
    searchers.raw_set(4, Nil)?;
    let from_host = lua.create_function(search_host)?;
    if features().search_path {
        return search_as_lua_does(lua, package, &searchers, from_host);
    }
    let refuse = |_: &Lua, ()| Err::<(), _>(error("C modules cannot be loaded in the sandbox"));
    package.raw_set("loadlib", lua.create_function(refuse)?)?;
    let built_in = |lua: &Lua, name| search_built_in(lua, &name, Some(NO_C_MODULES));
    searchers.raw_set(3, lua.create_function(built_in)?)?;
    // Under grants, a search of `package.path` that came first would be a row of refusals.
    let position = if settings().grants.unrestricted { 3 } else { 2 };
    searchers.raw_insert(position, from_host)
}

/// Leaves each searcher in the place that Lua gives it, since libraries count on those.
fn search_as_lua_does(
    lua: &Lua,
    package: Table,
    searchers: &Table,
    from_host: Function,
) -> mlua::Result<()> {
    package.raw_set("cpath", "")?;
    let paths = package.clone();
    let built_in = lua.create_function(move |lua, name| {
        let nowhere_else = paths
            .raw_get::<Value>("cpath")?
            .as_string()
            .is_some_and(|path| path.as_bytes().is_empty());
        search_built_in(lua, &name, nowhere_else.then_some(NO_C_MODULES))
    })?;
    for (position, first) in [(2, from_host), (3, built_in)] {
        let stock: Function = searchers.raw_get(position)?;
        // SAFETY: the call is protected, and its stack holds the two upvalues.
        let both: Function = unsafe {
            lua.exec_raw((first, stock), |state| {
                ffi::lua_pushcclosure(state, search_in_turn, 2)
            })
        }?;
        searchers.raw_set(position, both)?;
    }
    let default: String = package.raw_get("path")?;
    SEARCH_PATH.set(Some(SearchPath {
        package,
        roots: None,
        default: settings().grants.unrestricted.then_some(default),
    }));
    Ok(())
}

/// Sets `package.path` when the host's roots have changed. Otherwise a script's own value stays.
pub fn follow_roots() -> mlua::Result<()> {
    if !features().search_path {
        return Ok(());
    }
    let roots = modules::search_path().or_raise("require")?;
    let change = SEARCH_PATH.with_borrow_mut(|search| {
        let search = search
            .as_mut()
            .filter(|search| search.roots.as_ref() != Some(&roots))?;
        let parts = [Some(roots.as_str()), search.default.as_deref()];
        let parts: Vec<_> = parts
            .into_iter()
            .flatten()
            .filter(|part| !part.is_empty())
            .collect();
        let path = parts.join(";");
        search.roots = Some(roots);
        Some((search.package.clone(), path))
    });
    change.map_or(Ok(()), |(package, path)| package.raw_set("path", path))
}

/// A searcher of two upvalues: ours, and then Lua's if ours has nothing to say.
///
/// It uses the C API so that what Lua's searcher raises stays a string.
unsafe extern "C-unwind" fn search_in_turn(state: *mut lua_State) -> c_int {
    // SAFETY: a C function has room for these values, and nothing here needs a drop.
    unsafe {
        ffi::luaL_checkstring(state, 1);
        for searcher in [1, 2] {
            libc::take_search_refusal();
            ffi::lua_settop(state, 1);
            ffi::lua_pushvalue(state, ffi::lua_upvalueindex(searcher));
            ffi::lua_pushvalue(state, 1);
            ffi::lua_call(state, 1, 2);
            if ffi::lua_isnil(state, 2) == 0 {
                break;
            }
        }
        if ffi::lua_isfunction(state, 2) != 0 {
            return 2;
        }
        ffi::lua_settop(state, 2);
        // Lua says "no file" of one that was refused, which would leave its user guessing.
        let refusal = libc::take_search_refusal();
        if !refusal.is_null() {
            ffi::lua_pushstring(state, c"\n\t".as_ptr());
            ffi::lua_pushstring(state, refusal);
            ffi::lua_concat(state, 3);
        }
        1
    }
}

fn search_host(lua: &Lua, name: LuaString) -> mlua::Result<MultiValue> {
    let name = name.to_string_lossy();
    match modules::resolve(&name) {
        Ok(identity) => (require::compile(lua, &name, &identity)?, identity).into_lua_multi(lua),
        // Lua lists a searcher's words among the places that it tried. With a search path, its
        // own searcher has the next turn, and reports a refusal itself.
        Err(Failure::Denied(reason)) if !features().search_path => reason.into_lua_multi(lua),
        Err(_) => Ok(MultiValue::new()),
    }
}

fn search_built_in(
    lua: &Lua,
    name: &LuaString,
    otherwise: Option<&str>,
) -> mlua::Result<MultiValue> {
    match libraries::loader(lua, &name.to_string_lossy())? {
        Some(loader) => (loader, libraries::ORIGIN).into_lua_multi(lua),
        None => otherwise.into_lua_multi(lua),
    }
}
