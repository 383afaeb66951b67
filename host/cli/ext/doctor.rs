//! `airsl-wasm ext doctor`.

use std::collections::BTreeSet;
use std::process::ExitCode;

use airsl_wasm::{ChildEnvironment, Policy, Requested, ResourceLimits};

use super::HostFlags;
use crate::doctor::{children, limit, optional_rows};
use crate::terminal::{Failure, Finished, one_line, say};

pub(super) fn main(flags: &HostFlags) -> Finished {
    let ceiling = flags.ceiling()?;
    let (manifest, negotiation) = flags.host(ceiling.clone()).inspect(&flags.directory)?;
    let events = Vec::from_iter(BTreeSet::from_iter(flags.events.iter().map(String::as_str)));
    let (name, version, api, entry) = (
        manifest.name(),
        manifest.version(),
        manifest.api(),
        manifest.entry(),
    );
    row(
        "extension:",
        &format!("{name} {version} (api {api}, entry {entry})"),
    )?;
    row(
        "events:",
        &if events.is_empty() {
            "none".into()
        } else {
            events.join(", ")
        },
    )?;
    describe("ceiling:", ceiling.policy())?;
    describe("negotiated:", negotiation.policy())?;
    say("requested:")?;
    for Requested {
        capability,
        target,
        verdict,
        reason,
        ..
    } in negotiation.requests()
    {
        let verdict = reason.as_ref().map_or(verdict.to_string(), |reason| {
            format!("{verdict:<9} ({reason})")
        });
        say(one_line(&format!(
            "  {capability:<12} {target:<24} {verdict}"
        )))?;
    }
    row(
        "decision:",
        &negotiation
            .denial()
            .map_or("approve".into(), |reasons| format!("deny — {reasons}")),
    )?;
    Ok(ExitCode::SUCCESS)
}

fn row(label: &str, value: &str) -> Result<(), Failure> {
    say(format!("{label:<14}{}", one_line(value)))
}

/// airsl's four lines, and then whatever else has been set.
fn describe(heading: &str, policy: &Policy) -> Result<(), Failure> {
    let limits = policy.limits();
    let derived_fuel = ResourceLimits::none()
        .with_instructions(limits.instructions())
        .fuel();
    let bytes = |bytes| limit(Some(bytes), "bytes");
    let rows = [
        ("language:", Some(policy.language().to_string())),
        ("grants:", Some(policy.grants().to_string())),
        ("memory:", Some(limit(limits.memory(), "bytes"))),
        (
            "instructions:",
            Some(limit(limits.instructions(), "instructions")),
        ),
        (
            "fuel:",
            (limits.fuel() != derived_fuel).then(|| limit(limits.fuel(), "fuel")),
        ),
        (
            "timeout:",
            limits
                .timeout()
                .map(|time| humantime::format_duration(time).to_string()),
        ),
        ("output:", limits.output().map(bytes)),
        ("disk:", limits.disk().map(bytes)),
        (
            "children get:",
            (policy.child_environment() == ChildEnvironment::Granted)
                .then(|| children(policy).into()),
        ),
    ];
    say(heading)?;
    rows.into_iter()
        .chain(optional_rows(policy).map(|(label, value)| (label, Some(value))))
        .filter_map(|(label, value)| Some(format!("  {label:<14}{}", one_line(&value?))))
        .try_for_each(say)
}
