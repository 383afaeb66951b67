//! Many short writes to stdout, gathered into few calls to the host.
//!
//! A batch is delivered when it is full, before any other call to the host, after a short while of
//! computing, and at the end of the request. After a trap, the host fetches it with the post-mortem.
#![allow(unsafe_code)]

use std::cell::{Cell, RefCell};

use crate::platform::{Failure, output};
use crate::state;
use crate::vm::vm;

/// A script that writes no more often than this in a burst has each write delivered at once.
const SINGLE_WRITES: u32 = 32;
const BATCH_BYTES: usize = 16 << 10;
/// About a third of a millisecond.
const PATIENCE_INSTRUCTIONS: i64 = 100_000;
pub const EPIPE: i32 = 32;

/// Whether a script is told that its write has failed. `print` is not.
#[derive(Clone, Copy, PartialEq)]
pub enum Writer {
    Print,
    Checked,
}

struct Batch {
    bytes: [u8; BATCH_BYTES],
    length: usize,
    /// What the output limit allowed when the batch was begun.
    room: usize,
    /// Counts the batches, so that the host can tell whether it has had this one.
    serial: u32,
    has_checked_writes: bool,
}

thread_local! {
    static BATCH: RefCell<Batch> = const {
        RefCell::new(Batch {
            bytes: [0; BATCH_BYTES],
            length: 0,
            room: 0,
            serial: 0,
            has_checked_writes: false,
        })
    };
    /// Set while the batch has bytes, and is not on its way already.
    static IS_WAITING: Cell<bool> = const { Cell::new(false) };
    static WRITES: Cell<u32> = const { Cell::new(0) };
    static IS_TURNED_OFF: Cell<bool> = const { Cell::new(false) };
    /// Why writes that seemed to succeed did not, until the script has been told.
    static UNTOLD: Cell<Option<Failure>> = const { Cell::new(None) };
}

/// False if the bytes have to be written by themselves.
pub fn add(writer: Writer, bytes: &[u8]) -> bool {
    if WRITES.get() < SINGLE_WRITES {
        WRITES.set(WRITES.get() + 1);
        return false;
    }
    if !IS_WAITING.get() || BATCH.with_borrow(|batch| bytes.len() > batch.room - batch.length) {
        deliver();
        if IS_TURNED_OFF.get() || !state::options().batch_output || bytes.is_empty() {
            return false;
        }
        let room = BATCH_BYTES.min(output::room() as usize);
        if bytes.len() > room {
            return false;
        }
        BATCH.with_borrow_mut(|batch| (batch.room, batch.has_checked_writes) = (room, false));
        vm().call_in_after(PATIENCE_INSTRUCTIONS);
    }
    BATCH.with_borrow_mut(|batch| {
        match (&mut batch.bytes[batch.length..][..bytes.len()], bytes) {
            // A copy is a call into the host, and separators are half of all writes.
            ([to], [byte]) => *to = *byte,
            (to, _) => to.copy_from_slice(bytes),
        }
        batch.length += bytes.len();
        batch.has_checked_writes |= writer == Writer::Checked;
    });
    IS_WAITING.set(true);
    true
}

/// How many more bytes the batch can take; 0 unless one is waiting.
pub fn left() -> usize {
    match IS_WAITING.get() {
        true => BATCH.with_borrow(|batch| batch.room - batch.length),
        false => 0,
    }
}

/// Counts a checked write of no more than is [`left`], and gives the place for its bytes.
#[unsafe(no_mangle)]
extern "C" fn airsl_extend_batch(length: usize) -> *mut u8 {
    BATCH.with_borrow_mut(|batch| {
        let start = batch.length;
        (batch.length, batch.has_checked_writes) = (start + length, true);
        batch.bytes[start..][..length].as_mut_ptr()
    })
}

pub fn deliver() {
    if !IS_WAITING.replace(false) {
        return;
    }
    let delivered =
        BATCH.with_borrow(|batch| output::deliver(batch.serial, &batch.bytes[..batch.length]));
    BATCH.with_borrow_mut(|batch| {
        (batch.length, batch.serial) = (0, batch.serial.wrapping_add(1));
        if let Err(failure) = delivered {
            IS_TURNED_OFF.set(true);
            UNTOLD.set(batch.has_checked_writes.then_some(failure));
        }
    });
}

/// Delivers what is waiting. The next writes go one by one again.
pub fn end_burst() {
    deliver();
    WRITES.set(0);
}

pub fn turn_off() {
    deliver();
    IS_TURNED_OFF.set(true);
}

/// Reports, once, that a batch was not written.
pub fn take_failure() -> Result<(), Failure> {
    match IS_TURNED_OFF.get() {
        true => UNTOLD.take().map_or(Ok(()), Err),
        false => Ok(()),
    }
}

/// The failure that the script had no chance to see. A reader that has left wanted nothing more.
pub fn end_request() -> Option<Failure> {
    end_burst();
    let failure = take_failure().err();
    failure.filter(|failure| !matches!(failure, Failure::Io(io) if io.code == EPIPE))
}

/// The linker tool calls this ahead of every import.
#[cfg(not(feature = "portable"))]
#[unsafe(no_mangle)]
extern "C" fn airsl_before_import() {
    if IS_WAITING.get() {
        deliver();
    }
}

/// The serial, the address and the length of what may not have reached the host.
pub fn undelivered() -> [u64; 3] {
    // SAFETY: a trap may have left the cell borrowed, but that borrower never runs again.
    let batch = BATCH.with(|batch| unsafe { &*batch.as_ptr() });
    [
        batch.serial.into(),
        batch.bytes.as_ptr().addr() as u64,
        batch.length as u64,
    ]
}
