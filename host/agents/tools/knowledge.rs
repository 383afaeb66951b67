//! `knowledge_search`. The index is made for each search, so it has only what the gate lets through.

use std::path::Path;

use rusqlite::{Connection, params};
use serde::Deserialize;
use serde_json::{Value, json};

use super::front_matter::Document;
use super::{Gated, MAX_RESULT_BYTES, cut, spec, strings, typed_as};
use crate::HostResult;
use crate::agents::message::{optional_list, typed};
use crate::agents::{RunContext, Tool, ToolSpec, async_trait};
use crate::plumbing::database::{Database, Schema};

const INDEX: Schema = Schema {
    application_id: 0,
    steps: &[
        "CREATE VIRTUAL TABLE pages USING fts5(title, text, content = '', tokenize = 'porter unicode61')",
    ],
    mode: 0,
};
const DEFAULT_LIMIT: u32 = 10;
const MAX_LIMIT: u32 = 100;
const MAX_WORDS: usize = 64;
const MAX_SEARCHED_MIB: usize = 64;
/// They hold instructions, which would crowd out what is known.
const ONLY_ON_REQUEST: [&str; 2] = ["agents", "skills"];

pub struct KnowledgeSearch;

#[derive(Deserialize)]
struct Search {
    query: String,
    #[serde(default, deserialize_with = "optional_list")]
    categories: Option<Vec<String>>,
    topic: Option<String>,
    limit: Option<u32>,
    archetype: Option<String>,
}

struct Page {
    path: String,
    title: String,
    text: String,
}

fn is_markdown(name: &str) -> bool {
    name.to_lowercase().ends_with(".md") || name.ends_with(".markdown")
}

impl Search {
    fn covers(&self, folder: &str) -> bool {
        match self.categories.as_deref() {
            None | Some([]) => !ONLY_ON_REQUEST.contains(&folder),
            Some(categories) => categories.iter().any(|category| {
                // Ghost's topics are the folders of these two.
                category.eq_ignore_ascii_case(folder)
                    || (category == "topics" && ["notes", "references"].contains(&folder))
            }),
        }
    }

    async fn files(&self, gated: &mut Gated<'_>) -> HostResult<Vec<String>> {
        let mut files = Vec::new();
        for name in gated.list("").await? {
            match name.strip_suffix('/') {
                _ if name.starts_with('.') => {}
                Some(folder) if self.covers(folder) => {
                    files.extend(gated.markdown_below(folder).await?);
                }
                None if is_markdown(&name) && self.covers("") => files.push(name),
                _ => {}
            }
        }
        if let Some(topic) = self.topic.as_deref().filter(|topic| !topic.is_empty()) {
            let topic = topic.to_lowercase();
            files.retain(|path| {
                let below = path.split_once('/').map_or("", |(_, below)| below);
                Path::new(&below.to_lowercase()).starts_with(&topic)
            });
        }
        Ok(files)
    }

    /// `None` if it is of another archetype.
    async fn page(&self, gated: &mut Gated<'_>, path: String, text: &str) -> Option<Page> {
        let document = Document::split(text);
        // Broken front matter should not hide the text.
        let fields = document.fields(gated).await.unwrap_or_default();
        let field = |name: &str| fields.get(name).and_then(Value::as_str);
        let wanted = self.archetype.as_deref().filter(|kind| !kind.is_empty());
        let [wanted, found] = [wanted, field("archetype")].map(|kind| kind.map(str::to_lowercase));
        if wanted.is_some() && found != wanted {
            return None;
        }
        let title = field("title").or(document.heading());
        let title = title.unwrap_or(&path).to_owned();
        let tags = fields.get("tags").and_then(Value::as_array);
        let tags = tags.into_iter().flatten().filter_map(Value::as_str);
        let text = tags.fold(document.body.to_owned(), |text, tag| text + "\n#" + tag);
        Some(Page { path, title, text })
    }
}

/// The words as the index sees them: punctuation parts them, and a separate accent does not.
fn words_of(text: &str) -> impl Iterator<Item = &str> {
    let is_accent = |c: char| ('\u{300}'..='\u{36f}').contains(&c);
    text.split(move |c: char| !c.is_alphanumeric() && !is_accent(c))
        .filter(|word| word.contains(char::is_alphanumeric))
}

