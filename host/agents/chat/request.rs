//! The JSON of a chat-completions request, in a form that every chat template renders.
//!
//! Strict templates want one system message, at the start; then the user and the assistant in
//! turn; each call answered at once; and the assistant next after a tool's result.

use std::collections::{HashMap, HashSet, VecDeque};

use serde_json::{Value, json};

use super::Echo;
use crate::agents::{Message, ModelRequest, Role, ToolCall, ToolResult};

const REMINDER: &str = "<system-reminder>";
const NO_PROMPT: &str = "Begin.";
const NO_REPLY: &str = "(no reply)";
const NO_RESULT: &str = "Error: the result is no longer available";

pub(super) fn body(model: &str, request: ModelRequest<'_>) -> Value {
    let mut turns = Turns {
        model,
        sent: vec![json!({ "role": "system", "content": request.system_prompt })],
        open: Vec::new(),
        ids: HashSet::new(),
    };
    for message in request.messages {
        turns.add(message);
    }
    let mut body = json!({ "model": model, "messages": turns.finish() });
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

struct Turns<'a> {
    model: &'a str,
    sent: Vec<Value>,
    /// The calls that await a result: each one's stored id, and the id that it is sent under.
    open: Vec<(&'a str, String)>,
    ids: HashSet<String>,
}

impl<'a> Turns<'a> {
    fn last_role(&self) -> &str {
        let role = self.sent.last().and_then(|last| last["role"].as_str());
        role.unwrap_or_default()
    }

    fn extend_last(&mut self, text: &str) {
        if let Some(Value::String(content)) = self.sent.last_mut().map(|last| &mut last["content"])
        {
            content.extend(["\n\n", text]);
        }
    }

    fn add(&mut self, message: &'a Message) {
        self.answer(&message.tool_results);
        match message.role {
            _ if !message.tool_calls.is_empty() => self.assistant(message),
            _ if message.content.is_empty() => {}
            Role::Assistant => self.assistant(message),
            Role::System => self.system(&message.content),
            Role::User => self.user(&message.content),
        }
    }

    /// A hook that trims the history can leave a call with no result, or a result with no call.
    fn answer(&mut self, results: &[ToolResult]) {
        let mut places = HashMap::<_, VecDeque<_>>::new();
        for (place, result) in results.iter().enumerate() {
            let id = result.tool_use_id.as_str();
            places.entry(id).or_default().push_back(place);
        }
        let mut unsent = Vec::from_iter(results.iter().map(|result| Some(&*result.content)));
        for (stored_id, id) in self.open.drain(..) {
            let place = places.get_mut(stored_id).and_then(VecDeque::pop_front);
            let content = place.and_then(|place| unsent[place].take());
            let content = content.unwrap_or(NO_RESULT);
            self.sent
                .push(json!({ "role": "tool", "tool_call_id": id, "content": content }));
        }
        for stray in unsent.into_iter().flatten() {
            self.user(stray);
        }
    }

    fn system(&mut self, text: &str) {
        let tagged = match text.starts_with(REMINDER) {
            true => text.to_owned(),
            false => format!("{REMINDER}{text}</system-reminder>"),
        };
        match self.last_role() {
            "system" => self.extend_last(text),
            "tool" => self.extend_last(&tagged),
            _ => self.user(&tagged),
        }
    }

    fn user(&mut self, text: &str) {
        match self.last_role() {
            "user" => return self.extend_last(text),
            "tool" => self
                .sent
                .push(json!({ "role": "assistant", "content": NO_REPLY })),
            _ => {}
        }
        self.sent.push(json!({ "role": "user", "content": text }));
    }

    fn assistant(&mut self, message: &'a Message) {
        if self.last_role() == "system" {
            self.user(NO_PROMPT);
        }
        let mut sent = json!({ "role": "assistant", "content": message.content });
        if self.last_role() == "assistant"
            && let Some(mut earlier) = self.sent.pop()
        {
            let said = earlier["content"].as_str().unwrap_or_default();
            earlier["content"] = format!("{said}\n\n{}", message.content).trim_end().into();
            sent = earlier;
        }
        if sent["content"] == "" {
            sent["content"] = Value::Null;
        }
        if !message.tool_calls.is_empty() {
            let calls = message.tool_calls.iter();
            sent["tool_calls"] = calls.map(|call| self.call(call)).collect();
        }
        if let Some(echo) = Echo::for_model(self.model, message.model_data.as_deref()) {
            echo.add_to(&mut sent);
        }
        self.sent.push(sent);
    }

    fn call(&mut self, call: &'a ToolCall) -> Value {
        let echo = Echo::for_model(self.model, call.model_data.as_deref());
        // A server's own id may carry meaning for it. Any other gets the one form that Mistral takes.
        let own = echo.is_some().then(|| call.id.clone());
        let made = (self.ids.len()..).map(|number| format!("c{number:08}"));
        let mut choices = own.into_iter().chain(made);
        let id = choices.find(|id| self.ids.insert(id.clone()));
        let id = id.unwrap_or_default();
        // Some servers parse the history's arguments, and fail on those that their model malformed.
        let arguments = match call.input.is_object() {
            true => call.input.to_string(),
            false => "{}".into(),
        };
        let function = json!({ "name": call.name, "arguments": arguments });
        let mut sent = json!({ "id": id, "type": "function", "function": function });
        if let Some(echo) = echo {
            echo.add_to(&mut sent);
        }
        self.open.push((&call.id, id));
        sent
    }

    fn finish(mut self) -> Vec<Value> {
        self.answer(&[]);
        if self.last_role() == "system" {
            self.user(NO_PROMPT);
        }
        // A server that wants its reasoning back also wants the field on calls that a hook made.
        let has_reasoning = |sent: &Value| sent.get("reasoning_content").is_some();
        if self.sent.iter().any(has_reasoning) {
            for sent in &mut self.sent {
                if sent.get("tool_calls").is_some() && !has_reasoning(sent) {
                    sent["reasoning_content"] = "".into();
                }
            }
        }
        self.sent
    }
}
