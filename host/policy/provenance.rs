//! What on disk a policy depends on. The gate keeps it from the script, so that the policy means
//! the same when it is next loaded.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::sync::{Arc, OnceLock};

use super::file;
use super::reader::Variables;
use super::tenants::tenant_files;
use crate::base::paths::resolve_root;

/// How a value was arrived at, which has no part in whether two values are equal.
#[derive(Clone, Debug, Default)]
pub(super) struct Provenance<T>(pub T);

impl<T> PartialEq for Provenance<T> {
    fn eq(&self, _: &Self) -> bool {
        true
    }
}

impl<T> Eq for Provenance<T> {}

/// The real paths that a policy was read from.
#[derive(Debug)]
pub(crate) struct Sources {
    /// Its own file, those that it extends, and those of its ceilings.
    pub files: Vec<PathBuf>,
    pub tenants: Option<Arc<TenantFiles>>,
}

/// The files that the tenants of a directory are read from, wherever their links and `extends` lead.
///
/// Finding them reads every policy, so it waits until a script first writes.
#[derive(Debug)]
pub(crate) struct TenantFiles {
    directory: PathBuf,
    variables: Variables,
    found: OnceLock<BTreeSet<PathBuf>>,
}

impl TenantFiles {
    pub(super) fn new(directory: &Path, variables: Variables) -> Self {
        Self {
            directory: resolve_root(directory).unwrap_or_else(|| directory.into()),
            variables,
            found: OnceLock::new(),
        }
    }

    /// The real path of their directory.
    pub fn directory(&self) -> &PathBuf {
        &self.directory
    }

    pub fn real_paths(&self) -> &BTreeSet<PathBuf> {
        self.found.get_or_init(|| {
            let mut found = BTreeSet::new();
            for (tenant, path) in tenant_files(&self.directory).unwrap_or_default() {
                let mut variables = self.variables.clone();
                variables.insert("TENANT".into(), tenant);
                let chain = file::chain_of(path, &variables);
                found.extend(chain.iter().filter_map(|file| resolve_root(file)));
            }
            found
        })
    }
}
