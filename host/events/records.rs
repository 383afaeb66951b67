//! What the store remembers of an event's handling.

use serde::{Deserialize, Serialize};

use super::{Error, ErrorKind, Event};

/// An event in the log, with what has come of it so far.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Record {
    /// Its place in the log, from 1.
    pub sequence: u64,
    /// The event.
    pub event: Event,
    /// What its runs add up to.
    pub status: RecordStatus,
    /// One for each delivery that has ended or waits for a retry, in route order.
    pub runs: Vec<RunRecord>,
}

impl Record {
    pub(super) fn new(sequence: u64, event: Event, mut runs: Vec<RunRecord>) -> Self {
        runs.sort_by_key(|run| run.place);
        let status = if runs.is_empty() {
            RecordStatus::Appended
        } else if runs.iter().all(RunRecord::is_handled) {
            RecordStatus::Acked
        } else {
            RecordStatus::Failed
        };
        Self {
            sequence,
            event,
            status,
            runs,
        }
    }

    /// Whether it has been routed and every one of its deliveries has ended.
    pub fn is_finished(&self) -> bool {
        let ended = self.runs.iter().filter(|run| run.retry_at.is_none());
        let places: Vec<_> = ended.filter_map(|run| run.place).collect();
        let all = |place: &Place| places.len() >= place.of;
        places.first().is_some_and(all)
    }

    /// Whether it has an outcome, and no delivery still to end that could change it.
    pub(super) fn is_settled(&self) -> bool {
        let is_by_hand = self.runs.iter().all(|run| run.place.is_none());
        !self.runs.is_empty() && (is_by_hand || self.is_finished())
    }

    pub(super) fn is_handled(&self) -> bool {
        self.status == RecordStatus::Acked && self.is_settled()
    }
}

/// How a record stands.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum RecordStatus {
    /// No delivery has ended.
    Appended,
    /// Every delivery that has ended was handled.
    Acked,
    /// At least one was not.
    Failed,
}

/// Which of an event's deliveries this is. An agent that is named twice has two places.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub(super) struct Place {
    pub index: usize,
    pub of: usize,
}

impl Place {
    pub const ONLY: Self = Self { index: 0, of: 1 };
}

/// How one delivery ended.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[non_exhaustive]
pub struct RunRecord {
    /// `None` if no route matched the event.
    pub agent_id: Option<String>,
    /// The event's id.
    pub event_id: String,
    /// The event's topic.
    pub topic: String,
    /// How the last try ended.
    pub status: RunStatus,
    /// How many tries began. It is 0 for a delivery that was refused.
    pub attempts: u32,
    /// How many times a worker has come back to it under the agent's `retry` settings.
    #[serde(default)]
    pub retries: u32,
    /// When a worker will next do so, in milliseconds since the Unix epoch. That run replaces this one.
    #[serde(default)]
    pub retry_at: Option<u64>,
    /// The `status` that the handler returned.
    pub handler_status: Option<String>,
    /// The `note` that the handler returned.
    pub output: Option<String>,
    /// Why it was not handled.
    pub error: Option<Error>,
    /// All that the handler returned.
    pub result: Option<HandlerResult>,
    /// What the handler logged, over all its tries.
    pub observations: Vec<Observation>,
    /// The generation of the script that ran.
    pub generation_id: Option<String>,
    /// What its tries used.
    pub usage: RunUsage,
    /// `None` for an outcome that the host recorded by hand.
    #[serde(skip)]
    pub(super) place: Option<Place>,
    /// Whether it failed with no attempt left of those that the agent's `retry` settings allow.
    #[serde(skip)]
    pub(super) is_last_attempt: bool,
}

impl RunRecord {
    /// A delivery in which no handler has run.
    pub(super) fn new(event: &Event, agent_id: Option<&str>, place: Option<Place>) -> Self {
        Self {
            agent_id: agent_id.map(Into::into),
            event_id: event.event_id.clone(),
            topic: event.topic.clone(),
            status: RunStatus::Handled,
            attempts: 0,
            retries: 0,
            retry_at: None,
            handler_status: None,
            output: None,
            error: None,
            result: None,
            observations: Vec::new(),
            generation_id: None,
            usage: RunUsage::default(),
            place,
            is_last_attempt: false,
        }
    }

