//! A running child process, which does not outlive the wait for it.

use std::os::unix::process::ExitStatusExt;

use rustix::process::{Pid, Signal, kill_process_group, test_kill_process_group};
use tokio::io::{AsyncRead, AsyncReadExt};
use tokio::process::{ChildStderr, ChildStdout, Command};

use crate::base::children::kill_family;
use crate::sandbox::capabilities::streams::Stream;
use crate::sandbox::wit::processes::ExitStatus;
use crate::sandbox::{Fault, Gate, SPAWN};

pub(super) const READ_BYTES: usize = 64 * 1024;

pub(super) struct Child {
    pub process: tokio::process::Child,
    pub outputs: Outputs,
    pub program: String,
    /// Its own process group, until it has been waited for.
    group: Option<Pid>,
}

impl Child {
    /// With `own_group`, even the child's orphans can be found and killed. Without it the child
    /// stays in the host's process group, where it can use the terminal and gets Ctrl-C.
    pub async fn spawn(
        gate: &Gate,
        mut command: Command,
        program: &str,
        own_group: bool,
    ) -> Result<Self, Fault> {
        gate.charge(SPAWN)?;
        if own_group {
            command.process_group(0);
        }
        let mut process = gate
            .wait(async { command.spawn() })
            .await?
            .map_err(|cause| Fault::io(program, &cause))?;
        let outputs = Outputs {
            stdout: process.stdout.take(),
            stderr: process.stderr.take(),
        };
        let group = pid(&process).filter(|_| own_group);
        Ok(Self {
            process,
            outputs,
            program: program.into(),
            group,
        })
    }

    /// Needs the reactor's context.
    pub async fn wait(&mut self, strays: &mut Strays) -> Result<ExitStatus, Fault> {
        let status = self
            .process
            .wait()
            .await
            .map_err(|cause| Fault::io(&self.program, &cause))?;
        strays
            .0
            .retain(|&group| test_kill_process_group(group).is_ok());
        strays.0.extend(
            self.group
                .take()
                .filter(|&group| test_kill_process_group(group).is_ok()),
        );
        Ok(status.code().map_or_else(
            || ExitStatus::Signal(status.signal().unwrap_or(0)),
            ExitStatus::Code,
        ))
    }
}

fn pid(process: &tokio::process::Child) -> Option<Pid> {
    Pid::from_raw(process.id()?.cast_signed())
}

impl Drop for Child {
    fn drop(&mut self) {
        if let Some(pid) = pid(&self.process) {
            kill_family(pid);
        }
        if let Some(group) = self.group {
            let _ = kill_process_group(group, Signal::KILL);
        }
    }
}

/// The process groups in which finished children left something running.
#[derive(Default)]
pub(crate) struct Strays(Vec<Pid>);

impl Strays {
    /// A script that ends by itself may leave a daemon behind, as under airsl; a stopped one may not.
    pub fn end_call(&mut self, stopped: bool) {
        for group in self.0.drain(..).filter(|_| stopped) {
            let _ = kill_process_group(group, Signal::KILL);
        }
    }
}

impl Drop for Strays {
    fn drop(&mut self) {
        self.end_call(true);
    }
}

/// Whichever of a child's outputs are piped to the host.
pub(super) struct Outputs {
    pub stdout: Option<ChildStdout>,
    pub stderr: Option<ChildStderr>,
}

impl Outputs {
    /// The next bytes from either; `None` once both have ended. Nothing is lost if it is dropped.
    pub async fn next(&mut self) -> Option<(Stream, Vec<u8>)> {
        loop {
            let (stream, bytes) = tokio::select! {
                bytes = read(&mut self.stdout), if self.stdout.is_some() => (Stream::Stdout, bytes),
                bytes = read(&mut self.stderr), if self.stderr.is_some() => (Stream::Stderr, bytes),
                else => return None,
            };
            if !bytes.is_empty() {
                return Some((stream, bytes));
            }
        }
    }
}

/// Closes the pipe at its end.
async fn read(pipe: &mut Option<impl AsyncRead + Unpin>) -> Vec<u8> {
    let mut bytes = Vec::with_capacity(READ_BYTES);
    if let Some(open) = pipe
        && !matches!(open.read_buf(&mut bytes).await, Ok(1..))
    {
        *pipe = None;
    }
    bytes
}
