//! `Serialize` for a value on the Lua stack.
//!
//! Only raw, non-allocating accessors are used. So no Lua code runs, nothing is collected and
//! nothing raises while a value is being read.

use std::cell::RefCell;
use std::ffi::{CStr, c_int, c_void};
use std::io;

use mlua::{ffi, lua_State};
use serde::ser::{Error, Serialize, SerializeMap, SerializeSeq, Serializer};

use super::decimal::decimal_at;
use super::key::{Scalar, take_place, under};
use super::{gaps, module_error_text, push_array_mark, view};
use crate::failure::{error, quoted};
use crate::stop;
use crate::vm::{self, vm};

const MAX_DEPTH: usize = 1000;
/// Within what every host reads.
const MAX_RAISED_DEPTH: usize = 100;
const MAX_RAISED_BYTES: usize = 1 << 20;
const MAX_SHOWN_BYTES: usize = 2048;

#[derive(Clone, Copy, PartialEq)]
pub enum Format {
    Json,
    PrettyJson,
    /// As `Json`, but a table that would lose keys is refused.
    StrictJson,
    StrictPrettyJson,
    /// `StrictJson` on its way to TOML.
    JsonForToml,
    Yaml,
    /// Unlike the `json` module, it drops no key.
    JsonForHost,
    /// As `JsonForHost`, but it refuses bytes and numbers that JSON has no form for.
    ExactJsonForHost,
    MessagePack,
    /// An array of every value from the given one to the top of the stack.
    MessagePackList,
    /// MessagePack for an error's value. What is not data is named, as `"<function>"`.
    Raised,
    /// The same as JSON for a message, cut short where it is long.
    RaisedJson,
}

impl Format {
    fn is_json_module(self) -> bool {
        matches!(self, Self::Json | Self::PrettyJson)
    }

    /// Whether to refuse what would not read back: lost keys, and strings that are not UTF-8.
    fn is_strict(self) -> bool {
        matches!(
            self,
            Self::StrictJson | Self::StrictPrettyJson | Self::JsonForToml | Self::Yaml
        )
    }

    fn is_json_for_host(self) -> bool {
        matches!(self, Self::JsonForHost | Self::ExactJsonForHost)
    }

    fn is_raised(self) -> bool {
        matches!(self, Self::Raised | Self::RaisedJson)
    }
}

/// Encodes the value at `index`, which must be valid.
pub unsafe fn encode(state: *mut lua_State, index: c_int, format: Format) -> mlua::Result<Vec<u8>> {
    // SAFETY: the caller vouches for the state and the index.
    let (index, top) = unsafe { (ffi::lua_absindex(state, index), ffi::lua_gettop(state)) };
    let walk = Walk {
        format,
        ancestors: RefCell::default(),
    };
    let slot = |index| Slot {
        state,
        index,
        walk: &walk,
    };
    let mut out = Bounded {
        bytes: Vec::with_capacity(128),
        limit: match format {
            Format::Raised => MAX_RAISED_BYTES,
            Format::RaisedJson => MAX_SHOWN_BYTES,
            _ => vm().heap_limit.get(),
        },
        full: false,
    };
    let json = |cause: serde_json::Error| format!("cannot encode as JSON: {cause}");
    let packed = |cause: rmp_serde::encode::Error| format!("cannot pass to the host: {cause}");
    let written = match format {
        Format::Json
        | Format::StrictJson
        | Format::JsonForHost
        | Format::ExactJsonForHost
        | Format::RaisedJson => serde_json::to_writer(&mut out, &slot(index)).map_err(json),
        Format::PrettyJson | Format::StrictPrettyJson => {
            serde_json::to_writer_pretty(&mut out, &slot(index)).map_err(json)
        }
        Format::JsonForToml => serde_json::to_writer(&mut out, &slot(index))
            .map_err(|cause| format!("cannot encode as TOML: {cause}")),
        Format::Yaml => serde_saphyr::to_io_writer(&mut out, &slot(index))
            .map_err(|cause| format!("cannot encode as YAML: {cause}")),
        Format::MessagePack | Format::Raised => {
            rmp_serde::encode::write(&mut out, &slot(index)).map_err(packed)
        }
        Format::MessagePackList => {
            let slots: Vec<_> = (index..=top).map(slot).collect();
            rmp_serde::encode::write(&mut out, &slots).map_err(packed)
        }
    };
    // SAFETY: only what a failed walk left behind is dropped.
    unsafe { ffi::lua_settop(state, top) };
    let Err(message) = written else {
        return Ok(out.bytes);
    };
    let place = take_place();
    match format {
        Format::RaisedJson => Ok([&out.bytes, "…".as_bytes()].concat()),
        _ if out.full && !format.is_raised() => Err(stop::out_of_memory()),
        _ if format.is_json_module() => Err(error(message)),
        _ => Err(error(message + &place)),
    }
}

