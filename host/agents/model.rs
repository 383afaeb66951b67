//! The language model, as a run sees it.

use super::{AgentConfig, Message, Role, ToolCall, ToolSpec, async_trait};
use crate::HostResult;

/// A language model. [`ChatCompletions`](super::ChatCompletions) is one.
#[async_trait]
pub trait Model: Send + Sync {
    /// Gives the next message. An error fails the run, so retry in here.
    ///
    /// [`AgentError::ContextTooLong`](super::AgentError::ContextTooLong) brings on compaction first.
    async fn complete(&self, request: ModelRequest<'_>) -> HostResult<ModelReply>;

    /// Its capacity in tokens, for compacting ahead of the first reply. Default: 0, for unknown.
    fn context_window(&self) -> u64 {
        0
    }
}

/// A reply that reached the server's token limit, with its text so far.
#[derive(Debug, thiserror::Error)]
#[error("the reply was cut off at the server's token limit")]
pub(super) struct CutOff(pub String);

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

impl<'a> ModelRequest<'a> {
    /// A request with these fields, for a loop of your own.
    pub fn new(
        config: &'a AgentConfig,
        system_prompt: &'a str,
        messages: &'a [Message],
        tools: &'a [ToolSpec],
    ) -> Self {
        Self {
            config,
            system_prompt,
            messages,
            tools,
        }
    }
}

/// One message from the model.
#[derive(Clone, Debug)]
#[must_use]
#[non_exhaustive]
pub struct ModelReply {
    /// Its text and tool calls, as they join the history.
    pub message: Message,
    /// The size of the request, or 0 if that is unknown.
    pub input_tokens: u64,
    /// The model's capacity, or 0 if that is unknown.
    pub context_window: u64,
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
