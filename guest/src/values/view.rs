//! A read-only view is an empty table that stands for another, and is encoded as that one.
//!
//! Its metatable holds the other table under the key `json.null`, which can be looked up without
//! allocating.

use std::ffi::c_int;

use mlua::{Table, ffi, lua_State};

use super::NULL;

/// Pushes what the table at `index` is a view of, if it is one. There must be room for two values.
pub(super) unsafe fn push_viewed(state: *mut lua_State, index: c_int) -> bool {
    // SAFETY: the caller vouches for the index and the room.
    unsafe {
        if ffi::lua_getmetatable(state, index) == 0 {
            return false;
        }
        let is_view = ffi::lua_rawgetp(state, -1, std::ptr::null()) == ffi::LUA_TTABLE;
        ffi::lua_replace(state, -2);
        if !is_view {
            ffi::lua_pop(state, 1);
        }
        is_view
    }
}

/// What `table` is a view of, or else the table itself.
pub fn viewed(table: Table) -> Table {
    let behind = table.metatable().and_then(|meta| meta.raw_get(NULL).ok());
    behind.unwrap_or(table)
}
