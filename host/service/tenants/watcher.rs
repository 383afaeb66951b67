//! Reading the policies again when their files change.

use std::collections::{BTreeMap, BTreeSet};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::{Duration, Instant};

use super::engines::Engines;
use super::protection::{PolicyFiles, Private};
use super::{Standing, Tenant, Terms};
use crate::plumbing::reactor::off_executor;
use crate::service::{Settings, State, lock};
use crate::{Policy, Result, TenantDirectory};

const SHORTEST_PAUSE: Duration = Duration::from_millis(100);
const LONGEST_PAUSE: Duration = Duration::from_secs(1);
/// Looking at the files takes about one part in this many of a core.
const PAUSE_PER_LOOK: u32 = 50;
/// A fault may be a file that is missing, and so is not looked at.
const RETRY_FAULTS: Duration = Duration::from_secs(10);

/// What a file's metadata says of its contents. It is polled because notifications miss network
/// file systems and swapped links.
type Looks = BTreeMap<PathBuf, Option<(u64, u64, i64, i64)>>;

pub struct Watcher {
    directory: TenantDirectory,
    path: PathBuf,
    engines: Engines,
    /// Every file that the last reload read.
    files: Vec<PathBuf>,
    /// As they were just before it.
    looks: Looks,
    reloaded: Instant,
    /// By tenant, or by the empty name for the directory as a whole.
    faults: BTreeMap<String, String>,
}

fn look_at(directory: &Path, files: &[PathBuf]) -> Looks {
    let entries = std::fs::read_dir(directory).into_iter().flatten().flatten();
    let policies = entries.map(|entry| entry.path()).filter(|path| {
        path.extension()
            .is_some_and(|end| end.eq_ignore_ascii_case("toml"))
    });
    let paths: BTreeSet<_> = policies.chain(files.iter().cloned()).collect();
    let look = |path: PathBuf| {
        let found = path.metadata().ok();
        let look = found.map(|file| (file.ino(), file.len(), file.ctime(), file.ctime_nsec()));
        (path, look)
    };
    paths.into_iter().map(look).collect()
}

impl Watcher {
    /// Reads the directory for the first time, before anything is created.
    pub fn read(settings: &Settings) -> Result<(Looks, TenantDirectory)> {
        let path = &settings.policy_directory;
        let looks = look_at(path, &[]);
        Ok((looks, TenantDirectory::open(path, settings.loader())?))
    }

    pub fn new(
        (looks, directory): (Looks, TenantDirectory),
        settings: &Settings,
        engines: Engines,
    ) -> Self {
        Self {
            directory,
            path: settings.policy_directory.clone(),
            engines,
            files: Vec::new(),
            looks,
            reloaded: Instant::now(),
            faults: BTreeMap::new(),
        }
    }

    pub async fn keep_watching(mut self, state: Arc<State>) {
        let mut pause = SHORTEST_PAUSE;
        loop {
            tokio::time::sleep(pause).await;
            let state = Arc::clone(&state);
            let check = off_executor(move || (self.check(&state), self));
            let Ok(checked) = check.await else {
                return tracing::error!("policies are no longer reloaded");
            };
            (pause, self) = checked;
        }
    }

    /// Reloads if need be, and says how long to pause.
    fn check(&mut self, state: &State) -> Duration {
        let began = Instant::now();
        let looks = look_at(&self.path, &self.files);
        let pause = (began.elapsed() * PAUSE_PER_LOOK).clamp(SHORTEST_PAUSE, LONGEST_PAUSE);
        let is_retry_due = !self.faults.is_empty() && self.reloaded.elapsed() > RETRY_FAULTS;
        if looks != self.looks || is_retry_due {
            (self.looks, self.reloaded) = (looks, Instant::now());
            match self.directory.reload() {
                Ok(_) => self.apply(state),
                Err(fault) => {
                    let mut faults = self.faults.clone();
                    faults.insert(String::new(), fault.to_string());
                    self.report(state, faults);
                }
            }
            state.metrics.policy_reloads.inc();
        }
        pause
    }

    /// Gives each tenant the terms that the directory now holds for it.
    pub fn apply(&mut self, state: &State) {
        self.files = self.directory.files();
        let policy_files = PolicyFiles::new(&self.path, &self.files);
        let private = Private::new(state, &policy_files);
        let errors = self.directory.errors().into_iter();
        let mut faults: BTreeMap<_, _> =
            errors.map(|(name, why)| (name, why.to_string())).collect();
        let mut present: BTreeSet<_> = faults.keys().cloned().collect();
        present.extend(self.directory.tenants());

        let mut tenants = BTreeMap::clone(&state.tenants.all());
        for name in &present {
            let new = || Arc::new(Tenant::new(name, state.store.is_shared()));
            tenants.entry(name.clone()).or_insert_with(new);
        }
        for (name, tenant) in &tenants {
            let standing = match self.directory.policy(name) {
                _ if !present.contains(name) => Standing::Gone,
                Ok(policy) => match private.trespass_of(&policy) {
                    Some(why) => {
                        faults.insert(name.clone(), why);
                        Standing::Broken
                    }
                    None => Standing::Served(self.terms(state, tenant, policy, &policy_files)),
                },
                Err(_) => Standing::Broken,
            };
            if !matches!(standing, Standing::Served(_)) {
                state.plugins.remove_tenant(name);
            }
            *lock(&tenant.standing) = standing;
        }
        let before = std::mem::replace(&mut *lock(&state.tenants.0), tenants.into());
        // A change to a tenant that was not yet known has been passed over.
        let after = state.tenants.all();
        let added = after.iter().filter(|(name, _)| !before.contains_key(*name));
        added.for_each(|(_, tenant)| state.freshness.outdate(tenant));
        self.report(state, faults);
    }

    /// The tenant's present terms if nothing in them has changed, so that its plugins stay loaded.
    fn terms(
        &self,
        state: &State,
        tenant: &Tenant,
        policy: Policy,
        files: &PolicyFiles,
    ) -> Arc<Terms> {
        let protected = files.within_reach_of(policy.grants());
        let limits = tenant.admission.limits();
        tenant.admission.set_limits(policy.service());
        if let Ok(old) = tenant.terms() {
            let is_same = old.policy.runs_like(&policy) && old.protected == protected;
            if !is_same || limits != policy.service() {
                tracing::info!(tenant = tenant.name, "the policy has changed");
            }
            if is_same {
                return old;
            }
            state.plugins.remove_tenant(&tenant.name);
        }
        if policy.grants().programs().next().is_some() {
            let risk = "the policy lets scripts run programs, which are not confined";
            tracing::warn!(tenant = tenant.name, "{risk}");
        }
        if state.store.is_shared() && policy.grants().kv().is_some_and(|kv| kv.file.is_some()) {
            let risk = "the policy names a kv.file, which other machines do not share";
            tracing::warn!(tenant = tenant.name, "{risk}");
        }
        Arc::new(Terms {
            builder: self.engines.builder(&policy, &protected),
            policy,
            protected,
        })
    }

    /// Logs each fault once.
    fn report(&mut self, state: &State, faults: BTreeMap<String, String>) {
        for (tenant, fault) in &faults {
            if self.faults.get(tenant) != Some(fault) {
                tracing::error!(tenant, fault, "a policy was refused");
            }
        }
        state.metrics.policy_errors.set(faults.len() as i64);
        self.faults = faults;
    }
}