/// Shared subtables let a small value stand for a vast text, so the ceiling applies here too.
struct Bounded {
    bytes: Vec<u8>,
    limit: usize,
    full: bool,
}

impl Bounded {
    #[cold]
    fn make_room(&mut self, more: usize) -> io::Result<()> {
        let (length, limit) = (self.bytes.len(), self.limit);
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

struct Walk {
    format: Format,
    /// The tables being written, outermost first.
    ancestors: RefCell<Vec<*const c_void>>,
}

/// A valid, absolute stack index.
#[derive(Clone, Copy)]
struct Slot<'a> {
    state: *mut lua_State,
    index: c_int,
    walk: &'a Walk,
}

impl Serialize for Slot<'_> {
    fn serialize<S: Serializer>(&self, out: S) -> Result<S::Ok, S::Error> {
        if let Some(scalar) = self.scalar() {
            self.check_scalar(scalar)?;
            return scalar.serialize(out);
        }
        // SAFETY: the index is valid.
        match unsafe { ffi::lua_type(self.state, self.index) } {
            ffi::LUA_TNIL | ffi::LUA_TLIGHTUSERDATA => out.serialize_unit(),
            ffi::LUA_TTABLE => self.table(out),
            _ => self.not_data(out),
        }
    }
}

// SAFETY, throughout: the index is valid, and `table` reserves room for every push.
impl<'a> Slot<'a> {
    fn scalar(self) -> Option<Scalar<'a>> {
        unsafe { Scalar::at(self.state, self.index) }
    }

    #[inline]
    fn check_scalar<E: Error>(self, scalar: Scalar) -> Result<(), E> {
        let is_exact = self.walk.format == Format::ExactJsonForHost;
        match scalar {
            Scalar::Text(bytes)
                if (is_exact || self.walk.format.is_strict()) && str::from_utf8(bytes).is_err() =>
            {
                Err(E::custom("a string is not UTF-8"))
            }
            Scalar::Float(value) if is_exact && !value.is_finite() => {
                Err(E::custom("a number is not finite"))
            }
            _ => Ok(()),
        }
    }

    #[cold]
    fn not_data<S: Serializer>(self, out: S) -> Result<S::Ok, S::Error> {
        if let Some(decimal) = unsafe { decimal_at(self.state, self.index) } {
            return out.serialize_str(decimal.array_string().as_ref());
        }
        // `return pcall(f)` hands the host one of these, and its text is what it stands for.
        if !self.walk.format.is_json_module()
            && let Some(text) = unsafe { module_error_text(self.state, self.index) }
        {
            return out.serialize_str(&text);
        }
        self.refuse(out, &format!("a {} has no such form", self.type_name()))
    }

    /// An error's value is not refused for one of its parts: the rest may be what matters.
    #[cold]
    fn refuse<S: Serializer>(self, out: S, reason: &str) -> Result<S::Ok, S::Error> {
        match self.walk.format.is_raised() {
            true => out.serialize_str(&format!("<{}>", self.type_name())),
            false => Err(S::Error::custom(reason)),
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
        let mut ancestors = self.walk.ancestors.borrow_mut();
        if ancestors.contains(&identity) {
            return self.refuse(out, "the table is recursive: it contains itself");
        }
        let deepest = match self.walk.format.is_raised() {
            true => MAX_RAISED_DEPTH,
            false => MAX_DEPTH,
        };
        if ancestors.len() >= deepest || unsafe { ffi::lua_checkstack(self.state, 3) } == 0 {
            return self.refuse(out, &format!("tables nest deeper than {deepest}"));
        }
        ancestors.push(identity);
        drop(ancestors);
        let written = match self.list_length() {
            Some(length) => self.array(length, out),
            None if self.walk.format.is_strict() && self.looks_like_list() => Err(
                S::Error::custom("a list has other keys too, which would be lost"),
            ),
            None if unsafe { view::push_viewed(self.state, self.index) } => self.viewed(out),
            None => self.object(out),
        };
        self.walk.ancestors.borrow_mut().pop();
        written
    }

    /// Writes the table that a view has left on top of the stack.
    #[cold]
    fn viewed<S: Serializer>(self, out: S) -> Result<S::Ok, S::Error> {
        let index = unsafe { ffi::lua_gettop(self.state) };
        let written = Self { index, ..self }.table(out)?;
        unsafe { ffi::lua_pop(self.state, 1) };
        Ok(written)
    }

    /// `None` if the table is to be written as a map.
    fn list_length(self) -> Option<usize> {
        if let Some(arrival) = unsafe { gaps::arrival(self.state, self.index) }
            && let Some((last, count)) = self.positions()
        {
            return arrival.length_now(last, count);
        }
        let length = unsafe { ffi::lua_rawlen(self.state, self.index) };
        // The `json` module drops a list's other keys, as in airsl. A host gets them all.
        let is_list = (length > 0 || self.is_marked())
            && (self.walk.format.is_json_module()
                || self
                    .positions()
                    .is_some_and(|(last, _)| last <= length as u64));
        is_list.then_some(length)
    }

    fn looks_like_list(self) -> bool {
        let length = unsafe { ffi::lua_rawlen(self.state, self.index) };
        length > 0 || self.is_marked()
    }

    /// The highest key and the number of keys, if each is a position in a list.
    fn positions(self) -> Option<(u64, u64)> {
        let (key, mut last, mut count) = (self.next_free(), 0, 0);
        unsafe { ffi::lua_pushnil(self.state) };
        while unsafe { ffi::lua_next(self.state, self.index) } != 0 {
            unsafe { ffi::lua_pop(self.state, 1) };
            let Some(Scalar::Integer(position @ 1..)) = key.scalar() else {
                unsafe { ffi::lua_pop(self.state, 1) };
                return None;
            };
            (last, count) = (last.max(position as u64), count + 1);
        }
        Some((last, count))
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
            items
                .serialize_element(&item)
                .map_err(|failure| under(Scalar::Integer(position), failure))?;
            unsafe { ffi::lua_pop(self.state, 1) };
        }
        items.end()
    }

    fn object<S: Serializer>(self, out: S) -> Result<S::Ok, S::Error> {
        let (state, top, mut keys) = (self.state, self.next_free(), Vec::with_capacity(8));
        unsafe { ffi::lua_pushnil(state) };
        while unsafe { ffi::lua_next(state, self.index) } != 0 {
            let Some(key) = top.scalar() else {
                let reason = format!("a {} cannot be a key", top.type_name());
                unsafe { ffi::lua_pop(state, 2) };
                return self.refuse(out, &reason);
            };
            keys.push(key);
            unsafe { ffi::lua_pop(state, 1) };
        }
        keys.sort_unstable_by(Scalar::compare);
        if (self.walk.format.is_json_for_host() || self.walk.format.is_strict())
            && let Some(text) = shared_spelling(&keys)
        {
            return Err(S::Error::custom(format_args!(
                "a value would be lost: two keys would both become {}",
                quoted(&text)
            )));
        }
        let mut entries = out.serialize_map(Some(keys.len()))?;
        for key in keys {
            self.check_scalar(key)?;
            unsafe {
                match key {
                    Scalar::Boolean(value) => ffi::lua_pushboolean(state, value.into()),
                    Scalar::Integer(value) => ffi::lua_pushinteger(state, value),
                    Scalar::Float(value) => ffi::lua_pushnumber(state, value),
                    Scalar::Text(bytes) => vm::airsl_push_live_string(state, bytes.as_ptr().cast()),
                }
                ffi::lua_rawget(state, self.index);
            }
            entries
                .serialize_entry(&key, &top)
                .map_err(|failure| under(key, failure))?;
            unsafe { ffi::lua_pop(state, 1) };
        }
        entries.end()
    }
}

/// JSON spells every key as text. This finds the spelling of two of the sorted `keys`.
fn shared_spelling(keys: &[Scalar]) -> Option<String> {
    let (others, texts) =
        keys.split_at(keys.partition_point(|key| !matches!(key, Scalar::Text(_))));
    if texts.is_empty() {
        return None;
    }
    let mut spellings = others
        .iter()
        .filter_map(|key| serde_json::to_string(key).ok());
    spellings.find(|spelling| {
        let wanted = Scalar::Text(spelling.as_bytes());
        texts.binary_search_by(|text| text.compare(&wanted)).is_ok()
    })
}
