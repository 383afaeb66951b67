//! A workspace of agents, and what the embedder supplies to them.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};
use std::time::SystemTime;

use super::run::SKILL_TOOL;
use super::tools::{
    self, FileEdit, FileList, FileRead, FileWrite, KnowledgeSearch, NoteWrite, Shell, Todo,
    WebFetch, WebSearch,
};
use super::webhook::Webhook;
use super::workspace::Workspace;
use super::{
    Agent, AgentConfig, AgentError, ContextMethod, ConversationStore, Event, EventKind, Model,
    Result, RunContext, RunRequest, Session, SqliteConversations, Tool, ToolSpec, endpoint, lock,
    methods,
};
use crate::kv::Store;
use crate::{CancelToken, Engine, EngineBuilder, HostResult, Policy, Streams};

type Observer = dyn Fn(Event<'_>) + Send + Sync;

/// Lists, checks and runs the agents of one workspace. Cheap to clone.
#[derive(Clone)]
pub struct AgentHost(pub(super) Arc<Settings>);

pub(super) struct Settings {
    pub workspace: Workspace,
    pub policy: Policy,
    pub model: Option<Box<dyn Model>>,
    pub tools: BTreeMap<String, (ToolSpec, Box<dyn Tool>)>,
    /// Those of `tools` that a custom tool of the same name hides from `ctx` too.
    yielding: BTreeSet<String>,
    pub methods: BTreeMap<String, Box<dyn ContextMethod>>,
    pub max_iterations: u64,
    pub webhook: Option<Webhook>,
    /// The default stores are opened on first use, so that reading a workspace writes nothing.
    pub state: Mutex<Option<Arc<dyn Store>>>,
    conversations: Mutex<Option<Arc<dyn ConversationStore>>>,
    observer: Box<Observer>,
    clock: Box<dyn Fn() -> SystemTime + Send + Sync>,
    engines: Box<dyn Fn(EngineBuilder) -> EngineBuilder + Send + Sync>,
}

/// Sets up an [`AgentHost`].
#[must_use]
pub struct AgentHostBuilder(Settings);

/// One line of a listing.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct AgentSummary {
    /// The name to run it under, which is its folder's.
    pub name: String,
    /// What it says it is for.
    pub description: String,
}

impl AgentHostBuilder {
    /// Sets the model. Without one, agents can be inspected but not run.
    pub fn model(mut self, model: impl Model + 'static) -> Self {
        self.0.model = Some(Box::new(model));
        self
    }

    /// Adds a built-in tool, replacing any of the same name.
    pub fn tool(mut self, tool: impl Tool + 'static) -> Self {
        let spec = tool.spec();
        self.0.yielding.remove(&spec.name);
        self.0
            .tools
            .insert(spec.name.clone(), (spec, Box::new(tool)));
        self
    }

    /// Adds the tools that ship with the product, which all obey the policy.
    ///
    /// `file_read`, `file_write`, `file_list` and `todo` replace any of their names. `file_edit`,
    /// `shell`, `web_fetch`, `knowledge_search` and `note_write` give way to one that is there.
    pub fn standard_tools(mut self) -> Self {
        let yielding: [Box<dyn Tool>; 5] = [
            Box::new(FileEdit),
            Box::new(Shell),
            Box::new(WebFetch),
            Box::new(KnowledgeSearch),
            Box::new(NoteWrite),
        ];
        for tool in yielding {
            let spec = tool.spec();
            if !self.0.tools.contains_key(&spec.name) {
                self.0.yielding.insert(spec.name.clone());
                self.0.tools.insert(spec.name.clone(), (spec, tool));
            }
        }
        self.tool(FileRead)
            .tool(FileWrite)
            .tool(FileList)
            .tool(Todo)
    }

    /// Adds `web_search`, which asks a server that answers as SearXNG does. The policy must grant its host.
    pub fn web_search(self, url: &str) -> Result<Self> {
        let mut builder = self.tool(WebSearch(endpoint::parse("search", url)?));
        builder.0.yielding.insert("web_search".into());
        Ok(builder)
    }

    /// Also posts each notification to `url`, as JSON. It needs no grant, and no agent sees the URL.
    pub fn webhook(mut self, url: &str) -> Result<Self> {
        self.0.webhook = Some(Webhook::new(url)?);
        Ok(self)
    }

