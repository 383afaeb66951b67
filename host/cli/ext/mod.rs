//! `airsl-wasm ext`.

mod doctor;
mod serve;

use std::io::{self, Read};
use std::path::PathBuf;
use std::process::ExitCode;

use airsl_wasm::{Call, Ceiling, Error, ExtensionHost, Lifetime, Runtime, Streams};
use serde_json::Value;

use crate::flags::TermFlags;
use crate::terminal::{Failure, Finished, write_line};
use crate::{run, signals};

const MAX_PAYLOAD_BYTES: u64 = 64 << 20;

#[derive(clap::Args)]
pub struct Args {
    #[command(subcommand)]
    command: Command,
}

#[derive(clap::Subcommand)]
enum Command {
    /// Show what an extension asks for and would be given; runs no code
    Doctor(HostFlags),
    /// Send one event, with the JSON on stdin as its payload, and print the result
    Fire(Fire),
    /// Answer {"event":…,"payload":…} lines on stdin, one line each
    Serve(serve::Serve),
}

#[derive(clap::Args)]
struct HostFlags {
    /// The directory that holds extension.toml
    #[arg(value_name = "DIR")]
    directory: PathBuf,
    /// Declare an event; may be repeated
    #[arg(long = "event", value_name = "NAME")]
    events: Vec<String>,
    #[command(flatten)]
    terms: TermFlags,
}

#[derive(clap::Args)]
struct Fire {
    /// Start the call from a copy of the loaded state
    #[arg(long)]
    isolated: bool,
    #[command(flatten)]
    host: HostFlags,
    /// The event, which is declared by being named here
    #[arg(help_heading = None)]
    event: String,
}

pub fn main(args: &Args) -> Finished {
    let (finished, speaker) = match &args.command {
        Command::Doctor(flags) => (doctor::main(flags), "airsl ext doctor"),
        Command::Fire(args) => (fire(args), "airsl ext fire"),
        Command::Serve(args) => (serve::main(args), "airsl ext serve"),
    };
    finished.map_err(|failure| failure.spoken_by(speaker))
}

impl HostFlags {
    /// The tenant's policy, or else the ceiling file, or else `confined`; with the flags on top.
    fn ceiling(&self) -> Result<Ceiling, Failure> {
        let tenancy = &self.terms.tenancy;
        let source = match (tenancy.tenant_file()?, &tenancy.ceiling) {
            (Some(file), _) => file,
            _ if tenancy.policy_dir.is_some() => {
                return Err(Failure::usage("--policy-dir needs --tenant NAME"));
            }
            (None, Some(file)) => file.clone(),
            _ if tenancy.tenant.is_some() => {
                return Err(Failure::usage(
                    "--tenant needs --policy-dir DIR or --ceiling FILE",
                ));
            }
            (None, None) => "confined".into(),
        };
        Ceiling::new(self.terms.load(&source)?).map_err(Failure::usage)
    }

    fn host(&self, ceiling: Ceiling) -> ExtensionHost {
        let mut host = ExtensionHost::new(ceiling).events(&self.events);
        for (name, value) in &self.terms.tenancy.variables {
            host = host.var(name, value);
        }
        self.terms
            .tenancy
            .tenant
            .iter()
            .fold(host, |host, tenant| host.var("TENANT", tenant))
    }

    /// A host that is to run code. Only many isolated calls repay the setting up of a pool.
    fn running_host(&self, isolated: bool, streams: Streams) -> Result<ExtensionHost, Failure> {
        let ceiling = self.ceiling()?;
        signals::end_children_too(ceiling.policy())?;
        let host = self.host(ceiling);
        let pooling = isolated && streams == Streams::Captured;
        let runtime = Runtime::builder().pooling(pooling).build()?;
        let lifetime = if isolated {
            Lifetime::Isolated
        } else {
            Lifetime::Stateful
        };
        let (kv_server, tools) = (self.terms.kv_server()?, self.terms.tool_servers()?);
        Ok(host.lifetime(lifetime).configure(move |_, builder| {
            kv_server.attach(tools.attach(builder).runtime(&runtime).streams(streams))
        }))
    }
}

fn fire(args: &Fire) -> Finished {
    let host = args
        .host
        .running_host(args.isolated, Streams::Inherited)?
        .events([&args.event]);
    let mut input = Vec::new();
    io::stdin()
        .take(MAX_PAYLOAD_BYTES + 1)
        .read_to_end(&mut input)?;
    let payload =
        parse(&input).map_err(|reason| Failure::new(format!("the payload on stdin {reason}")))?;
    let extension = host.load(&args.host.directory).result?;
    let payload = payload.unwrap_or_else(no_payload);
    match extension.call(&args.event, &payload).result {
        Err(exit @ Error::Exit(_)) => return Ok(run::conclude(Err(exit), false)),
        result => print(result?)?,
    }
    // Pending `__gc` handlers run at exit. As in Lua their errors are not reported, but a breach is.
    match (!args.isolated).then(|| extension.run(Call::close()).result) {
        Some(Err(breach)) if breach.exhausted_limit().is_some() => Err(breach.into()),
        _ => Ok(ExitCode::SUCCESS),
    }
}

fn no_payload() -> Value {
    Value::Object(Default::default())
}

/// The JSON in `input`, or `None` if it is blank.
fn parse(input: &[u8]) -> Result<Option<Value>, String> {
    if input.len() as u64 > MAX_PAYLOAD_BYTES {
        return Err("is larger than 64 MiB".into());
    }
    let text = input
        .strip_prefix("\u{feff}".as_bytes())
        .unwrap_or(input)
        .trim_ascii();
    let parsed = (!text.is_empty()).then(|| serde_json::from_slice(text));
    parsed
        .transpose()
        .map_err(|cause| format!("is not JSON: {cause}"))
}

/// Prints compact JSON with its keys in byte order.
fn print(mut value: Value) -> Result<(), Failure> {
    value.sort_all_objects();
    write_line(&value.to_string())
}
