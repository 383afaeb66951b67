//! The built-in tools that ship with the product.

mod files;
mod front_matter;
mod gated;
mod html;
mod knowledge;
mod notes;
mod shell;
mod todo;
mod web;
pub(super) mod web_cache;

use serde_json::{Value, json};

pub(super) use self::files::{FileEdit, FileList, FileRead, FileWrite};
pub(super) use self::gated::Gated;
pub(super) use self::knowledge::KnowledgeSearch;
pub(super) use self::notes::NoteWrite;
pub(super) use self::shell::Shell;
pub(super) use self::todo::Todo;
pub(super) use self::web::{WebFetch, WebSearch};
use super::ToolSpec;

/// More than this would not fit a model's context.
const MAX_RESULT_BYTES: usize = 1 << 20;
/// How a text ends that has been [`cut`].
pub(super) const LEFT_OUT: &str = " more bytes are left out]";

/// The present name of a tool that older agents know by another.
pub(super) fn renamed(older_name: &str) -> Option<&'static str> {
    match older_name {
        "run_shell_command" => Some("shell"),
        "read_file" => Some("file_read"),
        "write_file" => Some("file_write"),
        _ => None,
    }
}

fn spec(name: &str, description: &str, properties: Value, required: &[&str]) -> ToolSpec {
    let schema = json!({ "type": "object", "properties": properties, "required": required });
    ToolSpec::new(name, description, schema)
}

fn typed_as(kind: &str, description: &str) -> Value {
    json!({ "type": kind, "description": description })
}

fn strings(description: &str) -> Value {
    json!({ "type": "array", "items": { "type": "string" }, "description": description })
}

/// The start of `text`, with a note of how much is left out.
pub(super) fn cut(text: &str, most_bytes: usize) -> String {
    let end = text.floor_char_boundary(most_bytes);
    match text.len() - end {
        0 => text.into(),
        rest => format!("{}\n[{rest}{LEFT_OUT}", &text[..end]),
    }
}

/// A file name made of a title's words.
fn slug(title: &str) -> String {
    const MOST_BYTES: usize = 120;
    let lower = title.to_lowercase();
    let words = lower.split(|character: char| !character.is_alphanumeric());
    let mut slug = Vec::from_iter(words.filter(|word| !word.is_empty())).join("_");
    slug.truncate(slug.floor_char_boundary(MOST_BYTES));
    slug
}

/// Tells apart two texts that have one [`slug`].
fn distinct_slug(text: &str) -> String {
    use sha2::Digest;
    let digest = sha2::Sha256::digest(text);
    format!("{}_{}", slug(text), hex::encode(&digest[..4]))
}
