//! Many short writes to stdout, gathered into few calls to the host.
//!
//! A batch is delivered when it is full, before any other call to the host, after a short while of
//! computing, and at the end of the request. After a trap, the host fetches it with the post-mortem.
#![allow(unsafe_code)]

use std::cell::{Cell, RefCell};

use crate::platform::{Failure, output};
use crate::vm::vm;

/// A script that writes no more often than this in a request has each write delivered at once.
const SINGLE_WRITES: u32 = 32;
const BATCH_BYTES: usize = 16 << 10;
/// About a third of a millisecond.
const PATIENCE_INSTRUCTIONS: i64 = 100_000;

struct Batch {
    bytes: [u8; BATCH_BYTES],
    length: usize,
    /// What the output limit allowed when the batch was begun.
    room: usize,
    /// Counts the batches, so that the host can tell whether it has had this one.
    serial: u32,
}

thread_local! {
    static BATCH: RefCell<Batch> = const {
        RefCell::new(Batch { bytes: [0; BATCH_BYTES], length: 0, room: 0, serial: 0 })
    };
    /// Set while the batch has bytes, and is not on its way already.
    static IS_WAITING: Cell<bool> = const { Cell::new(false) };
    static WRITES: Cell<u32> = const { Cell::new(0) };
}

pub fn start_request() {
    WRITES.set(0);
}

/// False if the bytes have to be written by themselves.
pub fn add(bytes: &[u8]) -> Result<bool, Failure> {
    if WRITES.get() < SINGLE_WRITES {
        WRITES.set(WRITES.get() + 1);
        return Ok(false);
    }
    if !IS_WAITING.get() || BATCH.with_borrow(|batch| bytes.len() > batch.room - batch.length) {
        deliver()?;
        let room = BATCH_BYTES.min(output::room() as usize);
        if room == 0 {
            WRITES.set(0);
        }
        if bytes.len() > room || bytes.is_empty() {
            return Ok(false);
        }
        BATCH.with_borrow_mut(|batch| batch.room = room);
        vm().call_in_after(PATIENCE_INSTRUCTIONS);
    }
    BATCH.with_borrow_mut(|batch| {
        batch.bytes[batch.length..][..bytes.len()].copy_from_slice(bytes);
        batch.length += bytes.len();
    });
    IS_WAITING.set(true);
    Ok(true)
}

pub fn deliver() -> Result<(), Failure> {
    if !IS_WAITING.replace(false) {
        return Ok(());
    }
    let delivered =
        BATCH.with_borrow(|batch| output::deliver(batch.serial, &batch.bytes[..batch.length]));
    BATCH.with_borrow_mut(|batch| (batch.length, batch.serial) = (0, batch.serial.wrapping_add(1)));
    delivered
}

/// The linker tool calls this ahead of every import. The next write is the one to report a failure.
#[cfg(not(feature = "portable"))]
#[unsafe(no_mangle)]
extern "C" fn airsl_before_import() {
    if IS_WAITING.get() {
        let _ = deliver();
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
