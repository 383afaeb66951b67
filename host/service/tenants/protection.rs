//! Keeping the policy files and the service's own data out of the tenants' reach.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use crate::kv::{SqliteStore, Store};
use crate::plumbing::resolve_root;
use crate::service::State;
use crate::service::postgres::PASSWORD_VARIABLE;
use crate::{ChildEnvironment, GrantSet, Policy, SecretSource};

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

    /// Whether writing `path` would make a new tenant, or a ceiling.
    fn is_named_as_policy(&self, path: &Path) -> bool {
        let below = path.strip_prefix(&self.directory).ok();
        let entry = below.and_then(|below| below.iter().next()).map(Path::new);
        let kind = entry.and_then(Path::extension);
        kind.is_some_and(|kind| kind.eq_ignore_ascii_case("toml"))
    }

    /// What has to be protected from `grants`.
    ///
    /// The directory is protected whole only from a root that holds it. A tenant's own data may lie
    /// inside it, since that is where a policy's relative paths start.
    pub fn within_reach_of(&self, grants: &GrantSet) -> Vec<PathBuf> {
        let mut reached = BTreeSet::new();
        for root in grants.read_roots().chain(grants.write_roots()) {
            let holds_directory = self.directory.starts_with(root);
            reached.extend(holds_directory.then_some(self.directory.as_path()));
            reached.extend(self.is_named_as_policy(root).then_some(root));
            let below = self.files.range(root.to_owned()..);
            let below = below.take_while(|file| file.starts_with(root));
            let uncovered =
                below.filter(|file| !(holds_directory && file.starts_with(&self.directory)));
            reached.extend(uncovered.map(PathBuf::as_path));
        }
        reached.into_iter().map(Into::into).collect()
    }
}

/// What no policy may name.
///
/// The gate keeps it from file grants. But the host itself opens a `kv.file` and reads a secret.
pub struct Private<'a> {
    policies: &'a PolicyFiles,
    paths: Vec<PathBuf>,
    has_password: bool,
}

impl<'a> Private<'a> {
    pub fn new(state: &State, policies: &'a PolicyFiles) -> Self {
        let mut paths = state.store.files();
        paths.extend(state.settings.private_paths().cloned());
        paths.push("/proc".into());
        Self {
            policies,
            paths: paths.iter().filter_map(|path| resolve_root(path)).collect(),
            has_password: std::env::var_os(PASSWORD_VARIABLE).is_some(),
        }
    }

    fn holds(&self, path: &Path) -> bool {
        resolve_root(path).is_some_and(|real| {
            self.paths.iter().any(|private| real.starts_with(private))
                || self.policies.files.contains(&real)
                || self.policies.is_named_as_policy(&real)
        })
    }

    /// Why `policy` cannot be served, if it reaches any of this.
    pub fn trespass_of(&self, policy: &Policy) -> Option<String> {
        let grants = policy.grants();
        if grants.is_unrestricted() {
            return Some(
                "unrestricted grants would reach the service's own store and token".into(),
            );
        }
        let stores = grants.kv().and_then(|kv| kv.file.as_ref());
        let store_files = stores.map(|file| SqliteStore::new(file).files());
        if let Some(file) = store_files.iter().flatten().find(|file| self.holds(file)) {
            let file = file.display();
            return Some(format!(
                "kv.file would use `{file}`, which is the service's own"
            ));
        }
        let is_ours = |secret: &SecretSource| match secret {
            SecretSource::File(file) => self.holds(file),
            SecretSource::Variable(name) => self.has_password && name == PASSWORD_VARIABLE,
        };
        if let Some(secret) = grants.secret_sources().find(is_ours) {
            return Some(format!(
                "a secret names `{secret}`, which is the service's own"
            ));
        }
        let is_inherited = policy.child_environment() == ChildEnvironment::Inherit
            && grants.programs().next().is_some();
        let is_reached = is_inherited || grants.can_use_variable(PASSWORD_VARIABLE);
        (self.has_password && is_reached).then(|| {
            format!(
                "env or proc.child_env reaches `{PASSWORD_VARIABLE}`, which is the service's own"
            )
        })
    }
}
