//! Loading a policy for a tenant, under its ceilings.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use super::file::{self, Preset, TRUSTED};
use super::parts::{CHILD_ENV, Grant, KV_QUOTA, Limit, exceeds, lower};
use super::reader::Variables;
use super::service::Share;
use super::{KvGrant, Leak, LoadedPolicy, Origin, Policy, PolicyError, Sources, TenantFiles};
use crate::base::advice;
use crate::base::paths::resolve_root;

pub(super) const CEILING_FILE: &str = "ceiling.toml";

/// Reads policy files, with the variables they may use and the ceilings they must stay under.
///
/// A ceiling is a policy file too. Whatever a file or an override sets beyond it is refused. A limit
/// that is left to the default is lowered to the ceiling's.
///
/// ```
/// use airsl_wasm::PolicyLoader;
///
/// let loader = PolicyLoader::new().var("ROOT", "/srv").directory("policies/tenants");
/// let policy = loader.tenant("acme").load_tenant()?.into_policy();
/// assert!(policy.grants().read_roots().any(|root| root.ends_with("tenants/acme")));
/// # Ok::<(), airsl_wasm::PolicyError>(())
/// ```
#[derive(Clone, Debug, Default)]
#[must_use]
pub struct PolicyLoader {
    variables: Variables,
    pub(super) tenant: Option<String>,
    pub(super) directory: Option<PathBuf>,
    ceilings: Vec<PathBuf>,
    /// Set once the directory's ceiling, if it has one, is among `ceilings`. All its tenants share it.
    searched_directory: Option<Arc<TenantFiles>>,
}

pub(super) struct CeilingFile {
    pub path: PathBuf,
    pub loaded: LoadedPolicy,
}

impl PolicyLoader {
    /// A loader with no variables and no ceiling.
    pub fn new() -> Self {
        Self::default()
    }

    /// Supplies `$name`. The environment supplies none.
    pub fn var(mut self, name: impl Into<String>, value: impl Into<String>) -> Self {
        self.variables.insert(name.into(), value.into());
        self
    }

    /// Supplies `$TENANT`, which is also the default `kv` namespace.
    ///
    /// Loading fails unless it is 1 to 64 letters, digits, `-` and `_`, starting with a letter or digit.
    pub fn tenant(mut self, name: impl Into<String>) -> Self {
        self.tenant = Some(name.into());
        self
    }

    /// Names the directory of tenants' files. Its `ceiling.toml`, if it has one, applies.
    pub fn directory(mut self, directory: impl Into<PathBuf>) -> Self {
        self.directory = Some(directory.into());
        self.searched_directory = None;
        self
    }

    /// Adds a ceiling. It is read with the same variables as the policy, `$TENANT` among them.
    pub fn ceiling(mut self, file: impl Into<PathBuf>) -> Self {
        self.ceilings.push(file.into());
        self
    }

    /// Loads a preset, such as `confined`, or else a policy file.
    pub fn load(&self, source: impl AsRef<Path>) -> Result<LoadedPolicy, PolicyError> {
        self.load_with(source, |policy| policy)
    }

    /// Loads the [`tenant_file`](Self::tenant_file).
    pub fn load_tenant(&self) -> Result<LoadedPolicy, PolicyError> {
        self.load(self.tenant_file()?)
    }

    /// `DIRECTORY/TENANT.toml`, which must exist.
    pub fn tenant_file(&self) -> Result<PathBuf, PolicyError> {
        let (Some(directory), Some(tenant)) = (&self.directory, &self.tenant) else {
            return Err(PolicyError::new(
                "a tenant's file needs both a tenant and a policy directory",
            ));
        };
        check_tenant_name(tenant)?;
        let file = directory.join(format!("{tenant}.toml"));
        let cause = match file.metadata() {
            Ok(metadata) if metadata.is_file() => return Ok(file),
            Ok(_) => "it is not a regular file".into(),
            Err(cause) => cause.to_string(),
        };
        let message = format!(
            "tenant `{tenant}` has no policy: `{}`: {cause}",
            file.display()
        );
        Err(PolicyError::new(message).in_file(&file))
    }

    /// As [`load`](Self::load), with overrides that are held to the ceilings as well.
    pub fn load_with(
        &self,
        source: impl AsRef<Path>,
        overrides: impl FnOnce(Policy) -> Policy,
    ) -> Result<LoadedPolicy, PolicyError> {
        let source = source.as_ref();
        self.finish(source, read(source, &self.variables()?)?, overrides)
    }

    /// Loads `text` as if it were the policy file at `path`, which need not exist.
    ///
    /// Its relative paths start in that file's directory, and messages name that file.
    pub fn load_text(
        &self,
        path: impl AsRef<Path>,
        text: &str,
    ) -> Result<LoadedPolicy, PolicyError> {
        let path = path.as_ref();
        let loaded = file::load_text(path, text, &self.variables()?, &mut Vec::new())?;
        self.finish(path, loaded, |policy| policy)
    }

