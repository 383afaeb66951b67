//! A directory of tenants' policies that can be read again while scripts run.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};

use super::loader::{ceiling_in, check_ceilings, check_tenant_name, entries};
use super::{LoadedPolicy, Policy, PolicyError, PolicyLoader};
use crate::base::lock;

/// The policies in a directory: `NAME.toml` for each tenant, under its `ceiling.toml`.
///
/// Share it between threads. A run keeps the policy that it started with.
///
/// ```
/// use airsl_wasm::{Engine, PolicyLoader, TenantDirectory};
///
/// let tenants = TenantDirectory::open("policies/tenants", PolicyLoader::new().var("ROOT", "/srv"))?;
/// let engine = Engine::builder().policy(tenants.policy("acme")?).build()?;
/// for (tenant, error) in tenants.reload()? {
///     eprintln!("{tenant}: {error}");
/// }
/// # Ok::<(), airsl_wasm::Error>(())
/// ```
#[derive(Debug)]
pub struct TenantDirectory {
    directory: PathBuf,
    loader: PolicyLoader,
    current: Mutex<Arc<BTreeMap<String, Tenant>>>,
    /// Held for a whole reload, so that a slow one cannot overwrite a later one.
    had_ceiling: Mutex<bool>,
}

#[derive(Debug)]
enum Tenant {
    Good(Arc<LoadedPolicy>),
    /// With its last good policy, if it had one that is still allowed.
    Broken(PolicyError, Option<Arc<LoadedPolicy>>),
}

impl Tenant {
    fn policy(&self) -> Result<&Arc<LoadedPolicy>, &PolicyError> {
        match self {
            Self::Good(policy) | Self::Broken(_, Some(policy)) => Ok(policy),
            Self::Broken(error, None) => Err(error),
        }
    }
}

impl TenantDirectory {
    /// Reads every tenant's file with the variables and further ceilings of `loader`.
    ///
    /// A broken file affects only its tenant; see [`errors`](Self::errors).
    pub fn open(directory: impl AsRef<Path>, loader: PolicyLoader) -> Result<Self, PolicyError> {
        let directory = directory.as_ref();
        let tenants = Self {
            directory: directory.into(),
            loader: loader.directory(directory),
            current: Mutex::default(),
            had_ceiling: Mutex::default(),
        };
        tenants.reload()?;
        Ok(tenants)
    }

    /// Reads the directory again, switches all tenants at once, and returns the [`errors`](Self::errors).
    ///
    /// A tenant whose file is broken keeps its last good policy, unless that exceeds the ceiling
    /// as it now stands. A tenant whose file is gone is removed. If the directory cannot be read,
    /// or its ceiling has vanished, nothing changes.
    pub fn reload(&self) -> Result<Vec<(String, PolicyError)>, PolicyError> {
        let mut had_ceiling = lock(&self.had_ceiling);
        let ceiling = ceiling_in(&self.directory)?;
        if *had_ceiling && ceiling.is_none() {
            let message = format!(
                "the ceiling of `{}` is gone; restore it",
                self.directory.display()
            );
            return Err(PolicyError::new(message));
        }
        *had_ceiling = ceiling.is_some();
        // By name, so that a ceiling that vanishes from here on is an error too.
        let loader = self.loader.clone().with_ceiling_found(ceiling);
        let before = self.snapshot();
        let mut tenants = BTreeMap::new();
        for (name, file) in tenant_files(&self.directory)? {
            let loader = loader.clone().tenant(&name);
            let tenant = match loader.load_tenant() {
                Ok(policy) => Tenant::Good(policy.into()),
                Err(error) => {
                    let last_good = before.get(&name).and_then(|tenant| tenant.policy().ok());
                    let still_allowed = |policy: &&Arc<LoadedPolicy>| match loader.load_ceilings() {
                        Ok(ceilings) => check_ceilings(&file, policy, &ceilings).is_ok(),
                        // It fitted the last good ceiling.
                        Err(_) => true,
                    };
                    Tenant::Broken(error, last_good.filter(still_allowed).cloned())
                }
            };
            tenants.insert(name, tenant);
        }
        // Found here if they will be needed, so that no script's call has to wait for that.
        let policies = tenants.values().filter_map(|tenant| tenant.policy().ok());
        let mut writers =
            policies.filter(|loaded| loaded.policy.grants.write_roots().next().is_some());
        if let Some(files) = writers.find_map(|loaded| loaded.policy.tenant_files()) {
            files.real_paths();
        }
        *lock(&self.current) = tenants.into();
        Ok(self.errors())
    }

    /// The tenant's policy as of the last reload.
    pub fn policy(&self, tenant: &str) -> Result<Policy, PolicyError> {
        check_tenant_name(tenant)?;
        match self.snapshot().get(tenant).map(Tenant::policy) {
            Some(Ok(loaded)) => Ok(loaded.policy.clone()),
            Some(Err(error)) => Err(error.clone()),
            None => Err(PolicyError::new(format!(
                "tenant `{tenant}` has no policy in `{}`",
                self.directory.display()
            ))),
        }
    }

    /// The tenants that have a policy, sorted.
    pub fn tenants(&self) -> Vec<String> {
        let tenants = self.snapshot();
        let served = tenants.iter().filter(|(_, tenant)| tenant.policy().is_ok());
        served.map(|(name, _)| name.clone()).collect()
    }

    /// Each tenant whose file was refused at the last reload, and why.
    pub fn errors(&self) -> Vec<(String, PolicyError)> {
        let broken = |(name, tenant): (&String, &Tenant)| match tenant {
            Tenant::Good(_) => None,
            Tenant::Broken(error, _) => Some((name.clone(), error.clone())),
        };
        self.snapshot().iter().filter_map(broken).collect()
    }

    /// The files that the policies in force were read from, and those at fault, each once.
    pub fn files(&self) -> Vec<PathBuf> {
        let tenants = self.snapshot();
        let mut files = BTreeSet::new();
        for tenant in tenants.values() {
            files.extend(
                tenant
                    .policy()
                    .into_iter()
                    .flat_map(|policy| policy.files()),
            );
            if let Tenant::Broken(error, _) = tenant {
                files.extend(error.file());
            }
        }
        files.into_iter().map(Into::into).collect()
    }

    fn snapshot(&self) -> Arc<BTreeMap<String, Tenant>> {
        Arc::clone(&lock(&self.current))
    }
}

/// The tenant whose policy `file` would be, going by its name.
pub(super) fn tenant_of(file: &Path) -> Option<&str> {
    let name = file.file_name()?.to_str()?.strip_suffix(".toml")?;
    check_tenant_name(name).ok().map(|()| name)
}

pub(super) fn tenant_files(directory: &Path) -> Result<Vec<(String, PathBuf)>, PolicyError> {
    let named = |file: PathBuf| Some((tenant_of(&file)?.to_owned(), file));
    Ok(entries(directory)?.into_iter().filter_map(named).collect())
}
