//! Reading and writing a pipe, terminal or device without ever blocking past the deadline.
//!
//! An inherited descriptor cannot be made non-blocking without affecting other processes. So it
//! is used only once `poll` says it is ready, and for no more than a pipe takes in one piece.

use std::io;
use std::os::fd::BorrowedFd;

use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::io::Errno;
use tokio::io::Interest;
use tokio::io::unix::AsyncFd;

use crate::sandbox::{BYTE, DELIVERED_BYTE, Gate, SYSTEM_CALL, Stop, per};

/// POSIX lets a ready pipe take this much without blocking.
const PIPE_BYTES: usize = rustix::pipe::PIPE_BUF;

pub(super) fn can_be_interrupted(gate: &Gate) -> bool {
    let meter = gate.meter();
    meter.deadline.is_some() || meter.cancel.is_some()
}

async fn until_ready(
    gate: &Gate,
    fd: BorrowedFd<'_>,
    interest: Interest,
) -> Result<io::Result<()>, Stop> {
    let flags = if interest.is_readable() {
        PollFlags::IN
    } else {
        PollFlags::OUT
    };
    if poll(&mut [PollFd::new(&fd, flags)], Some(&Timespec::default())).is_ok_and(|ready| ready > 0)
    {
        return Ok(Ok(()));
    }
    // A duplicate, because several engines may be waiting on the same stream.
    gate.wait(async {
        // SAFETY: the `OwnedFd` keeps this one descriptor open for as long as it is registered.
        #[allow(unsafe_code)]
        let watched =
            unsafe { AsyncFd::register_with_interest(fd.try_clone_to_owned()?, interest) }?;
        watched.ready(interest | Interest::ERROR).await.map(drop)
    })
    .await
}

/// Repeats `attempt` each time the descriptor is ready, until it does not ask for another try.
async fn when_ready<T>(
    gate: &Gate,
    fd: BorrowedFd<'_>,
    interest: Interest,
    mut attempt: impl FnMut() -> rustix::io::Result<T>,
) -> Result<io::Result<T>, Stop> {
    loop {
        if let Err(cause) = until_ready(gate, fd, interest).await? {
            return Ok(Err(cause));
        }
        match attempt() {
            Err(Errno::AGAIN | Errno::INTR) => gate.charge(0)?,
            done => return Ok(done.map_err(Into::into)),
        }
    }
}

/// Up to `most` bytes; none at the end.
pub(super) async fn read(
    gate: &Gate,
    fd: BorrowedFd<'_>,
    most: usize,
) -> Result<io::Result<Vec<u8>>, Stop> {
    let mut bytes = Vec::with_capacity(most);
    let read = when_ready(gate, fd, Interest::READABLE, || {
        rustix::io::read(fd, rustix::buffer::spare_capacity(&mut bytes))
    })
    .await?;
    gate.charge(2 * SYSTEM_CALL + per(BYTE, bytes.len()))?;
    Ok(read.map(|_| bytes))
}

/// The fuel for writing this many bytes, besides taking them from the guest.
pub(super) fn write_price(bytes: usize) -> u64 {
    per(2 * SYSTEM_CALL, bytes.div_ceil(PIPE_BYTES)) + per(DELIVERED_BYTE, bytes)
}

/// The caller charges [`write_price`].
pub(super) async fn write(
    gate: &Gate,
    fd: BorrowedFd<'_>,
    mut bytes: &[u8],
) -> Result<io::Result<()>, Stop> {
    // With nothing that could end a wait, asking first would only double the system calls.
    if !can_be_interrupted(gate) {
        bytes = &bytes[rustix::io::write(fd, bytes).unwrap_or(0)..];
    }
    while !bytes.is_empty() {
        let piece = &bytes[..bytes.len().min(PIPE_BYTES)];
        match when_ready(gate, fd, Interest::WRITABLE, || {
            rustix::io::write(fd, piece)
        })
        .await?
        {
            Ok(0) => return Ok(Err(io::ErrorKind::WriteZero.into())),
            Ok(written) => bytes = &bytes[written..],
            Err(cause) => return Ok(Err(cause)),
        }
    }
    Ok(Ok(()))
}
