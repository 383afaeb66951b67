//! Lua values to and from JSON and MessagePack, straight off the Lua stack.
#![allow(unsafe_code)]

mod decode;
mod encode;

use std::cell::Cell;
use std::ffi::c_int;

use mlua::{IntoLuaMulti, LightUserData, Lua, Table, Value, ffi, lua_State};

pub use self::decode::{push_each, push_json};
pub use self::encode::{Format, encode};
use crate::failure::error;

/// JSON's `null`.
pub const NULL: Value = Value::LightUserData(LightUserData(std::ptr::null_mut()));

thread_local! {
    /// The registry index of the metatable that marks a table as an array.
    static ARRAY_MARK: Cell<c_int> = const { Cell::new(0) };
}

pub fn install(lua: &Lua) -> mlua::Result<()> {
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

/// The bytes of the string at `index`, valid for as long as that string is reachable.
pub unsafe fn string_at<'a>(state: *mut lua_State, index: c_int) -> &'a [u8] {
    let mut length = 0;
    // SAFETY: the caller has checked that the value is a string.
    unsafe {
        let start = ffi::lua_tolstring(state, index, &raw mut length);
        std::slice::from_raw_parts(start.cast(), length)
    }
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
    parsed.map_err(|cause| error(format!("{operation}: invalid JSON: {cause}")))?;
    Ok(value)
}

pub fn from_message_pack(lua: &Lua, bytes: &[u8]) -> mlua::Result<Value> {
    let mut decoder = rmp_serde::Deserializer::from_read_ref(bytes);
    let mut parsed = Ok(());
    // SAFETY: the call is protected.
    let value =
        unsafe { lua.exec_raw((), |state| parsed = decode::push_one(state, &mut decoder)) }?;
    parsed.map_err(|cause| error(format!("cannot read the host's answer: {cause}")))?;
    Ok(value)
}
