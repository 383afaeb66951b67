//! `airsl-wasm agent`.

mod flags;
mod history;
mod inspect;
mod transcript;

use std::collections::BTreeMap;
use std::io::{self, IsTerminal};
use std::process::ExitCode;

use airsl_wasm::agents::{Ending, ResumeRequest, Scheduler};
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
        /// The conversation, by id or interface, that `ctx.trigger_session_id` names
        #[arg(long, value_name = "SESSION")]
        trigger: Option<String>,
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
        /// The interface whose active conversation this becomes [default: cli, or none with --trigger]
        #[arg(long, value_name = "NAME")]
        interface: Option<String>,
        /// The conversation, by id or interface, that `ctx.trigger_session_id` names
        #[arg(long, value_name = "SESSION")]
        trigger: Option<String>,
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
    /// List past runs, newest first
    Runs {
        /// Only those of this agent
        name: Option<String>,
        /// The most runs to list
        #[arg(long, value_name = "N", default_value_t = 50)]
        limit: usize,
        /// Print a line of JSON for each
        #[arg(long)]
        json: bool,
        #[command(flatten)]
        host: HostFlags,
    },
    /// Print all that is stored of a conversation
    Transcript {
        /// An id, or an interface (such as `cli`) for its active conversation
        session: String,
        /// Print a line of JSON for each message
        #[arg(long)]
        json: bool,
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
    /// Install LuaLS annotations in agents/.types, and a .luarc.json if there is none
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
        Command::Tool {
            name,
            tool,
            trigger,
            host,
        } => inspect::call_tool(&host.open()?, name, tool, trigger.as_deref()).await,
        Command::Types { host } => inspect::install_types(&host.open()?),
        Command::Runs {
            name,
            limit,
            json,
            host,
        } => history::runs(&host.open()?, name.as_deref(), *limit, *json).await,
        Command::Transcript {
            session,
            json,
            host,
        } => history::transcript(&host.open()?, session, *json).await,
        Command::Run {
            name,
            prompt,
            args,
            interface,
            trigger,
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
            let mut request = history::request(&host, name, trigger.as_deref())
                .await?
                .with_cancel(&cancel_on_signal()?);
            // A run about a conversation must not take that conversation's place.
            if let Some(interface) = interface.as_deref().or(trigger.is_none().then_some("cli")) {
                request = request.with_interface(interface);
            }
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
            let id = history::session_id(&host, session).await?;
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
