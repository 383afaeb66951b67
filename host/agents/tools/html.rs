//! A web page as text. This runs outside the sandbox on a stranger's page, so it bounds its own work.

use std::io::{self, Read};
use std::time::{Duration, Instant};

use html2text::{Element, RcDom};
use url::Url;

use crate::HostResult;

/// Rendering recurses. Browsers stop at about this depth too.
const MAX_DEPTH: usize = 512;
/// Parsing takes quadratic time in the depth, which is known only afterwards.
const MAX_PARSING: Duration = Duration::from_secs(20);
/// A long base address times many links would be far more than the page.
const MAX_LINK_BYTES: usize = 16 << 20;
/// Wide enough that few paragraphs are wrapped.
const WIDTH: usize = 2000;
/// An unoptimised build needs more than a thread's usual stack for the deepest page.
const STACK_BYTES: usize = 32 << 20;

struct Timed<'a> {
    bytes: &'a [u8],
    deadline: Instant,
}

impl Read for Timed<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        if Instant::now() > self.deadline {
            return Err(io::Error::other("the page takes too long to parse"));
        }
        self.bytes.read(buffer)
    }
}

fn is_too_deep(page: &RcDom) -> bool {
    let mut level = vec![page.document.clone()];
    for _ in 0..=MAX_DEPTH {
        let children = level.iter().flat_map(|node| node.children.borrow().clone());
        level = children.collect();
    }
    !level.is_empty()
}

/// Makes each link absolute, so that the model can fetch it.
fn resolve_links(page: &RcDom, mut base: Url) {
    let (mut waiting, mut bytes, mut has_base) = (vec![page.document.clone()], 0, false);
    while let Some(node) = waiting.pop().filter(|_| bytes < MAX_LINK_BYTES) {
        waiting.extend(node.children.borrow().iter().rev().cloned());
        let Element { name, attrs, .. } = &node.data else {
            continue;
        };
        let mut attributes = attrs.borrow_mut();
        let Some(link) = attributes.iter_mut().find(|one| &*one.name.local == "href") else {
            continue;
        };
        bytes += base.as_str().len();
        match (&*name.local, base.join(&link.value)) {
            ("base", Ok(url)) if !has_base => (base, has_base) = (url, true),
            ("a", Ok(url)) => link.value = url.as_str().into(),
            _ => {}
        }
    }
}

fn render(html: &str, address: Url) -> HostResult<String> {
    let config = html2text::config::plain()
        .raw_mode(true)
        .allow_width_overflow()
        .no_link_wrapping();
    let page = config.parse_html(Timed {
        bytes: html.as_bytes(),
        deadline: Instant::now() + MAX_PARSING,
    })?;
    if is_too_deep(&page) {
        return Err(format!("the page nests more than {MAX_DEPTH} elements deep").into());
    }
    resolve_links(&page, address);
    Ok(config.render_to_string(config.dom_to_render_tree(&page)?, WIDTH)?)
}

pub(super) async fn to_text(html: String, address: Url) -> HostResult<String> {
    let (answer, answered) = tokio::sync::oneshot::channel();
    std::thread::Builder::new()
        .stack_size(STACK_BYTES)
        .spawn(move || answer.send(render(&html, address)))?;
    answered
        .await
        .map_err(|_| "the page cannot be rendered as text")?
}
