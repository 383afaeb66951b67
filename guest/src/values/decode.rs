//! A serde visitor that builds Lua values as it reads.
//!
//! Every function here must be called inside a protected Lua call. A memory error leaves them
//! without drops, so they own nothing.

use std::ffi::c_int;
use std::fmt;

use mlua::{ffi, lua_State};
use serde::de::{DeserializeSeed, Deserializer, Error, MapAccess, SeqAccess, Visitor};

use super::gaps::{self, Arrival};
use super::key::{Scalar, under};
use super::push_array_mark;
use crate::state;

/// Entries gathered on the stack before their table is made, so that a small one is sized once.
const BATCH: c_int = 32;

pub unsafe fn push_json<'de>(
    state: *mut lua_State,
    decoder: &mut serde_json::Deserializer<impl serde_json::de::Read<'de>>,
) -> serde_json::Result<()> {
    let push = Push {
        state,
        json: true,
        keep_nulls: true,
    };
    push.deserialize(&mut *decoder)?;
    decoder.end()
}

pub unsafe fn push_one<'de, D: Deserializer<'de>>(
    state: *mut lua_State,
    decoder: D,
) -> Result<(), D::Error> {
    Push::from_host(state).deserialize(decoder).map(drop)
}

/// Pushes each element of an array.
pub unsafe fn push_each<'de, D: Deserializer<'de>>(
    state: *mut lua_State,
    decoder: D,
) -> Result<(), D::Error> {
    decoder.deserialize_seq(Each(Push::from_host(state)))
}

/// Pushes one value, for which the stack has room.
#[derive(Clone, Copy)]
struct Push {
    state: *mut lua_State,
    /// JSON marks every array, and takes a vast integer for a float.
    json: bool,
    /// Whether a null is `json.null`, and not nil.
    keep_nulls: bool,
}

/// What a table's maker has to know of the value that was pushed.
#[derive(Clone, Copy, PartialEq)]
enum Pushed {
    Nil,
    /// Bytes or a float. As a key it can equal one that the host took for another.
    Ambiguous,
    Other,
}

impl Push {
    fn from_host(state: *mut lua_State) -> Self {
        Self {
            state,
            json: false,
            keep_nulls: state::options().keep_nulls,
        }
    }

    fn reserve(self, slots: c_int) {
        // SAFETY: the call is protected.
        unsafe { ffi::luaL_checkstack(self.state, slots, std::ptr::null()) };
    }

    fn with<E>(self, push: impl FnOnce(*mut lua_State)) -> Result<Pushed, E> {
        push(self.state);
        Ok(Pushed::Other)
    }

    /// Notes that `failure` lies under the key at the absolute `index`, if one got there.
    #[cold]
    fn under_key<E>(self, index: c_int, failure: E) -> E {
        // SAFETY: an index up to the top is valid.
        let key = unsafe {
            (index <= ffi::lua_gettop(self.state)).then(|| Scalar::at(self.state, index))
        };
        match key.flatten() {
            Some(key) => under(key, failure),
            None => failure,
        }
    }

    /// Fails if the table holds the key already. Both indices are absolute.
    #[cold]
    fn check_unused<E: Error>(self, table: c_int, key: c_int) -> Result<(), E> {
        // SAFETY: `visit_map` has reserved the room.
        let is_taken = unsafe {
            ffi::lua_pushvalue(self.state, key);
            let found = ffi::lua_rawget(self.state, table);
            ffi::lua_pop(self.state, 1);
            found != ffi::LUA_TNIL
        };
        match is_taken {
            true => Err(self.under_key(key, E::custom("two keys are the same in Lua"))),
            false => Ok(()),
        }
    }
}

impl<'de> DeserializeSeed<'de> for Push {
    type Value = Pushed;

    fn deserialize<D: Deserializer<'de>>(self, decoder: D) -> Result<Pushed, D::Error> {
        decoder.deserialize_any(self)
    }
}

