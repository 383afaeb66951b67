//! What a script can do with a module's error once it has caught it: read its `kind` and
//! `message`, and use it as if it were that message.
#![allow(unsafe_code)]

use std::ffi::c_int;

use mlua::{Function, Lua, LuaString, Table, Value, ffi, lua_State};

use crate::failure;

/// mlua gives every error one metatable, which this extends.
pub fn install(lua: &Lua) -> mlua::Result<()> {
    let specimen = Value::Error(Box::new(failure::error("")));
    let upvalues = (
        lua.create_function(field)?,
        lua.globals().raw_get::<Table>("string")?,
    );
    // SAFETY: both calls are protected. The first has two upvalues, and the second an error.
    unsafe {
        let index: Function =
            lua.exec_raw(upvalues, |state| ffi::lua_pushcclosure(state, index, 2))?;
        lua.exec_raw((specimen, index), |state| {
            ffi::lua_getmetatable(state, 1);
            ffi::lua_insert(state, 2);
            ffi::lua_setfield(state, 2, c"__index".as_ptr());
            ffi::lua_pushcfunction(state, concatenate);
            ffi::lua_setfield(state, 2, c"__concat".as_ptr());
        })
    }
}

fn field(_: &Lua, (error, name): (Value, Value)) -> mlua::Result<Option<String>> {
    let (Value::Error(error), Some(name)) = (error, name.as_string().map(LuaString::as_bytes))
    else {
        return Ok(None);
    };
    Ok(match &*name {
        b"kind" => Some(failure::kind_of(&error).name().into()),
        b"message" => Some(failure::message_of(&error)),
        _ => None,
    })
}

// SAFETY, for the three below: Lua leaves room for a few values, and their frames own nothing.

/// `__index`. Its upvalues are `field` and the string library.
unsafe extern "C-unwind" fn index(state: *mut lua_State) -> c_int {
    unsafe {
        ffi::lua_settop(state, 2);
        ffi::lua_pushvalue(state, 2);
        if ffi::lua_rawget(state, ffi::lua_upvalueindex(2)) == ffi::LUA_TFUNCTION {
            ffi::lua_pushcclosure(state, string_method, 1);
            return 1;
        }
        ffi::lua_settop(state, 2);
        ffi::lua_pushvalue(state, ffi::lua_upvalueindex(1));
        ffi::lua_insert(state, 1);
        ffi::lua_call(state, 2, 1);
    }
    1
}

/// Calls its upvalue with the error's message in the place of the error.
unsafe extern "C-unwind" fn string_method(state: *mut lua_State) -> c_int {
    unsafe {
        ffi::luaL_checkany(state, 1);
        ffi::lua_getfield(state, 1, c"message".as_ptr());
        ffi::lua_replace(state, 1);
        ffi::lua_pushvalue(state, ffi::lua_upvalueindex(1));
        ffi::lua_insert(state, 1);
        ffi::lua_call(state, ffi::lua_gettop(state) - 1, ffi::LUA_MULTRET);
        ffi::lua_gettop(state)
    }
}

/// `__concat`. The other operand is left as it is, so that `nil` still raises.
unsafe extern "C-unwind" fn concatenate(state: *mut lua_State) -> c_int {
    unsafe {
        ffi::lua_settop(state, 2);
        for operand in [1, 2] {
            let is_error = ffi::luaL_getmetafield(state, operand, c"__concat".as_ptr())
                == ffi::LUA_TFUNCTION
                && ffi::lua_tocfunction(state, -1).is_some_and(|found| {
                    std::ptr::fn_addr_eq(found, concatenate as ffi::lua_CFunction)
                });
            if is_error {
                ffi::lua_getfield(state, operand, c"message".as_ptr());
                ffi::lua_replace(state, operand);
            }
            ffi::lua_settop(state, 2);
        }
        ffi::lua_concat(state, 2);
    }
    1
}
