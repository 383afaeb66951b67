//! What no root covers: the host's own data, and whatever a later run would trust.
//!
//! Unrestricted grants have no roots, and nothing is kept from them.

use std::path::{Path, PathBuf};

use crate::base::paths::Route;
use crate::sandbox::gate::need::Denial;
use crate::sandbox::{Gate, code_cache};

impl Gate {
    /// Refuses what may not even be read.
    pub(in crate::sandbox::gate) fn hidden_denial(&self, path: &Path) -> Option<Denial> {
        let protected = &self.rules().added.protected;
        self.deny_if(path, || {
            protected.iter().any(|kept| path.starts_with(&kept.real))
        })
    }

    /// Refuses what may not be written.
    pub(super) fn fixed_denial(&self, path: &Path) -> Option<Denial> {
        self.deny_if(path, || {
            self.fixed_paths().any(|fixed| path.starts_with(fixed))
                || path.file_name().is_some_and(code_cache::is_entry_name)
                || self.is_tenants_file(path)
        })
    }

    /// Refuses to take away a directory above such a thing, which would move it or make room for another.
    pub(super) fn holder_denial(&self, path: &Path) -> Option<Denial> {
        self.deny_if(path, || {
            let mut fixed = self.fixed_paths().chain(self.tenants_directory());
            let tenants = self.blueprint.policy.tenant_files();
            let next = tenants.and_then(|files| files.real_paths().range(path.to_owned()..).next());
            fixed.any(|fixed| fixed.starts_with(path))
                || next.is_some_and(|file| file.starts_with(path))
        })
    }

    /// The links on the way to the roots, the libraries and all that is protected.
    pub(super) fn links_in_use(&self) -> impl Iterator<Item = &PathBuf> {
        let routes = self.fixed_routes().chain(&self.rules().added.libraries);
        routes
            .flat_map(|route| &route.links)
            .chain(self.grants().links())
    }

    fn deny_if(&self, path: &Path, is_kept: impl FnOnce() -> bool) -> Option<Denial> {
        (!self.grants().is_unrestricted() && is_kept()).then(|| {
            let path = path.display();
            Denial::outright(format!(
                "`{path}` is or holds the host's own data, which no grant covers"
            ))
        })
    }

    fn fixed_paths(&self) -> impl Iterator<Item = &PathBuf> {
        let sources = self.blueprint.policy.sources();
        (self.fixed_routes().map(|route| &route.real))
            .chain(sources.into_iter().flat_map(|sources| &sources.files))
            .chain(&self.rules().added.manifest)
    }

    fn fixed_routes(&self) -> impl Iterator<Item = &Route> {
        // Not only this runtime's cache: a later run may have other settings, or another environment.
        let caches = self.rules().code_caches.get_or_init(|| {
            let own = self.blueprint.runtime.cache_directories().iter().cloned();
            let directories = own.chain(code_cache::usual_directories());
            directories.filter_map(|path| Route::of(&path)).collect()
        });
        self.rules().added.protected.iter().chain(caches)
    }

    fn tenants_directory(&self) -> Option<&PathBuf> {
        Some(self.blueprint.policy.tenant_files()?.directory())
    }

    /// Tenants' data may lie in their directory, so only what would be read as a policy is kept.
    fn is_tenants_file(&self, path: &Path) -> bool {
        let Some(tenants) = self.blueprint.policy.tenant_files() else {
            return false;
        };
        let below = path.strip_prefix(tenants.directory()).ok();
        let entry = below.and_then(|below| below.iter().next()).map(Path::new);
        let kind = entry.and_then(Path::extension);
        kind.is_some_and(|kind| kind.eq_ignore_ascii_case("toml"))
            || (path.ancestors()).any(|above| tenants.real_paths().contains(above))
    }
}
