//! Errors: the ones that modules raise, and the report of one that no script caught.

use std::cell::Cell;
use std::ffi::c_int;
use std::fmt;

use mlua::{Function, Lua, Value, ffi, lua_State};

use crate::platform::Failure;
use crate::platform::sandbox::{Ending, ScriptError};
use crate::values::{self, Format};
use crate::{stop, vm};

const MAX_MESSAGE_BYTES: usize = 64 * 1024;
const MAX_QUOTED_BYTES: usize = 200;
/// The two functions that make up the message handler, which a traceback leaves out.
const HANDLER_FRAMES: c_int = 2;
const TRACEBACK_HEADING: &str = "stack traceback:\n";

/// What a script reads as the `kind` of an error that it has caught.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Kind {
    Denied,
    Io,
    Invalid,
    /// One of the embedder's functions failed.
    Host,
    Memory,
    /// Lua code that a module's function ran has failed.
    Runtime,
}

impl Kind {
    pub fn name(self) -> &'static str {
        match self {
            Self::Denied => "denied",
            Self::Io => "io",
            Self::Invalid => "invalid",
            Self::Host => "host",
            Self::Memory => "memory",
            Self::Runtime => "runtime",
        }
    }
}

/// Unlike mlua's own variants, this shows its text with no prefix.
#[derive(Debug)]
struct Raised {
    text: String,
    kind: Kind,
}

impl fmt::Display for Raised {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.text)
    }
}

impl std::error::Error for Raised {}

/// An error for bad input.
pub fn error(text: impl Into<String>) -> mlua::Error {
    error_of_kind(Kind::Invalid, text.into())
}

pub fn error_of_kind(kind: Kind, text: String) -> mlua::Error {
    mlua::Error::external(Raised { text, kind })
}

/// The error as it began, before it crossed any function of ours.
fn origin(mut error: &mlua::Error) -> &mlua::Error {
    while let mlua::Error::CallbackError { cause, .. } = error {
        error = cause;
    }
    error
}

pub fn kind_of(error: &mlua::Error) -> Kind {
    match origin(error) {
        mlua::Error::MemoryError(_) => Kind::Memory,
        mlua::Error::RuntimeError(_) | mlua::Error::SyntaxError { .. } => Kind::Runtime,
        other => other
            .downcast_ref::<Raised>()
            .map_or(Kind::Invalid, |raised| raised.kind),
    }
}

/// The error's own words, with no traceback.
pub fn message_of(error: &mlua::Error) -> String {
    match origin(error) {
        mlua::Error::MemoryError(message) | mlua::Error::SyntaxError { message, .. } => {
            message.clone()
        }
        mlua::Error::RuntimeError(text) => {
            let parts = text.rsplit_once(TRACEBACK_HEADING);
            parts
                .map_or(&**text, |(message, _)| message.trim_end())
                .into()
        }
        other => other.to_string(),
    }
}

/// Script text for a message, cut short so that an error never costs much memory.
pub fn quoted(text: &str) -> String {
    let kept = &text[..text.floor_char_boundary(MAX_QUOTED_BYTES)];
    let cut = if kept.len() < text.len() { "…" } else { "" };
    format!("`{kept}{cut}`")
}

/// The words for a host failure in `operation`, which is `module.function`.
pub fn describe(operation: &str, failure: &Failure) -> String {
    match failure {
        Failure::Denied(reason) => format!("{operation} denied: {reason}"),
        Failure::Io(io) => format!("{operation} failed on `{}`: {}", io.target, io.text),
        Failure::TooLarge => "not enough memory".into(),
        Failure::Invalid(reason) => format!("{operation}: {reason}"),
    }
}

pub trait Raise<T> {
    /// Turns a host failure into a Lua error that names `operation`.
    fn or_raise(self, operation: &str) -> mlua::Result<T>;
}

impl<T> Raise<T> for Result<T, Failure> {
    fn or_raise(self, operation: &str) -> mlua::Result<T> {
        self.map_err(|failure| {
            let kind = match failure {
                Failure::TooLarge => return stop::out_of_memory(),
                Failure::Denied(_) => Kind::Denied,
                Failure::Io(_) => Kind::Io,
                Failure::Invalid(_) => Kind::Invalid,
            };
            error_of_kind(kind, describe(operation, &failure))
        })
    }
}

thread_local! {
    /// With the value that was raised, encoded.
    static UNCAUGHT: Cell<Option<(Ending, Vec<u8>)>> = const { Cell::new(None) };
    static RAISED: Cell<Vec<u8>> = const { Cell::new(Vec::new()) };
}

