//! The `files` interface, on WASI's preopened directories.

pub mod entries;
mod errno;
mod open;
mod place;
mod tree;

use wasip2::filesystem::types::{Descriptor, DescriptorType, ErrorCode, OpenFlags};
use wasip2::random::random::get_random_u64;

use self::open::{CHUNK_BYTES, File};
pub use self::open::{close, open, read_chunk, seek, write_chunk};
#[cfg(not(feature = "command"))]
pub use self::place::preopens;
use self::place::{Access, Place};
use super::Failure;
pub use super::wit::files::{
    FileKind, Handle, Links, Metadata, OpenMode, Origin, Removal, WriteMode,
};
use crate::vm::vm;

fn readable(path: &str) -> Result<Place, Failure> {
    Place::of(path, Links::Follow, Access::Read)
}

fn writable(path: &str) -> Result<Place, Failure> {
    Place::of(path, Links::Follow, Access::Write)
}

fn random_name(prefix: &str) -> String {
    format!("{prefix}{:016x}", get_random_u64())
}

fn create_new(place: &Place) -> Result<File, Failure> {
    File::open(place, OpenMode::Append, OpenFlags::EXCLUSIVE)
}

fn move_to(source: &Place, target: &Place) -> Result<(), Failure> {
    source.refuse_if_root()?;
    target.refuse_if_root()?;
    source.call(|root, name| root.rename_at(name, target.directory(), &target.name))
}

pub fn read(path: &str) -> Result<Vec<u8>, Failure> {
    let mut file = File::open(&readable(path)?, OpenMode::Read, OpenFlags::empty())?;
    let mut all = Vec::new();
    loop {
        let chunk = file.read(CHUNK_BYTES)?;
        if chunk.is_empty() {
            return Ok(all);
        }
        if all.len() + chunk.len() > vm().heap_limit.get() {
            return Err(Failure::TooLarge);
        }
        all.extend_from_slice(&chunk);
    }
}

pub fn write(path: &str, data: &[u8], mode: WriteMode) -> Result<bool, Failure> {
    let place = writable(path)?;
    match mode {
        WriteMode::Replace => {
            File::open(&place, OpenMode::Write, OpenFlags::empty())?.write(data)?
        }
        WriteMode::Append => {
            File::open(&place, OpenMode::Append, OpenFlags::empty())?.write(data)?
        }
        WriteMode::Atomic => write_atomically(&place, data)?,
        WriteMode::Exclusive => match create_new(&place) {
            Err(failure) if errno::is(&failure, ErrorCode::Exist) => return Ok(false),
            created => created?.write(data)?,
        },
    }
    Ok(true)
}

fn write_atomically(place: &Place, data: &[u8]) -> Result<(), Failure> {
    let scratch = place.join(&random_name("../.airsl-"))?;
    let written = create_new(&scratch)?.write(data);
    written
        .and_then(|()| move_to(&scratch, place))
        .inspect_err(|_| {
            // The first failure is the one to report.
            let _ = scratch.call(Descriptor::unlink_file_at);
        })
}

pub fn stat(path: &str, links: Links) -> Result<Metadata, Failure> {
    let found = Place::of(path, links, Access::Read)?.stat()?;
    Ok(Metadata {
        kind: match found.type_ {
            DescriptorType::RegularFile => FileKind::File,
            DescriptorType::Directory => FileKind::Directory,
            DescriptorType::SymbolicLink => FileKind::Symlink,
            _ => FileKind::Other,
        },
        size: found.size,
        modified: found
            .data_modification_timestamp
            .map_or(0, |time| time.seconds.cast_signed()),
        // WASI does not show permissions.
        readonly: false,
    })
}

pub fn canonicalize(path: &str) -> Result<String, Failure> {
    Ok(readable(path)?.path)
}

pub fn list_directory(path: &str) -> Result<Vec<String>, Failure> {
    Ok(tree::entries(&readable(path)?)?
        .into_iter()
        .map(|entry| entry.name)
        .collect())
}

pub fn walk(path: &str) -> Result<Vec<String>, Failure> {
    let mut walk = tree::Walk::default();
    walk.enter(&readable(path)?, "", 0)?;
    Ok(walk.paths)
}

pub fn make_directory(path: &str) -> Result<(), Failure> {
    tree::make(&writable(path)?)
}

pub fn remove(path: &str, what: Removal) -> Result<(), Failure> {
    let place = Place::of(path, Links::Keep, Access::Write)?;
    place.refuse_if_root()?;
    match (what, place.stat()?.type_) {
        (_, DescriptorType::SymbolicLink) => place.call(Descriptor::unlink_file_at),
        (Removal::Tree, _) => tree::remove(&place, 0),
        (Removal::Entry, DescriptorType::Directory) => place.call(Descriptor::remove_directory_at),
        (_, DescriptorType::Directory) => Err(place.failure(ErrorCode::IsDirectory)),
        _ => place.call(Descriptor::unlink_file_at),
    }
}

pub fn copy(source: &str, target: &str) -> Result<(), Failure> {
    let (source, target) = (readable(source)?, writable(target)?);
    let mut from = File::open(&source, OpenMode::Read, OpenFlags::empty())?;
    // The target may be the source under another name, so it is overwritten and only then cut.
    let mut to = File::open(&target, OpenMode::ReadUpdate, OpenFlags::CREATE)?;
    let mut size = 0;
    loop {
        let chunk = from.read(CHUNK_BYTES)?;
        if chunk.is_empty() {
            return to
                .descriptor
                .set_size(size)
                .map_err(|code| target.failure(code));
        }
        to.write(&chunk)?;
        size += chunk.len() as u64;
    }
}

pub fn rename(source: &str, target: &str, links: Links) -> Result<(), Failure> {
    let place = |path| Place::of(path, links, Access::Write);
    move_to(&place(source)?, &place(target)?)
}

pub fn temporary(directory: bool) -> Result<String, Failure> {
    let base = super::variables::get("TMPDIR", false)?;
    let place = writable(base.as_deref().unwrap_or("/tmp"))?.join(&random_name("airsl-"))?;
    match directory {
        true => place.call(Descriptor::create_directory_at)?,
        false => drop(create_new(&place)?),
    }
    Ok(place.path)
}

pub fn working_directory() -> Result<String, Failure> {
    Ok(place::working_directory())
}
