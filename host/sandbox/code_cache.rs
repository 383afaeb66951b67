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
use std::sync::OnceLock;
use std::time::{Duration, SystemTime};

use rustix::fs::Access;
use wasmtime::Engine;
use wasmtime::component::Component;

static COMPONENT: &[u8] = include_bytes!("../component/guest.wasm");
const EXTENSION: &str = "cwasm";
const ENTRIES_KEPT: usize = 8;

/// Told, before each compilation, what will become of its result.
pub(super) static LISTENER: OnceLock<fn(&str)> = OnceLock::new();

/// Where the cache is kept unless a runtime says otherwise: in the first of these that will do.
pub(super) fn usual_directories() -> impl Iterator<Item = PathBuf> {
    let chosen = std::env::var_os("XDG_CACHE_HOME").map(PathBuf::from);
    // Without `HOME`, this asks the system's list of users.
    let in_home = std::env::home_dir().map(|home| home.join(".cache"));
    let user = rustix::process::geteuid().as_raw();
    let temporary = PathBuf::from(format!("/tmp/airsl-wasm-{user}"));
    let bases = chosen.into_iter().chain(in_home);
    bases
        .filter(|base| base.is_absolute())
        .map(|base| base.join("airsl-wasm"))
        .chain([temporary])
}

/// Whether a file of this name could be taken for an entry, in whatever directory a later run uses.
pub(super) fn is_entry_name(name: &OsStr) -> bool {
    // Some file systems ignore letter case.
    let name = name.to_string_lossy().to_lowercase();
    let stem = name.strip_suffix(&format!(".{EXTENSION}"));
    stem.and_then(|stem| stem.rsplit_once('-'))
        .is_some_and(|(_, hash)| hash.len() == 16 && u64::from_str_radix(hash, 16).is_ok())
}

/// The component, and where its code is in words.
pub(super) fn load(
    engine: &Engine,
    directories: &[PathBuf],
) -> wasmtime::Result<(Component, String)> {
    let mut obstacles = Vec::new();
    for directory in directories {
        let kept = format!("kept in {}", directory.display());
        let entry = directory.join(entry_name(engine));
        let opened = open_private(directory);
        if opened.is_ok()
            && let Some(component) = read(engine, &entry)
        {
            return Ok((component, kept));
        }
        let writable =
            |handle| Ok(rustix::fs::access(directory, Access::WRITE_OK).map(|()| handle)?);
        let handle = match opened.and_then(writable) {
            Ok(handle) => handle,
            Err(cause) => {
                obstacles.push(format!("{}: {cause}", directory.display()));
                continue;
            }
        };
        // Of many first runs at once, one compiles and the rest wait for its result.
        if handle.lock().is_ok()
            && let Some(component) = read(engine, &entry)
        {
            return Ok((component, kept));
        }
        let component = compile(engine, &kept)?;
        // A cache that cannot be written costs only time.
        return Ok(match write(directory, &entry, &component.serialize()?) {
            Ok(()) => (read(engine, &entry).unwrap_or(component), kept),
            Err(cause) => {
                obstacles.push(format!("{}: {cause}", directory.display()));
                (component, not_kept(&obstacles))
            }
        });
    }
    let fate = not_kept(&obstacles);
    Ok((compile(engine, &fate)?, fate))
}

/// What [`load`] gave, for an engine that differs only in how it allocates. It never compiles.
#[allow(unsafe_code)]
pub(super) fn load_again(
    engine: &Engine,
    directories: &[PathBuf],
    loaded: &Component,
) -> wasmtime::Result<Component> {
    match find(engine, directories) {
        Some(component) => Ok(component),
        // SAFETY: the bytes are wasmtime's own output.
        None => unsafe { Component::deserialize(engine, loaded.serialize()?) },
    }
}

/// The component, if one of the directories has its code.
pub(super) fn find(engine: &Engine, directories: &[PathBuf]) -> Option<Component> {
    let mut usable = directories
        .iter()
        .filter(|path| open_existing(path).is_ok());
    usable.find_map(|directory| read(engine, &directory.join(entry_name(engine))))
}

fn not_kept(obstacles: &[String]) -> String {
    match obstacles {
        [] => "not kept, since the cache is turned off".into(),
        _ => format!(
            "not kept, so every start compiles; set XDG_CACHE_HOME to a directory of your own ({})",
            obstacles.join("; ")
        ),
    }
}

fn compile(engine: &Engine, fate: &str) -> wasmtime::Result<Component> {
    LISTENER.get().inspect(|listener| listener(fate));
    Component::new(engine, COMPONENT)
}

fn entry_name(engine: &Engine) -> String {
    let mut settings = DefaultHasher::new();
    engine.precompile_compatibility_hash().hash(&mut settings);
    format!(
        "{}-{:016x}.{EXTENSION}",
        env!("COMPONENT_FINGERPRINT"),
        settings.finish()
    )
}

fn is_own(metadata: &Metadata) -> bool {
    metadata.uid() == rustix::process::geteuid().as_raw()
}

fn is_private(metadata: &Metadata) -> bool {
    is_own(metadata) && metadata.mode() & 0o022 == 0
}

fn open_existing(directory: &Path) -> io::Result<File> {
    // In a shared directory, someone else's link could be turned elsewhere after the check.
    let is_own_name = is_own(&fs::symlink_metadata(directory)?);
    let handle = is_own_name.then(|| File::open(directory)).transpose()?;
    match handle {
        Some(handle) if is_private(&handle.metadata()?) => Ok(handle),
        _ => Err(io::Error::other("someone else can write to it")),
    }
}

fn open_private(directory: &Path) -> io::Result<File> {
    open_existing(directory).or_else(|_| {
        DirBuilder::new()
            .recursive(true)
            .mode(0o700)
            .create(directory)?;
        open_existing(directory)
    })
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
    unsafe {
        // A file system that is mounted `noexec` cannot be run from in place.
        let copied = || Component::deserialize(engine, fs::read(entry).ok()?).ok();
        Component::deserialize_file(engine, entry)
            .ok()
            .or_else(copied)
    }
}

/// Passing a limit on the size of files would end the process with a signal.
fn may_write(bytes: usize) -> bool {
    let limit = rustix::process::getrlimit(rustix::process::Resource::Fsize).current;
    limit.is_none_or(|limit| limit >= bytes as u64)
}

/// For code that is in no file, wasmtime writes the memory that instances share to one of its own.
pub(super) fn may_write_memory_image() -> bool {
    may_write(COMPONENT.len())
}

fn write(directory: &Path, entry: &Path, code: &[u8]) -> io::Result<()> {
    if !may_write(code.len()) {
        return Err(io::ErrorKind::FileTooLarge.into());
    }
    // Named like an entry from the start, so that no script can write to it meanwhile.
    let mut file = tempfile::Builder::new()
        .suffix(entry.file_name().unwrap_or_default())
        .tempfile_in(directory)?;
    file.write_all(code)?;
    file.as_file().set_modified(seal(code.len() as u64))?;
    file.as_file().sync_all()?;
    file.persist(entry)?;
    // Another process may be removing them too.
    let _ = remove_old_entries(directory);
    Ok(())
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
