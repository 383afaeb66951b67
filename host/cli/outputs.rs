//! Keeping a command's output from replacing one of the user's own files.

use std::fs::File;
use std::io::Read;
use std::path::Path;

use crate::replay::RECORDING_START;
use crate::terminal::Failure;

/// In `--profile main.lua data.txt` the file's name was forgotten, and the script took its place.
pub fn refuse_inputs(path: &Path) -> Result<(), Failure> {
    let is_named = |kind| {
        path.extension()
            .is_some_and(|end| end.eq_ignore_ascii_case(kind))
    };
    let start = start_of(path);
    let what = if is_named("lua") {
        "the name of a Lua file"
    } else if is_named("toml") {
        "the name of a policy or a manifest"
    } else if start.starts_with(b"#!") {
        "a script"
    } else if start == RECORDING_START {
        "a recording"
    } else {
        return Ok(());
    };
    Err(Failure::usage(format!(
        "`{}` is {what}; give the output a file of its own",
        path.display()
    )))
}

/// Enough to tell a recording by. Empty unless it is a regular file that can be read.
pub fn start_of(path: &Path) -> Vec<u8> {
    let mut start = Vec::new();
    if path.is_file()
        && let Ok(file) = File::open(path)
    {
        let _ = file
            .take(RECORDING_START.len() as u64)
            .read_to_end(&mut start);
    }
    start
}
