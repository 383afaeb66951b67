//! A serde visitor that builds Lua values as it reads.
//!
//! Every function here must be called inside a protected Lua call. A memory error leaves them
//! without drops, so they own nothing.

use std::ffi::c_int;
use std::fmt;

use mlua::{ffi, lua_State};
use serde::de::{DeserializeSeed, Deserializer, Error, MapAccess, SeqAccess, Visitor};

use super::push_array_mark;

/// Entries gathered on the stack before their table is made, so that a small one is sized once.
const BATCH: c_int = 32;

pub unsafe fn push_json<'de>(
    state: *mut lua_State,
    decoder: &mut serde_json::Deserializer<impl serde_json::de::Read<'de>>,
) -> serde_json::Result<()> {
    Push { state, json: true }.deserialize(&mut *decoder)?;
    decoder.end()
}

pub unsafe fn push_one<'de, D: Deserializer<'de>>(
    state: *mut lua_State,
    decoder: D,
) -> Result<(), D::Error> {
    Push { state, json: false }.deserialize(decoder)
}

/// Pushes each element of an array.
pub unsafe fn push_each<'de, D: Deserializer<'de>>(
    state: *mut lua_State,
    decoder: D,
) -> Result<(), D::Error> {
    decoder.deserialize_seq(Each(Push { state, json: false }))
}

/// Pushes one value, for which the stack has room.
#[derive(Clone, Copy)]
struct Push {
    state: *mut lua_State,
    /// JSON keeps `null` as a sentinel and marks every array; otherwise it is `nil`.
    json: bool,
}

impl Push {
    fn reserve(self, slots: c_int) {
        // SAFETY: the call is protected.
        unsafe { ffi::luaL_checkstack(self.state, slots, std::ptr::null()) };
    }

    fn with<E>(self, push: impl FnOnce(*mut lua_State)) -> Result<(), E> {
        push(self.state);
        Ok(())
    }
}

impl<'de> DeserializeSeed<'de> for Push {
    type Value = ();

    fn deserialize<D: Deserializer<'de>>(self, decoder: D) -> Result<(), D::Error> {
        decoder.deserialize_any(self)
    }
}

// SAFETY, throughout: each method has room for the one value it leaves, and reserves any more.
impl<'de> Visitor<'de> for Push {
    type Value = ();

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a value that Lua can hold")
    }

    fn visit_unit<E: Error>(self) -> Result<(), E> {
        match self.json {
            true => self
                .with(|state| unsafe { ffi::lua_pushlightuserdata(state, std::ptr::null_mut()) }),
            false => self.with(|state| unsafe { ffi::lua_pushnil(state) }),
        }
    }

    fn visit_bool<E: Error>(self, value: bool) -> Result<(), E> {
        self.with(|state| unsafe { ffi::lua_pushboolean(state, value.into()) })
    }

    fn visit_i64<E: Error>(self, value: i64) -> Result<(), E> {
        self.with(|state| unsafe { ffi::lua_pushinteger(state, value) })
    }

    fn visit_u64<E: Error>(self, value: u64) -> Result<(), E> {
        match i64::try_from(value) {
            Ok(integer) => self.visit_i64(integer),
            Err(_) if self.json => self.visit_f64(value as f64),
            Err(_) => Err(E::custom(format_args!(
                "{value} does not fit a Lua integer"
            ))),
        }
    }

    fn visit_f64<E: Error>(self, value: f64) -> Result<(), E> {
        self.with(|state| unsafe { ffi::lua_pushnumber(state, value) })
    }

    fn visit_str<E: Error>(self, value: &str) -> Result<(), E> {
        self.visit_bytes(value.as_bytes())
    }

    fn visit_bytes<E: Error>(self, value: &[u8]) -> Result<(), E> {
        self.with(|state| unsafe {
            ffi::lua_pushlstring(state, value.as_ptr().cast(), value.len());
        })
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut items: A) -> Result<(), A::Error> {
        self.reserve(BATCH + 2);
        let mut count = 0;
        while count < BATCH && items.next_element_seed(self)?.is_some() {
            count += 1;
        }
        unsafe {
            ffi::lua_createtable(self.state, count, 0);
            ffi::lua_insert(self.state, -count - 1);
            for index in (1..=count).rev() {
                ffi::lua_rawseti(self.state, -index - 1, index.into());
            }
            let mut length = i64::from(count);
            while count == BATCH && items.next_element_seed(self)?.is_some() {
                length += 1;
                ffi::lua_rawseti(self.state, -2, length);
            }
            if self.json || count == 0 {
                push_array_mark(self.state);
                ffi::lua_setmetatable(self.state, -2);
            }
        }
        Ok(())
    }

    fn visit_map<A: MapAccess<'de>>(self, mut entries: A) -> Result<(), A::Error> {
        self.reserve(2 * BATCH + 3);
        let mut count = 0;
        while count < BATCH && entries.next_entry_seed(self, self)?.is_some() {
            count += 1;
        }
        unsafe {
            ffi::lua_createtable(self.state, 0, count);
            let table = ffi::lua_gettop(self.state);
            let first = table - 2 * count;
            // In order, so that the last of two equal keys wins.
            for key in (first..table).step_by(2) {
                ffi::lua_pushvalue(self.state, key);
                ffi::lua_pushvalue(self.state, key + 1);
                ffi::lua_rawset(self.state, table);
            }
            ffi::lua_copy(self.state, table, first);
            ffi::lua_settop(self.state, first);
            while count == BATCH && entries.next_entry_seed(self, self)?.is_some() {
                ffi::lua_rawset(self.state, first);
            }
        }
        Ok(())
    }
}

struct Each(Push);

impl<'de> Visitor<'de> for Each {
    type Value = ();

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("an array")
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut items: A) -> Result<(), A::Error> {
        loop {
            self.0.reserve(1);
            if items.next_element_seed(self.0)?.is_none() {
                return Ok(());
            }
        }
    }
}
