//! Module source for `require`: from the preopened directories, or from what was packed.

use super::Failure;
use super::files::{self, Links};
use crate::failure::quoted;
use crate::language::features;

#[cfg(not(feature = "command"))]
use super::files::read as read_module;
#[cfg(feature = "command")]
use crate::command::bundle::{self, find_module, read_module};

const MAX_NAME_BYTES: usize = 128;

pub fn resolve(name: &str) -> Result<String, Failure> {
    if features().search_path {
        return Err(Failure::Invalid(
            "modules are found through `package.path`".into(),
        ));
    }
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

/// Templates for `package.path`: each preopen, and the LuaRocks tree in it if it is one.
#[cfg(not(feature = "command"))]
pub fn search_path() -> Result<String, Failure> {
    let mut templates = Vec::new();
    for root in files::preopens() {
        let root = root.path.trim_end_matches('/');
        let rocks = format!("{root}/share/lua/5.4");
        let is_tree = files::stat(&rocks, Links::Follow).is_ok();
        for directory in [root].into_iter().chain(is_tree.then_some(rocks.as_str())) {
            templates.push(format!("{directory}/?.lua;{directory}/?/init.lua"));
        }
    }
    Ok(templates.join(";"))
}

/// Packed modules are known by their paths from their roots.
#[cfg(feature = "command")]
pub fn search_path() -> Result<String, Failure> {
    Ok("?.lua;?/init.lua".into())
}

pub fn find_file(path: &str) -> Result<(), Failure> {
    #[cfg(feature = "command")]
    if bundle::module_at(path).is_some() {
        return Ok(());
    }
    files::stat(path, Links::Follow).map(drop)
}

pub fn read_file(path: &str) -> Result<Vec<u8>, Failure> {
    #[cfg(feature = "command")]
    if let Some(source) = bundle::module_at(path) {
        return Ok(source.into());
    }
    files::read(path)
}

#[cfg(not(feature = "command"))]
fn find_module(name: &str, candidates: &[String]) -> Result<String, Failure> {
    use super::files::FileKind;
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
