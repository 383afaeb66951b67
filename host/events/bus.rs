//! A project's agents, set up to handle the events of one store.

use std::collections::BTreeMap;
use std::sync::Arc;

use super::agent::{Agent, Errand};
use super::authority::{Configure, Surroundings, Variables, agents_policy};
use super::capabilities::{Capabilities, Capability};
use super::error::internal;
use super::handler::Reach;
use super::names::check_capability;
use super::records::Place;
use super::store::{Changes, Job, RETRIES};
use super::{
    AgentState, DeadLetter, Error, ErrorKind, Event, Invocation, MemorySnapshot, Project, Result,
    RunRecord, RunStatus, Store, ToolReply, ToolRequest, extensions,
};
use crate::{CancelToken, EngineBuilder, Policy, ResourceLimits, Runtime};

type Memory = Box<dyn Fn(&str) -> MemorySnapshot + Send + Sync>;

/// Routes a store's events to a project's agents, and runs their handlers. Cheap to clone.
#[derive(Clone)]
pub struct Bus(pub(super) Arc<Shared>);

pub(super) struct Shared {
    pub project: Project,
    pub store: Store,
    /// The enabled ones.
    pub agents: BTreeMap<String, Arc<Agent>>,
    retry_attempts: u32,
    memory: Memory,
}

/// Settings for a [`Bus`].
#[must_use]
pub struct BusBuilder {
    shared: Shared,
    /// The embedder's capabilities, and `None` for each that it has disabled.
    capabilities: BTreeMap<String, Option<Capability>>,
    policy: Policy,
    variables: Variables,
    configure: Configure,
    runtime: Option<Runtime>,
}

impl Bus {
    /// Starts from the default settings.
    pub fn builder(project: Project, store: Store) -> BusBuilder {
        BusBuilder {
            capabilities: BTreeMap::new(),
            policy: Policy::confined(),
            variables: Variables::of(&project),
            configure: Arc::new(|builder| builder),
            runtime: None,
            shared: Shared {
                project,
                store,
                agents: BTreeMap::new(),
                retry_attempts: 1,
                memory: Box::new(|_| MemorySnapshot::default()),
            },
        }
    }
}

impl BusBuilder {
    /// Sets the grants and limits of the handlers. Default: [`Policy::confined`].
    ///
    /// It is also the ceiling of the agents' own policies, and of the project's extensions.
    pub fn policy(self, policy: Policy) -> Self {
        Self { policy, ..self }
    }

    /// Supplies `$name` to the agents' policy files and the extensions' manifests.
    pub fn var(mut self, name: impl Into<String>, value: impl Into<String>) -> Self {
        self.variables.0.insert(name.into(), value.into());
        self
    }

    /// Sets up the engine of each handler and extension further, with a `kv` store or an audit sink.
    ///
    /// A policy that it sets is ignored, and a shadow load does without it.
    pub fn configure(
        mut self,
        configure: impl Fn(EngineBuilder) -> EngineBuilder + Send + Sync + 'static,
    ) -> Self {
        self.configure = Arc::new(configure);
        self
    }

    /// Replaces the [policy](Self::policy)'s limits, which are the budget of each try.
    ///
    /// The time limit is the shorter of this one and the agent's `timeout.event_ms`, and 30
    /// seconds if there is neither.
    pub fn limits(self, limits: ResourceLimits) -> Self {
        let policy = self.policy.with_limits(limits);
        Self { policy, ..self }
    }

    /// Uses this runtime instead of [`Runtime::shared`].
    pub fn runtime(mut self, runtime: &Runtime) -> Self {
        self.runtime = Some(runtime.clone());
        self
    }

    /// How many tries a delivery gets in all, if its errors are retryable. Default and least: 1.
    pub fn retry_attempts(mut self, attempts: u32) -> Self {
        self.shared.retry_attempts = attempts;
        self
    }

    /// Adds or replaces a capability. It runs on a thread of its own, and may block.
    pub fn capability(
        mut self,
        name: &str,
        body: impl Fn(&ToolRequest) -> Result<ToolReply> + Send + Sync + 'static,
    ) -> Self {
        self.capabilities.insert(name.into(), Some(Arc::new(body)));
        self
    }

    /// Disables a capability, such as one of the built-in ones.
    pub fn without_capability(mut self, name: &str) -> Self {
        self.capabilities.insert(name.into(), None);
        self
    }

    /// Supplies `ctx.memory` for each delivery, given the agent's id. It should be quick.
    pub fn memory(
        mut self,
        snapshot: impl Fn(&str) -> MemorySnapshot + Send + Sync + 'static,
    ) -> Self {
        self.shared.memory = Box::new(snapshot);
        self
    }

