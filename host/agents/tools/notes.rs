//! `note_write`, and the front matter of notes.

use std::path::Path;

use serde::Deserialize;
use serde_json::{Map, Value, json};

use super::{Gated, distinct_slug, slug, spec, strings, typed_as};
use crate::HostResult;
use crate::agents::message::{optional_list, typed};
use crate::agents::{RunContext, Tool, ToolSpec, async_trait};

const DEFAULT_TRUST: u8 = 5;
const MAX_FOLDERS: usize = 8;

/// A Markdown text in its parts.
pub(super) struct Document<'a> {
    /// The `airsstack` module that reads `front`.
    format: &'static str,
    front: &'a str,
    pub body: &'a str,
}

impl<'a> Document<'a> {
    pub fn split(text: &'a str) -> Self {
        let fenced = |(fence, format): (&str, &'static str)| {
            let mut lines = text.split_inclusive('\n');
            let start = lines.next().filter(|line| line.trim_end() == fence)?.len();
            let mut end = start;
            for line in lines {
                if line.trim_end() == fence {
                    let (front, body) = (&text[start..end], &text[end + line.len()..]);
                    return Some(Self {
                        format,
                        front,
                        body,
                    });
                }
                end += line.len();
            }
            None
        };
        let fences = [("---", "yaml"), ("+++", "toml")];
        fences.into_iter().find_map(fenced).unwrap_or(Self {
            format: "yaml",
            front: "",
            body: text,
        })
    }

    pub async fn fields(&self, gated: &mut Gated<'_>) -> HostResult<Map<String, Value>> {
        if self.front.trim().is_empty() {
            return Ok(Map::new());
        }
        let json: String = gated.call("decode", (self.format, self.front)).await?;
        Ok(serde_json::from_str::<Option<_>>(&json)?.unwrap_or_default())
    }
}

pub struct NoteWrite;

#[derive(Deserialize)]
#[serde(rename_all = "snake_case")]
enum Action {
    Create,
    Update,
}

#[derive(Deserialize)]
struct Note {
    action: Action,
    title: String,
    body: String,
    #[serde(default, deserialize_with = "optional_list")]
    tags: Option<Vec<String>>,
    #[serde(default, deserialize_with = "optional_list")]
    sources: Option<Vec<String>>,
    trust: Option<u8>,
    archetype: Option<String>,
    parent: Option<String>,
}

impl Note {
    /// Its file names, with no extension. The second is for when another title has the first.
    fn names(&self) -> [String; 2] {
        [slug(&self.title), distinct_slug(&self.title.to_lowercase())]
    }

    fn folder(&self) -> String {
        let tag = self.tags.iter().flatten().next().map_or("", String::as_str);
        let is_plain = |c: char| c.is_alphanumeric() || "-_".contains(c);
        let folders = tag.split('/').map(|part| match part.chars().all(is_plain) {
            true => part.to_lowercase(),
            false => slug(part),
        });
        let folders = folders.filter(|name| !name.is_empty()).take(MAX_FOLDERS);
        folders.fold("notes".into(), |path, name| format!("{path}/{name}"))
    }

    /// The path and front matter of the note that has this title.
    async fn find(
        &self,
        gated: &mut Gated<'_>,
    ) -> HostResult<Option<(String, Map<String, Value>)>> {
        let names = self.names().map(|name| slug(&name));
        for path in gated.markdown_below("notes").await? {
            let stem = Path::new(&path).file_stem().unwrap_or_default();
            if !names.contains(&slug(&stem.to_string_lossy())) {
                continue;
            }
            let text = gated.try_read(&path).await?;
            let text = text.ok_or_else(|| format!("cannot read `{path}`"))?;
            let fields = Document::split(&text).fields(gated).await;
            let fields =
                fields.map_err(|cause| format!("the front matter of `{path}`: {cause}"))?;
            let title = fields.get("title").and_then(Value::as_str);
            if title.is_none_or(|title| title.to_lowercase() == self.title.to_lowercase()) {
                return Ok(Some((path, fields)));
            }
        }
        Ok(None)
    }

    /// The file's text. Of `fields`, those that the call leaves out are kept.
    async fn text(
        &self,
        gated: &mut Gated<'_>,
        mut fields: Map<String, Value>,
    ) -> HostResult<String> {
        let given = [
            ("title", json!(self.title)),
            ("tags", json!(self.tags)),
            ("sources", json!(self.sources)),
            ("trust", json!(self.trust)),
            ("archetype", json!(self.archetype)),
            ("parent", json!(self.parent)),
        ];
        let given = given.into_iter().filter(|(_, value)| !value.is_null());
        fields.extend(given.map(|(name, value)| (name.into(), value)));
        fields.entry("trust").or_insert(DEFAULT_TRUST.into());
        let fields = Value::Object(fields).to_string();
        let front: String = gated.call("to_yaml", (fields,)).await?;
        let (front, body) = (front.trim_end(), self.body.trim_end());
        Ok(format!("---\n{front}\n---\n\n{body}\n"))
    }
}

#[async_trait]
impl Tool for NoteWrite {
    fn spec(&self) -> ToolSpec {
        spec(
            "note_write",
            "Save a Markdown note under notes/, where knowledge_search finds it.",
            json!({
                "action": { "type": "string", "enum": ["create", "update"] },
                "title": typed_as("string", "Short, since it names the file. An update finds the note by it."),
                "body": typed_as("string", "The whole text. An update replaces the old one."),
                "tags": strings("The first one, such as cooking/bread, is a new note's folder."),
                "sources": strings("The addresses of the pages that it draws on."),
                "trust": typed_as("integer", "How reliable it is, from 1 to 10. Default: 5."),
                "archetype": typed_as("string", "The kind of note, such as entity, analysis or source."),
                "parent": typed_as("string", "The title of the note that it belongs under."),
            }),
            &["action", "title", "body"],
        )
    }

    async fn call(&self, run: &RunContext, args: Value) -> HostResult<String> {
        let mut note: Note = typed(args)?;
        note.title = Vec::from_iter(note.title.split_whitespace()).join(" ");
        if slug(&note.title).is_empty() {
            return Err("`title` needs a letter or a digit".into());
        }
        if note.trust.is_some_and(|trust| !(1..=10).contains(&trust)) {
            return Err("`trust` must be from 1 to 10".into());
        }
        let mut gated = Gated::open(run).await?;
        let (title, found) = (&note.title, note.find(&mut gated).await?);
        match (&note.action, found) {
            (Action::Create, Some((path, _))) => {
                Err(format!("`{title}` is already at {path}; use the action `update`").into())
            }
            (Action::Update, None) => {
                Err(format!("there is no note `{title}`; use the action `create`").into())
            }
            (Action::Update, Some((path, fields))) => {
                let text = note.text(&mut gated, fields).await?;
                gated.replace(&path, &text).await?;
                Ok(format!("Updated {path}."))
            }
            (Action::Create, None) => {
                let text = note.text(&mut gated, Map::new()).await?;
                for name in note.names() {
                    let path = format!("{}/{name}.md", note.folder());
                    let file = gated.path(&path);
                    if gated.call::<bool>("create", (file, &text)).await? {
                        return Ok(format!("Created {path}."));
                    }
                }
                Err(format!("other files have the names for `{title}`").into())
            }
        }
    }
}
