//! The script's standard streams, inherited or captured, under the output limit.

use std::collections::VecDeque;
use std::io;
use std::os::fd::BorrowedFd;
use std::sync::{Arc, Mutex};

use super::descriptor;
use crate::base::lock;
use crate::policy::Access;
use crate::sandbox::{BYTE, Gate, OutputStream, Stop, Streams, per};

const READ_BYTES: usize = 64 * 1024;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Stream {
    Stdin,
    Stdout,
    Stderr,
}

impl Stream {
    fn descriptor(self) -> BorrowedFd<'static> {
        match self {
            Self::Stdin => rustix::stdio::stdin(),
            Self::Stdout => rustix::stdio::stdout(),
            Self::Stderr => rustix::stdio::stderr(),
        }
    }
}

pub(crate) struct StandardStreams {
    pub(super) gate: Arc<Gate>,
    captured: Mutex<Captured>,
}

#[derive(Default)]
struct Captured {
    stdin: VecDeque<u8>,
    stdout: Vec<u8>,
    stderr: Vec<u8>,
}

impl StandardStreams {
    pub fn new(gate: Arc<Gate>) -> Self {
        Self {
            gate,
            captured: Mutex::default(),
        }
    }

    pub fn are_inherited(&self) -> bool {
        self.gate.blueprint.options.streams == Streams::Inherited
    }

    fn are_watched(&self) -> bool {
        self.gate.blueprint.options.streams == Streams::Watched
    }

    fn is_the_processes_own(&self, stream: Stream) -> bool {
        self.are_inherited() || (self.are_watched() && stream == Stream::Stdin)
    }

    /// Whether the policy gives access to `stream`.
    pub fn is_open(&self, stream: Stream) -> bool {
        self.gate.has_access(match stream {
            Stream::Stdin => Access::Stdin,
            Stream::Stdout => Access::Stdout,
            Stream::Stderr => Access::Stderr,
        })
    }

    pub fn give_stdin(&self, bytes: Vec<u8>) {
        lock(&self.captured).stdin = bytes.into();
    }

    /// Stdout and stderr.
    pub fn take_captured(&self) -> (Vec<u8>, Vec<u8>) {
        let captured = std::mem::take(&mut *lock(&self.captured));
        (captured.stdout, captured.stderr)
    }

    pub fn is_terminal(&self, stream: Stream) -> bool {
        self.is_the_processes_own(stream) && rustix::termios::isatty(stream.descriptor())
    }

    /// Up to `most` bytes of stdin; none at its end.
    pub async fn read(&self, most: usize) -> Result<io::Result<Vec<u8>>, Stop> {
        if !self.is_open(Stream::Stdin) {
            return Ok(Err(withheld()));
        }
        let most = most.min(READ_BYTES);
        if self.is_the_processes_own(Stream::Stdin) {
            if let Some(hook) = &self.gate.blueprint.options.before_input
                && let Err(cause) = hook()
            {
                return Ok(Err(cause));
            }
            return descriptor::read(&self.gate, Stream::Stdin.descriptor(), most).await;
        }
        let stdin = &mut lock(&self.captured).stdin;
        let bytes: Vec<u8> = stdin.drain(..most.min(stdin.len())).collect();
        self.gate.charge(per(BYTE, bytes.len()))?;
        Ok(Ok(bytes))
    }

    /// Delivers as much as the output limit allows, and stops the run if that is not all.
    pub async fn write(&self, stream: Stream, bytes: &[u8]) -> Result<io::Result<()>, Stop> {
        self.gate.charge(self.write_price(bytes))?;
        self.write_unbilled(stream, bytes).await
    }

    fn write_price(&self, bytes: &[u8]) -> u64 {
        let delivered = || self.gate.meter().output_left().min(bytes.len() as u64) as usize;
        let delivery = self
            .are_inherited()
            .then(|| descriptor::write_price(delivered()));
        per(BYTE, bytes.len()) + delivery.unwrap_or(0)
    }

    pub(super) async fn write_unbilled(
        &self,
        stream: Stream,
        bytes: &[u8],
    ) -> Result<io::Result<()>, Stop> {
        if !self.is_open(stream) {
            return Ok(Err(withheld()));
        }
        let allowed = &bytes[..self.gate.meter().take_output(bytes.len())];
        self.gate.relay(stream == Stream::Stderr, allowed);
        let written = if self.are_inherited() {
            descriptor::write(&self.gate, stream.descriptor(), allowed).await?
        } else {
            if !self.are_watched() {
                self.capture(stream, allowed)?;
            }
            self.show_watcher(stream, allowed)
        };
        if allowed.len() < bytes.len() {
            return Err(self.gate.meter().stop(Stop::Output));
        }
        Ok(written)
    }

    fn show_watcher(&self, stream: Stream, bytes: &[u8]) -> io::Result<()> {
        let stream = match stream {
            Stream::Stderr => OutputStream::Stderr,
            _ => OutputStream::Stdout,
        };
        match &self.gate.blueprint.options.output_watcher {
            Some(watcher) if !bytes.is_empty() => watcher(stream, bytes),
            _ => Ok(()),
        }
    }

    fn capture(&self, stream: Stream, bytes: &[u8]) -> Result<(), Stop> {
        let mut captured = lock(&self.captured);
        if captured.stdout.len() + captured.stderr.len() + bytes.len() > self.gate.buffer_limit() {
            return Err(self.gate.meter().stop(Stop::Memory));
        }
        let kept = if stream == Stream::Stderr {
            &mut captured.stderr
        } else {
            &mut captured.stdout
        };
        kept.extend_from_slice(bytes);
        Ok(())
    }
}

fn withheld() -> io::Error {
    io::Error::other("the policy is sealed, and gives no access to this stream")
}
