//! The `agent` commands that need no model.

use std::io::Read;
use std::process::ExitCode;
use std::time::SystemTime;

use airsl_wasm::agents::{AgentError, AgentHost, Trigger};
use cap_std::fs::Dir;
use serde_json::{Value, json};

use super::transcript::note;
use super::{history, say_result};
use crate::terminal::{Failure, Finished, one_line, say};

const MAX_ARGUMENT_BYTES: u64 = 16 << 20;

pub async fn list(host: &AgentHost) -> Finished {
    let agents = host.list().await;
    let width = agents
        .iter()
        .map(|agent| agent.name.chars().count())
        .max()
        .unwrap_or_default();
    for agent in agents {
        say(one_line(&format!(
            "{:width$}  {}",
            agent.name, agent.description
        )))?;
    }
    Ok(ExitCode::SUCCESS)
}

pub async fn check(host: &AgentHost, only: Option<&str>) -> Finished {
    let names = only.map_or_else(|| host.names(), |name| vec![name.into()]);
    if names.is_empty() {
        return Err(Failure::new(format!(
            "there are no agents in `{}`",
            host.workspace().display()
        )));
    }
    let mut reports = Vec::new();
    for name in &names {
        reports.push((name.as_str(), host.problems(name).await));
    }
    if only.is_none() {
        let problems = match host.crontab().await {
            Ok(entries) => {
                let unknown = entries.iter().filter(|entry| !names.contains(&entry.agent));
                Some(
                    unknown
                        .map(|entry| format!("there is no agent `{}`", entry.agent))
                        .collect(),
                )
            }
            Err(AgentError::NotFound(_)) => None,
            Err(error) => Some(vec![error.to_string()]),
        };
        reports.extend(problems.map(|problems| ("crontab.lua", problems)));
    }
    for (name, problems) in &reports {
        if problems.is_empty() {
            say(format!("{}: ok", one_line(name)))?;
        }
        for problem in problems {
            say(format!(
                "{}: {}",
                one_line(name),
                problem.replace('\n', "\n  ")
            ))?;
        }
    }
    let is_sound = reports.iter().all(|(_, problems)| problems.is_empty());
    Ok(if is_sound {
        ExitCode::SUCCESS
    } else {
        ExitCode::FAILURE
    })
}

pub async fn show(host: &AgentHost, name: &str) -> Finished {
    say_json(&serde_json::to_string_pretty(&host.config(name).await?)?)?;
    Ok(ExitCode::SUCCESS)
}

pub fn install_types(host: &AgentHost) -> Finished {
    const SETTINGS: &str =
        "{ \"runtime.version\": \"Lua 5.4\", \"workspace.library\": [\"agents/.types\"] }\n";
    let path = host.install_types()?;
    // Through cap-std, so that a symlink in the workspace cannot lead a write out of it.
    let write = || {
        let root = Dir::open_ambient_dir(host.workspace(), cap_std::ambient_authority())?;
        root.write("agents/.types/airsstack.lua", airsl_wasm::LUA_ANNOTATIONS)?;
        if root.exists(".luarc.json") || root.exists(".luarc.jsonc") {
            return Ok(());
        }
        root.write(".luarc.json", SETTINGS)
    };
    write().map_err(|cause| Failure::new(format!("cannot install the types: {cause}")))?;
    say(path.display())?;
    Ok(ExitCode::SUCCESS)
}

pub fn say_json(text: &str) -> Result<(), Failure> {
    // JSON lets some terminal controls through, and `say` would spell them in a way that JSON cannot read.
    let escape =
        |character: char| match airsl_wasm::printable(character.encode_utf8(&mut [0; 4])).len() {
            length if length == character.len_utf8() => character.to_string(),
            _ => format!("\\u{:04x}", u32::from(character)),
        };
    say(text.chars().map(escape).collect::<String>())
}

fn read_arguments() -> Result<Value, Failure> {
    let mut bytes = Vec::new();
    if std::io::stdin()
        .take(MAX_ARGUMENT_BYTES + 1)
        .read_to_end(&mut bytes)? as u64
        > MAX_ARGUMENT_BYTES
    {
        return Err(Failure::usage("the arguments are larger than 16 MiB"));
    }
    match bytes
        .strip_prefix("\u{feff}".as_bytes())
        .unwrap_or(&bytes)
        .trim_ascii_end()
    {
        [] => Ok(json!({})),
        text => serde_json::from_slice(text).map_err(|cause| {
            Failure::usage(format!("the arguments on stdin are not JSON: {cause}"))
        }),
    }
}

pub async fn call_tool(
    host: &AgentHost,
    name: &str,
    tool: &str,
    trigger: Option<&str>,
) -> Finished {
    let request = history::request(host, name, trigger).await?;
    let mut agent = host.open(request).await?;
    let result = agent.call_tool(tool, &read_arguments()?).await?;
    let spawns = agent.take_spawns().len();
    if spawns > 0 {
        note(
            name,
            "warning",
            &format!("{spawns} spawned agent(s) not started, since there is no model"),
        );
    }
    say_result(&result.map_err(Failure::new)?)?;
    Ok(ExitCode::SUCCESS)
}

pub async fn next_times(host: &AgentHost) -> Finished {
    let (now, names) = (SystemTime::now(), host.names());
    for entry in host.crontab().await? {
        let when = match (&entry.trigger, entry.next_after(now)) {
            (Trigger::Cron(expression), Some(next)) => {
                format!("{} ({expression})", humantime::format_rfc3339_seconds(next))
            }
            (Trigger::Idle(quiet), _) => format!("after {} idle minutes", quiet.as_secs() / 60),
            _ => "never".into(),
        };
        say(one_line(&format!("{}: {when}", entry.agent)))?;
        if !names.contains(&entry.agent) {
            note(&entry.agent, "warning", "there is no such agent");
        }
    }
    Ok(ExitCode::SUCCESS)
}
