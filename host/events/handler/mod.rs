//! An agent's script, loaded once and run in a fresh copy of that state for each try.

mod context;
mod failure;
mod forbidden;

use std::sync::Arc;

use serde::{Deserialize, Serialize};
use tokio::sync::OnceCell;

pub(super) use self::context::{Reach, Scope};
pub(super) use self::failure::LimitSource;
use self::failure::translate;
use super::error::{internal, invalid};
use super::names::{check_capability, check_id, check_topic};
use super::{
    Error, ErrorKind, HandlerResult, MAX_PAYLOAD_BYTES, MemorySnapshot, Result, RunUsage, lock,
};
use crate::{Call, CancelToken, EngineBuilder, Lifetime, Plugin, ResourceLimits, Script};

pub(super) const CANCELLED: &str = "lua_cancelled";
/// In the context of a refusal: the policy key that could allow it, or `outright` if none could.
pub(super) const DENIED: &str = "denied";
const MAX_NOTE_BYTES: usize = 16 << 10;

/// The entry has the script's name, for messages about limits; the driver's lines have their own.
const ENTRY: &str = "return load(arg[1], '=(events)')(arg[2], arg[0])";
const DRIVER: &str = include_str!("driver.lua");

pub(super) struct Handler {
    builder: EngineBuilder,
    limits: ResourceLimits,
    limit_source: LimitSource,
    /// Or why the script is refused.
    entry: Result<Script>,
    /// A load that fails is made again by the next try.
    plugin: OnceCell<Plugin>,
}

#[derive(Serialize)]
struct EventFields<'a> {
    event_id: &'a str,
    topic: &'a str,
    #[serde(skip_serializing_if = "Option::is_none")]
    payload: Option<&'a str>,
}

#[derive(Serialize)]
struct RequestFields<'a> {
    event_id: &'a str,
    topic: &'a str,
    #[serde(skip_serializing_if = "Option::is_none")]
    request_id: &'a Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    generation_id: &'a Option<String>,
}

#[derive(Serialize)]
struct TraceFields<'a> {
    #[serde(skip_serializing_if = "Option::is_none")]
    correlation_id: &'a Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    causation_id: &'a Option<String>,
}

/// What the driver returns.
#[derive(Deserialize)]
struct Answer {
    fault: Option<String>,
    detail: Option<serde_bytes::ByteBuf>,
    status: Option<String>,
    agent_id: Option<String>,
    topic: Option<String>,
    note: Option<String>,
    capability: Option<String>,
    capability_input: Option<String>,
}

impl Handler {
    /// `builder` has the policy, whose limits are `limits`.
    pub fn new(
        builder: &EngineBuilder,
        script: &Script,
        limits: ResourceLimits,
        limit_source: LimitSource,
    ) -> Self {
        Self {
            builder: context::install(builder.clone()),
            limits,
            limit_source,
            entry: entry(script),
            plugin: OnceCell::new(),
        }
    }

    /// Why no try should begin, if there is a reason.
    pub fn check_start(&self, cancel: &CancelToken) -> Result<()> {
        if cancel.is_cancelled() {
            let error = ErrorKind::Conflict.because("the event was cancelled");
            return Err(error.with_code(CANCELLED));
        }
        if self.limits.timeout().is_some_and(|time| time.is_zero()) {
            return Err(timed_out("the time limit is 0"));
        }
        Ok(())
    }

    /// Only a load that fails is billed to the delivery that asked for it.
    async fn plugin(&self, cancel: &CancelToken, usage: &mut RunUsage) -> Result<&Plugin> {
        let load = || async move {
            let entry = Call::load(self.entry.as_ref().map_err(Clone::clone)?).with_cancel(cancel);
            let run = Plugin::load_async(self.builder.clone(), entry, Lifetime::Isolated).await;
            run.result.map_err(|error| {
                usage.add(&run.usage);
                translate(error, self.limit_source, |message| {
                    invalid(message).with_code("lua_load_error")
                })
            })
        };
        self.plugin.get_or_try_init(load).await
    }

