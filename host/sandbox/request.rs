//! From the library's types to the WIT's.

use std::io::IsTerminal;
use std::path::Path;

use super::wit::sandbox::{Chunk, Event, FunctionCall, Grants, Language, Request, Settings};
use super::{Blueprint, Script, Streams};
use crate::base::value::Answer;
use crate::base::{Error, Result};
use crate::policy::{Access, LanguageSurface, LuaFeature, Policy};

/// What a [`Call`](crate::Call) asks for. Arguments and payloads are encoded already.
pub(crate) enum Task {
    Execute(Script),
    Eval(Script),
    Load(Script),
    Check(Script),
    Invoke(String, Vec<u8>),
    Call(String, Vec<u8>),
    Dispatch(String, Vec<u8>),
    Finish,
    /// A request out of a recording.
    Recorded(Request),
}

/// The first result of `request`, which the guest has encoded as `bytes`.
pub(super) fn answer_to(request: &Request, bytes: Vec<u8>) -> Answer {
    match request {
        Request::Eval(_) | Request::Load(_) | Request::Call(_) => Answer::MessagePack(bytes),
        Request::Dispatch(_) => Answer::Json(bytes),
        _ => Answer::Nothing,
    }
}

impl Task {
    /// The script that the task runs, if it runs one from the top.
    pub(super) fn script(&self) -> Option<&Script> {
        match self {
            Self::Execute(script) | Self::Eval(script) | Self::Load(script) => Some(script),
            _ => None,
        }
    }

    pub(super) fn into_request(self, blueprint: &Blueprint) -> Result<Request> {
        let chunk = |script| chunk(blueprint, script);
        Ok(match self {
            Self::Execute(script) => Request::Execute(chunk(script)),
            Self::Eval(script) => Request::Eval(chunk(script)),
            Self::Load(script) => Request::Load(chunk(script)),
            Self::Check(script) => Request::Check(chunk(script)),
            Self::Invoke(name, args) => Request::Invoke(FunctionCall { name, args }),
            Self::Call(name, args) => Request::Call(FunctionCall { name, args }),
            Self::Dispatch(name, payload) => {
                match blueprint.options.any_event {
                    true => check_event_name(&name)?,
                    false => check_declared(&blueprint.options.events, &name)?,
                }
                Request::Dispatch(Event { name, payload })
            }
            Self::Finish => Request::Finish,
            Self::Recorded(request) => request,
        })
    }
}

/// The minimal surface takes no modules from beside the script, unless a sealed policy says so by
/// name. Nor does the full one where Lua's default search can reach every file, as in airsl.
pub(super) fn require_root<'a>(blueprint: &Blueprint, script: &'a Script) -> Option<&'a Path> {
    let policy = &blueprint.policy;
    let root = script
        .root
        .as_deref()
        .filter(|_| policy.has_access(Access::Require));
    root.filter(|_| match policy.language() {
        LanguageSurface::Minimal => policy.is_sealed(),
        LanguageSurface::Restricted => true,
        LanguageSurface::Full => policy.has_search_path() || !policy.grants().is_unrestricted(),
    })
}

fn chunk(blueprint: &Blueprint, script: Script) -> Chunk {
    let can_require = require_root(blueprint, &script).is_some() || blueprint.rules.has_modules();
    Chunk {
        name: script.name,
        source: script.source.to_vec(),
        args: script.args,
        can_require,
    }
}

fn check_declared(declared: &[String], event: &str) -> Result<()> {
    if declared.iter().any(|name| name == event) {
        return Ok(());
    }
    check_event_name(event)?;
    let known = if declared.is_empty() {
        "no events".into()
    } else {
        declared.join(", ")
    };
    Err(Error::Config(format!(
        "event `{event}` is not one this host dispatches; it dispatches {known}"
    )))
}

