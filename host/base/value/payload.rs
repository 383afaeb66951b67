//! An event's payload, which travels as JSON and so has only text for keys.

use serde::Serialize;

use super::read::Budget;
use super::{Value, encode, shared_spelling};
use crate::base::{Error, Result};

pub(crate) fn encode_payload(payload: &impl Serialize) -> Result<Vec<u8>> {
    let refusal = |cause| Error::Conversion(format!("cannot convert the payload: {cause}"));
    let text = serde_json::to_vec(payload).map_err(|cause| refusal(cause.to_string()))?;
    // Looking at the keys takes a second conversion, which few payloads need.
    if may_have_other_keys(&text)
        && let Ok(packed) = encode(payload)
        && let Ok(value) = Budget::new(None).message_pack(&packed)
        && let Some(path) = shared_key(&value)
    {
        let path = path.trim_start_matches('.');
        return Err(refusal(format!("two keys would both become `{path}`")));
    }
    Ok(text)
}

/// Whether a key is spelt as a number or a boolean would be.
fn may_have_other_keys(json: &[u8]) -> bool {
    let mut before: &[u8] = &[];
    json.split(|&byte| byte == b'"').any(|after| {
        let key = std::mem::replace(&mut before, after);
        after.starts_with(b":") && matches!(key, [b'-' | b'0'..=b'9', ..] | b"true" | b"false")
    })
}

/// The path to a key that a map has both as text and as another type.
fn shared_key(value: &Value) -> Option<String> {
    match value {
        Value::Array(items) => (1_u64..).zip(items).find_map(|(position, item)| {
            shared_key(item).map(|path| format!("[{position}]{path}"))
        }),
        Value::Map(entries) => shared_spelling(entries)
            .map(|key| format!(".{key}"))
            .or_else(|| {
                entries.iter().find_map(|(key, item)| {
                    let path = shared_key(item)?;
                    let key = serde_json::to_string(key).unwrap_or_default();
                    Some(format!(".{}{path}", key.trim_matches('"')))
                })
            }),
        _ => None,
    }
}