    /// Whether [`load`](Self::load) takes `source` for a preset, and not for a file.
    pub fn is_preset(source: impl AsRef<Path>) -> bool {
        Preset::named(source.as_ref()).is_some()
    }

    /// Applies the overrides and the ceilings to what was read from `source`.
    fn finish(
        &self,
        source: &Path,
        mut loaded: LoadedPolicy,
        overrides: impl FnOnce(Policy) -> Policy,
    ) -> Result<LoadedPolicy, PolicyError> {
        let ceilings = self.load_ceilings()?;
        ceilings
            .iter()
            .for_each(|ceiling| ceiling.lower_defaults(&mut loaded));
        let has_quota = loaded.origins.contains_key(KV_QUOTA);
        loaded.adjust(overrides);
        for ceiling in &ceilings {
            ceiling.lower_derived(&mut loaded, has_quota);
            loaded.files.extend_from_slice(&ceiling.loaded.files);
        }
        check_ceilings(source, &loaded, &ceilings)?;
        check_secrets(&loaded)?;
        if !loaded.files.is_empty() || self.directory.is_some() {
            loaded.policy.sources.0 = Some(Arc::new(Sources {
                files: loaded.files().filter_map(resolve_root).collect(),
                tenants: (self.searched_directory.clone()).or_else(|| self.new_tenant_files()),
            }));
        }
        Ok(loaded)
    }

    /// Takes what [`ceiling_in`] found in the directory. That may have listed it, which must not be
    /// done again for each tenant.
    pub(super) fn with_ceiling_found(mut self, ceiling: Option<PathBuf>) -> Self {
        self.ceilings.splice(..0, ceiling);
        self.searched_directory = self.new_tenant_files();
        self
    }

    fn new_tenant_files(&self) -> Option<Arc<TenantFiles>> {
        let directory = self.directory.as_deref()?;
        Some(TenantFiles::new(directory, self.variables.clone()).into())
    }

    pub(super) fn without_ceilings(&self) -> Self {
        Self {
            directory: None,
            searched_directory: None,
            ceilings: Vec::new(),
            ..self.clone()
        }
    }

    fn variables(&self) -> Result<Variables, PolicyError> {
        let mut variables = self.variables.clone();
        if variables.contains_key("TENANT") {
            let flag = advice::flag("tenant").map_or(String::new(), |flag| format!(" ({flag})"));
            return Err(PolicyError::new(format!(
                "`$TENANT` is set by naming the tenant{flag}, not as a variable"
            )));
        }
        if let Some(tenant) = &self.tenant {
            check_tenant_name(tenant)?;
            variables.insert("TENANT".into(), tenant.clone());
        }
        Ok(variables)
    }

    pub(super) fn load_ceilings(&self) -> Result<Vec<CeilingFile>, PolicyError> {
        let variables = self.variables()?;
        let of_directory = self
            .directory
            .as_deref()
            .filter(|_| self.searched_directory.is_none())
            .map(ceiling_in)
            .transpose()?
            .flatten();
        let load = |path: &PathBuf| {
            Ok(CeilingFile {
                loaded: read(path, &variables)?,
                path: path.clone(),
            })
        };
        let mut named = BTreeSet::new();
        of_directory
            .iter()
            .chain(&self.ceilings)
            .filter(|file| named.insert(*file))
            .map(load)
            .collect()
    }
}

fn read(source: &Path, variables: &Variables) -> Result<LoadedPolicy, PolicyError> {
    if let Some(preset) = Preset::named(source) {
        return Ok(preset.get().clone());
    }
    file::check_exists(&source.to_string_lossy(), source)
        .map_err(|reason| PolicyError::new(reason).in_file(source))?;
    file::load(source, variables)
}

/// The directory's ceiling. Anything by that name counts, so that a broken link lifts nothing.
pub(super) fn ceiling_in(directory: &Path) -> Result<Option<PathBuf>, PolicyError> {
    let file = directory.join(CEILING_FILE);
    if file.symlink_metadata().is_ok() {
        return Ok(Some(file));
    }
    let is_ceiling = |path: &PathBuf| {
        path.file_name()
            .is_some_and(|name| name.eq_ignore_ascii_case(CEILING_FILE))
    };
    Ok(entries(directory)?.into_iter().find(is_ceiling))
}

/// What a policy directory holds, sorted.
pub(super) fn entries(directory: &Path) -> Result<Vec<PathBuf>, PolicyError> {
    let mut paths: Vec<_> = std::fs::read_dir(directory)
        .and_then(|entries| entries.map(|entry| Ok(entry?.path())).collect())
        .map_err(|cause| PolicyError::unreadable("policy directory", directory, cause))?;
    paths.sort();
    Ok(paths)
}

