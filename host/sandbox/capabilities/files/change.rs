//! The operations that change what is on disk.

use std::io;
use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::path::PathBuf;

use cap_std::fs::{DirBuilder, DirBuilderExt, OpenOptions, OpenOptionsExt};
use rand::distr::{Alphanumeric, SampleString};
use rustix::io::Errno;

use super::open_file::{CHUNK_BYTES, OpenFile, check_room};
use super::{Replacement, tree};
use crate::sandbox::gate::files::{Read, Write};
use crate::sandbox::wit::files::{Links, Removal, WriteMode};
use crate::sandbox::{DISK_CHANGE, DISK_RELEASE, Fault, Gate};

pub(super) const PERMISSION_BITS: u32 = 0o777;

/// Charges for discarding what was there, unless it was empty.
pub(super) fn charge_for_replacing(gate: &Gate, was_empty: bool) -> Result<(), Fault> {
    Ok(gate.charge(if was_empty { 0 } else { DISK_RELEASE })?)
}

pub(super) fn random_name(prefix: &str) -> String {
    prefix.to_owned() + &Alphanumeric.sample_string(&mut rand::rng(), 12)
}

pub(super) async fn write(
    gate: &Gate,
    path: &str,
    data: &[u8],
    mode: WriteMode,
) -> Result<bool, Fault> {
    let path = match mode {
        WriteMode::Atomic => return write_atomically(gate, path, data).await.map(|()| true),
        WriteMode::Exclusive => gate.resolve(path)?,
        WriteMode::Replace | WriteMode::Append => gate.resolve_for_writing(path)?,
    };
    let (target, appends) = (
        gate.permit("fs.write", Write(path))?,
        mode == WriteMode::Append,
    );
    gate.charge(if appends {
        DISK_CHANGE / 4
    } else {
        DISK_CHANGE
    })?;
    // Before opening, so that a write that does not fit truncates nothing.
    check_room(gate, data.len() as u64)?;
    let file = if mode == WriteMode::Exclusive {
        match target.create_new() {
            Err(cause) if cause.kind() == io::ErrorKind::AlreadyExists => return Ok(false),
            opened => OpenFile::new(target.path(), opened)?,
        }
    } else {
        charge_for_replacing(gate, appends || target.is_empty())?;
        let mut options = OpenOptions::new();
        options
            .write(true)
            .create(true)
            .append(appends)
            .truncate(!appends);
        OpenFile::writing(gate, &target, &mut options, None).await?
    };
    file.write(gate, data).await.map(|()| true)
}

async fn write_atomically(gate: &Gate, path: &str, data: &[u8]) -> Result<(), Fault> {
    let replacement = Replacement::begin(gate, path, data.len() as u64).await?;
    replacement.write(gate, data).await?;
    replacement.finish()
}

pub(super) fn make_directory(gate: &Gate, path: &str) -> Result<(), Fault> {
    let target = gate.permit("fs.mkdir", Write(gate.resolve(path)?))?;
    let made = target.make_directories(|parent, name| {
        gate.charge(DISK_CHANGE).map_err(io::Error::other)?;
        parent.create_dir(name)
    });
    made.map_err(|cause| Fault::io(target.path(), &cause))
}

pub(super) async fn remove(gate: &Gate, path: &str, what: Removal) -> Result<(), Fault> {
    let path = gate.resolve_with(path, Links::Keep)?;
    let entry = gate
        .permit_replacing("fs.remove", path, what == Removal::Tree)
        .await?;
    gate.charge(DISK_CHANGE)?;
    let failed = |cause| Fault::io(entry.path(), &cause);
    let place = entry.place().map_err(failed)?;
    let kind = place.metadata().map_err(failed)?.file_type();
    if entry.includes_contents() && !kind.is_symlink() {
        return tree::remove(gate, entry.path(), place).await;
    }
    match what {
        Removal::Entry if kind.is_dir() => {
            gate.charge(DISK_RELEASE)?;
            place.parent.remove_dir(place.name)
        }
        _ => place.parent.remove_file(place.name),
    }
    .map_err(failed)
}

pub(super) async fn copy(gate: &Gate, source: &str, target: &str) -> Result<(), Fault> {
    let (source, target) = (gate.resolve(source)?, gate.resolve_for_writing(target)?);
    let source = gate.permit("fs.read", Read(source))?;
    let target = gate.permit("fs.write", Write(target))?;
    gate.charge(DISK_CHANGE)?;
    let from = OpenFile::reading(gate, &source)?;
    if !from.metadata.is_file() {
        return Err(from.fault(&io::Error::other("it is not a regular file")));
    }
    check_room(gate, from.metadata.len())?;
    charge_for_replacing(gate, target.is_empty())?;
    let mode = from.metadata.mode() & PERMISSION_BITS;
    // Not truncated on opening: it may be the source under another name.
    let to = OpenFile::writing(
        gate,
        &target,
        OpenOptions::new().write(true).create(true).mode(mode),
        None,
    )
    .await?;
    if (from.metadata.dev(), from.metadata.ino()) == (to.metadata.dev(), to.metadata.ino()) {
        return Ok(());
    }
    if to.metadata.is_file() {
        let failed = |cause| to.fault(&cause);
        // Truncating even an empty file makes some file systems write it out on closing.
        if to.metadata.len() > 0 {
            to.file.set_len(0).map_err(failed)?;
        }
        to.file
            .set_permissions(std::fs::Permissions::from_mode(mode))
            .map_err(failed)?;
    }
    loop {
        let chunk = from.read(gate, CHUNK_BYTES).await?;
        if chunk.is_empty() {
            return Ok(());
        }
        to.write(gate, &chunk).await?;
    }
}

pub(super) async fn rename(
    gate: &Gate,
    source: &str,
    target: &str,
    links: Links,
) -> Result<(), Fault> {
    let (source, target) = (
        gate.resolve_with(source, links)?,
        gate.resolve_with(target, links)?,
    );
    let source = gate.permit_moving("fs.rename", source).await?;
    let target = gate.permit_replacing("fs.rename", target, false).await?;
    gate.charge(DISK_CHANGE)?;
    charge_for_replacing(gate, target.is_empty())?;
    let (moved, from) = source
        .place()
        .and_then(|from| Ok((from.metadata()?, from)))
        .map_err(|cause| Fault::io(source.path(), &cause))?;
    if !moved.is_dir() && !target.takes_files() {
        return Err(Fault::io(target.path(), &Errno::NOTDIR.into()));
    }
    target
        .place()
        .and_then(|to| from.parent.rename(from.name, &to.parent, to.name))
        .map_err(|cause| Fault::io(target.path(), &cause))
}

pub(super) fn temporary(gate: &Gate, directory: bool) -> Result<PathBuf, Fault> {
    let base = gate.permit("fs.temporary", Write(gate.temporary_directory()?))?;
    gate.charge(DISK_CHANGE)?;
    let name = random_name("airsl-");
    let made = base.open_directory().and_then(|parent| match directory {
        true => parent.create_dir_with(&name, DirBuilder::new().mode(0o700)),
        false => parent
            .open_with(
                &name,
                OpenOptions::new().write(true).create_new(true).mode(0o600),
            )
            .map(drop),
    });
    made.map_err(|cause| Fault::io(base.path(), &cause))?;
    Ok(base.path().join(name))
}
