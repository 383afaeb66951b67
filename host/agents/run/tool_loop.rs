//! The loop between the model, the tools and the hooks.

use std::time::SystemTime;

use serde_json::json;

use crate::agents::message::nests_deeper_than;
use crate::agents::{
    Agent, AgentError, Ending, EventKind, Finished, Message, Model, ModelRequest, Opening, Result,
    Role, RunContext, ToolCall, ToolSpec, TurnState, lock,
};

const MAX_REFUSALS: u32 = 3;
const MAX_HISTORY_MIB: usize = 32;
const MAX_CALLS_IN_A_ROUND: usize = 128;
/// Well short of the depth at which a stored message could not be parsed again.
const MAX_INPUT_DEPTH: usize = 100;
pub const SKILL_TOOL: &str = "load_skill";

/// What serves a tool that the model is offered.
#[derive(Clone, Copy)]
enum Server {
    Custom { terminal: bool },
    BuiltIn,
    Skills,
}

pub(super) struct ToolLoop<'a> {
    agent: &'a mut Agent,
    model: &'a dyn Model,
    run: RunContext,
    conversation: Opening,
    history_bytes: usize,
    tools: Vec<ToolSpec>,
    /// One for each of `tools`.
    servers: Vec<Server>,
    state: TurnState,
    started: SystemTime,
}

fn size(messages: &[Message]) -> usize {
    serde_json::to_vec(messages).map_or(0, |text| text.len())
}

fn offer(agent: &Agent) -> (Vec<ToolSpec>, Vec<Server>) {
    let (config, built_in) = (agent.config(), &agent.context().host.0.tools);
    let custom = config.custom_tools.iter().map(|tool| {
        (
            tool.spec.clone(),
            Server::Custom {
                terminal: tool.terminal,
            },
        )
    });
    let built_in = config
        .tools
        .iter()
        .filter_map(|name| Some((built_in.get(name)?.0.clone(), Server::BuiltIn)));
    let skills = (!config.skills.is_empty()).then(|| {
        let properties = json!({ "name": { "type": "string", "enum": config.skills } });
        let schema = json!({ "type": "object", "properties": properties, "required": ["name"] });
        (
            ToolSpec::new(SKILL_TOOL, "Read the instructions of a skill.", schema),
            Server::Skills,
        )
    });
    let mut names = std::collections::HashSet::new();
    custom
        .chain(built_in)
        .chain(skills)
        .filter(|(spec, _)| names.insert(spec.name.clone()))
        .unzip()
}

impl<'a> ToolLoop<'a> {
    pub fn new(agent: &'a mut Agent, model: &'a dyn Model, conversation: Opening) -> Self {
        let (run, (tools, servers)) = (agent.context().clone(), offer(agent));
        let max_iterations = agent.config().max_iterations.min(run.host.0.max_iterations);
        Self {
            history_bytes: conversation.system_prompt.len() + size(&conversation.messages),
            state: TurnState {
                max_iterations,
                ..TurnState::default()
            },
            started: run.host.now(),
            agent,
            model,
            run,
            conversation,
            tools,
            servers,
        }
    }

    /// `unstored` are the opening messages that the store does not have yet.
    pub async fn run(mut self, unstored: &[Message]) -> Result<Finished> {
        self.store(unstored).await?;
        let (message, ending) = self.turns().await?;
        self.agent.post_completion().await?;
        let finished = Finished {
            session_id: self.run.session.id.clone(),
            message,
            ending,
            iterations: self.state.iteration,
            children: Vec::new(),
        };
        self.run.emit(EventKind::Finished(&finished));
        Ok(finished)
    }

    async fn turns(&mut self) -> Result<(String, Ending)> {
        let mut refusals = 0;
        loop {
            let reply = self.ask_model().await?;
            let text = reply.content.clone();
            if reply.tool_calls.is_empty() {
                self.add(vec![reply]).await?;
                self.refresh_state();
                let refusal = match refusals < MAX_REFUSALS {
                    true => self.agent.on_end_turn(&self.state).await?,
                    false => None,
                };
                let Some(refusal) = refusal else {
                    return Ok((text, Ending::EndTurn));
                };
                refusals += 1;
                self.state.iteration += 1;
                self.add_nudge(refusal.text).await?;
            } else if self.state.iteration >= self.state.max_iterations {
                // Servers refuse a history with unanswered calls, so it could not be resumed.
                let skip =
                    |call: &ToolCall| call.answered(Err("not run: no iterations are left".into()));
                let results = Message::results(reply.tool_calls.iter().map(skip).collect());
                self.add(vec![reply, results]).await?;
                return Ok((text, Ending::MaxIterations));
            } else if let Some(last_word) = self.round(reply).await? {
                self.add(vec![Message::new(Role::Assistant, &last_word)])
                    .await?;
                return Ok((last_word, Ending::TerminalTool));
            } else {
                self.refresh_state();
                if let Some(nudge) = self.agent.pre_turn(&self.state).await? {
                    self.state.temporal_fire_count += u64::from(nudge.temporal_fired);
                    self.state.context_pressure_fired |= nudge.context_pressure_fired;
                    self.add_nudge(nudge.text).await?;
                }
            }
        }
    }

