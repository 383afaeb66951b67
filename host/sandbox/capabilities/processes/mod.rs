//! The `processes` interface.

mod child;
mod pipe;

use std::io;
use std::process::Stdio;
use std::time::Duration;

use tokio::io::AsyncWriteExt;

use self::child::Child;
pub(crate) use self::child::Strays;
pub(crate) use self::pipe::Pipe;
use super::descriptor::can_be_interrupted;
use super::files::Opened;
use super::streams::Stream;
use crate::sandbox::gate::files::WorkIn;
use crate::sandbox::gate::programs::Program;
use crate::sandbox::gate::variables::{Overlay, Variable};
use crate::sandbox::wit::files::Handle;
use crate::sandbox::wit::processes::{self, ExitStatus, Options, Output};
use crate::sandbox::{BYTE, CALL, Fault, Gate, Host, SYSTEM_CALL, per};

async fn run(
    gate: &Gate,
    overlay: &Overlay,
    strays: &mut Strays,
    argv: &[String],
    options: &Options,
) -> Result<Output, Fault> {
    let (program, args) = argv
        .split_first()
        .ok_or_else(|| Fault::invalid("argv is empty, so there is no program to run"))?;
    let granted = gate.permit("proc.run", Program(program))?;
    let mut variables = Vec::new();
    for (name, value) in &options.env {
        variables.push(gate.permit("env.set", Variable(name))?.assign(value)?);
    }
    let cwd = match &options.cwd {
        Some(cwd) => Some(gate.permit("proc.cwd", WorkIn(gate.resolve(cwd)?))?),
        None => None,
    };

    let mut command = granted.command(overlay, &variables, cwd.as_ref())?;
    let stdin = if options.stdin.is_some() {
        Stdio::piped()
    } else {
        Stdio::null()
    };
    command
        .args(args)
        .stdin(stdin)
        .stdout(Stdio::piped())
        .stderr(Stdio::piped());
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

/// What it costs to take a request in.
fn cost_of(argv: &[String], options: &Options) -> u64 {
    let variables = options.env.iter().flat_map(|(name, value)| [name, value]);
    let texts = argv.iter().chain(variables);
    texts.map(|text| CALL + per(BYTE, text.len())).sum::<u64>()
        + per(BYTE, options.stdin.as_ref().map_or(0, Vec::len))
}

impl processes::Host for Host {
    async fn run(&mut self, argv: Vec<String>, options: Options) -> Result<Output, Fault> {
        let (gate, overlay) = (&self.gate, &self.carried.overlay);
        let named = argv
            .first()
            .into_iter()
            .chain(&options.cwd)
            .chain(options.env.iter().map(|(name, _)| name));
        let names: Vec<&str> = named.map(String::as_str).collect();
        gate.call("processes.run", &(&argv, &options))
            .naming(&names)
            .shown_as(&argv.join(" "))
            .costing(cost_of(&argv, &options))
            .serve(run(gate, overlay, &mut self.strays, &argv, &options))
            .await
    }

    async fn which(&mut self, name: String) -> Result<Option<String>, Fault> {
        let (gate, overlay) = (&self.gate, &self.carried.overlay);
        let call = gate.call("processes.which", &(&name,)).naming(&[&name]);
        call.serve(async {
            let found = gate.permit("proc.which", Program(&name))?.which(overlay)?;
            Ok(found.map(|path| path.to_string_lossy().into()))
        })
        .await
    }

    async fn shell(&mut self, line: String) -> Result<ExitStatus, Fault> {
        let (streams, overlay, strays) = (&self.streams, &self.carried.overlay, &mut self.strays);
        let call = self.gate.call("processes.shell", &(&line,)).shown_as(&line);
        call.serve(async {
            let pipe = Pipe::start(streams, overlay, &line, None).await?;
            pipe.close(streams, strays).await
        })
        .await
    }

    async fn open_pipe(&mut self, line: String, writing: bool) -> Result<Handle, Fault> {
        let (gate, carried) = (&self.gate, &mut self.carried);
        let piped = if writing {
            Stream::Stdin
        } else {
            Stream::Stdout
        };
        let call = gate
            .call("processes.open_pipe", &(&line, writing))
            .shown_as(&line);
        call.serve(async {
            let handle = self.files.next_handle(gate, &mut carried.last_handle)?;
            let pipe = Pipe::start(&self.streams, &carried.overlay, &line, Some(piped)).await?;
            self.files.insert(handle, Opened::Pipe(pipe));
            Ok(handle)
        })
        .await
    }

    async fn close_pipe(&mut self, handle: Handle) -> Result<ExitStatus, Fault> {
        let call = self.gate.call("processes.close_pipe", &(handle,));
        call.serve(async {
            match self.files.remove(handle)? {
                Opened::Pipe(pipe) => pipe.close(&self.streams, &mut self.strays).await,
                Opened::File(_) => Err(Fault::invalid("the handle is not a pipe")),
            }
        })
        .await
    }
}