/// The message handler of every request. It notes the error while the stack is still there.
///
/// What a handler returns becomes the error that `__close` methods see, so this one returns its
/// argument. It does so through the C API, because mlua would make a copy of a module's error.
#[allow(unsafe_code)]
pub fn message_handler(lua: &Lua) -> mlua::Result<Function> {
    unsafe extern "C-unwind" fn handle(state: *mut lua_State) -> c_int {
        // SAFETY: Lua passes one argument and leaves room for more; this frame owns nothing.
        unsafe {
            ffi::lua_pushvalue(state, ffi::lua_upvalueindex(1));
            ffi::lua_pushvalue(state, 1);
            ffi::lua_call(state, 1, 0);
        }
        1
    }
    let note = lua.create_function(note_uncaught)?;
    // SAFETY: the call is protected, and turns its one argument into its one result.
    unsafe { lua.exec_raw(note, |state| ffi::lua_pushcclosure(state, handle, 1)) }
}

fn note_uncaught(lua: &Lua, raised: Value) -> mlua::Result<()> {
    // `load` catches errors that it has shown to the handler, so an older note may be left.
    UNCAUGHT.take();
    let traceback = vm::traceback(HANDLER_FRAMES);
    let ending = match &raised {
        Value::Error(error) => from_module(error, traceback),
        Value::String(text) => runtime_error(text.to_string_lossy(), traceback),
        Value::Table(table) if !has_tostring(table) => {
            let shown = values::to_bytes(lua, table, Format::RaisedJson)?;
            let message = format!(
                "{}error object is a table with no __tostring\nvalue: {}",
                position(&traceback),
                String::from_utf8_lossy(&shown)
            );
            runtime_error(message, traceback)
        }
        // Lua writes a float, since Rust would drop the `.0` and write out an exponent.
        Value::Number(_) => runtime_error(lua.unpack(raised.clone())?, traceback),
        other => runtime_error(other.to_string()?, traceback),
    };
    let value = match raised {
        // One that is too large is left out.
        Value::Table(_) | Value::Integer(_) | Value::Number(_) | Value::Boolean(_) => {
            values::to_bytes(lua, raised, Format::Raised).unwrap_or_default()
        }
        _ => Vec::new(),
    };
    UNCAUGHT.set(Some((ending, value)));
    Ok(())
}

/// The ending of a request whose protected call failed.
pub fn take_uncaught(memory_error: bool) -> Ending {
    match UNCAUGHT.take() {
        _ if memory_error => memory_ending(),
        Some((ending, value)) => {
            RAISED.set(value);
            ending
        }
        None => runtime_error("error while describing an error".into(), String::new()),
    }
}

/// The value of the error that ended the request, as MessagePack; or nothing.
pub fn take_raised() -> Vec<u8> {
    RAISED.take()
}

/// The ending of a request that failed outside any Lua code.
pub fn ending_of(error: mlua::Error) -> Ending {
    from_module(&error, String::new())
}

fn has_tostring(table: &mlua::Table) -> bool {
    table.metatable().is_some_and(|meta| {
        meta.raw_get::<Value>("__tostring")
            .is_ok_and(|f| !f.is_nil())
    })
}

/// Lua takes `error("not enough memory", 0)` for a memory error; the allocator knows better.
fn memory_ending() -> Ending {
    if vm::vm().heap_refused.get() != 0 {
        Ending::OutOfMemory(stop::take_memory_traceback())
    } else {
        runtime_error("not enough memory".into(), String::new())
    }
}

fn from_module(error: &mlua::Error, traceback: String) -> Ending {
    let (mut cause, mut traceback) = (error, traceback);
    // An error that crossed `require` or a coroutine knows better where it began.
    while let mlua::Error::CallbackError {
        cause: inner,
        traceback: origin,
    } = cause
    {
        let frames = origin.trim_start_matches(TRACEBACK_HEADING);
        // In these frames Lua has shortened a long name to `...` and its end.
        if !traceback.contains(position(frames).trim_start_matches("...").trim_end()) {
            traceback = frames.to_owned();
        }
        cause = inner;
    }
    match cause {
        mlua::Error::MemoryError(_) => memory_ending(),
        mlua::Error::SyntaxError { message, .. } => runtime_error(message.clone(), traceback),
        mlua::Error::RuntimeError(text) => match text.rsplit_once(TRACEBACK_HEADING) {
            Some((message, frames)) => runtime_error(message.trim_end().into(), frames.into()),
            None => runtime_error(text.clone(), traceback),
        },
        other => {
            let report = script_error(format!("{}{other}", position(&traceback)), traceback);
            match kind_of(other) {
                Kind::Denied => Ending::Denied(report),
                _ => Ending::RuntimeError(report),
            }
        }
    }
}

/// `FILE:LINE: ` for the innermost Lua frame, or nothing.
fn position(traceback: &str) -> String {
    traceback
        .lines()
        .filter_map(|frame| frame.trim_start().rsplit_once(": in "))
        .find(|(place, _)| *place != "[C]")
        .map_or_else(String::new, |(place, _)| format!("{place}: "))
}

pub fn script_error(mut message: String, traceback: String) -> ScriptError {
    message.truncate(message.floor_char_boundary(MAX_MESSAGE_BYTES));
    ScriptError { message, traceback }
}

pub fn runtime_error(message: String, traceback: String) -> Ending {
    Ending::RuntimeError(script_error(message, traceback))
}
