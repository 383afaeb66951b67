//! Keeping a server's credentials out of what it says.

use serde_json::Value;
use url::Url;

use crate::plumbing::echo;

/// Shorter values, such as `1` or `debug`, turn up in ordinary answers.
const SHORTEST_SECRET: usize = 8;

/// A setting with one of these in its name is taken for a credential.
const TELLING_WORDS: [&str; 9] = [
    "auth",
    "cookie",
    "credential",
    "key",
    "pass",
    "pwd",
    "secret",
    "signature",
    "token",
];

/// The credentials in one setting. Masking every value would spoil answers that hold `production`.
pub fn secrets_in(name: &str, value: &str) -> Vec<String> {
    let is_telling = |name: &str| {
        let name = name.to_ascii_lowercase();
        TELLING_WORDS.iter().any(|word| name.contains(word)) || name.ends_with("_pat")
    };
    let mut secrets = Vec::new();
    if is_telling(name) {
        // The part after `Bearer` may come back by itself.
        let token = value.rsplit_once(' ').map(|(_, token)| token);
        secrets.extend(token.into_iter().chain([value]).map(String::from));
    }
    if let Ok(url) = Url::parse(value) {
        let password = percent_encoding::percent_decode_str(url.password().unwrap_or_default());
        secrets.push(password.decode_utf8_lossy().into());
        let fields = url.query_pairs().filter(|(name, _)| is_telling(name));
        secrets.extend(fields.map(|(_, value)| value.into()));
    }
    secrets
}

pub struct Masks(Vec<String>);

impl Masks {
    pub fn new(values: Vec<String>) -> Self {
        let trimmed = values.iter().map(|value| value.trim().to_owned());
        let mut secrets: Vec<_> = trimmed
            .filter(|value| value.len() >= SHORTEST_SECRET)
            .collect();
        secrets.sort();
        secrets.dedup();
        Self(secrets)
    }

    pub fn text(&self, text: String) -> String {
        if self.0.is_empty() {
            return text;
        }
        let (mut masked, mut rest) = (String::with_capacity(text.len()), text.as_str());
        while let Some(first) = rest.chars().next() {
            let lengths = self.0.iter();
            let lengths = lengths.filter_map(|secret| echo::length(secret, rest.as_bytes()));
            match lengths.max().and_then(|length| rest.get(length..)) {
                Some(after) => {
                    masked += "[secret]";
                    rest = after;
                }
                None => {
                    masked.push(first);
                    rest = &rest[first.len_utf8()..];
                }
            }
        }
        masked
    }

    pub fn value(&self, value: Value) -> Value {
        match value {
            _ if self.0.is_empty() => value,
            Value::String(text) => self.text(text).into(),
            Value::Number(number) if self.0.contains(&number.to_string()) => "[secret]".into(),
            Value::Array(items) => items.into_iter().map(|item| self.value(item)).collect(),
            Value::Object(fields) => fields
                .into_iter()
                .map(|(key, item)| (self.text(key), self.value(item)))
                .collect(),
            other => other,
        }
    }
}
