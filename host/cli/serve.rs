//! `airsl-wasm serve`.

use std::ffi::OsString;
use std::io::{self, Write};
use std::net::SocketAddr;
use std::path::PathBuf;
use std::process::ExitCode;

use airsl_wasm::service::{Service, Settings};
use airsl_wasm::{CancelToken, run_with_tokio, units};
use rustix::fs::{OFlags, fcntl_getfl, fcntl_setfl};
use rustix::process::{Resource, getrlimit, setrlimit};
use signal_hook::consts::{SIGINT, SIGTERM};
use tracing::level_filters::LevelFilter;
use tracing_subscriber::filter::Targets;
use tracing_subscriber::prelude::*;

use crate::output_file::own_stream;
use crate::outputs::refuse_inputs;
use crate::terminal::{Failure, Finished};
use crate::{flags, signals};

#[derive(clap::Args)]
pub struct Args {
    /// The directory of tenants' policies; its ceiling.toml applies
    #[arg(long, value_name = "DIR")]
    policy_dir: PathBuf,
    /// The address to listen on; port 0 takes any that is free
    #[arg(long, value_name = "IP:PORT", default_value = "127.0.0.1:8080")]
    listen: SocketAddr,
    /// An SQLite file, or postgres://USER@HOST/DATABASE for replicas to share
    #[arg(long, value_name = "FILE|URL", default_value = "service.db")]
    store: OsString,
    /// The file that holds the operator's token; it is created if it is missing
    #[arg(long, value_name = "FILE", default_value = "operator.token")]
    token_file: PathBuf,
    /// Refuse whatever exceeds this policy file
    #[arg(long, value_name = "FILE")]
    ceiling: Option<PathBuf>,
    /// Supply $NAME to policy files and manifests; may be repeated
    #[arg(long = "var", value_name = "NAME=VALUE", value_parser = flags::variable)]
    variables: Vec<(String, String)>,
    /// Serve HTTPS with this PEM certificate chain
    #[arg(long, value_name = "FILE", requires = "tls_key")]
    tls_cert: Option<PathBuf>,
    /// The certificate's PEM key
    #[arg(long, value_name = "FILE", requires = "tls_cert")]
    tls_key: Option<PathBuf>,
    /// Loaded plugins may fill half of this, and idle ones are then evicted [default: 1GiB]
    #[arg(long, value_name = "SIZE", value_parser = size)]
    memory_budget: Option<u64>,
    /// The largest request [default: 4MiB]
    #[arg(long, value_name = "SIZE", value_parser = size)]
    max_body: Option<u64>,
    /// Append a JSON line to FILE for each use of authority
    #[arg(long, value_name = "FILE")]
    audit: Option<PathBuf>,
    /// Record calls, and keep each tenant's latest failed ones in DIR
    #[arg(long, value_name = "DIR")]
    record_dir: Option<PathBuf>,
    /// An mcpServers file, whose tools a tenant's policy can grant
    #[arg(long, value_name = "FILE")]
    servers: Option<PathBuf>,
    /// What to log on stderr: off, error, warn, info, or debug for every call
    #[arg(long, value_name = "LEVEL", default_value = "info")]
    log_level: LevelFilter,
}

fn size(text: &str) -> airsl_wasm::Result<u64> {
    units::parse_size(text).map(|bytes| bytes.unwrap_or(u64::MAX))
}

impl Args {
    fn prepare_audit_file(&self) -> Result<(), Failure> {
        let Some(audit) = &self.audit else {
            return Ok(());
        };
        let optional = [&self.ceiling, &self.tls_cert, &self.tls_key, &self.servers];
        let mut inputs = vec![self.store.as_ref(), self.token_file.as_path()];
        inputs.extend(optional.into_iter().filter_map(Option::as_deref));
        refuse_inputs(audit, &inputs)?;
        // Where the log goes to the same file, it would write over what the service appends.
        if let Some(log) = audit.metadata().ok().and_then(|file| own_stream(&file)) {
            let append = fcntl_getfl(&log).and_then(|now| fcntl_setfl(&log, now | OFlags::APPEND));
            append.map_err(io::Error::from)?;
        }
        Ok(())
    }

    fn settings(self) -> Settings {
        let mut settings = Settings::new(self.policy_dir, self.store, self.token_file);
        settings.listen = self.listen;
        settings.ceiling = self.ceiling;
        settings.variables = self.variables;
        settings.tls = self.tls_cert.zip(self.tls_key);
        settings.servers_file = self.servers;
        settings.audit_file = self.audit;
        settings.recording_directory = self.record_dir;
        settings.memory_budget_bytes = self.memory_budget.unwrap_or(settings.memory_budget_bytes);
        settings.max_body_bytes = self.max_body.unwrap_or(settings.max_body_bytes);
        settings
    }
}

pub fn main(args: Args) -> Finished {
    args.prepare_audit_file()?;
    let lines = tracing_subscriber::fmt::layer()
        .json()
        .flatten_event(true)
        .with_writer(io::stderr);
    let ours = Targets::new().with_target("airsl_wasm", args.log_level);
    tracing_subscriber::registry().with(lines).with(ours).init();
    allow_many_connections();
    let service = run_with_tokio(Service::bind(args.settings()))?.map_err(Failure::usage)?;
    let (stop, abort) = (CancelToken::new(), CancelToken::new());
    let (first, second) = (stop.clone(), abort.clone());
    signals::on_signals(&[SIGINT, SIGTERM], move |_| {
        if first.is_cancelled() {
            &second
        } else {
            &first
        }
        .cancel();
    })?;
    // In one write, so that whoever waits for the line never sees part of it.
    io::stderr().write_all(format!("listening on {}\n", service.url()).as_bytes())?;
    run_with_tokio(service.serve(&stop, &abort))??;
    Ok(ExitCode::SUCCESS)
}

/// The usual soft limit is 1,024 descriptors. If it cannot be raised, fewer connections are taken.
fn allow_many_connections() {
    let mut descriptors = getrlimit(Resource::Nofile);
    descriptors.current = descriptors.maximum;
    let _ = setrlimit(Resource::Nofile, descriptors);
}
