//! From source that Lua has compiled to plain [`Facts`]. Only this folder knows the parser.

mod facts;
mod literal;
mod tokens;
mod walk;

use full_moon::LuaVersion;

pub use self::facts::{ANY, Call, Facts, Name, Read, Shape, TEST_LIBRARY, Value};
pub use self::tokens::Comment;
use self::tokens::Scan;
use super::finding::{Finding, Rule};

const MAX_SOURCE_BYTES: usize = 2 << 20;
/// The parser's tree can take more than a kilobyte for each token.
const MAX_TOKENS: usize = 300_000;
/// The parser, the walk and the dropping of the tree all recurse, once for each level of the tree.
const MAX_DEPTH: usize = 2000;
/// Several times what `MAX_DEPTH` needs in a debug build. Only the pages that are used cost memory.
const STACK_BYTES: usize = 256 << 20;

/// The file's comments, and its facts or why there are none.
pub fn read(text: &str) -> (Vec<Comment>, Result<Facts, Finding>) {
    if text.len() > MAX_SOURCE_BYTES {
        let why = format!("it is larger than {} MiB", MAX_SOURCE_BYTES >> 20);
        return (Vec::new(), Err(not_linted(0, &why)));
    }
    let scan = Scan::of(text);
    if scan.tokens > MAX_TOKENS {
        let why = format!("it has more than {MAX_TOKENS} tokens");
        return (scan.comments, Err(not_linted(0, &why)));
    }
    if let Some(at) = scan.too_deep_at {
        let why = format!("an expression here has more than {MAX_DEPTH} levels of operators");
        return (scan.comments, Err(not_linted(at, &why)));
    }
    let facts = std::thread::scope(|scope| {
        let thread = std::thread::Builder::new().stack_size(STACK_BYTES);
        let started = thread.spawn_scoped(scope, || parse(&scan.parsable, text));
        let ended = started.map_err(|cause| not_linted(0, &cause.to_string()))?;
        (ended.join()).unwrap_or_else(|_| Err(not_linted(0, "the parser failed")))
    });
    (scan.comments, facts)
}

fn parse(parsable: &str, text: &str) -> Result<Facts, Finding> {
    let parsed = full_moon::parse_fallible(parsable, LuaVersion::lua54());
    match parsed.errors().first() {
        None => Ok(walk::facts_of(parsed.ast().nodes(), text)),
        Some(error) => Err(not_linted(
            text.floor_char_boundary(error.range().0.bytes()),
            "the linter's parser cannot read this",
        )),
    }
}

fn not_linted(at: usize, why: &str) -> Finding {
    let message = format!("the file compiles, but was not linted: {why}");
    Finding::new(Rule::NotLinted, &(at..at), message)
}
