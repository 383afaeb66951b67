//! What Tab does: it completes a keyword, a global, or a field after `.` or `:`.

use rustyline::completion::Completer;
use rustyline::highlight::Highlighter;
use rustyline::hint::Hinter;
use rustyline::validate::Validator;
use rustyline::{Context, Helper};

use super::runner::{KEYWORDS, Runner};

pub struct Names<'a>(pub &'a Runner);

impl Completer for Names<'_> {
    type Candidate = String;

    fn complete(
        &self,
        line: &str,
        cursor: usize,
        _: &Context<'_>,
    ) -> rustyline::Result<(usize, Vec<String>)> {
        let is_in_path = |c: char| c.is_ascii_alphanumeric() || "_.:".contains(c);
        let typed = &line[line[..cursor].trim_end_matches(is_in_path).len()..cursor];
        // Two dots join strings, and so start a new name.
        let typed = typed.rsplit("..").next().unwrap_or(typed);
        let mut path: Vec<_> = typed.split(['.', ':']).collect();
        let start = path.pop().unwrap_or_default();
        let is_method = typed[..typed.len() - start.len()].ends_with(':');
        let mut names = self.0.names(&path, start, is_method);
        if path.is_empty() {
            let keywords = KEYWORDS.split(' ').filter(|word| word.starts_with(start));
            names.extend(keywords.map(Into::into));
        }
        names.sort();
        names.dedup();
        Ok((cursor - start.len(), names))
    }
}

impl Hinter for Names<'_> {
    type Hint = String;
}

impl Highlighter for Names<'_> {}

impl Validator for Names<'_> {}

impl Helper for Names<'_> {}