// SAFETY, throughout: each method has room for the one value it leaves, and reserves any more.
impl<'de> Visitor<'de> for Push {
    type Value = Pushed;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a value that Lua can hold")
    }

    fn visit_unit<E: Error>(self) -> Result<Pushed, E> {
        match self.keep_nulls {
            true => self
                .with(|state| unsafe { ffi::lua_pushlightuserdata(state, std::ptr::null_mut()) }),
            false => self
                .with(|state| unsafe { ffi::lua_pushnil(state) })
                .map(|_| Pushed::Nil),
        }
    }

    fn visit_bool<E: Error>(self, value: bool) -> Result<Pushed, E> {
        self.with(|state| unsafe { ffi::lua_pushboolean(state, value.into()) })
    }

    fn visit_i64<E: Error>(self, value: i64) -> Result<Pushed, E> {
        self.with(|state| unsafe { ffi::lua_pushinteger(state, value) })
    }

    fn visit_u64<E: Error>(self, value: u64) -> Result<Pushed, E> {
        match i64::try_from(value) {
            Ok(integer) => self.visit_i64(integer),
            Err(_) if self.json => self.visit_f64(value as f64),
            Err(_) => Err(E::custom(format_args!(
                "{value} does not fit a Lua integer"
            ))),
        }
    }

    fn visit_f64<E: Error>(self, value: f64) -> Result<Pushed, E> {
        self.with(|state| unsafe { ffi::lua_pushnumber(state, value) })
            .map(|_| Pushed::Ambiguous)
    }

    fn visit_str<E: Error>(self, value: &str) -> Result<Pushed, E> {
        self.visit_bytes(value.as_bytes()).map(|_| Pushed::Other)
    }

    fn visit_bytes<E: Error>(self, value: &[u8]) -> Result<Pushed, E> {
        self.with(|state| unsafe {
            ffi::lua_pushlstring(state, value.as_ptr().cast(), value.len());
        })
        .map(|_| Pushed::Ambiguous)
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut items: A) -> Result<Pushed, A::Error> {
        self.reserve(BATCH + 2);
        let (mut arrival, mut has_gaps) = (Arrival::default(), false);
        let mut push_next = || -> Result<bool, A::Error> {
            let position = arrival.length + 1;
            let pushed = items
                .next_element_seed(self)
                .map_err(|failure| under(Scalar::Integer(position.into()), failure))?;
            match pushed {
                None => return Ok(false),
                Some(Pushed::Nil) => has_gaps = true,
                Some(_) => arrival.last_item = position,
            }
            arrival.length = position;
            Ok(true)
        };
        let mut count = 0;
        while count < BATCH && push_next()? {
            count += 1;
        }
        unsafe {
            ffi::lua_createtable(self.state, count, 0);
            ffi::lua_insert(self.state, -count - 1);
            for index in (1..=count).rev() {
                ffi::lua_rawseti(self.state, -index - 1, index.into());
            }
            let mut length = i64::from(count);
            while count == BATCH && push_next()? {
                length += 1;
                ffi::lua_rawseti(self.state, -2, length);
            }
            if self.json || count == 0 {
                push_array_mark(self.state);
                ffi::lua_setmetatable(self.state, -2);
            }
            if has_gaps {
                gaps::note(self.state, arrival);
            }
        }
        Ok(Pushed::Other)
    }

    fn visit_map<A: MapAccess<'de>>(self, mut entries: A) -> Result<Pushed, A::Error> {
        self.reserve(2 * BATCH + 3);
        let first = unsafe { ffi::lua_gettop(self.state) } + 1;
        let mut push_next = |key: c_int, may_clash: &mut bool| -> Result<bool, A::Error> {
            let pushed = entries
                .next_entry_seed(self, self)
                .map_err(|failure| self.under_key(key, failure))?;
            *may_clash |= matches!(pushed, Some((Pushed::Ambiguous, _)));
            Ok(pushed.is_some())
        };
        let (mut count, mut may_clash) = (0, false);
        while count < BATCH && push_next(first + 2 * count, &mut may_clash)? {
            count += 1;
        }
        unsafe {
            ffi::lua_createtable(self.state, 0, count);
            let table = first + 2 * count;
            // In order, so that the last of two equal keys wins.
            for key in (first..table).step_by(2) {
                if may_clash {
                    self.check_unused(table, key)?;
                }
                ffi::lua_pushvalue(self.state, key);
                ffi::lua_pushvalue(self.state, key + 1);
                ffi::lua_rawset(self.state, table);
            }
            ffi::lua_copy(self.state, table, first);
            ffi::lua_settop(self.state, first);
            while count == BATCH && push_next(first + 1, &mut may_clash)? {
                if may_clash {
                    self.check_unused(first, first + 1)?;
                }
                ffi::lua_rawset(self.state, first);
            }
        }
        Ok(Pushed::Other)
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
