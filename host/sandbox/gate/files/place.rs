//! Reaching a checked path without being led anywhere else.
//!
//! A resolved path has no symlink in it. So it is opened a directory at a time, following none:
//! a link that is swapped in after the check makes the operation fail.

use std::ffi::OsStr;
use std::fs::File;
use std::io;
use std::path::Path;

use cap_fs_ext::{DirExt, FollowSymlinks, OpenOptionsFollowExt, OpenOptionsSyncExt};
use cap_std::fs::{Dir, Metadata, OpenOptions};
use rustix::io::Errno;

use crate::base::linux::open_directory_at_once;
use crate::base::paths::names_descriptor;

/// One name in a directory that is held open.
pub(crate) struct Place<'a> {
    pub parent: Dir,
    pub name: &'a OsStr,
}

fn descend(path: &Path, mut enter: impl FnMut(&Dir, &OsStr) -> io::Result<Dir>) -> io::Result<Dir> {
    let top = Dir::open_ambient_dir("/", cap_std::ambient_authority())?;
    path.iter()
        .skip(1)
        .try_fold(top, |directory, name| enter(&directory, name))
}

/// Opening a dangling link fails because it is a link. That its target is missing tells more.
fn explain(path: &Path, cause: io::Error) -> io::Error {
    match Errno::from_io_error(&cause) {
        Some(Errno::LOOP | Errno::NOTDIR) => path.metadata().err().unwrap_or(cause),
        _ => cause,
    }
}

pub(super) fn open_directory(path: &Path) -> io::Result<Dir> {
    if let Some(directory) = open_directory_at_once(path) {
        return Ok(Dir::from(directory));
    }
    descend(path, |directory, name| directory.open_dir_nofollow(name))
        .map_err(|cause| explain(path, cause))
}

/// Opens `path`, calling `create` to make each directory on the way that is missing.
pub(super) fn make_directories(
    path: &Path,
    mut create: impl FnMut(&Dir, &OsStr) -> io::Result<()>,
) -> io::Result<Dir> {
    descend(path, |directory, name| {
        directory
            .open_dir_nofollow(name)
            .or_else(|_| match create(directory, name) {
                // Another process may have made it meanwhile; if it is no directory, this is the error.
                Err(taken) if taken.kind() == io::ErrorKind::AlreadyExists => {
                    directory.open_dir_nofollow(name).or(Err(taken))
                }
                created => created.and_then(|()| directory.open_dir_nofollow(name)),
            })
    })
}

/// Never blocks, even on a FIFO.
pub(super) fn open_file(path: &Path, options: &mut OpenOptions) -> io::Result<File> {
    if names_descriptor(path) {
        let authority = cap_std::ambient_authority();
        return cap_std::fs::File::open_ambient_with(path, options.nonblock(true), authority)
            .map(cap_std::fs::File::into_std);
    }
    Place::of(path)?
        .open(options)
        .map_err(|cause| explain(path, cause))
}

impl<'a> Place<'a> {
    pub(super) fn of(path: &'a Path) -> io::Result<Self> {
        let parent = open_directory(path.parent().unwrap_or(path))?;
        Ok(Self {
            parent,
            name: path.file_name().unwrap_or(".".as_ref()),
        })
    }

    pub fn metadata(&self) -> io::Result<Metadata> {
        self.parent.symlink_metadata(self.name)
    }

    /// Never blocks, even on a FIFO.
    pub fn open(&self, options: &mut OpenOptions) -> io::Result<File> {
        let file = self
            .parent
            .open_with(self.name, options.follow(FollowSymlinks::No).nonblock(true))?;
        Ok(file.into_std())
    }
}
