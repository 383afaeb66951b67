//! How a run accounts for itself: `--report`, `--stats`, `--audit` and `--profile`.

use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::sync::mpsc::{self, RecvTimeoutError};
use std::time::Duration;

use airsl_wasm::{EngineBuilder, ErrorReport, Outcome, Profile, Usage};
use rustix::event::{PollFd, PollFlags, Timespec, poll};
use serde::Serialize;

use crate::output_file::{AuditFile, Output};
use crate::outputs::{refuse_inputs, start_of};
use crate::profile;
use crate::terminal::Failure;

const REPORT_FORMAT: u32 = 1;
const REPORT_START: &[u8] = br#"{"format":"#;
const STDERR_PATIENCE: Duration = Duration::from_secs(1);

#[derive(clap::Args, Default)]
#[group(id = "accounting")]
#[command(next_help_heading = "Accounting")]
pub struct Flags {
    /// Write the outcome and usage to FILE as JSON
    #[arg(long, value_name = "FILE")]
    report: Option<PathBuf>,
    /// Print the outcome and usage on stderr
    #[arg(long)]
    stats: bool,
    /// Append a JSON line to FILE for each use of authority
    #[arg(long, value_name = "FILE")]
    audit: Option<PathBuf>,
    /// Print where the fuel went on stderr, and write a flame graph (SVG) to FILE
    #[arg(long, value_name = "FILE")]
    profile: Option<PathBuf>,
}

impl Flags {
    pub fn outputs(&self) -> impl Iterator<Item = &Path> {
        let named = [&self.report, &self.audit, &self.profile];
        named.into_iter().filter_map(Option::as_deref)
    }

    /// All of them before any is opened, so that a refusal leaves every file as it was.
    fn refuse_inputs(&self, inputs: &[&Path]) -> Result<(), Failure> {
        self.outputs()
            .try_for_each(|path| refuse_inputs(path, inputs))
    }
}

/// The files are opened before the run, so that a bad path costs no work.
pub struct Accounting {
    stats: bool,
    report: Option<Output>,
    audit: AuditFile,
    flame_graph: Option<Output>,
    profile: Profile,
}

impl Accounting {
    pub fn open(flags: &Flags, inputs: &[&Path]) -> Result<Self, Failure> {
        flags.refuse_inputs(inputs)?;
        Ok(Self {
            stats: flags.stats,
            report: Output::open(flags.report.as_deref(), false)?,
            audit: AuditFile::open(flags.audit.as_deref(), inputs)?,
            flame_graph: Output::open(flags.profile.as_deref(), false)?,
            profile: Profile::new(),
        })
    }

    /// Opens only the report, in place of another: any other file may be one that the policy names.
    pub fn open_for_bad_policy(flags: &Flags, inputs: &[&Path]) -> Result<Self, Failure> {
        flags.refuse_inputs(inputs)?;
        let is_free = |path: &PathBuf| {
            start_of(path).is_ok_and(|start| start.is_empty() || start.starts_with(REPORT_START))
        };
        let report_alone = Flags {
            report: flags.report.clone().filter(is_free),
            ..Flags::default()
        };
        Self::open(&report_alone, inputs)
    }

    /// Whether there is something to write once the script has ended.
    pub fn outlasts_run(&self) -> bool {
        self.stats || self.report.is_some() || self.flame_graph.is_some()
    }

    pub fn attach(&self, mut builder: EngineBuilder) -> EngineBuilder {
        for output in self.report.iter().chain(&self.flame_graph) {
            builder = builder.protect(&output.path);
        }
        if self.flame_graph.is_some() {
            builder = builder.profile(self.profile.clone());
        }
        self.audit.attach(builder)
    }

    pub fn write_report(&self, usage: &Usage, error: Option<&ErrorReport>) -> Result<(), Failure> {
        let object = Report {
            format: REPORT_FORMAT,
            usage,
            error: error.filter(|_| usage.outcome != Outcome::Ok),
        };
        self.report.iter().try_for_each(|report| {
            report.write(|mut file| {
                file.write_all((serde_json::to_string(&object)? + "\n").as_bytes())
            })
        })
    }

    pub fn close(&self, usage: &Usage, error: Option<&ErrorReport>) -> Result<(), Failure> {
        self.write_report(usage, error)?;
        let mut summary = String::new();
        if let Some(flame_graph) = &self.flame_graph {
            let stacks = self.profile.stacks();
            summary += &profile::table(&stacks);
            flame_graph.write(|file| profile::write_flame_graph(&stacks, file))?;
        }
        if self.stats {
            summary += &stats(usage);
        }
        if !summary.is_empty() {
            unless_stderr_stalls(usage, move || io::stderr().write_all(summary.as_bytes()))
                .transpose()?;
        }
        Ok(())
    }
}

#[derive(Serialize)]
struct Report<'a> {
    format: u32,
    #[serde(flatten)]
    usage: &'a Usage,
    #[serde(skip_serializing_if = "Option::is_none")]
    error: Option<&'a ErrorReport>,
}

/// Does `work`, which writes to stderr after a run. `None` if it was given up.
///
/// A time limit or a signal has to end the process even if nobody is reading its stderr.
pub fn unless_stderr_stalls<T: Send + 'static>(
    usage: &Usage,
    work: impl FnOnce() -> T + Send + 'static,
) -> Option<T> {
    if usage.limits.timeout().is_none() && usage.outcome != Outcome::Cancelled {
        return Some(work());
    }
    let (done, result) = mpsc::channel();
    std::thread::Builder::new()
        .spawn(move || done.send(work()))
        .ok()?;
    loop {
        match result.recv_timeout(STDERR_PATIENCE) {
            Err(RecvTimeoutError::Timeout) if stderr_has_room() => {}
            ended => return ended.ok(),
        }
    }
}

fn stderr_has_room() -> bool {
    let stderr = io::stderr();
    let watched = &mut [PollFd::new(&stderr, PollFlags::OUT)];
    poll(watched, Some(&Timespec::default())).is_ok_and(|ready| ready > 0)
}

/// `1234567` as `1,234,567`.
pub fn grouped(number: u64) -> String {
    match number {
        0..1000 => number.to_string(),
        _ => format!("{},{:03}", grouped(number / 1000), number % 1000),
    }
}

fn stats(usage: &Usage) -> String {
    let limits = usage.limits;
    let row = |label: &str, used: u64, unit: &str, limit: Option<u64>| {
        let limit = limit.map_or(String::new(), |limit| format!(" of {}", grouped(limit)));
        format!("{label:<14}{}{limit}{unit}\n", grouped(used))
    };
    let milliseconds = |time: Duration| time.as_millis() as u64;
    [
        format!("{:<14}{}\n", "outcome:", usage.outcome),
        row("fuel:", usage.fuel, "", limits.fuel()),
        row(
            "instructions:",
            usage.instructions,
            "",
            limits.instructions(),
        ),
        row(
            "peak memory:",
            usage.peak_memory_bytes,
            " bytes",
            limits.memory(),
        ),
        row(
            "wall time:",
            milliseconds(usage.wall),
            " ms",
            limits.timeout().map(milliseconds),
        ),
        row("output:", usage.output_bytes, " bytes", limits.output()),
        row("disk:", usage.disk_bytes, " bytes", limits.disk()),
        row("host calls:", usage.host_calls, "", None),
    ]
    .concat()
}
