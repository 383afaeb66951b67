//! The C functions that `lua/config.h` redirects, so that Lua's own `io`, `os` and `package`
//! libraries reach the outside only through the host's checked interfaces.
//!
//! SAFETY, throughout: each function has the contract of its C namesake, and Lua is its only
//! caller. None of them raises a Lua error.
#![allow(unsafe_code)]

mod calendar;
mod numbers;
mod os;
mod source;
mod stdio;

use std::cell::RefCell;
use std::ffi::{CStr, CString, c_char, c_int};

pub use self::numbers::write_general;
pub use self::source::take_search_refusal;
pub use self::stdio::flush_files;
use crate::failure;
use crate::platform::Failure;

// The values that Lua programs know from Linux; WASI numbers them differently.
const EIO: c_int = 5;
const EBADF: c_int = 9;
const ENOMEM: c_int = 12;
const EACCES: c_int = 13;
const EINVAL: c_int = 22;

unsafe extern "C" {
    safe fn __errno_location() -> *mut c_int;
    safe fn strerror(code: c_int) -> *const c_char;
}

thread_local! {
    /// The last failure's `errno` and words.
    static LAST_ERROR: RefCell<(c_int, CString)> = RefCell::default();
}

/// The `errno` and the words that C would have for a failure in `operation`.
pub fn code_and_text(operation: &str, failure: &Failure) -> (c_int, String) {
    match failure {
        Failure::Io(io) => (if io.code == 0 { EIO } else { io.code }, io.text.clone()),
        Failure::Denied(_) => (EACCES, failure::describe(operation, failure)),
        Failure::TooLarge => (ENOMEM, failure::describe(operation, failure)),
        Failure::Invalid(reason) => (EINVAL, reason.clone()),
    }
}

/// Gives the value, or sets `errno` and gives nothing.
fn checked<T>(operation: &str, result: Result<T, Failure>) -> Option<T> {
    result
        .map_err(|failure| {
            let (code, text) = code_and_text(operation, &failure);
            LAST_ERROR.set((code, CString::new(text).unwrap_or_default()));
            unsafe { *__errno_location() = code };
        })
        .ok()
}

/// C's way to report success.
fn status(operation: &str, result: Result<(), Failure>) -> c_int {
    checked(operation, result).map_or(-1, |()| 0)
}

unsafe fn text<'a>(string: *const c_char) -> Result<&'a str, Failure> {
    let string = unsafe { CStr::from_ptr(string) };
    string
        .to_str()
        .map_err(|_| Failure::Invalid("the name is not valid UTF-8".into()))
}

/// The `errno` for reading a stream that only writes, or the reverse. libc refuses those itself,
/// and sets none.
#[unsafe(no_mangle)]
extern "C" fn airsl_bad_descriptor() -> c_int {
    LAST_ERROR.set((EBADF, c"Bad file descriptor".into()));
    EBADF
}

#[unsafe(no_mangle)]
extern "C" fn airsl_strerror(code: c_int) -> *const c_char {
    LAST_ERROR.with_borrow(|(last, text)| {
        if *last == code {
            text.as_ptr()
        } else {
            strerror(code)
        }
    })
}
