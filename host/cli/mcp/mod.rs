//! `airsl-wasm mcp`.

#[cfg(feature = "agents")]
pub mod agents;
#[cfg(feature = "events")]
pub mod events;

use std::fs::File;
use std::path::{Path, PathBuf};
use std::process::ExitCode;
use std::time::Duration;

use airsl_wasm::mcp::{Server, Settings};
use airsl_wasm::{Engine, EngineBuilder, units};

use crate::flags::PolicyFlags;
use crate::output_file::AuditFile;
use crate::outputs::is_same_file;
use crate::protocol_streams::take_streams;
use crate::signals;
use crate::terminal::{Failure, Finished};
use crate::tool_servers::ToolServers;

#[derive(clap::Args)]
#[command(mut_arg("policy", default_to_standard))]
pub struct Args {
    /// Offer the events of each extension in DIR as tools
    #[arg(long, value_name = "DIR")]
    extensions: Option<PathBuf>,
    /// A directory for `require`; may be repeated
    #[arg(long, value_name = "DIR")]
    lib: Vec<PathBuf>,
    /// Append a JSON line to FILE for each use of authority
    #[arg(long, value_name = "FILE")]
    audit: Option<PathBuf>,
    /// Keep each run in DIR, for `replay`
    #[arg(long, value_name = "DIR")]
    record: Option<PathBuf>,
    /// A new session beyond this many ends the one that has been idle longest [default: 16]
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u16).range(0..=256))]
    max_sessions: Option<u16>,
    /// End a session after this long without a call [default: 30m]
    #[arg(long, value_name = "TIME", value_parser = time)]
    session_timeout: Option<Duration>,
    /// Cut output, values and messages to this size [default: 16KiB]
    #[arg(long, value_name = "SIZE", value_parser = size)]
    max_result: Option<usize>,
    #[command(flatten)]
    policy: PolicyFlags,
}

fn default_to_standard(flag: clap::Arg) -> clap::Arg {
    flag.help(
        "A preset (trusted, standard, confined, pure, sealed) or a policy file [default: standard]",
    )
}

fn time(text: &str) -> Result<Duration, String> {
    let time = units::parse_duration(text).map_err(|cause| cause.to_string())?;
    time.filter(|time| !time.is_zero())
        .ok_or_else(|| "give a time such as 30m".into())
}

fn size(text: &str) -> airsl_wasm::Result<usize> {
    let bytes = units::parse_size(text)?.and_then(|bytes| bytes.try_into().ok());
    Ok(bytes.unwrap_or(usize::MAX))
}

impl Args {
    fn settings(&self) -> Result<Settings, Failure> {
        let mut settings = Settings::default();
        settings.servers = self.policy.tool_servers()?.get();
        settings.max_sessions = self.max_sessions.map_or(settings.max_sessions, Into::into);
        settings.session_timeout = self.session_timeout.unwrap_or(settings.session_timeout);
        settings.max_result_bytes = self.max_result.unwrap_or(settings.max_result_bytes);
        settings.recording_directory.clone_from(&self.record);
        let tenancy = self.policy.tenancy();
        let tenant = tenancy.tenant.clone().map(|name| ("TENANT".into(), name));
        settings.variables = tenancy.variables.iter().cloned().chain(tenant).collect();
        Ok(settings)
    }
}

pub fn main(args: &Args) -> Finished {
    let policy = args.policy.resolve_or("standard")?;
    let inputs: Vec<_> = args.policy.inputs(Some(&policy)).collect();
    if args.audit.as_deref().is_some_and(is_protocol_output) {
        return Err(Failure::usage(
            "stdout carries the protocol; give --audit a file, or /dev/stderr",
        ));
    }
    let audit = AuditFile::open(args.audit.as_deref(), &inputs)?;
    let builder = audit.attach(Engine::builder().policy(policy));
    let builder = args.lib.iter().fold(builder, EngineBuilder::library);
    let builder = args.policy.kv_server()?.attach(builder);
    let mut server = Server::new(builder, args.settings()?).map_err(Failure::usage)?;
    let (input, output) = take_streams()?;
    if let Some(parent) = &args.extensions {
        load_extensions(&mut server, parent)?;
    }
    let stop = signals::cancel_on_signal()?;
    let served = server.serve(File::from(input), File::from(output), &stop);
    ToolServers::close();
    // A script that was still running may have left some.
    airsl_wasm::kill_children();
    served?;
    Ok(ExitCode::SUCCESS)
}

/// On a terminal, stderr leads to the same place, and no client reads it.
fn is_protocol_output(path: &Path) -> bool {
    let leads_to = |stream| is_one_file(path, Path::new(stream));
    leads_to("/dev/stdout") && !leads_to("/dev/stderr")
}

fn is_one_file(a: &Path, b: &Path) -> bool {
    matches!((a.metadata(), b.metadata()), (Ok(a), Ok(b)) if is_same_file(&a, &b))
}

fn load_extensions(server: &mut Server, parent: &Path) -> Result<(), Failure> {
    let left_out = server
        .load_extensions(parent)
        .map_err(|cause| Failure::usage(format!("cannot read `{}`: {cause}", parent.display())))?;
    for (directory, error) in left_out {
        Failure::new(format!("`{}` is left out: {error}", directory.display())).report();
    }
    Ok(())
}
