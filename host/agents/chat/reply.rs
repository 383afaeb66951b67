//! The JSON of a chat completion.

use std::collections::HashSet;

use serde::Deserialize;
use serde_json::{Map, Value};

use super::Echo;
use crate::HostResult;
use crate::agents::message::empty_object;
use crate::agents::model::CutOff;
use crate::agents::{ModelReply, ToolCall};

/// Servers' words for a reply that is whole.
const WHOLE: [&str; 13] = [
    "",
    "complete",
    "completed",
    "end",
    "end_turn",
    "eos",
    "eos_token",
    "function_call",
    "stop",
    "stop_sequence",
    "tool_call",
    "tool_calls",
    "tool_use",
];

#[derive(Deserialize)]
struct Completion {
    choices: Vec<Choice>,
    usage: Option<TokenCounts>,
}

#[derive(Deserialize)]
struct TokenCounts {
    prompt_tokens: Option<u64>,
}

#[derive(Deserialize)]
struct Choice {
    message: Answer,
    finish_reason: Option<String>,
}

impl Choice {
    /// An unfinished answer must not pass for the model's last word, nor half a call be run.
    fn into_whole_answer(self) -> HostResult<Answer> {
        let parts = match &self.message.content {
            Some(Content::Parts(parts)) => parts.as_slice(),
            _ => &[],
        };
        let mut refusals = parts
            .iter()
            .filter_map(|part| part["refusal"].as_str())
            .chain(self.message.refusal.as_deref());
        if let Some(refusal) = refusals.find(|text| !text.trim().is_empty()) {
            return Err(format!("the model refused: {refusal}").into());
        }
        match self
            .finish_reason
            .unwrap_or_default()
            .to_lowercase()
            .as_str()
        {
            reason if WHOLE.contains(&reason) => Ok(self.message),
            "length" | "model_length" | "max_tokens" => {
                Err(CutOff(text_of(self.message.content)).into())
            }
            "content_filter" => Err("the server's content filter stopped the reply".into()),
            reason => Err(format!(
                "the server did not finish the reply: its finish_reason is `{reason}`"
            )
            .into()),
        }
    }
}

#[derive(Deserialize)]
struct Answer {
    content: Option<Content>,
    refusal: Option<String>,
    tool_calls: Option<Vec<Call>>,
    #[serde(flatten)]
    rest: Map<String, Value>,
}

#[derive(Deserialize)]
#[serde(untagged)]
enum Content {
    Text(String),
    Parts(Vec<Value>),
}

#[derive(Deserialize)]
struct Call {
    id: Option<String>,
    function: Function,
    #[serde(flatten)]
    rest: Map<String, Value>,
}

#[derive(Deserialize)]
struct Function {
    name: String,
    #[serde(default)]
    arguments: Value,
}

fn text_of(content: Option<Content>) -> String {
    match content {
        Some(Content::Text(text)) => text,
        Some(Content::Parts(parts)) => parts
            .iter()
            .filter_map(|part| part["text"].as_str())
            .collect(),
        None => String::new(),
    }
}

pub(super) fn read(body: &[u8], model: &str, context_window: u64) -> HostResult<ModelReply> {
    let Completion { choices, usage } = serde_json::from_slice(body).map_err(|cause| {
        let body = String::from_utf8_lossy(body);
        format!("the response is not a chat completion ({cause}): {body}")
    })?;
    let answer = choices
        .into_iter()
        .next()
        .ok_or("the response has no choices")?
        .into_whole_answer()?;
    let text = text_of(answer.content);
    let mut ids = HashSet::new();
    let calls = answer
        .tool_calls
        .into_iter()
        .flatten()
        .map(|Call { id, function, rest }| {
            let id = id.filter(|id| !id.is_empty() && ids.insert(id.clone()));
            let id = id.unwrap_or_else(|| uuid::Uuid::now_v7().simple().to_string().split_off(23));
            let mut call = ToolCall::new(id, function.name, arguments(function.arguments));
            call.model_data = Echo::of(model, rest).to_data();
            call
        });
    let input_tokens = usage
        .and_then(|usage| usage.prompt_tokens)
        .unwrap_or_default();
    let mut reply = ModelReply::new(text, calls.collect());
    let echo = Some(Echo::of(model, answer.rest)).filter(|echo| !echo.is_empty());
    reply.message.model_data = echo.and_then(|echo| echo.to_data());
    Ok(reply.with_tokens(input_tokens, context_window))
}

/// Text that is not JSON stays text, and the loop tells the model so.
fn arguments(given: Value) -> Value {
    match given {
        Value::Null => empty_object(),
        Value::String(text) if text.trim().is_empty() => empty_object(),
        Value::String(text) => serde_json::from_str(&text).unwrap_or(Value::String(text)),
        parsed => parsed,
    }
}
