//! What on disk a policy depends on. The gate keeps it from the script, so that the policy means
//! the same when it is next loaded.

use std::path::PathBuf;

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
    /// The directory of tenants' policies.
    pub directory: Option<PathBuf>,
}
