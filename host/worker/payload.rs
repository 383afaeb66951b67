//! An event's payload, which reaches its handler as JSON.

use std::collections::HashSet;

use crate::{Error, Result, Value};

const MAX_SHOWN_KEY_CHARS: usize = 64;

/// Refuses, with the place, what JSON would lose or change. Keys become text.
pub(super) fn fit_for_json(mut payload: Value) -> Result<Value> {
    let Err(Unfit { reason, path }) = fit(&mut payload) else {
        return Ok(payload);
    };
    let place = match path.strip_prefix('.').unwrap_or(&path) {
        "" => String::new(),
        path => format!(" at `{path}`"),
    };
    Err(Error::Conversion(format!(
        "cannot convert the payload to JSON: {reason}{place}"
    )))
}

struct Unfit {
    reason: String,
    path: String,
}

impl Unfit {
    fn new(reason: impl Into<String>) -> Self {
        Self {
            reason: reason.into(),
            path: String::new(),
        }
    }

    fn under(mut self, step: &str) -> Self {
        self.path.insert_str(0, step);
        self
    }
}

fn fit(value: &mut Value) -> Result<(), Unfit> {
    match value {
        Value::Float(number) if !number.is_finite() => {
            return Err(Unfit::new("a number is not finite"));
        }
        Value::Bytes(bytes) => {
            let text = String::from_utf8(std::mem::take(bytes));
            *value = Value::Text(text.map_err(|_| Unfit::new("a string is not UTF-8"))?);
        }
        Value::Array(items) => {
            for (position, item) in (1_u64..).zip(items) {
                fit(item).map_err(|unfit| unfit.under(&format!("[{position}]")))?;
            }
        }
        Value::Map(entries) => {
            let mut names = HashSet::new();
            for (key, item) in entries {
                let name = name_of(key)?;
                fit(item)
                    .map_err(|unfit| unfit.under(&format!(".{name:.MAX_SHOWN_KEY_CHARS$}")))?;
                if let Some(name) = names.replace(name) {
                    return Err(Unfit::new(format!(
                        "two keys would both become `{name:.MAX_SHOWN_KEY_CHARS$}`"
                    )));
                }
            }
        }
        _ => {}
    }
    Ok(())
}

fn name_of(key: &mut Value) -> Result<String, Unfit> {
    fit(key)?;
    match key {
        Value::Text(text) => Ok(text.clone()),
        Value::Boolean(_) | Value::Integer(_) | Value::Float(_) => {
            serde_json::to_string(key).map_err(|cause| Unfit::new(cause.to_string()))
        }
        _ => Err(Unfit::new("a key must be a string, a number or a boolean")),
    }
}
