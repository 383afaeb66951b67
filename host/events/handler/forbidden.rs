//! Finding the names that a handler's source may not use.
//!
//! This gives an early and clear refusal. It is not what keeps a script in: none of them exists.

const FORBIDDEN: [&str; 5] = ["os.execute", "io.popen", "require", "dofile", "loadfile"];

/// The first forbidden name that is used as a variable.
pub fn find(source: &str) -> Option<&'static str> {
    let (mut tokens, mut previous) = (tokens(source), "");
    while let Some(token) = tokens.next() {
        let before = std::mem::replace(&mut previous, token);
        let mut after = tokens.clone();
        let found = FORBIDDEN
            .into_iter()
            .find(|name| match name.split_once('.') {
                Some((table, field)) => {
                    token == table
                        && matches!(after.next(), Some("." | ":"))
                        && after.next() == Some(field)
                }
                // Before `=` it is a table's key or is being set, and between `::` it is a label.
                None => {
                    token == *name
                        && !matches!((before, after.next()), (_, Some("=")) | ("::", Some("::")))
                }
            });
        if found.is_some() && !matches!(before, "." | ":" | "goto") {
            return found;
        }
    }
    None
}

/// Names, strings and punctuation, without the space and comments between them.
fn tokens(mut rest: &str) -> impl Iterator<Item = &str> + Clone {
    std::iter::from_fn(move || {
        rest = rest.trim_start();
        while let Some(comment) = rest.strip_prefix("--") {
            let line = || comment.find(['\n', '\r']).unwrap_or(comment.len());
            rest = comment[long_bracket(comment).unwrap_or_else(line)..].trim_start();
        }
        let length = match rest.chars().next()? {
            '"' | '\'' => quoted(rest),
            first if is_in_name(first) => rest.find(|c| !is_in_name(c)).unwrap_or(rest.len()),
            first => ["...", "..", "::", "=="]
                .into_iter()
                .find(|symbol| rest.starts_with(symbol))
                .map(str::len)
                .or_else(|| long_bracket(rest))
                .unwrap_or(first.len_utf8()),
        };
        let token;
        (token, rest) = rest.split_at(length);
        Some(token)
    })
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
