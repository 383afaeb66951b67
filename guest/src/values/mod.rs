//! Lua values to and from JSON and MessagePack, straight off the Lua stack.
#![allow(unsafe_code)]

mod decimal;
mod decode;
mod encode;
mod gaps;
mod key;
mod view;

use std::cell::{Cell, OnceCell};
use std::ffi::c_int;

use mlua::{IntoLuaMulti, LightUserData, Lua, RegistryKey, Table, Value, ffi, lua_State};

pub use self::decimal::{Amount, install_decimals};
pub use self::decode::{push_each, push_json};
pub use self::encode::{Format, encode};
pub use self::key::take_place;
pub use self::view::viewed;
use crate::failure::error;

/// JSON's `null`.
pub const NULL: Value = Value::LightUserData(LightUserData(std::ptr::null_mut()));

thread_local! {
    /// The registry index of the metatable that marks a table as an array.
    static ARRAY_MARK: Cell<c_int> = const { Cell::new(0) };
    /// A place in the registry, through which a value gets from the stack to mlua.
    static HANDOVER: OnceCell<&'static RegistryKey> = const { OnceCell::new() };
}

pub fn install(lua: &Lua) -> mlua::Result<()> {
    gaps::install(lua)?;
    let handover = Box::leak(Box::new(lua.create_registry_value(false)?));
    HANDOVER.with(|cell| cell.set(handover).expect("there is one state"));
    let mark = lua.create_table_from([("__metatable", false)])?;
    // SAFETY: the call is protected, and its stack holds the mark.
    unsafe {
        lua.exec_raw(mark, |state| {
            ARRAY_MARK.set(ffi::luaL_ref(state, ffi::LUA_REGISTRYINDEX))
        })
    }
}

unsafe fn push_array_mark(state: *mut lua_State) {
    // SAFETY: the caller has room for a value.
    unsafe { ffi::lua_rawgeti(state, ffi::LUA_REGISTRYINDEX, ARRAY_MARK.get().into()) };
}

pub fn array_mark(lua: &Lua) -> mlua::Result<Table> {
    // SAFETY: a protected call starts with room for twenty values.
    unsafe { lua.exec_raw((), |state| push_array_mark(state)) }
}

/// An empty table that is marked as an array.
pub fn new_array(lua: &Lua) -> mlua::Result<Table> {
    let array = lua.create_table()?;
    array.set_metatable(Some(array_mark(lua)?))?;
    Ok(array)
}

/// A table with each text under its position, and under its name if it has one.
///
/// One protected call fills it, where mlua would make one for each entry.
pub fn table_of_texts<'a>(
    lua: &Lua,
    (list_size, other_size): (usize, usize),
    mut entries: impl Iterator<Item = (usize, Option<&'a str>, &'a str)>,
) -> mlua::Result<Table> {
    // SAFETY: the call is protected, pushes at most four values, and owns nothing.
    unsafe {
        lua.exec_raw((), |state| {
            let push = |text: &str| ffi::lua_pushlstring(state, text.as_ptr().cast(), text.len());
            ffi::lua_createtable(state, list_size as c_int, other_size as c_int);
            for (position, name, text) in &mut entries {
                push(text);
                ffi::lua_pushvalue(state, 2);
                ffi::lua_rawseti(state, 1, position as i64);
                if let Some(name) = name {
                    push(name);
                    ffi::lua_pushvalue(state, 2);
                    ffi::lua_rawset(state, 1);
                }
                ffi::lua_settop(state, 1);
            }
        })
    }
}

/// The bytes of the string at `index`, valid for as long as that string is reachable.
pub unsafe fn string_at<'a>(state: *mut lua_State, index: c_int) -> &'a [u8] {
    let mut length = 0;
    // SAFETY: the caller has checked that the value is a string.
    unsafe {
        let start = ffi::lua_tolstring(state, index, &raw mut length);
        std::slice::from_raw_parts(start.cast(), length)
    }
}

/// The text of the value at `index`, if it is an error that a module raised. Runs no Lua code.
unsafe fn module_error_text(state: *mut lua_State, index: c_int) -> Option<String> {
    let key = HANDOVER.with(|cell| cell.get().copied())?;
    // SAFETY: the index is valid, and the key is in the registry, so setting it allocates nothing.
    let value = unsafe {
        if ffi::lua_type(state, index) != ffi::LUA_TUSERDATA || ffi::lua_checkstack(state, 1) == 0 {
            return None;
        }
        ffi::lua_pushvalue(state, index);
        ffi::lua_rawseti(state, ffi::LUA_REGISTRYINDEX, key.id().into());
        let value = crate::state::state().lua.registry_value::<Value>(key);
        ffi::lua_pushboolean(state, 0);
        ffi::lua_rawseti(state, ffi::LUA_REGISTRYINDEX, key.id().into());
        value
    };
    let mut cause = value.as_ref().ok()?.as_error()?;
    while let mlua::Error::CallbackError { cause: inner, .. } = cause {
        cause = inner;
    }
    Some(cause.to_string())
}

pub fn to_bytes(lua: &Lua, value: impl IntoLuaMulti, format: Format) -> mlua::Result<Vec<u8>> {
    let mut bytes = Ok(Vec::new());
    // SAFETY: the call is protected, and its stack holds the values.
    unsafe {
        lua.exec_raw::<()>(value, |state| {
            bytes = encode(state, 1, format);
            ffi::lua_settop(state, 0);
        })?;
    }
    bytes
}

pub fn from_json(lua: &Lua, operation: &str, text: &str) -> mlua::Result<Value> {
    // The decoder lives out here because a memory error leaves the closure without drops.
    let mut decoder = serde_json::Deserializer::from_str(text);
    let mut parsed = Ok(());
    // SAFETY: the call is protected.
    let value = unsafe { lua.exec_raw((), |state| parsed = push_json(state, &mut decoder)) }?;
    parsed.map_err(|cause| {
        // The cause has a line and a column.
        take_place();
        error(format!("{operation}: invalid JSON: {cause}"))
    })?;
    Ok(value)
}

pub fn from_message_pack(lua: &Lua, bytes: &[u8]) -> mlua::Result<Value> {
    let mut decoder = rmp_serde::Deserializer::from_read_ref(bytes);
    let mut parsed = Ok(());
    // SAFETY: the call is protected.
    let value =
        unsafe { lua.exec_raw((), |state| parsed = decode::push_one(state, &mut decoder)) }?;
    parsed.map_err(|cause| {
        error(format!(
            "cannot read the host's answer: {cause}{}",
            take_place()
        ))
    })?;
    Ok(value)
}
