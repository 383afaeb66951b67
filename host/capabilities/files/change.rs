//! The operations that change what is on disk.

use std::io;
use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::path::{Path, PathBuf};

use cap_std::fs::{DirBuilder, DirBuilderExt, OpenOptions, OpenOptionsExt};
use rand::distr::{Alphanumeric, SampleString};
use rustix::io::Errno;

use super::open_file::{CHUNK_BYTES, OpenFile, check_room};
use super::place::{self, Place};
use super::resolve::{resolve, resolve_entry, resolve_for_writing};
use super::{resolve_with, tree};
use crate::sandbox::wit::files::{Links, Removal, WriteMode};
use crate::sandbox::{DISK_CHANGE, DISK_RELEASE, Fault, Gate, Need};

const PERMISSION_BITS: u32 = 0o777;

/// Permits a change to `path`, and charges for it.
fn permit(gate: &Gate, operation: &'static str, need: Need) -> Result<(), Fault> {
    gate.permit(operation, need)?;
    Ok(gate.charge(DISK_CHANGE)?)
}

/// Charges for discarding what `path` holds, if it holds anything.
pub(super) fn charge_for_replacing(gate: &Gate, path: &Path) -> Result<(), Fault> {
    if path.symlink_metadata().is_ok_and(|old| old.len() > 0) {
        gate.charge(DISK_RELEASE)?;
    }
    Ok(())
}

fn random_name(prefix: &str) -> String {
    prefix.to_owned() + &Alphanumeric.sample_string(&mut rand::rng(), 12)
}

pub(super) async fn write(
    gate: &Gate,
    path: &Path,
    data: &[u8],
    mode: WriteMode,
) -> Result<bool, Fault> {
    let path = match mode {
        WriteMode::Replace | WriteMode::Append => resolve_for_writing(gate, path)?,
        WriteMode::Atomic | WriteMode::Exclusive => resolve(gate, path)?,
    };
    gate.permit("fs.write", Need::Write(&path))?;
    gate.charge(if mode == WriteMode::Append {
        DISK_CHANGE / 4
    } else {
        DISK_CHANGE
    })?;
    // Before opening, so that a write that does not fit truncates nothing.
    check_room(gate, data.len() as u64)?;
    if matches!(mode, WriteMode::Replace | WriteMode::Atomic) {
        charge_for_replacing(gate, &path)?;
    }
    let mut options = OpenOptions::new();
    let file = match mode {
        WriteMode::Replace => {
            OpenFile::open(gate, &path, options.write(true).create(true).truncate(true)).await?
        }
        WriteMode::Append => OpenFile::open(gate, &path, options.append(true).create(true)).await?,
        WriteMode::Atomic => return write_atomically(gate, &path, data).await.map(|()| true),
        WriteMode::Exclusive => match Place::of(&path)
            .and_then(|place| place.open(options.write(true).create_new(true)))
        {
            Err(cause) if cause.kind() == io::ErrorKind::AlreadyExists => return Ok(false),
            opened => OpenFile::new(&path, opened)?,
        },
    };
    file.write(gate, data).await.map(|()| true)
}

async fn write_atomically(gate: &Gate, path: &Path, data: &[u8]) -> Result<(), Fault> {
    /// Removes the temporary file unless it has been renamed, however the write ends.
    struct Scratch<'a>(Place<'a>);
    impl Drop for Scratch<'_> {
        fn drop(&mut self) {
            let _ = self.0.parent.remove_file(self.0.name);
        }
    }

    let failed = |cause| Fault::io(path, &cause);
    gate.charge(DISK_CHANGE)?;
    let (target, name) = (Place::of(path).map_err(failed)?, random_name(".airsl-"));
    let old = target.metadata().ok();
    // If the directory is a root, the temporary file would lie outside it.
    if old.as_ref().is_some_and(|old| old.is_dir()) {
        return Err(failed(Errno::ISDIR.into()));
    }
    let scratch = Scratch(Place {
        parent: target.parent.try_clone().map_err(failed)?,
        name: name.as_ref(),
    });
    let file = OpenFile::new(
        path,
        scratch
            .0
            .open(OpenOptions::new().write(true).create_new(true)),
    )?;
    if let Some(old) = old.filter(|old| old.is_file()) {
        let mode = cap_std::fs::PermissionsExt::mode(&old.permissions()) & PERMISSION_BITS;
        file.file
            .set_permissions(std::fs::Permissions::from_mode(mode))
            .map_err(failed)?;
    }
    file.write(gate, data).await?;
    target
        .parent
        .rename(&name, &target.parent, target.name)
        .map_err(failed)
}

