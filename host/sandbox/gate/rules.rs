//! What the gate judges by, besides the policy.

use std::collections::BTreeMap;
use std::net::SocketAddr;
use std::path::PathBuf;
use std::sync::{Arc, OnceLock};

use tokio::sync::Semaphore;

use super::{network, secrets};
use crate::base::paths::Route;
use crate::base::{AuditSink, Result};
use crate::policy::Policy;
use crate::sandbox::{HostFunction, Script, Toolbox};
use crate::store::kv::{SqliteStore, Store};

/// What an embedder gives a script, or keeps from it, outside the policy.
#[derive(Clone, Default)]
pub(crate) struct Additions {
    /// By `module.function`.
    pub functions: BTreeMap<String, HostFunction>,
    pub lua_modules: BTreeMap<String, Script>,
    pub libraries: Vec<Route>,
    /// Neither read nor written, whatever the roots.
    pub protected: Vec<Route>,
    /// Sockets of this machine that no request may reach.
    pub protected_addresses: Vec<SocketAddr>,
    /// Whether all that is outside the roots is to seem missing, and go unnamed.
    pub conceals_paths: bool,
    pub audit: Option<AuditSink>,
    pub kv_store: Option<Arc<dyn Store>>,
    pub toolbox: Option<Arc<dyn Toolbox>>,
    /// Whether an extension's manifest has narrowed the policy.
    pub has_manifest: bool,
    /// The real path of that manifest, if it is a file.
    pub manifest: Option<PathBuf>,
}

/// The [`Additions`], where only the gate can reach them.
pub(crate) struct Rules {
    pub(super) added: Additions,
    /// Where compiled code may be kept. Found on the first write, which most runs never make.
    pub(super) code_caches: OnceLock<Vec<Route>>,
    pub(super) lookups: Arc<Semaphore>,
}

impl Rules {
    pub fn new(policy: &Policy, mut added: Additions) -> Result<Self> {
        added
            .protected
            .extend(secrets::guard(policy, added.toolbox.as_deref())?);

        // A store's files hold other namespaces too.
        let file = policy.grants().kv().and_then(|kv| kv.file.as_ref());
        let granted = file.map(|file| Arc::new(SqliteStore::new(file)) as Arc<dyn Store>);
        let stores = added.kv_store.iter().chain(&granted);
        let files = stores.flat_map(|store| store.files());
        added
            .protected
            .extend(files.filter_map(|file| Route::of(&file)));
        added.kv_store = added.kv_store.or(granted);

        Ok(Self {
            added,
            code_caches: OnceLock::new(),
            lookups: Arc::new(Semaphore::new(network::MAX_LOOKUPS)),
        })
    }

    pub fn function_names(&self) -> Vec<String> {
        self.added.functions.keys().cloned().collect()
    }

    /// Whether `require` has anywhere to look besides the script's own directory.
    pub fn has_modules(&self) -> bool {
        !self.added.lua_modules.is_empty() || !self.added.libraries.is_empty()
    }

    pub fn has_toolbox(&self) -> bool {
        self.added.toolbox.is_some()
    }

    pub fn has_manifest(&self) -> bool {
        self.added.has_manifest
    }
}
