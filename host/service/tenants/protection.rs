//! Keeping policy files out of the reach of the tenants that they govern.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use crate::GrantSet;

/// The real places of the policy directory and of every file that was read for it.
pub struct PolicyFiles {
    directory: PathBuf,
    files: BTreeSet<PathBuf>,
}

impl PolicyFiles {
    pub fn new(directory: &Path, files: &[PathBuf]) -> Self {
        let real = |path: &Path| path.canonicalize().unwrap_or_else(|_| path.into());
        Self {
            directory: real(directory),
            files: files.iter().map(|file| real(file)).collect(),
        }
    }

    /// What has to be protected from `grants`.
    ///
    /// The directory is protected whole only from a root that holds it. A tenant's own data may lie
    /// inside it, since that is where a policy's relative paths start.
    pub fn within_reach_of(&self, grants: &GrantSet) -> Vec<PathBuf> {
        let mut reached = BTreeSet::new();
        for root in grants.read_roots().chain(grants.write_roots()) {
            let holds_directory = self.directory.starts_with(root);
            // Writing such a root would make a new tenant, or a ceiling.
            let is_named_as_policy = root.parent() == Some(&self.directory)
                && root
                    .extension()
                    .is_some_and(|end| end.eq_ignore_ascii_case("toml"));
            reached.extend(holds_directory.then_some(self.directory.as_path()));
            reached.extend(is_named_as_policy.then_some(root));
            let below = self.files.range(root.to_owned()..);
            let below = below.take_while(|file| file.starts_with(root));
            let uncovered =
                below.filter(|file| !(holds_directory && file.starts_with(&self.directory)));
            reached.extend(uncovered.map(PathBuf::as_path));
        }
        reached.into_iter().map(Into::into).collect()
    }
}
