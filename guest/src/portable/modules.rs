//! Module source for `require`: from the preopened directories, or from what was packed.

use super::Failure;
use crate::failure::quoted;

#[cfg(not(feature = "command"))]
use super::files::read as read_module;
#[cfg(feature = "command")]
use crate::command::bundle::{find_module, read_module};

const MAX_NAME_BYTES: usize = 128;

pub fn resolve(name: &str) -> Result<String, Failure> {
    let is_part = |part: &str| {
        !part.is_empty()
            && part
                .chars()
                .all(|c| c.is_ascii_alphanumeric() || "_-".contains(c))
    };
    if name.len() > MAX_NAME_BYTES || !name.split('.').all(is_part) {
        return Err(Failure::Invalid(format!(
            "invalid require target {}: use up to {MAX_NAME_BYTES} letters, digits, `_` and `-`, with single dots between parts",
            quoted(name)
        )));
    }
    let stem = name.replace('.', "/");
    find_module(name, &[format!("{stem}.lua"), format!("{stem}/init.lua")])
}

pub fn source(name: &str) -> Result<Vec<u8>, Failure> {
    read_module(&resolve(name)?)
}

#[cfg(not(feature = "command"))]
fn find_module(name: &str, candidates: &[String]) -> Result<String, Failure> {
    use super::files::{self, FileKind, Links};
    let mut searched = Vec::new();
    for root in files::preopens() {
        for candidate in candidates {
            let path = format!("{}/{candidate}", root.path);
            match files::stat(&path, Links::Follow) {
                Ok(found) if found.kind == FileKind::File => return files::canonicalize(&path),
                Ok(_) | Err(Failure::Io(_)) => {}
                Err(refusal) => return Err(refusal),
            }
        }
        searched.push(format!(" under `{}`", root.path));
    }
    Err(Failure::Invalid(format!(
        "module `{name}` not found{}",
        searched.join(" or")
    )))
}
