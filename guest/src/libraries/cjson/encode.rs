//! A Lua value as Lua CJSON writes it.
//!
//! SAFETY, throughout: the value is on top of the stack, and `table` reserves room for every push.
//! Only raw accessors are used, so no Lua code runs and nothing raises.

use std::ffi::{CStr, c_int};
use std::io::Write;

use mlua::{FromLuaMulti, Lua, MultiValue, Value, ffi, lua_State};

use super::MAX_DEPTH;
use crate::libc::write_general;
use crate::values::string_at;
use crate::vm::vm;

/// What becomes of NaN and the infinities.
enum NotFinite {
    Refused,
    Written,
    Null,
}

pub struct Style {
    max_depth: usize,
    precision: usize,
    not_finite: NotFinite,
    sparse_as_object: bool,
    sparse_ratio: f64,
    sparse_safe: f64,
}

impl Style {
    /// From the arguments that `cjson.lua` passes after the value.
    pub fn read(lua: &Lua, args: MultiValue) -> mlua::Result<Self> {
        let (max_depth, precision, invalid_numbers, sparse_as_object, sparse_ratio, sparse_safe) =
            <(usize, usize, Value, bool, f64, f64)>::from_lua_multi(args, lua)?;
        Ok(Self {
            max_depth: max_depth.min(MAX_DEPTH),
            precision: precision.clamp(1, 14),
            not_finite: match invalid_numbers {
                Value::Boolean(false) => NotFinite::Refused,
                Value::Boolean(true) => NotFinite::Written,
                _ => NotFinite::Null,
            },
            sparse_as_object,
            sparse_ratio,
            sparse_safe,
        })
    }
}

pub enum Refusal {
    Unfit(String),
    TooLarge,
}

type Written = Result<(), Refusal>;

unsafe fn unfit(state: *mut lua_State, index: c_int, reason: &str) -> Refusal {
    let kind = unsafe { CStr::from_ptr(ffi::luaL_typename(state, index)) };
    Refusal::Unfit(format!(
        "Cannot serialise {}: {reason}",
        kind.to_string_lossy()
    ))
}

pub struct Encoder {
    style: Style,
    pub text: Vec<u8>,
}

impl Encoder {
    pub fn new(style: Style) -> Self {
        Self {
            style,
            text: Vec::with_capacity(128),
        }
    }

    /// Shared subtables let a small value stand for a vast text, so the ceiling applies here too.
    fn put(&mut self, bytes: &[u8]) -> Written {
        if self.text.len() + bytes.len() > vm().heap_limit.get() {
            return Err(Refusal::TooLarge);
        }
        self.text.extend_from_slice(bytes);
        Ok(())
    }

    /// `depth` is the number of tables around the value.
    pub unsafe fn value(&mut self, state: *mut lua_State, depth: usize) -> Written {
        unsafe {
            match ffi::lua_type(state, -1) {
                ffi::LUA_TSTRING => self.string(string_at(state, -1)),
                ffi::LUA_TNUMBER => self.number(state, -1),
                ffi::LUA_TBOOLEAN if ffi::lua_toboolean(state, -1) != 0 => self.put(b"true"),
                ffi::LUA_TBOOLEAN => self.put(b"false"),
                ffi::LUA_TTABLE => self.table(state, depth + 1),
                ffi::LUA_TNIL => self.put(b"null"),
                ffi::LUA_TLIGHTUSERDATA if ffi::lua_touserdata(state, -1).is_null() => {
                    self.put(b"null")
                }
                _ => Err(unfit(state, -1, "type not supported")),
            }
        }
    }

    fn string(&mut self, mut bytes: &[u8]) -> Written {
        let is_special = |&byte: &u8| matches!(byte, 0..0x20 | b'"' | b'/' | b'\\' | 0x7f);
        self.put(b"\"")?;
        while let Some(at) = bytes.iter().position(is_special) {
            self.put(&bytes[..at])?;
            let digit = |value: u8| b"0123456789abcdef"[usize::from(value)];
            match bytes[at] {
                0x08 => self.put(b"\\b"),
                b'\t' => self.put(b"\\t"),
                b'\n' => self.put(b"\\n"),
                0x0c => self.put(b"\\f"),
                b'\r' => self.put(b"\\r"),
                byte @ (b'"' | b'/' | b'\\') => self.put(&[b'\\', byte]),
                byte => self.put(&[b'\\', b'u', b'0', b'0', digit(byte >> 4), digit(byte & 15)]),
            }?;
            bytes = &bytes[at + 1..];
        }
        self.put(bytes)?;
        self.put(b"\"")
    }

