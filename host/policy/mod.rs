//! Layer 1: what a script may see, reach and use, as plain data, and the files that say so.

mod access;
mod amount;
mod attempt;
mod compare;
pub(crate) mod document;
mod features;
mod file;
mod grants;
mod hosts;
mod learn;
mod loaded;
mod loader;
pub(crate) mod parts;
mod provenance;
pub(crate) mod reader;
mod review;
mod secrets;
mod service;
mod tenants;
mod tools;
pub mod units;
pub(crate) mod vocabulary;

use std::collections::BTreeSet;
use std::fmt;
use std::path::Path;
use std::sync::Arc;

pub use self::access::Access;
pub use self::attempt::Attempt;
pub use self::features::LuaFeature;
pub use self::grants::{GrantSet, KvGrant};
pub use self::hosts::HostPattern;
pub(crate) use self::hosts::may_climb;
pub use self::learn::PolicyLearner;
pub use self::loaded::{LoadedPolicy, Setting};
pub use self::loader::PolicyLoader;
use self::provenance::Provenance;
pub(crate) use self::provenance::{Sources, TenantFiles};
pub use self::review::{PolicyReview, PolicyWarning};
pub(crate) use self::secrets::Leak;
pub use self::secrets::{SecretHeader, SecretSource};
pub use self::service::ServiceLimits;
pub use self::tenants::TenantDirectory;
pub use self::tools::ToolPattern;
use crate::base::{Excess, Origin, PolicyError, ResourceLimits};

/// Which of Lua's own libraries a script sees. Each surface contains the one before it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
#[non_exhaustive]
pub enum LanguageSurface {
    /// Base functions, `math`, `string`, `table` and `utf8`.
    Minimal,
    /// Also `coroutine`, the clock functions of `os`, and a confined `require`.
    Restricted,
    /// Also `io`, all of `os`, `package` and `load`, which still reach only what is granted.
    Full,
}

impl fmt::Display for LanguageSurface {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Self::Minimal => "minimal",
            Self::Restricted => "restricted",
            Self::Full => "full",
        })
    }
}

/// Which of the host's variables a child process gets. The script's overlay is always added.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
#[non_exhaustive]
pub enum ChildEnvironment {
    /// The granted ones, and `PATH`.
    Granted,
    /// All of them.
    Inherit,
}

impl fmt::Display for ChildEnvironment {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Self::Granted => "granted",
            Self::Inherit => "inherit",
        })
    }
}

/// A language surface, a set of grants and a set of limits.
///
/// ```
/// use airsl_wasm::{GrantSet, Policy};
///
/// let policy = Policy::confined().with_grants(GrantSet::none().allow_read("data"));
/// let limits = policy.limits().with_memory(Some(8 << 20));
/// assert_eq!(policy.with_limits(limits).limits().memory(), Some(8 << 20));
/// ```
#[derive(Clone, Debug, PartialEq, Eq)]
#[must_use]
pub struct Policy {
    language: LanguageSurface,
    features: BTreeSet<LuaFeature>,
    /// What a sealed policy gives back. `None` if it is not sealed.
    access: Option<BTreeSet<Access>>,
    grants: GrantSet,
    limits: ResourceLimits,
    child_environment: ChildEnvironment,
    service: ServiceLimits,
    sources: Provenance<Option<Arc<Sources>>>,
}

impl Policy {
    /// All of Lua, every grant and no limit: for your own scripts.
    pub fn trusted() -> Self {
        file::TRUSTED.get().policy.clone()
    }

    /// The restricted surface, no grants, 64 MiB and 100,000,000 instructions.
    pub fn confined() -> Self {
        file::CONFINED.get().policy.clone()
    }

    /// The minimal surface, no grants, 16 MiB and 10,000,000 instructions.
    pub fn pure() -> Self {
        file::PURE.get().policy.clone()
    }

    /// The full language with every [`LuaFeature`], no grants, and the limits of `confined`.
    pub fn standard() -> Self {
        file::STANDARD.get().policy.clone()
    }

    /// As `pure`, but with no [`Access`], and the same random numbers on every run.
    ///
    /// The same input then gives the same output and fuel. To have that on different kinds of
    /// processor too, a [`runtime`](crate::EngineBuilder::runtime) that you give must have
    /// [`canonical_nans`](crate::RuntimeBuilder::canonical_nans).
    pub fn sealed() -> Self {
        file::SEALED.get().policy.clone()
    }

    /// A preset by its name, or else a policy file. [`PolicyLoader`] adds variables and ceilings.
    pub fn load(source: impl AsRef<Path>) -> Result<Self, PolicyError> {
        PolicyLoader::new()
            .load(source)
            .map(LoadedPolicy::into_policy)
    }

    /// The JSON Schema of policy files, for editors.
    pub fn schema() -> serde_json::Value {
        document::schema_of::<vocabulary::PolicyFile>()
    }

    /// Replaces the language surface.
    pub fn with_language(self, language: LanguageSurface) -> Self {
        Self { language, ..self }
    }

    /// Turns a feature on or off.
    pub fn with_feature(mut self, feature: LuaFeature, on: bool) -> Self {
        match on {
            true => self.features.insert(feature),
            false => self.features.remove(&feature),
        };
        self
    }

    /// Gives `access` back to a sealed policy. Any other has it already.
    pub fn with_access(mut self, access: Access) -> Self {
        if let Some(given) = &mut self.access {
            given.insert(access);
        }
        self
    }

    /// Replaces the grants.
    pub fn with_grants(self, grants: GrantSet) -> Self {
        Self { grants, ..self }
    }

    /// Replaces the limits.
    pub fn with_limits(self, limits: ResourceLimits) -> Self {
        Self { limits, ..self }
    }

    /// Sets what child processes get. The presets give them everything.
    pub fn with_child_environment(self, child_environment: ChildEnvironment) -> Self {
        Self {
            child_environment,
            ..self
        }
    }

    /// The language surface.
    pub fn language(&self) -> LanguageSurface {
        self.language
    }

    /// Whether a feature is on.
    pub fn has_feature(&self, feature: LuaFeature) -> bool {
        self.features.contains(&feature)
    }

    /// The features that are on.
    pub fn features(&self) -> impl Iterator<Item = LuaFeature> {
        self.features.iter().copied()
    }

    pub(crate) fn has_search_path(&self) -> bool {
        self.language == LanguageSurface::Full && self.has_feature(LuaFeature::SearchPath)
    }

    /// Whether it withholds all [`Access`] that has not been given back.
    pub fn is_sealed(&self) -> bool {
        self.access.is_some()
    }

    /// Whether a script may use `access`.
    pub fn has_access(&self, access: Access) -> bool {
        self.access
            .as_ref()
            .is_none_or(|given| given.contains(&access))
    }

    /// What has been given back to a sealed policy.
    pub fn given_access(&self) -> impl Iterator<Item = Access> {
        self.access.iter().flatten().copied()
    }

    /// The grants.
    pub fn grants(&self) -> &GrantSet {
        &self.grants
    }

    /// The limits.
    pub fn limits(&self) -> ResourceLimits {
        self.limits
    }

    /// What child processes get.
    pub fn child_environment(&self) -> ChildEnvironment {
        self.child_environment
    }

    /// The tenant's share of a service.
    pub fn service(&self) -> ServiceLimits {
        self.service
    }

    pub(crate) fn tenant_files(&self) -> Option<&TenantFiles> {
        self.sources()?.tenants.as_deref()
    }

    /// The files that it was read from, unless it is a preset or was made in code.
    pub(crate) fn sources(&self) -> Option<&Sources> {
        self.sources.0.as_deref()
    }
}