    /// Makes one try.
    pub async fn call(
        &self,
        scope: &Arc<Scope>,
        memory: &MemorySnapshot,
        cancel: &CancelToken,
        usage: &mut RunUsage,
    ) -> Result<HandlerResult> {
        lock(&scope.effects).begin_try();
        let plugin = self.plugin(cancel, usage).await?;
        let (event, metadata) = (&scope.event, &scope.event.metadata);
        let (event_id, topic) = (event.event_id.as_str(), event.topic.as_str());
        let arguments = (
            &scope.agent_id,
            EventFields {
                event_id,
                topic,
                payload: event.text(),
            },
            RequestFields {
                event_id,
                topic,
                request_id: &metadata.request_id,
                generation_id: &metadata.generation_id,
            },
            TraceFields {
                correlation_id: &metadata.correlation_id,
                causation_id: &metadata.causation_id,
            },
            memory,
        );
        let call = Call::<Answer>::function("deliver", arguments);
        let call = call.with_cancel(cancel).with_data(Arc::clone(scope));
        let run = plugin.run_async(call).await;
        usage.add(&run.usage);
        let raised = |message| internal(message).with_code("lua_runtime_error");
        let answer = run
            .result
            .map_err(|error| translate(error, self.limit_source, raised))?;
        if self
            .limits
            .timeout()
            .is_some_and(|time| run.usage.wall > time)
        {
            return Err(timed_out("the result came after the time limit"));
        }
        answer.into_result(scope)
    }
}

pub(super) fn entry(script: &Script) -> Result<Script> {
    let name = script.name();
    let text = str::from_utf8(script.source()).map_err(|_| {
        let message = format!("{name}: the source is not valid UTF-8; save it as UTF-8");
        invalid(message).with_code("lua_syntax_error")
    })?;
    let mut text = text.strip_prefix('\u{feff}').unwrap_or(text);
    if text.starts_with('#') {
        text = text.trim_start_matches(|c| c != '\n' && c != '\r');
    }
    if let Some(token) = forbidden::find(text) {
        let message = format!("{name}: a handler may not use `{token}`");
        return Err(ErrorKind::PermissionDenied
            .because(message)
            .with_context("token", token));
    }
    Ok(Script::from_source(ENTRY)
        .with_name(name)
        .with_args([DRIVER, text]))
}

fn timed_out(message: &str) -> Error {
    ErrorKind::Timeout.because(message).with_code("lua_timeout")
}

fn bad_result(message: String) -> Error {
    invalid(format!("the handler's result: {message}")).with_code("lua_result_error")
}

impl Answer {
    fn into_result(self, scope: &Scope) -> Result<HandlerResult> {
        if let Some(fault) = &self.fault {
            let detail = self.detail.unwrap_or_default();
            let detail = String::from_utf8_lossy(&detail);
            return Err(match fault.as_str() {
                "syntax" => invalid(detail).with_code("lua_syntax_error"),
                "missing" => invalid("the script defines no `on_event` function")
                    .with_code("lua_missing_on_event"),
                "not_a_table" => invalid(format!("the handler returned {detail}, not a table"))
                    .with_code("lua_result_type_error"),
                _ => bad_result(format!("{detail}, not a string")),
            });
        }
        self.check().map_err(|error| bad_result(error.message))?;
        let payload = || {
            self.capability
                .as_ref()
                .and(scope.event.text())
                .map(Into::into)
        };
        Ok(HandlerResult {
            capability_input: self.capability_input.or_else(payload),
            status: self.status.unwrap_or_else(|| "handled".into()),
            agent_id: self.agent_id.unwrap_or_else(|| scope.agent_id.clone()),
            topic: self.topic.unwrap_or_else(|| scope.event.topic.clone()),
            note: self.note,
            capability: self.capability,
        })
    }

    fn check(&self) -> Result<()> {
        self.agent_id
            .iter()
            .try_for_each(|id| check_id("agent", id))?;
        self.topic.as_deref().map(check_topic).transpose()?;
        self.capability
            .as_deref()
            .map(check_capability)
            .transpose()?;
        for (field, text, limit) in [
            ("status", &self.status, MAX_NOTE_BYTES),
            ("note", &self.note, MAX_NOTE_BYTES),
            (
                "capability_input",
                &self.capability_input,
                MAX_PAYLOAD_BYTES,
            ),
        ] {
            if text.as_ref().is_some_and(|text| text.len() > limit) {
                return Err(invalid(format!("`{field}` is longer than {limit} bytes")));
            }
        }
        Ok(())
    }
}
