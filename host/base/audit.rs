//! The record of each use of authority.

use std::fmt::Write;
use std::io;
use std::sync::Arc;
use std::time::SystemTime;

use super::text::is_unsafe;

pub(crate) type AuditSink = Arc<dyn Fn(&AuditRecord) -> io::Result<()> + Send + Sync>;

/// One thing that a script asked of the host. It never holds file contents or variable values.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct AuditRecord {
    /// When it was asked.
    pub time: SystemTime,
    /// The host's name for the action, such as `fs.read`.
    pub operation: &'static str,
    /// A resolved path, or the name of a variable, program, host, key or function.
    pub target: String,
    /// Whether the policy allowed it. An allowed action can still fail.
    pub allowed: bool,
}

impl AuditRecord {
    /// One JSON object with no control characters in it, as `--audit` writes on a line.
    pub fn to_json(&self) -> String {
        let mut line = format!(
            r#"{{"time":"{}","operation":"{}","target":"#,
            humantime::format_rfc3339_millis(self.time),
            self.operation
        );
        // JSON lets some terminal controls through unescaped.
        for character in serde_json::Value::from(self.target.as_str())
            .to_string()
            .chars()
        {
            if is_unsafe(character) {
                let _ = write!(line, "\\u{:04x}", u32::from(character));
            } else {
                line.push(character);
            }
        }
        line + &format!(r#","allowed":{}}}"#, self.allowed)
    }
}
