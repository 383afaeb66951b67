//! `airsl-wasm agent`.

mod flags;
mod inspect;
mod transcript;

use std::collections::BTreeMap;
use std::io::{self, IsTerminal};
use std::process::ExitCode;

use airsl_wasm::agents::{AgentHost, Ending, ResumeRequest, RunRequest, Scheduler};
use clap::Subcommand;

use self::flags::{HostFlags, ModelFlags};
use self::transcript::{Detail, note};
use crate::signals::cancel_on_signal;
use crate::terminal::{Failure, Finished, say, write_line};

#[derive(clap::Args)]
pub struct Args {
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    /// List the agents of a workspace
    List {
        #[command(flatten)]
        host: HostFlags,
    },
    /// Report every problem of one agent, or of all of them and the crontab
    Check {
        name: Option<String>,
        #[command(flatten)]
        host: HostFlags,
    },
    /// Print an agent's configuration as JSON
    Show {
        name: String,
        #[command(flatten)]
        host: HostFlags,
    },
    /// Call one custom tool with the JSON object on stdin, and no model
    Tool {
        name: String,
        tool: String,
        #[command(flatten)]
        host: HostFlags,
    },
    /// Run an agent. Its turns go to stderr, and its final message to stdout
    Run {
        name: String,
        prompt: String,
        /// A further entry of the `args` that `build` gets; may be repeated
        #[arg(long = "arg", value_name = "NAME=VALUE", value_parser = flags::pair)]
        args: Vec<(String, String)>,
        /// The interface whose active conversation this becomes
        #[arg(long, value_name = "NAME", default_value = "cli")]
        interface: String,
        #[command(flatten)]
        model: ModelFlags,
        #[command(flatten)]
        host: HostFlags,
    },
    /// Carry on a stored conversation
    Resume {
        /// The id that `run` showed, or an interface (such as `cli`) for its active conversation
        session: String,
        prompt: String,
        #[command(flatten)]
        model: ModelFlags,
        #[command(flatten)]
        host: HostFlags,
    },
    /// Run agents/crontab.lua until interrupted
    Schedule {
        /// Print when each entry is next due, and run nothing
        #[arg(long)]
        dry_run: bool,
        #[command(flatten)]
        model: ModelFlags,
        #[command(flatten)]
        host: HostFlags,
    },
    /// Install LuaLS annotations as agents/.types/ghost.lua
    Types {
        #[command(flatten)]
        host: HostFlags,
    },
}

pub fn main(args: &Args) -> Finished {
    airsl_wasm::run_with_tokio(dispatch(&args.command))?
}

async fn dispatch(command: &Command) -> Finished {
    match command {
        Command::List { host } => inspect::list(&host.open()?).await,
        Command::Check { name, host } => inspect::check(&host.open()?, name.as_deref()).await,
        Command::Show { name, host } => inspect::show(&host.open()?, name).await,
        Command::Tool { name, tool, host } => inspect::call_tool(&host.open()?, name, tool).await,
        Command::Types { host } => {
            say(host.open()?.install_types()?.display())?;
            Ok(ExitCode::SUCCESS)
        }
        Command::Run {
            name,
            prompt,
            args,
            interface,
            model,
            host,
        } => {
            let host = host.open_with(model, Detail::Turns)?;
            let mut named = BTreeMap::from([("prompt", prompt)]);
            if let Some((twice, _)) = args
                .iter()
                .find(|(name, value)| named.insert(name, value).is_some())
            {
                return Err(Failure::usage(format!(
                    "the argument `{twice}` is given twice"
                )));
            }
            let request = RunRequest::new(name)
                .with_interface(interface)
                .with_cancel(&cancel_on_signal()?);
            let request = named.into_iter().fold(request, |request, (name, value)| {
                request.with_arg(name, value)
            });
            conclude(host.run(request).await?)
        }
        Command::Resume {
            session,
            prompt,
            model,
            host,
        } => {
            let host = host.open_with(model, Detail::Turns)?;
            let id = session_id(&host, session).await?;
            let request = ResumeRequest::new(id, prompt).with_cancel(&cancel_on_signal()?);
            conclude(host.resume(request).await?)
        }
        Command::Schedule {
            dry_run: true,
            host,
            ..
        } => inspect::next_times(&host.open()?).await,
        Command::Schedule {
            dry_run: false,
            model,
            host,
        } => {
            let (host, cancel) = (host.open_with(model, Detail::Log)?, cancel_on_signal()?);
            let mut scheduler = Scheduler::load(&host).await?;
            note("crontab", "schedule", "running until interrupted");
            scheduler.run(&cancel).await;
            Ok(ExitCode::SUCCESS)
        }
    }
}

async fn session_id(host: &AgentHost, given: &str) -> Result<String, Failure> {
    let attached = host
        .conversations()?
        .interface_sessions()
        .await
        .map_err(Failure::new)?;
    let active = attached
        .into_iter()
        .find(|attached| attached.interface == given);
    Ok(active.map_or_else(|| given.to_owned(), |attached| attached.session_id))
}

/// A terminal must not be steered by an agent's text, but a pipe or a file needs it unchanged.
fn say_result(text: &str) -> Result<(), Failure> {
    if io::stdout().is_terminal() {
        return say(text);
    }
    write_line(text)
}

fn conclude(finished: airsl_wasm::agents::Finished) -> Finished {
    if !finished.message.is_empty() {
        say_result(&finished.message)?;
    }
    if finished.ending == Ending::MaxIterations {
        return Err(Failure::new(
            "the agent used up its iterations before it finished",
        ));
    }
    match finished.children.iter().find(|child| child.result.is_err()) {
        Some(child) => Err(Failure::new(format!(
            "the spawned agent `{}` failed",
            child.agent
        ))),
        None => Ok(ExitCode::SUCCESS),
    }
}
