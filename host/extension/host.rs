//! Loading extensions under one ceiling, and sending them events.

use std::fmt;
use std::io;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};

use serde::Serialize;
use serde_json::Value;

use super::loaded::Version;
use super::{
    Approver, Ceiling, Extension, ExtensionError, Load, Manifest, ManifestApprover, Negotiation,
};
use crate::base::{PolicyError, lock, reactor};
use crate::engine::{Call, Engine, EngineBuilder, HostModule, Lifetime, MODULES, Plugin};
use crate::policy::reader::Variables;
use crate::sandbox::{FuelAccount, Run, Script};

type ModuleFactory = dyn Fn(&Manifest) -> Vec<HostModule> + Send + Sync;
type Configure = dyn Fn(&Manifest, EngineBuilder) -> EngineBuilder + Send + Sync;

/// Loads extensions under a [`Ceiling`], each in its own sandbox.
///
/// ```
/// use airsl_wasm::{Ceiling, ExtensionHost, Policy};
///
/// let host = ExtensionHost::new(Ceiling::new(Policy::confined())?).events(["quote"]);
/// let shipping = host.load("examples/extensions/shipping").result?;
/// let quote = shipping.call("quote", &serde_json::json!({ "grams": 1200 })).result?;
/// assert_eq!(quote["cents"], 790);
/// # Ok::<(), airsl_wasm::Error>(())
/// ```
#[must_use]
pub struct ExtensionHost {
    terms: Terms,
    /// In the order of loading.
    extensions: Mutex<Vec<Arc<Extension>>>,
}

/// How a host loads. Each extension keeps them, for its reloads.
#[derive(Clone)]
pub(super) struct Terms {
    pub ceiling: Ceiling,
    pub variables: Variables,
    events: Vec<String>,
    lifetime: Lifetime,
    account: Option<FuelAccount>,
    approver: Arc<dyn Approver>,
    modules: Arc<ModuleFactory>,
    configure: Arc<Configure>,
}

/// What [`ExtensionHost::load_dir`] did.
#[derive(Debug)]
#[non_exhaustive]
#[must_use = "some extensions may have failed"]
pub struct LoadReport {
    /// Each directory that was tried, in order.
    pub loads: Vec<(PathBuf, Load<Arc<Extension>>)>,
}

impl LoadReport {
    /// The extensions that are running.
    pub fn loaded(&self) -> impl Iterator<Item = &Arc<Extension>> {
        self.loads
            .iter()
            .filter_map(|(_, load)| load.result.as_ref().ok())
    }

    /// The directories that did not load, and why.
    pub fn failed(&self) -> impl Iterator<Item = (&Path, &ExtensionError)> {
        self.loads
            .iter()
            .filter_map(|(path, load)| Some((path.as_path(), load.result.as_ref().err()?)))
    }
}

impl ExtensionHost {
    /// A host with no events, variables or extensions.
    pub fn new(ceiling: Ceiling) -> Self {
        Self {
            terms: Terms {
                ceiling,
                variables: Variables::new(),
                events: Vec::new(),
                lifetime: Lifetime::default(),
                account: None,
                approver: Arc::new(ManifestApprover),
                modules: Arc::new(|_| Vec::new()),
                configure: Arc::new(|_, builder| builder),
            },
            extensions: Mutex::default(),
        }
    }

    /// Declares events that extensions may handle with `ext.on`.
    pub fn events(mut self, names: impl IntoIterator<Item = impl Into<String>>) -> Self {
        self.terms.events.extend(names.into_iter().map(Into::into));
        self
    }

    /// Supplies `$name` to manifests. The environment supplies none.
    pub fn var(mut self, name: impl Into<String>, value: impl Into<String>) -> Self {
        self.terms.variables.insert(name.into(), value.into());
        self
    }

    /// Sets who may veto an extension. Default: [`ManifestApprover`].
    pub fn approver(mut self, approver: impl Approver + 'static) -> Self {
        self.terms.approver = Arc::new(approver);
        self
    }

    /// Sets what extensions remember between events. Default: [`Lifetime::Stateful`].
    pub fn lifetime(mut self, lifetime: Lifetime) -> Self {
        self.terms.lifetime = lifetime;
        self
    }

