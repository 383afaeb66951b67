//! Lua-configured agents.

mod chat;
mod commands;
mod config;
mod context;
mod hooks;
mod lua_library;
mod schedule;
pub mod server;

use std::collections::VecDeque;
use std::sync::{Arc, Mutex};
use std::time::{Duration, SystemTime};

use airsl_wasm::agents::{
    AgentError, AgentHost, AgentHostBuilder, EventKind, Finished, Message, Model, ModelReply,
    ModelRequest, RunRequest, ToolCall, async_trait,
};
use airsl_wasm::{HostResult, Policy};
use serde_json::{Value, json};

use crate::support::Scratch;

const BUILD: &str = "build = function(_, args) return { system_prompt = 'system', messages = { { role = 'user', content = args.prompt } } } end";
const PING: &str =
    "custom_tools = { ping = { description = 'd', handler = function() return 'pong' end } }";

/// A workspace with a scripted model and a clock that the test moves.
struct Fixture {
    scratch: Scratch,
    policy: Policy,
    shared: Arc<Mutex<Shared>>,
}

struct Shared {
    replies: VecDeque<ModelReply>,
    /// The system prompt and messages of each request.
    requests: Vec<(String, Vec<Message>)>,
    warnings: Vec<String>,
    started: Vec<String>,
    printed: String,
    now: SystemTime,
    /// How far each model request moves the clock.
    latency: Duration,
}

/// Says `done` once its script has run out.
struct Scripted(Arc<Mutex<Shared>>);

#[async_trait]
impl Model for Scripted {
    async fn complete(&self, request: ModelRequest<'_>) -> HostResult<ModelReply> {
        let mut shared = self.0.lock().unwrap();
        shared
            .requests
            .push((request.system_prompt.into(), request.messages.to_vec()));
        shared.now = shared.now + shared.latency;
        Ok(shared.replies.pop_front().unwrap_or_else(|| says("done")))
    }
}

fn says(text: &str) -> ModelReply {
    ModelReply::new(text, Vec::new())
}

fn calls(tool: &str, args: Value) -> ModelReply {
    ModelReply::new("", vec![ToolCall::new("id", tool, args)])
}

fn ping() -> ModelReply {
    calls("ping", json!({}))
}

fn time(text: &str) -> SystemTime {
    humantime::parse_rfc3339(text).unwrap()
}

impl Fixture {
    fn new() -> Self {
        let shared = Shared {
            replies: VecDeque::new(),
            requests: Vec::new(),
            warnings: Vec::new(),
            started: Vec::new(),
            printed: String::new(),
            // A Monday.
            now: time("2030-01-07T08:00:00Z"),
            latency: Duration::ZERO,
        };
        let limits = Policy::confined()
            .limits()
            .with_instructions(Some(2_000_000));
        Self {
            scratch: Scratch::new(),
            policy: Policy::confined().with_limits(limits),
            shared: Arc::new(Mutex::new(shared)),
        }
    }

    /// With an agent `a`. Later fields replace the default ones.
    fn with(fields: &str) -> Self {
        let fixture = Self::new();
        fixture.agent("a", fields);
        fixture
    }

    fn agent(&self, name: &str, fields: &str) {
        let source = format!(
            "return {{ name = '{name}', description = 'about {name}', {BUILD}, {PING},\n{fields} }}"
        );
        self.scratch
            .write(&format!("agents/{name}/agent.lua"), source);
    }

    fn shared(&self) -> std::sync::MutexGuard<'_, Shared> {
        self.shared.lock().unwrap()
    }

    fn builder(&self) -> AgentHostBuilder {
        let (heard, clock) = (Arc::clone(&self.shared), Arc::clone(&self.shared));
        AgentHost::builder(&self.scratch.root, self.policy.clone())
            .standard_tools()
            .model(Scripted(Arc::clone(&self.shared)))
            .clock(move || clock.lock().unwrap().now)
            .observer(move |event| match event.kind {
                EventKind::Warning(text) => heard
                    .lock()
                    .unwrap()
                    .warnings
                    .push(format!("{}: {text}", event.agent)),
                EventKind::Started(_) => heard.lock().unwrap().started.push(event.agent.into()),
                EventKind::Printed(text) => heard.lock().unwrap().printed += text,
                _ => {}
            })
    }

    fn host(&self) -> AgentHost {
        self.builder().build().unwrap()
    }

    /// Runs `a` with the prompt `go`.
    async fn run(
        &self,
        replies: impl IntoIterator<Item = ModelReply>,
    ) -> Result<Finished, AgentError> {
        self.shared().replies = replies.into_iter().collect();
        let host = self.host();
        // Spawned, so that a future which stops being `Send` fails to compile.
        tokio::spawn(async move {
            host.run(
                RunRequest::new("a")
                    .with_prompt("go")
                    .with_interface("test"),
            )
            .await
        })
        .await
        .unwrap()
    }

    /// Runs Lua as the handler of a tool of the agent `name`.
    async fn evaluate_as(
        &self,
        host: &AgentHost,
        name: &str,
        code: &str,
    ) -> Result<String, String> {
        self.agent(name, &format!("custom_tools = {{ t = {{ description = 'd', handler = function(ctx) {code} end }} }}"));
        host.open(RunRequest::new(name))
            .await
            .unwrap()
            .call_tool("t", &json!({}))
            .await
            .unwrap()
    }

    async fn evaluate(&self, code: &str) -> Result<String, String> {
        self.evaluate_as(&self.host(), "a", code).await
    }

    /// The latest request's messages, as `Role: text` with tool results for text.
    fn last_request(&self) -> Vec<String> {
        self.shared()
            .requests
            .last()
            .unwrap()
            .1
            .iter()
            .map(line)
            .collect()
    }

    #[track_caller]
    fn assert_warned(&self, fragment: &str) {
        let warnings = self.shared().warnings.clone();
        assert!(
            warnings.iter().any(|warning| warning.contains(fragment)),
            "no {fragment:?} in {warnings:#?}"
        );
    }
}

fn line(message: &Message) -> String {
    let results: Vec<_> = message
        .tool_results
        .iter()
        .map(|result| result.content.as_str())
        .collect();
    format!(
        "{:?}: {}{}",
        message.role,
        message.content,
        results.join(" | ")
    )
}

#[track_caller]
fn assert_fails<T: std::fmt::Debug>(result: Result<T, impl ToString>, fragment: &str) {
    let message = result
        .map_err(|error| error.to_string())
        .expect_err(fragment);
    assert!(message.contains(fragment), "no {fragment:?} in {message:?}");
}