pub(super) fn make_directory(gate: &Gate, path: &Path) -> Result<(), Fault> {
    let path = resolve(gate, path)?;
    gate.permit("fs.mkdir", Need::Write(&path))?;
    let made = place::make_directories(&path, |parent, name| {
        gate.charge(DISK_CHANGE).map_err(io::Error::other)?;
        parent.create_dir(name)
    });
    made.map(drop).map_err(|cause| Fault::io(&path, &cause))
}

pub(super) async fn remove(gate: &Gate, path: &Path, what: Removal) -> Result<(), Fault> {
    let path = resolve_entry(gate, path)?;
    permit(gate, "fs.remove", Need::WriteTree(&path))?;
    let failed = |cause| Fault::io(&path, &cause);
    let place = Place::of(&path).map_err(failed)?;
    let kind = place.metadata().map_err(failed)?.file_type();
    match what {
        Removal::Tree if !kind.is_symlink() => return tree::remove(gate, &path, place).await,
        Removal::Entry if kind.is_dir() => {
            gate.charge(DISK_RELEASE)?;
            place.parent.remove_dir(place.name)
        }
        _ => place.parent.remove_file(place.name),
    }
    .map_err(failed)
}

pub(super) async fn copy(gate: &Gate, source: &Path, target: &Path) -> Result<(), Fault> {
    let (source, target) = (resolve(gate, source)?, resolve_for_writing(gate, target)?);
    gate.permit("fs.read", Need::Read(&source))?;
    permit(gate, "fs.write", Need::Write(&target))?;
    let from = OpenFile::open(gate, &source, OpenOptions::new().read(true)).await?;
    if !from.metadata.is_file() {
        return Err(from.fault(&io::Error::other("it is not a regular file")));
    }
    check_room(gate, from.metadata.len())?;
    charge_for_replacing(gate, &target)?;
    let mode = from.metadata.mode() & PERMISSION_BITS;
    // Not truncated on opening: it may be the source under another name.
    let to = OpenFile::open(
        gate,
        &target,
        OpenOptions::new().write(true).create(true).mode(mode),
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

pub(super) fn rename(gate: &Gate, source: &Path, target: &Path, links: Links) -> Result<(), Fault> {
    let (source, target) = (
        resolve_with(gate, source, links)?,
        resolve_with(gate, target, links)?,
    );
    gate.permit("fs.rename", Need::WriteTree(&source))?;
    permit(gate, "fs.rename", Need::WriteTree(&target))?;
    charge_for_replacing(gate, &target)?;
    let from = Place::of(&source)
        .and_then(|from| from.metadata().map(|_| from))
        .map_err(|cause| Fault::io(&source, &cause))?;
    Place::of(&target)
        .and_then(|to| from.parent.rename(from.name, &to.parent, to.name))
        .map_err(|cause| Fault::io(&target, &cause))
}

pub(super) fn temporary(gate: &Gate, directory: bool) -> Result<PathBuf, Fault> {
    let base = resolve(gate, &std::env::temp_dir())?;
    permit(gate, "fs.temporary", Need::Write(&base))?;
    let path = base.join(random_name("airsl-"));
    let made = Place::of(&path).and_then(|place| match directory {
        true => place
            .parent
            .create_dir_with(place.name, DirBuilder::new().mode(0o700)),
        false => place
            .open(OpenOptions::new().write(true).create_new(true).mode(0o600))
            .map(drop),
    });
    made.map_err(|cause| Fault::io(&base, &cause))?;
    Ok(path)
}
