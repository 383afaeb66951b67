//! Removing, replacing and moving things, while every symlink stays where it is.
//!
//! What a root grants depends on the links on the way to it, and on nothing else on disk (see
//! `Route::of`). A script cannot make a link. So if it also moves none and removes none, it cannot
//! change what any policy grants when that is next loaded, even one that this run knows nothing of.
//!
//! There is one exception, because scripts written for airsl rely on it. Under a policy that comes
//! from no file, a script may remove a link that this run does not itself depend on.
//!
//! Two scripts at once cannot slip a link past the search here: neither can move a directory that
//! holds one.

use std::borrow::Cow;
use std::io;
use std::path::{Path, PathBuf};

use cap_fs_ext::DirExt;
use cap_std::fs::{Dir, ReadDir};

use super::{Movable, Place, RealPath, Replaceable};
use crate::sandbox::gate::need::{Denial, Need, Passed};
use crate::sandbox::{Fault, Gate, SYSTEM_CALL};

/// Each level of a walk holds descriptors open.
const MAX_DEPTH: usize = 256;

/// Taking away what is at a path, with all below it.
struct Take {
    path: RealPath,
    /// A link that would go along with it, and has to stay.
    link: Option<PathBuf>,
}

impl Need<'_> for Take {
    type Permit = PathBuf;

    fn target(&self) -> Cow<'_, str> {
        self.path.text()
    }

    fn denial(&self, gate: &Gate) -> Option<Denial> {
        gate.taking_denial(&self.path).or_else(|| {
            let link = self.link.as_ref()?.display();
            Some(Denial::outright(format!(
                "the symlink `{link}` has to stay where it is, because what a policy grants can depend on it"
            )))
        })
    }

    fn into_permit(self, _: &Gate, _: Passed) -> Result<PathBuf, Fault> {
        self.path.check_kind()?;
        Ok(self.path.0)
    }
}

/// Making a link, which only unrestricted grants allow.
pub(crate) struct Link(pub RealPath);

/// Where a link may be made.
pub(crate) struct NewLink(PathBuf);

impl Need<'_> for Link {
    type Permit = NewLink;

    fn target(&self) -> Cow<'_, str> {
        self.0.text()
    }

    fn denial(&self, gate: &Gate) -> Option<Denial> {
        (!gate.grants().is_unrestricted()).then(|| {
            Denial::outright("only unrestricted grants can make a link, because what a policy grants can depend on one".into())
        })
    }

    fn into_permit(self, _: &Gate, _: Passed) -> Result<NewLink, Fault> {
        Ok(NewLink(self.0.0))
    }
}

impl NewLink {
    pub fn symbolic(&self, target: &Path) -> io::Result<()> {
        std::os::unix::fs::symlink(target, &self.0)
    }

    pub fn hard(&self, target: &RealPath) -> io::Result<()> {
        std::fs::hard_link(&target.0, &self.0)
    }
}

impl Gate {
    /// Permits giving what is at `path` another name.
    pub async fn permit_moving(
        &self,
        operation: &'static str,
        path: RealPath,
    ) -> Result<Movable, Fault> {
        let link = self.first_link(&path, true).await?;
        self.permit(operation, Take { path, link }).map(Movable)
    }

    /// Permits removing the entry at `path`, or putting another in its place.
    ///
    /// Unless `with_contents` is set, a directory that is there has to be empty.
    pub async fn permit_replacing(
        &self,
        operation: &'static str,
        path: RealPath,
        with_contents: bool,
    ) -> Result<Replaceable, Fault> {
        let has_peers = self.blueprint.policy.sources().is_some() || self.rules().has_manifest();
        let link = if has_peers {
            self.first_link(&path, with_contents).await?
        } else if self.grants().is_unrestricted() {
            None
        } else {
            self.links_in_use()
                .find(|link| link.starts_with(&path.0))
                .cloned()
        };
        let takes_files = !path.is_spelt_as_directory();
        let path = self.permit(operation, Take { path, link })?;
        Ok(Replaceable {
            path,
            with_contents,
            takes_files,
        })
    }

    fn taking_denial(&self, path: &RealPath) -> Option<Denial> {
        self.writing_denial(path)
            .or_else(|| self.holder_denial(&path.0))
    }

    /// The link at `path` or, if `goes_below`, one that is below it.
    async fn first_link(
        &self,
        path: &RealPath,
        goes_below: bool,
    ) -> Result<Option<PathBuf>, Fault> {
        // Nothing is searched that the script may not touch in any case.
        if self.grants().is_unrestricted() || self.taking_denial(path).is_some() {
            return Ok(None);
        }
        self.charge(SYSTEM_CALL)?;
        let path = path.0.as_path();
        let failed = |cause| Fault::io(path, &cause);
        match path.symlink_metadata() {
            Ok(found) if found.is_symlink() => Ok(Some(path.into())),
            Ok(found) if found.is_dir() && goes_below => {
                let place = Place::of(path).map_err(failed)?;
                let top = place.parent.open_dir_nofollow(place.name);
                self.search_for_link(top, path).await
            }
            // If it cannot be examined, the operation itself will fail, and say why.
            _ => Ok(None),
        }
    }

    async fn search_for_link(
        &self,
        top: io::Result<Dir>,
        root: &Path,
    ) -> Result<Option<PathBuf>, Fault> {
        let enter = |opened: io::Result<Dir>, path: &Path| -> Result<(Dir, ReadDir), Fault> {
            self.charge(6 * SYSTEM_CALL)?;
            let level =
                opened.and_then(|directory| directory.entries().map(|all| (directory, all)));
            level.map_err(|cause| Fault::io(path, &cause))
        };
        let (mut levels, mut path) = (vec![enter(top, root)?], root.to_path_buf());
        while let Some((directory, entries)) = levels.last_mut() {
            self.charge(SYSTEM_CALL)?;
            let Some(entry) = entries.next() else {
                levels.pop();
                path.pop();
                continue;
            };
            let found = entry.and_then(|entry| Ok((entry.file_name(), entry.metadata()?)));
            let (name, found) = found.map_err(|cause| Fault::io(&path, &cause))?;
            if found.is_symlink() {
                return Ok(Some(path.join(name)));
            }
            if found.is_dir() {
                let opened = directory.open_dir_nofollow(&name);
                check_depth(levels.len(), root)?;
                path.push(name);
                levels.push(enter(opened, &path)?);
            }
            self.take_turns().await;
        }
        Ok(None)
    }
}

/// Refuses to go further down from `depth` levels below `root`.
pub(crate) fn check_depth(depth: usize, root: &Path) -> Result<(), Fault> {
    if depth < MAX_DEPTH {
        return Ok(());
    }
    Err(Fault::invalid(format!(
        "directories under `{}` nest deeper than {MAX_DEPTH}",
        root.display()
    )))
}
