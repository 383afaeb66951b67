//! A web page as text. This runs outside the sandbox on a stranger's page, so it bounds its own work.

use std::io::{self, Read};
use std::time::{Duration, Instant};

use html2text::RcDom;

use crate::HostResult;

/// Rendering recurses. Browsers stop at about this depth too.
const MAX_DEPTH: usize = 512;
/// Parsing takes quadratic time in the depth, which is known only afterwards.
const MAX_PARSING: Duration = Duration::from_secs(20);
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

fn render(html: &str) -> HostResult<String> {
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
    Ok(config.render_to_string(config.dom_to_render_tree(&page)?, WIDTH)?)
}

pub(super) async fn to_text(html: String) -> HostResult<String> {
    let (answer, answered) = tokio::sync::oneshot::channel();
    std::thread::Builder::new()
        .stack_size(STACK_BYTES)
        .spawn(move || answer.send(render(&html)))?;
    answered
        .await
        .map_err(|_| "the page cannot be rendered as text")?
}
