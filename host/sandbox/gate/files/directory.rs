//! The directory that an instance's relative paths start from. The process's own never changes.

use std::borrow::Cow;
use std::path::{Path, PathBuf};

use super::WorkIn;
use crate::base::lock;
use crate::policy::Access;
use crate::sandbox::{Fault, Gate, SYSTEM_CALL};

impl Gate {
    /// Its name, which needs no grant.
    pub fn working_directory(&self) -> Result<PathBuf, Fault> {
        self.check_access(Access::Cwd)?;
        self.charge(SYSTEM_CALL)?;
        let directory = self
            .changed_directory()
            .map_or_else(std::env::current_dir, Ok);
        let directory = directory.map_err(|cause| Fault::io(".", &cause))?;
        match self.may_name(&directory) {
            true => Ok(directory),
            false => Err(Fault::invalid(
                "the working directory is outside the granted roots",
            )),
        }
    }

    /// Going back to the process's own directory needs no grant either.
    pub fn change_directory(&self, path: &str) -> Result<(), Fault> {
        let path = self.resolve(path)?;
        let goes_back = self.has_access(Access::Cwd)
            && std::env::current_dir().is_ok_and(|first| first == path.0 && self.may_name(&first));
        let changed = match goes_back {
            true => None,
            false => Some(self.permit("fs.chdir", WorkIn(path))?.0),
        };
        *lock(&self.directory) = changed;
        Ok(())
    }

    /// Takes up where a checkpoint's instance had moved to.
    pub fn start_in(&mut self, directory: Option<PathBuf>) {
        self.directory = directory.into();
    }

    /// Where the script has moved to, if it has.
    pub fn changed_directory(&self) -> Option<PathBuf> {
        lock(&self.directory).clone()
    }

    pub(in crate::sandbox::gate) fn in_working_directory<'p>(
        &self,
        path: &'p Path,
    ) -> Cow<'p, Path> {
        match &*lock(&self.directory) {
            // An empty path names nothing, and joining would make it name the directory.
            Some(directory) if !path.as_os_str().is_empty() => directory.join(path).into(),
            _ => path.into(),
        }
    }
}
