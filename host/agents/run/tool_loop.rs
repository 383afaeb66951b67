//! The loop between the model, the tools and the hooks.

use std::time::SystemTime;

use serde_json::json;

use super::abridge::size;
use super::compaction::{Compacted, Compactor, Goal};
use super::offer::{Server, offer};
use super::window::Window;
use crate::agents::message::nests_deeper_than;
use crate::agents::records::{COMPACTED, TODOS};
use crate::agents::{
    Agent, AgentError, Ending, EventKind, Finished, Message, Model, ModelReply, ModelRequest,
    Opening, Result, Role, RunContext, TodoItem, ToolCall, ToolSpec, TurnState, lock,
};

const MAX_REFUSALS: u32 = 3;
const MAX_HISTORY_MIB: usize = 32;
const MAX_CALLS_IN_A_ROUND: usize = 128;
/// Well short of the depth at which a stored message could not be parsed again.
const MAX_INPUT_DEPTH: usize = 100;

pub(super) struct ToolLoop<'a> {
    agent: &'a mut Agent,
    model: &'a dyn Model,
    run: RunContext,
    /// What the model is sent, which after compaction is less than what is stored.
    conversation: Opening,
    /// The conversation has changes that hold for this run alone, so a resume must not start from it.
    pub is_rewritten: bool,
    history_bytes: usize,
    window: Window,
    stored_todos: Option<Vec<TodoItem>>,
    tools: Vec<ToolSpec>,
    /// One for each of `tools`.
    servers: Vec<Server>,
    state: TurnState,
    started: SystemTime,
}

impl<'a> ToolLoop<'a> {
    pub async fn new(
        agent: &'a mut Agent,
        model: &'a dyn Model,
        conversation: Opening,
    ) -> Result<Self> {
        let (tools, servers) = offer(agent).await?;
        let run = agent.context().clone();
        let max_iterations = agent.config().max_iterations.min(run.host.0.max_iterations);
        let fixed_bytes = conversation.system_prompt.len() + json!(tools).to_string().len();
        Ok(Self {
            history_bytes: conversation.system_prompt.len() + size(&conversation.messages),
            window: Window::new(model.context_window(), fixed_bytes),
            stored_todos: None,
            is_rewritten: false,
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
        })
    }

    pub fn with_stored_todos(self, stored_todos: Option<Vec<TodoItem>>) -> Self {
        Self {
            stored_todos,
            ..self
        }
    }

    /// `unstored` are the opening messages that the store does not have yet.
    pub async fn run(mut self, unstored: &[Message]) -> Result<Finished> {
        self.store(unstored).await?;
        let (message, ending) = self.turns().await?;
        self.agent.post_completion().await?;
        self.store_todos().await?;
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

    fn message_bytes(&self) -> usize {
        self.history_bytes - self.conversation.system_prompt.len()
    }

    async fn send(&self) -> Result<ModelReply> {
        let request = ModelRequest {
            config: self.agent.config(),
            system_prompt: &self.conversation.system_prompt,
            messages: &self.conversation.messages,
            tools: &self.tools,
        };
        self.run.ask(self.model, request).await
    }

    /// Says whether it changed anything. Unless `is_refused`, the request may well fit as it is.
    async fn compact(&mut self, goal: Goal, is_refused: bool) -> Result<bool> {
        let config = self.agent.config();
        let (host, id) = (&self.run.host, &self.run.session.id);
        let stored = host.conversations()?.messages(id).await;
        let stored = stored.map_err(AgentError::Store)?;
        let compactor = Compactor {
            run: &self.run,
            model: self.model,
            config,
            settings: config.compaction.clone().unwrap_or_default(),
            stored: &stored,
        };
        let messages = match compactor.shorten(&self.conversation.messages, goal).await {
            Err(error @ (AgentError::Model(_) | AgentError::ContextTooLong(_))) => {
                if !is_refused {
                    self.run
                        .warn(format!("cannot compact the conversation: {error}"));
                    return Ok(false);
                }
                self.run.warn(format!(
                    "older messages are left out, with no summary: {error}"
                ));
                self.is_rewritten = true;
                compactor.leave_out(&self.conversation.messages, goal)
            }
            other => other?,
        };
        if messages == self.conversation.messages {
            return Ok(false);
        }
        let compacted = Compacted {
            covers: stored.len(),
            messages,
        };
        if !self.is_rewritten {
            host.set_record(id, COMPACTED, &compacted).await?;
        }
        let (from_bytes, to_bytes) = (self.message_bytes(), size(&compacted.messages));
        self.conversation.messages = compacted.messages;
        self.history_bytes = self.conversation.system_prompt.len() + to_bytes;
        self.run.emit(EventKind::Compacted {
            from_bytes,
            to_bytes,
        });
        Ok(true)
    }

    async fn send_what_fits(&mut self) -> Result<ModelReply> {
        let settings = self.agent.config().compaction.clone().unwrap_or_default();
        if let Some(goal) = self
            .window
            .goal_before(self.message_bytes(), settings.usable_threshold())
        {
            self.compact(goal, false).await?;
        }
        let sent = self.send().await;
        if matches!(sent, Err(AgentError::ContextTooLong(_))) {
            let goal = self.window.goal_after_refusal(self.message_bytes());
            if self.compact(goal, true).await? {
                return self.send().await;
            }
        }
        sent
    }

    async fn ask_model(&mut self) -> Result<Message> {
        let mut reply = self.send_what_fits().await?;
        let bytes = self.message_bytes();
        self.window
            .note_reply(bytes, reply.input_tokens, reply.context_window);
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
        match &lock(&self.run.ledger).todos {
            Some(items) => self.state.set_todos(items),
            None => (self.state.todo_summary, self.state.todo_text) = (None, None),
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

    async fn store(&mut self, messages: &[Message]) -> Result<()> {
        within_limit(self.history_bytes)?;
        let (host, id) = (&self.run.host, &self.run.session.id);
        host.conversations()?
            .append(id, messages, host.now())
            .await
            .map_err(AgentError::Store)?;
        self.store_todos().await
    }

    async fn store_todos(&mut self) -> Result<()> {
        let todos = lock(&self.run.ledger).todos.clone();
        if todos != self.stored_todos {
            let (host, id) = (&self.run.host, &self.run.session.id);
            host.set_record(id, TODOS, &todos).await?;
            self.stored_todos = todos;
        }
        Ok(())
    }
}

pub fn within_limit(history_bytes: usize) -> Result<()> {
    match history_bytes > MAX_HISTORY_MIB << 20 {
        true => Err(AgentError::TooLarge(MAX_HISTORY_MIB)),
        false => Ok(()),
    }
}

impl RunContext {
    pub(super) async fn ask(
        &self,
        model: &dyn Model,
        request: ModelRequest<'_>,
    ) -> Result<ModelReply> {
        let reply = self.unless_cancelled(model.complete(request)).await?;
        reply.map_err(|cause| match cause.downcast_ref() {
            Some(AgentError::ContextTooLong(words)) => AgentError::ContextTooLong(words.clone()),
            _ => AgentError::Model(cause),
        })
    }

    async fn unless_cancelled<T>(&self, work: impl Future<Output = T>) -> Result<T> {
        tokio::select! {
            biased;
            () = self.cancel.cancelled() => Err(AgentError::Cancelled),
            done = work => Ok(done),
        }
    }
}
