//! What handlers and extensions may reach: the worker's policy, and each agent's share of it.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use super::error::invalid;
use super::project::{AgentSpec, PolicyChoice};
use super::{ErrorKind, Project, Result};
use crate::{
    EngineBuilder, ExtensionHost, GrantSet, LanguageSurface, Policy, PolicyLoader, ResourceLimits,
};

pub(super) type Configure = Arc<dyn Fn(EngineBuilder) -> EngineBuilder + Send + Sync>;

/// The `$NAME`s of a project's policy files and manifests.
#[derive(Clone)]
pub(super) struct Variables(pub BTreeMap<String, String>);

impl Variables {
    pub fn of(project: &Project) -> Self {
        let root = project
            .root
            .canonicalize()
            .unwrap_or_else(|_| project.root.clone());
        Self([("PROJECT".into(), root.to_string_lossy().into())].into())
    }

    pub fn supply_to(&self, host: ExtensionHost) -> ExtensionHost {
        self.0
            .iter()
            .fold(host, |host, (name, value)| host.var(name, value))
    }

    /// The policy that an agent names, if it names one, and the files that it was read from.
    pub fn own_policy(&self, agent: &AgentSpec) -> Result<Option<(Policy, Vec<PathBuf>)>> {
        let PolicyChoice::Named(source) = &agent.policy else {
            return Ok(None);
        };
        let supply = |loader: PolicyLoader, (name, value): (&String, &String)| match &**name {
            "TENANT" => loader.tenant(value),
            _ => loader.var(name, value),
        };
        let loaded = self.0.iter().fold(PolicyLoader::new(), supply).load(source);
        let loaded = loaded.map_err(|cause| agent.fault("policy", invalid(cause.to_string())))?;
        let files = loaded.files().map(Into::into).collect();
        Ok(Some((loaded.into_policy(), files)))
    }
}

fn lower<T: Ord>(ours: Option<T>, theirs: Option<T>) -> Option<T> {
    ours.into_iter().chain(theirs).min()
}

fn lower_limits(own: ResourceLimits, bound: ResourceLimits) -> ResourceLimits {
    own.with_memory(lower(own.memory(), bound.memory()))
        .with_instructions(lower(own.instructions(), bound.instructions()))
        .with_fuel(lower(own.fuel(), bound.fuel()))
        .with_timeout(lower(own.timeout(), bound.timeout()))
        .with_output(lower(own.output(), bound.output()))
        .with_disk(lower(own.disk(), bound.disk()))
}

/// The grants of `own`, which must be within those of `worker`, and the lower of each limit.
fn beneath(own: Policy, worker: &Policy) -> Result<Policy> {
    let mut grants = own.grants().clone();
    // The worker calls the tools, so a shorter list here would promise what is not kept.
    if grants.tools().next().is_some() && !grants.tools().eq(worker.grants().tools()) {
        return Err(invalid(
            "`tools.call` cannot differ from the worker's; list this agent's tools in permissions.tools",
        ));
    }
    if let Some((asked, granted)) = own.grants().kv().zip(worker.grants().kv())
        && (asked.file.is_none() || asked.file == granted.file)
    {
        grants = grants.allow_kv(
            granted
                .clone()
                .with_quota(lower(asked.quota, granted.quota)),
        );
    }
    // A secret grants no host, so it is sent only where this agent may go.
    let secrets = worker.grants().secret_headers();
    let unlisted =
        secrets.filter(|secret| !own.grants().secret_headers().any(|own| own == *secret));
    grants = unlisted
        .cloned()
        .fold(grants, GrantSet::allow_secret_header);
    let limits = lower_limits(own.limits(), worker.limits());
    let children = own.child_environment().min(worker.child_environment());
    let base = if own.is_sealed() { own } else { worker.clone() };
    let policy = base.with_grants(grants).with_limits(limits);
    let policy = policy.with_child_environment(children);

    let excesses = handlers_language(policy.clone()).excesses(&handlers_language(worker.clone()));
    if excesses.is_empty() {
        return Ok(policy);
    }
    let excesses: Vec<_> = excesses.iter().map(ToString::to_string).collect();
    let mut message = format!("it exceeds the worker's policy: {}", excesses.join("; "));
    if policy.grants().kv().is_some() && worker.grants().kv().is_none() {
        message += "; the worker has no key-value store, which `--kv` or its policy would give it";
    }
    Err(ErrorKind::PermissionDenied.because(message))
}

/// Every handler has the same Lua. The full surface is for `load`, and the driver removes the rest.
pub(super) fn handlers_language(policy: Policy) -> Policy {
    let features: Vec<_> = policy.features().collect();
    let policy = policy.with_language(LanguageSurface::Full);
    features.into_iter().fold(policy, |policy, feature| {
        policy.with_feature(feature, false)
    })
}

/// The policy that an agent's handler runs under, with a `kv` namespace of its own.
pub(super) fn agents_policy(
    agent: &AgentSpec,
    own: Option<Policy>,
    worker: &Policy,
) -> Result<Policy> {
    let policy = match own {
        Some(own) => beneath(own, worker).map_err(|error| agent.fault("policy", error))?,
        None if matches!(agent.policy, PolicyChoice::Workers) => worker.clone(),
        None => worker.clone().with_grants(GrantSet::none()),
    };
    let Some(mut kv) = policy.grants().kv().cloned() else {
        return Ok(policy);
    };
    // No extension's name has a colon, so this is never the namespace of one.
    kv.namespace = format!("{}/agent:{}", kv.namespace, agent.id);
    let grants = policy.grants().clone().allow_kv(kv);
    Ok(policy.with_grants(grants))
}

/// Sets up every engine of a bus.
#[derive(Clone)]
pub(super) struct Surroundings {
    pub configure: Configure,
    /// The store's own, which no script may read.
    pub secret_files: Vec<PathBuf>,
    /// What says who may do what. A script that changed it would have more after a restart.
    pub project_files: Vec<PathBuf>,
}

impl Surroundings {
    /// The project's files are hidden only where a grant could change them, so they can be read otherwise.
    pub fn apply(
        &self,
        builder: EngineBuilder,
        policy: &Policy,
        but: Option<&Path>,
    ) -> EngineBuilder {
        let is_writable = |path: &&PathBuf| {
            let real = path.canonicalize().or_else(|_| std::path::absolute(path));
            let overlaps = |real: PathBuf| {
                let mut roots = policy.grants().write_roots();
                roots.any(|root| real.starts_with(root) || root.starts_with(&real))
            };
            Some(path.as_path()) != but && real.map_or(true, overlaps)
        };
        let hidden = self.project_files.iter().filter(is_writable);
        let builder = (self.configure)(builder).policy(policy.clone());
        hidden
            .chain(&self.secret_files)
            .fold(builder, EngineBuilder::protect)
    }
}
