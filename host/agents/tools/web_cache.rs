//! The pages that `web_fetch` has kept, and sorting them into references and waste.

use percent_encoding::percent_decode_str;
use serde::Serialize;
use url::{Position, Url};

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

/// A text without the escapes and the letter case in which two spellings of an address may differ.
fn plain(text: &str) -> String {
    let text = percent_decode_str(text).decode_utf8_lossy().to_lowercase();
    let same = [("\\", ""), ("&amp;", "&"), (":443/", "/"), (":80/", "/")];
    same.iter()
        .fold(text, |text, (from, to)| text.replace(from, to))
}

/// A fetched page, and what cites it.
struct Page {
    path: String,
    url: Url,
    /// Its site and path, with the site's name in ASCII and in its own script.
    spellings: Vec<String>,
    query: String,
    notes: usize,
}

impl Page {
    fn new(path: String, url: Url) -> Self {
        let host = url
            .host_str()
            .unwrap_or_default()
            .trim_start_matches("www.");
        let rest = url[Position::AfterHost..Position::AfterPath].trim_end_matches('/');
        let hosts = [host.to_owned(), url::quirks::domain_to_unicode(host)];
        let hosts = hosts.iter().filter(|host| !host.is_empty());
        let mut spellings = Vec::from_iter(hosts.map(|host| plain(&format!("{host}{rest}"))));
        spellings.dedup();
        let query = plain(url.query().unwrap_or_default());
        Self {
            path,
            url,
            spellings,
            query,
            notes: 0,
        }
    }

    /// Whether a [`plain`] text may cite it. Nothing marks where an address ends in prose, so a
    /// mention counts unless it clearly goes on to name another page.
    fn is_cited_in(&self, text: &str) -> bool {
        const MOST_QUERY_BYTES: usize = 2048;
        let goes_on = |rest: &str| rest.starts_with(|c: char| c.is_ascii_alphanumeric());
        let may_end_at = |rest: &str| {
            let rest = rest.strip_prefix('/').unwrap_or(rest);
            match rest.strip_prefix('?').filter(|query| goes_on(query)) {
                Some(query) => {
                    let query = &query[..query.floor_char_boundary(MOST_QUERY_BYTES)];
                    self.query.split('&').any(|field| query.contains(field))
                }
                None => !goes_on(rest),
            }
        };
        self.spellings.iter().any(|spelling| {
            let mut mentions = text.match_indices(spelling.as_str());
            mentions.any(|(at, found)| may_end_at(&text[at + found.len()..]))
        })
    }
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

async fn fetched_pages(gated: &mut Gated<'_>, session_id: &str) -> HostResult<Vec<Page>> {
    let mut pages = Vec::new();
    for path in gated.markdown_below(&folder(session_id)?).await? {
        let text = gated.try_read(&path).await?.unwrap_or_default();
        let address = text
            .strip_prefix(HEADER)
            .and_then(|rest| rest.lines().next());
        // A file that is not a fetched page is not ours to delete.
        let url = address.and_then(|address| Url::parse(address).ok());
        pages.extend(url.map(|url| Page::new(path, url)));
    }
    Ok(pages)
}

/// Says whether every note could be read.
async fn count_citing_notes(gated: &mut Gated<'_>, pages: &mut [Page]) -> HostResult<bool> {
    let mut has_read_all = true;
    for path in gated.markdown_below("notes").await? {
        let text = gated.try_read(&path).await?;
        has_read_all &= text.is_some();
        let text = plain(&text.unwrap_or_default());
        for page in pages.iter_mut() {
            page.notes += usize::from(page.is_cited_in(&text));
        }
    }
    Ok(has_read_all)
}

/// Moves a conversation's pages to `references/` if its last answer or a note cites them, and
/// deletes the others, unless a note that cannot be read may cite them.
pub async fn curate(run: &RunContext, session_id: &str, done: &mut Curated) -> HostResult<()> {
    let mut gated = Gated::open(run).await?;
    let mut pages = fetched_pages(&mut gated, session_id).await?;
    if pages.is_empty() {
        return Ok(());
    }
    let messages = run.host.conversations()?.messages(session_id).await?;
    let mut said = messages.iter().map(|stored| &stored.message);
    let answer = said.rfind(|said| said.role == Role::Assistant && !said.content.is_empty());
    let answer = plain(answer.map_or("", |answer| &answer.content));
    let has_read_all = count_citing_notes(&mut gated, &mut pages).await?;
    for page in pages {
        let file = gated.path(&page.path);
        if page.notes > 0 || page.is_cited_in(&answer) {
            let site = slug(page.url.host_str().unwrap_or_default());
            let name = distinct_slug(&identity(&page.url));
            let target = gated.path(&format!("references/{site}/{name}.md"));
            gated.call::<()>("move", (file, target)).await?;
            done.moved += 1;
            done.edges += page.notes;
        } else if has_read_all {
            gated.call::<()>("airsstack.fs.remove", (file,)).await?;
            done.deleted += 1;
        }
    }
    Ok(())
}
