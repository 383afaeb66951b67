//! Making single messages smaller, and finding again what they were.

use serde_json::{Value, json};

use crate::agents::tools::{LEFT_OUT, cut};
use crate::agents::{Message, Role, StoredMessage, ToolCall, ToolResult};

/// No result, text or call is cut to less than this.
const MIN_SHARE_BYTES: usize = 500;
/// Enough for a path or an address.
const MIN_ARGUMENT_BYTES: usize = 200;
/// More than the note that `cut` adds, so that nothing is cut twice to one size.
const NOTE_BYTES: usize = 64;
const MASK: &str = "\n[the rest of this result is masked]";

pub fn size(messages: &[Message]) -> usize {
    serde_json::to_vec(messages).map_or(0, |text| text.len())
}

/// The size to which the larger of `sizes` must be cut, for all to fit `most_bytes`.
fn share_of(mut most_bytes: usize, mut sizes: Vec<usize>) -> usize {
    sizes.sort_unstable();
    for (at, size) in sizes.iter().enumerate() {
        let share = most_bytes / (sizes.len() - at);
        if *size > share {
            return share;
        }
        most_bytes -= size;
    }
    usize::MAX
}

fn cut_text(text: &mut String, most_bytes: usize) {
    if text.len().saturating_sub(NOTE_BYTES) > most_bytes {
        *text = cut(text, most_bytes);
    }
}

/// The arguments stay an object, since servers parse them.
fn cut_input(input: &mut Value, most_bytes: usize) {
    if let Some(fields) = input.as_object_mut() {
        let sizes = fields.values().map(|value| value.to_string().len());
        let share = share_of(most_bytes, sizes.collect()).max(MIN_ARGUMENT_BYTES);
        for value in fields.values_mut() {
            match value {
                Value::String(text) => cut_text(text, share),
                other if other.to_string().len() > share => {
                    *other = cut(&other.to_string(), share).into();
                }
                _ => {}
            }
        }
    }
    // Very many small arguments, or text that is not JSON. Escapes alone stay below this.
    let text = input.to_string();
    if text.len() / 4 > most_bytes {
        *input = json!({ "arguments": cut(&text, most_bytes) });
    }
}

/// Leaves only the start of each result and of each long argument.
pub fn mask(messages: &mut [Message], preview_characters: usize) {
    for message in messages {
        for result in &mut message.tool_results {
            let end = result.content.char_indices().nth(preview_characters);
            if let Some((end, _)) = end.filter(|(end, _)| end + MASK.len() < result.content.len()) {
                result.content.replace_range(end.., MASK);
            }
        }
        for call in &mut message.tool_calls {
            cut_input(&mut call.input, preview_characters.max(MIN_SHARE_BYTES));
        }
    }
}

/// Cuts the largest results, arguments and texts of the model to fit `most_bytes`, but no prompt.
pub fn cut_to_fit(messages: &mut [Message], most_bytes: usize) {
    let (mut texts, mut inputs) = (Vec::new(), Vec::new());
    for message in messages {
        texts.extend((message.role == Role::Assistant).then_some(&mut message.content));
        texts.extend(
            message
                .tool_results
                .iter_mut()
                .map(|result| &mut result.content),
        );
        inputs.extend(message.tool_calls.iter_mut().map(|call| &mut call.input));
    }
    let sizes = texts.iter().map(|text| text.len());
    let sizes = sizes.chain(inputs.iter().map(|input| input.to_string().len()));
    let share = share_of(most_bytes, sizes.collect()).max(MIN_SHARE_BYTES);
    texts.into_iter().for_each(|text| cut_text(text, share));
    inputs.into_iter().for_each(|input| cut_input(input, share));
}

/// Whether `sent` is `whole`, or what was left of it.
fn comes_from(sent: &str, whole: &str) -> bool {
    let has_note = sent.ends_with(MASK) || sent.ends_with(LEFT_OUT);
    let start = sent.rsplit_once("\n[").filter(|_| has_note);
    sent == whole || start.is_some_and(|(start, _)| whole.starts_with(start))
}

fn is_form_of(sent: &Message, whole: &Message) -> bool {
    let is_result = |(sent, whole): (&ToolResult, &ToolResult)| {
        sent.tool_use_id == whole.tool_use_id && comes_from(&sent.content, &whole.content)
    };
    let is_call = |(sent, whole): (&ToolCall, &ToolCall)| {
        (&sent.id, &sent.name) == (&whole.id, &whole.name)
            && (sent.input == whole.input || sent.input.to_string().contains(LEFT_OUT))
    };
    let shape = |of: &Message| (of.role, of.tool_calls.len(), of.tool_results.len());
    shape(sent) == shape(whole)
        && comes_from(&sent.content, &whole.content)
        && sent
            .tool_results
            .iter()
            .zip(&whole.tool_results)
            .all(is_result)
        && sent.tool_calls.iter().zip(&whole.tool_calls).all(is_call)
}

/// Each message as it is stored, if it is. Ids can repeat, so they are paired in order from the end.
pub fn originals<'a>(messages: &'a [Message], mut stored: &'a [StoredMessage]) -> Vec<&'a Message> {
    let mut found = Vec::from_iter(messages);
    for sent in found.iter_mut().rev() {
        if let Some(at) = stored
            .iter()
            .rposition(|whole| is_form_of(sent, &whole.message))
        {
            *sent = &stored[at].message;
            stored = &stored[..at];
        }
    }
    found
}
