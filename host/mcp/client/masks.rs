//! Keeping a server's credentials out of what it says.

use serde_json::Value;

use crate::plumbing::echo;

/// Shorter values, such as `1` or `debug`, turn up in ordinary answers.
const SHORTEST_SECRET: usize = 8;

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
