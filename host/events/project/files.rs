//! Finding and reading a project's YAML files, with errors that name the file and the field.

use std::collections::HashSet;
use std::io::Read;
use std::path::{Path, PathBuf};

use serde::de::DeserializeOwned;
use serde::{Deserialize, Deserializer};
use serde_saphyr::{NonFiniteFloatPolicy, Options, UserMessageFormatter};
use walkdir::{DirEntry, WalkDir};

use crate::events::error::invalid;
use crate::events::{Error, ErrorKind, Result};

const MAX_FILE_BYTES: u64 = 4 << 20;

fn in_file(path: &Path, error: Error) -> Error {
    let file = path.to_string_lossy();
    error.within(&file).with_context("file", file)
}

pub fn at(path: &Path, field: &str) -> impl Fn(Error) -> Error {
    move |error| in_file(path, error.within(field).with_context("field", field))
}

pub fn unreadable(path: &Path, cause: &std::io::Error) -> Error {
    let kind = match cause.kind() {
        std::io::ErrorKind::NotFound => ErrorKind::NotFound,
        _ => ErrorKind::InvalidArgument,
    };
    in_file(path, kind.because(format!("cannot read it: {cause}")))
}

pub fn read_yaml<T: DeserializeOwned>(path: &Path) -> Result<T> {
    let mut bytes = Vec::new();
    std::fs::File::open(path)
        .and_then(|file| file.take(MAX_FILE_BYTES + 1).read_to_end(&mut bytes))
        .map_err(|cause| unreadable(path, &cause))?;
    if bytes.len() as u64 > MAX_FILE_BYTES {
        return Err(in_file(path, invalid("it is larger than 4 MiB")));
    }
    let text = String::from_utf8(bytes)
        .map_err(|_| in_file(path, invalid("it is not valid UTF-8; save it as UTF-8")))?;
    // A `---` at the end starts an empty document, which only this reader passes over.
    let documents = serde_saphyr::from_str_multiple_with_options::<T, Vec<T>>(&text, options());
    if let Ok(Ok([only])) = documents.map(<[T; 1]>::try_from) {
        return Ok(only);
    }
    // Only this one can name the field at fault.
    let mut track = serde_path_to_error::Track::new();
    let parsed = serde_saphyr::with_deserializer_from_str_with_options(&text, options(), |yaml| {
        T::deserialize(serde_path_to_error::Deserializer::new(yaml, &mut track))
    });
    parsed.map_err(|cause| {
        let error = invalid(
            cause
                .without_snippet()
                .render_with_formatter(&UserMessageFormatter),
        );
        match track.path().to_string().as_str() {
            "." | "?" => in_file(path, error),
            field => at(path, field)(error),
        }
    })
}

fn options() -> Options {
    // A key that is ignored may hold `.inf` or `.nan`.
    serde_saphyr::options! { non_finite_float_policy: NonFiniteFloatPolicy::PassThrough }
}

/// For a key that is required, but may have nothing after its colon.
pub fn or_empty<'de, D, T>(input: D) -> Result<T, D::Error>
where
    D: Deserializer<'de>,
    T: Deserialize<'de> + Default,
{
    Option::deserialize(input).map(Option::unwrap_or_default)
}

/// Each `agent.yaml` under `directory`. One that several links to its directory reach counts once.
///
/// Then each `agent.yml` that has none beside it.
pub fn agent_files(directory: &Path) -> Result<(Vec<PathBuf>, Vec<PathBuf>)> {
    let mut visited = HashSet::new();
    let is_wanted = |entry: &DirEntry| {
        // Kubernetes keeps a volume's versions under such names, and links to the current one.
        if entry.depth() > 0 && entry.file_name().as_encoded_bytes().starts_with(b"..") {
            return false;
        }
        !entry.file_type().is_dir()
            || entry
                .path()
                .canonicalize()
                .map_or(true, |real| visited.insert(real))
    };
    let walk = WalkDir::new(directory).follow_links(true);
    let (mut files, mut misnamed) = (Vec::new(), Vec::new());
    for entry in walk.sort_by_file_name().into_iter().filter_entry(is_wanted) {
        let path = match entry {
            Ok(entry) => entry.into_path(),
            Err(cause) => {
                let (path, depth) = (cause.path().unwrap_or(directory).to_owned(), cause.depth());
                match cause.into_io_error() {
                    Some(cause) if depth == 0 || !leads_nowhere(&path) => {
                        return Err(unreadable(&path, &cause));
                    }
                    // A broken link or a cycle is a fault only if it is to be read as an agent.
                    _ => path,
                }
            }
        };
        let name = path.file_name().unwrap_or_default();
        if name.eq_ignore_ascii_case("agent.yaml") {
            files.push(path);
        } else if name.eq_ignore_ascii_case("agent.yml") && !path.with_extension("yaml").exists() {
            misnamed.push(path);
        }
    }
    Ok((files, misnamed))
}

fn leads_nowhere(path: &Path) -> bool {
    let is_absent = |cause: std::io::Error| cause.kind() != std::io::ErrorKind::PermissionDenied;
    path.is_symlink() && path.metadata().is_err_and(is_absent)
}