    /// Takes the fuel of every load and every event out of `account`.
    pub fn account(mut self, account: FuelAccount) -> Self {
        self.terms.account = Some(account);
        self
    }

    /// Gives each extension the embedder's modules. A manifest can require them by name.
    pub fn modules(
        mut self,
        factory: impl Fn(&Manifest) -> Vec<HostModule> + Send + Sync + 'static,
    ) -> Self {
        self.terms.modules = Arc::new(factory);
        self
    }

    /// Sets up each extension's engine further, with a runtime, streams or an audit sink.
    ///
    /// A policy that it sets is ignored.
    pub fn configure(
        mut self,
        configure: impl Fn(&Manifest, EngineBuilder) -> EngineBuilder + Send + Sync + 'static,
    ) -> Self {
        self.terms.configure = Arc::new(configure);
        self
    }

    /// Reads a manifest and negotiates it. No code runs, and the approver is not asked.
    pub fn inspect(
        &self,
        directory: impl AsRef<Path>,
    ) -> Result<(Manifest, Negotiation), PolicyError> {
        let manifest = Manifest::read(directory.as_ref(), &self.terms.variables)?;
        let negotiation = self
            .terms
            .negotiate(&manifest, &(self.terms.modules)(&manifest));
        Ok((manifest, negotiation))
    }

    /// Does all that [`load`](Self::load) does before code runs, and gives the builder and the entry script.
    ///
    /// This suits a test, which runs code of its own beside the extension's.
    pub fn prepare(
        &self,
        directory: impl AsRef<Path>,
    ) -> Result<(EngineBuilder, Script), ExtensionError> {
        let (_, _, builder, script) = self.terms.prepare(directory.as_ref(), |_| Ok(()))?;
        Ok((builder, script))
    }

    /// Negotiates the extension in `directory`, and runs its entry script.
    pub fn load(&self, directory: impl AsRef<Path>) -> Load<Arc<Extension>> {
        reactor::block_on(self.load_async(directory.as_ref()))
    }

    /// [`load`](Self::load), as a future.
    pub async fn load_async(&self, directory: impl AsRef<Path>) -> Load<Arc<Extension>> {
        let is_new = |extensions: &[Arc<Extension>], name: &str| match find(extensions, name) {
            Some(_) => Err(ExtensionError::Duplicate(name.into())),
            None => Ok(()),
        };
        let load = self.terms.load(directory.as_ref(), |name| {
            is_new(&lock(&self.extensions), name)
        });
        load.await.and_then(|version| {
            // Another of that name may have finished loading meanwhile.
            let mut extensions = lock(&self.extensions);
            is_new(&extensions, version.manifest.name())?;
            let extension = Arc::new(Extension::new(self.terms.clone(), version));
            extensions.push(Arc::clone(&extension));
            Ok(extension)
        })
    }

    /// Loads each directory in `parent`, sorted by name, and carries on past failures.
    ///
    /// Files, and names that start with a dot, are passed over.
    pub fn load_dir(&self, parent: impl AsRef<Path>) -> io::Result<LoadReport> {
        let directories = extensions_in(parent.as_ref())?;
        let loads = directories
            .into_iter()
            .map(|directory| (directory.clone(), self.load(directory)));
        Ok(LoadReport {
            loads: loads.collect(),
        })
    }

    /// The extension of this name.
    pub fn get(&self, name: &str) -> Option<Arc<Extension>> {
        let extensions = lock(&self.extensions);
        find(&extensions, name).map(|position| Arc::clone(&extensions[position]))
    }

    /// Every extension, in the order of loading.
    pub fn extensions(&self) -> Vec<Arc<Extension>> {
        lock(&self.extensions).clone()
    }

    /// Takes an extension out of broadcasts and frees its name. Calls that are under way finish.
    pub fn unload(&self, name: &str) -> Option<Arc<Extension>> {
        let mut extensions = lock(&self.extensions);
        find(&extensions, name).map(|position| extensions.remove(position))
    }

    /// Sends an event to each extension in turn, and gives each one's name and run.
    pub fn broadcast(&self, event: &str, payload: &impl Serialize) -> Vec<(String, Run<Value>)> {
        let send =
            |extension: Arc<Extension>| (extension.name().into(), extension.call(event, payload));
        self.extensions().into_iter().map(send).collect()
    }

