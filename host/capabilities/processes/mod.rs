//! The `processes` interface.

mod child;
mod command;
mod pipe;

use std::io;
use std::process::Stdio;
use std::time::Duration;

use tokio::io::AsyncWriteExt;

use self::child::Child;
pub(crate) use self::child::Strays;
pub(crate) use self::pipe::Pipe;
use super::descriptor::can_be_interrupted;
use super::files::{Opened, resolve};
use super::streams::Stream;
use super::variables::check_assignment;
use crate::sandbox::wit::files::Handle;
use crate::sandbox::wit::processes::{self, ExitStatus, Options, Output};
use crate::sandbox::{BYTE, CALL, Carried, Fault, Gate, Host, Need, SYSTEM_CALL, per};

async fn run(
    gate: &Gate,
    carried: &Carried,
    strays: &mut Strays,
    argv: &[String],
    options: Options,
) -> Result<Output, Fault> {
    let texts = argv
        .iter()
        .chain(options.env.iter().flat_map(|(name, value)| [name, value]));
    gate.charge(texts.map(|text| CALL + per(BYTE, text.len())).sum())?;
    gate.charge(per(BYTE, options.stdin.as_ref().map_or(0, Vec::len)))?;
    let (program, args) = argv
        .split_first()
        .ok_or_else(|| Fault::invalid("argv is empty, so there is no program to run"))?;
    gate.permit("proc.run", Need::Program(program))?;
    for (name, value) in &options.env {
        gate.permit("env.set", Need::Variable(name))?;
        check_assignment(name, Some(value))?;
    }
    let cwd = options
        .cwd
        .map(|cwd| resolve(gate, cwd.as_ref()))
        .transpose()?;
    if let Some(cwd) = &cwd {
        let in_write_root = gate.blueprint.policy.grants().can_write(cwd);
        gate.permit(
            "proc.cwd",
            if in_write_root {
                Need::Write(cwd)
            } else {
                Need::Read(cwd)
            },
        )?;
        // Otherwise a missing directory would read as a missing program.
        cwd.read_dir().map_err(|cause| Fault::io(cwd, &cause))?;
    }

    let mut command = command::for_program(gate, carried, program, cwd.is_some())?;
    let stdin = if options.stdin.is_some() {
        Stdio::piped()
    } else {
        Stdio::null()
    };
    command
        .args(args)
        .envs(options.env)
        .stdin(stdin)
        .stdout(Stdio::piped())
        .stderr(Stdio::piped());
    if let Some(cwd) = cwd {
        command.current_dir(cwd);
    }
    let timeout = options.timeout_ms.map(Duration::from_millis);
    let own_group = timeout.is_some() || can_be_interrupted(gate);
    let mut child = Child::spawn(gate, command, program, own_group).await?;
    let finished = exchange(
        gate,
        &mut child,
        strays,
        options.stdin.as_deref().unwrap_or_default(),
    );
    let within = timeout.unwrap_or(Duration::MAX);
    gate.wait(async { tokio::time::timeout(within, finished).await })
        .await?
        .unwrap_or_else(|_| {
            let cause = io::Error::other(format!(
                "timed out after {}",
                humantime::format_duration(within)
            ));
            Err(Fault::io(program, &cause))
        })
}

/// Feeds the child and collects its output, up to the memory limit.
async fn exchange(
    gate: &Gate,
    child: &mut Child,
    strays: &mut Strays,
    input: &[u8],
) -> Result<Output, Fault> {
    let (mut stdout, mut stderr) = (Vec::new(), Vec::new());
    let sink = child.process.stdin.take();
    let feed = async {
        if let Some(mut sink) = sink {
            // A child need not read all of its input.
            let _ = sink.write_all(input).await;
        }
        Ok(())
    };
    let collect = async {
        while let Some((stream, bytes)) = child.outputs.next().await {
            gate.charge(SYSTEM_CALL + per(BYTE, bytes.len()))?;
            gate.take_turns().await;
            if stdout.len() + stderr.len() + bytes.len() > gate.buffer_limit() {
                return Err(Fault::TOO_LARGE);
            }
            if stream == Stream::Stdout {
                &mut stdout
            } else {
                &mut stderr
            }
            .extend_from_slice(&bytes);
        }
        Ok(())
    };
    tokio::try_join!(feed, collect)?;
    Ok(Output {
        stdout,
        stderr,
        status: child.wait(strays).await?,
    })
}

impl processes::Host for Host {
    async fn run(&mut self, argv: Vec<String>, options: Options) -> Result<Output, Fault> {
        let named = argv
            .first()
            .into_iter()
            .chain(&options.cwd)
            .chain(options.env.iter().map(|(name, _)| name));
        let names: Vec<String> = named.cloned().collect();
        let names: Vec<&str> = names.iter().map(String::as_str).collect();
        self.gate
            .pass(
                &names,
                run(&self.gate, &self.carried, &mut self.strays, &argv, options),
            )
            .await
    }

    async fn which(&mut self, name: String) -> Result<Option<String>, Fault> {
        let (gate, carried) = (&self.gate, &self.carried);
        gate.pass(&[&name], async {
            gate.permit("proc.which", Need::Program(&name))?;
            Ok(command::which(gate, carried, &name)?.map(|path| path.to_string_lossy().into()))
        })
        .await
    }

    async fn shell(&mut self, line: String) -> Result<ExitStatus, Fault> {
        let (streams, carried, strays) = (&self.streams, &self.carried, &mut self.strays);
        self.gate
            .pass(&[], async {
                Pipe::start(streams, carried, &line, None)
                    .await?
                    .close(streams, strays)
                    .await
            })
            .await
    }

    async fn open_pipe(&mut self, line: String, writing: bool) -> Result<Handle, Fault> {
        let piped = if writing {
            Stream::Stdin
        } else {
            Stream::Stdout
        };
        self.gate
            .pass(&[], async {
                let handle = self
                    .files
                    .next_handle(&self.gate, &mut self.carried.last_handle)?;
                let pipe = Pipe::start(&self.streams, &self.carried, &line, Some(piped)).await?;
                self.files.insert(handle, Opened::Pipe(pipe));
                Ok(handle)
            })
            .await
    }

    async fn close_pipe(&mut self, handle: Handle) -> Result<ExitStatus, Fault> {
        self.gate
            .pass(&[], async {
                match self.files.remove(handle)? {
                    Opened::Pipe(pipe) => pipe.close(&self.streams, &mut self.strays).await,
                    Opened::File(_) => Err(Fault::invalid("the handle is not a pipe")),
                }
            })
            .await
    }
}
