//! `Serialize` for a value on the Lua stack.
//!
//! Only raw, non-allocating accessors are used. So no Lua code runs, nothing is collected and
//! nothing raises while a value is being read.

use std::cell::RefCell;
use std::cmp::Ordering;
use std::ffi::{CStr, c_int, c_void};
use std::io;

use mlua::{ffi, lua_State};
use serde::ser::{Error, Serialize, SerializeMap, SerializeSeq, Serializer};

use super::{push_array_mark, string_at};
use crate::failure::error;
use crate::stop;
use crate::vm::{self, vm};

const MAX_DEPTH: usize = 1000;

#[derive(Clone, Copy)]
pub enum Format {
    Json,
    PrettyJson,
    MessagePack,
    /// An array of every value from the given one to the top of the stack.
    MessagePackArguments,
}

/// Encodes the value at `index`, which must be valid.
pub unsafe fn encode(state: *mut lua_State, index: c_int, format: Format) -> mlua::Result<Vec<u8>> {
    // SAFETY: the caller vouches for the state and the index.
    let (index, top) = unsafe { (ffi::lua_absindex(state, index), ffi::lua_gettop(state)) };
    let ancestors = RefCell::default();
    let slot = |index| Slot {
        state,
        index,
        ancestors: &ancestors,
    };
    let mut out = Bounded {
        bytes: Vec::with_capacity(128),
        full: false,
    };
    let json = |cause: serde_json::Error| format!("cannot encode as JSON: {cause}");
    let packed = |cause: rmp_serde::encode::Error| format!("cannot pass to the host: {cause}");
    let written = match format {
        Format::Json => serde_json::to_writer(&mut out, &slot(index)).map_err(json),
        Format::PrettyJson => serde_json::to_writer_pretty(&mut out, &slot(index)).map_err(json),
        Format::MessagePack => rmp_serde::encode::write(&mut out, &slot(index)).map_err(packed),
        Format::MessagePackArguments => {
            let slots: Vec<_> = (index..=top).map(slot).collect();
            rmp_serde::encode::write(&mut out, &slots).map_err(packed)
        }
    };
    // SAFETY: only what a failed walk left behind is dropped.
    unsafe { ffi::lua_settop(state, top) };
    match written {
        Ok(()) => Ok(out.bytes),
        Err(_) if out.full => Err(stop::out_of_memory()),
        Err(message) => Err(error(message)),
    }
}

/// Shared subtables let a small value stand for a vast text, so the ceiling applies here too.
struct Bounded {
    bytes: Vec<u8>,
    full: bool,
}

impl Bounded {
    #[cold]
    fn make_room(&mut self, more: usize) -> io::Result<()> {
        let (length, limit) = (self.bytes.len(), vm().heap_limit.get());
        self.full = more > limit.saturating_sub(length);
        if self.full {
            return Err(io::ErrorKind::OutOfMemory.into());
        }
        self.bytes
            .reserve_exact(length.max(more).min(limit - length));
        Ok(())
    }
}

impl io::Write for Bounded {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.write_all(bytes).map(|()| bytes.len())
    }

    #[inline]
    fn write_all(&mut self, bytes: &[u8]) -> io::Result<()> {
        if bytes.len() > self.bytes.capacity() - self.bytes.len() {
            self.make_room(bytes.len())?;
        }
        self.bytes.extend_from_slice(bytes);
        Ok(())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

/// A value that can be a key. The variants are in the order that keys are written.
#[derive(Clone, Copy)]
enum Scalar<'a> {
    Boolean(bool),
    Integer(i64),
    Float(f64),
    Text(&'a [u8]),
}

impl Scalar<'_> {
    fn compare(&self, other: &Self) -> Ordering {
        let rank = |key: &Self| match *key {
            Self::Boolean(value) => (0, f64::from(u8::from(value))),
            Self::Integer(value) => (1, value as f64),
            Self::Float(value) => (1, value),
            Self::Text(_) => (2, 0.0),
        };
        match (self, other) {
            (Self::Text(a), Self::Text(b)) => a.cmp(b),
            (Self::Integer(a), Self::Integer(b)) => a.cmp(b),
            // A float key equal to an integer one is beyond every integer, on its side of zero.
            _ => {
                let beyond = |key: &Self| match key {
                    Self::Float(value) => value.signum(),
                    _ => 0.0,
                };
                let (a, b) = ((rank(self), beyond(self)), (rank(other), beyond(other)));
                a.partial_cmp(&b).expect("a key is never NaN")
            }
        }
    }
}

impl Serialize for Scalar<'_> {
    fn serialize<S: Serializer>(&self, out: S) -> Result<S::Ok, S::Error> {
        match *self {
            Self::Boolean(value) => out.serialize_bool(value),
            Self::Integer(value) => out.serialize_i64(value),
            Self::Float(value) => out.serialize_f64(value),
            Self::Text(bytes) => match str::from_utf8(bytes) {
                Ok(text) => out.serialize_str(text),
                Err(_) => out.serialize_bytes(bytes),
            },
        }
    }
}

/// A valid, absolute stack index.
#[derive(Clone, Copy)]
struct Slot<'a> {
    state: *mut lua_State,
    index: c_int,
    /// The tables being written, outermost first.
    ancestors: &'a RefCell<Vec<*const c_void>>,
}