    /// [`broadcast`](Self::broadcast) as a future, in which the extensions run concurrently.
    pub async fn broadcast_async(
        &self,
        event: &str,
        payload: &impl Serialize,
    ) -> Vec<(String, Run<Value>)> {
        let send = |extension: Arc<Extension>| {
            let call = Call::event(event, payload);
            async move { (extension.name().to_owned(), extension.run_async(call).await) }
        };
        futures::future::join_all(self.extensions().into_iter().map(send)).await
    }
}

/// The directories in `parent`, sorted, less those whose names start with a dot.
pub(crate) fn extensions_in(parent: &Path) -> io::Result<Vec<PathBuf>> {
    let mut directories = Vec::new();
    for entry in std::fs::read_dir(parent)? {
        let entry = entry?;
        if entry.path().is_dir() && !entry.file_name().as_encoded_bytes().starts_with(b".") {
            directories.push(entry.path());
        }
    }
    directories.sort();
    Ok(directories)
}

fn find(extensions: &[Arc<Extension>], name: &str) -> Option<usize> {
    extensions
        .iter()
        .position(|extension| extension.name() == name)
}

impl Terms {
    fn negotiate(&self, manifest: &Manifest, modules: &[HostModule]) -> Negotiation {
        let has_module = |name: &str| {
            let mut functions = modules.iter().flat_map(|module| module.functions.keys());
            MODULES.contains(&name)
                || functions.any(|function| function.split('.').next() == Some(name))
        };
        Negotiation::new(manifest, &self.ceiling, has_module)
    }

    pub async fn load(
        &self,
        directory: &Path,
        check_name: impl FnOnce(&str) -> Result<(), ExtensionError>,
    ) -> Load<Version> {
        let (manifest, negotiation, builder, script) = match self.prepare(directory, check_name) {
            Ok(prepared) => prepared,
            Err(error) => return Load::refused(error, self.ceiling.policy().limits()),
        };
        let Run {
            result,
            usage,
            stdout,
            stderr,
            ..
        } = Plugin::load_async(builder, Call::load(&script), self.lifetime).await;
        let name = manifest.name().to_owned();
        let result = match result {
            Ok(plugin) => Ok(Version {
                manifest,
                negotiation,
                plugin,
            }),
            Err(error) => Err(ExtensionError::Failed { name, error }),
        };
        Load {
            result,
            usage,
            stdout,
            stderr,
        }
    }

    /// Everything up to the point where the extension's own code would run.
    fn prepare(
        &self,
        directory: &Path,
        check_name: impl FnOnce(&str) -> Result<(), ExtensionError>,
    ) -> Result<(Manifest, Negotiation, EngineBuilder, Script), ExtensionError> {
        let manifest = Manifest::read(directory, &self.variables)?;
        let name = manifest.name();
        check_name(name)?;
        let modules = (self.modules)(&manifest);
        let negotiation = self.negotiate(&manifest, &modules);
        negotiation
            .denial()
            .map_or_else(|| self.approver.approve(&manifest, &negotiation), Err)
            .map_err(|reason| ExtensionError::Denied {
                name: name.into(),
                reason,
            })?;
        let script = entry_script(&manifest, directory)?;
        let policy = negotiation.policy();
        let mut builder = Engine::builder()
            .policy(policy.clone())
            .events(&self.events);
        builder = modules.into_iter().fold(builder, EngineBuilder::module);
        builder = self
            .account
            .iter()
            .cloned()
            .fold(builder, EngineBuilder::account);
        builder = (self.configure)(&manifest, builder).policy(policy.clone());
        let builder = builder.with_manifest(&directory.join(Manifest::FILE));
        Ok((manifest, negotiation, builder, script))
    }
}

pub(super) fn entry_script(
    manifest: &Manifest,
    directory: &Path,
) -> Result<Script, ExtensionError> {
    let name = manifest.name();
    let script =
        Script::from_file(&manifest.entry_file).map_err(|error| ExtensionError::Failed {
            name: name.into(),
            error,
        })?;
    Ok(script
        .with_name(format!("{name}/{}", manifest.entry()))
        .with_root(Path::new(".").join(directory)))
}

impl fmt::Debug for ExtensionHost {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("ExtensionHost")
            .field("ceiling", &self.terms.ceiling)
            .field("extensions", &self.extensions())
            .finish_non_exhaustive()
    }
}
