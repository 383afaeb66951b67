//! Compiled native code, kept between processes.
//!
//! What is loaded from here runs with the host's authority. So the directory is the user's alone,
//! no grant can write to it, and on any doubt the component is compiled again.

use std::ffi::OsStr;
use std::fs::{self, DirBuilder, File, Metadata};
use std::hash::{DefaultHasher, Hash, Hasher};
use std::io::{self, Write};
use std::os::unix::fs::{DirBuilderExt, MetadataExt};
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use wasmtime::Engine;
use wasmtime::component::Component;

static COMPONENT: &[u8] = include_bytes!("../component/guest.wasm");
const EXTENSION: &str = "cwasm";
const ENTRIES_KEPT: usize = 8;

/// Where the cache is kept unless a runtime says otherwise: in the first of these.
pub(super) fn usual_directories() -> impl Iterator<Item = PathBuf> {
    let from = |variable| {
        std::env::var_os(variable)
            .map(PathBuf::from)
            .filter(|path| path.is_absolute())
    };
    let in_home = from("HOME").map(|home| home.join(".cache"));
    let bases = from("XDG_CACHE_HOME").into_iter().chain(in_home);
    bases.map(|base| base.join("airsl-wasm"))
}

/// Whether a file of this name could be taken for an entry, in whatever directory a later run uses.
pub(super) fn is_entry_name(name: &OsStr) -> bool {
    // Some file systems ignore letter case.
    let name = name.to_string_lossy().to_lowercase();
    let stem = name.strip_suffix(&format!(".{EXTENSION}"));
    stem.and_then(|stem| stem.rsplit_once('-'))
        .is_some_and(|(_, hash)| hash.len() == 16 && u64::from_str_radix(hash, 16).is_ok())
}

pub(crate) fn load(engine: &Engine, directory: Option<&Path>) -> wasmtime::Result<Component> {
    let Some((directory, handle)) = directory.and_then(|path| Some((path, open_private(path)?)))
    else {
        return Component::new(engine, COMPONENT);
    };
    let mut settings = DefaultHasher::new();
    engine.precompile_compatibility_hash().hash(&mut settings);
    let name = format!(
        "{}-{:016x}.{EXTENSION}",
        env!("COMPONENT_FINGERPRINT"),
        settings.finish()
    );
    let entry = directory.join(name);
    if let Some(component) = read(engine, &entry) {
        return Ok(component);
    }
    // Of many first runs at once, one compiles and the rest wait for its result.
    if handle.lock().is_ok()
        && let Some(component) = read(engine, &entry)
    {
        return Ok(component);
    }
    let component = Component::new(engine, COMPONENT)?;
    // A cache that cannot be written costs only time.
    let _ = write(directory, &entry, &component.serialize()?);
    Ok(read(engine, &entry).unwrap_or(component))
}

fn is_private(metadata: &Metadata) -> bool {
    metadata.uid() == rustix::process::geteuid().as_raw() && metadata.mode() & 0o022 == 0
}

fn open_private(directory: &Path) -> Option<File> {
    let create = |_| {
        DirBuilder::new()
            .recursive(true)
            .mode(0o700)
            .create(directory)?;
        File::open(directory)
    };
    let handle = File::open(directory).or_else(create).ok()?;
    is_private(&handle.metadata().ok()?).then_some(handle)
}

/// The modification time that marks a finished entry of this length.
///
/// Any later write or truncation replaces it, so damage shows without reading megabytes at start.
fn seal(length: u64) -> SystemTime {
    SystemTime::UNIX_EPOCH + Duration::from_secs(1_000_000_000 + length * 2)
}

#[allow(unsafe_code)]
fn read(engine: &Engine, entry: &Path) -> Option<Component> {
    let metadata = fs::symlink_metadata(entry).ok()?;
    if !metadata.is_file()
        || !is_private(&metadata)
        || metadata.modified().ok()? != seal(metadata.len())
    {
        return None;
    }
    // SAFETY: only this user could have written the file, and it is unchanged since `write` stored
    // wasmtime's own output in it. Entries are replaced by renaming, never modified in place.
    unsafe { Component::deserialize_file(engine, entry) }.ok()
}

fn write(directory: &Path, entry: &Path, code: &[u8]) -> io::Result<()> {
    // Passing a file size limit would end the process with a signal.
    let size_limit = rustix::process::getrlimit(rustix::process::Resource::Fsize).current;
    if size_limit.is_some_and(|limit| limit < code.len() as u64) {
        return Ok(());
    }
    // Named like an entry from the start, so that no script can write to it meanwhile.
    let mut file = tempfile::Builder::new()
        .suffix(entry.file_name().unwrap_or_default())
        .tempfile_in(directory)?;
    file.write_all(code)?;
    file.as_file().set_modified(seal(code.len() as u64))?;
    file.as_file().sync_all()?;
    file.persist(entry)?;
    remove_old_entries(directory)
}

fn remove_old_entries(directory: &Path) -> io::Result<()> {
    let mut entries: Vec<(i64, PathBuf)> = fs::read_dir(directory)?
        .flatten()
        .filter(|entry| {
            entry
                .path()
                .extension()
                .is_some_and(|extension| extension == EXTENSION)
        })
        .filter_map(|entry| Some((entry.metadata().ok()?.ctime(), entry.path())))
        .collect();
    entries.sort();
    entries
        .iter()
        .rev()
        .skip(ENTRIES_KEPT)
        .try_for_each(|(_, path)| fs::remove_file(path))
}
