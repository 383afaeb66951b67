//! What `os`, `package` and `print` call, apart from files and the calendar.

use std::cell::RefCell;
use std::ffi::{CStr, CString, c_char, c_int};
use std::{ptr, slice};

use super::{__errno_location, checked, status, text};
use crate::platform::files::{self, Links, Removal};
use crate::platform::processes::{self, ExitStatus};
use crate::platform::{Failure, variables};
use crate::{state, stop, streams};

thread_local! {
    static VARIABLE: RefCell<CString> = RefCell::default();
}

/// In the form that `l_inspectstat` in `lua/config.h` takes apart.
pub fn wait_status(operation: &str, ended: Result<ExitStatus, Failure>) -> c_int {
    checked(operation, ended).map_or(-1, |ended| {
        // Lua takes a non-zero status with `errno` set for a failure to run.
        unsafe { *__errno_location() = 0 };
        match ended {
            ExitStatus::Code(code) => code,
            ExitStatus::Signal(signal) => 256 + signal,
        }
    })
}

#[unsafe(no_mangle)]
unsafe extern "C" fn airsl_system(command: *const c_char) -> c_int {
    if command.is_null() {
        return processes::which("sh")
            .is_ok_and(|found| found.is_some())
            .into();
    }
    wait_status(
        "os.execute",
        unsafe { text(command) }.and_then(processes::shell),
    )
}

#[unsafe(no_mangle)]
unsafe extern "C" fn airsl_remove(path: *const c_char) -> c_int {
    status(
        "os.remove",
        unsafe { text(path) }.and_then(|path| files::remove(path, Removal::Entry)),
    )
}

#[unsafe(no_mangle)]
unsafe extern "C" fn airsl_rename(source: *const c_char, target: *const c_char) -> c_int {
    let rename = || unsafe { files::rename(text(source)?, text(target)?, Links::Keep) };
    status("os.rename", rename())
}

/// Non-zero on failure.
#[unsafe(no_mangle)]
unsafe extern "C" fn airsl_tmpname(buffer: *mut u8, size: usize) -> c_int {
    let made = files::temporary(false).and_then(|path| match path.len() < size {
        true => Ok(path),
        false => Err(Failure::Invalid("its path is too long".into())),
    });
    let Some(path) = checked("os.tmpname", made) else {
        return 1;
    };
    let buffer = unsafe { slice::from_raw_parts_mut(buffer, size) };
    buffer[..path.len()].copy_from_slice(path.as_bytes());
    buffer[path.len()] = 0;
    0
}

/// `package` reads its search path here. Scripts get `modules::env::os_getenv`, which can refuse.
#[unsafe(no_mangle)]
unsafe extern "C" fn airsl_getenv(name: *const c_char) -> *const c_char {
    if !state::settings().grants.unrestricted {
        return ptr::null();
    }
    let value = unsafe { text(name) }.and_then(|name| variables::get(name, false));
    value.ok().flatten().map_or(ptr::null(), |value| {
        VARIABLE.set(CString::new(value).unwrap_or_default());
        VARIABLE.with_borrow(|value| value.as_ptr())
    })
}

/// Only the C locale exists.
#[unsafe(no_mangle)]
unsafe extern "C" fn airsl_setlocale(locale: *const c_char) -> *const c_char {
    let known =
        locale.is_null() || [c"", c"C", c"POSIX"].contains(&unsafe { CStr::from_ptr(locale) });
    if known { c"C".as_ptr() } else { ptr::null() }
}

#[unsafe(no_mangle)]
extern "C" fn airsl_exit(code: c_int) -> ! {
    stop::exit(code)
}

#[unsafe(no_mangle)]
unsafe extern "C" fn airsl_print(piece: *const u8, length: usize) {
    streams::print(unsafe { slice::from_raw_parts(piece, length) });
}

#[unsafe(no_mangle)]
extern "C" fn airsl_print_line() {
    streams::print(b"\n");
    streams::flush_print();
}
