//! `note_write`.

use std::path::Path;

use serde::Deserialize;
use serde_json::{Value, json};

use super::front_matter::Document;
use super::{Gated, distinct_slug, slug, spec, strings, typed_as};
use crate::HostResult;
use crate::agents::message::{optional_list, typed};
use crate::agents::{RunContext, Tool, ToolSpec, async_trait};

const DEFAULT_TRUST: u8 = 5;
const MAX_FOLDERS: usize = 8;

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

    /// Whether a file is this note, and not one whose title gives the same file name.
    fn is_in(&self, stem: &str, document: &Document<'_>, title: Option<&Value>) -> bool {
        let is_title = |text: &str| one_line(text).to_lowercase() == self.title.to_lowercase();
        match (title, document.heading()) {
            (Some(Value::String(title)), _) => is_title(title),
            // A file that is named after its heading is the note of that heading.
            (_, Some(heading)) if slug(heading) == slug(stem) => is_title(heading),
            (_, heading) => heading.is_some_and(is_title) || is_title(stem),
        }
    }

    /// The path and text of the note that has this title.
    async fn find(&self, gated: &mut Gated<'_>) -> HostResult<Option<(String, String)>> {
        let names = self.names().map(|name| slug(&name));
        for path in gated.markdown_below("notes").await? {
            let stem = Path::new(&path).file_stem().unwrap_or_default();
            let stem = stem.to_string_lossy().into_owned();
            if !names.contains(&slug(&stem)) {
                continue;
            }
            let text = gated.try_read(&path).await?;
            let text = text.ok_or_else(|| format!("cannot read `{path}`"))?;
            let document = Document::split(&text);
            let fields = document.fields(gated).await;
            let fields =
                fields.map_err(|cause| format!("the front matter of `{path}`: {cause}"))?;
            if self.is_in(&stem, &document, fields.get("title")) {
                return Ok(Some((path, text)));
            }
        }
        Ok(None)
    }

    /// The file's new text. It keeps the fields of `old` that the call leaves out.
    async fn text(&self, gated: &mut Gated<'_>, old: &str) -> HostResult<String> {
        let given = [
            ("title", json!(self.title)),
            ("tags", json!(self.tags)),
            ("sources", json!(self.sources)),
            ("trust", json!(self.trust)),
            ("archetype", json!(self.archetype)),
            ("parent", json!(self.parent)),
        ];
        let given = given.into_iter().filter(|(_, value)| !value.is_null());
        let front = Document::split(old)
            .front_with(gated, given.collect())
            .await?;
        Ok(format!("{front}\n{}\n", self.body.trim_end()))
    }
}

fn one_line(text: &str) -> String {
    Vec::from_iter(text.split_whitespace()).join(" ")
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
        note.title = one_line(&note.title);
        if matches!(note.action, Action::Create) {
            note.trust.get_or_insert(DEFAULT_TRUST);
        }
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
            (Action::Update, Some((path, old))) => {
                let text = note.text(&mut gated, &old).await?;
                gated.replace(&path, &text).await?;
                Ok(format!("Updated {path}."))
            }
            (Action::Create, None) => {
                let text = note.text(&mut gated, "").await?;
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
