//! Telling a script's author what went wrong: the error, the line at fault, and what would help.

use std::io::{self, IsTerminal, Write};
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use airsl_wasm::{Access, Error, LanguageSurface, Policy, Script};
use annotate_snippets::{Group, Level};

use crate::terminal::Failure;
use crate::terminal::excerpt::{Source, renderer};

const TRACEBACK_HEADING: &str = "\nstack traceback:";
/// What Lua puts in place of the start of a long name.
const SHORTENED: &str = "...";

/// Where the code of a run came from.
pub struct Origins {
    pub script: Option<Script>,
    /// The script's directory and the libraries.
    pub roots: Vec<PathBuf>,
    pub why_no_require: Option<&'static str>,
}

/// Why a script has no `require`, if it may have none. Only a file has a directory of its own.
pub fn why_no_require(policy: &Policy, has_directory: bool) -> Option<&'static str> {
    Some(match policy.language() {
        LanguageSurface::Full => return None,
        _ if !policy.has_access(Access::Require) => {
            "a sealed policy has no `require`; allow it with --allow-access require"
        }
        LanguageSurface::Minimal if !policy.is_sealed() => {
            "the minimal language, which `pure` uses, has no `require` of its own; name a directory of modules with --lib, or use --policy confined"
        }
        _ if has_directory => return None,
        _ => "code that is not in a file has no directory to `require` from; name one with --lib",
    })
}

/// Lua's words for a missing `require` do not say that it was left out on purpose.
pub fn explain_missing_require(error: &Error, why: Option<&str>) -> Option<String> {
    let message = &error.script_error()?.message;
    let why = why.filter(|_| message.ends_with("nil value (global 'require')"))?;
    Some(format!("note: {why}"))
}

impl Origins {
    /// Prints `error`. A terminal also gets the line at fault; a program gets no more than it expects.
    pub fn report(&self, error: &Error) -> ExitCode {
        let text = error.to_string();
        let excerpt = io::stderr().is_terminal().then(|| self.excerpt(error));
        let code = match excerpt.flatten() {
            Some(excerpt) => {
                let at = text.find(TRACEBACK_HEADING).unwrap_or(text.len());
                let (message, traceback) = text.split_at(at);
                let code = Failure::new(message).report();
                let _ = writeln!(io::stderr(), "{excerpt}{traceback}");
                code
            }
            None => Failure::new(text).report(),
        };
        if let Some(note) = explain_missing_require(error, self.why_no_require) {
            Failure::new(note).report();
        }
        code
    }

    fn excerpt(&self, error: &Error) -> Option<String> {
        let report = error.report();
        // The standard `require` puts a line of its own ahead of a syntax error's position.
        let script = self.script_called(report.file?.rsplit("\n\t").next()?)?;
        let source = Source::new(script.source());
        let span = source.code_on(report.line? as usize)?;
        let group = Group::with_level(Level::ERROR).element(source.excerpt(script.name(), &span));
        Some(renderer(true).render(&[group]))
    }

    /// A script can put any name in its error, so only what it could have required is read.
    fn script_called(&self, name: &str) -> Option<Script> {
        let main = self.script.as_ref()?;
        let end = name.strip_prefix(SHORTENED);
        if main.name() == name || end.is_some_and(|end| main.name().ends_with(end)) {
            return Some(main.clone());
        }
        let roots = self
            .roots
            .iter()
            .filter_map(|root| root.canonicalize().ok());
        roots.into_iter().find_map(|root| {
            let path = end.map_or(Some(name.into()), |end| completed(&root, end))?;
            let real = path.canonicalize().ok()?;
            let is_module = real.starts_with(&root)
                && real.extension().is_some_and(|kind| kind == "lua")
                && real.is_file();
            Script::from_file(is_module.then_some(path)?).ok()
        })
    }
}

/// The file under `root` whose path ends with `end`, where `end` reaches back as far as the root.
fn completed(root: &Path, end: &str) -> Option<PathBuf> {
    let spelt = root.to_str()?;
    let overlaps = end.match_indices('/').map(|(at, _)| end.split_at(at));
    overlaps
        .filter(|(shared, _)| spelt.ends_with(shared))
        .map(|(_, rest)| PathBuf::from([spelt, rest].concat()))
        .find(|path| path.is_file())
}
