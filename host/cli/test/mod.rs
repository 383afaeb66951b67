//! `airsl-wasm test`.

mod backlog;
mod coverage;
mod file;
mod library;
mod report;
mod schedule;
mod suite;
mod watch;

use std::num::NonZero;
use std::path::{Path, PathBuf};

use airsl_wasm::Policy;

pub use self::library::{ANNOTATIONS, NAME as LIBRARY, functions as library_functions};
use self::report::{Format, Report};
use self::suite::Suite;
use crate::flags::PolicyFlags;
use crate::signals;
use crate::terminal::{Failure, Finished};

#[derive(clap::Args)]
pub struct Args {
    /// A test file, or a directory to search [default: ., or the extension's directory]
    path: Option<PathBuf>,
    /// Run only the tests whose name, or whose file's path, contains TEXT
    #[arg(long, value_name = "TEXT")]
    filter: Option<String>,
    /// A further directory for `require`; may be repeated
    #[arg(long, value_name = "DIR")]
    lib: Vec<PathBuf>,
    /// How to write the results on stdout
    #[arg(long, value_name = "FORMAT", default_value = "pretty")]
    reporter: Format,
    /// Write how often each line ran to FILE as LCOV, and print a summary
    #[arg(long, value_name = "FILE")]
    coverage: Option<PathBuf>,
    /// Run again whenever a Lua or TOML file changes
    #[arg(long)]
    watch: bool,
    /// How many files run at once [default: one for each core, or 1 if they could disturb each other]
    #[arg(long, value_name = "N")]
    jobs: Option<NonZero<usize>>,
    /// Test the extension in DIR, with what its manifest gets from under the policy
    #[arg(long, value_name = "DIR")]
    extension: Option<PathBuf>,
    /// A module that the extension's real host has, and that the tests stand in for; may be repeated
    #[arg(long, value_name = "NAME", requires = "extension")]
    host_module: Vec<String>,
    #[command(flatten)]
    policy: PolicyFlags,
}

impl Args {
    fn path(&self) -> &Path {
        let named = self.path.as_deref().or(self.extension.as_deref());
        named.unwrap_or(Path::new("."))
    }

    /// As under `ext`, an extension's `--ceiling` needs no other policy.
    fn resolve_policy(&self) -> Result<Policy, Failure> {
        let ceiling = self.policy.tenancy().ceiling.as_deref();
        match ceiling.and_then(Path::to_str) {
            Some(ceiling) if self.extension.is_some() => self.policy.resolve_or(ceiling),
            _ => self.policy.resolve(),
        }
    }
}

pub fn main(args: &Args) -> Finished {
    if args.watch {
        return watch::main(args);
    }
    let policy = args.resolve_policy()?;
    signals::end_children_too(&policy)?;
    run(args, &Suite::new(args, policy)?)
}

fn run(args: &Args, suite: &Suite) -> Finished {
    let mut report = Report::new(args.reporter);
    schedule::run(suite, args, &mut report)?;
    let tally = report.finish()?;
    if let Some(coverage) = &suite.coverage {
        let summary = coverage.write(&suite.files)?;
        args.reporter.note(&summary)?;
    }
    match &args.filter {
        Some(filter) if tally.passed + tally.failed == 0 => {
            Err(Failure::new(format!("no test matches `{filter}`")))
        }
        _ => Ok(u8::from(tally.failed > 0).into()),
    }
}
