//! Compiled regular expressions and globs.
//!
//! Scripts hold only pattern text. The compiled forms live here, in a cache of bounded size, so
//! that keeping many patterns costs recompilation and never memory beyond the ceiling.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::rc::Rc;

use regex::{Regex, bytes};

use crate::allocator;
use crate::failure::{error, quoted};

const MAX_REGEX_BYTES: usize = 256 * 1024;
/// Matching keeps a slot for each group in each state, which must fit a 32-bit memory.
const MAX_REGEX_GROUPS: usize = 500;
const MAX_GLOB_BYTES: usize = 8 * 1024;
const CACHE_BYTES: usize = 24 * 1024 * 1024;

#[derive(Default)]
struct Cache {
    regexes: BTreeMap<String, Rc<Regex>>,
    globs: BTreeMap<String, Rc<bytes::Regex>>,
}

thread_local! {
    static CACHE: RefCell<Cache> = RefCell::default();
}

fn cached<T>(
    shelf: fn(&mut Cache) -> &mut BTreeMap<String, Rc<T>>,
    pattern: &str,
    compile: impl FnOnce() -> mlua::Result<T>,
) -> mlua::Result<Rc<T>> {
    CACHE.with_borrow_mut(|cache| {
        // Checked on every use: matching also grows a pattern's lazily built automaton.
        if allocator::rust_bytes() > CACHE_BYTES {
            let wanted = shelf(cache).remove_entry(pattern);
            *cache = Cache::default();
            shelf(cache).extend(wanted);
        }
        if let Some(found) = shelf(cache).get(pattern) {
            return Ok(Rc::clone(found));
        }
        let compiled = Rc::new(compile()?);
        shelf(cache).insert(pattern.to_owned(), Rc::clone(&compiled));
        Ok(compiled)
    })
}

fn invalid(pattern: &str, kind: &str, cause: impl std::fmt::Display) -> mlua::Error {
    error(format!(
        "{} is not a valid {kind}: {cause}",
        quoted(pattern)
    ))
}

pub fn regex(pattern: &str) -> mlua::Result<Rc<Regex>> {
    const KIND: &str = "regular expression";
    if pattern.len() > MAX_REGEX_BYTES {
        return Err(invalid(
            pattern,
            KIND,
            format_args!("it is longer than {MAX_REGEX_BYTES} bytes"),
        ));
    }
    cached(
        |cache| &mut cache.regexes,
        pattern,
        || match Regex::new(pattern) {
            Ok(regex) if regex.captures_len() - 1 <= MAX_REGEX_GROUPS => Ok(regex),
            Ok(_) => Err(invalid(
                pattern,
                KIND,
                format_args!("it has more than {MAX_REGEX_GROUPS} groups"),
            )),
            // The lines before the last repeat the whole pattern.
            Err(cause) => {
                let cause = cause.to_string();
                let last = cause.lines().last().unwrap_or_default();
                Err(invalid(pattern, KIND, last.trim_start_matches("error: ")))
            }
        },
    )
}

pub fn glob(pattern: &str) -> mlua::Result<Rc<bytes::Regex>> {
    const KIND: &str = "glob";
    if pattern.len() > MAX_GLOB_BYTES {
        return Err(invalid(
            pattern,
            KIND,
            format_args!("it is longer than {MAX_GLOB_BYTES} bytes"),
        ));
    }
    cached(
        |cache| &mut cache.globs,
        pattern,
        || {
            let glob = globset::GlobBuilder::new(pattern)
                .literal_separator(true)
                .backslash_escape(true)
                .build()
                .map_err(|cause| invalid(pattern, KIND, cause.kind()))?;
            // globset's own matcher panics on a pattern that is too complex to compile.
            bytes::RegexBuilder::new(glob.regex())
                .dot_matches_new_line(true)
                .build()
                .map_err(|_| invalid(pattern, KIND, "it is too complex"))
        },
    )
}
