//! Telling the host of each line that runs, so that no trap can lose a count.
#![allow(unsafe_code)]

mod dump;

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::ffi::{c_int, c_void};
use std::slice;

use mlua::{ffi, lua_State};

use crate::platform::profiler;

#[derive(Default)]
struct Files {
    /// The host's number for each file, by its name.
    numbers: BTreeMap<Vec<u8>, u32>,
    /// The file of the line before, which is usually that of the next.
    last: Option<(Vec<u8>, u32)>,
}

thread_local! {
    static FILES: RefCell<Files> = RefCell::default();
}

/// Coroutines inherit the hook.
pub fn count_lines() {
    // SAFETY: this only stores a function pointer in the state.
    unsafe {
        ffi::lua_sethook(
            crate::state::state().main,
            Some(on_line),
            ffi::LUA_MASKLINE,
            0,
        )
    };
}

unsafe extern "C-unwind" fn on_line(state: *mut lua_State, frame: *mut ffi::lua_Debug) {
    // SAFETY: Lua passes a valid frame, whose source lives as long as its function runs.
    let (source, line) = unsafe {
        ffi::lua_getinfo(state, c"S".as_ptr(), frame);
        let source = slice::from_raw_parts((*frame).source.cast::<u8>(), (*frame).srclen);
        (source, (*frame).currentline)
    };
    let (Some(name), Ok(line)) = (source.strip_prefix(b"@"), u32::try_from(line)) else {
        return;
    };
    let file = FILES.with_borrow_mut(|files| match &files.last {
        Some((last, number)) if last == name => *number,
        _ => {
            // A file's first line is in its main function, which holds all the others.
            let number = *files.numbers.entry(name.into()).or_insert_with(|| {
                // SAFETY: the state and the frame are still the hook's.
                let lines = dump::lines_with_code(&unsafe { dump_running(state, frame) });
                profiler::add_file(&String::from_utf8_lossy(name), &lines)
            });
            files.last = Some((name.into(), number));
            number
        }
    });
    profiler::count_line(file, line);
}

/// The function of a hook's frame, as `string.dump` would give it.
unsafe fn dump_running(state: *mut lua_State, frame: *mut ffi::lua_Debug) -> Vec<u8> {
    unsafe extern "C-unwind" fn append(
        _: *mut lua_State,
        bytes: *const c_void,
        length: usize,
        dump: *mut c_void,
    ) -> c_int {
        // SAFETY: Lua gives `length` bytes, and `dump` is the vector below.
        unsafe {
            (*dump.cast::<Vec<u8>>()).extend(slice::from_raw_parts(bytes.cast::<u8>(), length))
        };
        0
    }
    let mut dump = Vec::new();
    // SAFETY: a hook has room for a value, and none of these calls raises.
    unsafe {
        ffi::lua_getinfo(state, c"f".as_ptr(), frame);
        ffi::lua_dump(state, append, (&raw mut dump).cast(), 0);
        ffi::lua_pop(state, 1);
    }
    dump
}
