//! `airsl-wasm doctor`.

use std::process::ExitCode;

use airsl_wasm::{ChildEnvironment, MODULES, Policy, Script};

use crate::flags::{self, PolicyFlags};
use crate::terminal::{Finished, one_line, say};

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    policy: PolicyFlags,
}

/// `N UNIT`, or `unlimited`.
pub fn limit(value: Option<u64>, unit: &str) -> String {
    value.map_or("unlimited".into(), |value| format!("{value} {unit}"))
}

pub fn children(policy: &Policy) -> &'static str {
    match policy.child_environment() {
        ChildEnvironment::Granted => "granted variables and PATH",
        _ => "the whole environment",
    }
}

pub fn main(args: &Args) -> Finished {
    let policy = args.policy.resolve()?;
    let limits = policy.limits();
    // Asking the sandbox shows that it works on this machine, and warms the code cache.
    let probe = flags::engine(Policy::pure()).and_then(|builder| builder.build());
    let version = probe.and_then(|engine| {
        engine
            .eval_to(&Script::from_source("return _VERSION"))
            .result
    });
    say(concat!("airsl-wasm ", env!("CARGO_PKG_VERSION")))?;
    let rows = [
        (
            "lua:",
            version.unwrap_or_else(|error| format!("unavailable: {error}")),
        ),
        ("language:", policy.language().to_string()),
        ("root table:", "airsstack".into()),
        ("grants:", policy.grants().to_string()),
        ("memory:", limit(limits.memory(), "bytes")),
        (
            "instructions:",
            limit(limits.instructions(), "instructions"),
        ),
        ("modules:", MODULES.join(", ")),
        ("fuel:", limit(limits.fuel(), "fuel")),
        (
            "timeout:",
            limits.timeout().map_or("unlimited".into(), |time| {
                humantime::format_duration(time).to_string()
            }),
        ),
        ("output:", limit(limits.output(), "bytes")),
        ("disk:", limit(limits.disk(), "bytes")),
        ("children get:", children(&policy).into()),
    ];
    rows.iter()
        .try_for_each(|(label, value)| say(format!("  {label:<14}{}", one_line(value))))?;
    Ok(ExitCode::SUCCESS)
}
