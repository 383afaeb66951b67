//! From a path as a script spelt it to the real path that is judged. Each look-up is paid for.

use std::borrow::Cow;
use std::io;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use crate::base::paths::{MAX_LINKS, names_descriptor, real_path};
use crate::sandbox::wit::files::Links;
use crate::sandbox::{Fault, Gate, NAME_BYTE, SYSTEM_CALL, Stop, per};

/// An absolute path with no `..` in it, and no symlink that leads anywhere before its last name.
///
/// It gives no access by itself.
#[derive(Clone)]
pub(crate) struct RealPath(pub(in crate::sandbox::gate) PathBuf);

impl RealPath {
    pub(in crate::sandbox::gate) fn text(&self) -> Cow<'_, str> {
        self.0.to_string_lossy()
    }
}

enum Unresolved {
    Path(io::Error),
    Budget(Stop),
}

impl From<io::Error> for Unresolved {
    fn from(cause: io::Error) -> Self {
        Self::Path(cause)
    }
}

impl Gate {
    /// Follows every symlink that leads somewhere.
    pub fn resolve(&self, path: impl AsRef<Path>) -> Result<RealPath, Fault> {
        let path = path.as_ref();
        // Each step is looked up here, and opened and closed again when the path is used.
        let step = |path: &Path| {
            self.charge(2 * SYSTEM_CALL + per(NAME_BYTE, path.as_os_str().len()))
                .map_err(Unresolved::Budget)
        };
        match real_path(path, step) {
            Ok(real) => Ok(RealPath(real)),
            Err(Unresolved::Budget(stop)) => Err(stop.into()),
            Err(Unresolved::Path(cause)) => Err(Fault::invalid(format!(
                "cannot resolve `{}`: {cause}",
                path.display()
            ))),
        }
    }

    /// As [`resolve`](Self::resolve), but a symlink in the last place may itself be the subject.
    pub fn resolve_with(&self, path: &str, links: Links) -> Result<RealPath, Fault> {
        let path = Path::new(path);
        match (links, path.parent(), path.file_name()) {
            (Links::Keep, Some(parent), Some(name)) if !name.as_bytes().contains(&0) => {
                let parent = self.resolve(Path::new(".").join(parent))?;
                Ok(RealPath(parent.0.join(name)))
            }
            _ => self.resolve(path),
        }
    }

    /// As [`resolve`](Self::resolve), but a dangling link gives the place where a write would land.
    pub fn resolve_for_writing(&self, path: &str) -> Result<RealPath, Fault> {
        let mut real = self.resolve(path)?;
        for _ in 0..MAX_LINKS {
            let (Ok(target), Some(parent)) = (real.0.read_link(), real.0.parent()) else {
                break;
            };
            if names_descriptor(&real.0) {
                break;
            }
            real = self.resolve(parent.join(target))?;
        }
        Ok(real)
    }

    pub fn temporary_directory(&self) -> Result<RealPath, Fault> {
        self.resolve(std::env::temp_dir())
    }

    /// The name of the directory that relative paths start from. It needs no grant.
    pub fn working_directory(&self) -> Result<PathBuf, Fault> {
        self.charge(SYSTEM_CALL)?;
        std::env::current_dir().map_err(|cause| Fault::io(".", &cause))
    }
}
