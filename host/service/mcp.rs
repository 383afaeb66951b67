//! The MCP tools of a tenant. Each call is queued, billed and audited like any other of its calls.

use std::collections::{BTreeMap, HashMap};
use std::sync::{Arc, Mutex};

use serde_json::Value;

use super::calls::{Job, Purpose};
use super::freshness::Stamp;
use super::http::Refusal;
use super::store::{Current, PluginKey};
use super::tenants::{Tenant, Terms};
use super::{State, lock};
use crate::hosting::{self, Code};
use crate::mcp::server::{EventTool, Report, Sessions, Workshop, run_and_close};
use crate::mcp::{Servers, Settings};
use crate::{Call, CancelToken, Engine, Error, Policy, Result, Run, Script};

/// Of all tenants together, on one replica.
pub const MOST_SESSIONS: u32 = 128;
/// The plugins of a tenant, in the order of their names, that are searched for events.
const MOST_PLUGINS: u64 = 1000;

/// What the replica keeps between requests.
pub struct Mcp {
    pub settings: Settings,
    sessions: Sessions<(Engine, Arc<Terms>)>,
    /// The calls that a later request can cancel.
    running: Mutex<HashMap<String, CancelToken>>,
    /// By tenant.
    catalogues: Mutex<HashMap<String, (Arc<Catalogue>, Stamp)>>,
}

/// The tools of each plugin, and the version that they were read from.
type Catalogue = BTreeMap<String, (Current, Vec<EventTool>)>;

/// A request under way.
pub struct Running<'a> {
    pub cancel: CancelToken,
    name: Option<String>,
    mcp: &'a Mcp,
}

impl Mcp {
    pub fn new(settings: &super::Settings) -> Result<Self> {
        let servers = settings.servers_file.as_ref().map(Servers::load);
        let settings = Settings {
            servers: servers.transpose()?,
            ..Settings::default()
        };
        let (each, timeout) = (settings.max_sessions, settings.session_timeout);
        Ok(Self {
            sessions: Sessions::new(each, MOST_SESSIONS as usize, timeout),
            running: Mutex::default(),
            catalogues: Mutex::default(),
            settings,
        })
    }

    pub fn begin(&self, name: Option<String>) -> Running<'_> {
        let cancel = CancelToken::new();
        if let Some(name) = &name {
            lock(&self.running).insert(name.clone(), cancel.clone());
        }
        Running {
            cancel,
            name,
            mcp: self,
        }
    }

    pub fn cancel(&self, name: &str) {
        if let Some(token) = lock(&self.running).get(name) {
            token.cancel();
        }
    }

    pub async fn close(&self) {
        if let Some(servers) = self.settings.servers.clone() {
            let _ = crate::plumbing::reactor::off_executor(move || servers.close()).await;
        }
    }
}

impl Drop for Running<'_> {
    fn drop(&mut self) {
        if let Some(name) = &self.name {
            lock(&self.mcp.running).remove(name);
        }
    }
}

#[derive(Clone)]
pub struct TenantWorkshop {
    state: Arc<State>,
    tenant: Arc<Tenant>,
    terms: Arc<Terms>,
    policy: Policy,
    /// By a request other than the call's own.
    cancel: CancelToken,
}

impl TenantWorkshop {
    pub fn new(
        state: &Arc<State>,
        tenant: &Arc<Tenant>,
        cancel: &CancelToken,
    ) -> Result<Self, Refusal> {
        let terms = tenant.terms()?;
        Ok(Self {
            state: Arc::clone(state),
            tenant: Arc::clone(tenant),
            policy: hosting::with_default_limits(&terms.policy),
            cancel: cancel.clone(),
            terms,
        })
    }

    fn key(&self, plugin: &str) -> PluginKey {
        PluginKey {
            tenant: self.tenant.name.clone(),
            name: plugin.into(),
        }
    }

    /// A job that is dropped is cancelled, and runs on to its bill.
    async fn submit<F>(
        &self,
        plugin: Option<&str>,
        cancel: &CancelToken,
        work: impl FnOnce(Job) -> F,
    ) -> Result<Report, Report>
    where
        F: Future<Output = Result<Report, Refusal>> + Send + 'static,
    {
        let cancelled = || Report::refusal("cancelled", "the call was cancelled");
        tokio::select! {
            done = Job::submit(&self.state, &self.tenant, plugin, work) => {
                done.map_err(|refusal| report_of(&refusal))
            }
            () = cancel.cancelled() => Err(cancelled()),
            () = self.cancel.cancelled() => Err(cancelled()),
        }
    }

