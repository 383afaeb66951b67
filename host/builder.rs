//! Everything about an engine that is fixed before it runs.

use std::collections::BTreeMap;
use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use crate::audit::AuditSink;
use crate::capabilities::files::resolve_root;
use crate::host_module::HostFunction;
use crate::kv::{SqliteStore, Store};
use crate::replay::{Determinism, Journal, Recorder};
use crate::{
    AuditRecord, ChildEnvironment, Engine, Error, FuelAccount, HostModule, Policy, Profile, Result,
    Runtime, Script, reactor,
};

const LUA_KEYWORDS: [&str; 22] = [
    "and", "break", "do", "else", "elseif", "end", "false", "for", "function", "goto", "if", "in",
    "local", "nil", "not", "or", "repeat", "return", "then", "true", "until", "while",
];

/// Where a script's standard streams lead.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Streams {
    /// Output is returned in the [`Run`](crate::Run), and counts against the memory limit. Input
    /// is what [`Call::with_stdin`](crate::Call::with_stdin) gives.
    #[default]
    Captured,
    /// They are the host process's own.
    Inherited,
}

/// Marks an [`EngineBuilder`] that has no policy yet, and so no `build`.
///
/// ```compile_fail
/// airsl_wasm::Engine::builder().build();
/// ```
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct NoPolicy;

/// Sets up an [`Engine`] or a [`Plugin`](crate::Plugin). Clone it to make many alike.
#[derive(Clone)]
#[must_use]
pub struct EngineBuilder<P = Policy> {
    policy: P,
    runtime: Option<Runtime>,
    options: Options,
}

#[derive(Clone, Default)]
pub(crate) struct Options {
    pub root_table: Option<String>,
    pub streams: Streams,
    pub events: Vec<String>,
    /// By `module.function`.
    pub functions: BTreeMap<String, HostFunction>,
    pub lua_modules: BTreeMap<String, Script>,
    pub libraries: Vec<PathBuf>,
    pub protected: Vec<PathBuf>,
    pub audit: Option<AuditSink>,
    pub account: Option<FuelAccount>,
    pub profile: Option<Profile>,
    pub kv_store: Option<Arc<dyn Store>>,
    pub determinism: Option<Determinism>,
    pub journal: Option<Journal>,
    /// Whether a manifest has narrowed the policy, so that advice must name it too.
    pub has_manifest: bool,
}

impl Options {
    /// Settles which store serves, and keeps its files from the script: they hold other namespaces.
    fn attach_kv_store(&mut self, policy: &Policy) {
        let file = policy.grants().kv().and_then(|kv| kv.file.as_ref());
        let granted = file.map(|file| Arc::new(SqliteStore::new(file)) as Arc<dyn Store>);
        let files = self
            .kv_store
            .iter()
            .chain(&granted)
            .flat_map(|store| store.files());
        self.protected
            .extend(files.filter_map(|file| resolve_root(&file)));
        self.kv_store = self.kv_store.take().or(granted);
    }

    /// Closes the other ways to a secret header's variable. Unrestricted grants leave them all open.
    fn guard_secrets(&mut self, policy: &Policy) -> Result<()> {
        let grants = policy.grants();
        if grants.is_unrestricted() || grants.secret_headers().next().is_none() {
            return Ok(());
        }
        let children_inherit = policy.child_environment() == ChildEnvironment::Inherit
            && grants.programs().next().is_some();
        for variable in grants.secret_headers().map(|secret| &secret.variable) {
            let leak = if grants.can_use_variable(variable) {
                "is also granted to the script"
            } else if children_inherit {
                "would reach the programs that the script runs (prevent that with --child-env granted)"
            } else {
                continue;
            };
            return Err(Error::Config(format!(
                "`{variable}` holds a secret header, but {leak}"
            )));
        }
        // It shows this process's environment as a file.
        self.protected.push("/proc".into());
        Ok(())
    }
}

/// A finished builder, shared by the instances made from it.
pub(crate) struct Blueprint {
    pub policy: Policy,
    pub runtime: Runtime,
    pub options: Options,
}

impl EngineBuilder<NoPolicy> {
    pub(crate) fn new() -> Self {
        Self {
            policy: NoPolicy,
            runtime: None,
            options: Options::default(),
        }
    }
}

impl<P> EngineBuilder<P> {
    /// Sets the policy. There is no default.
    pub fn policy(self, policy: Policy) -> EngineBuilder {
        EngineBuilder {
            policy,
            runtime: self.runtime,
            options: self.options,
        }
    }

    /// Uses this runtime instead of [`Runtime::shared`].
    pub fn runtime(mut self, runtime: &Runtime) -> Self {
        self.runtime = Some(runtime.clone());
        self
    }

    /// Names the global that holds the modules. Default: `airsstack`.
    pub fn root_table(mut self, name: impl Into<String>) -> Self {
        self.options.root_table = Some(name.into());
        self
    }

    /// Sets where the standard streams lead. Default: [`Streams::Captured`].
    pub fn streams(mut self, streams: Streams) -> Self {
        self.options.streams = streams;
        self
    }

    /// Declares events that scripts may handle with `ext.on`.
    pub fn events(mut self, names: impl IntoIterator<Item = impl Into<String>>) -> Self {
        self.options
            .events
            .extend(names.into_iter().map(Into::into));
        self.options.events.sort();
        self.options.events.dedup();
        self
    }

