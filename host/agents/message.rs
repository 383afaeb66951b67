//! The parts of a conversation.

use serde::de::{DeserializeOwned, Error};
use serde::{Deserialize, Deserializer, Serialize};
use serde_json::Value;

use super::tools::cut;

/// Who speaks.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum Role {
    /// The model.
    Assistant,
    /// A hook, or a notification.
    System,
    /// The user, and tool results. Any unknown role is read as this one.
    #[default]
    #[serde(other)]
    User,
}

/// One entry of a conversation.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, expecting = "a table with `role` and `content`")]
#[non_exhaustive]
pub struct Message {
    /// Who speaks.
    pub role: Role,
    /// The text, which may be empty.
    pub content: String,
    /// What the assistant asks to have run.
    #[serde(deserialize_with = "list", skip_serializing_if = "Vec::is_empty")]
    pub tool_calls: Vec<ToolCall>,
    /// The answers to the previous message's calls.
    #[serde(deserialize_with = "list", skip_serializing_if = "Vec::is_empty")]
    pub tool_results: Vec<ToolResult>,
    /// What the [`Model`](super::Model) that made it needs back, in a form of that model's own.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub model_data: Option<String>,
}

impl Message {
    /// A message of text alone.
    pub fn new(role: Role, content: impl Into<String>) -> Self {
        Self {
            role,
            content: content.into(),
            ..Self::default()
        }
    }

    /// A paragraph for its text and one for each call. Results are left out.
    pub(super) fn as_text(&self, most_input_bytes: usize) -> Vec<String> {
        let role = match self.role {
            Role::Assistant => "assistant",
            Role::System => "system",
            Role::User => "user",
        };
        let said = (!self.content.is_empty()).then(|| format!("[{role}] {}", self.content));
        let calls = self.tool_calls.iter().map(|call| {
            let input = cut(&call.input.to_string(), most_input_bytes);
            format!("[tool call] {} {input}", call.name)
        });
        said.into_iter().chain(calls).collect()
    }

    pub(super) fn results(tool_results: Vec<ToolResult>) -> Self {
        Self {
            tool_results,
            ..Self::default()
        }
    }
}

/// A request to run a tool.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct ToolCall {
    /// What its result will refer to.
    pub id: String,
    /// The tool.
    pub name: String,
    /// The arguments. Anything but an object is answered with a failed result.
    #[serde(default = "empty_object")]
    pub input: Value,
    /// What the [`Model`](super::Model) that made it needs back, in a form of that model's own.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub model_data: Option<String>,
}

impl ToolCall {
    /// A call with these fields.
    pub fn new(id: impl Into<String>, name: impl Into<String>, input: Value) -> Self {
        Self {
            id: id.into(),
            name: name.into(),
            input,
            model_data: None,
        }
    }

    /// The result of this call, from a tool's text or from why it failed.
    pub fn answered(&self, result: Result<String, String>) -> ToolResult {
        ToolResult {
            tool_use_id: self.id.clone(),
            is_error: result.is_err(),
            content: result.unwrap_or_else(|cause| format!("Error: {cause}")),
        }
    }
}

/// What a tool gave.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct ToolResult {
    /// The [`id`](ToolCall::id) of the call.
    pub tool_use_id: String,
    /// The text, which starts with `Error: ` if the tool failed.
    pub content: String,
    /// Whether it failed.
    #[serde(default)]
    pub is_error: bool,
}

impl ToolResult {
    /// A result with these fields. See also [`ToolCall::answered`].
    pub fn new(tool_use_id: impl Into<String>, content: impl Into<String>, is_error: bool) -> Self {
        Self {
            tool_use_id: tool_use_id.into(),
            content: content.into(),
            is_error,
        }
    }
}

/// Makes a float of each integer that is too large for Lua, as `json.decode` does.
pub(super) fn fit_for_lua(mut value: Value) -> Value {
    let mut waiting = vec![&mut value];
    while let Some(item) = waiting.pop() {
        match item {
            Value::Array(items) => waiting.extend(items),
            Value::Object(fields) => waiting.extend(fields.values_mut()),
            number if number.is_u64() && !number.is_i64() => *number = number.as_f64().into(),
            _ => {}
        }
    }
    value
}

pub(super) fn nests_deeper_than(levels: usize, value: &Value) -> bool {
    let is_too_deep = |item| nests_deeper_than(levels - 1, item);
    match value {
        Value::Array(items) => levels == 0 || items.iter().any(is_too_deep),
        Value::Object(fields) => levels == 0 || fields.values().any(is_too_deep),
        _ => false,
    }
}

pub(super) fn empty_object() -> Value {
    Value::Object(serde_json::Map::new())
}

pub(super) fn is_empty_object(value: &Value) -> bool {
    value.as_object().is_some_and(serde_json::Map::is_empty)
}

/// A list from Lua, where an empty one cannot be told from an empty object.
pub(super) fn list<'de, D: Deserializer<'de>, T: DeserializeOwned>(
    input: D,
) -> Result<Vec<T>, D::Error> {
    match Value::deserialize(input)? {
        empty if is_empty_object(&empty) => Ok(Vec::new()),
        other => typed(other).map_err(D::Error::custom),
    }
}

/// A [`list`] that a model may also give as `null`.
pub(super) fn optional_list<'de, D: Deserializer<'de>, T: DeserializeOwned>(
    input: D,
) -> Result<Option<Vec<T>>, D::Error> {
    let given = Option::<Value>::deserialize(input)?;
    given.map(list).transpose().map_err(D::Error::custom)
}

/// The error names the field at fault.
pub(super) fn typed<T: DeserializeOwned>(value: Value) -> Result<T, String> {
    serde_path_to_error::deserialize(value).map_err(|cause| cause.to_string())
}
