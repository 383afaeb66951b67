//! The host's side of `ctx.host`, `ctx.tools` and `ctx.emit`.

use std::sync::{Arc, Mutex};
use std::time::Duration;

use serde_bytes::ByteBuf;
use sha2::{Digest, Sha256};

use crate::events::capabilities::Capabilities;
use crate::events::event::{check_delay, check_payload_size};
use crate::events::names::{check_capability, check_topic};
use crate::events::project::AgentSpec;
use crate::events::{Event, Invocation, Level, Observation, Payload, ToolReply, lock};
use crate::{EngineBuilder, HostContext, HostModule, HostResult};

const MAX_OBSERVATIONS: usize = 256;
const MAX_OBSERVED_BYTES: usize = 64 << 10;
const MAX_EMITS: usize = 64;
const MAX_DEPTH: u32 = 8;
/// One emit with this delay or more does not deepen a chain, so that a handler can keep a timer going.
const TIMER_DELAY: Duration = Duration::from_secs(1);

/// What an agent's handler can reach.
#[derive(Clone)]
pub struct Reach {
    pub agent: Arc<AgentSpec>,
    pub capabilities: Arc<Capabilities>,
}

/// One delivery, as its host functions see it.
pub struct Scope {
    pub agent_id: String,
    pub event: Event,
    /// What the ids of the events that it emits are made from.
    pub origin: String,
    /// `None` in a shadow load, which reaches nothing.
    pub reach: Option<Reach>,
    pub effects: Mutex<Effects>,
}

#[derive(Default)]
pub struct Effects {
    pub observations: Vec<Observation>,
    pub children: Vec<Event>,
    observed_bytes: usize,
    tool_calls: u32,
    has_set_timer: bool,
}

impl Effects {
    /// Observations outlive a failed try. Nothing else does.
    pub fn begin_try(&mut self) {
        self.children.clear();
        self.tool_calls = 0;
        self.has_set_timer = false;
    }
}

impl Scope {
    /// Too much logging is cut short with a warning, since it is no reason to fail an event.
    fn observe(&self, level: Level, message: &[u8]) {
        let mut effects = lock(&self.effects);
        if effects.observed_bytes > MAX_OBSERVED_BYTES {
            return;
        }
        effects.observed_bytes += message.len();
        if effects.observations.len() == MAX_OBSERVATIONS {
            effects.observed_bytes = usize::MAX;
        }
        let (level, message) = if effects.observed_bytes > MAX_OBSERVED_BYTES {
            let notice = "later observations were dropped: a delivery keeps 256, or 64 KiB";
            (Level::Warn, notice.into())
        } else {
            (level, String::from_utf8_lossy(message).into())
        };
        let metadata = self.event.metadata.clone();
        effects.observations.push(Observation {
            level,
            message,
            agent_id: self.agent_id.clone(),
            event_id: self.event.event_id.clone(),
            request_id: metadata.request_id,
            generation_id: metadata.generation_id,
            correlation_id: metadata.correlation_id,
            causation_id: metadata.causation_id,
        });
    }

    fn emit(&self, topic: String, payload: Option<ByteBuf>, delay: Option<f64>) -> HostResult<()> {
        let delay = Duration::try_from_secs_f64(delay.unwrap_or(0.0))?;
        check_delay(delay)?;
        check_topic(&topic)?;
        check_payload_size(payload.as_ref().map_or(0, |bytes| bytes.len()))?;
        if let Some(Reach { agent, .. }) = &self.reach
            && !agent.may_emit.iter().any(|pattern| pattern.matches(&topic))
        {
            let id = &agent.id;
            let advice = "add a pattern to permissions.emit";
            return Err(format!("the agent `{id}` may not emit `{topic}`: {advice}").into());
        }
        if self.event.depth >= MAX_DEPTH {
            return Err(format!("a chain of emitted events is at most {MAX_DEPTH} deep").into());
        }
        let mut effects = lock(&self.effects);
        let count = effects.children.len();
        if count == MAX_EMITS {
            return Err(format!("a delivery emits at most {MAX_EMITS} events").into());
        }
        // A delivery that is repeated after a crash makes the same ids, which the log refuses.
        let origin = format!("{} {count}", self.origin);
        let id = format!("evt-{}", hex::encode(&Sha256::digest(origin)[..16]));
        let mut child = self.event.child(topic).with_id(id).with_delay(delay);
        let is_timer = delay >= TIMER_DELAY && !std::mem::replace(&mut effects.has_set_timer, true);
        child.depth += u32::from(!is_timer);
        child.payload = payload.map(|bytes| match String::from_utf8(bytes.into_vec()) {
            Ok(text) => Payload::Text(text),
            Err(error) => Payload::Bytes(error.into_bytes()),
        });
        effects.children.push(child);
        Ok(())
    }

    async fn call_tool(&self, name: &str, mut input: serde_json::Value) -> HostResult<Invocation> {
        check_capability(name)?;
        let number = {
            let mut effects = lock(&self.effects);
            effects.tool_calls = effects.tool_calls.saturating_add(1);
            effects.tool_calls
        };
        let id = format!("{}:lua-tool:{number}:{name}", self.event.request_stem());
        let Some(reach) = &self.reach else {
            let reply = ToolReply::Completed(r#"{"shadow":true}"#.into());
            return Ok(Invocation::new(id, Ok(reply)));
        };
        input.sort_all_objects();
        let call = reach
            .capabilities
            .invoke(&reach.agent, name, id, input.to_string());
        Ok(call.await?)
    }
}

fn scope(context: &HostContext) -> HostResult<&Arc<Scope>> {
    Ok(context.data().ok_or("no event is being handled")?)
}

/// Adds the functions that the driver puts in `ctx`.
pub fn install(builder: EngineBuilder) -> EngineBuilder {
    let host = HostModule::new("host")
        .function("log", |context, (level, message): (ByteBuf, ByteBuf)| {
            let level = match &level[..] {
                b"warn" | b"warning" => Level::Warn,
                b"error" => Level::Error,
                _ => Level::Info,
            };
            scope(context).map(|scope| scope.observe(level, &message))
        })
        .function("audit", |context, message: ByteBuf| {
            scope(context).map(|scope| scope.observe(Level::Audit, &message))
        });
    let tools = HostModule::new("tools").async_function(
        "call",
        |context, (name, input): (String, serde_json::Value)| async move {
            let scope = scope(&context)?;
            scope.call_tool(&name, input).await
        },
    );
    let events = HostModule::new("ctx").function("emit", |context, (topic, payload, delay)| {
        scope(context)?.emit(topic, payload, delay)
    });
    builder.module(host).module(tools).module(events)
}
