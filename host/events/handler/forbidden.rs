//! Finding the names that a handler's source may not use.
//!
//! This gives an early and clear refusal. It is not what keeps a script in: none of them exists.

const FORBIDDEN: [&str; 5] = ["os.execute", "io.popen", "require", "dofile", "loadfile"];

/// The first forbidden name outside comments and strings.
pub fn find(source: &str) -> Option<&'static str> {
    // The dotted name so far, and whether the last token was one of its dots.
    let (mut path, mut after_dot) = (String::new(), false);
    let mut rest = source;
    while let Some(first) = rest.chars().next() {
        let length = if first.is_whitespace() {
            first.len_utf8()
        } else if let Some(comment) = rest.strip_prefix("--") {
            let line = || comment.find(['\n', '\r']).unwrap_or(comment.len());
            2 + long_bracket(comment).unwrap_or_else(line)
        } else if is_in_name(first) {
            let length = rest.find(|c| !is_in_name(c)).unwrap_or(rest.len());
            if !std::mem::take(&mut after_dot) {
                path.clear();
            }
            path.push_str(&rest[..length]);
            if let Some(found) = FORBIDDEN.into_iter().find(|name| *name == path) {
                return Some(found);
            }
            length
        } else if rest.starts_with("..") || rest.starts_with("::") {
            after_dot = false;
            2
        } else if first == '.' || first == ':' {
            path.push('.');
            after_dot = true;
            1
        } else {
            path.clear();
            after_dot = false;
            match first {
                '"' | '\'' => quoted(rest),
                _ => long_bracket(rest).unwrap_or(first.len_utf8()),
            }
        };
        rest = &rest[length..];
    }
    None
}

fn is_in_name(character: char) -> bool {
    character.is_ascii_alphanumeric() || character == '_'
}

/// The length of the `[==[ … ]==]` that `text` starts with, if it does.
fn long_bracket(text: &str) -> Option<usize> {
    let inner = text.strip_prefix('[')?;
    let level = inner.len() - inner.trim_start_matches('=').len();
    let body = inner[level..].strip_prefix('[')?;
    let closing = format!("]{}]", &inner[..level]);
    let end = body.find(&closing);
    Some(end.map_or(text.len(), |end| end + 2 * closing.len()))
}

/// The length of the quoted string that `text` starts with.
fn quoted(text: &str) -> usize {
    let (bytes, mut index) = (text.as_bytes(), 1);
    while let Some(&byte) = bytes.get(index) {
        if byte == bytes[0] {
            return index + 1;
        }
        index += if byte == b'\\' { 2 } else { 1 };
    }
    text.len()
}
