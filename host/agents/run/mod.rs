//! Starting and resuming runs.

mod abridge;
mod compaction;
mod offer;
mod tool_loop;
mod window;

use self::compaction::Compacted;
pub(super) use self::offer::SKILL_TOOL;
use self::tool_loop::ToolLoop;
pub(super) use self::tool_loop::within_limit;
use super::records::{COMPACTED, TODOS};
use super::{Agent, AgentError, AgentHost, EventKind, Message, Model, Result, Role, Session, lock};
use crate::CancelToken;

/// Which agent to run, and with what.
#[derive(Debug)]
#[must_use]
pub struct RunRequest {
    pub(super) session: Session,
    pub(super) cancel: CancelToken,
    interface: Option<String>,
}

impl RunRequest {
    /// A run of the agent with this name, in a new conversation.
    pub fn new(agent: impl Into<String>) -> Self {
        let session = Session {
            id: uuid::Uuid::now_v7().to_string(),
            agent: agent.into(),
            ..Session::default()
        };
        Self {
            session,
            cancel: CancelToken::new(),
            interface: None,
        }
    }

    /// Sets `args.prompt`.
    pub fn with_prompt(self, prompt: impl Into<String>) -> Self {
        self.with_arg("prompt", prompt)
    }

    /// Sets one entry of `build`'s `args`.
    pub fn with_arg(mut self, name: impl Into<String>, value: impl Into<String>) -> Self {
        self.session.args.insert(name.into(), value.into());
        self
    }

    /// Names the conversation that caused the run.
    pub fn with_trigger(mut self, session_id: impl Into<String>) -> Self {
        self.session.trigger_session_id = Some(session_id.into());
        self
    }

    /// Makes the conversation the active one of a user interface.
    pub fn with_interface(mut self, interface: impl Into<String>) -> Self {
        self.interface = Some(interface.into());
        self
    }

    /// Lets `token` stop the run and its children.
    pub fn with_cancel(mut self, token: &CancelToken) -> Self {
        self.cancel = token.clone();
        self
    }
}

/// Which conversation to carry on, and with what.
#[derive(Debug)]
#[must_use]
pub struct ResumeRequest {
    session_id: String,
    prompt: String,
    cancel: CancelToken,
}

impl ResumeRequest {
    /// A new prompt for the stored conversation with this id.
    pub fn new(session_id: impl Into<String>, prompt: impl Into<String>) -> Self {
        Self {
            session_id: session_id.into(),
            prompt: prompt.into(),
            cancel: CancelToken::new(),
        }
    }

    /// Lets `token` stop the run and its children.
    pub fn with_cancel(mut self, token: &CancelToken) -> Self {
        self.cancel = token.clone();
        self
    }
}

/// Why a loop ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Ending {
    /// The model finished, and was allowed to.
    EndTurn,
    /// The model called a terminal tool.
    TerminalTool,
    /// The model asked for tools with no iteration left.
    MaxIterations,
}

/// A run that did not fail.
#[derive(Debug)]
#[non_exhaustive]
pub struct Finished {
    /// The conversation, for [`AgentHost::resume`].
    pub session_id: String,
    /// The terminal tool's result, or else the model's last text.
    pub message: String,
    /// Why it ended.
    pub ending: Ending,
    /// How many iterations it spent.
    pub iterations: u64,
    /// The agents that it spawned, in the order they ran.
    pub children: Vec<ChildRun>,
}

/// The run of an agent that `ctx:spawn_agent` queued.
#[derive(Debug)]
#[non_exhaustive]
pub struct ChildRun {
    /// The name that it was spawned under.
    pub agent: String,
    /// How it ended. A failure does not fail its parent.
    pub result: Result<Finished>,
}

impl AgentHost {
    /// Runs an agent's whole loop, and then the children that it spawned.
    pub async fn run(&self, mut request: RunRequest) -> Result<Finished> {
        let interface = request.interface.take();
        let agent = self.open(request).await?;
        self.run_opened(agent, interface.as_deref()).await
    }

