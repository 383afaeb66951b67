//! An enabled agent: its state, its current script, and the tries of one delivery.

use std::sync::{Arc, Mutex};
use std::time::Duration;

use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};

use super::authority::{Surroundings, handlers_language};
use super::error::invalid;
use super::generation::{Probe, probe};
use super::handler::{Handler, LimitSource, Reach, Scope};
use super::names::check_id;
use super::project::AgentSpec;
use super::records::Place;
use super::{
    ErrorKind, Event, GenerationGate, Health, MemorySnapshot, Result, RunRecord, ShadowReport, lock,
};
use crate::{
    CancelToken, Engine, EngineBuilder, GrantSet, Policy, ResourceLimits, Runtime, Script,
};

pub(super) const DEFAULT_TIMEOUT: Duration = Duration::from_secs(30);

/// Where an agent is in its life. Only a running agent takes new events.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum AgentState {
    /// It has not been started.
    Created,
    /// It takes events.
    Running,
    /// It is finishing the events that it has.
    Draining,
    /// It has finished them, and can be started again.
    Stopped,
    /// Its worker died, or ended because the store failed.
    Failed,
}

/// An agent, as its worker last reported it.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[non_exhaustive]
pub struct AgentStatus {
    /// Its id.
    pub agent_id: String,
    /// Its state.
    pub state: AgentState,
    /// The generation of its script.
    pub generation_id: String,
    /// See [`GenerationGate::audit`].
    pub generation_audit: Vec<String>,
    /// Deliveries that it has handled in this worker.
    pub handled: u64,
    /// Those that it ran and did not handle.
    pub failed: u64,
}

pub(super) struct Agent {
    pub reach: Reach,
    /// Held while a delivery runs. It is fair, so deliveries keep their order.
    pub turn: tokio::sync::Mutex<()>,
    runtime: Runtime,
    /// Has its policy.
    builder: EngineBuilder,
    grants: GrantSet,
    limits: ResourceLimits,
    limit_source: LimitSource,
    live: Mutex<Live>,
}

struct Live {
    state: AgentState,
    gate: GenerationGate,
    handler: Arc<Handler>,
    reloads: u32,
    handled: u64,
    failed: u64,
}

/// One event on its way to a handler.
pub(super) struct Errand<'a> {
    pub event: &'a Event,
    pub place: Place,
    /// See [`Job::origin`](super::store::Job::origin).
    pub origin: String,
    pub cancel: &'a CancelToken,
    pub memory: MemorySnapshot,
    pub attempts: u32,
    /// Whether an event that names no generation is given the agent's.
    pub stamp: bool,
}

pub(super) fn read_script(agent: &AgentSpec) -> Result<Script> {
    Script::from_file(&agent.script).map_err(|cause| invalid(cause.to_string()))
}

fn fingerprint(script: &Script) -> String {
    format!("gen-{}", hex::encode(&Sha256::digest(script.source())[..4]))
}

impl Agent {
    pub fn new(
        reach: Reach,
        runtime: &Runtime,
        policy: Policy,
        surroundings: &Surroundings,
    ) -> Result<Self> {
        let (script, limits) = (read_script(&reach.agent)?, policy.limits());
        let timeouts = limits
            .timeout()
            .into_iter()
            .chain(reach.agent.event_timeout);
        let limits = limits.with_timeout(Some(timeouts.min().unwrap_or(DEFAULT_TIMEOUT)));
        let limit_source = match limits.timeout() == reach.agent.event_timeout {
            true => LimitSource::AgentFile,
            false => LimitSource::Policy,
        };
        let policy = handlers_language(policy.with_limits(limits));
        let builder = Engine::builder().policy(policy.clone()).runtime(runtime);
        let builder = surroundings.apply(builder, &policy, None);
        let version = reach.agent.script_version.clone();
        let version = version.filter(|version| check_id("generation", version).is_ok());
        let live = Live {
            state: AgentState::Created,
            gate: GenerationGate::new(&version.unwrap_or_else(|| fingerprint(&script)))?,
            handler: Arc::new(Handler::new(&builder, &script, limits, limit_source)),
            reloads: 0,
            handled: 0,
            failed: 0,
        };
        Ok(Self {
            reach,
            turn: tokio::sync::Mutex::new(()),
            runtime: runtime.clone(),
            builder,
            grants: policy.grants().clone(),
            limits,
            limit_source,
            live: Mutex::new(live),
        })
    }

