//! Telling the separator from the first lines of a text.

/// The earlier of two that are as common wins.
pub const USUAL_SEPARATORS: [u8; 3] = *b",;\t";
const SAMPLED_LINES: usize = 20;

/// The one that parts every line alike. If none does, the one that the first line has most of.
pub fn separator(text: &[u8]) -> Result<u8, String> {
    let lines = counts_by_line(text);
    let first = lines.first().copied().unwrap_or_default();
    let is_even = |&at: &usize| first[at] > 0 && lines.iter().all(|line| line[at] == first[at]);
    let even = Vec::from_iter((0..first.len()).filter(is_even));
    let commonest = (0..first.len()).rev().max_by_key(|&at| first[at]);
    match even[..] {
        [] => Ok(USUAL_SEPARATORS[commonest.unwrap_or(0)]),
        [only] => Ok(USUAL_SEPARATORS[only]),
        [one, other, ..] => Err(format!(
            "the separator could be `{}` or `{}`; give `separator`",
            USUAL_SEPARATORS[one].escape_ascii(),
            USUAL_SEPARATORS[other].escape_ascii()
        )),
    }
}

/// How many of each separator the first lines have, outside quotes. Blank rows are left out.
fn counts_by_line(text: &[u8]) -> Vec<[usize; 3]> {
    let (mut lines, mut counts) = (Vec::new(), [0; 3]);
    let (mut quoted, mut has_text) = (false, false);
    for &byte in text.iter().chain(b"\n") {
        match (
            byte,
            USUAL_SEPARATORS.iter().position(|&usual| usual == byte),
        ) {
            (b'"', _) => (quoted, has_text) = (!quoted, true),
            _ if quoted => {}
            (_, Some(at)) => counts[at] += 1,
            (b'\r' | b'\n', _) => {
                lines.extend(has_text.then_some(counts));
                (counts, has_text) = ([0; 3], false);
                if lines.len() == SAMPLED_LINES {
                    break;
                }
            }
            _ => has_text |= byte != b' ',
        }
    }
    lines
}
