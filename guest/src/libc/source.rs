//! The files that `require`, `package.searchpath`, `loadfile` and `dofile` open.
//!
//! With the search path on, the host lets them read Lua source under its module roots with no
//! grant. Otherwise they are files like any other.

use std::cell::{Cell, RefCell};
use std::ffi::{CString, c_char, c_void};
use std::ptr;

use super::stdio::{File, airsl_fopen};
use super::{checked, text};
use crate::failure;
use crate::language::features;
use crate::platform::{Failure, modules};

unsafe extern "C" {
    fn fmemopen(buffer: *mut c_void, size: usize, mode: *const c_char) -> *mut File;
    fn fwrite(bytes: *const u8, size: usize, count: usize, file: *mut File) -> usize;
    fn rewind(file: *mut File);
}

thread_local! {
    static REFUSAL: RefCell<CString> = RefCell::default();
    static REFUSAL_IS_NEW: Cell<bool> = const { Cell::new(false) };
}

/// The first refusal that a search met since this was last called, or null. It stays valid until
/// the next search.
pub fn take_search_refusal() -> *const c_char {
    match REFUSAL_IS_NEW.take() {
        true => REFUSAL.with_borrow(|refusal| refusal.as_ptr()),
        false => ptr::null(),
    }
}

fn in_memory(bytes: &[u8]) -> Result<*mut File, Failure> {
    // The stream owns its buffer, and ends what is written with a NUL.
    let file = unsafe { fmemopen(ptr::null_mut(), bytes.len() + 1, c"w+".as_ptr()) };
    if file.is_null() {
        return Err(Failure::TooLarge);
    }
    unsafe {
        fwrite(bytes.as_ptr().cast(), 1, bytes.len(), file);
        rewind(file);
    }
    Ok(file)
}

#[unsafe(no_mangle)]
unsafe extern "C" fn airsl_open_source(path: *const c_char) -> *mut File {
    if !features().search_path {
        return unsafe { airsl_fopen(path, c"r".as_ptr()) };
    }
    let source = unsafe { text(path) }.and_then(modules::read_file);
    checked("loadfile", source.and_then(|bytes| in_memory(&bytes))).unwrap_or(ptr::null_mut())
}

/// Lua opens a file to learn that it is there, and closes it unread.
#[unsafe(no_mangle)]
unsafe extern "C" fn airsl_find_source(path: *const c_char) -> *mut File {
    if !features().search_path {
        return unsafe { airsl_fopen(path, c"r".as_ptr()) };
    }
    let found = unsafe { text(path) }.and_then(modules::find_file);
    if let Err(refusal @ Failure::Denied(_)) = &found
        && !REFUSAL_IS_NEW.replace(true)
    {
        REFUSAL.set(CString::new(failure::describe("require", refusal)).unwrap_or_default());
    }
    found
        .and_then(|()| in_memory(b""))
        .unwrap_or(ptr::null_mut())
}
