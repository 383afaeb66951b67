//! The standard streams, over WASI. Only a `batch` waits in a buffer, which a trap does not lose.

use std::cell::RefCell;

use wasip2::cli::{stderr, stdin, stdout, terminal_stderr, terminal_stdin, terminal_stdout};
use wasip2::io::streams::{InputStream, OutputStream, StreamError};

use crate::batch::{self, EPIPE, Writer};
use crate::language::withheld;
use crate::platform::access::Kind;
use crate::platform::{Failure, IoFailure};
use crate::vm::vm;

/// The most that WASI lets one blocking write carry.
const WRITE_BYTES: usize = 4096;
pub const READ_BYTES: usize = 64 * 1024;

#[derive(Clone, Copy)]
pub enum Output {
    Stdout,
    Stderr,
}

#[derive(Default)]
struct Handles {
    stdin: Option<InputStream>,
    stdout: Option<OutputStream>,
    stderr: Option<OutputStream>,
}

thread_local! {
    static HANDLES: RefCell<Handles> = RefCell::default();
    /// The pieces of the line that `print` is putting together.
    static LINE: RefCell<Vec<u8>> = const { RefCell::new(Vec::new()) };
}

/// Handles saved in an image belong to another instance.
pub fn forget_handles() {
    std::mem::forget(HANDLES.take());
}

fn failure(target: &str, error: StreamError) -> Failure {
    let whole = match error {
        StreamError::Closed => format!("Broken pipe (os error {EPIPE})"),
        StreamError::LastOperationFailed(cause) => cause.to_debug_string(),
    };
    // A WASI stream's error has no code, except as part of its text.
    let coded = whole
        .rsplit_once(" (os error ")
        .and_then(|(text, code)| Some((text, code.strip_suffix(')')?.parse().ok()?)));
    let (text, code) = coded.unwrap_or((&whole, 0));
    Failure::Io(IoFailure {
        target: target.into(),
        code,
        text: text.into(),
    })
}

fn send(writer: Writer, output: Output, bytes: &[u8]) -> Result<(), Failure> {
    if matches!(output, Output::Stdout) {
        let is_gathered = batch::add(writer, bytes);
        if writer == Writer::Checked {
            batch::take_failure()?;
        }
        if is_gathered {
            return Ok(());
        }
    }
    HANDLES.with_borrow_mut(|handles| {
        let (name, stream) = match output {
            Output::Stdout => (
                "stdout",
                handles.stdout.get_or_insert_with(stdout::get_stdout),
            ),
            Output::Stderr => (
                "stderr",
                handles.stderr.get_or_insert_with(stderr::get_stderr),
            ),
        };
        bytes
            .chunks(WRITE_BYTES)
            .try_for_each(|piece| stream.blocking_write_and_flush(piece))
            .map_err(|error| failure(name, error))
    })
}

pub fn write(output: Output, bytes: &[u8]) -> Result<(), Failure> {
    write_as(Writer::Checked, output, bytes)
}

fn write_as(writer: Writer, output: Output, bytes: &[u8]) -> Result<(), Failure> {
    withheld::check(match output {
        Output::Stdout => Kind::Stdout,
        Output::Stderr => Kind::Stderr,
    })?;
    flush_print();
    send(writer, output, bytes)
}

// Lua's `print` ignores write errors, and so do these two.

pub fn print(piece: &[u8]) {
    if LINE.with_borrow(Vec::len) + piece.len() > WRITE_BYTES {
        let _ = write_as(Writer::Print, Output::Stdout, piece);
    } else {
        LINE.with_borrow_mut(|line| line.extend_from_slice(piece));
    }
}

/// Whether part of a line has yet to be sent, as when `print` has called a `__tostring`.
pub fn is_printing() -> bool {
    LINE.with_borrow(|line| !line.is_empty())
}

pub fn flush_print() {
    LINE.with_borrow_mut(|line| {
        if !line.is_empty() {
            let _ = send(Writer::Print, Output::Stdout, line);
            line.clear();
        }
    });
}

/// Waits for up to `most` bytes of stdin; empty at its end.
pub fn read(most: usize) -> Result<Vec<u8>, Failure> {
    withheld::check(Kind::Stdin)?;
    HANDLES.with_borrow_mut(|handles| {
        let stream = handles.stdin.get_or_insert_with(stdin::get_stdin);
        loop {
            match stream.blocking_read(most as u64) {
                Ok(bytes) if bytes.is_empty() => {}
                Ok(bytes) => return Ok(bytes),
                Err(StreamError::Closed) => return Ok(Vec::new()),
                Err(error) => return Err(failure("stdin", error)),
            }
        }
    })
}

pub fn read_to_end() -> Result<Vec<u8>, Failure> {
    let mut all = Vec::new();
    loop {
        let piece = read(READ_BYTES)?;
        if piece.is_empty() {
            return Ok(all);
        }
        if all.len() + piece.len() > vm().heap_limit.get() {
            return Err(Failure::TooLarge);
        }
        all.extend_from_slice(&piece);
    }
}

pub fn is_terminal(name: Option<&str>) -> bool {
    match name {
        Some("stdin") => terminal_stdin::get_terminal_stdin().is_some(),
        Some("stderr") => terminal_stderr::get_terminal_stderr().is_some(),
        _ => terminal_stdout::get_terminal_stdout().is_some(),
    }
}
