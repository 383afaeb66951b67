//! `FILE` streams whose bytes go through the host. libc still does the buffering.

use std::cell::{Cell, RefCell};
use std::ffi::{CStr, c_char, c_int, c_void};
use std::{ptr, slice};

use super::{checked, os, status, text};
use crate::batch;
use crate::platform::files::{self, Handle, OpenMode, Origin, Removal};
use crate::platform::{Failure, IoFailure, processes};
use crate::streams::{self, Output};

pub type File = c_void;

const FULLY_BUFFERED: c_int = 0;
const UNBUFFERED: c_int = 2;
const ESPIPE: c_int = 29;

#[derive(Clone, Copy)]
enum Source {
    Stdin,
    Output(Output),
    File(Handle),
    Pipe(Handle),
}

#[repr(C)]
struct Callbacks {
    read: unsafe extern "C" fn(*mut Source, *mut u8, usize) -> isize,
    write: unsafe extern "C" fn(*mut Source, *const u8, usize) -> isize,
    seek: unsafe extern "C" fn(*mut Source, *mut i64, c_int) -> c_int,
    close: unsafe extern "C" fn(*mut Source) -> c_int,
}

unsafe extern "C" {
    fn fopencookie(source: *mut c_void, mode: *const c_char, callbacks: Callbacks) -> *mut File;
    fn setvbuf(file: *mut File, buffer: *mut c_char, mode: c_int, size: usize) -> c_int;
    fn fwrite(bytes: *const u8, size: usize, count: usize, file: *mut File) -> usize;
    fn fflush(file: *mut File) -> c_int;
    fn fclose(file: *mut File) -> c_int;
}

thread_local! {
    static STANDARD: RefCell<[*mut File; 3]> = const { RefCell::new([ptr::null_mut(); 3]) };
    /// Whether a script may have given it one.
    static STDOUT_HAS_BUFFER: Cell<bool> = const { Cell::new(false) };
    static PIPE_STATUS: Cell<c_int> = const { Cell::new(0) };
}

pub fn flush_files() {
    unsafe { fflush(ptr::null_mut()) };
}

fn is_stdout(file: *mut File) -> bool {
    !file.is_null() && STANDARD.with_borrow(|standard| standard[1] == file)
}

/// Where libc has no buffer for stdout, it can be passed by.
fn is_bare_stdout(file: *mut File) -> bool {
    is_stdout(file) && !STDOUT_HAS_BUFFER.get()
}

/// How many bytes for `file` may go straight into the batch, and not through `airsl_write`.
#[unsafe(no_mangle)]
extern "C" fn airsl_left_in_batch(file: *mut File) -> usize {
    match is_bare_stdout(file) && !streams::is_printing() {
        true => batch::left(),
        false => 0,
    }
}

/// Gives how many bytes were written.
#[unsafe(no_mangle)]
unsafe extern "C" fn airsl_write(file: *mut File, bytes: *const u8, length: usize) -> usize {
    if !is_bare_stdout(file) || length == 0 {
        return unsafe { fwrite(bytes, 1, length, file) };
    }
    let written = streams::write(Output::Stdout, unsafe {
        slice::from_raw_parts(bytes, length)
    });
    checked("file:write", written).map_or(0, |()| length)
}

#[unsafe(no_mangle)]
unsafe extern "C" fn airsl_fflush(file: *mut File) -> c_int {
    let flushed = unsafe { fflush(file) };
    if flushed != 0 || !is_stdout(file) {
        return flushed;
    }
    batch::end_burst();
    status("file:flush", batch::take_failure())
}

#[unsafe(no_mangle)]
unsafe extern "C" fn airsl_setvbuf(
    file: *mut File,
    buffer: *mut c_char,
    mode: c_int,
    size: usize,
) -> c_int {
    if is_stdout(file) {
        STDOUT_HAS_BUFFER.set(true);
        if mode != FULLY_BUFFERED {
            batch::turn_off();
        }
    }
    unsafe { setvbuf(file, buffer, mode, size) }
}

fn stream(source: Source, mode: &CStr) -> *mut File {
    let source = Box::into_raw(Box::new(source));
    unsafe {
        fopencookie(
            source.cast(),
            mode.as_ptr(),
            Callbacks {
                read,
                write,
                seek,
                close,
            },
        )
    }
}