    pub fn id(&self) -> &str {
        &self.reach.agent.id
    }

    pub fn state(&self) -> AgentState {
        lock(&self.live).state
    }

    pub fn status(&self) -> AgentStatus {
        let live = lock(&self.live);
        AgentStatus {
            agent_id: self.id().into(),
            state: live.state,
            generation_id: live.gate.active().into(),
            generation_audit: live.gate.audit().into(),
            handled: live.handled,
            failed: live.failed,
        }
    }

    pub fn enter(&self, next: AgentState) -> Result<()> {
        use AgentState::{Created, Draining, Failed, Running, Stopped};
        let state = &mut lock(&self.live).state;
        match (*state, next) {
            (Created | Stopped, Running) | (Running, Draining) | (_, Stopped | Failed) => {
                *state = next;
                Ok(())
            }
            _ => Err(ErrorKind::Conflict.because(format!(
                "the agent `{}` is {state}, and cannot go to {next}",
                self.id()
            ))),
        }
    }

    /// Reads the script again, and switches to it if it passes a shadow load.
    pub async fn reload(
        &self,
        generation_id: Option<&str>,
        like: Option<&Event>,
    ) -> Result<ShadowReport> {
        let script = read_script(&self.reach.agent)?;
        let id = {
            let mut live = lock(&self.live);
            live.reloads += 1;
            let fresh = || format!("{}-{}", fingerprint(&script), live.reloads);
            let id = generation_id.map_or_else(fresh, Into::into);
            live.gate.propose(&id)?;
            id
        };
        let settings = Probe {
            like,
            grants: Some(&self.grants),
        };
        let report = probe(&self.runtime, &id, &[(self.id(), script.clone())], settings).await?;
        let mut live = lock(&self.live);
        live.gate.decide(&report)?;
        if report.status == Health::Healthy {
            live.handler = Arc::new(Handler::new(
                &self.builder,
                &script,
                self.limits,
                self.limit_source,
            ));
        }
        Ok(report)
    }

    /// Gives the run record, and the events to publish with it.
    pub async fn handle(&self, errand: Errand<'_>) -> (RunRecord, Vec<Event>) {
        let mut run = RunRecord::new(errand.event, Some(self.id()), Some(errand.place));
        let handler = {
            let live = lock(&self.live);
            run.generation_id = Some(live.gate.active().into());
            Arc::clone(&live.handler)
        };
        let mut event = errand.event.clone();
        if errand.stamp && event.metadata.generation_id.is_none() {
            event.metadata.generation_id.clone_from(&run.generation_id);
        }
        let scope = Arc::new(Scope {
            agent_id: self.id().into(),
            event,
            origin: errand.origin,
            reach: Some(self.reach.clone()),
            effects: Mutex::default(),
        });
        let ended = loop {
            if let Err(error) = handler.check_start(errand.cancel) {
                break Err(error);
            }
            run.attempts += 1;
            match handler
                .call(&scope, &errand.memory, errand.cancel, &mut run.usage)
                .await
            {
                Err(error) if error.retryable && run.attempts < errand.attempts => {}
                ended => break ended,
            }
        };
        let effects = std::mem::take(&mut *lock(&scope.effects));
        run.observations = effects.observations;
        match ended {
            Ok(result) => {
                lock(&self.live).handled += 1;
                run.handler_status = Some(result.status.clone());
                run.output.clone_from(&result.note);
                run.result = Some(result);
                (run, effects.children)
            }
            Err(error) => {
                lock(&self.live).failed += 1;
                (run.failed(error), Vec::new())
            }
        }
    }
}
