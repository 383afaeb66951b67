//! Where Lua's own `require` may read: any `.lua` file under a module root, by its path.

use std::borrow::Cow;
use std::path::{Component, Path, PathBuf};

use rustix::io::Errno;

use super::files::{Read, Readable, RealPath};
use super::modules::link_hint;
use super::need::{Denial, Need, Passed};
use super::{Fault, Gate};
use crate::policy::Access;
use crate::sandbox::{ROCKS, SYSTEM_CALL};

/// Reading Lua source whose real path is under a root. That takes no read grant.
struct Source(RealPath);

impl<'g> Need<'g> for Source {
    type Permit = Readable<'g>;

    fn target(&self) -> Cow<'_, str> {
        self.0.text()
    }

    fn denial(&self, gate: &Gate) -> Option<Denial> {
        gate.hidden_denial(&self.0.0)
    }

    fn into_permit(self, gate: &'g Gate, passed: Passed) -> Result<Self::Permit, Fault> {
        Ok(Readable::new(gate, self.0, passed))
    }
}

/// Reading a module that a symlink has taken out of the roots. That takes a read grant.
struct Linked<'a>(&'a str, Read);

impl<'g> Need<'g> for Linked<'_> {
    type Permit = Readable<'g>;

    fn target(&self) -> Cow<'_, str> {
        self.1.target()
    }

    fn denial(&self, gate: &Gate) -> Option<Denial> {
        let (spelt, hint) = (self.0, link_hint());
        Some(self.1.denial(gate)?.after(&format!(
            "`{spelt}` is reached through a symlink that leads out of the module directories{hint}, and "
        )))
    }

    fn into_permit(self, gate: &'g Gate, passed: Passed) -> Result<Self::Permit, Fault> {
        self.1.into_permit(gate, passed)
    }
}

impl Gate {
    /// The templates of `package.path`.
    pub fn search_path(&self, script_root: Option<&Path>) -> Result<String, Fault> {
        let mut directories = self.searched_roots(script_root)?;
        for library in self
            .rules()
            .added
            .libraries
            .iter()
            .filter(|_| self.is_searching())
        {
            self.charge(SYSTEM_CALL)?;
            let rocks = library.real.join(ROCKS);
            let position = directories.iter().position(|root| *root == library.real);
            if let Some(position) = position.filter(|_| rocks.is_dir()) {
                directories.insert(position + 1, rocks);
            }
        }
        let spelt = directories
            .iter()
            .filter_map(|directory| in_template(directory));
        let templates = spelt.map(|directory| format!("{directory}/?.lua;{directory}/?/init.lua"));
        Ok(templates.collect::<Vec<_>>().join(";"))
    }

    /// Permits loading the file at `path`: as source under a root, or else with a read grant.
    pub fn permit_loading(
        &self,
        path: &str,
        script_root: Option<&Path>,
    ) -> Result<Readable<'_>, Fault> {
        if let Some(source) = self.source(path, script_root)? {
            return self.permit("require", source);
        }
        let (read, spelt) = (Read(self.resolve(path)?), Path::new(path));
        let is_plain = spelt.extension().is_some_and(|kind| kind == "lua")
            && !spelt.components().any(|part| part == Component::ParentDir);
        let is_left = |root: &PathBuf| spelt.starts_with(root) && !read.0.0.starts_with(root);
        match is_plain && self.searched_roots(script_root)?.iter().any(is_left) {
            true => self.permit("fs.read", Linked(path, read)),
            false => self.permit("fs.read", read),
        }
    }

    /// Fails unless [`permit_loading`](Self::permit_loading) would find a file.
    ///
    /// A search tries many names under the roots, and reads none. So those are not audited.
    pub fn find_loadable(&self, path: &str, script_root: Option<&Path>) -> Result<(), Fault> {
        let found = match self.source(path, script_root)? {
            Some(source) if source.denial(self).is_none() => source.0.0.is_file(),
            _ => {
                let metadata = self.permit_loading(path, script_root)?.metadata(true);
                metadata.is_ok_and(|found| !found.is_dir() && !found.is_symlink())
            }
        };
        self.charge(SYSTEM_CALL)?;
        found
            .then_some(())
            .ok_or_else(|| Fault::io(path, &Errno::NOENT.into()))
    }

    fn source(&self, path: &str, script_root: Option<&Path>) -> Result<Option<Source>, Fault> {
        let roots = self.searched_roots(script_root)?;
        if roots.is_empty() {
            return Ok(None);
        }
        // Otherwise `elsewhere/../lib/m.lua` would tell whether `elsewhere` exists.
        let is_visible = |path: &Path| {
            let is_near = |root: &PathBuf| path.starts_with(root) || root.starts_with(path);
            roots.iter().any(is_near)
                || (!self.blueprint.policy.is_sealed() && self.is_visible(path))
        };
        let path = self.in_working_directory(path.as_ref());
        let real = match self.follow_among(&path, &is_visible) {
            Ok(real) => real,
            Err(Fault::Failed(_)) => return Ok(None),
            Err(stop) => return Err(stop),
        };
        let is_source = real.0.extension().is_some_and(|kind| kind == "lua")
            && roots.iter().any(|root| real.0.starts_with(root));
        Ok(is_source.then_some(Source(real)))
    }

    fn is_searching(&self) -> bool {
        self.blueprint.policy.has_search_path() && self.has_access(Access::Require)
    }

    fn searched_roots(&self, script_root: Option<&Path>) -> Result<Vec<PathBuf>, Fault> {
        if !self.is_searching() {
            return Ok(Vec::new());
        }
        let script_root = script_root.map(|root| self.follow(root)).transpose()?;
        let libraries = self
            .rules()
            .added
            .libraries
            .iter()
            .map(|library| library.real.clone());
        Ok(script_root
            .map(|root| root.0)
            .into_iter()
            .chain(libraries)
            .collect())
    }
}

/// A directory's name, unless it holds what `package.path` has no way to escape.
pub(super) fn in_template(directory: &Path) -> Option<&str> {
    directory.to_str().filter(|name| !name.contains([';', '?']))
}