unsafe extern "C" fn read(source: *mut Source, buffer: *mut u8, size: usize) -> isize {
    let bytes = match unsafe { *source } {
        Source::Stdin => streams::read(size),
        Source::Output(_) => Ok(Vec::new()),
        Source::File(handle) | Source::Pipe(handle) => files::read_chunk(handle, size as u32),
    };
    checked("file:read", bytes).map_or(-1, |bytes| {
        let buffer = unsafe { slice::from_raw_parts_mut(buffer, size) };
        buffer[..bytes.len()].copy_from_slice(&bytes);
        bytes.len() as isize
    })
}

unsafe extern "C" fn write(source: *mut Source, buffer: *const u8, size: usize) -> isize {
    if size == 0 {
        return 0;
    }
    let bytes = unsafe { slice::from_raw_parts(buffer, size) };
    let written = match unsafe { *source } {
        Source::Stdin => Err(Failure::Invalid("stdin cannot be written".into())),
        Source::Output(output) => streams::write(output, bytes),
        Source::File(handle) | Source::Pipe(handle) => files::write_chunk(handle, bytes),
    };
    checked("file:write", written).map_or(-1, |()| size as isize)
}

unsafe extern "C" fn seek(source: *mut Source, offset: *mut i64, whence: c_int) -> c_int {
    let origin = [Origin::Start, Origin::Current, Origin::End][whence as usize];
    let position = match unsafe { *source } {
        Source::File(handle) => files::seek(handle, origin, unsafe { *offset }),
        _ => Err(Failure::Io(IoFailure {
            target: String::new(),
            code: ESPIPE,
            text: "Illegal seek".into(),
        })),
    };
    checked("file:seek", position).map_or(-1, |position| {
        unsafe { *offset = position.cast_signed() };
        0
    })
}

unsafe extern "C" fn close(source: *mut Source) -> c_int {
    match *unsafe { Box::from_raw(source) } {
        Source::File(handle) => files::close(handle),
        Source::Pipe(handle) => {
            PIPE_STATUS.set(os::wait_status("io.popen", processes::close_pipe(handle)))
        }
        Source::Stdin | Source::Output(_) => {}
    }
    0
}

#[unsafe(no_mangle)]
extern "C" fn airsl_standard_stream(number: usize) -> *mut File {
    STANDARD.with_borrow_mut(|standard| {
        if standard[number].is_null() {
            standard[number] = match number {
                0 => stream(Source::Stdin, c"r"),
                _ => {
                    let output = if number == 1 {
                        Output::Stdout
                    } else {
                        Output::Stderr
                    };
                    let file = stream(Source::Output(output), c"w");
                    unsafe { setvbuf(file, ptr::null_mut(), UNBUFFERED, 0) };
                    file
                }
            };
        }
        standard[number]
    })
}

fn open(operation: &str, handle: Result<Handle, Failure>, mode: OpenMode) -> *mut File {
    // Reading a write-only file is left for the host to refuse, with the usual error.
    let access = if mode == OpenMode::Read { c"r" } else { c"r+" };
    checked(operation, handle).map_or(ptr::null_mut(), |handle| {
        stream(Source::File(handle), access)
    })
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn airsl_fopen(path: *const c_char, mode: *const c_char) -> *mut File {
    let mode = match unsafe { CStr::from_ptr(mode) }.to_bytes() {
        [b'r', b'+', ..] => OpenMode::ReadUpdate,
        [b'w', b'+', ..] => OpenMode::WriteUpdate,
        [b'a', b'+', ..] => OpenMode::AppendUpdate,
        [b'w', ..] => OpenMode::Write,
        [b'a', ..] => OpenMode::Append,
        _ => OpenMode::Read,
    };
    open(
        "io.open",
        unsafe { text(path) }.and_then(|path| files::open(path, mode)),
        mode,
    )
}

#[unsafe(no_mangle)]
extern "C" fn airsl_tmpfile() -> *mut File {
    let handle = files::temporary(false).and_then(|path| {
        let handle = files::open(&path, OpenMode::WriteUpdate);
        files::remove(&path, Removal::File).and(handle)
    });
    open("io.tmpfile", handle, OpenMode::WriteUpdate)
}

#[unsafe(no_mangle)]
unsafe extern "C" fn airsl_popen(command: *const c_char, mode: *const c_char) -> *mut File {
    let mode = unsafe { CStr::from_ptr(mode) };
    let handle =
        unsafe { text(command) }.and_then(|command| processes::open_pipe(command, mode == c"w"));
    checked("io.popen", handle).map_or(ptr::null_mut(), |handle| stream(Source::Pipe(handle), mode))
}

#[unsafe(no_mangle)]
unsafe extern "C" fn airsl_pclose(pipe: *mut File) -> c_int {
    unsafe { fclose(pipe) };
    PIPE_STATUS.get()
}