    /// Carries on a stored conversation with a new prompt.
    pub async fn resume(&self, request: ResumeRequest) -> Result<Finished> {
        let (session_id, prompt) = (&request.session_id, &request.prompt);
        let store = self.conversations()?;
        let session = store.session(session_id).await.map_err(AgentError::Store)?;
        let session = session.ok_or_else(|| {
            AgentError::NotFound(format!("there is no conversation `{session_id}`"))
        })?;
        let mut agent = Agent::open(self, session, request.cancel).await?;
        let model = self.admit(&agent)?;
        agent.context().emit(EventKind::Started(session_id));
        let work = async {
            let history = self.history(session_id).await?;
            let todos = self.record(session_id, TODOS).await?;
            lock(&agent.context().ledger).todos.clone_from(&todos);
            let opening = agent.resume(history.clone(), prompt).await?;
            let added = added_messages(&history, &opening.messages, prompt);
            let is_rewritten = !opening.messages.starts_with(&history);
            let mut tool_loop = ToolLoop::new(&mut agent, model, opening).await?;
            tool_loop.is_rewritten = is_rewritten;
            tool_loop.with_stored_todos(todos).run(&added).await
        };
        let finished = self.with_outcome(session_id, work).await?;
        self.run_children(agent, finished).await
    }

    /// The stored messages, with the older ones as they were last compacted.
    async fn history(&self, id: &str) -> Result<Vec<Message>> {
        let compacted = self.record::<Compacted>(id, COMPACTED).await?;
        let (covered, mut history) =
            compacted.map_or((0, Vec::new()), |old| (old.covers, old.messages));
        let stored = self.conversations()?.messages(id).await;
        let later = stored.map_err(AgentError::Store)?.into_iter().skip(covered);
        history.extend(later.map(|stored| stored.message));
        Ok(history)
    }

    pub(super) async fn run_opened(
        &self,
        mut agent: Agent,
        interface: Option<&str>,
    ) -> Result<Finished> {
        let finished = self.run_alone(&mut agent, interface).await?;
        self.run_children(agent, finished).await
    }

    async fn run_alone(&self, agent: &mut Agent, interface: Option<&str>) -> Result<Finished> {
        let (model, store, run) = (
            self.admit(agent)?,
            self.conversations()?,
            agent.context().clone(),
        );
        store
            .create(&run.session)
            .await
            .map_err(AgentError::Store)?;
        run.emit(EventKind::Started(&run.session.id));
        let work = async {
            let opening = agent.build().await?;
            if let Some(interface) = interface {
                store
                    .attach(interface, &run.session.id)
                    .await
                    .map_err(AgentError::Store)?;
            }
            let added = opening.messages.clone();
            ToolLoop::new(agent, model, opening)
                .await?
                .run(&added)
                .await
        };
        self.with_outcome(&run.session.id, work).await
    }

    async fn run_children(&self, mut parent: Agent, mut finished: Finished) -> Result<Finished> {
        let spawns = parent.take_spawns();
        drop(parent);
        for request in spawns {
            let name = request.session.agent.clone();
            let result = async { self.run_alone(&mut self.open(request).await?, None).await }.await;
            match &result {
                Err(AgentError::Cancelled) => return Err(AgentError::Cancelled),
                Err(error) => self.emit(
                    &name,
                    EventKind::Warning(&format!("the spawned run failed: {error}")),
                ),
                Ok(_) => {}
            }
            finished.children.push(ChildRun {
                agent: name,
                result,
            });
        }
        Ok(finished)
    }

    fn admit(&self, agent: &Agent) -> Result<&dyn Model> {
        let problems = agent.config().problems();
        if !problems.is_empty() {
            let name = &agent.context().session.agent;
            return Err(AgentError::Invalid(format!(
                "agent `{name}` cannot run: {}",
                problems.join("; ")
            )));
        }
        for flaw in self.flaws_of(agent.config()) {
            agent.context().warn(flaw);
        }
        self.0
            .model
            .as_deref()
            .ok_or_else(|| AgentError::Invalid("this host has no model".into()))
    }
}

/// What a resume stores, since the store is only ever added to.
///
/// In a history that `on_resume` has rewritten, an edited message cannot be told from a new one.
fn added_messages(history: &[Message], resumed: &[Message], prompt: &str) -> Vec<Message> {
    match resumed.strip_prefix(history) {
        Some(added) => added.to_vec(),
        None => vec![Message::new(Role::User, prompt)],
    }
}
