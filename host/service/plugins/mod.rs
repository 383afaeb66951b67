//! Loading stored plugins, and switching between their versions.

mod cache;

use std::sync::Arc;

use serde_json::Value;
use tokio::sync::OwnedMutexGuard;

use self::cache::Loaded;
pub use self::cache::{Cache, MOST_STATEFUL};
use super::State;
use super::calls::{Job, Purpose, Ran};
use super::http::Refusal;
use super::store::{Current, Fault, Lifetime, PluginKey, Source};
use super::tenants::Tenant;
use crate::hosting::{Code, Tenancy};
use crate::replay::Recorder;
use crate::{Call, EngineBuilder, Plugin, Run};

/// A plugin that is not in memory is loaded again, which its tenant did not ask for. That is free up
/// to this much fuel, if it loads and can be kept. Otherwise a tenant could compute for nothing.
const FREE_RELOAD_FUEL: u64 = 10_000_000;

impl State {
    /// What loads the tenant's plugins, with the variables of their manifests.
    pub fn tenancy(&self, tenant: &Tenant, builder: EngineBuilder) -> Tenancy {
        let tenancy = Tenancy::new(builder).var("TENANT", &tenant.name);
        let variables = self.settings.variables.iter();
        variables.fold(tenancy, |tenancy, (name, value)| tenancy.var(name, value))
    }
}

impl Job {
    async fn load(&mut self, source: &Source, deferred: u64) -> Run<Plugin> {
        // A stateful call could be replayed only after every call before it.
        let builder = self.builder(source.lifetime == Lifetime::Isolated);
        let tenancy = self.state.tenancy(&self.tenant, builder);
        let lifetime = match source.lifetime {
            Lifetime::Isolated => crate::Lifetime::Isolated,
            Lifetime::Stateful => crate::Lifetime::Stateful,
        };
        let (code, harness) = (Code::Files(source.files.clone()), self.harness());
        self.meter(deferred, tenancy.load_with(&code, lifetime, harness))
            .await
    }

    fn loaded(&self, plugin: Plugin, source: &Source, current: Current) -> Arc<Loaded> {
        Arc::new(Loaded {
            plugin,
            current,
            terms: Arc::clone(&self.terms),
            lifetime: source.lifetime,
            source_bytes: source.bytes(),
            recorder: self.recorder.clone(),
            turn: Arc::default(),
        })
    }

    /// Loads `source` and, if that succeeds, has `commit` make it the version that serves.
    pub async fn switch<F>(
        mut self,
        key: PluginKey,
        source: Source,
        commit: impl FnOnce(PluginKey, Source) -> F,
    ) -> Result<(u64, Ran), Refusal>
    where
        F: Future<Output = Result<Option<Current>, Fault>>,
    {
        let run = self.load(&source, 0).await;
        let (plugin, ran) = self.conclude(Purpose::Load, run).await?;
        let Self { state, tenant, .. } = &self;
        let _turn = tenant.plugin_turns.take(&key.name).await;
        let stamp = state.freshness.stamp();
        let committed = commit(key.clone(), source.clone()).await;
        state.freshness.outdate(tenant);
        let current = match committed {
            Ok(Some(current)) => current,
            Ok(None) => return Err(Refusal::not_found("version").after(ran)),
            Err(fault) => return Err(Refusal::from(fault).after(ran)),
        };
        let evicted = state
            .plugins
            .insert(&key, self.loaded(plugin, &source, current), stamp);
        state.metrics.evictions.inc_by(evicted as u64);
        Ok((current.version, ran))
    }

    /// The plugin in memory, if it was loaded under the present terms, and whether it is known to serve.
    fn cached(&self, key: &PluginKey) -> Option<(Arc<Loaded>, bool)> {
        let (loaded, checked) = self.state.plugins.get(key)?;
        let is_fresh = self.state.freshness.holds(&self.tenant, checked);
        Arc::ptr_eq(&loaded.terms, &self.terms).then_some((loaded, is_fresh))
    }

