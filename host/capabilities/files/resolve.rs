//! From a path as spelt to the real path that grants are checked against.

use std::io;
use std::os::unix::ffi::OsStrExt;
use std::path::{Component, Path, PathBuf};

use crate::sandbox::{Fault, Gate, NAME_BYTE, SYSTEM_CALL, per};

/// As many as Linux follows.
const MAX_LINKS: usize = 40;

/// Follows every symlink that leads somewhere, and appends a tail that does not exist as written.
///
/// `step` is told of each path that is looked up, so that a long walk is paid for as it goes.
fn real_path<E: From<io::Error>>(
    path: &Path,
    mut step: impl FnMut(&Path) -> Result<(), E>,
) -> Result<PathBuf, E> {
    if path.as_os_str().is_empty() || path.as_os_str().as_bytes().contains(&0) {
        return Err(io::Error::other("it is empty or holds a NUL byte").into());
    }
    let mut real = if path.is_absolute() {
        PathBuf::new()
    } else {
        std::env::current_dir()?
    };
    let mut in_directory = true;
    for component in path.components() {
        match component {
            Component::ParentDir if in_directory => drop(real.pop()),
            Component::ParentDir => {
                return Err(
                    io::Error::other("`..` follows something that is not a directory").into(),
                );
            }
            Component::CurDir => {}
            Component::RootDir | Component::Prefix(_) => real.push(component),
            Component::Normal(name) => {
                real.push(name);
                if in_directory {
                    step(&real)?;
                    in_directory = follow(&mut real, &mut step)?;
                }
            }
        }
    }
    Ok(real)
}

/// Replaces `path` with its target if it is a link that has one. Says whether it is a directory.
fn follow<E>(path: &mut PathBuf, step: &mut impl FnMut(&Path) -> Result<(), E>) -> Result<bool, E> {
    match path.symlink_metadata() {
        Ok(metadata) if metadata.is_symlink() => {
            let target = path.canonicalize();
            // A link that leads nowhere may have been a loop, and followed as far as links go.
            let steps = target
                .as_ref()
                .map_or(MAX_LINKS, |target| target.components().count() + 2);
            (0..steps).try_for_each(|_| step(path))?;
            Ok(target.is_ok_and(|target| {
                *path = target;
                path.is_dir()
            }))
        }
        found => Ok(found.is_ok_and(|metadata| metadata.is_dir())),
    }
}

/// Fixes a granted root. One that cannot be resolved matches nothing, or is left out.
pub(crate) fn resolve_root(root: &Path) -> Option<PathBuf> {
    real_path::<io::Error>(root, |_| Ok(()))
        .or_else(|_| std::path::absolute(root))
        .ok()
}

enum Unresolved {
    Path(io::Error),
    Budget(crate::sandbox::Stop),
}

impl From<io::Error> for Unresolved {
    fn from(cause: io::Error) -> Self {
        Self::Path(cause)
    }
}

pub(crate) fn resolve(gate: &Gate, path: &Path) -> Result<PathBuf, Fault> {
    // Each step is looked up here, and opened and closed again when the path is used.
    let step = |path: &Path| {
        gate.charge(SYSTEM_CALL + per(NAME_BYTE, path.as_os_str().len()))
            .map_err(Unresolved::Budget)
    };
    real_path(path, step).map_err(|unresolved| match unresolved {
        Unresolved::Path(cause) => {
            Fault::invalid(format!("cannot resolve `{}`: {cause}", path.display()))
        }
        Unresolved::Budget(stop) => stop.into(),
    })
}

/// As [`resolve`], but a symlink in the last place is itself the subject.
pub(super) fn resolve_entry(gate: &Gate, path: &Path) -> Result<PathBuf, Fault> {
    match (path.parent(), path.file_name()) {
        (Some(parent), Some(name)) if !name.as_bytes().contains(&0) => {
            Ok(resolve(gate, &Path::new(".").join(parent))?.join(name))
        }
        _ => resolve(gate, path),
    }
}

/// As [`resolve`], but a dangling link gives the place where a write through it would land.
pub(super) fn resolve_for_writing(gate: &Gate, path: &Path) -> Result<PathBuf, Fault> {
    let mut real = resolve(gate, path)?;
    for _ in 0..MAX_LINKS {
        let (Ok(target), Some(parent)) = (real.read_link(), real.parent()) else {
            break;
        };
        real = resolve(gate, &parent.join(target))?;
    }
    Ok(real)
}