pub(crate) fn check_event_name(name: &str) -> Result<()> {
    let well_formed = name.len() <= 64
        && name.starts_with(|c: char| c.is_ascii_lowercase())
        && name
            .chars()
            .all(|c| c.is_ascii_lowercase() || c.is_ascii_digit() || c == '_');
    if well_formed {
        return Ok(());
    }
    Err(Error::Config(format!(
        "invalid event name `{name}`: use up to 64 of a-z, 0-9 and _, starting with a letter"
    )))
}

/// The names for `extended.configure`.
pub(crate) fn options(blueprint: &Blueprint) -> Vec<String> {
    let journal = blueprint.options.journal.as_ref();
    if let Some(recorded) = journal.and_then(|journal| journal.options()) {
        return recorded;
    }
    let mut names: Vec<_> = policy_options(&blueprint.policy).collect();
    let omitted = blueprint.options.omitted_modules.iter();
    names.extend(omitted.map(|module| format!("no-module:{module}")));
    if blueprint.options.keep_nulls {
        names.push("keep-nulls".into());
    }
    // With grants and no toolbox, a call gets an error that says what is missing.
    if blueprint.rules.has_toolbox() || blueprint.policy.grants().tools().next().is_some() {
        names.push("tools".into());
    }
    if blueprint.options.exact_events {
        names.push("exact-events".into());
    }
    if blueprint.options.line_profile.is_some() {
        names.push("count-lines".into());
    }
    if may_batch_output(blueprint) {
        names.push("batch-output".into());
    }
    names
}

/// Not where a person watches, unless the fuel has to be the same wherever the output goes.
fn may_batch_output(blueprint: &Blueprint) -> bool {
    let options = &blueprint.options;
    let is_watched = options.streams == Streams::Inherited && std::io::stdout().is_terminal();
    // The profiler has the guest's checkpoints to itself.
    options.profile.is_none() && (blueprint.is_repeatable() || !is_watched)
}

pub(crate) fn settings(blueprint: &Blueprint) -> Settings {
    let Blueprint {
        policy, options, ..
    } = blueprint;
    if let Some(recorded) = options
        .journal
        .as_ref()
        .and_then(|journal| journal.settings())
    {
        return recorded;
    }
    let (grants, unrestricted) = (policy.grants(), policy.grants().is_unrestricted());
    let path = |root: &Path| root.to_string_lossy().into_owned();
    let listed = |names: Vec<String>| if unrestricted { Vec::new() } else { names };
    Settings {
        language: match policy.language() {
            LanguageSurface::Minimal => Language::Minimal,
            LanguageSurface::Restricted => Language::Restricted,
            LanguageSurface::Full => Language::Full,
        },
        root_table: options.root_table.as_deref().unwrap_or("airsstack").into(),
        memory_limit: policy.limits().memory(),
        instruction_limit: policy.limits().instructions(),
        grants: Grants {
            read: listed(grants.read_roots().map(path).collect()),
            write: listed(grants.write_roots().map(path).collect()),
            env: listed(grants.variable_patterns().collect()),
            run: listed(grants.programs().map(Into::into).collect()),
            unrestricted,
        },
        events: match options.any_event {
            // The guest takes this for every well-formed name.
            true => vec!["*".into()],
            false => options.events.clone(),
        },
        functions: blueprint.rules.function_names(),
        profile: options.profile.is_some(),
    }
}

/// The guest's options for a policy's features, and for the access that it must word refusals of.
pub(crate) fn policy_options(policy: &Policy) -> impl Iterator<Item = String> {
    let features = policy.features().map(|feature| match feature {
        LuaFeature::Debug => "debug",
        LuaFeature::SearchPath => "search-path",
        LuaFeature::Standalone => "standalone",
        LuaFeature::Lfs => "lfs",
        LuaFeature::Cjson => "cjson",
    });
    let through_wasi = [Access::Stdin, Access::Stdout, Access::Stderr, Access::Clock];
    let withheld = through_wasi
        .into_iter()
        .filter(|access| !policy.has_access(*access));
    features
        .map(Into::into)
        .chain(withheld.map(|access| format!("no-{access}")))
}
