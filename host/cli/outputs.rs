//! Keeping a command's output from replacing one of the user's own files.

use std::ffi::OsStr;
use std::fs::{File, Metadata};
use std::io::{self, Read};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use crate::replay::RECORDING_START;
use crate::terminal::Failure;

const SQLITE_START: &[u8] = b"SQLite format 3\0";
/// What SQLite and the stores add to a database's name, for the files that they keep beside it.
const DATABASE_SUFFIXES: [&str; 5] = ["-wal", "-shm", "-journal", ".lock", ".kv"];

/// In `--profile main.lua data.txt` the file's name was forgotten, and the script took its place.
///
/// `inputs` are the files that this command reads. Others are told by their name or first bytes.
pub fn refuse_inputs(path: &Path, inputs: &[&Path]) -> Result<(), Failure> {
    let real = path.canonicalize().unwrap_or_else(|_| path.into());
    let is_named = |kind| {
        let mut endings = path.extension().into_iter().chain(real.extension());
        endings.any(|end| end.eq_ignore_ascii_case(kind))
    };
    let start = start_of(path).unwrap_or_default();
    let what = if is_named("lua") {
        "the name of a Lua file"
    } else if is_named("toml") {
        "the name of a policy or a manifest"
    } else if start.starts_with(b"#!") || start.starts_with("\u{feff}#!".as_bytes()) {
        "a script"
    } else if start.starts_with(b"-----BEGIN ") {
        "a key or a certificate"
    } else if start == RECORDING_START {
        "a recording"
    } else if start.starts_with(SQLITE_START) {
        "a database"
    } else if belongs_to_database(path, inputs) || belongs_to_database(&real, inputs) {
        "the name of a file that a database keeps beside it"
    } else if is_one_of(path, inputs) {
        "one of this command's inputs"
    } else {
        return Ok(());
    };
    Err(Failure::usage(format!(
        "`{}` is {what}; give the output a file of its own",
        path.display()
    )))
}

/// The database may be one that the command is about to create, or to fill.
pub fn belongs_to_database(path: &Path, inputs: &[&Path]) -> bool {
    let name = path.as_os_str().as_bytes();
    let stems = DATABASE_SUFFIXES.map(|suffix| name.strip_suffix(suffix.as_bytes()));
    stems.into_iter().flatten().any(|stem| {
        let stem = Path::new(OsStr::from_bytes(stem));
        let start = start_of(stem).unwrap_or_default();
        start.starts_with(SQLITE_START)
            || (start.is_empty() && is_one_of(stem, inputs))
            || belongs_to_database(stem, inputs)
    })
}

pub fn is_same_file(a: &Metadata, b: &Metadata) -> bool {
    (a.dev(), a.ino()) == (b.dev(), b.ino())
}

pub fn is_one_of(path: &Path, others: &[&Path]) -> bool {
    let Ok(file) = path.metadata() else {
        // A store or a token file that the command is about to create.
        let place = place_of_new(path);
        return place.is_some() && others.iter().any(|other| place_of_new(other) == place);
    };
    let mut others = others.iter().filter_map(|other| other.metadata().ok());
    file.is_file() && others.any(|other| is_same_file(&file, &other))
}

fn place_of_new(path: &Path) -> Option<PathBuf> {
    let directory = Path::new(".").join(path.parent()?).canonicalize().ok()?;
    Some(directory.join(path.file_name()?))
}

/// Enough to tell a recording by. Empty unless it is a regular file that can be opened.
pub fn start_of(path: &Path) -> io::Result<Vec<u8>> {
    let mut start = Vec::new();
    if path.is_file()
        && let Ok(file) = File::open(path)
    {
        file.take(RECORDING_START.len() as u64)
            .read_to_end(&mut start)?;
    }
    Ok(start)
}
