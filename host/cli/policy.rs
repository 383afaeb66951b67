//! `airsl-wasm policy`.

use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use airsl_wasm::{Excess, LoadedPolicy, Policy, PolicyLearner};

use crate::flags::TenancyFlags;
use crate::terminal::{Failure, Finished, one_line, say};

#[derive(clap::Args)]
pub struct Args {
    #[command(subcommand)]
    command: Command,
}

#[derive(clap::Subcommand)]
enum Command {
    /// Validate policy files, and warn of unwise grants
    Check {
        /// Policy files, or directories of tenants' files
        #[arg(required = true, value_name = "FILE|DIR")]
        paths: Vec<PathBuf>,
        /// Exit 1 if there is a warning
        #[arg(long)]
        deny_warnings: bool,
        #[command(flatten)]
        tenancy: TenancyFlags,
    },
    /// Print the effective policy, and where each value came from
    Explain {
        /// A policy file or a preset; by default the tenant's file
        #[arg(required_unless_present_all = ["tenant", "policy_dir"])]
        file: Option<PathBuf>,
        /// Print JSON
        #[arg(long)]
        json: bool,
        #[command(flatten)]
        tenancy: TenancyFlags,
    },
    /// Show what widened and what narrowed; exit 1 if anything widened
    Diff {
        /// The policy file or preset before the change
        old: PathBuf,
        /// The one after it
        new: PathBuf,
        #[command(flatten)]
        tenancy: TenancyFlags,
    },
    /// Print the narrowest reasonable policy for an audited run; runs nothing
    Learn {
        /// A file that --audit wrote
        audit_file: PathBuf,
        /// Draw the limits from a file that --report wrote
        #[arg(long, value_name = "FILE")]
        report: Option<PathBuf>,
    },
    /// Print the JSON Schema of policy files
    Schema,
}

pub fn main(args: &Args) -> Finished {
    match &args.command {
        Command::Check {
            paths,
            deny_warnings,
            tenancy,
        } => check(paths, *deny_warnings, tenancy),
        Command::Explain {
            file,
            json,
            tenancy,
        } => explain(file.as_deref(), *json, tenancy),
        Command::Diff { old, new, tenancy } => diff(&load(old, tenancy)?, &load(new, tenancy)?),
        Command::Learn { audit_file, report } => learn(audit_file, report.as_deref()),
        Command::Schema => print_json(&Policy::schema()),
    }
}

fn load(file: &Path, tenancy: &TenancyFlags) -> Result<LoadedPolicy, Failure> {
    tenancy.loader().load(file).map_err(Failure::usage)
}

fn check(paths: &[PathBuf], deny_warnings: bool, tenancy: &TenancyFlags) -> Finished {
    let review = tenancy.loader().review(paths);
    for error in &review.errors {
        Failure::usage(error).report();
    }
    for warning in &review.warnings {
        say(one_line(&format!(
            "warning: {}: {}",
            warning.origin, warning.message
        )))?;
    }
    for note in &review.notes {
        say(one_line(&format!("note: {note}")))?;
    }
    let (valid, errors, warnings) = (
        review.valid.len(),
        review.errors.len(),
        review.warnings.len(),
    );
    say(format!(
        "{valid} file(s) valid, {errors} error(s), {warnings} warning(s)"
    ))?;
    Ok(if errors > 0 {
        2
    } else {
        u8::from(deny_warnings && warnings > 0)
    }
    .into())
}

fn explain(file: Option<&Path>, json: bool, tenancy: &TenancyFlags) -> Finished {
    let loaded = match file {
        Some(file) => load(file, tenancy)?,
        None => tenancy.loader().load_tenant().map_err(Failure::usage)?,
    };
    let settings = loaded.settings();
    if json {
        return print_json(&serde_json::json!({ "version": 1, "settings": settings }));
    }
    let width = settings
        .iter()
        .map(|setting| setting.value.chars().count())
        .max();
    let width = width.unwrap_or(0).min(48);
    for setting in settings {
        say(one_line(&format!(
            "{:<29}{:<width$}  {}",
            setting.key, setting.value, setting.origin
        )))?;
    }
    Ok(ExitCode::SUCCESS)
}

fn diff(old: &LoadedPolicy, new: &LoadedPolicy) -> Finished {
    let (widened, narrowed) = (new.excesses(old.policy()), old.excesses(new.policy()));
    for Excess {
        key,
        value,
        allowed,
        ..
    } in &widened
    {
        say(one_line(&format!(
            "widened   {key}: allows {value} (before: {allowed})"
        )))?;
    }
    for Excess {
        key,
        value,
        allowed,
        ..
    } in &narrowed
    {
        say(one_line(&format!(
            "narrowed  {key}: no longer allows {value} (now: {allowed})"
        )))?;
    }
    if widened.is_empty() && narrowed.is_empty() {
        say("no change")?;
    }
    Ok(u8::from(!widened.is_empty()).into())
}

fn learn(audit_file: &Path, report: Option<&Path>) -> Finished {
    let mut learner = PolicyLearner::new();
    learner.read_audit(audit_file).map_err(Failure::usage)?;
    report
        .map_or(Ok(()), |report| learner.read_report(report))
        .map_err(Failure::usage)?;
    say(learner.to_toml().trim_end())?;
    Ok(ExitCode::SUCCESS)
}

/// Not through `say`, whose escapes are not JSON's.
fn print_json(value: &serde_json::Value) -> Finished {
    writeln!(io::stdout(), "{value:#}")?;
    Ok(ExitCode::SUCCESS)
}
