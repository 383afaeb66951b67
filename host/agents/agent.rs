//! One agent's Lua state, and the calls into it.

use std::collections::BTreeMap;
use std::path::Path;
use std::sync::Arc;

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::message::{fit_for_lua, list, typed};
use super::run::within_limit;
use super::{
    AgentConfig, AgentError, AgentHost, EventKind, Message, Nudge, Result, Role, RunContext,
    RunRequest, Session, TurnState, context, lock,
};
use crate::{Arguments, Call, CancelToken, Engine, Error, LanguageSurface, Script};

/// A Lua state with the driver in it.
pub(super) struct Driver {
    engine: Engine,
    run: RunContext,
    /// Set once a breach has cost the state.
    lost: bool,
}

impl Driver {
    /// Evaluates `file` through the driver's function `loader`.
    pub async fn load(run: RunContext, file: &Path, loader: &str) -> Result<(Self, Value)> {
        let embedded = |name, source| Script::from_source(source).with_name(name);
        let (host, session) = (run.host.clone(), Arc::clone(&run.session));
        let entry = host.0.workspace.script(file)?;
        let step = format!("loading {}", entry.name());
        // A breach names the script that was run, so that bears the file's name and loads the driver.
        let starter = Script::from_source("return assert(load(arg[1], '=ghost'))()")
            .with_name(entry.name())
            .with_args([include_str!("lua/driver.lua")]);
        // The driver cuts the full language down to the contract's, which includes `load`.
        let policy = host.0.policy.clone().with_language(LanguageSurface::Full);
        let engine = host
            .engine(policy)
            .module(context::module())
            .lua_module("entry", entry)
            .lua_module(
                "ghost.nudges",
                embedded("ghost.nudges", include_str!("lua/nudges.lua")),
            )
            .lua_module(
                "ghost.template",
                embedded("ghost.template", include_str!("lua/template.lua")),
            )
            .build_async()
            .await
            .map_err(|cause| AgentError::script(&step, cause))?;
        let mut driver = Self {
            engine,
            run,
            lost: false,
        };
        driver.make(&step, Call::load(&starter)).await?;
        let place = json!({
            "workspace": host.workspace(),
            "folder": file.parent().map(Path::to_string_lossy),
            "session_id": session.id,
            "agent_slug": session.agent,
            "trigger_session_id": session.trigger_session_id,
        });
        let table = driver.make(&step, Call::function(loader, (place,))).await?;
        Ok((driver, table))
    }

    async fn make<T: DeserializeOwned>(&mut self, step: &str, call: Call<T>) -> Result<T> {
        // Left set if this future is dropped, which also costs the state.
        if std::mem::replace(&mut self.lost, true) {
            return Err(AgentError::Invalid(format!(
                "{step}: an earlier call was stopped, so the agent must be opened again"
            )));
        }
        let ran = self
            .engine
            .run_async(call.with_cancel(&self.run.cancel))
            .await;
        for printed in [&ran.stdout, &ran.stderr]
            .into_iter()
            .filter(|bytes| !bytes.is_empty())
        {
            self.run
                .emit(EventKind::Printed(&String::from_utf8_lossy(printed)));
        }
        let result = ran.result.map_err(|cause| AgentError::script(step, cause));
        self.lost = result
            .as_ref()
            .is_err_and(|error| error.mistake().is_none());
        result
    }

    async fn call<T: DeserializeOwned>(
        &mut self,
        step: &str,
        function: &str,
        args: impl Arguments,
    ) -> Result<T> {
        let call = Call::<Value>::function(function, args).with_data(self.run.clone());
        typed(self.make(step, call).await?).map_err(|cause| wrong_result(step, cause))
    }
}

fn wrong_result(step: &str, cause: impl std::fmt::Display) -> AgentError {
    AgentError::script(step, Error::Conversion(format!("wrong result: {cause}")))
}

/// What a conversation starts from.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Opening {
    /// Sent ahead of the messages on every request.
    pub system_prompt: String,
    /// Oldest first.
    pub messages: Vec<Message>,
}

#[derive(Deserialize)]
#[serde(expecting = "a table with `system_prompt`")]
struct OpeningTable {
    system_prompt: String,
    #[serde(default, deserialize_with = "list")]
    messages: Vec<Message>,
}

/// What `on_resume` left in `ctx`.
#[derive(Deserialize)]
struct ResumedTable {
    system_prompt: String,
    #[serde(default, deserialize_with = "list")]
    messages: Vec<Message>,
    /// For each call whose input is as stored: its message, its place there, and which stored call it is.
    #[serde(default, deserialize_with = "list")]
    unedited: Vec<(usize, usize, usize)>,
}

