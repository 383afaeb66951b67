//! What this replica keeps for each tenant.

mod admission;
mod engines;
mod kv;
mod protection;
mod watcher;

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::sync::atomic::AtomicU64;
use std::sync::{Arc, Mutex};

pub use self::admission::{Admission, Seat};
pub use self::engines::{CALL, Engines};
pub use self::watcher::Watcher;
use super::billing::Purse;
use super::calls::{History, Pace};
use super::freshness::{LastChange, Stamp};
use super::http::Refusal;
use super::routes::is_name;
use super::turns::Turns;
use super::{State, lock};
use crate::{EngineBuilder, Policy};

/// Every tenant that has had a policy file since the start. One that has gone may still owe fuel.
#[derive(Default)]
pub struct Tenants(Mutex<Arc<BTreeMap<String, Arc<Tenant>>>>);

impl Tenants {
    pub fn all(&self) -> Arc<BTreeMap<String, Arc<Tenant>>> {
        Arc::clone(&lock(&self.0))
    }

    pub fn get(&self, name: &str) -> Option<Arc<Tenant>> {
        lock(&self.0).get(name).cloned()
    }
}

pub struct Tenant {
    pub name: String,
    standing: Mutex<Standing>,
    has_account: Mutex<Option<(bool, Stamp)>>,
    pub last_change: LastChange,
    pub admission: Arc<Admission>,
    pub purse: Purse,
    pub pace: Pace,
    pub history: History,
    /// By plugin: one load or switch at a time.
    pub plugin_turns: Turns,
    /// The size of its requests that are being read, queued or run.
    pub request_bytes: AtomicU64,
}

#[derive(Clone)]
enum Standing {
    Served(Arc<Terms>),
    /// Its file has never been one that the service can run.
    Broken,
    Gone,
}

/// What a tenant's calls run under. A plugin is loaded again when its tenant gets new terms.
pub struct Terms {
    /// Its `[service]` keys may be out of date. The tenant's admission has those in force.
    pub policy: Policy,
    /// The policy files and directories that its roots would otherwise reach.
    protected: Vec<PathBuf>,
    pub builder: EngineBuilder,
}

impl Tenant {
    fn new(name: &str, is_shared: bool) -> Self {
        Self {
            name: name.into(),
            standing: Mutex::new(Standing::Gone),
            has_account: Mutex::default(),
            last_change: LastChange::default(),
            admission: Admission::new().into(),
            purse: Purse::new(is_shared),
            pace: Pace::new(),
            history: History::default(),
            plugin_turns: Turns::default(),
            request_bytes: AtomicU64::new(0),
        }
    }

    pub fn exists(&self) -> bool {
        !matches!(*lock(&self.standing), Standing::Gone)
    }

    pub fn terms(&self) -> Result<Arc<Terms>, Refusal> {
        match &*lock(&self.standing) {
            Standing::Served(terms) => Ok(Arc::clone(terms)),
            Standing::Broken => Err(Refusal::unavailable(
                "policy",
                "this tenant's policy was refused; the operator's log says why",
            )),
            Standing::Gone => Err(Refusal::not_found("tenant")),
        }
    }
}

impl State {
    /// A tenant that has a policy or once had one, even if that was before this replica started.
    pub async fn tenant_on_record(&self, name: &str) -> Result<Option<Arc<Tenant>>, Refusal> {
        if let Some(tenant) = self.tenants.get(name) {
            return Ok(Some(tenant));
        }
        let is_stored = is_name(name) && self.store.knows_tenant(name.into()).await?;
        Ok(is_stored.then(|| Tenant::new(name, self.store.is_shared()).into()))
    }

    pub async fn has_account(&self, tenant: &Tenant) -> Result<bool, Refusal> {
        let known = *lock(&tenant.has_account);
        if let Some((has_account, stamp)) = known
            && self.freshness.holds(tenant, stamp)
        {
            return Ok(has_account);
        }
        let stamp = self.freshness.stamp();
        let has_account = self.store.balance(tenant.name.clone()).await?.is_some();
        if has_account {
            // The change may have been a refill.
            tenant.purse.doubt();
        }
        *lock(&tenant.has_account) = Some((has_account, stamp));
        Ok(has_account)
    }
}