    /// Adds `ctx:name(...)`. Of the product's own methods, it can replace only `filter_transcript`,
    /// `load_diary_today` and `curate_web_cache`.
    pub fn method(mut self, name: impl Into<String>, method: impl ContextMethod + 'static) -> Self {
        self.0.methods.insert(name.into(), Box::new(method));
        self
    }

    /// Caps the `max_iterations` that an agent can ask for. Default: 500.
    pub fn max_iterations(mut self, ceiling: u64) -> Self {
        self.0.max_iterations = ceiling;
        self
    }

    /// Keeps `ctx:get` and `ctx:set` here. Default: `.agent-data/state.sqlite` in the workspace.
    pub fn state_store(mut self, store: Arc<dyn Store>) -> Self {
        self.0.state = Mutex::new(Some(store));
        self
    }

    /// Keeps conversations here. Default: `.agent-data/conversations.sqlite` in the workspace.
    pub fn conversations(mut self, store: Arc<dyn ConversationStore>) -> Self {
        self.0.conversations = Mutex::new(Some(store));
        self
    }

    /// Tells `observer` of each turn, notification and warning. Default: they are dropped.
    pub fn observer(mut self, observer: impl Fn(Event<'_>) + Send + Sync + 'static) -> Self {
        self.0.observer = Box::new(observer);
        self
    }

    /// Sets the clock of the scheduler, of stored messages and of `elapsed_seconds`.
    pub fn clock(mut self, clock: impl Fn() -> SystemTime + Send + Sync + 'static) -> Self {
        self.0.clock = Box::new(clock);
        self
    }

    /// Adjusts each engine before it is built: to set a runtime, an audit sink or a fuel account.
    pub fn engines(
        mut self,
        adjust: impl Fn(EngineBuilder) -> EngineBuilder + Send + Sync + 'static,
    ) -> Self {
        self.0.engines = Box::new(adjust);
        self
    }

    /// Makes the host. The workspace must exist.
    pub fn build(self) -> Result<AgentHost> {
        let workspace = Workspace::open(&self.0.workspace.root)?;
        let grants = self.0.policy.grants().clone().allow_read(&workspace.root);
        let policy = self.0.policy.clone().with_grants(grants);
        Ok(AgentHost(Arc::new(Settings {
            workspace,
            policy,
            ..self.0
        })))
    }
}

impl AgentHost {
    /// Starts a builder. Agents may read `workspace`, and reach what `policy` grants.
    ///
    /// The policy's limits apply to each hook and tool call. Its language surface is not used.
    pub fn builder(workspace: impl AsRef<Path>, policy: Policy) -> AgentHostBuilder {
        AgentHostBuilder(Settings {
            workspace: Workspace {
                root: workspace.as_ref().into(),
            },
            policy,
            model: None,
            tools: BTreeMap::new(),
            yielding: BTreeSet::new(),
            methods: methods::standard(),
            webhook: None,
            max_iterations: 500,
            state: Mutex::default(),
            conversations: Mutex::default(),
            observer: Box::new(|_| ()),
            clock: Box::new(SystemTime::now),
            engines: Box::new(|builder| builder),
        })
    }

    /// The workspace, with no symlink in it.
    pub fn workspace(&self) -> &Path {
        &self.0.workspace.root
    }

    /// The name of every agent, broken ones included, sorted. No Lua runs.
    pub fn names(&self) -> Vec<String> {
        self.0.workspace.agents().into_keys().collect()
    }

    /// The agents that load, sorted by name. Each of the others is a [warning](EventKind::Warning).
    pub async fn list(&self) -> Vec<AgentSummary> {
        let mut listed = Vec::new();
        for (name, file) in self.0.workspace.agents() {
            let run = self.context(RunRequest::new(&name).session, CancelToken::new());
            match Agent::open_file(run, &file).await {
                Ok(agent) => listed.push(AgentSummary {
                    name,
                    description: agent.config().description.clone(),
                }),
                Err(error) => self.emit(&name, EventKind::Warning(&error.to_string())),
            }
        }
        listed
    }

    /// Reads an agent's settings, and discards its Lua state.
    pub async fn config(&self, name: &str) -> Result<AgentConfig> {
        Ok(self.open(RunRequest::new(name)).await?.config().clone())
    }