/// Any of the query's words. Each is quoted, so that none is read as an operator.
fn expression(query: &str) -> HostResult<String> {
    let words = Vec::from_iter(words_of(query));
    if !(1..=MAX_WORDS).contains(&words.len()) {
        return Err(format!("`query` must have from 1 to {MAX_WORDS} words").into());
    }
    let quote = |word: &&str| format!("\"{word}\"");
    Ok(Vec::from_iter(words.iter().map(quote)).join(" OR "))
}

/// The words around one that starts like a word of the query.
fn excerpt(text: &str, query: &str) -> String {
    const STEM_CHARACTERS: usize = 5;
    const WORDS_BEFORE: usize = 10;
    const WORDS: usize = 40;
    const MOST_BYTES: usize = 600;
    let stem = |word: &str| -> String {
        word.chars()
            .take(STEM_CHARACTERS)
            .collect::<String>()
            .to_lowercase()
    };
    let mut stems = Vec::from_iter(words_of(query).map(stem));
    // Longer words tend to be the rarer ones.
    stems.sort_by_key(|stem| std::cmp::Reverse(stem.len()));
    let words = Vec::from_iter(text.split_whitespace());
    let found = stems.iter().find_map(|wanted| {
        let is_match = |word: &&str| words_of(word).any(|part| stem(part).starts_with(wanted));
        words.iter().position(is_match)
    });
    let start = found.unwrap_or_default().saturating_sub(WORDS_BEFORE);
    let shown = words[start..words.len().min(start + WORDS)].join(" ");
    shown[..shown.floor_char_boundary(MOST_BYTES)].into()
}

/// The places in `pages` of the best matches, best first.
fn rank(
    index: &Connection,
    pages: &[Page],
    expression: &str,
    limit: u32,
) -> rusqlite::Result<Vec<u32>> {
    let mut insert = index.prepare("INSERT INTO pages (rowid, title, text) VALUES (?, ?, ?)")?;
    for (page, place) in pages.iter().zip(0u32..) {
        insert.execute(params![place, page.title, page.text])?;
    }
    let best =
        "SELECT rowid FROM pages WHERE pages MATCH ? ORDER BY bm25(pages, 5.0, 1.0), rowid LIMIT ?";
    let mut best = index.prepare(best)?;
    best.query_map(params![expression, limit], |row| row.get(0))?
        .collect()
}

#[async_trait]
impl Tool for KnowledgeSearch {
    fn spec(&self) -> ToolSpec {
        spec(
            "knowledge_search",
            "Search the workspace's Markdown files for words. The best matches come first.",
            json!({
                "query": { "type": "string" },
                "categories": strings("Top-level folders to keep to, such as notes, references or diary."),
                "topic": typed_as("string", "A folder below those to keep to, such as cooking/bread."),
                "limit": typed_as("integer", "The most results. Default: 10."),
                "archetype": typed_as("string", "Only notes of this kind."),
            }),
            &["query"],
        )
    }

    async fn call(&self, run: &RunContext, args: Value) -> HostResult<String> {
        let search: Search = typed(args)?;
        let expression = expression(&search.query)?;
        let mut gated = Gated::open(run).await?;
        let (mut pages, mut bytes, mut unread) = (Vec::new(), 0, 0);
        for path in search.files(&mut gated).await? {
            let Some(text) = gated.try_read(&path).await? else {
                unread += 1;
                continue;
            };
            bytes += text.len();
            if bytes > MAX_SEARCHED_MIB << 20 {
                return Err(format!(
                    "there is more than {MAX_SEARCHED_MIB} MiB to search; give `categories` or `topic`"
                )
                .into());
            }
            pages.extend(search.page(&mut gated, path, &text).await);
        }
        let limit = search.limit.unwrap_or(DEFAULT_LIMIT).clamp(1, MAX_LIMIT);
        let index = Database::in_memory(&INDEX)?;
        let ranked = index.write(move |index| {
            let describe = |(place, number): (u32, u32)| {
                let Page { path, title, text } = &pages[place as usize];
                let excerpt = excerpt(text, &search.query);
                format!("{number}. {title} ({path})\n   {excerpt}")
            };
            let best = rank(index, &pages, &expression, limit)?;
            HostResult::Ok(Vec::from_iter(best.into_iter().zip(1..).map(describe)))
        });
        let mut lines = ranked.await?;
        if lines.is_empty() {
            lines.push("No results.".into());
        }
        if unread > 0 {
            lines.push(format!("[files that could not be read: {unread}]"));
        }
        Ok(cut(&lines.join("\n"), MAX_RESULT_BYTES))
    }
}
