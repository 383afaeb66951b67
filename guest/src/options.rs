//! The named options of `extended.configure`.

use crate::failure::quoted;

#[derive(Default)]
pub struct Options {
    /// Whether a nil from the host arrives as `json.null`.
    pub keep_nulls: bool,
}

impl Options {
    pub fn from_names(names: &[String]) -> Result<Self, String> {
        let mut options = Self::default();
        for name in names {
            match name.as_str() {
                "keep-nulls" => options.keep_nulls = true,
                _ => return Err(format!("there is no option {}", quoted(name))),
            }
        }
        Ok(options)
    }
}
