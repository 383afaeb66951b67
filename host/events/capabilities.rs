//! What the host offers to handlers: capabilities, and a snapshot of an agent's memory.

use std::collections::BTreeMap;
use std::path::Path;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::error::{internal, invalid};
use super::names::check_capability;
use super::project::AgentSpec;
use super::{ErrorKind, MAX_PAYLOAD_BYTES, Project, Result};

/// In `permissions.tools`, it allows every capability.
const ANY_CAPABILITY: &str = "capability.invoke";
/// Room for the echo of the largest input, in which every byte may be escaped.
const MAX_OUTPUT_BYTES: usize = 3 * MAX_PAYLOAD_BYTES;

/// What a handler finds in `ctx.memory`.
#[derive(Clone, Debug, Default, Serialize)]
#[non_exhaustive]
pub struct MemorySnapshot {
    /// How many memories are the agent's own.
    pub private_memory_count: u64,
    /// How many are shared.
    pub global_memory_count: u64,
    /// How many knowledge entries there are.
    pub knowledge_count: u64,
    /// The host's notes on how it made the snapshot.
    pub audit: Vec<String>,
}

/// A call of a capability.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct ToolRequest {
    /// The same each time that an event is delivered, so it can serve as an idempotency key.
    pub request_id: String,
    /// The agent that asks.
    pub agent_id: String,
    /// JSON from `ctx.tools.call`, or a result's `capability_input`.
    pub input: String,
}

/// A capability's answer, short of an error.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub enum ToolReply {
    /// It is done, with this output of up to 768 KiB.
    Completed(String),
    /// It will be done later.
    Accepted,
    /// It will not be done.
    Cancelled,
}

/// How a call of a capability ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum ToolStatus {
    /// See [`ToolReply::Accepted`].
    Accepted,
    /// See [`ToolReply::Completed`].
    Completed,
    /// It gave an error.
    Failed,
    /// See [`ToolReply::Cancelled`].
    Cancelled,
    /// It took longer than `timeout.tool_ms`, or gave a `timeout` error.
    Timeout,
}

/// What came of a call of a capability. `ctx.tools.call` returns these fields.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Invocation {
    /// See [`ToolRequest::request_id`].
    pub request_id: String,
    /// How it ended.
    pub status: ToolStatus,
    /// Whether it was accepted or completed.
    pub ok: bool,
    /// What it answered.
    pub output: Option<String>,
    /// The message of its error.
    pub error: Option<String>,
    /// The kind of its error.
    pub error_kind: Option<ErrorKind>,
}

impl Invocation {
    pub(super) fn new(request_id: String, reply: Result<ToolReply>) -> Self {
        let (status, output, error) = match reply {
            Ok(ToolReply::Completed(output)) => (ToolStatus::Completed, Some(output), None),
            Ok(ToolReply::Accepted) => (ToolStatus::Accepted, None, None),
            Ok(ToolReply::Cancelled) => (ToolStatus::Cancelled, None, None),
            Err(error) if error.kind == ErrorKind::Timeout => {
                (ToolStatus::Timeout, None, Some(error))
            }
            Err(error) => (ToolStatus::Failed, None, Some(error)),
        };
        Self {
            request_id,
            status,
            ok: matches!(status, ToolStatus::Completed | ToolStatus::Accepted),
            output,
            error_kind: error.as_ref().map(|error| error.kind),
            error: error.map(|error| error.message),
        }
    }
}

pub(super) type Capability = Arc<dyn Fn(&ToolRequest) -> Result<ToolReply> + Send + Sync>;

pub(super) struct Capabilities(pub BTreeMap<String, Capability>);

impl Capabilities {
    pub fn built_in(project_root: &Path) -> Self {
        let quoted = |text: &str| serde_json::Value::from(text);
        let echo = move |request: &ToolRequest| {
            let input = quoted(&request.input);
            Ok(ToolReply::Completed(format!(r#"{{"echo":{input}}}"#)))
        };
        let root = project_root.to_owned();
        let lint = move |request: &ToolRequest| {
            let finding = Project::load(&root).err().map(|error| error.message);
            let (valid, input) = (finding.is_none(), quoted(&request.input));
            let findings = serde_json::Value::from_iter(finding);
            Ok(ToolReply::Completed(format!(
                r#"{{"valid":{valid},"findings":{findings},"input":{input}}}"#
            )))
        };
        Self(BTreeMap::from([
            ("runtime.echo".into(), Arc::new(echo) as Capability),
            ("config.lint".into(), Arc::new(lint)),
        ]))
    }

    /// An error means that the call was refused, and reached nothing.
    pub async fn invoke(
        &self,
        agent: &AgentSpec,
        name: &str,
        request_id: String,
        input: String,
    ) -> Result<Invocation> {
        check_capability(name)?;
        let capability = self.0.get(name).cloned().ok_or_else(|| {
            ErrorKind::NotFound.because(format!("the capability `{name}` is unknown or disabled"))
        })?;
        if !agent
            .tools
            .iter()
            .any(|tool| tool == name || tool == ANY_CAPABILITY)
        {
            return Err(ErrorKind::PermissionDenied.because(format!(
                "the agent `{}` may not call `{name}`: add it to permissions.tools",
                agent.id
            )));
        }
        if input.len() > MAX_PAYLOAD_BYTES {
            return Err(invalid("the input is larger than 256 KiB"));
        }
        let request = ToolRequest {
            request_id: request_id.clone(),
            agent_id: agent.id.clone(),
            input,
        };
        let call = tokio::task::spawn_blocking(move || capability(&request));
        let limit = agent.tool_timeout.unwrap_or(std::time::Duration::MAX);
        let reply =
            match tokio::time::timeout(limit, call).await {
                Ok(Ok(Ok(ToolReply::Completed(output)))) if output.len() > MAX_OUTPUT_BYTES => {
                    Err(internal(format!("`{name}` answered with over 768 KiB")))
                }
                Ok(Ok(reply)) => reply,
                Ok(Err(_)) => Err(internal(format!("`{name}` panicked"))),
                Err(_) => Err(ErrorKind::Timeout
                    .because(format!("`{name}` took longer than timeout.tool_ms"))),
            };
        Ok(Invocation::new(request_id, reply))
    }
}
