//! The tools that a script may call.

use std::fmt;
use std::str::FromStr;

use crate::base::Error;

/// `SERVER.TOOL`, where a `*` at the end stands for any rest. By itself, `*` is every tool.
///
/// ```
/// use airsl_wasm::GrantSet;
///
/// let grants = GrantSet::none().allow_tool("github.list_*".parse()?);
/// assert!(grants.can_call_tool("github", "list_issues"));
/// assert!(!grants.can_call_tool("github", "delete_repo"));
/// # Ok::<(), airsl_wasm::Error>(())
/// ```
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct ToolPattern {
    /// Without the star.
    start: String,
    pub(crate) is_open_ended: bool,
}

impl ToolPattern {
    pub(crate) fn matches(&self, name: &str) -> bool {
        let rest = name.strip_prefix(&self.start);
        rest.is_some_and(|rest| rest.is_empty() || self.is_open_ended)
    }

    /// Whether every tool that `other` matches is matched by this too.
    pub(crate) fn covers(&self, other: &Self) -> bool {
        self.matches(&other.start) && (self.is_open_ended || !other.is_open_ended)
    }

    pub(crate) fn reaches_server(&self, server: &str) -> bool {
        let own = self.start.split_once('.');
        own.is_none_or(|(own, _)| own == server)
    }
}

impl FromStr for ToolPattern {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self, Error> {
        let start = text.strip_suffix('*').unwrap_or(text);
        let is_open_ended = start.len() < text.len();
        let has_both_parts = start.split_once('.').is_some_and(|(server, tool)| {
            !server.is_empty() && (is_open_ended || !tool.is_empty())
        });
        if text == "*" || (has_both_parts && !start.contains(|c: char| c == '*' || c.is_control()))
        {
            return Ok(Self {
                start: start.into(),
                is_open_ended,
            });
        }
        Err(Error::Config(format!(
            "`{text}` is not a tool such as github.get_issue, github.list_* or github.*"
        )))
    }
}

impl fmt::Display for ToolPattern {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let star = if self.is_open_ended { "*" } else { "" };
        write!(f, "{}{star}", self.start)
    }
}
