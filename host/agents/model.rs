//! The language model, as a run sees it.

use super::{AgentConfig, Message, Role, ToolCall, ToolSpec, async_trait};
use crate::HostResult;

/// A language model. [`ChatCompletions`](super::ChatCompletions) is one.
#[async_trait]
pub trait Model: Send + Sync {
    /// Gives the next message. An error fails the run, so retry in here.
    async fn complete(&self, request: ModelRequest<'_>) -> HostResult<ModelReply>;
}

/// The conversation so far.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct ModelRequest<'a> {
    /// The agent's settings, with its model alias, reasoning effort and compaction.
    pub config: &'a AgentConfig,
    /// What `build` gave.
    pub system_prompt: &'a str,
    /// Oldest first.
    pub messages: &'a [Message],
    /// What the model may call.
    pub tools: &'a [ToolSpec],
}

/// One message from the model.
#[derive(Clone, Debug)]
#[must_use]
pub struct ModelReply {
    pub(super) message: Message,
    pub(super) input_tokens: u64,
    pub(super) context_window: u64,
}

impl ModelReply {
    /// A reply. With no tool calls, the model is trying to finish.
    pub fn new(content: impl Into<String>, tool_calls: Vec<ToolCall>) -> Self {
        let message = Message {
            tool_calls,
            ..Message::new(Role::Assistant, content)
        };
        Self {
            message,
            input_tokens: 0,
            context_window: 0,
        }
    }

    /// Gives hooks the size of the request and the model's capacity. Default: 0, for unknown.
    pub fn with_tokens(self, input_tokens: u64, context_window: u64) -> Self {
        Self {
            input_tokens,
            context_window,
            ..self
        }
    }
}
