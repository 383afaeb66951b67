//! Trying new scripts out before any event depends on them.

use std::sync::Arc;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::authority::handlers_language;
use super::error::{internal, invalid};
use super::handler::{DENIED, Handler, LimitSource, Scope};
use super::names::check_id;
use super::{Error, ErrorKind, Event, MemorySnapshot, Result, RunUsage, block_on, lock};
use crate::{CancelToken, Engine, GrantSet, Policy, ResourceLimits, Runtime, Script};

const SHADOW_LIMITS: ResourceLimits = ResourceLimits::none()
    .with_timeout(Some(Duration::from_millis(250)))
    .with_instructions(Some(100_000))
    .with_memory(Some(4 << 20));
const MAX_AUDIT_LINES: usize = 64;

/// The verdict of a shadow load.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Health {
    /// The probe was handled.
    Healthy,
    /// It was not.
    Rejected,
}

/// How one script did in a shadow load.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[non_exhaustive]
pub struct ScriptHealth {
    /// The agent that the script is for.
    pub agent_id: String,
    /// Its verdict.
    pub status: Health,
    /// The `note` that it returned.
    pub note: Option<String>,
    /// Of its error.
    pub error_kind: Option<ErrorKind>,
    /// Of its error.
    pub provider_code: Option<String>,
    /// Of its error.
    pub message: Option<String>,
    /// How many observations it made.
    pub observation_count: usize,
}

/// How a generation did in a shadow load.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[non_exhaustive]
pub struct ShadowReport {
    /// The generation that was tried.
    pub generation_id: String,
    /// Healthy only if every script is.
    pub status: Health,
    /// In the order given.
    pub scripts: Vec<ScriptHealth>,
}

/// The event that a shadow load uses unless it is [given another](super::Command::with_probe).
pub fn usual_probe() -> Event {
    Event::new("/runtime/lua/health")
        .with_id("evt-shadow-health")
        .with_text("shadow health")
}

/// Runs each agent's script once on a probe event, under tight limits and with nothing in reach.
pub fn shadow_load(generation_id: &str, scripts: &[(&str, Script)]) -> Result<ShadowReport> {
    let runtime = Runtime::shared().map_err(internal)?;
    block_on(probe(&runtime, generation_id, scripts, Probe::default()))
}

#[derive(Clone, Copy, Default)]
pub(super) struct Probe<'a> {
    /// Its topic and payload replace the usual ones.
    pub like: Option<&'a Event>,
    /// Those that the script will have.
    pub grants: Option<&'a GrantSet>,
}

impl Probe<'_> {
    /// It is no fault to be stopped for lack of a kind of grant that the script will have.
    fn excuses(&self, error: &Error) -> bool {
        let lacking = self.grants.zip(error.context.get(DENIED));
        lacking.is_some_and(|(grants, key)| grants.has_kind(key))
    }
}

pub(super) async fn probe(
    runtime: &Runtime,
    generation_id: &str,
    scripts: &[(&str, Script)],
    probe: Probe<'_>,
) -> Result<ShadowReport> {
    check_id("generation", generation_id)?;
    if scripts.is_empty() {
        return Err(invalid("a shadow load needs at least one script"));
    }
    let mut event = usual_probe();
    if let Some(like) = probe.like {
        (event.topic, event.payload) = (like.topic.clone(), like.payload.clone());
    }
    let policy = handlers_language(Policy::pure().with_limits(SHADOW_LIMITS));
    let builder = Engine::builder().policy(policy).runtime(runtime);
    event.metadata.request_id = Some("req-shadow-health".into());
    event.metadata.generation_id = Some(generation_id.into());
    let mut report = ShadowReport {
        generation_id: generation_id.into(),
        status: Health::Healthy,
        scripts: Vec::new(),
    };
    for (agent_id, script) in scripts {
        check_id("agent", agent_id)?;
        let scope = Arc::new(Scope {
            agent_id: (*agent_id).into(),
            event: event.clone(),
            origin: String::new(),
            reach: None,
            effects: Default::default(),
        });
        let (memory, mut usage) = (MemorySnapshot::default(), RunUsage::default());
        let handler = Handler::new(&builder, script, SHADOW_LIMITS, LimitSource::ShadowLoad);
        let ended = handler
            .call(&scope, &memory, &CancelToken::new(), &mut usage)
            .await;
        let (status, note, error) = match ended {
            Ok(result) => (Health::Healthy, result.note, None),
            Err(error) if probe.excuses(&error) => {
                let note = "the probe ended at the script's first use of a grant";
                (Health::Healthy, Some(note.into()), None)
            }
            Err(error) => {
                report.status = Health::Rejected;
                (Health::Rejected, None, Some(error))
            }
        };
        report.scripts.push(ScriptHealth {
            agent_id: (*agent_id).into(),
            status,
            note,
            error_kind: error.as_ref().map(|error| error.kind),
            provider_code: error.as_ref().and_then(|error| error.provider_code.clone()),
            message: error.map(|error| error.message),
            observation_count: lock(&scope.effects).observations.len(),
        });
    }
    Ok(report)
}

/// The active generation, and at most one candidate to follow it.
#[derive(Clone, Debug)]
pub struct GenerationGate {
    active: String,
    candidate: Option<String>,
    audit: Vec<String>,
}

impl GenerationGate {
    /// A gate with no candidate.
    pub fn new(active: &str) -> Result<Self> {
        check_id("generation", active)?;
        let mut gate = Self {
            active: active.into(),
            candidate: None,
            audit: Vec::new(),
        };
        gate.note(active, "active");
        Ok(gate)
    }

    /// The generation that new events are stamped with.
    pub fn active(&self) -> &str {
        &self.active
    }

    /// Its last 64 steps, oldest first, each as `generation_route:<id>:<step>`.
    pub fn audit(&self) -> &[String] {
        &self.audit
    }

    /// Takes a candidate. It is a `conflict` if there is one, or if `id` is the active one's.
    pub fn propose(&mut self, id: &str) -> Result<()> {
        check_id("generation", id)?;
        let clash = match &self.candidate {
            Some(other) => format!("the generation `{other}` is already a candidate"),
            None if id == self.active => format!("the generation `{id}` is already active"),
            None => {
                self.candidate = Some(id.into());
                self.note(id, "shadowing");
                return Ok(());
            }
        };
        Err(ErrorKind::Conflict.because(clash))
    }

    /// Makes the candidate active if its report is healthy, and otherwise discards it.
    pub fn decide(&mut self, report: &ShadowReport) -> Result<()> {
        let id = &report.generation_id;
        let candidate = self.candidate.take_if(|candidate| candidate == id);
        let candidate = candidate.ok_or_else(|| {
            ErrorKind::Conflict.because(format!("the generation `{id}` is not the candidate"))
        })?;
        if report.status == Health::Healthy {
            self.active = candidate;
            self.note(id, "shadow_healthy");
            self.note(id, "active");
            return Ok(());
        }
        let reason = report.scripts.iter().find_map(|script| {
            let kind = script.error_kind?;
            Some(script.provider_code.clone().unwrap_or(kind.to_string()))
        });
        self.note(
            id,
            &format!("shadow_rejected:{}", reason.unwrap_or_default()),
        );
        Ok(())
    }

    fn note(&mut self, id: &str, step: &str) {
        if self.audit.len() == MAX_AUDIT_LINES {
            self.audit.remove(0);
        }
        self.audit.push(format!("generation_route:{id}:{step}"));
    }
}
