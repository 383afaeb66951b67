//! `airsl-wasm run`.

mod fault;

use std::path::{Path, PathBuf};
use std::process::ExitCode;

use airsl_wasm::{Call, CancelToken, Engine, Error, Outcome, ResourceLimits, Script, Usage};

use self::fault::Origins;
pub use self::fault::{explain_missing_require, why_no_require};
use crate::accounting::{self, Accounting};
use crate::flags::PolicyFlags;
use crate::replay::{self, Repetition};
use crate::signals;
use crate::terminal::{Failure, Finished};

#[derive(clap::Args)]
pub struct Args {
    /// Run CODE instead of a script file
    #[arg(short, long, value_name = "CODE", allow_hyphen_values = true)]
    eval: Option<String>,
    /// Exit 0 in silence if the script fails; a breached limit is still reported
    #[arg(long)]
    fail_open: bool,
    /// A further directory for `require`; may be repeated
    #[arg(long, value_name = "DIR")]
    lib: Vec<PathBuf>,
    /// The script, or `-` for stdin, and then its arguments
    #[arg(value_name = "SCRIPT [ARG]", required_unless_present = "eval")]
    words: Vec<String>,
    #[command(flatten)]
    policy: PolicyFlags,
    #[command(flatten)]
    accounting: accounting::Flags,
    #[command(flatten)]
    repetition: replay::RunFlags,
}

pub fn main(args: &Args) -> Finished {
    let script_file = args.words.first().filter(|_| args.eval.is_none());
    let policy = args.policy.resolve();
    let inputs = args.policy.inputs(policy.as_ref().ok());
    let mut taken: Vec<_> = inputs.chain(script_file.map(Path::new)).collect();
    let accounting = match policy {
        Ok(_) => Accounting::open(&args.accounting, &taken)?,
        Err(_) => Accounting::open_for_bad_policy(&args.accounting, &taken)?,
    };
    taken.extend(args.accounting.outputs());
    let repetition = Repetition::open(&args.repetition, &taken);
    let prepared = policy.and_then(|policy| Ok((policy, repetition?)));
    let (policy, repetition) = match prepared {
        Ok(prepared) => prepared,
        Err(failure) => {
            // An earlier run's report must not be taken for this one's.
            let usage = Usage::none(Outcome::Error, ResourceLimits::none());
            let error = Error::Config(failure.message().into()).report();
            accounting.write_report(&usage, Some(&error))?;
            return Err(failure);
        }
    };
    let limits = policy.limits();
    let can_be_cancelled =
        accounting.outlasts_run() || repetition.is_recording() || limits.timeout().is_some();
    if !can_be_cancelled {
        signals::end_children_too(&policy)?;
    }
    let tools = args.policy.tool_servers()?;
    let script = args.script();
    let script_file = script_file.filter(|path| *path != "-");
    let directory = script_file.map(|file| Path::new(".").join(file).with_file_name(""));
    let origins = Origins {
        script: script.as_ref().ok().cloned(),
        why_no_require: why_no_require(&policy, directory.is_some()),
        roots: directory.into_iter().chain(args.lib.clone()).collect(),
    };
    let started = script.and_then(|script| {
        let builder = args
            .lib
            .iter()
            .fold(repetition.engine(policy)?, |builder, directory| {
                builder.library(directory)
            });
        let builder = args.policy.kv_server()?.attach(tools.attach(builder));
        Ok((accounting.attach(builder).build()?, script))
    });
    let cancel = can_be_cancelled
        .then(signals::cancel_on_signal)
        .transpose()?;
    let ran = started.is_ok();
    let (result, usage) = match started {
        Ok((engine, script)) => execute(&engine, &script, cancel.as_ref()),
        Err(error) => (Err(error), Usage::none(Outcome::Error, limits)),
    };
    let (error, fail_open) = (result.as_ref().err().map(Error::report), args.fail_open);
    let tell = move || conclude_by(result, fail_open, |error| origins.report(&error));
    let code = accounting::unless_stderr_stalls(&usage, tell).unwrap_or(ExitCode::FAILURE);
    let saved = if ran { repetition.close() } else { Ok(()) };
    accounting.close(&usage, error.as_ref())?;
    saved?;
    Ok(code)
}

impl Args {
    fn script(&self) -> airsl_wasm::Result<Script> {
        let (script, args) = match (&self.eval, self.words.split_first()) {
            (Some(code), _) => (
                Script::from_source(code).with_name("(command line)"),
                &self.words[..],
            ),
            (None, Some((path, args))) if path == "-" => {
                (Script::from_reader("stdin", std::io::stdin())?, args)
            }
            (None, Some((path, args))) => (Script::from_file(path)?, args),
            (None, None) => unreachable!("clap requires a script or -e"),
        };
        Ok(script.with_args(args))
    }
}

/// Runs the script and then its pending finalizers, on one budget.
fn execute(
    engine: &Engine,
    script: &Script,
    cancel: Option<&CancelToken>,
) -> (airsl_wasm::Result<()>, Usage) {
    let run = |call: Call<()>| match cancel {
        Some(token) => engine.run(call.with_cancel(token)),
        None => engine.run(call),
    };
    let mut main = run(Call::eval(script));
    if matches!(
        main.result,
        Ok(()) | Err(Error::Runtime(_) | Error::Denied(_))
    ) {
        let closed = run(Call::close().with_same_budget());
        if closed.result.is_err() && !matches!(closed.result, Err(Error::Config(_))) {
            main = closed;
        } else if closed.result.is_ok() {
            let outcome = main.usage.outcome;
            main.usage = closed.usage;
            main.usage.outcome = outcome;
        }
    }
    (main.result, main.usage)
}

pub fn conclude(result: airsl_wasm::Result<()>, fail_open: bool) -> ExitCode {
    conclude_by(result, fail_open, |error| Failure::new(error).report())
}

fn conclude_by(
    result: airsl_wasm::Result<()>,
    fail_open: bool,
    report: impl FnOnce(Error) -> ExitCode,
) -> ExitCode {
    let error = match result {
        Ok(()) => return ExitCode::SUCCESS,
        Err(Error::Exit(code)) => return (code as u8).into(),
        Err(error) => error,
    };
    if !fail_open || matches!(error, Error::Cancelled(_)) {
        return report(error);
    }
    let is_scripts_fault = error.exhausted_limit().is_none() && !matches!(error, Error::Sandbox(_));
    if !is_scripts_fault || std::env::var_os("AIRSL_DEBUG").is_some() {
        report(error);
    }
    ExitCode::SUCCESS
}
