//! Finding the Lua files under a path.

use std::path::{Path, PathBuf};

use walkdir::WalkDir;

use crate::terminal::Failure;

/// `path` itself if it is a file, or else the regular files below it whose names are `wanted`.
pub fn files(path: &Path, wanted: fn(&str) -> bool) -> Result<Vec<PathBuf>, Failure> {
    if path.is_file() {
        return Ok(vec![path.into()]);
    }
    let mut found = Vec::new();
    for entry in WalkDir::new(path).sort_by_file_name() {
        let entry = entry?;
        if entry.file_type().is_file() && wanted(&entry.file_name().to_string_lossy()) {
            found.push(entry.into_path());
        }
    }
    Ok(found)
}