    async fn ask_model(&mut self) -> Result<Message> {
        let request = ModelRequest {
            config: self.agent.config(),
            system_prompt: &self.conversation.system_prompt,
            messages: &self.conversation.messages,
            tools: &self.tools,
        };
        let mut reply = self
            .run
            .unless_cancelled(self.model.complete(request))
            .await?
            .map_err(AgentError::Model)?;
        for call in &mut reply.message.tool_calls {
            if nests_deeper_than(MAX_INPUT_DEPTH, &call.input) {
                // Text is refused, and quoted to the model.
                call.input = format!("nested more than {MAX_INPUT_DEPTH} levels deep").into();
            }
        }
        self.state.last_input_tokens = reply.input_tokens;
        self.state.context_window = reply.context_window;
        self.run.emit(EventKind::Reply(&reply.message));
        Ok(reply.message)
    }

    /// Runs a reply's calls in order. Gives the result of a terminal tool, if one succeeded.
    async fn round(&mut self, reply: Message) -> Result<Option<String>> {
        let (mut results, mut ended, mut bytes) = (Vec::new(), None, self.history_bytes);
        for (index, call) in reply.tool_calls.iter().enumerate() {
            if ended.is_some() {
                results.push(call.answered(Err("not run: the run had ended".into())));
                continue;
            }
            if index >= MAX_CALLS_IN_A_ROUND {
                results.push(call.answered(Err(format!(
                    "not run: a turn may make {MAX_CALLS_IN_A_ROUND} calls"
                ))));
                continue;
            }
            self.run.emit(EventKind::ToolCall(call));
            let offered = self.tools.iter().position(|tool| tool.name == call.name);
            let served = self.serve(offered, call).await.and_then(|result| {
                bytes += result.as_ref().map_or_else(String::len, String::len);
                within_limit(bytes).map(|()| result)
            });
            let result = call.answered(served.unwrap_or_else(|failure| {
                let told = failure
                    .to_string()
                    .lines()
                    .next()
                    .unwrap_or_default()
                    .to_owned();
                ended = Some(Err(failure));
                Err(told)
            }));
            let is_terminal = offered
                .is_some_and(|at| matches!(self.servers[at], Server::Custom { terminal: true }));
            if is_terminal && !result.is_error {
                ended = Some(Ok(result.content.clone()));
            }
            self.run.emit(EventKind::ToolResult(&result));
            results.push(result);
        }
        self.state.iteration += 1;
        // Stored even if the run has failed, since the earlier calls have had their effects.
        let stored = self.add(vec![reply, Message::results(results)]).await;
        let last_word = ended.transpose()?;
        stored.map(|()| last_word)
    }

    async fn serve(
        &mut self,
        offered: Option<usize>,
        call: &ToolCall,
    ) -> Result<Result<String, String>> {
        let Some(at) = offered else {
            return Ok(Err(format!("there is no tool `{}`", call.name)));
        };
        *self.state.tool_counts.entry(call.name.clone()).or_default() += 1;
        match self.servers[at] {
            Server::Custom { .. } => self.agent.call_tool(&call.name, &call.input).await,
            Server::BuiltIn => {
                self.run
                    .unless_cancelled(self.run.call_built_in(&call.name, call.input.clone()))
                    .await
            }
            Server::Skills => {
                let skills = &self.agent.config().skills;
                match call.input["name"]
                    .as_str()
                    .filter(|name| skills.iter().any(|skill| skill == name))
                {
                    Some(name) => self.agent.load_skill(name).await,
                    None => Ok(Err(format!("`name` must be one of {}", skills.join(", ")))),
                }
            }
        }
    }

    fn refresh_state(&mut self) {
        self.state.elapsed_seconds = self
            .run
            .host
            .now()
            .duration_since(self.started)
            .unwrap_or_default()
            .as_secs();
        if let Some(items) = &lock(&self.run.ledger).todos {
            self.state.set_todos(items);
        }
    }

    async fn add_nudge(&mut self, text: String) -> Result<()> {
        self.run.emit(EventKind::Nudge(&text));
        self.add(vec![Message::new(Role::System, text)]).await
    }

    async fn add(&mut self, messages: Vec<Message>) -> Result<()> {
        self.history_bytes += size(&messages);
        self.store(&messages).await?;
        self.conversation.messages.extend(messages);
        Ok(())
    }

    async fn store(&self, messages: &[Message]) -> Result<()> {
        within_limit(self.history_bytes)?;
        let (host, id) = (&self.run.host, &self.run.session.id);
        host.conversations()?
            .append(id, messages, host.now())
            .await
            .map_err(AgentError::Store)
    }
}

pub fn within_limit(history_bytes: usize) -> Result<()> {
    match history_bytes > MAX_HISTORY_MIB << 20 {
        true => Err(AgentError::TooLarge(MAX_HISTORY_MIB)),
        false => Ok(()),
    }
}

impl RunContext {
    async fn unless_cancelled<T>(&self, work: impl Future<Output = T>) -> Result<T> {
        tokio::select! {
            biased;
            () = self.cancel.cancelled() => Err(AgentError::Cancelled),
            done = work => Ok(done),
        }
    }
}
