//! What can be done with a path that has passed the gate.

use std::ffi::OsStr;
use std::fs::File;
use std::io;
use std::os::unix::fs::FileTypeExt;
use std::path::{Path, PathBuf};

use cap_std::fs::{Dir, Metadata, OpenOptions};
use rustix::fs::{AtFlags, Timestamps, utimensat};
use rustix::io::Errno;

use super::RealPath;
use super::place::{self, Place};
use crate::base::paths::names_descriptor;
use crate::sandbox::Gate;
use crate::sandbox::gate::need::Passed;

pub(crate) struct Readable<'g> {
    gate: &'g Gate,
    path: PathBuf,
}

impl<'g> Readable<'g> {
    pub(in crate::sandbox::gate) fn new(gate: &'g Gate, path: RealPath, _: Passed) -> Self {
        Self { gate, path: path.0 }
    }

    pub fn path(&self) -> &Path {
        &self.path
    }

    pub fn open(&self) -> io::Result<File> {
        place::open_file(&self.path, OpenOptions::new().read(true))
    }

    pub fn open_directory(&self) -> io::Result<Dir> {
        place::open_directory(&self.path)
    }

    /// Of the entry itself. With `through_descriptor`, of the pipe that a name like `/dev/stdin` means.
    pub fn metadata(&self, through_descriptor: bool) -> io::Result<Metadata> {
        if through_descriptor && names_descriptor(&self.path) {
            return self.path.metadata().map(Metadata::from_just_metadata);
        }
        Place::of(&self.path)?.metadata()
    }

    /// What it holds, if it is a symlink.
    pub fn link_target(&self) -> io::Result<PathBuf> {
        let place = Place::of(&self.path)?;
        place.parent.read_link_contents(place.name)
    }

    /// Whether a walk may enter this directory below it.
    pub fn may_enter(&self, relative: &Path) -> bool {
        self.gate.hidden_denial(&self.path.join(relative)).is_none()
    }
}

pub(crate) struct Writable(pub(super) RealPath);

impl Writable {
    pub fn path(&self) -> &Path {
        &self.0.0
    }

    /// Opens it for writing as `options` say, and for reading too only if that has been permitted.
    pub fn open(&self, options: &mut OpenOptions, reading: Option<&Readable>) -> io::Result<File> {
        self.check_could_be_file()?;
        let reads = reading.is_some_and(|readable| readable.path == self.0.0);
        place::open_file(&self.0.0, options.read(reads))
    }

    /// Makes a file, unless anything at all has its name.
    pub fn create_new(&self) -> io::Result<File> {
        self.check_could_be_file()?;
        Place::of(&self.0.0)?.open(OpenOptions::new().write(true).create_new(true))
    }

    fn check_could_be_file(&self) -> io::Result<()> {
        match self.0.is_spelt_as_directory() {
            true => Err(Errno::ISDIR.into()),
            false => Ok(()),
        }
    }

    /// Opens it as a directory, to make new entries in.
    pub fn open_directory(&self) -> io::Result<Dir> {
        place::open_directory(&self.0.0)
    }

    /// Makes a directory in one that is there already.
    pub fn make_directory(&self) -> io::Result<()> {
        let place = Place::of(&self.0.0)?;
        place.parent.create_dir(place.name)
    }

    pub fn set_times(&self, times: &Timestamps) -> io::Result<()> {
        let place = Place::of(&self.0.0)?;
        Ok(utimensat(
            &place.parent,
            place.name,
            times,
            AtFlags::SYMLINK_NOFOLLOW,
        )?)
    }

    /// Calls `create` to make it, and each directory on the way that is missing.
    pub fn make_directories(
        &self,
        create: impl FnMut(&Dir, &OsStr) -> io::Result<()>,
    ) -> io::Result<()> {
        place::make_directories(&self.0.0, create).map(drop)
    }

    pub fn is_empty(&self) -> bool {
        is_empty(&self.0.0)
    }

    pub fn is_fifo(&self) -> bool {
        let found = self.0.0.symlink_metadata();
        found.is_ok_and(|found| found.file_type().is_fifo())
    }
}

/// An entry that may be removed, or have another put in its place.
pub(crate) struct Replaceable {
    pub(super) path: PathBuf,
    pub(super) with_contents: bool,
    pub(super) takes_files: bool,
}

impl Replaceable {
    pub fn path(&self) -> &Path {
        &self.path
    }

    /// Whether a file may be put in its place, which is not so if it was spelt as a directory.
    pub fn takes_files(&self) -> bool {
        self.takes_files
    }

    /// Whether all that is below it may go too.
    pub fn includes_contents(&self) -> bool {
        self.with_contents
    }

    pub fn place(&self) -> io::Result<Place<'_>> {
        Place::of(&self.path)
    }

    pub fn is_empty(&self) -> bool {
        is_empty(&self.path)
    }
}

/// An entry that may be given another name.
pub(crate) struct Movable(pub(super) PathBuf);

impl Movable {
    pub fn path(&self) -> &Path {
        &self.0
    }

    pub fn place(&self) -> io::Result<Place<'_>> {
        Place::of(&self.0)
    }
}

/// A directory that a child process may start in.
pub(crate) struct WorkingDirectory(pub(super) PathBuf);

impl WorkingDirectory {
    pub fn path(&self) -> &Path {
        &self.0
    }
}

/// Whether overwriting it would free no blocks.
fn is_empty(path: &Path) -> bool {
    !path.symlink_metadata().is_ok_and(|old| old.len() > 0)
}
