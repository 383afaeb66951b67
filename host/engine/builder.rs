//! Setting up an engine or a plugin.

use std::io;
use std::net::SocketAddr;
use std::path::Path;
use std::sync::Arc;

use super::{Engine, HostModule, MODULES};
use crate::base::paths::{Route, resolve_root};
use crate::base::{AuditRecord, Error, ResourceLimits, Result, reactor};
use crate::policy::Policy;
use crate::sandbox::journal::Journal;
use crate::sandbox::{
    Additions, Blueprint, Determinism, FuelAccount, Options, OutputStream, Profile, Runtime,
    Script, Streams, Toolbox, check_event_name,
};
use crate::store::kv::Store;

const LUA_KEYWORDS: [&str; 22] = [
    "and", "break", "do", "else", "elseif", "end", "false", "for", "function", "goto", "if", "in",
    "local", "nil", "not", "or", "repeat", "return", "then", "true", "until", "while",
];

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
    additions: Additions,
    built_in_modules: Option<Vec<String>>,
}

impl EngineBuilder<NoPolicy> {
    pub(crate) fn new() -> Self {
        Self {
            policy: NoPolicy,
            runtime: None,
            options: Options::default(),
            additions: Additions::default(),
            built_in_modules: None,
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
            additions: self.additions,
            built_in_modules: self.built_in_modules,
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

    /// Gives scripts `json.null` for each null in arguments and in host functions' answers, so that
    /// a map keeps the keys of its nulls. Default: `false`, which gives nil.
    pub fn keep_nulls(mut self, keep: bool) -> Self {
        self.options.keep_nulls = keep;
        self
    }

    /// Refuses a handler's result that JSON would change.
    #[cfg(feature = "worker")]
    pub(crate) fn exact_events(mut self) -> Self {
        self.options.exact_events = true;
        self
    }

    /// Sets where the standard streams lead. Default: [`Streams::Captured`].
    pub fn streams(mut self, streams: Streams) -> Self {
        self.options.streams = streams;
        self
    }

    /// Shows `watcher` what is written, unless the streams are inherited. A burst of writes may come as one.
    ///
    /// If it fails, so does the script's write.
    pub fn watch_output(
        mut self,
        watcher: impl Fn(OutputStream, &[u8]) -> io::Result<()> + Send + Sync + 'static,
    ) -> Self {
        self.options.output_watcher = Some(Arc::new(watcher));
        self
    }

    /// Calls `hook` before each read of the host process's stdin, so that engines can take turns at
    /// it. If it fails, so does the script's read.
    pub fn before_input(
        mut self,
        hook: impl Fn() -> io::Result<()> + Send + Sync + 'static,
    ) -> Self {
        self.options.before_input = Some(Arc::new(hook));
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

    /// Keeps only these of [`MODULES`] in the root table. Default: all of them.
    ///
    /// This shapes what a script sees. What it can reach is still decided by the grants alone.
    pub fn built_in_modules(mut self, names: impl IntoIterator<Item = impl Into<String>>) -> Self {
        self.built_in_modules = Some(names.into_iter().map(Into::into).collect());
        self
    }

    /// Lets scripts handle events of any name, for a host that cannot know which there will be.
    pub fn any_event(mut self) -> Self {
        self.options.any_event = true;
        self
    }

    /// Adds the embedder's functions under the root table.
    pub fn module(mut self, module: HostModule) -> Self {
        self.additions.functions.extend(module.functions);
        self
    }

    /// Lets `require(name)` load `script`, ahead of any file.
    pub fn lua_module(mut self, name: impl Into<String>, script: Script) -> Self {
        self.additions.lua_modules.insert(name.into(), script);
        self
    }

    /// Adds a `require` root, which is searched after the script's own.
    pub fn library(mut self, directory: impl AsRef<Path>) -> Self {
        self.additions
            .libraries
            .extend(Route::of(directory.as_ref()));
        self
    }

    /// Keeps a file or directory out of the script's reach, even inside a granted root.
    ///
    /// It has no effect on unrestricted grants.
    pub fn protect(mut self, path: impl AsRef<Path>) -> Self {
        self.additions.protected.extend(Route::of(path.as_ref()));
        self
    }

    /// Keeps the script's requests from a socket that this machine listens on, whatever is granted.
    ///
    /// An unspecified address, such as `0.0.0.0`, stands for all of the machine's own.
    pub fn protect_address(mut self, address: SocketAddr) -> Self {
        self.additions.protected_addresses.push(address);
        self
    }

    /// Hides the files outside the granted roots, for a script whose author may not see this machine.
    ///
    /// A refusal then names no path outside them, nothing there is looked up, and the working
    /// directory has a name only if it is granted. It has no effect on unrestricted grants.
    pub fn conceal_paths(mut self) -> Self {
        self.additions.conceals_paths = true;
        self
    }

    /// Tells `sink` of each use of authority, before it happens. If `sink` fails, the run stops.
    pub fn audit(
        mut self,
        sink: impl Fn(&AuditRecord) -> io::Result<()> + Send + Sync + 'static,
    ) -> Self {
        self.additions.audit = Some(Arc::new(sink));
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
        self.additions.kv_store = Some(store);
        self
    }

    /// Gives scripts the module `tools`. Each tool still needs a [grant](crate::GrantSet::allow_tool).
    pub fn toolbox(mut self, toolbox: Arc<dyn Toolbox>) -> Self {
        self.additions.toolbox = Some(toolbox);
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

    pub(crate) fn journal(mut self, journal: Arc<dyn Journal>) -> Self {
        self.options.journal = Some(journal);
        self
    }

    /// Records where fuel goes. Scripts run several times slower, and use a little more fuel.
    ///
    /// A profile [of lines](Profile::of_lines) makes them use several times the fuel.
    pub fn profile(mut self, profile: Profile) -> Self {
        match profile.counts_lines() {
            true => self.options.line_profile = Some(profile),
            false => self.options.profile = Some(profile),
        }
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

    pub(crate) fn limits(&self) -> ResourceLimits {
        self.policy.limits()
    }

    #[cfg(any(feature = "worker", feature = "service", feature = "mcp"))]
    pub(crate) fn chosen_policy(&self) -> &Policy {
        &self.policy
    }

    #[cfg(any(feature = "worker", feature = "service", feature = "mcp"))]
    pub(crate) fn has_host_module(&self, name: &str) -> bool {
        let mut functions = self.additions.functions.keys();
        functions.any(|function| function.split('.').next() == Some(name))
    }

    /// Says that the policy was narrowed by the extension's manifest in `file`.
    pub(crate) fn with_manifest(mut self, file: &Path) -> Self {
        self.additions.manifest = Some(resolve_root(file).unwrap_or_else(|| file.into()));
        self.with_manifest_in_memory()
    }

    /// Says that the policy was narrowed by a manifest, which has no file to be protected.
    pub(crate) fn with_manifest_in_memory(mut self) -> Self {
        self.additions.has_manifest = true;
        self
    }

    pub(crate) fn finish(self) -> Result<Arc<Blueprint>> {
        let Self {
            policy,
            runtime,
            mut options,
            additions,
            built_in_modules,
        } = self;
        if let Some(kept) = built_in_modules {
            options.omitted_modules = modules_besides(&kept)?;
        }
        let function_parts = additions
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
        Blueprint::new(policy, runtime, options, additions)
    }
}

impl<P: std::fmt::Debug> std::fmt::Debug for EngineBuilder<P> {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("EngineBuilder")
            .field("policy", &self.policy)
            .finish_non_exhaustive()
    }
}

fn modules_besides(kept: &[String]) -> Result<Vec<&'static str>> {
    if let Some(unknown) = kept.iter().find(|name| !MODULES.contains(&name.as_str())) {
        let known = MODULES.join(", ");
        return Err(Error::Config(format!(
            "`{unknown}` is not a built-in module; those are {known}"
        )));
    }
    let is_omitted = |module: &&str| !kept.iter().any(|name| name == module);
    Ok(MODULES.iter().copied().filter(is_omitted).collect())
}

pub(crate) fn check_identifier(name: &str) -> Result<()> {
    let well_formed = name.starts_with(|c: char| !c.is_ascii_digit())
        && name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_');
    if well_formed && !LUA_KEYWORDS.contains(&name) {
        return Ok(());
    }
    Err(Error::Config(format!("`{name}` is not a Lua identifier")))
}