    pub(super) fn failed(mut self, error: Error) -> Self {
        self.status = match (error.kind, error.provider_code.as_deref()) {
            (_, Some(super::handler::CANCELLED)) => RunStatus::Cancelled,
            (ErrorKind::Timeout, _) => RunStatus::TimedOut,
            _ => RunStatus::Failed,
        };
        self.error = Some(error);
        self
    }

    /// Whether its status is [`RunStatus::Handled`].
    pub fn is_handled(&self) -> bool {
        self.status == RunStatus::Handled
    }

    /// Tells it from the event's other runs. A repeated delivery has the same key.
    pub(super) fn key(&self) -> String {
        match self.place {
            Some(place) => place.index.to_string(),
            None => format!("by {}", self.agent_id.as_deref().unwrap_or_default()),
        }
    }
}

/// How a delivery ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum RunStatus {
    /// The handler returned a valid result.
    Handled,
    /// It did not, or the delivery was refused.
    Failed,
    /// It was cancelled.
    Cancelled,
    /// It reached a limit of time, work or memory.
    TimedOut,
}

/// The sum of the [`Usage`](crate::Usage) of a delivery's tries.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
#[non_exhaustive]
pub struct RunUsage {
    /// All work, as the host measured it.
    pub fuel: u64,
    /// Lua VM instructions.
    pub instructions: u64,
    /// The largest Lua heap of any try.
    pub peak_memory_bytes: u64,
    /// Elapsed time.
    pub wall_ms: f64,
    /// Calls from the sandbox to the host.
    pub host_calls: u64,
}

impl RunUsage {
    pub(super) fn add(&mut self, usage: &crate::Usage) {
        self.fuel = self.fuel.saturating_add(usage.fuel);
        self.instructions = self.instructions.saturating_add(usage.instructions);
        self.peak_memory_bytes = self.peak_memory_bytes.max(usage.peak_memory_bytes);
        self.wall_ms += usage.wall.as_micros() as f64 / 1000.0;
        self.host_calls += usage.host_calls;
    }
}

/// What a handler returned, with the defaults filled in.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct HandlerResult {
    /// Free text. Default: `handled`.
    pub status: String,
    /// Default: the agent that ran.
    pub agent_id: String,
    /// Reported, never published. Default: the event's.
    pub topic: String,
    /// Free text.
    pub note: Option<String>,
    /// To be invoked once all of the event's deliveries have ended.
    pub capability: Option<String>,
    /// Where there is a capability, the default is the text payload.
    pub capability_input: Option<String>,
}

/// One call of `ctx.host.log` or `ctx.host.audit`.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Observation {
    /// How it was logged.
    pub level: Level,
    /// As the script gave it.
    pub message: String,
    /// The agent that made it.
    pub agent_id: String,
    /// The event that was being handled.
    pub event_id: String,
    /// The event's.
    pub request_id: Option<String>,
    /// The event's.
    pub generation_id: Option<String>,
    /// The event's.
    pub correlation_id: Option<String>,
    /// The event's.
    pub causation_id: Option<String>,
}

/// How an observation was logged.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Level {
    /// With any level that is not one of the others.
    Info,
    /// With `warn` or `warning`.
    Warn,
    /// With `error`.
    Error,
    /// By `ctx.host.audit`.
    Audit,
}

/// An event that could not be delivered or handled.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[non_exhaustive]
pub struct DeadLetter {
    /// The event.
    pub event: Event,
    /// The first failure.
    pub reason: Error,
    /// The agents that failed.
    pub agents: Vec<String>,
    /// How many times it has been redriven.
    pub replay_count: u32,
    /// What each redrive adds to the back-off. It is 0 in the letters that a bus makes.
    pub retry_delay_ms: u64,
    /// The back-off, counted from the last redrive.
    pub next_attempt_after_ms: u64,
    /// When it was last redriven, in milliseconds since the Unix epoch.
    pub redriven_at: Option<u64>,
}

impl DeadLetter {
    /// A letter that has never been redriven, and has no back-off.
    pub fn new(event: Event, reason: Error) -> Self {
        Self {
            event,
            reason,
            agents: Vec::new(),
            replay_count: 0,
            retry_delay_ms: 0,
            next_attempt_after_ms: 0,
            redriven_at: None,
        }
    }
}