impl ResumedTable {
    fn restore_inputs(&mut self, history: &[Message]) -> Result<()> {
        let stored: Vec<_> = history
            .iter()
            .flat_map(|message| &message.tool_calls)
            .collect();
        // Each copy costs Lua nothing, so no limit of the sandbox bounds their sum.
        let mut bytes = 0;
        for &(message, place, origin) in &self.unedited {
            let message = self.messages.get_mut(message);
            let call = message.and_then(|message| message.tool_calls.get_mut(place));
            if let Some((call, stored)) = call.zip(stored.get(origin)) {
                bytes += stored.input.to_string().len();
                within_limit(bytes)?;
                call.input.clone_from(&stored.input);
            }
        }
        Ok(())
    }
}

#[derive(Deserialize)]
#[serde(expecting = "a table with `text`")]
struct NudgeTable {
    text: String,
    #[serde(default)]
    temporal_fired: bool,
    #[serde(default)]
    context_pressure_fired: bool,
}

#[derive(Deserialize)]
#[serde(tag = "type", content = "value", rename_all = "lowercase")]
enum Said {
    Nil,
    String(String),
    Table(NudgeTable),
}

#[derive(Serialize)]
struct StateTable<'a> {
    #[serde(flatten)]
    state: &'a TurnState,
    remaining: u64,
}

/// A loaded agent. Its hooks and tool handlers share one Lua state, and each call has its own budget.
///
/// Each method applies its hook's failure rule, so an `Err` always means that the run has failed.
/// A hook that the agent lacks does nothing.
pub struct Agent {
    driver: Driver,
    config: AgentConfig,
}

impl Agent {
    pub(super) async fn open(
        host: &AgentHost,
        session: Session,
        cancel: CancelToken,
    ) -> Result<Self> {
        let file = host.0.workspace.find(&session.agent)?;
        Self::open_file(host.context(session, cancel), &file).await
    }

    pub(super) async fn open_file(run: RunContext, file: &Path) -> Result<Self> {
        let name = run.host.0.workspace.relative(file);
        let (driver, table) = Driver::load(run, file, "load").await?;
        let config = AgentConfig::parse(table)
            .map_err(|cause| AgentError::Invalid(format!("{name}: {cause}")))?;
        let specs = config.custom_tools.iter().map(|tool| tool.spec.clone());
        lock(&driver.run.ledger).custom_tools = specs.collect();
        Ok(Self { driver, config })
    }

    /// Its settings.
    pub fn config(&self) -> &AgentConfig {
        &self.config
    }

    /// The run that it belongs to.
    pub fn context(&self) -> &RunContext {
        &self.driver.run
    }

    /// Calls `should_trigger`, which decides whether a scheduled run goes ahead.
    pub async fn should_trigger(&mut self) -> Result<bool> {
        if !self.config.has_should_trigger {
            return Ok(true);
        }
        self.driver
            .call("should_trigger", "should_trigger", ())
            .await
    }

    /// Calls `build` with the request's arguments.
    pub async fn build(&mut self) -> Result<Opening> {
        if !self.config.has_build {
            return Err(AgentError::Invalid("there is no `build` function".into()));
        }
        let args: BTreeMap<_, _> = self.context().session.args.clone();
        let built: OpeningTable = self.driver.call("build", "build", (args,)).await?;
        Ok(Opening {
            system_prompt: built.system_prompt,
            messages: built.messages,
        })
    }

    /// Calls `build` for the system prompt, and then lets `on_resume` add `prompt` to `history`.
    pub async fn resume(&mut self, mut history: Vec<Message>, prompt: &str) -> Result<Opening> {
        let system_prompt = self.build().await?.system_prompt;
        if !self.config.has_on_resume {
            history.push(Message::new(Role::User, prompt));
            return Ok(Opening {
                system_prompt,
                messages: history,
            });
        }
        let offered = fit_for_lua(json!(history));
        let left: Value = self
            .driver
            .call("on_resume", "on_resume", (prompt, system_prompt, offered))
            .await?;
        let replaced = left.get("messages").is_some();
        let mut left: ResumedTable =
            typed(left).map_err(|cause| wrong_result("on_resume", cause))?;
        left.restore_inputs(&history)?;
        Ok(Opening {
            system_prompt: left.system_prompt,
            messages: if replaced { left.messages } else { history },
        })
    }

