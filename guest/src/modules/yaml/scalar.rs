//! What a scalar means under YAML 1.2's core schema.

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use mlua::{Lua, Value};

use crate::values;

pub const TAGS: [&str; 7] = ["str", "int", "float", "bool", "null", "binary", "timestamp"];

/// The value of an unquoted scalar, unless it is a string.
pub fn plain(text: &str) -> Option<Value> {
    Some(match text {
        "" | "~" | "null" | "Null" | "NULL" => values::NULL,
        "true" | "True" | "TRUE" => Value::Boolean(true),
        "false" | "False" | "FALSE" => Value::Boolean(false),
        _ => integer(text)
            .map(Value::Integer)
            .or_else(|| float(text).map(Value::Number))?,
    })
}

/// The value of a scalar with one of [`TAGS`], unless it is not of that kind.
pub fn tagged(lua: &Lua, tag: &str, text: &str) -> mlua::Result<Option<Value>> {
    let string = |bytes: &[u8]| lua.create_string(bytes).map(Value::String);
    Ok(match tag {
        "int" => integer(text).map(Value::Integer),
        "float" => float(text).map(Value::Number),
        "bool" => plain(text).filter(Value::is_boolean),
        "null" => plain(text).filter(Value::is_null),
        "binary" => {
            let digits: String = text.split_ascii_whitespace().collect();
            STANDARD
                .decode(digits)
                .ok()
                .map(|bytes| string(&bytes))
                .transpose()?
        }
        _ => Some(string(text.as_bytes())?),
    })
}

fn integer(text: &str) -> Option<i64> {
    match text.split_at_checked(2) {
        Some(("0x" | "0o", digits)) if digits.starts_with(['+', '-']) => None,
        Some(("0x", digits)) => i64::from_str_radix(digits, 16).ok(),
        Some(("0o", digits)) => i64::from_str_radix(digits, 8).ok(),
        _ => text.parse().ok(),
    }
}

fn float(text: &str) -> Option<f64> {
    match text.strip_prefix(['+', '-']).unwrap_or(text) {
        ".inf" | ".Inf" | ".INF" if text.starts_with('-') => Some(f64::NEG_INFINITY),
        ".inf" | ".Inf" | ".INF" => Some(f64::INFINITY),
        _ if matches!(text, ".nan" | ".NaN" | ".NAN") => Some(f64::NAN),
        // Rust would also take the words `inf` and `nan`.
        digits if digits.starts_with(|c: char| c == '.' || c.is_ascii_digit()) => text.parse().ok(),
        _ => None,
    }
}