    /// Asks the store which version serves, and loads that unless it is in memory.
    async fn fetch(&mut self, key: &PluginKey) -> Result<Arc<Loaded>, Refusal> {
        let (state, tenant) = (Arc::clone(&self.state), Arc::clone(&self.tenant));
        let _turn = self.wait_for(tenant.plugin_turns.take(&key.name)).await?;
        // A call that waited here must not put back a plugin of terms that have since been replaced.
        self.terms = tenant.terms()?;
        let stamp = state.freshness.stamp();
        let unchanged = match self.cached(key) {
            Some((loaded, true)) => return Ok(loaded),
            Some((loaded, false)) => {
                let current = state.store.current(key.clone()).await?;
                Some(loaded).filter(|loaded| current == Some(loaded.current))
            }
            None => None,
        };
        let loaded = match unchanged {
            Some(loaded) => loaded,
            None => {
                state.plugins.remove(key);
                let stored = state.store.current_source(key.clone()).await?;
                let (current, source) = stored.ok_or_else(|| Refusal::not_found("plugin"))?;
                state.metrics.cold_loads.inc();
                let run = self.load(&source, FREE_RELOAD_FUEL).await;
                let free = run.usage.fuel.min(FREE_RELOAD_FUEL);
                let plugin = match run.result {
                    Ok(plugin) => plugin,
                    Err(_) => self.conclude(Purpose::Call, run).await?.0,
                };
                let loaded = self.loaded(plugin, &source, current);
                if state.plugins.can_hold(&loaded) {
                    self.waive(free);
                }
                loaded
            }
        };
        let evicted = state.plugins.insert(key, Arc::clone(&loaded), stamp);
        state.metrics.evictions.inc_by(evicted as u64);
        Ok(loaded)
    }

    async fn serving(&mut self, key: &PluginKey) -> Result<Arc<Loaded>, Refusal> {
        match self.cached(key) {
            Some((loaded, true)) => Ok(loaded),
            // Boxed, so that the rare case does not enlarge every call's future.
            _ => Box::pin(self.fetch(key)).await,
        }
    }

    /// The version that serves and, if that is stateful, the turn to call it.
    async fn take_turn(
        &mut self,
        key: &PluginKey,
    ) -> Result<(Arc<Loaded>, Option<OwnedMutexGuard<()>>), Refusal> {
        let mut loaded = self.serving(key).await?;
        while loaded.is_stateful() {
            let queue = Arc::clone(&loaded.turn);
            if let Ok(turn) = Arc::clone(&queue).try_lock_owned() {
                return Ok((loaded, Some(turn)));
            }
            drop(loaded);
            let turn = Box::pin(self.wait_for(Arc::clone(&queue).lock_owned())).await?;
            // The policy or the version may have changed during the wait.
            self.terms = self.tenant.terms()?;
            loaded = self.serving(key).await?;
            if Arc::ptr_eq(&loaded.turn, &queue) {
                return Ok((loaded, Some(turn)));
            }
        }
        Ok((loaded, None))
    }

    /// Makes a call to the version that serves.
    pub async fn call_plugin(
        &mut self,
        key: &PluginKey,
        call: Call<Value>,
    ) -> Result<Run<Value>, Refusal> {
        let (loaded, _turn) = self.take_turn(key).await?;
        let mut call = self.harness()(call);
        self.recorder = loaded.recorder.as_ref().map(Recorder::branch);
        if let Some(recorder) = &self.recorder {
            call = call.with_recorder(recorder);
        }
        let run = self.meter(0, loaded.plugin.run_async(call)).await;
        if loaded.is_stateful() {
            let evicted = self.state.plugins.weigh(key);
            self.state.metrics.evictions.inc_by(evicted as u64);
        }
        Ok(run)
    }
}
