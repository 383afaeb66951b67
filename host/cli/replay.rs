//! `airsl-wasm replay`, and the flags of `run` that make a run repeatable.

use std::ffi::OsStr;
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use airsl_wasm::replay::{Determinism, Recorder, Recording};
use airsl_wasm::{Engine, EngineBuilder, Policy, Script, Streams, printable};
use clap::builder::TypedValueParser;
use clap::error::ErrorKind;

use crate::accounting::{self, Accounting};
use crate::terminal::{Failure, Finished};
use crate::{flags, outputs, run};

pub const RECORDING_START: &[u8] = b"airsl-wasm recording ";

#[derive(clap::Args)]
#[command(mut_args(withdraw_unusable))]
pub struct Args {
    /// A file that `run --record` wrote
    #[arg(value_name = "FILE")]
    recording: PathBuf,
    /// Run this in place of the recorded script, on the recorded input; its output may differ
    #[arg(long, value_name = "FILE")]
    script: Option<PathBuf>,
    #[command(flatten)]
    accounting: accounting::Flags,
}

fn withdraw_unusable(flag: clap::Arg) -> clap::Arg {
    let why = match flag.get_id().as_str() {
        "audit" => "a replay uses no authority, so there is nothing to audit",
        "profile" => "profiling burns fuel, so the run would no longer be the recorded one",
        _ => return flag,
    };
    flag.hide(true).value_parser(Unusable(why))
}

/// Refuses a flag of `run` that a replay has no use for, and says why.
#[derive(Clone)]
struct Unusable(&'static str);

impl TypedValueParser for Unusable {
    type Value = PathBuf;

    fn parse_ref(
        &self,
        _: &clap::Command,
        flag: Option<&clap::Arg>,
        _: &OsStr,
    ) -> Result<PathBuf, clap::Error> {
        let (name, why) = (
            flag.and_then(clap::Arg::get_long).unwrap_or_default(),
            self.0,
        );
        Err(clap::Error::raw(
            ErrorKind::ArgumentConflict,
            format!("--{name} cannot be used with `replay`: {why}. Give the flag to `run`.\n"),
        ))
    }
}

pub fn main(args: &Args) -> Finished {
    let recording = Recording::load(&args.recording).map_err(Failure::usage)?;
    let accounting = Accounting::open(&args.accounting, args.script.as_deref().as_slice())?;
    let mut replay = match &args.script {
        Some(path) => recording.replay_edited(&Script::from_file(path).map_err(Failure::usage)?)?,
        None => recording.replay()?,
    };
    if !recording.is_from_this_build() {
        writeln!(
            io::stderr(),
            "airsl: another build made this recording, so fuel may differ and is not compared"
        )?;
    }
    replay.write_output(io::stdout(), io::stderr())?;
    for change in &replay.changed_effects {
        writeln!(io::stderr(), "airsl: note: {}", printable(change))?;
    }

    let usage = replay.runs.last().map(|run| run.usage.clone());
    let error = replay.runs.drain(..).rev().find_map(|run| run.result.err());
    let failure = error.as_ref().map(|error| error.outcome());
    let report = error.as_ref().map(|error| error.report());
    let code = match replay.divergence {
        Some(divergence) => Failure::new(divergence).report(),
        None => run::conclude(error.map_or(Ok(()), Err), false),
    };
    if let Some(mut usage) = usage {
        usage.outcome = failure.unwrap_or(usage.outcome);
        accounting.close(&usage, report.as_ref())?;
    }
    Ok(code)
}

#[derive(clap::Args)]
#[command(next_help_heading = "Reproducible runs")]
pub struct RunFlags {
    /// Fix the clocks, randomness and NaN bits
    #[arg(long)]
    deterministic: bool,
    /// The seed of that randomness [default: 0]
    #[arg(long, value_name = "N", requires = "deterministic")]
    seed: Option<u64>,
    /// The time on that clock, in RFC 3339 or Unix seconds [default: 2000-01-01T00:00:00Z]
    #[arg(long, value_name = "TIME", requires = "deterministic", value_parser = instant)]
    now: Option<SystemTime>,
    /// Save everything that the run receives to FILE, for `replay`
    #[arg(long, value_name = "FILE")]
    record: Option<PathBuf>,
}

fn instant(text: &str) -> Result<SystemTime, &'static str> {
    let time = match text.parse() {
        Ok(seconds) => jiff::Timestamp::from_second(seconds),
        Err(_) => text.parse(),
    };
    time.ok()
        .filter(|time| *time >= jiff::Timestamp::UNIX_EPOCH)
        .map(Into::into)
        .ok_or("expected a time from 1970 on, such as 2024-05-01T12:00:00Z or 1714564800")
}

/// [`RunFlags`] in the course of a run.
pub struct Repetition<'a> {
    flags: &'a RunFlags,
    recorder: Recorder,
}

impl<'a> Repetition<'a> {
    /// Tries the recording's path now, so that a bad one costs no work. `taken` are the run's other files.
    pub fn open(flags: &'a RunFlags, taken: &[&Path]) -> Result<Self, Failure> {
        if let Some(path) = &flags.record {
            try_place(path, taken).map_err(|cause| {
                Failure::usage(format!(
                    "cannot write the recording `{}`: {cause}",
                    path.display()
                ))
            })?;
        }
        Ok(Self {
            flags,
            recorder: Recorder::new(),
        })
    }

    pub fn is_recording(&self) -> bool {
        self.flags.record.is_some()
    }

    pub fn engine(&self, policy: Policy) -> airsl_wasm::Result<EngineBuilder> {
        let RunFlags {
            deterministic,
            seed,
            now,
            record,
        } = self.flags;
        let builder = if *deterministic {
            let fixed = seed
                .iter()
                .copied()
                .fold(Determinism::new(), Determinism::with_seed);
            let fixed = now.iter().copied().fold(fixed, Determinism::with_now);
            Engine::builder()
                .policy(policy)
                .streams(Streams::Inherited)
                .deterministic(fixed)
        } else {
            flags::engine(policy)?
        };
        Ok(match record {
            Some(path) => builder.record(&self.recorder).protect(path),
            None => builder,
        })
    }

    pub fn close(&self) -> airsl_wasm::Result<()> {
        self.flags
            .record
            .iter()
            .try_for_each(|path| self.recorder.recording()?.save(path))
    }
}

fn try_place(path: &Path, taken: &[&Path]) -> io::Result<()> {
    if path.symlink_metadata().is_ok_and(|found| !found.is_file()) {
        return Err(io::Error::other("it is not a regular file"));
    }
    // `--record main.lua data.txt`, with the recording's name forgotten, must not cost the script.
    let start = outputs::start_of(path)?;
    if !start.is_empty() && start != RECORDING_START {
        return Err(io::Error::other(
            "it would replace a file that is not a recording",
        ));
    }
    if outputs::is_one_of(path, taken) || outputs::belongs_to_database(path, taken) {
        return Err(io::Error::other(
            "the run or a database needs that name; give the recording a file of its own",
        ));
    }
    let path = std::path::absolute(path)?;
    tempfile::tempfile_in(path.parent().unwrap_or(&path)).map(drop)
}
