//! Ids, capability names, topics and patterns.

use std::str::FromStr;

use super::error::invalid;
use super::{Error, Result};

const MAX_ID_BYTES: usize = 128;
const MAX_NAME_BYTES: usize = 1024;

fn refusal(what: &str, text: &str, rule: &str) -> Error {
    let shown = &text[..text.floor_char_boundary(200)];
    invalid(format!("invalid {what} {shown:?}: {rule}"))
}

fn is_made_of(text: &str, punctuation: &str) -> bool {
    let allowed = |c: char| c.is_ascii_alphanumeric() || punctuation.contains(c);
    !text.is_empty() && text.chars().all(allowed)
}

pub(super) fn check_id(what: &str, id: &str) -> Result<()> {
    if id.len() <= MAX_ID_BYTES && is_made_of(id, "._-:") {
        return Ok(());
    }
    let rule = "use 1 to 128 ASCII letters, digits, `.`, `_`, `-` and `:`";
    Err(refusal(&format!("{what} id"), id, rule))
}

pub(super) fn check_capability(name: &str) -> Result<()> {
    if name.len() <= MAX_NAME_BYTES && name.split('.').all(|part| is_made_of(part, "_-")) {
        return Ok(());
    }
    let rule = "join parts of ASCII letters, digits, `_` and `-` with dots, in 1,024 bytes at most";
    Err(refusal("capability name", name, rule))
}

fn check_path(what: &str, path: &str) -> Result<()> {
    let rule = if !path.starts_with('/') {
        "it must start with `/`"
    } else if path.len() > MAX_NAME_BYTES {
        "it is longer than 1,024 bytes"
    } else if segments(path).any(str::is_empty) {
        "it has an empty segment or a trailing slash"
    } else if path.contains(char::is_whitespace) {
        "it holds whitespace"
    } else {
        return Ok(());
    };
    Err(refusal(what, path, rule))
}

fn segments(path: &str) -> impl Iterator<Item = &str> {
    path.split('/').skip(1)
}

pub(super) fn check_topic(topic: &str) -> Result<()> {
    check_path("topic", topic)?;
    if topic.contains('*') {
        return Err(refusal("topic", topic, "only a pattern may hold `*`"));
    }
    Ok(())
}

/// A topic whose segments may be `*` (any one) or, in last place, `**` (the rest, or nothing).
///
/// ```
/// let pattern: airsl_wasm::events::Pattern = "/orders/**".parse()?;
/// assert!(pattern.matches("/orders") && pattern.matches("/orders/eu/created"));
/// # Ok::<(), airsl_wasm::events::Error>(())
/// ```
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Pattern(String);

impl FromStr for Pattern {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        check_path("pattern", text)?;
        let fixed = text.strip_suffix("/**").unwrap_or(text);
        if segments(fixed).any(|segment| segment != "*" && segment.contains('*')) {
            let rule = "`*` must be a whole segment, and `**` the whole of the last one";
            return Err(refusal("pattern", text, rule));
        }
        Ok(Self(text.into()))
    }
}

impl Pattern {
    /// Whether it covers `topic`.
    pub fn matches(&self, topic: &str) -> bool {
        let mut given = segments(topic);
        for wanted in segments(&self.0) {
            match (wanted, given.next()) {
                ("**", _) => return true,
                (_, Some(segment)) if wanted == "*" || wanted == segment => {}
                _ => return false,
            }
        }
        given.next().is_none()
    }
}
