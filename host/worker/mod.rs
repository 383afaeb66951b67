//! Engines and plugins for a program in another language, which runs this one as its child.
//!
//! The two exchange frames of MessagePack. `docs/worker-protocol.md` describes them.

mod frame;
mod open;
mod outbox;
mod payload;
mod protocol;
mod reply;
mod running;
mod session;
mod slice;
mod waits;

use std::fs::File;
use std::io::{self, BufReader};
use std::os::fd::OwnedFd;
use std::sync::Arc;
use std::thread;
use std::time::Duration;

use rustix::process::{Pid, getppid};

use self::outbox::Outbox;
use self::session::Session;
use crate::{CancelToken, run_with_tokio};

/// The version of the protocol that this library speaks.
pub const PROTOCOL: u32 = 1;

/// How long cancelled calls get to end, and then their replies to be written.
const GRACE: Duration = Duration::from_secs(1);
const PARENT_CHECK_INTERVAL: Duration = Duration::from_millis(500);
/// Requests start on the thread that reads them.
const READER_STACK_BYTES: usize = 8 << 20;
const READ_BYTES: usize = 64 << 10;

/// Serves one client. It is meant to be all that its process does.
#[derive(Clone, Debug)]
#[must_use]
pub struct Worker {
    max_frame_bytes: u64,
    stop: CancelToken,
}

impl Default for Worker {
    fn default() -> Self {
        Self::new()
    }
}

impl Worker {
    /// A worker with the default settings.
    pub fn new() -> Self {
        Self {
            max_frame_bytes: 1 << 30,
            stop: CancelToken::new(),
        }
    }

    /// The largest frame that it reads. A larger one is refused and skipped. Default: 1 GiB.
    pub fn max_frame_bytes(self, max_frame_bytes: u64) -> Self {
        Self {
            max_frame_bytes,
            ..self
        }
    }

    /// Lets `token` end the worker. The worker cancels it when it ends for any other reason.
    pub fn stop_on(self, token: &CancelToken) -> Self {
        Self {
            stop: token.clone(),
            ..self
        }
    }

    /// Serves until `input` ends, `output` is closed or the parent process is gone.
    ///
    /// Calls that are then under way are cancelled, and the programs that they started are killed.
    /// The threads that read and write may be left waiting for the client.
    pub fn serve(self, input: OwnedFd, output: OwnedFd) -> io::Result<()> {
        let parent = getppid();
        for end in [&input, &output] {
            // Large values then cross in fewer turns. A socket needs no help.
            crate::plumbing::linux::enlarge_pipe(end, 1 << 20);
        }
        let outbox = Outbox::start(output.into(), self.stop.clone())?;
        let session = Session::start(Arc::clone(&outbox))?;
        let (reading, stop) = (Arc::clone(&session), self.stop.clone());
        thread::Builder::new()
            .name("airsl-reader".into())
            .stack_size(READER_STACK_BYTES)
            .spawn(move || {
                let mut input = BufReader::with_capacity(READ_BYTES, File::from(input));
                // However the input ends, no more will come.
                while reading.receive(&mut input, self.max_frame_bytes).is_ok() {}
                stop.cancel();
            })?;
        run_with_tokio(async {
            tokio::select! {
                () = self.stop.cancelled() => {}
                () = orphaned(parent) => self.stop.cancel(),
            }
            let _ = tokio::time::timeout(GRACE, session.end()).await;
        })?;
        outbox.flush(GRACE);
        Ok(())
    }
}

/// The input does not end with the parent if a fork of the parent still holds it open.
async fn orphaned(parent: Option<Pid>) {
    while getppid() == parent {
        tokio::time::sleep(PARENT_CHECK_INTERVAL).await;
    }
}
