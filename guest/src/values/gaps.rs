//! The lengths of lists that came from the host with nils in them, which Lua cannot tell.
//!
//! They are kept in a weak table, so that a script sees a plain list with no metatable.

use std::cell::Cell;
use std::ffi::c_int;

use mlua::{Lua, ffi, lua_State};

thread_local! {
    /// The registry index of the table from each such list to its packed `Arrival`.
    static ARRIVALS: Cell<c_int> = const { Cell::new(0) };
    /// Spares most states the search.
    static ANY_NOTED: Cell<bool> = const { Cell::new(false) };
}

/// A list as it was when it arrived.
#[derive(Clone, Copy, Default)]
pub struct Arrival {
    pub length: u32,
    /// The position of its last item that was not nil, or 0.
    pub last_item: u32,
}

impl Arrival {
    /// The list's length now, or `None` if it has grown too sparse to be a list.
    pub fn length_now(self, last_item: u64, items: u64) -> Option<usize> {
        let length = u64::from(self.length);
        // A script that took items off the end, or closed the gaps, meant to shorten it.
        let shortened = last_item < u64::from(self.last_item);
        let now = if shortened {
            last_item
        } else {
            last_item.max(length)
        };
        usize::try_from(now).ok().filter(|_| now <= length + items)
    }
}

pub fn install(lua: &Lua) -> mlua::Result<()> {
    let arrivals = lua.create_table()?;
    arrivals.set_metatable(Some(lua.create_table_from([("__mode", "k")])?))?;
    // SAFETY: the call is protected, and its stack holds the table.
    unsafe {
        lua.exec_raw(arrivals, |state| {
            ARRIVALS.set(ffi::luaL_ref(state, ffi::LUA_REGISTRYINDEX))
        })
    }
}

/// Notes the list on top of the stack. The call must be protected, with room for three values.
pub unsafe fn note(state: *mut lua_State, arrival: Arrival) {
    ANY_NOTED.set(true);
    let packed = i64::from(arrival.length) << 32 | i64::from(arrival.last_item);
    // SAFETY: the caller vouches for the stack.
    unsafe {
        ffi::lua_rawgeti(state, ffi::LUA_REGISTRYINDEX, ARRIVALS.get().into());
        ffi::lua_pushvalue(state, -2);
        ffi::lua_pushinteger(state, packed);
        ffi::lua_rawset(state, -3);
        ffi::lua_pop(state, 1);
    }
}

/// What was noted of the table at the absolute `index`. Needs room for two values.
pub unsafe fn arrival(state: *mut lua_State, index: c_int) -> Option<Arrival> {
    if !ANY_NOTED.get() {
        return None;
    }
    // SAFETY: the caller vouches for the stack; a script with `debug` can replace the table.
    let packed = unsafe {
        let top = ffi::lua_gettop(state);
        if ffi::lua_rawgeti(state, ffi::LUA_REGISTRYINDEX, ARRIVALS.get().into()) == ffi::LUA_TTABLE
        {
            ffi::lua_pushvalue(state, index);
            ffi::lua_rawget(state, -2);
        }
        let packed = ffi::lua_tointeger(state, -1);
        ffi::lua_settop(state, top);
        packed
    };
    (packed != 0).then_some(Arrival {
        length: (packed >> 32) as u32,
        last_item: packed as u32,
    })
}
