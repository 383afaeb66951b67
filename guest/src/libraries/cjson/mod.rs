//! What `cjson.lua` stands on. Each function gives `true` and a value, or `false` and a message.
#![allow(unsafe_code)]

mod decode;
mod encode;

use mlua::{IntoLuaMulti, Lua, LuaString, MultiValue, Table, Value, ffi};

use self::decode::Decoder;
use self::encode::{Encoder, Refusal, Style};
use crate::{stop, values};

/// Whatever a script sets, both directions recurse no deeper than this.
const MAX_DEPTH: usize = 1000;

pub fn load(lua: &Lua, safe: bool) -> mlua::Result<Table> {
    let (encode, decode) = (lua.create_function(encode)?, lua.create_function(decode)?);
    lua.load(include_str!("cjson.lua"))
        .set_name("=[cjson]")
        .call((encode, decode, values::NULL, safe))
}

fn encode(lua: &Lua, (value, style): (Value, MultiValue)) -> mlua::Result<MultiValue> {
    let mut encoder = Encoder::new(Style::read(lua, style)?);
    let mut written = Ok(());
    // SAFETY: the call is protected, and its stack holds the value.
    unsafe {
        lua.exec_raw::<()>(value, |state| {
            written = encoder.value(state, 0);
            ffi::lua_settop(state, 0);
        })?;
    }
    match written {
        Ok(()) => (true, lua.create_string(encoder.text)?).into_lua_multi(lua),
        Err(Refusal::Unfit(message)) => (false, message).into_lua_multi(lua),
        Err(Refusal::TooLarge) => Err(stop::out_of_memory()),
    }
}

fn decode(
    lua: &Lua,
    (text, max_depth, invalid_numbers): (LuaString, usize, bool),
) -> mlua::Result<MultiValue> {
    let text = text.as_bytes_with_nul();
    // The decoder lives out here because a memory error leaves the closure without drops.
    let mut decoder = Decoder::new(&text, max_depth.min(MAX_DEPTH), invalid_numbers);
    let mut read = Ok(());
    // SAFETY: the call is protected.
    let value: Value = unsafe {
        lua.exec_raw((), |state| {
            read = decoder.document(state);
            ffi::lua_settop(state, read.is_ok().into());
        })
    }?;
    match read {
        Ok(()) => (true, value).into_lua_multi(lua),
        Err(message) => (false, message).into_lua_multi(lua),
    }
}
