//! The text that a string literal stands for.

/// Longer than any path, name or URL that the host would take.
pub const MAX_BYTES: usize = 16 * 1024;

/// `None` for one that is very long, or that spells characters by their numbers.
pub fn text_of(literal: &str) -> Option<String> {
    if literal.len() > MAX_BYTES {
        return None;
    }
    if let Some(after_bracket) = literal.strip_prefix('[') {
        let fence = after_bracket.find('[')? + 2;
        let body = literal.get(fence..literal.len().checked_sub(fence)?)?;
        return Some(body.strip_prefix('\n').unwrap_or(body).into());
    }
    let mut characters = literal.get(1..literal.len().checked_sub(1)?)?.chars();
    let mut text = String::new();
    while let Some(character) = characters.next() {
        if character != '\\' {
            text.push(character);
            continue;
        }
        match characters.next()? {
            'n' => text.push('\n'),
            't' => text.push('\t'),
            'z' => characters = characters.as_str().trim_ascii_start().chars(),
            itself @ ('\\' | '"' | '\'' | '\n') => text.push(itself),
            _ => return None,
        }
    }
    Some(text)
}
