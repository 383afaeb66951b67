//! Reading the clocks. Scripts do it in loops, so these use Lua's C API directly.
#![allow(unsafe_code)]

use std::ffi::c_int;

use mlua::{ffi, lua_CFunction, lua_State};
use wasip2::clocks::{monotonic_clock, wall_clock};

use crate::modules::Module;

/// `language::withheld` replaces these where there is no clock.
pub fn install(time: &Module) -> mlua::Result<()> {
    let clocks: [(&str, lua_CFunction); 3] =
        [("now", now), ("now_ms", now_ms), ("monotonic", monotonic)];
    clocks.into_iter().try_for_each(|(name, read)| {
        // SAFETY: each pushes one number, which a C function always has room for.
        let function = unsafe { time.lua.create_c_function(read) }?;
        time.table.raw_set(name, function)
    })
}

unsafe extern "C-unwind" fn now(state: *mut lua_State) -> c_int {
    unsafe { ffi::lua_pushinteger(state, whole(wall_clock::now().seconds)) };
    1
}

unsafe extern "C-unwind" fn now_ms(state: *mut lua_State) -> c_int {
    let now = wall_clock::now();
    let milliseconds = whole(now.seconds)
        .saturating_mul(1000)
        .saturating_add((now.nanoseconds / 1_000_000).into());
    unsafe { ffi::lua_pushinteger(state, milliseconds) };
    1
}

unsafe extern "C-unwind" fn monotonic(state: *mut lua_State) -> c_int {
    unsafe { ffi::lua_pushnumber(state, monotonic_clock::now() as f64 / 1e9) };
    1
}

fn whole(seconds: u64) -> i64 {
    seconds.try_into().unwrap_or(i64::MAX)
}