    /// Loads the extensions, reads the scripts and policies of the enabled agents, and starts them.
    pub fn build(self) -> Result<Bus> {
        let mut shared = self.shared;
        let project = &shared.project;
        let runtime = self
            .runtime
            .map_or_else(Runtime::shared, Ok)
            .map_err(internal)?;
        let mut surroundings = Surroundings {
            configure: self.configure,
            secret_files: shared.store.backend.secret_files(),
            project_files: project.paths.clone(),
        };
        let mut policies = Vec::new();
        for spec in project.agents.values().filter(|spec| spec.enabled) {
            let (own, files) = self.variables.own_policy(spec)?.unzip();
            surroundings.project_files.extend(files.unwrap_or_default());
            policies.push((spec, agents_policy(spec, own, &self.policy)?));
        }

        let mut capabilities = Capabilities::built_in(&project.root);
        let specs = &project.extensions;
        let provided = extensions::load(
            specs,
            &self.policy,
            &self.variables,
            &surroundings,
            &runtime,
        );
        capabilities.0.extend(provided?);
        for (name, capability) in self.capabilities {
            capabilities.0.remove(&name);
            if let Some(capability) = capability {
                check_capability(&name)?;
                capabilities.0.insert(name, capability);
            }
        }
        let capabilities = Arc::new(capabilities);
        for (spec, policy) in policies {
            let reach = Reach {
                agent: Arc::new(spec.clone()),
                capabilities: Arc::clone(&capabilities),
            };
            let agent = Agent::new(reach, &runtime, policy, &surroundings)?;
            agent.enter(AgentState::Running)?;
            shared.agents.insert(spec.id.clone(), Arc::new(agent));
        }
        Ok(Bus(Arc::new(shared)))
    }
}

impl std::fmt::Debug for Bus {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_tuple("Bus").field(&self.0.project.root).finish()
    }
}

impl std::fmt::Debug for BusBuilder {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("BusBuilder").finish_non_exhaustive()
    }
}

/// One delivery of a routed event.
pub(super) struct Planned<'a> {
    pub place: Place,
    pub agent_id: Option<&'a str>,
    /// Or why the delivery is refused.
    pub agent: Result<&'a Arc<Agent>>,
}

pub(super) fn mailbox_full(agent: &Agent) -> Error {
    let (id, capacity) = (agent.id(), agent.reach.agent.capacity);
    ErrorKind::Unavailable.because(format!(
        "the mailbox of `{id}` is full: inbox.capacity is {capacity}"
    ))
}

impl Shared {
    pub fn agent(&self, id: &str) -> Result<&Arc<Agent>> {
        self.agents.get(id).ok_or_else(|| {
            ErrorKind::NotFound.because(match self.project.agents.contains_key(id) {
                true => format!("the agent `{id}` is disabled"),
                false => format!("there is no agent `{id}`"),
            })
        })
    }

    /// Never empty: an event that no route matches has one refused delivery, to nobody.
    pub fn plan<'a>(&'a self, event: &'a Event) -> Vec<Planned<'a>> {
        let ids = self.project.route(event);
        if ids.is_empty() {
            let message = format!("no route matches `{}`", event.topic);
            return vec![Planned {
                place: Place::ONLY,
                agent_id: None,
                agent: Err(ErrorKind::NotFound.because(message)),
            }];
        }
        let of = ids.len();
        let plan = |(index, id)| Planned {
            place: Place { index, of },
            agent_id: Some(id),
            agent: self.agent(id).and_then(|agent| match agent.state() {
                AgentState::Running => Ok(agent),
                state => Err(ErrorKind::Conflict.because(format!("the agent `{id}` is {state}"))),
            }),
        };
        ids.into_iter().enumerate().map(plan).collect()
    }

    pub fn errand<'a>(&self, agent: &Agent, job: &'a Job, cancel: &'a CancelToken) -> Errand<'a> {
        Errand {
            event: &job.event,
            place: job.place,
            origin: job.origin(),
            cancel,
            memory: (self.memory)(agent.id()),
            attempts: self.retry_attempts,
            stamp: false,
        }
    }

    /// Adds the end of a delivery to `changes`, with the dead letter that it may call for.
    pub fn record(&self, changes: &mut Changes, job: &Job, run: RunRecord) {
        if let Some(error) = run.error.as_ref().filter(|_| !job.event.is_replay) {
            let mut letter = DeadLetter::new(Event::clone(&job.event), error.clone());
            letter.agents.extend(run.agent_id.clone());
            changes.letters.push(letter);
        }
        changes.runs.push((job.sequence, run));
    }

    /// As [`record`](Self::record), and puts the letter before the next retry tick.
    pub fn settle(&self, changes: &mut Changes, job: &Job, run: RunRecord) {
        if run.error.is_some() && !job.event.is_replay && run.status != RunStatus::Cancelled {
            changes.jobs.push((RETRIES.into(), job.clone()));
        }
        self.record(changes, job, run);
    }

    pub fn refuse(&self, changes: &mut Changes, job: &Job, agent_id: Option<&str>, error: Error) {
        let run = RunRecord::new(&job.event, agent_id, Some(job.place));
        self.settle(changes, job, run.failed(error));
    }

    /// Invokes the capability that a run's result names, if it names one.
    pub async fn follow_up(&self, event: &Event, run: &RunRecord) -> Option<Invocation> {
        let result = run.result.as_ref()?;
        let (name, agent_id) = (result.capability.as_ref()?, run.agent_id.as_ref()?);
        let id = format!("{}:capability", event.request_stem());
        let invoked = async {
            let reach = &self.agent(agent_id)?.reach;
            let input = result.capability_input.clone().unwrap_or_default();
            reach
                .capabilities
                .invoke(&reach.agent, name, id.clone(), input)
                .await
        };
        let invoked = invoked.await;
        Some(invoked.unwrap_or_else(|refusal| Invocation::new(id, Err(refusal))))
    }
}

pub(super) fn names_capability(run: &RunRecord) -> bool {
    run.result
        .as_ref()
        .is_some_and(|result| result.capability.is_some())
}
