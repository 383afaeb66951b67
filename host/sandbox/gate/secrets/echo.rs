//! Recognising a value that a server has written back. Encoders differ in what they escape.

/// Takes one escaped character off the front of the text.
type Escape = fn(char, &[u8]) -> Option<&[u8]>;

/// Each is tried by itself, because the value's own `%` or `\` may look like an escape.
const SPELLINGS: [&[Escape]; 4] = [&[], &[in_json], &[in_url], &[in_json, in_url]];

/// How many bytes at the start of `text` spell `value`, in any letter case.
pub(crate) fn length(value: &str, text: &[u8]) -> Option<usize> {
    let (first, wanted) = (text.first()?, value.as_bytes().first()?);
    if !first.eq_ignore_ascii_case(wanted) && !b"%\\".contains(first) {
        return None;
    }
    let spelt_with = |escapes: &[Escape]| {
        let rest = value.chars().try_fold(text, |text, character| {
            let escaped = escapes.iter().find_map(|escape| escape(character, text));
            escaped.or_else(|| plain(character, text))
        })?;
        Some(text.len() - rest.len())
    };
    SPELLINGS.into_iter().filter_map(spelt_with).max()
}

/// Host and header names lose their letter case on the way.
fn plain(character: char, text: &[u8]) -> Option<&[u8]> {
    let (start, rest) = text.split_at_checked(character.len_utf8())?;
    start
        .eq_ignore_ascii_case(character.encode_utf8(&mut [0; 4]).as_bytes())
        .then_some(rest)
}

fn in_json(character: char, text: &[u8]) -> Option<&[u8]> {
    match (character, text) {
        ('"' | '\\' | '/', [b'\\', next, rest @ ..]) if char::from(*next) == character => {
            Some(rest)
        }
        ('\t', [b'\\', b't', rest @ ..]) => Some(rest),
        _ => character
            .encode_utf16(&mut [0; 2])
            .iter()
            .try_fold(text, |text, unit| {
                in_hex(unit.to_be_bytes(), text.strip_prefix(b"\\u")?)
            }),
    }
}

fn in_url(character: char, text: &[u8]) -> Option<&[u8]> {
    match (character, text) {
        (' ', [b'+', rest @ ..]) => Some(rest),
        _ => character
            .encode_utf8(&mut [0; 4])
            .bytes()
            .try_fold(text, |text, byte| in_hex([byte], text.strip_prefix(b"%")?)),
    }
}

fn in_hex<const N: usize>(bytes: [u8; N], text: &[u8]) -> Option<&[u8]> {
    let ((digits, rest), mut decoded) = (text.split_at_checked(2 * N)?, [0; N]);
    hex::decode_to_slice(digits, &mut decoded).ok()?;
    (decoded == bytes).then_some(rest)
}

#[cfg(test)]
mod tests {
    use super::length;

    #[test]
    fn a_value_is_found_however_much_of_it_is_escaped() {
        for (value, echo) in [
            ("a/b+c=", "A/B+C="),
            ("a/b+c=", r"a\/b+c\u003d"),
            ("a/b+c=", "a/b%2bc%3D"),
            ("a/b+c=", r"a\/b%2Bc%3D"),
            ("=a b", "%3Da+b"),
            ("é😀", r"\u00e9\ud83d\ude00"),
            ("é", "%C3%A9"),
            ("%25/", "%25/"),
            ("%25/", r"%25\/"),
            (r"a\", r"a\\"),
        ] {
            let text = format!("{echo}, and more");
            assert_eq!(length(value, text.as_bytes()), Some(echo.len()), "{echo}");
        }
        for other in ["", "a/", "a%2", r"a\u002", "a%2Eb", r"a\u002eb"] {
            assert_eq!(length("a/b", other.as_bytes()), None, "{other}");
        }
    }
}