    unsafe fn number(&mut self, state: *mut lua_State, index: c_int) -> Written {
        let number = unsafe { ffi::lua_tonumber(state, index) };
        if !number.is_finite() {
            return match self.style.not_finite {
                NotFinite::Refused => Err(unsafe { unfit(state, index, "must not be NaN or Inf") }),
                NotFinite::Null => self.put(b"null"),
                NotFinite::Written if number.is_nan() => self.put(b"nan"),
                NotFinite::Written if number > 0.0 => self.put(b"inf"),
                NotFinite::Written => self.put(b"-inf"),
            };
        }
        let (whole, precision) = (number as i64, self.style.precision);
        // Whole numbers are the common case, and far cheaper to write. Zero has a sign to keep.
        let written = if whole as f64 == number
            && whole != 0
            && whole.unsigned_abs() < 10_u64.pow(precision as u32)
        {
            write!(self.text, "{whole}")
        } else {
            write_general(&mut self.text, number, precision)
        };
        written.map_err(|_| Refusal::TooLarge)
    }

    unsafe fn table(&mut self, state: *mut lua_State, depth: usize) -> Written {
        unsafe {
            if depth > self.style.max_depth || ffi::lua_checkstack(state, 3) == 0 {
                let message = format!("Cannot serialise, excessive nesting ({depth})");
                return Err(Refusal::Unfit(message));
            }
            match self.array_length(state)? {
                0 => self.object(state, depth),
                length => self.array(state, length, depth),
            }
        }
    }

    /// The highest index of a table that is to be an array, or else 0.
    unsafe fn array_length(&self, state: *mut lua_State) -> Result<i64, Refusal> {
        let (mut highest, mut count) = (0.0_f64, 0.0);
        unsafe {
            ffi::lua_pushnil(state);
            while ffi::lua_next(state, -2) != 0 {
                let key = match ffi::lua_type(state, -2) {
                    ffi::LUA_TNUMBER => ffi::lua_tonumber(state, -2),
                    _ => 0.0,
                };
                if key < 1.0 || key.fract() != 0.0 {
                    ffi::lua_pop(state, 2);
                    return Ok(0);
                }
                (highest, count) = (highest.max(key), count + 1.0);
                ffi::lua_pop(state, 1);
            }
        }
        let style = &self.style;
        let too_sparse = style.sparse_ratio > 0.0
            && highest > style.sparse_safe
            && highest > count * style.sparse_ratio;
        match too_sparse {
            false => Ok(highest as i64),
            true if style.sparse_as_object => Ok(0),
            true => Err(unsafe { unfit(state, -1, "excessively sparse array") }),
        }
    }

    unsafe fn array(&mut self, state: *mut lua_State, length: i64, depth: usize) -> Written {
        for position in 1..=length {
            self.put(if position == 1 { b"[" } else { b"," })?;
            unsafe {
                ffi::lua_rawgeti(state, -1, position);
                self.value(state, depth)?;
                ffi::lua_pop(state, 1);
            }
        }
        self.put(b"]")
    }

    unsafe fn object(&mut self, state: *mut lua_State, depth: usize) -> Written {
        self.put(b"{")?;
        let mut separator: &[u8] = b"";
        unsafe {
            ffi::lua_pushnil(state);
            while ffi::lua_next(state, -2) != 0 {
                self.put(std::mem::replace(&mut separator, b","))?;
                match ffi::lua_type(state, -2) {
                    ffi::LUA_TSTRING => self.string(string_at(state, -2))?,
                    ffi::LUA_TNUMBER => {
                        self.put(b"\"")?;
                        self.number(state, -2)?;
                        self.put(b"\"")?;
                    }
                    _ => return Err(unfit(state, -2, "table key must be a number or string")),
                }
                self.put(b":")?;
                self.value(state, depth)?;
                ffi::lua_pop(state, 1);
            }
        }
        self.put(b"}")
    }
}