    /// Calls `pre_turn`.
    pub async fn pre_turn(&mut self, state: &TurnState) -> Result<Option<Nudge>> {
        if !self.config.has_pre_turn {
            return Ok(None);
        }
        self.nudge("pre_turn", state, |text| text).await
    }

    /// Calls `on_end_turn`. A nudge is a refusal to finish.
    pub async fn on_end_turn(&mut self, state: &TurnState) -> Result<Option<Nudge>> {
        if !self.config.has_on_end_turn {
            return Ok(None);
        }
        self.nudge("on_end_turn", state, |text| {
            format!("<system-reminder>{text}</system-reminder>")
        })
        .await
    }

    async fn nudge(
        &mut self,
        hook: &str,
        state: &TurnState,
        wrap: fn(String) -> String,
    ) -> Result<Option<Nudge>> {
        let remaining = state.max_iterations.saturating_sub(state.iteration);
        // Through JSON, because MessagePack needs the length that `flatten` cannot give.
        let table = fit_for_lua(json!(StateTable { state, remaining }));
        let said = self.driver.call(hook, hook, (table,)).await;
        Ok(match self.forgive(said)? {
            None | Some(Said::Nil) => None,
            Some(Said::String(text)) => Some(Nudge {
                text: wrap(text),
                temporal_fired: false,
                context_pressure_fired: false,
            }),
            Some(Said::Table(table)) => Some(Nudge {
                text: table.text,
                temporal_fired: table.temporal_fired,
                context_pressure_fired: table.context_pressure_fired,
            }),
        })
    }

    /// Calls `post_completion`.
    pub async fn post_completion(&mut self) -> Result<()> {
        if self.config.has_post_completion {
            let called = self
                .driver
                .call::<Value>("post_completion", "post_completion", ())
                .await;
            self.forgive(called)?;
        }
        Ok(())
    }

    fn forgive<T>(&self, result: Result<T>) -> Result<Option<T>> {
        match result {
            Err(error) if error.mistake().is_some() => {
                self.context().warn(error);
                Ok(None)
            }
            other => other.map(Some),
        }
    }

    /// Calls a custom tool. The inner `Err` is a failure to tell the model of; the run can go on.
    pub async fn call_tool(&mut self, name: &str, args: &Value) -> Result<Result<String, String>> {
        let Some(tool) = self.config.custom_tool(name) else {
            let known: Vec<_> = self
                .config
                .custom_tools
                .iter()
                .map(|tool| tool.spec.name.as_str())
                .collect();
            let known = if known.is_empty() {
                "none".into()
            } else {
                known.join(", ")
            };
            return Err(AgentError::NotFound(format!(
                "there is no custom tool `{name}`; the agent has {known}"
            )));
        };
        if let Err(refusal) = tool.spec.check(args) {
            return Ok(Err(refusal));
        }
        tool_result(
            self.driver
                .call(
                    &format!("tool `{name}`"),
                    "tool",
                    (name, fit_for_lua(args.clone())),
                )
                .await,
        )
    }

    pub(super) async fn load_skill(&mut self, name: &str) -> Result<Result<String, String>> {
        tool_result(self.driver.call("load_skill", "skill", (name,)).await)
    }

    /// The description in a skill's front matter, or an empty text.
    pub(super) async fn describe_skill(&mut self, name: &str) -> Result<String> {
        let described = self.driver.call("load_skill", "describe_skill", (name,));
        let described = described.await;
        Ok(self.forgive(described)?.unwrap_or_default())
    }

    /// Takes the children that `ctx:spawn_agent` has queued, for [`AgentHost::run`].
    pub fn take_spawns(&mut self) -> Vec<RunRequest> {
        let run = self.context();
        let spawns = std::mem::take(&mut lock(&run.ledger).spawns);
        let request = |(name, args)| {
            let mut child = RunRequest::new(name)
                .with_trigger(&run.session.id)
                .with_cancel(&run.cancel);
            (child.session.args, child.session.depth) = (args, run.session.depth + 1);
            child
        };
        spawns.into_iter().map(request).collect()
    }
}

fn tool_result(called: Result<String>) -> Result<Result<String, String>> {
    match called {
        Ok(text) => Ok(Ok(text)),
        Err(error) => error
            .mistake()
            .map(|message| Err(message.to_owned()))
            .ok_or(error),
    }
}

impl std::fmt::Debug for Agent {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Agent")
            .field("config", &self.config)
            .finish_non_exhaustive()
    }
}