impl Serialize for Slot<'_> {
    fn serialize<S: Serializer>(&self, out: S) -> Result<S::Ok, S::Error> {
        if let Some(scalar) = self.scalar() {
            return scalar.serialize(out);
        }
        // SAFETY: the index is valid.
        match unsafe { ffi::lua_type(self.state, self.index) } {
            ffi::LUA_TNIL | ffi::LUA_TLIGHTUSERDATA => out.serialize_unit(),
            ffi::LUA_TTABLE => self.table(out),
            _ => Err(S::Error::custom(format_args!(
                "a {} has no such form",
                self.type_name()
            ))),
        }
    }
}

// SAFETY, throughout: the index is valid, and `table` reserves room for every push.
impl<'a> Slot<'a> {
    fn scalar(self) -> Option<Scalar<'a>> {
        let Self { state, index, .. } = self;
        unsafe {
            Some(match ffi::lua_type(state, index) {
                ffi::LUA_TSTRING => Scalar::Text(string_at(state, index)),
                ffi::LUA_TBOOLEAN => Scalar::Boolean(ffi::lua_toboolean(state, index) != 0),
                ffi::LUA_TNUMBER if ffi::lua_isinteger(state, index) != 0 => {
                    Scalar::Integer(ffi::lua_tointeger(state, index))
                }
                ffi::LUA_TNUMBER => Scalar::Float(ffi::lua_tonumber(state, index)),
                _ => return None,
            })
        }
    }

    fn type_name(self) -> &'static str {
        let name = unsafe { CStr::from_ptr(ffi::luaL_typename(self.state, self.index)) };
        name.to_str().unwrap_or_default()
    }

    /// The slot that the next push will fill.
    fn next_free(self) -> Self {
        Self {
            index: unsafe { ffi::lua_gettop(self.state) } + 1,
            ..self
        }
    }

    fn table<S: Serializer>(self, out: S) -> Result<S::Ok, S::Error> {
        let identity = unsafe { ffi::lua_topointer(self.state, self.index) };
        let mut ancestors = self.ancestors.borrow_mut();
        if ancestors.contains(&identity) {
            return Err(S::Error::custom(
                "the table is recursive: it contains itself",
            ));
        }
        if ancestors.len() >= MAX_DEPTH || unsafe { ffi::lua_checkstack(self.state, 3) } == 0 {
            return Err(S::Error::custom(format_args!(
                "tables nest deeper than {MAX_DEPTH}"
            )));
        }
        ancestors.push(identity);
        drop(ancestors);
        let length = unsafe { ffi::lua_rawlen(self.state, self.index) };
        let written = if (length > 0 || self.is_marked())
 // JSON drops a list's other keys, as in airsl. The host's types get them all.
 && (out.is_human_readable() || self.has_only_positions(length))
        {
            self.array(length, out)
        } else {
            self.object(out)
        };
        self.ancestors.borrow_mut().pop();
        written
    }

    fn has_only_positions(self, length: usize) -> bool {
        let key = self.next_free();
        unsafe { ffi::lua_pushnil(self.state) };
        while unsafe { ffi::lua_next(self.state, self.index) } != 0 {
            unsafe { ffi::lua_pop(self.state, 1) };
            if !matches!(key.scalar(), Some(Scalar::Integer(n)) if (1..=length as i64).contains(&n))
            {
                unsafe { ffi::lua_pop(self.state, 1) };
                return false;
            }
        }
        true
    }

    fn is_marked(self) -> bool {
        unsafe {
            if ffi::lua_getmetatable(self.state, self.index) == 0 {
                return false;
            }
            push_array_mark(self.state);
            let marked = ffi::lua_rawequal(self.state, -1, -2) != 0;
            ffi::lua_pop(self.state, 2);
            marked
        }
    }

    fn array<S: Serializer>(self, length: usize, out: S) -> Result<S::Ok, S::Error> {
        let (mut items, item) = (out.serialize_seq(Some(length))?, self.next_free());
        for position in 1..=length as i64 {
            unsafe { ffi::lua_rawgeti(self.state, self.index, position) };
            items.serialize_element(&item)?;
            unsafe { ffi::lua_pop(self.state, 1) };
        }
        items.end()
    }

    fn object<S: Serializer>(self, out: S) -> Result<S::Ok, S::Error> {
        let (state, top, mut keys) = (self.state, self.next_free(), Vec::with_capacity(8));
        unsafe { ffi::lua_pushnil(state) };
        while unsafe { ffi::lua_next(state, self.index) } != 0 {
            let refusal =
                || S::Error::custom(format_args!("a {} cannot be a key", top.type_name()));
            keys.push(top.scalar().ok_or_else(refusal)?);
            unsafe { ffi::lua_pop(state, 1) };
        }
        keys.sort_unstable_by(Scalar::compare);
        let mut entries = out.serialize_map(Some(keys.len()))?;
        for key in keys {
            unsafe {
                match key {
                    Scalar::Boolean(value) => ffi::lua_pushboolean(state, value.into()),
                    Scalar::Integer(value) => ffi::lua_pushinteger(state, value),
                    Scalar::Float(value) => ffi::lua_pushnumber(state, value),
                    Scalar::Text(bytes) => vm::airsl_push_live_string(state, bytes.as_ptr().cast()),
                }
                ffi::lua_rawget(state, self.index);
            }
            entries.serialize_entry(&key, &top)?;
            unsafe { ffi::lua_pop(state, 1) };
        }
        entries.end()
    }
}
