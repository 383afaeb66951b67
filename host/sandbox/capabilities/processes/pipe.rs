//! A shell command that shares the script's streams: `os.execute` and `io.popen`.

use std::io;
use std::process::Stdio;

use rustix::io::Errno;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::process::ChildStdout;

use super::child::{Child, Outputs, READ_BYTES, Strays};
use crate::sandbox::capabilities::descriptor::can_be_interrupted;
use crate::sandbox::capabilities::streams::{StandardStreams, Stream};
use crate::sandbox::gate::programs::SHELL;
use crate::sandbox::gate::variables::Overlay;
use crate::sandbox::wit::processes::ExitStatus;
use crate::sandbox::{BYTE, Fault, SYSTEM_CALL, per};

pub(crate) struct Pipe {
    child: Child,
    /// The child's stdout, when it is the script that reads it.
    reading: Option<ChildStdout>,
}

impl Pipe {
    /// `piped` is the child's stream that the script holds the other end of.
    pub(super) async fn start(
        streams: &StandardStreams,
        overlay: &Overlay,
        line: &str,
        piped: Option<Stream>,
    ) -> Result<Self, Fault> {
        let gate = &streams.gate;
        gate.charge(per(BYTE, line.len()))?;
        let mut command = gate.permit_shell(overlay, line)?;
        // Output that must be counted or captured has to come through the host.
        let direct = streams.are_inherited()
            && gate.blueprint.policy.limits().output().is_none()
            && !gate.is_journaled();
        let output = |stream| {
            if direct && piped != Some(stream) && streams.is_open(stream) {
                Stdio::inherit()
            } else {
                Stdio::piped()
            }
        };
        let input = match piped {
            Some(Stream::Stdin) => Stdio::piped(),
            _ if streams.are_inherited() && streams.is_open(Stream::Stdin) => Stdio::inherit(),
            _ => Stdio::null(),
        };
        command
            .stdin(input)
            .stdout(output(Stream::Stdout))
            .stderr(output(Stream::Stderr));
        // Outside the terminal's process group, a child that read from it would be suspended.
        let reads_terminal = piped != Some(Stream::Stdin) && streams.is_terminal(Stream::Stdin);
        let own_group = can_be_interrupted(gate) && !reads_terminal;
        let mut child = Child::spawn(gate, command, SHELL, own_group).await?;
        let reading = child
            .outputs
            .stdout
            .take_if(|_| piped == Some(Stream::Stdout));
        Ok(Self { child, reading })
    }

    pub async fn read(&mut self, streams: &StandardStreams, most: usize) -> Result<Vec<u8>, Fault> {
        let source = self
            .reading
            .as_mut()
            .ok_or_else(|| failed(Errno::BADF.into()))?;
        let mut bytes = vec![0; most.min(READ_BYTES)];
        let read = relaying(streams, &mut self.child.outputs, source.read(&mut bytes)).await?;
        bytes.truncate(read.map_err(failed)?);
        streams.gate.charge(SYSTEM_CALL + per(BYTE, bytes.len()))?;
        Ok(bytes)
    }

    pub async fn write(&mut self, streams: &StandardStreams, bytes: &[u8]) -> Result<(), Fault> {
        let sink = self
            .child
            .process
            .stdin
            .as_mut()
            .ok_or_else(|| failed(Errno::BADF.into()))?;
        streams.gate.charge(SYSTEM_CALL)?;
        relaying(streams, &mut self.child.outputs, sink.write_all(bytes))
            .await?
            .map_err(failed)
    }

    pub(super) async fn close(
        mut self,
        streams: &StandardStreams,
        strays: &mut Strays,
    ) -> Result<ExitStatus, Fault> {
        drop((self.reading.take(), self.child.process.stdin.take()));
        while let Some((stream, bytes)) = streams.gate.wait(self.child.outputs.next()).await? {
            streams.write(stream, &bytes).await?.map_err(failed)?;
        }
        streams.gate.wait(self.child.wait(strays)).await?
    }
}

fn failed(cause: io::Error) -> Fault {
    Fault::io(SHELL, &cause)
}

/// Waits for `transfer`, passing on the child's other output meanwhile so that it cannot fill up.
async fn relaying<T>(
    streams: &StandardStreams,
    outputs: &mut Outputs,
    transfer: impl Future<Output = T>,
) -> Result<T, Fault> {
    let mut transfer = std::pin::pin!(transfer);
    loop {
        let first = streams.gate.wait(async {
            tokio::select! {
                done = &mut transfer => Ok(done),
                Some(output) = outputs.next() => Err(output),
            }
        });
        match first.await? {
            Ok(done) => return Ok(done),
            Err((stream, bytes)) => streams.write(stream, &bytes).await?.map_err(failed)?,
        }
    }
}
