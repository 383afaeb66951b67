//! From a path as spelt to the real path that grants are checked against.

use std::io;
use std::os::unix::ffi::OsStrExt;
use std::path::{Component, Path, PathBuf};

use crate::sandbox::{Fault, Gate, NAME_BYTE, SYSTEM_CALL, per};

/// As many as Linux follows.
const MAX_LINKS: usize = 40;

#[derive(Clone, Copy, PartialEq)]
enum Found {
    Directory,
    Other,
    /// Also a link that leads nowhere.
    Nothing,
    /// `..` came after something that is not a directory.
    NoWayUp,
}

/// Links are followed here and not by the system, so that each look-up is paid for.
struct Walk<Step> {
    /// Told of each path that is looked up.
    step: Step,
    links_left: usize,
}

impl<E, Step: FnMut(&Path) -> Result<(), E>> Walk<Step> {
    /// Moves `real`, a directory, along `path`.
    fn along(&mut self, real: &mut PathBuf, path: &Path) -> Result<Found, E> {
        let mut found = Found::Directory;
        for component in path.components() {
            match component {
                Component::ParentDir if found == Found::Directory => drop(real.pop()),
                Component::ParentDir => return Ok(Found::NoWayUp),
                Component::CurDir => {}
                Component::RootDir | Component::Prefix(_) => real.push(component),
                Component::Normal(name) => {
                    real.push(name);
                    found = match found {
                        Found::Directory => self.look_up(real)?,
                        _ => Found::Nothing,
                    };
                }
            }
        }
        Ok(found)
    }

    /// Replaces `path` with its target if it is a link that has one.
    fn look_up(&mut self, path: &mut PathBuf) -> Result<Found, E> {
        (self.step)(path)?;
        match path.symlink_metadata() {
            Ok(metadata) if metadata.is_dir() => return Ok(Found::Directory),
            Ok(metadata) if !metadata.is_symlink() => return Ok(Found::Other),
            Ok(_) if self.links_left > 0 => self.links_left -= 1,
            _ => return Ok(Found::Nothing),
        }
        let (Ok(link), Some(parent)) = (path.read_link(), path.parent()) else {
            return Ok(Found::Nothing);
        };
        (self.step)(&link)?;
        let mut target = parent.to_path_buf();
        let found = self.along(&mut target, &link)?;
        if !matches!(found, Found::Directory | Found::Other) {
            return Ok(Found::Nothing);
        }
        *path = target;
        Ok(found)
    }
}

/// Follows every symlink that leads somewhere, and appends a tail that does not exist as written.
fn real_path<E: From<io::Error>>(
    path: &Path,
    mut step: impl FnMut(&Path) -> Result<(), E>,
) -> Result<PathBuf, E> {
    if path.as_os_str().is_empty() || path.as_os_str().as_bytes().contains(&0) {
        return Err(io::Error::other("it is empty or holds a NUL byte").into());
    }
    let mut real = PathBuf::new();
    if path.is_relative() {
        real = std::env::current_dir()?;
        // These need no looking up, but may each be opened when the path is used.
        real.iter()
            .skip(1)
            .try_for_each(|name| step(name.as_ref()))?;
    }
    let mut walk = Walk {
        step,
        links_left: MAX_LINKS,
    };
    if walk.along(&mut real, path)? == Found::NoWayUp {
        return Err(io::Error::other("`..` follows something that is not a directory").into());
    }
    Ok(real)
}

/// Whether a resolved path is the system's name for one of this process's descriptors.
///
/// Such a name is left after resolving when it leads to a pipe, which has no path of its own.
pub(super) fn names_descriptor(path: &Path) -> bool {
    ["/dev/stdin", "/dev/stdout", "/dev/stderr"]
        .iter()
        .any(|name| path == Path::new(name))
        || (path.starts_with("/proc")
            && path.parent() == Some(format!("/proc/{}/fd", std::process::id()).as_ref()))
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
        gate.charge(2 * SYSTEM_CALL + per(NAME_BYTE, path.as_os_str().len()))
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
        if names_descriptor(&real) {
            break;
        }
        real = resolve(gate, &parent.join(target))?;
    }
    Ok(real)
}
