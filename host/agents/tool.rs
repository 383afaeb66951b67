//! What an embedder lets agents do.

use std::collections::BTreeMap;
use std::path::Path;
use std::sync::{Arc, Mutex};

use serde::Serialize;
use serde_json::Value;

use super::{AgentHost, EventKind, Session, TodoItem, async_trait, lock};
use crate::{CancelToken, HostResult};

/// What the model is told about a tool.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[non_exhaustive]
pub struct ToolSpec {
    /// What it is called by.
    pub name: String,
    /// What it does.
    pub description: String,
    /// A JSON Schema of its arguments.
    pub parameters: Value,
}

impl ToolSpec {
    /// A description with these fields.
    pub fn new(name: impl Into<String>, description: impl Into<String>, parameters: Value) -> Self {
        Self {
            name: name.into(),
            description: description.into(),
            parameters,
        }
    }

    pub(super) fn check(&self, args: &Value) -> Result<(), String> {
        let Some(given) = args.as_object() else {
            let text = args
                .as_str()
                .map_or_else(|| args.to_string(), str::to_owned);
            let start: String = text.chars().take(200).collect();
            return Err(format!(
                "the arguments must be a JSON object, but were: {start}"
            ));
        };
        let required = self.parameters["required"].as_array().into_iter().flatten();
        // A null is nil in Lua, so it is missing unless the schema has a place for it.
        let allows_null = |name: &str| {
            let kind = &self.parameters["properties"][name]["type"];
            kind == "null"
                || kind
                    .as_array()
                    .is_some_and(|kinds| kinds.contains(&"null".into()))
        };
        let is_missing = |name: &&str| {
            given
                .get(*name)
                .is_none_or(|value| value.is_null() && !allows_null(name))
        };
        match required.filter_map(Value::as_str).find(is_missing) {
            Some(name) => Err(format!("the required argument `{name}` is missing")),
            None => Ok(()),
        }
    }
}

/// A built-in tool. Any agent can reach it with `ctx:call_tool`, and the model can if the agent lists it.
#[async_trait]
pub trait Tool: Send + Sync {
    /// Its name, description and schema.
    fn spec(&self) -> ToolSpec;

    /// Runs it. `args` is an object with the schema's required keys, and is otherwise unchecked.
    async fn call(&self, run: &RunContext, args: Value) -> HostResult<String>;
}

/// A further method of `ctx`, which Lua calls like any other function.
#[async_trait]
pub trait ContextMethod: Send + Sync {
    /// Runs it. An error is raised in Lua.
    async fn call(&self, run: &RunContext, args: Vec<Value>) -> HostResult<Value>;
}

/// The run that a [`Tool`] or a [`ContextMethod`] serves.
#[derive(Clone)]
pub struct RunContext {
    pub(super) host: AgentHost,
    pub(super) session: Arc<Session>,
    pub(super) cancel: CancelToken,
    pub(super) ledger: Arc<Mutex<Ledger>>,
}

/// What a run has gathered and spent.
#[derive(Default)]
pub(super) struct Ledger {
    pub todos: Option<Vec<TodoItem>>,
    pub spawns: Vec<(String, BTreeMap<String, String>)>,
    pub notifications: usize,
    pub disk_bytes: u64,
    /// For checking the arguments of `ctx:call_tool`.
    pub custom_tools: Vec<ToolSpec>,
    /// Used by the built-in tools, and not yet charged to the hook that called them.
    pub tool_fuel: u64,
}

impl RunContext {
    /// The conversation, with the agent's name.
    pub fn session(&self) -> &Session {
        &self.session
    }

    /// The workspace, with no symlink in it.
    pub fn workspace(&self) -> &Path {
        self.host.workspace()
    }

    /// Replaces the to-do list that hooks see in `state`.
    pub fn set_todos(&self, items: Vec<TodoItem>) {
        lock(&self.ledger).todos = Some(items);
    }

    pub(super) fn emit(&self, kind: EventKind<'_>) {
        self.host.emit(&self.session.agent, kind);
    }

    pub(super) fn warn(&self, message: impl std::fmt::Display) {
        self.emit(EventKind::Warning(&message.to_string()));
    }

    pub(super) async fn call_built_in(&self, name: &str, args: Value) -> Result<String, String> {
        let (spec, tool) = self
            .host
            .built_in(name)
            .ok_or_else(|| format!("this host has no built-in tool `{name}`"))?;
        spec.check(&args)?;
        tool.call(self, args)
            .await
            .map_err(|cause| cause.to_string())
    }
}

impl std::fmt::Debug for RunContext {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("RunContext")
            .field("session", &self.session)
            .finish_non_exhaustive()
    }
}
