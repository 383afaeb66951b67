//! From a path as a script spelt it to the real path that is judged. Each look-up is paid for.

use std::borrow::Cow;
use std::fs::Metadata;
use std::io;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use rustix::io::Errno;

use crate::base::paths::{MAX_LINKS, names_descriptor, real_path};
use crate::sandbox::wit::files::Links;
use crate::sandbox::{Fault, Gate, NAME_BYTE, SYSTEM_CALL, Stop, per};

/// An absolute path with no `..` in it, and no symlink that leads anywhere before its last name.
///
/// It gives no access by itself. One that a sealed policy did not resolve at all is empty, and so lies
/// in no root.
#[derive(Clone)]
pub(crate) struct RealPath(pub(in crate::sandbox::gate) PathBuf, Spelling);

/// What matters of how the script wrote a path.
#[derive(Clone, Default)]
struct Spelling {
    /// Kept under a sealed policy, where it is all that a refusal shows.
    text: Option<String>,
    /// It ended in `/` or `/.`, and so cannot name a file.
    is_directory: bool,
}

impl RealPath {
    pub(super) fn is_spelt_as_directory(&self) -> bool {
        self.1.is_directory
    }

    /// Fails where a file is named as if it were a directory. For a path that has been permitted.
    pub(in crate::sandbox::gate) fn check_kind(&self) -> Result<(), Fault> {
        let is_file = |found: Metadata| !found.is_dir() && !found.is_symlink();
        match self.1.is_directory && self.0.symlink_metadata().is_ok_and(is_file) {
            true => Err(Fault::io(&self.0, &Errno::NOTDIR.into())),
            false => Ok(()),
        }
    }

    pub(in crate::sandbox::gate) fn text(&self) -> Cow<'_, str> {
        match self.0.as_os_str().is_empty() {
            true => self.shown(),
            false => self.0.to_string_lossy(),
        }
    }

    /// How a refusal names it to the script.
    pub(super) fn shown(&self) -> Cow<'_, str> {
        self.1
            .text
            .as_deref()
            .map_or_else(|| self.0.to_string_lossy(), Cow::from)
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
    /// Follows every symlink that leads somewhere, in a path that the host chose.
    pub(in crate::sandbox::gate) fn follow(
        &self,
        path: impl AsRef<Path>,
    ) -> Result<RealPath, Fault> {
        self.follow_among(path.as_ref(), &|_| true)
    }

    /// As [`follow`](Self::follow), but what is concealed from the script seems to be missing.
    fn follow_visible(&self, path: impl AsRef<Path>) -> Result<RealPath, Fault> {
        self.follow_among(path.as_ref(), &|path| self.is_visible(path))
    }

    /// Whether the script may learn what is at `path`: it is in a root, or on the way to one.
    pub(in crate::sandbox::gate) fn is_visible(&self, path: &Path) -> bool {
        let grants = self.grants();
        let links = grants.links().map(PathBuf::as_path);
        let mut ends = grants.read_roots().chain(grants.write_roots()).chain(links);
        self.may_name(path) || ends.any(|end| end.starts_with(path))
    }

    /// Whether the script may be shown `path`.
    pub(super) fn may_name(&self, path: &Path) -> bool {
        let grants = self.grants();
        !self.rules().added.conceals_paths || grants.can_read(path) || grants.can_write(path)
    }

    pub(in crate::sandbox::gate) fn follow_among(
        &self,
        path: &Path,
        is_visible: &dyn Fn(&Path) -> bool,
    ) -> Result<RealPath, Fault> {
        // Each step is looked up here, and opened and closed again when the path is used.
        let step = |path: &Path| {
            self.charge(2 * SYSTEM_CALL + per(NAME_BYTE, path.as_os_str().len()))
                .map_err(Unresolved::Budget)
        };
        match real_path(path, step, is_visible) {
            Ok(real) => Ok(RealPath(real, Spelling::default())),
            Err(Unresolved::Budget(stop)) => Err(stop.into()),
            Err(Unresolved::Path(cause)) => Err(Fault::invalid(format!(
                "cannot resolve `{}`: {cause}",
                path.display()
            ))),
        }
    }

    /// Follows every symlink that leads somewhere, in a path that the script gave.
    pub fn resolve(&self, path: impl AsRef<str>) -> Result<RealPath, Fault> {
        self.resolve_with(path.as_ref(), Links::Follow)
    }

    /// As [`resolve`](Self::resolve), but a symlink in the last place may itself be the subject.
    pub fn resolve_with(&self, spelt: &str, links: Links) -> Result<RealPath, Fault> {
        let path = self.in_working_directory(spelt.as_ref());
        self.as_spelt(spelt, || match (links, path.parent(), path.file_name()) {
            (Links::Keep, Some(parent), Some(name)) if !name.as_bytes().contains(&0) => {
                let parent = self.follow_visible(Path::new(".").join(parent))?;
                Ok(RealPath(parent.0.join(name), parent.1))
            }
            _ => self.follow_visible(&path),
        })
    }

    /// As [`resolve`](Self::resolve), but a dangling link gives the place where a write would land.
    pub fn resolve_for_writing(&self, spelt: &str) -> Result<RealPath, Fault> {
        self.as_spelt(spelt, || {
            let mut real = self.follow_visible(self.in_working_directory(spelt.as_ref()))?;
            for _ in 0..MAX_LINKS {
                let (Ok(target), Some(parent)) = (real.0.read_link(), real.0.parent()) else {
                    break;
                };
                if names_descriptor(&real.0) || !self.is_visible(&real.0) {
                    break;
                }
                real = self.follow_visible(parent.join(target))?;
            }
            Ok(real)
        })
    }

    pub fn temporary_directory(&self) -> Result<RealPath, Fault> {
        self.as_spelt("$TMPDIR", || self.follow_visible(std::env::temp_dir()))
    }

    /// Resolves, and keeps the spelling.
    ///
    /// Under a sealed policy, neither a refusal nor a failure to resolve may tell what is on disk.
    fn as_spelt(
        &self,
        spelt: &str,
        resolve: impl FnOnce() -> Result<RealPath, Fault>,
    ) -> Result<RealPath, Fault> {
        let grants = self.grants();
        let mut spelling = Spelling {
            text: None,
            is_directory: spelt.ends_with('/') || spelt.ends_with("/."),
        };
        if !self.blueprint.policy.is_sealed() || grants.is_unrestricted() {
            return Ok(RealPath(resolve()?.0, spelling));
        }
        spelling.text = Some(spelt.into());
        let has_roots = grants
            .read_roots()
            .chain(grants.write_roots())
            .next()
            .is_some();
        let real = match has_roots.then(resolve) {
            Some(Ok(real)) => real.0,
            Some(Err(stop @ Fault::Stopped(_))) => return Err(stop),
            Some(Err(Fault::Failed(_))) | None => PathBuf::new(),
        };
        Ok(RealPath(real, spelling))
    }
}
