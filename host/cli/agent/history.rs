//! The `agent` commands that read stored conversations.

use std::process::ExitCode;
use std::time::SystemTime;

use airsl_wasm::agents::{AgentHost, PastRun, RunRequest};
use serde_json::json;

use super::inspect::say_json;
use crate::terminal::{Failure, Finished, one_line, say};

const MAX_PROMPT_CHARACTERS: usize = 60;

fn rfc3339(time: SystemTime) -> String {
    humantime::format_rfc3339_seconds(time).to_string()
}

/// The id of the conversation that an id or an interface names.
pub async fn session_id(host: &AgentHost, given: &str) -> Result<String, Failure> {
    let store = host.conversations()?;
    let attached = store.interface_sessions().await.map_err(Failure::new)?;
    if let Some(active) = attached
        .into_iter()
        .find(|active| active.interface == given)
    {
        return Ok(active.session_id);
    }
    let session = store.session(given).await.map_err(Failure::new)?;
    session.map(|session| session.id).ok_or_else(|| {
        Failure::new(format!(
            "there is no conversation `{given}`; `agent runs` lists them"
        ))
    })
}

pub async fn request(
    host: &AgentHost,
    agent: &str,
    trigger: Option<&str>,
) -> Result<RunRequest, Failure> {
    let request = RunRequest::new(agent);
    Ok(match trigger {
        Some(given) => request.with_trigger(session_id(host, given).await?),
        None => request,
    })
}

/// Without the cause of a failure.
fn short_outcome(run: &PastRun) -> &str {
    let outcome = run.outcome.as_deref().unwrap_or("-");
    outcome.split_once(':').map_or(outcome, |(word, _)| word)
}

pub async fn runs(host: &AgentHost, agent: Option<&str>, most: usize, as_json: bool) -> Finished {
    let runs = host.runs(agent, most).await?;
    let widest = |column: fn(&PastRun) -> &str| {
        let widths = runs.iter().map(|run| column(run).chars().count());
        widths.max().unwrap_or_default()
    };
    let (name_width, outcome_width) = (widest(|run| &run.session.agent), widest(short_outcome));
    for run in runs {
        let time = run.last_active.map(rfc3339);
        if as_json {
            let mut line = json!(run.session);
            line["messages"] = run.messages.into();
            line["last_active"] = time.into();
            line["outcome"] = run.outcome.into();
            say_json(&line.to_string())?;
            continue;
        }
        let prompt = run.session.args.get("prompt").map_or("", String::as_str);
        let line = format!(
            "{}  {:20}  {:name_width$}  {:outcome_width$}  {prompt:.MAX_PROMPT_CHARACTERS$}",
            run.session.id,
            time.as_deref().unwrap_or("-"),
            run.session.agent,
            short_outcome(&run),
        );
        say(one_line(line.trim_end()))?;
    }
    Ok(ExitCode::SUCCESS)
}

pub async fn transcript(host: &AgentHost, session: &str, as_json: bool) -> Finished {
    let id = session_id(host, session).await?;
    let messages = host.conversations()?.messages(&id).await;
    for stored in messages.map_err(Failure::new)? {
        let (message, time) = (&stored.message, rfc3339(stored.created_at));
        if as_json {
            let mut line = json!(message);
            line["created_at"] = time.into();
            say_json(&line.to_string())?;
            continue;
        }
        // Later lines are indented, so that none can pass for a message of its own.
        let show = |label: &str, text: &str| {
            say(format!(
                "{time} {label}: {}",
                text.trim_end().replace('\n', "\n    ")
            ))
        };
        for result in &message.tool_results {
            show("result", &result.content)?;
        }
        if !message.content.is_empty() {
            show(
                json!(message.role).as_str().unwrap_or_default(),
                &message.content,
            )?;
        }
        for call in &message.tool_calls {
            show("call", &format!("{} {}", call.name, call.input))?;
        }
    }
    Ok(ExitCode::SUCCESS)
}
