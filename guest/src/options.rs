//! The named options of `extended.configure`.

use crate::failure::quoted;
use crate::language::Features;

#[derive(Default)]
pub struct Options {
    /// Whether a nil from the host arrives as `json.null`.
    pub keep_nulls: bool,
    /// Whether the root table has `tools`.
    pub tools: bool,
    /// Whether a handler's result is refused where JSON would change it.
    pub exact_events: bool,
    /// Whether the host is told of each line that runs.
    #[cfg(not(feature = "portable"))]
    pub count_lines: bool,
    /// Whether writes to stdout may be gathered. The host has to fetch the last of them after a trap.
    pub batch_output: bool,
    pub features: Features,
}

impl Options {
    pub fn from_names(names: &[String]) -> Result<Self, String> {
        let mut options = Self::default();
        for name in names {
            match name.as_str() {
                "keep-nulls" => options.keep_nulls = true,
                "tools" => options.tools = true,
                "exact-events" => options.exact_events = true,
                #[cfg(not(feature = "portable"))]
                "count-lines" => options.count_lines = true,
                #[cfg(not(feature = "portable"))]
                "batch-output" => options.batch_output = true,
                _ if options.features.enable(name) => {}
                _ => return Err(format!("there is no option {}", quoted(name))),
            }
        }
        Ok(options)
    }
}
