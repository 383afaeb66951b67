//! A policy in a few lines, which a model reads with every request.

use std::fmt::Display;

use crate::plumbing::Unit;
use crate::{Access, LanguageSurface, Policy};

const MOST_LISTED: usize = 12;

/// The description of `run_lua`.
pub fn of_run_lua(policy: &Policy, has_tools: bool) -> String {
    let language = match policy.language() {
        LanguageSurface::Full => "",
        LanguageSurface::Restricted => " Lua's io and load are missing, and most of os.",
        _ => " Of Lua's own libraries, only the pure ones are there.",
    };
    let output = match policy.has_access(Access::Stdout) {
        true => "prints and returns",
        false => "returns (it may not print)",
    };
    let tools = match has_tools {
        true => {
            " Call other tools as airsstack.tools.SERVER.TOOL{name = value}, and return only what \
             you need; the topic `tools` lists them."
        }
        false => "",
    };
    format!(
        "Runs Lua 5.4 in a sandbox, and gives what it {output}.{language} The global `airsstack` \
         has modules such as json, csv, regex and time; lua_reference documents them.{tools}\n{}",
        allowances(policy)
    )
}

/// What is granted, and the limits.
pub fn allowances(policy: &Policy) -> String {
    format!("Granted: {}.\nLimits: {}.", grants(policy), limits(policy))
}

fn grants(policy: &Policy) -> String {
    let grants = policy.grants();
    if grants.is_unrestricted() {
        return "every file, variable, program, host and tool".into();
    }
    let prefixes = grants.variable_prefixes().map(|start| format!("{start}*"));
    let kinds = [
        listed("read", grants.read_roots().map(|root| root.display())),
        listed("write", grants.write_roots().map(|root| root.display())),
        listed(
            "variables",
            grants.variables().map(String::from).chain(prefixes),
        ),
        listed("programs", grants.programs()),
        listed("HTTP", grants.hosts()),
        listed("signing keys", grants.signing_keys().map(|(name, _)| name)),
        grants.kv().map(|_| "the kv store".into()),
        listed("tools", grants.tools()),
    ];
    match kinds.into_iter().flatten().collect::<Vec<_>>().as_slice() {
        [] => "no files, variables, programs, network or tools".into(),
        some => some.join("; ") + "; nothing else",
    }
}

fn listed(kind: &str, mut entries: impl Iterator<Item = impl Display>) -> Option<String> {
    let first = entries.by_ref().take(MOST_LISTED);
    let mut shown: Vec<_> = first.map(|entry| entry.to_string()).collect();
    if let more @ 1.. = entries.count() {
        shown.push(format!("and {more} more"));
    }
    (!shown.is_empty()).then(|| format!("{kind} {}", shown.join(", ")))
}

fn limits(policy: &Policy) -> String {
    let limits = policy.limits();
    let size = |bytes: Option<u64>, of| bytes.map(|_| format!("{} {of}", Unit::Bytes.show(bytes)));
    let all = [
        (limits.timeout()).map(|time| humantime::format_duration(time).to_string()),
        size(limits.memory(), "of memory"),
        (limits.instructions()).map(|count| format!("{count} instructions")),
        limits.fuel().map(|fuel| format!("{fuel} fuel")),
        size(limits.output(), "of output"),
        size(limits.disk(), "written to files"),
    ];
    all.into_iter().flatten().collect::<Vec<_>>().join(", ")
}