    /// Adds the embedder's functions under the root table.
    pub fn module(mut self, module: HostModule) -> Self {
        self.options.functions.extend(module.functions);
        self
    }

    /// Lets `require(name)` load `script`, ahead of any file.
    pub fn lua_module(mut self, name: impl Into<String>, script: Script) -> Self {
        self.options.lua_modules.insert(name.into(), script);
        self
    }

    /// Adds a `require` root, which is searched after the script's own.
    pub fn library(mut self, directory: impl AsRef<Path>) -> Self {
        self.options
            .libraries
            .extend(resolve_root(directory.as_ref()));
        self
    }

    /// Keeps a file or directory out of the script's reach, even inside a granted root.
    ///
    /// It has no effect on unrestricted grants.
    pub fn protect(mut self, path: impl AsRef<Path>) -> Self {
        self.options.protected.extend(resolve_root(path.as_ref()));
        self
    }

    /// Tells `sink` of each use of authority, before it happens. If `sink` fails, the run stops.
    pub fn audit(
        mut self,
        sink: impl Fn(&AuditRecord) -> io::Result<()> + Send + Sync + 'static,
    ) -> Self {
        self.options.audit = Some(Arc::new(sink));
        self
    }

    /// Takes the fuel of every call out of `account`. The policy's limits still apply to each.
    pub fn account(mut self, account: FuelAccount) -> Self {
        self.options.account = Some(account);
        self
    }

    /// Keeps the `kv` module's data in `store`, and not in the grant's file.
    ///
    /// The script still needs a [`KvGrant`](crate::KvGrant), which gives its namespace and quota.
    pub fn kv_store(mut self, store: Arc<dyn Store>) -> Self {
        self.options.kv_store = Some(store);
        self
    }

    /// Fixes the clocks and randomness, so that the same input gives the same output and fuel.
    ///
    /// A [`runtime`](Self::runtime) that is given too must have
    /// [`canonical_nans`](crate::RuntimeBuilder::canonical_nans).
    pub fn deterministic(mut self, determinism: Determinism) -> Self {
        self.options.determinism = Some(determinism);
        self
    }

    /// Keeps all that the engine receives from outside in `recorder`. Plugins cannot be recorded.
    pub fn record(self, recorder: &Recorder) -> Self {
        self.journal(Journal::Recording(recorder.clone()))
    }

    pub(crate) fn journal(mut self, journal: Journal) -> Self {
        self.options.journal = Some(journal);
        self
    }

    /// Records where fuel goes. Scripts run several times slower, and use a little more fuel.
    pub fn profile(mut self, profile: Profile) -> Self {
        self.options.profile = Some(profile);
        self
    }
}

impl EngineBuilder {
    /// Makes the engine.
    pub fn build(self) -> Result<Engine> {
        reactor::block_on(self.build_async())
    }

    /// [`build`](Self::build), as a future.
    pub async fn build_async(self) -> Result<Engine> {
        Engine::start(self.finish()?).await
    }

    pub(crate) fn limits(&self) -> crate::ResourceLimits {
        self.policy.limits()
    }

    pub(crate) fn with_manifest(mut self) -> Self {
        self.options.has_manifest = true;
        self
    }

    pub(crate) fn finish(self) -> Result<Arc<Blueprint>> {
        let Self {
            policy,
            runtime,
            mut options,
        } = self;
        let function_parts = options
            .functions
            .keys()
            .flat_map(|name| name.splitn(2, '.'));
        options
            .root_table
            .as_deref()
            .into_iter()
            .chain(function_parts)
            .try_for_each(check_identifier)?;
        options
            .events
            .iter()
            .try_for_each(|name| check_event_name(name))?;
        options.attach_kv_store(&policy);
        options.guard_secrets(&policy)?;
        let runtime = match (runtime, options.determinism) {
            (Some(runtime), Some(_)) if !runtime.has_canonical_nans() => {
                return Err(Error::Config(
                    "a deterministic engine needs a runtime with canonical_nans".into(),
                ));
            }
            (Some(runtime), _) => runtime,
            (None, Some(_)) => Determinism::shared_runtime()?,
            (None, None) => Runtime::shared()?,
        };
        let blueprint = Blueprint {
            policy,
            runtime,
            options,
        };
        if let Some(Journal::Recording(recorder)) = &blueprint.options.journal {
            recorder.attach(&blueprint)?;
        }
        Ok(Arc::new(blueprint))
    }
}

impl<P: std::fmt::Debug> std::fmt::Debug for EngineBuilder<P> {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("EngineBuilder")
            .field("policy", &self.policy)
            .finish_non_exhaustive()
    }
}

fn check_identifier(name: &str) -> Result<()> {
    let well_formed = name.starts_with(|c: char| !c.is_ascii_digit())
        && name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_');
    if well_formed && !LUA_KEYWORDS.contains(&name) {
        return Ok(());
    }
    Err(Error::Config(format!("`{name}` is not a Lua identifier")))
}

pub(crate) fn check_event_name(name: &str) -> Result<()> {
    let well_formed = name.len() <= 64
        && name.starts_with(|c: char| c.is_ascii_lowercase())
        && name
            .chars()
            .all(|c| c.is_ascii_lowercase() || c.is_ascii_digit() || c == '_');
    if well_formed {
        return Ok(());
    }
    Err(Error::Config(format!(
        "invalid event name `{name}`: use up to 64 of a-z, 0-9 and _, starting with a letter"
    )))
}