    async fn catalogue(&self) -> Result<Arc<Catalogue>, Refusal> {
        let Self { state, tenant, .. } = self;
        let known = lock(&state.mcp.catalogues).get(&tenant.name).cloned();
        let old = match known {
            Some((known, stamp)) if state.freshness.holds(tenant, stamp) => return Ok(known),
            known => known.map(|(old, _)| old).unwrap_or_default(),
        };
        let (stamp, mut catalogue) = (state.freshness.stamp(), Catalogue::new());
        let plugins = state
            .store
            .plugins(tenant.name.clone(), String::new(), MOST_PLUGINS);
        for (name, _) in plugins.await? {
            let current = state.store.current(self.key(&name)).await?;
            let entry = match old.get(&name).filter(|(read, _)| Some(*read) == current) {
                Some(unchanged) => Some(unchanged.clone()),
                None => self.read_tools(&name).await?,
            };
            catalogue.extend(entry.map(|entry| (name, entry)));
        }
        let catalogue = Arc::new(catalogue);
        lock(&state.mcp.catalogues).insert(tenant.name.clone(), (Arc::clone(&catalogue), stamp));
        Ok(catalogue)
    }

    async fn read_tools(&self, plugin: &str) -> Result<Option<(Current, Vec<EventTool>)>, Refusal> {
        let stored = self.state.store.current_source(self.key(plugin)).await?;
        let tenancy = self.state.tenancy(&self.tenant, self.terms.builder.clone());
        Ok(stored.map(|(current, source)| {
            // A manifest that has stopped being valid offers nothing.
            let manifest = tenancy.manifest(&Code::Files(source.files)).ok().flatten();
            let tools = manifest.map(|manifest| EventTool::all_of(plugin, &manifest));
            (current, tools.unwrap_or_default())
        }))
    }
}

fn report_of(refusal: &Refusal) -> Report {
    Report::refusal(refusal.problem().kind, &refusal.problem().message)
}

/// Bills the job. Where the service words a failure otherwise than the run does, its words stand.
async fn conclude<T: Default>(mut job: Job, mut run: Run<T>, report: Report) -> Report {
    if matches!(run.result, Err(Error::Exit(0))) {
        run.result = Ok(T::default());
    }
    let kind = run.result.as_ref().err().map(|error| error.report().kind);
    match job.conclude(Purpose::Call, run).await {
        Err(refusal) if Some(refusal.problem().kind) != kind => report_of(&refusal),
        _ => report,
    }
}

async fn new_engine(job: &mut Job, is_recordable: bool) -> Result<Engine, Refusal> {
    let built = job.builder(is_recordable).build_async().await;
    built.map_err(Refusal::internal)
}

async fn run_once(mut job: Job, script: Script) -> Result<Report, Refusal> {
    let engine = new_engine(&mut job, true).await?;
    // The job watches the gauge of the last call that it harnessed.
    let close = job.harness()(Call::close());
    let call = job.harness()(Call::eval_to(&script));
    let run = job.meter(0, run_and_close(&engine, call, close)).await;
    drop(engine);
    let report = Report::of(&run);
    Ok(conclude(job, run, report).await)
}

async fn run_in_session(mut job: Job, script: Script, name: String) -> Result<Report, Refusal> {
    let (state, tenant) = (Arc::clone(&job.state), Arc::clone(&job.tenant));
    let turn = state.mcp.sessions.take_turn(&tenant.name, &name);
    let mut turn = match job.wait_for(turn).await? {
        Ok(turn) => turn,
        Err(refused) => return Ok(refused),
    };
    // The policy may have changed during the wait.
    let terms = tenant.terms()?;
    job.terms = Arc::clone(&terms);
    turn.discard_if(|(_, opened_under)| !Arc::ptr_eq(opened_under, &terms));
    let engine = match turn.take() {
        Some((engine, _)) => engine,
        // A call could be replayed only after every call before it.
        None => new_engine(&mut job, false).await?,
    };
    let call = job.harness()(Call::<serde::de::IgnoredAny>::eval_to(&script));
    let run = job.meter(0, engine.run_async(call)).await;
    let mut report = Report::of(&run);
    turn.finish((engine, terms), &run, &mut report);
    Ok(conclude(job, run, report).await)
}

impl Workshop for TenantWorkshop {
    fn policy(&self) -> &Policy {
        &self.policy
    }

    fn settings(&self) -> &Settings {
        &self.state.mcp.settings
    }

    async fn run(
        &self,
        script: Script,
        session: Option<String>,
        cancel: &CancelToken,
    ) -> Result<Report, Report> {
        let work = |job| async move {
            match session {
                Some(name) => run_in_session(job, script, name).await,
                None => run_once(job, script).await,
            }
        };
        self.submit(None, cancel, work).await
    }

    async fn event_tools(&self) -> Result<Vec<EventTool>, String> {
        let catalogue = self.catalogue().await;
        let catalogue = catalogue.map_err(|refusal| refusal.problem().message.clone())?;
        let tools = catalogue.values().flat_map(|(_, tools)| tools);
        Ok(tools.cloned().collect())
    }

    async fn dispatch(
        &self,
        tool: &EventTool,
        call: Call<Value>,
        cancel: &CancelToken,
    ) -> Result<Report, Report> {
        let key = self.key(&tool.owner);
        let work = |mut job: Job| async move {
            let run = job.call_plugin(&key, call).await?;
            let report = Report::of(&run);
            Ok(conclude(job, run, report).await)
        };
        self.submit(Some(&tool.owner), cancel, work).await
    }
}
