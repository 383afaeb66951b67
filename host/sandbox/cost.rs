//! What the host's work costs in fuel.
//!
//! Wasm burns about four fuel a nanosecond. These prices follow that rate, so that fuel bounds
//! the time spent in the host as it bounds the time spent in the guest.

/// Any call to the host.
pub(crate) const CALL: u64 = 1_000;
/// One system call, or one directory entry.
pub(crate) const SYSTEM_CALL: u64 = 6_000;
/// Creating, renaming or removing something on disk.
pub(crate) const DISK_CHANGE: u64 = 300_000;
/// Overwriting a file or removing a directory, on top of that. Freeing blocks waits for the disk.
pub(crate) const DISK_RELEASE: u64 = 2_500_000;
/// A change to the key-value store, which waits until the disk has it.
pub(crate) const DURABLE_WRITE: u64 = 1_500_000;
/// Starting a child process.
pub(crate) const SPAWN: u64 = 6_000_000;
/// One HTTP request, or one redirect: looking up a name, connecting and shaking hands.
pub(crate) const HTTP_HOP: u64 = 6_000_000;
/// A microsecond of `time.sleep`. A twentieth of the rate for work: retries fit, and still end.
pub(crate) const SLEPT_MICROSECOND: u64 = 200;
/// One byte read or written.
pub(crate) const BYTE: u64 = 4;
/// One byte written to a file or a stream, on top of that: it has to reach a disk or a reader.
pub(crate) const DELIVERED_BYTE: u64 = 8;
/// One byte that the host signs, on top of reading it.
pub(crate) const HASHED_BYTE: u64 = 12;
/// One byte of a name that the host examines, audits and may quote.
pub(crate) const NAME_BYTE: u64 = 60;
/// One byte of a value that the host decodes or encodes.
pub(crate) const VALUE_BYTE: u64 = 60;

pub(crate) fn per(price: u64, count: usize) -> u64 {
    price.saturating_mul(count as u64)
}