pub(super) fn check_tenant_name(name: &str) -> Result<(), PolicyError> {
    let well_formed = name.len() <= 64
        && name.starts_with(|c: char| c.is_ascii_alphanumeric())
        && name
            .chars()
            .all(|c| c.is_ascii_alphanumeric() || c == '-' || c == '_');
    let reason = if !well_formed {
        "use up to 64 letters, digits, `-` and `_`, starting with a letter or digit"
    } else if name.eq_ignore_ascii_case("ceiling") {
        "it is the name of the ceiling's file"
    } else {
        return Ok(());
    };
    Err(PolicyError::new(format!(
        "invalid tenant name `{name}`: {reason}"
    )))
}

impl CeilingFile {
    fn lower_defaults(&self, loaded: &mut LoadedPolicy) {
        let bound = &self.loaded.policy;
        for limit in Limit::ALL.into_iter().filter(|limit| *limit != Limit::Fuel) {
            if is_default(loaded, limit.key()) {
                self.lower_limit(loaded, limit);
            }
        }
        for share in Share::ALL {
            let most = bound.service.get(share);
            if is_default(loaded, share.key()) && exceeds(loaded.policy.service.get(share), most) {
                loaded.policy.service.set(share, most);
                self.claim(loaded, share.key());
            }
        }
        if is_default(loaded, CHILD_ENV)
            && loaded.policy.child_environment > bound.child_environment
        {
            loaded.policy.child_environment = bound.child_environment;
            self.claim(loaded, CHILD_ENV);
        }
    }

    /// Lowers the defaults that are known only once the overrides are in.
    fn lower_derived(&self, loaded: &mut LoadedPolicy, has_quota: bool) {
        if is_default(loaded, Limit::Fuel.key()) {
            self.lower_limit(loaded, Limit::Fuel);
        }
        let grants = &loaded.policy.grants;
        if let (Some(kv), Some(bound)) = (grants.kv(), self.loaded.policy.grants.kv())
            && !has_quota
            && !exceeds(kv.quota, KvGrant::DEFAULT_QUOTA)
            && exceeds(kv.quota, bound.quota)
        {
            loaded.policy.grants = grants.clone().allow_kv(kv.clone().with_quota(bound.quota));
            self.claim(loaded, KV_QUOTA);
        }
    }

    fn lower_limit(&self, loaded: &mut LoadedPolicy, limit: Limit) {
        let value = limit.get(loaded.policy.limits);
        let lowered = lower(value, limit.get(self.loaded.policy.limits));
        if lowered != value {
            loaded.policy.limits = limit.set(loaded.policy.limits, lowered);
            self.claim(loaded, limit.key());
        }
    }

    fn claim(&self, loaded: &mut LoadedPolicy, key: &'static str) {
        loaded
            .origins
            .insert(key, Origin::Ceiling(self.path.clone()));
    }
}

fn is_default(loaded: &LoadedPolicy, key: &str) -> bool {
    match loaded.origins.get(key) {
        None | Some(Origin::Default | Origin::Ceiling(_)) => true,
        // To name `trusted` is to ask for no limits.
        Some(Origin::Preset(name)) => *name != TRUSTED.name,
        Some(Origin::File(..) | Origin::Override) => false,
    }
}

pub(super) fn check_ceilings(
    source: &Path,
    loaded: &LoadedPolicy,
    ceilings: &[CeilingFile],
) -> Result<(), PolicyError> {
    let (mut exceeded, mut excesses) = (Vec::new(), Vec::new());
    for ceiling in ceilings {
        let found = loaded.excesses(&ceiling.loaded.policy);
        if !found.is_empty() {
            exceeded.push(format!("`{}`", ceiling.path.display()));
            excesses.extend(found);
        }
    }
    if excesses.is_empty() {
        return Ok(());
    }
    let message = format!(
        "policy `{}` exceeds the ceiling {}:",
        source.display(),
        exceeded.join(" and ")
    );
    Err(PolicyError::new(message)
        .in_file(source)
        .with_excesses(excesses))
}

/// An engine would refuse these too, but could not name the line.
fn check_secrets(loaded: &LoadedPolicy) -> Result<(), PolicyError> {
    let leaking = Grant::all_of(&loaded.policy.grants).find_map(|grant| {
        let source = grant.secret_source()?;
        Some((loaded.policy.leak_of(&source)?, source, grant))
    });
    let Some((leak, source, grant)) = leaking else {
        return Ok(());
    };
    let reason = match leak {
        Leak::Unrestricted => "unrestricted grants let the script read every variable and file",
        Leak::GrantedVariable => "the script may read it; take it out of env.read and env.prefixes",
        Leak::InheritedByChildren => {
            r#"child processes would get it; set proc.child_env = "granted""#
        }
        Leak::WithinRoot => "a granted root holds it; keep it outside fs.read and fs.write",
    };
    let key = grant.key();
    let error = PolicyError::new(format!(
        "invalid policy field `{key}`: `{source}` is no secret, because {reason}"
    ))
    .about(key);
    Err(match loaded.origin(grant.key(), &grant.to_string()) {
        Origin::File(file, line) => error.at(&file, line),
        _ => error,
    })
}
