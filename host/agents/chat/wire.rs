//! The JSON of the chat-completions API.

use std::collections::HashSet;

use serde::Deserialize;
use serde_json::{Value, json};

use crate::agents::message::empty_object;
use crate::agents::{Message, ModelReply, ModelRequest, ToolCall};

pub(super) fn request(model: &str, request: ModelRequest<'_>) -> Value {
    let mut body =
        json!({ "model": model, "messages": messages(request.system_prompt, request.messages) });
    // An empty list of tools is refused.
    if !request.tools.is_empty() {
        body["tools"] = request
            .tools
            .iter()
            .map(|tool| json!({ "type": "function", "function": tool }))
            .collect();
    }
    if let Some(effort) = &request.config.reasoning_effort {
        body["reasoning_effort"] = effort.as_str().into();
    }
    body
}

/// The API wants each call answered at once, and no answer without a call. A hook that trims the
/// history can break either rule.
fn messages(system_prompt: &str, history: &[Message]) -> Vec<Value> {
    let answer =
        |id: &str, content: &str| json!({ "role": "tool", "tool_call_id": id, "content": content });
    let unanswered = |id: &str| answer(id, "Error: the result is no longer available");
    let mut sent = vec![json!({ "role": "system", "content": system_prompt })];
    let mut open: Vec<&str> = Vec::new();
    for message in history {
        let (mut waiting, mut strays): (HashSet<_>, _) =
            (open.iter().copied().collect(), Vec::new());
        for result in &message.tool_results {
            match waiting.remove(result.tool_use_id.as_str()) {
                true => sent.push(answer(&result.tool_use_id, &result.content)),
                false => strays.push(json!({ "role": "user", "content": result.content })),
            }
        }
        sent.extend(
            open.drain(..)
                .filter(|id| waiting.contains(id))
                .map(unanswered),
        );
        sent.extend(strays);
        if !message.tool_calls.is_empty() {
            let calls: Vec<_> = message.tool_calls.iter().map(call).collect();
            let content = Some(&message.content).filter(|text| !text.is_empty());
            sent.push(json!({ "role": "assistant", "content": content, "tool_calls": calls }));
            open.extend(message.tool_calls.iter().map(|call| call.id.as_str()));
        } else if !message.content.is_empty() {
            sent.push(json!({ "role": message.role, "content": message.content }));
        }
    }
    sent.extend(open.into_iter().map(unanswered));
    sent
}

fn call(call: &ToolCall) -> Value {
    // Some servers parse the history's arguments, and fail on those that their model malformed.
    let arguments = if call.input.is_object() {
        call.input.to_string()
    } else {
        "{}".into()
    };
    json!({ "id": call.id, "type": "function", "function": { "name": call.name, "arguments": arguments } })
}

#[derive(Deserialize)]
struct Completion {
    choices: Vec<Choice>,
    usage: Option<TokenCounts>,
    #[serde(default)]
    error: Value,
}

#[derive(Deserialize)]
struct TokenCounts {
    prompt_tokens: Option<u64>,
}

#[derive(Deserialize)]
struct Choice {
    message: Answer,
    finish_reason: Option<String>,
    #[serde(default)]
    error: Value,
}

/// A server that fails after sending its status can only say so in the body.
fn no_failure(error: &Value) -> Result<(), String> {
    match error["message"].as_str().or(error.as_str()) {
        Some(message) if !message.trim().is_empty() => {
            Err(format!("the server failed during the reply: {message}"))
        }
        _ => Ok(()),
    }
}

impl Choice {
    /// An unfinished answer must not pass for the model's last word, nor half a call be run.
    fn into_whole_answer(self) -> Result<Answer, String> {
        let parts = match &self.message.content {
            Some(Content::Parts(parts)) => parts.as_slice(),
            _ => &[],
        };
        let mut refusals = parts
            .iter()
            .filter_map(|part| part["refusal"].as_str())
            .chain(self.message.refusal.as_deref());
        if let Some(refusal) = refusals.find(|text| !text.trim().is_empty()) {
            return Err(format!("the model refused: {refusal}"));
        }
        no_failure(&self.error)?;
        // Servers have many words for success, so an unknown reason counts as one.
        match self
            .finish_reason
            .map(|reason| reason.to_lowercase())
            .as_deref()
        {
            Some(reason @ ("error" | "abort" | "cancelled" | "insufficient_system_resource")) => {
                Err(format!(
                    "the server did not finish the reply: its finish_reason is `{reason}`"
                ))
            }
            Some("length" | "model_length" | "max_tokens") => {
                Err("the reply was cut off at the server's token limit".into())
            }
            Some("content_filter") => Err("the server's content filter stopped the reply".into()),
            _ => Ok(self.message),
        }
    }
}

#[derive(Deserialize)]
struct Answer {
    content: Option<Content>,
    refusal: Option<String>,
    tool_calls: Option<Vec<Call>>,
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
}

#[derive(Deserialize)]
struct Function {
    name: String,
    #[serde(default)]
    arguments: Value,
}

pub(super) fn reply(body: &[u8], context_window: u64) -> Result<ModelReply, String> {
    let Completion {
        choices,
        usage,
        error,
    } = serde_json::from_slice(body).map_err(|cause| {
        format!(
            "the response is not a chat completion ({cause}): {}",
            Complaint::read(body).message
        )
    })?;
    no_failure(&error)?;
    let answer = choices
        .into_iter()
        .next()
        .ok_or("the response has no choices")?
        .into_whole_answer()?;
    let text = match answer.content {
        Some(Content::Text(text)) => text,
        Some(Content::Parts(parts)) => parts
            .iter()
            .filter_map(|part| part["text"].as_str())
            .collect(),
        None => String::new(),
    };
    let mut ids = HashSet::new();
    let calls = answer
        .tool_calls
        .into_iter()
        .flatten()
        .map(|Call { id, function }| {
            let id = id.filter(|id| !id.is_empty() && ids.insert(id.clone()));
            let id = id.unwrap_or_else(|| format!("call_{}", uuid::Uuid::now_v7().simple()));
            ToolCall::new(id, function.name, arguments(function.arguments))
        });
    let input_tokens = usage
        .and_then(|usage| usage.prompt_tokens)
        .unwrap_or_default();
    Ok(ModelReply::new(text, calls.collect()).with_tokens(input_tokens, context_window))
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

/// The body of an error response.
pub(super) struct Complaint {
    pub message: String,
    /// It comes as a 429, but waiting does not help.
    pub is_out_of_quota: bool,
}

impl Complaint {
    pub fn read(body: &[u8]) -> Self {
        let parsed: Value = serde_json::from_slice(body).unwrap_or_default();
        let message = parsed["error"]["message"]
            .as_str()
            .or(parsed["error"].as_str());
        Self {
            message: message.map_or_else(|| String::from_utf8_lossy(body).into(), str::to_owned),
            is_out_of_quota: parsed["error"]["code"] == "insufficient_quota",
        }
    }
}
