//! `web_fetch` and `web_search`.

use encoding_rs::{Encoding, UTF_8};
use serde::Deserialize;
use serde_bytes::ByteBuf;
use serde_json::{Value, json};
use url::Url;

use super::{Gated, cut, html, spec, typed_as, web_cache};
use crate::HostResult;
use crate::agents::message::typed;
use crate::agents::{RunContext, Tool, ToolSpec, async_trait};

const MAX_PAGE_BYTES: usize = 4 << 20;
/// About 25,000 tokens.
const MAX_SHOWN_BYTES: usize = 100_000;
const MAX_REDIRECTS: usize = 10;
const DEFAULT_RESULTS: usize = 5;
const MAX_RESULTS: usize = 50;
const MAX_SNIPPET_BYTES: usize = 1000;
/// Ghost passes these to a browser.
const BROWSER_OPTIONS: [&str; 3] = ["css_selector", "scan_full_page", "wait_for"];

#[derive(Deserialize)]
struct Response {
    status: u16,
    content_type: Option<String>,
    location: Option<String>,
    body: ByteBuf,
}

impl Response {
    /// Also gives the address that answered. Redirects are followed here, since only that tells it.
    async fn get(gated: &mut Gated<'_>, url: &Url, accept: &str) -> HostResult<(Self, Url)> {
        let mut url = url.clone();
        for _ in 0..=MAX_REDIRECTS {
            let response: Self = gated.call("get", (url.as_str(), accept)).await?;
            if let (301..=303 | 307 | 308, Some(next)) = (response.status, &response.location) {
                let next = url.join(next);
                url = next.map_err(|cause| format!("a redirect is not to a URL: {cause}"))?;
            } else if response.body.len() > MAX_PAGE_BYTES {
                return Err(format!("the response is larger than {MAX_PAGE_BYTES} bytes").into());
            } else {
                return Ok((response, url));
            }
        }
        Err(format!("there are more than {MAX_REDIRECTS} redirects").into())
    }

    fn is_success(&self) -> bool {
        (200..300).contains(&self.status)
    }

    async fn into_text(self, address: Url) -> HostResult<String> {
        let header = self.content_type.unwrap_or("text/plain".into());
        let header = header.to_ascii_lowercase();
        let mut parts = header.split(';').map(str::trim);
        let kind = parts.next().unwrap_or_default();
        let encoding = parts
            .find_map(|part| part.strip_prefix("charset="))
            .and_then(|label| Encoding::for_label(label.trim_matches('"').as_bytes()));
        let is_text = kind.starts_with("text/")
            || ["json", "xml", "yaml", "javascript"]
                .iter()
                .any(|end| kind.ends_with(end));
        if !is_text {
            return Err(format!("the page is {kind}, which is not text").into());
        }
        let text = encoding.unwrap_or(UTF_8).decode(&self.body).0.into_owned();
        match kind.contains("html") {
            true => html::to_text(text, address).await,
            false => Ok(text),
        }
    }
}

pub struct WebFetch;

#[derive(Deserialize)]
struct Fetch {
    url: String,
}

#[async_trait]
impl Tool for WebFetch {
    fn spec(&self) -> ToolSpec {
        spec(
            "web_fetch",
            "Get a web page as text. The page's scripts are not run.",
            json!({ "url": { "type": "string" } }),
            &["url"],
        )
    }

    async fn call(&self, run: &RunContext, args: Value) -> HostResult<String> {
        let is_given = |option: &&str| !matches!(args[option], Value::Null | Value::Bool(false));
        let ignored = Vec::from_iter(BROWSER_OPTIONS.into_iter().filter(is_given));
        let Fetch { url } = typed(args)?;
        let url = Url::parse(&url).map_err(|cause| format!("`url` is not a URL: {cause}"))?;
        let mut gated = Gated::open(run).await?;
        let (response, address) =
            Response::get(&mut gated, &url, "text/html, text/*, */*;q=0.5").await?;
        if !response.is_success() {
            return Err(format!("the server answered with status {}", response.status).into());
        }
        let text = response.into_text(address).await?;
        let mut shown = cut(&text, MAX_SHOWN_BYTES);
        // Without a write grant the page is simply not kept.
        let kept = web_cache::keep(&mut gated, &run.session.id, &url, &text).await;
        if let (Ok(path), true) = (kept, text.len() > MAX_SHOWN_BYTES) {
            shown += &format!("\n[the whole page is in {path}]");
        }
        if !ignored.is_empty() {
            shown += &format!(
                "\n[not applied, for want of a browser: {}]",
                ignored.join(", ")
            );
        }
        Ok(shown)
    }
}

/// Asks an endpoint that answers as SearXNG does.
pub struct WebSearch(pub Url);

#[derive(Deserialize)]
struct Search {
    query: String,
    max_results: Option<usize>,
}

#[derive(Deserialize)]
struct Found {
    results: Vec<Hit>,
    #[serde(default)]
    unresponsive_engines: Vec<Value>,
}

#[derive(Deserialize)]
struct Hit {
    url: Option<String>,
    title: Option<String>,
    content: Option<String>,
}

impl Hit {
    fn lines(self) -> String {
        let line = |text: String| {
            let words = Vec::from_iter(text.split_whitespace()).join(" ");
            words[..words.floor_char_boundary(MAX_SNIPPET_BYTES)].to_owned()
        };
        let parts = [self.title, self.url, self.content].into_iter().flatten();
        Vec::from_iter(parts.map(line)).join("\n   ")
    }
}

#[async_trait]
impl Tool for WebSearch {
    fn spec(&self) -> ToolSpec {
        spec(
            "web_search",
            "Search the web, for titles, addresses and excerpts.",
            json!({
                "query": { "type": "string" },
                "max_results": typed_as("integer", "Default: 5."),
            }),
            &["query"],
        )
    }

    async fn call(&self, run: &RunContext, args: Value) -> HostResult<String> {
        let Search { query, max_results } = typed(args)?;
        let mut url = self.0.clone();
        if url.path() == "/" {
            url.set_path("/search");
        }
        url.query_pairs_mut()
            .append_pair("q", &query)
            .append_pair("format", "json");
        let mut gated = Gated::open(run).await?;
        let (response, _) = Response::get(&mut gated, &url, "application/json").await?;
        if !response.is_success() {
            let advice = match response.status {
                403 => "; SearXNG needs `json` among its `search.formats`",
                _ => "",
            };
            let status = response.status;
            return Err(
                format!("the search endpoint answered with status {status}{advice}").into(),
            );
        }
        let found: Found = serde_json::from_slice(&response.body).map_err(|cause| {
            format!("the search endpoint did not answer with SearXNG's JSON: {cause}")
        })?;
        if found.results.is_empty() && !found.unresponsive_engines.is_empty() {
            let engines = cut(
                &json!(found.unresponsive_engines).to_string(),
                MAX_SNIPPET_BYTES,
            );
            return Ok(format!(
                "No results. These engines did not answer: {engines}"
            ));
        }
        let most = max_results.unwrap_or(DEFAULT_RESULTS).clamp(1, MAX_RESULTS);
        let hits = found.results.into_iter().zip(1..=most);
        let hits = Vec::from_iter(hits.map(|(hit, number)| format!("{number}. {}", hit.lines())));
        Ok(match hits.is_empty() {
            true => "No results.".into(),
            false => hits.join("\n\n"),
        })
    }
}
