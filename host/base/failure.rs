//! How a script fails, as data: what it raised, what it was refused, and which limit stopped it.

use std::fmt;
use std::iter::successors;

use super::frame::without_script;
use super::text::{continued, printable};
use super::{Frame, Value, advice, split_position};

/// Lua nests no more coroutines than this, and each adds one position to a message.
const MAX_POSITIONS: usize = 200;

/// A Lua error. Its `Display` is safe for a terminal; its fields are as the script gave them.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct ScriptError {
    /// Usually starts with `FILE:LINE:`.
    pub message: String,
    /// One frame a line, innermost first; empty where there was no stack.
    pub traceback: String,
    pub(crate) refusal: Option<Box<Refusal>>,
    pub(crate) value: Option<Box<Value>>,
    /// The script that did not compile. Lua shortens a long name in the message.
    pub(crate) uncompiled: Option<Box<str>>,
}

impl ScriptError {
    pub(crate) fn new(message: String, traceback: String) -> Self {
        Self {
            message,
            traceback,
            refusal: None,
            value: None,
            uncompiled: None,
        }
    }

    /// The host's own record of what it refused, for an [`Error::Denied`](crate::Error::Denied).
    ///
    /// A replay judges nothing, and so has none.
    pub fn refusal(&self) -> Option<&Refusal> {
        self.refusal.as_deref()
    }

    /// The table, number or boolean that the script gave to `error`. A string is the `message`.
    ///
    /// A part of it that is not data is named, as `"<function>"`. `None` if it takes over 1 MiB.
    pub fn value(&self) -> Option<&Value> {
        self.value.as_deref()
    }

    /// The file and the line at fault.
    pub(super) fn position(&self) -> Option<(String, u32)> {
        let stated = split_position(&self.message);
        if let Some(script) = &self.uncompiled {
            let after_name = self.message.strip_prefix(&**script);
            let (_, line, _) = after_name.and_then(split_position).or(stated)?;
            return Some((script.to_string(), line));
        }
        let frames = || {
            let parsed = self.traceback.lines().filter_map(Frame::parse);
            parsed.filter_map(|frame| Some((frame.file, frame.line?)))
        };
        let script_called = |name: &str| {
            // Lua's own `require` puts a line of its own ahead of a module's syntax error.
            let name = name.rsplit("\n\t").next()?;
            // Lua shortens a long name to `...` and its end.
            let end = name.strip_prefix("...");
            let is_meant =
                |file: &String| file == name || end.is_some_and(|end| file.ends_with(end));
            let on_stack = frames().map(|(file, _)| file).find(is_meant);
            on_stack.or_else(|| name.ends_with(".lua").then(|| name.to_owned()))
        };
        // The message knows better than the stack, since `error(message, 2)` starts it with a
        // caller's position. Each that was put in front on the way out says less than the next.
        let blamed = successors(stated, |(_, _, rest)| split_position(rest))
            .skip(self.resumers())
            .take(MAX_POSITIONS)
            .map_while(|(name, line, _)| Some((script_called(name)?, line)));
        blamed.last().or_else(|| frames().next())
    }

    /// How many positions `coroutine.wrap` has put in front of the message: one for each Lua caller.
    fn resumers(&self) -> usize {
        let frames = Vec::from_iter(self.traceback.lines().filter_map(Frame::parse));
        let is_resumed = |pair: &&[Frame]| {
            pair[0].line.is_none() && pair[0].function == "coroutine.wrap" && pair[1].line.is_some()
        };
        frames.windows(2).filter(is_resumed).count()
    }

    pub(super) fn hide(&mut self, script: &str) {
        if let Some((_, _, rest)) = split_position(&self.message).filter(|found| found.0 == script)
        {
            self.message = rest.into();
        }
        self.traceback = without_script(&self.traceback, script);
    }
}

impl fmt::Display for ScriptError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&continued(&self.message))?;
        write_traceback(f, &self.traceback)
    }
}

/// Something that a script asked for and was not given.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Refusal {
    /// The action, named as in an [`AuditRecord`](crate::AuditRecord), such as `fs.read`.
    pub operation: &'static str,
    /// A resolved path, or the name of a variable, program, host, key or function.
    pub target: String,
    /// The policy key that could allow it, such as `capabilities.fs.read`. `None` if none could.
    pub grant: Option<&'static str>,
}

/// A run that the sandbox stopped.
#[derive(Clone, Debug)]
pub struct Breach(Box<Details>);

#[derive(Clone, Debug)]
struct Details {
    summary: String,
    traceback: String,
    limit: Option<&'static str>,
    has_manifest: bool,
}

impl Breach {
    pub(crate) fn new(summary: String, traceback: String) -> Self {
        Self(Box::new(Details {
            summary,
            traceback,
            limit: None,
            has_manifest: false,
        }))
    }

    /// `has_manifest` says that an extension's manifest, too, may have set the limit.
    pub(crate) fn of_limit(mut self, key: &'static str, has_manifest: bool) -> Self {
        (self.0.limit, self.0.has_manifest) = (Some(key), has_manifest);
        self
    }

    /// What happened, with no position, advice or traceback.
    pub fn summary(&self) -> &str {
        &self.0.summary
    }

    /// The policy key of the limit, such as `limits.fuel`. [`Usage`](crate::Usage) has its value.
    ///
    /// `None` for a cancellation and for an empty account.
    pub fn limit(&self) -> Option<&'static str> {
        self.0.limit
    }

    /// One frame a line, innermost first; empty where it could not be recovered.
    pub fn traceback(&self) -> &str {
        &self.0.traceback
    }

    /// The Lua function and line that were running, where that could be recovered.
    pub fn position(&self) -> Option<Frame> {
        self.traceback()
            .lines()
            .filter_map(Frame::parse)
            .find(|frame| frame.line.is_some())
    }

    /// One line: the position, the summary, and then `advice` or else how to raise the limit.
    pub fn headline(&self, advice: Option<&str>) -> String {
        let position = self
            .position()
            .and_then(|frame| Some(format!("{}:{}: ", printable(&frame.file), frame.line?)));
        let advice = match (self.limit(), advice) {
            (None, _) => String::new(),
            (Some(_), Some(advice)) => format!(" ({advice})"),
            (Some(key), None) => {
                let manifest = match self.0.has_manifest {
                    true => "; extension.toml may set a lower one",
                    false => "",
                };
                format!(" (raise it with {}){manifest}", advice::where_to_set(key))
            }
        };
        position.unwrap_or_default() + &continued(self.summary()) + &advice
    }

    pub(super) fn hide(&mut self, script: &str) {
        self.0.traceback = without_script(self.traceback(), script);
    }
}

impl fmt::Display for Breach {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.headline(None))?;
        write_traceback(f, self.traceback())
    }
}

fn write_traceback(f: &mut fmt::Formatter<'_>, traceback: &str) -> fmt::Result {
    if !traceback.trim().is_empty() {
        f.write_str("\nstack traceback:")?;
    }
    let mut frames = traceback
        .lines()
        .map(str::trim)
        .filter(|frame| !frame.is_empty());
    frames.try_for_each(|frame| write!(f, "\n\t{}", printable(frame)))
}
