//! Language-model tool loops that a Lua file configures and steers, from inside the sandbox.
//!
//! An [`AgentHost`] is a workspace of agents, a [`Policy`](crate::Policy) and what the embedder
//! supplies: a [`Model`], [`Tool`]s and [`ContextMethod`]s. It lists, checks and runs agents. An
//! [`Agent`] is one loaded Lua state, for an embedder that has its own loop. The futures need a
//! tokio runtime.
//!
//! ```no_run
//! use airsl_wasm::Policy;
//! use airsl_wasm::agents::{AgentHost, ChatCompletions, RunRequest};
//!
//! # async fn example() -> Result<(), airsl_wasm::agents::AgentError> {
//! let host = AgentHost::builder("workspace", Policy::confined())
//!     .standard_tools()
//!     .model(ChatCompletions::new("http://127.0.0.1:8080/v1", "my-model")?)
//!     .build()?;
//! let finished = host.run(RunRequest::new("triage").with_prompt("What is new?")).await?;
//! println!("{}", finished.message);
//! # Ok(())
//! # }
//! ```

mod agent;
mod chat;
mod config;
mod context;
mod conversations;
mod crontab;
mod endpoint;
mod error;
mod event;
mod host;
mod message;
mod methods;
mod model;
mod records;
mod run;
mod scheduler;
mod state;
mod tool;
mod tools;
mod turn;
mod webhook;
mod workspace;

/// Implement this module's traits with this attribute.
pub use async_trait::async_trait;

pub use self::agent::{Agent, Opening};
pub use self::chat::ChatCompletions;
pub use self::config::{AgentConfig, Compaction, CustomTool};
pub use self::conversations::{
    ConversationStore, InterfaceSession, Session, SqliteConversations, StoredMessage,
};
pub use self::crontab::{CrontabEntry, Trigger};
pub use self::error::AgentError;
pub use self::event::{Event, EventKind};
pub use self::host::{AgentHost, AgentHostBuilder, AgentSummary};
pub use self::message::{Message, Role, ToolCall, ToolResult};
pub use self::model::{Model, ModelReply, ModelRequest};
pub use self::records::PastRun;
pub use self::run::{ChildRun, Ending, Finished, ResumeRequest, RunRequest};
pub use self::scheduler::Scheduler;
pub use self::tool::{ContextMethod, RunContext, Tool, ToolSpec};
pub use self::turn::{Nudge, TodoItem, TodoStatus, TodoSummary, TurnState};
use crate::plumbing::lock;

/// LuaLS annotations for what `agent.lua` can use. See [`AgentHost::install_types`].
pub const TYPE_STUBS: &str = include_str!("lua/types.lua");

type Result<T, E = AgentError> = std::result::Result<T, E>;
