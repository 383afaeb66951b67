//! `airsl-wasm doctor`.

use std::process::ExitCode;

use airsl_wasm::{ChildEnvironment, Engine, MODULES, Policy, Runtime, Script};

use crate::flags::PolicyFlags;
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

/// A row for the features, and one for the access, where the policy has something to say of them.
pub fn optional_rows(policy: &Policy) -> impl Iterator<Item = (&'static str, String)> + use<> {
    let features: Vec<_> = policy
        .features()
        .map(|feature| feature.to_string())
        .collect();
    let access: Vec<_> = policy
        .given_access()
        .map(|access| access.to_string())
        .collect();
    let access = if access.is_empty() {
        "none".into()
    } else {
        access.join(", ")
    };
    let features = (!features.is_empty()).then(|| ("features:", features.join(", ")));
    features
        .into_iter()
        .chain(policy.is_sealed().then_some(("access:", access)))
}

pub fn main(args: &Args) -> Finished {
    let policy = args.policy.resolve()?;
    let limits = policy.limits();
    // Asking the sandbox shows that it works on this machine, and warms the code cache.
    let runtime = Runtime::builder().pooling(false).build();
    let code = runtime
        .as_ref()
        .map_or("unavailable", Runtime::code_cache_state);
    let code = code.to_owned();
    let probe = runtime.and_then(|runtime| {
        let builder = Engine::builder().policy(Policy::pure());
        builder.runtime(&runtime).build()
    });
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
    rows.into_iter()
        .chain(optional_rows(&policy))
        .chain([("native code:", code)])
        .try_for_each(|(label, value)| say(format!("  {label:<14}{}", one_line(&value))))?;
    Ok(ExitCode::SUCCESS)
}