    /// Everything that would keep an agent from running here, and each tool or skill that it would lack.
    pub async fn problems(&self, name: &str) -> Vec<String> {
        let mut agent = match self.open(RunRequest::new(name)).await {
            Ok(agent) => agent,
            Err(error) => return vec![error.to_string()],
        };
        let config = agent.config();
        let mut problems = [config.problems(), self.flaws_of(config)].concat();
        // Such a tool hides ours, and may keep its skills anywhere.
        if config.custom_tool(SKILL_TOOL).is_some()
            || (config.tools.iter().any(|tool| tool == SKILL_TOOL)
                && self.built_in(SKILL_TOOL).is_some())
        {
            return problems;
        }
        for skill in BTreeSet::from_iter(config.skills.clone()) {
            let unreadable = |cause: &str| {
                let cause = cause.strip_prefix("load_skill: ").unwrap_or(cause);
                format!("skill `{skill}` cannot be read: {cause}")
            };
            match agent.load_skill(&skill).await {
                Ok(Ok(_)) => {}
                Ok(Err(cause)) => problems.push(unreadable(&cause)),
                Err(breach) => {
                    problems.push(unreadable(&breach.to_string()));
                    break;
                }
            }
        }
        problems
    }

    /// Loads an agent, for calling its hooks and tools one at a time. No conversation is stored.
    pub async fn open(&self, request: RunRequest) -> Result<Agent> {
        Agent::open(self, request.session, request.cancel).await
    }

    /// Writes [`TYPE_STUBS`](super::TYPE_STUBS) to `agents/.types/ghost.lua`, and gives that path.
    ///
    /// The two modules get a file each beside it, through which `require` finds their types.
    pub fn install_types(&self) -> Result<PathBuf> {
        self.0.workspace.install_types()
    }

    /// The conversation store.
    pub fn conversations(&self) -> Result<Arc<dyn ConversationStore>> {
        let mut slot = lock(&self.0.conversations);
        if let Some(store) = &*slot {
            return Ok(Arc::clone(store));
        }
        let file = self
            .0
            .workspace
            .data_file("conversations.sqlite")
            .map_err(|cause| AgentError::Store(cause.into()))?;
        Ok(Arc::clone(
            slot.insert(Arc::new(SqliteConversations::open(file)?)),
        ))
    }

    /// Each conversation that has an interface, once.
    pub(super) async fn active_sessions(&self) -> HostResult<BTreeSet<String>> {
        let attached = self.conversations()?.interface_sessions().await?;
        Ok(attached
            .into_iter()
            .map(|attached| attached.session_id)
            .collect())
    }

    /// A built-in tool, by its name or by an older one.
    pub(super) fn built_in(&self, name: &str) -> Option<&(ToolSpec, Box<dyn Tool>)> {
        let known = &self.0.tools;
        known.get(name).or_else(|| known.get(tools::renamed(name)?))
    }

    /// Whether `ctx` reaches the built-in tool of this name even past a custom one.
    pub(super) fn outranks_custom_tool(&self, name: &str) -> bool {
        self.0.tools.contains_key(name) && !self.0.yielding.contains(name)
    }

    pub(super) fn flaws_of(&self, config: &AgentConfig) -> Vec<String> {
        config.flaws(|name| {
            self.built_in(name).is_some() || (name == SKILL_TOOL && !config.skills.is_empty())
        })
    }

    pub(super) fn context(&self, session: Session, cancel: CancelToken) -> RunContext {
        RunContext {
            host: self.clone(),
            session: Arc::new(session),
            cancel,
            ledger: Arc::default(),
        }
    }

    pub(super) fn engine(&self, policy: Policy) -> EngineBuilder {
        let state_files = lock(&self.0.state)
            .as_ref()
            .map(|store| store.files())
            .unwrap_or_default();
        let builder = (self.0.engines)(Engine::builder().policy(policy));
        state_files
            .iter()
            .fold(builder, |builder, file| builder.protect(file))
            .root_table("airsstack")
            .streams(Streams::Captured)
            .protect(self.0.workspace.data())
    }

    pub(super) fn now(&self) -> SystemTime {
        (self.0.clock)()
    }

    pub(super) fn emit(&self, agent: &str, kind: EventKind<'_>) {
        (self.0.observer)(Event { agent, kind });
    }
}

impl std::fmt::Debug for AgentHost {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("AgentHost")
            .field("workspace", &self.workspace())
            .finish_non_exhaustive()
    }
}

impl std::fmt::Debug for AgentHostBuilder {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("AgentHostBuilder").finish_non_exhaustive()
    }
}
