//! An event, and the receipt for publishing one.

use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::error::invalid;
use super::names::{check_capability, check_id, check_topic};
use super::{Result, milliseconds, now};

/// The largest payload: 256 KiB.
pub const MAX_PAYLOAD_BYTES: usize = 256 << 10;
/// The longest delay: 366 days.
pub const MAX_DELAY: Duration = Duration::from_secs(366 * 86_400);

/// What an event carries. A handler sees only text.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub enum Payload {
    /// UTF-8 text.
    #[serde(rename = "text")]
    Text(String),
    /// Raw bytes.
    #[serde(rename = "bytes_hex", with = "hex_text")]
    Bytes(Vec<u8>),
}

mod hex_text {
    use serde::{Deserialize, Deserializer, Serializer, de::Error};

    pub fn serialize<S: Serializer>(bytes: &[u8], out: S) -> Result<S::Ok, S::Error> {
        out.serialize_str(&hex::encode(bytes))
    }

    pub fn deserialize<'de, D: Deserializer<'de>>(input: D) -> Result<Vec<u8>, D::Error> {
        hex::decode(String::deserialize(input)?).map_err(D::Error::custom)
    }
}

/// Whom an event is for. All but [`Agent`](Self::Agent) are routed by topic.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Target {
    /// Nobody in particular.
    #[default]
    Broadcast,
    /// This agent alone, whatever the topic.
    Agent(String),
    /// The capability of this name.
    Capability(String),
    /// The adapter with this id.
    Adapter(String),
}

/// When an event was made, and what it belongs to.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Metadata {
    /// In milliseconds since the Unix epoch.
    pub created_at: u64,
    /// The request that it serves.
    pub request_id: Option<String>,
    /// The generation of scripts that it is stamped with.
    pub generation_id: Option<String>,
    /// The event that began its chain.
    pub correlation_id: Option<String>,
    /// The event that caused it.
    pub causation_id: Option<String>,
    /// No worker routes it before this time, in milliseconds since the Unix epoch.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub not_before: Option<u64>,
}

/// Something that happened. Its fields are checked when it is published.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Event {
    /// Unique in the log.
    pub event_id: String,
    /// Such as `/orders/created`.
    pub topic: String,
    /// At most [`MAX_PAYLOAD_BYTES`].
    pub payload: Option<Payload>,
    /// Whom it is for.
    pub target: Target,
    /// When it was made, and what it belongs to.
    pub metadata: Metadata,
    /// How many `ctx.emit` calls led to it.
    #[serde(skip)]
    pub(super) depth: u32,
    #[serde(skip)]
    pub(super) is_replay: bool,
}

impl Event {
    /// A broadcast event with a new id and no payload.
    pub fn new(topic: impl Into<String>) -> Self {
        Self {
            event_id: format!("evt-{}", uuid::Uuid::now_v7().simple()),
            topic: topic.into(),
            payload: None,
            target: Target::Broadcast,
            metadata: Metadata {
                created_at: now(),
                ..Metadata::default()
            },
            depth: 0,
            is_replay: false,
        }
    }

    /// A new event that this one caused.
    pub fn child(&self, topic: impl Into<String>) -> Self {
        let mut child = Self::new(topic);
        let chain = self.metadata.correlation_id.as_ref();
        child.metadata.correlation_id = Some(chain.unwrap_or(&self.event_id).clone());
        child.metadata.causation_id = Some(self.event_id.clone());
        child.depth = self.depth;
        child
    }

    /// Replaces the id.
    #[must_use]
    pub fn with_id(mut self, id: impl Into<String>) -> Self {
        self.event_id = id.into();
        self
    }

    /// Sets a text payload.
    #[must_use]
    pub fn with_text(mut self, text: impl Into<String>) -> Self {
        self.payload = Some(Payload::Text(text.into()));
        self
    }

    /// Sets the target.
    #[must_use]
    pub fn with_target(self, target: Target) -> Self {
        Self { target, ..self }
    }

    /// Has workers hold it back for `delay` from now, which is at most [`MAX_DELAY`].
    #[must_use]
    pub fn with_delay(mut self, delay: Duration) -> Self {
        let due = now().saturating_add(milliseconds(delay));
        self.metadata.not_before = (!delay.is_zero()).then_some(due);
        self
    }

    /// The payload, if it is text.
    pub fn text(&self) -> Option<&str> {
        match &self.payload {
            Some(Payload::Text(text)) => Some(text),
            _ => None,
        }
    }

    /// Checks its ids, its topic, its delay and the size of its payload.
    pub fn validate(&self) -> Result<()> {
        check_id("event", &self.event_id)?;
        check_topic(&self.topic)?;
        match &self.target {
            Target::Broadcast => {}
            Target::Agent(id) => check_id("agent", id)?,
            Target::Capability(name) => check_capability(name)?,
            Target::Adapter(id) => check_id("adapter", id)?,
        }
        for (what, id) in [
            ("request", &self.metadata.request_id),
            ("generation", &self.metadata.generation_id),
            ("correlation", &self.metadata.correlation_id),
            ("causation", &self.metadata.causation_id),
        ] {
            id.iter().try_for_each(|id| check_id(what, id))?;
        }
        let delay = self.metadata.not_before.unwrap_or(0).saturating_sub(now());
        check_delay(Duration::from_millis(delay))?;
        check_payload_size(match &self.payload {
            Some(Payload::Text(text)) => text.len(),
            Some(Payload::Bytes(bytes)) => bytes.len(),
            None => 0,
        })
    }

    /// What the ids of its capability requests start with.
    pub(super) fn request_stem(&self) -> &str {
        self.metadata.request_id.as_ref().unwrap_or(&self.event_id)
    }

    pub(super) fn receipt(&self, sequence: u64) -> Receipt {
        Receipt {
            event_id: self.event_id.clone(),
            sequence,
            topic: self.topic.clone(),
            target: self.target.clone(),
        }
    }
}

pub(super) fn check_delay(delay: Duration) -> Result<()> {
    if delay > MAX_DELAY {
        return Err(invalid("a delay is at most 366 days"));
    }
    Ok(())
}

pub(super) fn check_payload_size(bytes: usize) -> Result<()> {
    if bytes > MAX_PAYLOAD_BYTES {
        return Err(invalid(format!(
            "the payload is {bytes} bytes, and the limit is {MAX_PAYLOAD_BYTES}"
        )));
    }
    Ok(())
}

/// Proof that an event is in the log.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct Receipt {
    /// The event's id.
    pub event_id: String,
    /// Its place in the log, from 1.
    pub sequence: u64,
    /// Its topic.
    pub topic: String,
    /// Its target.
    pub target: Target,
}
