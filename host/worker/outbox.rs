//! Frames on their way to the client.
//!
//! Sending never waits, because the client may itself be waiting for the worker to read.

use std::fs::File;
use std::io::{self, BufWriter, Write};
use std::sync::{Arc, Condvar, Mutex, MutexGuard, PoisonError};
use std::task::{Context, Poll, Waker};
use std::time::Duration;
use std::{mem, thread};

use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::pipe::PIPE_BUF;

use crate::CancelToken;
use crate::plumbing::lock;

/// With more than this queued, scripts pause until the client has caught up.
const MAX_QUEUED_BYTES: usize = 16 << 20;

pub(super) struct Outbox {
    output: File,
    queue: Mutex<Queue>,
    changed: Condvar,
    /// Cancelled when a write fails.
    stop: CancelToken,
}

#[derive(Default)]
struct Queue {
    frames: Vec<Vec<u8>>,
    bytes: usize,
    /// Whether the writing thread holds frames that it has taken from here.
    writing: bool,
    paused: Vec<Waker>,
}

impl Queue {
    fn is_idle(&self) -> bool {
        self.frames.is_empty() && !self.writing
    }
}

impl Outbox {
    pub fn start(output: File, stop: CancelToken) -> io::Result<Arc<Self>> {
        let outbox = Arc::new(Self {
            output,
            queue: Mutex::default(),
            changed: Condvar::new(),
            stop,
        });
        let writer = Arc::clone(&outbox);
        thread::Builder::new()
            .name("airsl-writer".into())
            .spawn(move || writer.write_queued())?;
        Ok(outbox)
    }

    pub fn send(&self, frame: Vec<u8>) {
        let mut queue = self.queue();
        // Waking the other thread would take longer than most calls do.
        if queue.is_idle() && frame.len() <= PIPE_BUF && self.is_writable() {
            return self.stop_unless((&self.output).write_all(&frame));
        }
        queue.bytes += frame.len();
        queue.frames.push(frame);
        self.changed.notify_all();
    }

    /// Ready unless the client has fallen behind.
    pub fn poll_room(&self, task: &Context) -> Poll<()> {
        let mut queue = self.queue();
        if queue.bytes <= MAX_QUEUED_BYTES {
            return Poll::Ready(());
        }
        queue.paused.push(task.waker().clone());
        Poll::Pending
    }

    /// Waits, for `patience` at most, until all that was sent has been written.
    pub fn flush(&self, patience: Duration) {
        let is_busy = |queue: &mut Queue| !queue.is_idle();
        drop(
            self.changed
                .wait_timeout_while(self.queue(), patience, is_busy),
        );
    }

    fn write_queued(&self) {
        loop {
            let (frames, paused) = {
                let mut queue = self
                    .changed
                    .wait_while(self.queue(), |queue| queue.frames.is_empty())
                    .unwrap_or_else(PoisonError::into_inner);
                (queue.bytes, queue.writing) = (0, true);
                (mem::take(&mut queue.frames), mem::take(&mut queue.paused))
            };
            paused.into_iter().for_each(Waker::wake);
            let mut output = BufWriter::new(&self.output);
            let written = frames.iter().try_for_each(|frame| output.write_all(frame));
            self.stop_unless(written.and_then(|()| output.flush()));
            self.queue().writing = false;
            self.changed.notify_all();
        }
    }

    fn is_writable(&self) -> bool {
        let mut output = [PollFd::new(&self.output, PollFlags::OUT)];
        poll(&mut output, Some(&Timespec::default())) == Ok(1)
    }

    fn stop_unless(&self, written: io::Result<()>) {
        if written.is_err() {
            self.stop.cancel();
        }
    }

    fn queue(&self) -> MutexGuard<'_, Queue> {
        lock(&self.queue)
    }
}
