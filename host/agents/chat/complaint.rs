//! What a server says when it fails, whatever its status.

use reqwest::StatusCode;
use serde_json::Value;

/// Few servers have a code for it, so their words count too.
const TOO_LONG: [&str; 15] = [
    "context_length_exceeded",
    "exceed_context_size",
    "context length",
    "context limit",
    "context size",
    "context window",
    "input is too long",
    "input token count",
    "`inputs` tokens",
    "maximum model length",
    "maximum prompt length",
    "model token limit",
    "prompt is too long",
    "prompt exceeds max length",
    "reduce the length of the messages",
];

pub(super) struct Complaint {
    pub message: String,
    /// The status that the body gives. A server that fails after sending 200 has no other way.
    pub status: Option<StatusCode>,
    /// It comes as a 429, but waiting does not help.
    pub is_out_of_quota: bool,
    pub is_too_long: bool,
}

impl Complaint {
    /// The error in a body whose status was a success, if it has one.
    pub fn within(body: &Value) -> Option<Self> {
        let errors = [
            &body["error"],
            &body["choices"][0]["error"],
            &body[0]["error"],
        ];
        let has_words = |error: &Value| words(error).is_some_and(|text| !text.trim().is_empty());
        let is_real = |error: &&Value| has_words(error) || status(error).is_some();
        errors.into_iter().find(is_real).map(Self::of)
    }

    /// The body of an error response.
    pub fn read(body: &[u8]) -> Self {
        let parsed: Value = serde_json::from_slice(body).unwrap_or_default();
        Self::within(&parsed).unwrap_or_else(|| Self::of(&String::from_utf8_lossy(body).into()))
    }

    fn of(error: &Value) -> Self {
        let mut message = words(error).unwrap_or("no message").to_owned();
        // A router puts the words of the provider behind it here.
        if !error["metadata"].is_null() {
            message += &format!(" (metadata: {})", error["metadata"]);
        }
        let all = error.to_string().to_lowercase();
        Self {
            message,
            status: status(error),
            is_out_of_quota: error["code"] == "insufficient_quota",
            is_too_long: TOO_LONG.iter().any(|phrase| all.contains(phrase)),
        }
    }
}

fn words(error: &Value) -> Option<&str> {
    error["message"].as_str().or(error.as_str())
}

fn status(error: &Value) -> Option<StatusCode> {
    ["code", "status"].into_iter().find_map(|field| {
        let status: StatusCode = error[field].to_string().trim_matches('"').parse().ok()?;
        (status.is_client_error() || status.is_server_error()).then_some(status)
    })
}
