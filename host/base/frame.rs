//! Positions and tracebacks. Lua gives them only as text, and this is the one place that reads it.

/// One level of a Lua call stack.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
#[non_exhaustive]
pub struct Frame {
    /// The script's name, or `[C]` for a library function.
    pub file: String,
    /// `None` for a library function.
    pub line: Option<u32>,
    /// The function's name, or a description such as `main chunk`.
    pub function: String,
}

impl Frame {
    /// Reads one line of a traceback.
    pub(crate) fn parse(text: &str) -> Option<Self> {
        let (place, function) = text.trim().rsplit_once(": in ")?;
        let numbered = place
            .rsplit_once(':')
            .and_then(|(file, line)| Some((file, line.parse().ok()?)));
        let (file, line) = numbered.map_or((place, None), |(file, line)| (file, Some(line)));
        let named = function
            .strip_prefix("function '")
            .and_then(|name| name.strip_suffix('\''));
        Some(Self {
            file: file.into(),
            line,
            function: named.unwrap_or(function).into(),
        })
    }
}

/// Takes the `FILE:LINE: ` that Lua puts in front of a message apart: the file, the line, the rest.
pub(crate) fn split_position(message: &str) -> Option<(&str, u32, &str)> {
    let (place, rest) = message.split_once(": ")?;
    let (file, line) = place.rsplit_once(':')?;
    Some((file, line.parse().ok()?, rest))
}

/// `traceback` without the frames of `script`, or those of the library functions that it called.
pub(super) fn without_script(traceback: &str, script: &str) -> String {
    let (mut kept, mut is_shown) = (Vec::new(), false);
    // Outermost first, so that a frame with no line is shown or hidden along with its caller.
    for text in traceback.lines().rev().map(str::trim) {
        if let Some((file, ..)) = split_position(text) {
            is_shown = file != script;
        }
        if is_shown && !text.is_empty() {
            kept.push(text);
        }
    }
    kept.reverse();
    kept.join("\n")
}
