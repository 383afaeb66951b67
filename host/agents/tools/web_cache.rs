//! The pages that `web_fetch` has kept, and sorting them into references and waste.

use std::collections::{HashMap, HashSet};

use serde::Serialize;
use url::Url;

use super::{Gated, distinct_slug, slug};
use crate::HostResult;
use crate::agents::{Role, RunContext};

const HEADER: &str = "---\nurl: ";

#[derive(Default, Serialize)]
pub struct Curated {
    moved: usize,
    deleted: usize,
    /// Citations of the moved pages by notes.
    edges: usize,
}

fn folder(session_id: &str) -> HostResult<String> {
    match session_id.is_empty() || session_id.contains('/') || session_id.starts_with('.') {
        true => Err(format!("`{session_id}` is not the id of a conversation").into()),
        false => Ok(format!(".cache/{session_id}")),
    }
}

/// The same for all the usual spellings of one page's address.
fn identity(url: &Url) -> String {
    let path = url.path().trim_end_matches('/');
    let (site, query) = (url.authority(), url.query().unwrap_or_default());
    format!("{}{path}?{query}", site.trim_start_matches("www."))
}

/// The pages that a text links to. Punctuation at an address's end may or may not belong to it.
fn cited_in(text: &str) -> HashSet<String> {
    const MOST_PUNCTUATION: usize = 4;
    let mut cited = HashSet::new();
    for word in text.split(|c: char| c.is_whitespace() || "\"<>[]\\`|".contains(c)) {
        let Some(start) = word.find("https://").or_else(|| word.find("http://")) else {
            continue;
        };
        let spellings = std::iter::successors(Some(&word[start..]), |address| {
            address.strip_suffix(|c: char| ".,;:!?)'*_".contains(c))
        });
        let addresses = spellings.take(MOST_PUNCTUATION + 1).flat_map(Url::parse);
        cited.extend(addresses.map(|url| identity(&url)));
    }
    cited
}

/// Gives the path of the page's file.
pub(super) async fn keep(
    gated: &mut Gated<'_>,
    session_id: &str,
    url: &Url,
    text: &str,
) -> HostResult<String> {
    let name = distinct_slug(&identity(url));
    let path = format!("{}/{name}.md", folder(session_id)?);
    let page = format!("{HEADER}{url}\n---\n\n{text}");
    gated.write(&path, &page).await?;
    Ok(path)
}

async fn citations_by_notes(gated: &mut Gated<'_>) -> HostResult<HashMap<String, usize>> {
    let mut counts = HashMap::new();
    for path in gated.markdown_below("notes").await? {
        for page in cited_in(&gated.try_read(&path).await?.unwrap_or_default()) {
            *counts.entry(page).or_default() += 1;
        }
    }
    Ok(counts)
}

/// Moves a conversation's pages to `references/` if its last answer or a note cites them, and
/// deletes the others.
pub async fn curate(run: &RunContext, session_id: &str, done: &mut Curated) -> HostResult<()> {
    let mut gated = Gated::open(run).await?;
    let files = gated.markdown_below(&folder(session_id)?).await?;
    if files.is_empty() {
        return Ok(());
    }
    let messages = run.host.conversations()?.messages(session_id).await?;
    let mut said = messages.iter().map(|stored| &stored.message);
    let answer = said.rfind(|said| said.role == Role::Assistant && !said.content.is_empty());
    let by_answer = cited_in(answer.map_or("", |answer| &answer.content));
    let by_notes = citations_by_notes(&mut gated).await?;
    for path in files {
        let text = gated.try_read(&path).await?.unwrap_or_default();
        let address = text
            .strip_prefix(HEADER)
            .and_then(|rest| rest.lines().next());
        // A file that is not a fetched page is not ours to delete.
        let Some(url) = address.and_then(|address| Url::parse(address).ok()) else {
            continue;
        };
        let (page, file) = (identity(&url), gated.path(&path));
        let edges = by_notes.get(&page).copied().unwrap_or_default();
        if edges > 0 || by_answer.contains(&page) {
            let site = slug(url.host_str().unwrap_or_default());
            let target = gated.path(&format!("references/{site}/{}.md", distinct_slug(&page)));
            gated.call::<()>("move", (file, target)).await?;
            done.moved += 1;
            done.edges += edges;
        } else {
            gated.call::<()>("airsstack.fs.remove", (file,)).await?;
            done.deleted += 1;
        }
    }
    Ok(())
}
