//! A decimal as a Lua value: a userdata that the encoders can read without allocating.

use std::cell::Cell;
use std::ffi::c_int;

use mlua::{IntoLua, Lua, Table, Value, ffi, lua_State};
use rust_decimal::Decimal;

thread_local! {
    /// The registry index of the metatable that every decimal has.
    static METATABLE: Cell<c_int> = const { Cell::new(0) };
}

pub fn install_decimals(lua: &Lua, metatable: Table) -> mlua::Result<()> {
    // SAFETY: the call is protected, and its stack holds the metatable.
    unsafe {
        lua.exec_raw(metatable, |state| {
            METATABLE.set(ffi::luaL_ref(state, ffi::LUA_REGISTRYINDEX))
        })
    }
}

/// The decimal that the userdata at `index` holds, if it is one. The index must be valid.
pub(super) unsafe fn decimal_at(state: *mut lua_State, index: c_int) -> Option<Decimal> {
    // SAFETY: room is made for both pushes, and only a block of the right size is read.
    unsafe {
        if ffi::lua_rawlen(state, index) != size_of::<Decimal>()
            || ffi::lua_checkstack(state, 2) == 0
            || ffi::lua_getmetatable(state, index) == 0
        {
            return None;
        }
        ffi::lua_rawgeti(state, ffi::LUA_REGISTRYINDEX, METATABLE.get().into());
        let is_decimal = ffi::lua_rawequal(state, -1, -2) != 0;
        ffi::lua_pop(state, 2);
        is_decimal.then(|| ffi::lua_touserdata(state, index).cast::<Decimal>().read())
    }
}

/// A decimal on its way into or out of Lua.
pub struct Amount(pub Decimal);

impl Amount {
    pub fn held_by(lua: &Lua, value: &Value) -> mlua::Result<Option<Decimal>> {
        let mut held = None;
        if let Value::UserData(block) = value {
            // SAFETY: the call is protected, and its stack holds the userdata.
            unsafe { lua.exec_raw::<()>(block, |state| held = decimal_at(state, 1)) }?;
        }
        Ok(held)
    }
}

impl IntoLua for Amount {
    fn into_lua(mut self, lua: &Lua) -> mlua::Result<Value> {
        // Nobody wants to be billed "-0.00".
        if self.0.is_zero() {
            self.0.set_sign_positive(true);
        }
        // SAFETY: the call is protected, and the block has a decimal's size and alignment.
        unsafe {
            lua.exec_raw((), |state| {
                let block = ffi::lua_newuserdatauv(state, size_of::<Decimal>(), 0);
                block.cast::<Decimal>().write(self.0);
                ffi::lua_rawgeti(state, ffi::LUA_REGISTRYINDEX, METATABLE.get().into());
                ffi::lua_setmetatable(state, -2);
            })
        }
    }
}
