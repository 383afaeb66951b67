//! The Lua values that can be keys on the other side, and the path to a value that cannot cross.

use std::cell::RefCell;
use std::cmp::Ordering;
use std::ffi::c_int;
use std::fmt;

use mlua::{ffi, lua_State};
use serde::ser::{Serialize, Serializer};

use super::string_at;

const MAX_SHOWN_KEY_BYTES: usize = 64;
const MAX_SHOWN_STEPS: usize = 16;

/// A value that can be a key. The variants are in the order that keys are written.
#[derive(Clone, Copy)]
pub enum Scalar<'a> {
    Boolean(bool),
    Integer(i64),
    Float(f64),
    Text(&'a [u8]),
}

impl Scalar<'_> {
    /// The value at `index`, which must be valid, if it is of such a type.
    #[inline]
    pub unsafe fn at(state: *mut lua_State, index: c_int) -> Option<Self> {
        // SAFETY: the caller vouches for the index.
        unsafe {
            Some(match ffi::lua_type(state, index) {
                ffi::LUA_TSTRING => Self::Text(string_at(state, index)),
                ffi::LUA_TBOOLEAN => Self::Boolean(ffi::lua_toboolean(state, index) != 0),
                ffi::LUA_TNUMBER if ffi::lua_isinteger(state, index) != 0 => {
                    Self::Integer(ffi::lua_tointeger(state, index))
                }
                ffi::LUA_TNUMBER => Self::Float(ffi::lua_tonumber(state, index)),
                _ => return None,
            })
        }
    }

    pub fn compare(&self, other: &Self) -> Ordering {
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

/// As a step of a path: `.name` or `[1]`.
impl fmt::Display for Scalar<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match *self {
            Self::Boolean(value) => write!(f, "[{value}]"),
            Self::Integer(value) => write!(f, "[{value}]"),
            Self::Float(value) => write!(f, "[{value:?}]"),
            Self::Text(bytes) => {
                let shown = &bytes[..bytes.len().min(MAX_SHOWN_KEY_BYTES)];
                write!(f, ".{}", String::from_utf8_lossy(shown))
            }
        }
    }
}

thread_local! {
    /// Innermost first: each level adds its step as a failure passes through it.
    static STEPS: RefCell<Vec<String>> = const { RefCell::new(Vec::new()) };
}

/// Notes that `failure` lies under `key`, and passes it on.
#[cold]
pub fn under<E>(key: Scalar, failure: E) -> E {
    STEPS.with_borrow_mut(|steps| steps.push(key.to_string()));
    failure
}

/// `` at `PATH` `` for the failure that has just come up, or nothing. Every failure must call it.
pub fn take_place() -> String {
    let steps = STEPS.take();
    let path: String = steps.iter().rev().take(MAX_SHOWN_STEPS).cloned().collect();
    let cut = if steps.len() > MAX_SHOWN_STEPS {
        "…"
    } else {
        ""
    };
    match path.strip_prefix('.').unwrap_or(&path) {
        "" => String::new(),
        path => format!(" at `{path}{cut}`"),
    }
}
