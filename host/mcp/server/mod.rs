//! Letting a model run Lua. The service offers the same tools through its own [`Workshop`].

mod description;
mod handler;
mod reference;
mod report;
mod sessions;
mod streams;
mod tape;

use std::io::{self, Read, Write};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use rmcp::ServiceExt;
use rmcp::service::ServerInitializeError;
use serde::de::IgnoredAny;
use serde_json::Value;
use tokio::sync::{Semaphore, oneshot};
use tokio::time::timeout;

pub(crate) use self::handler::{EventTool, Handler, Workshop};
pub(crate) use self::report::Report;
pub(crate) use self::sessions::Sessions;
use self::tape::{Shelf, Tape};
use super::Servers;
use crate::hosting::{self, Code, Tenancy};
use crate::plumbing::reactor;
use crate::{
    Call, CancelToken, Engine, EngineBuilder, Error, Lifetime, Plugin, Policy, Result, Run, Script,
    Streams,
};

/// Each may fill its memory limit. Further calls wait.
const MOST_RUNNING: usize = 16;
/// How long the last recordings have to be saved, and the client to take the last answers.
const WINDING_DOWN: Duration = Duration::from_secs(10);

/// How a [`Server`] is set up, besides its policy.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Settings {
    /// The tools that scripts may be granted. Default: none.
    pub servers: Option<Servers>,
    /// A new session beyond this many ends the one that has been idle longest. Default: 16.
    pub max_sessions: usize,
    /// A session ends after this long without a call. Default: 30 minutes.
    pub session_timeout: Duration,
    /// Output, values and messages are each cut to this. Default: 16 KiB.
    pub max_result_bytes: usize,
    /// Where each run is kept for replay. Default: runs are not recorded.
    pub recording_directory: Option<PathBuf>,
    /// Each `$NAME` of extensions' manifests.
    pub variables: Vec<(String, String)>,
}

impl Default for Settings {
    fn default() -> Self {
        Self {
            servers: None,
            max_sessions: 16,
            session_timeout: Duration::from_secs(30 * 60),
            max_result_bytes: 16 << 10,
            recording_directory: None,
            variables: Vec::new(),
        }
    }
}

/// An MCP server with the tools `run_lua` and `lua_reference`, and one for each event of an extension.
///
/// ```no_run
/// use airsl_wasm::mcp::{Server, Settings};
/// use airsl_wasm::{CancelToken, Engine, Policy};
///
/// let server = Server::new(Engine::builder().policy(Policy::standard()), Settings::default())?;
/// server.serve(std::io::stdin(), std::io::stdout(), &CancelToken::new())?;
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
pub struct Server {
    builder: EngineBuilder,
    policy: Policy,
    settings: Settings,
    sessions: Sessions<Sandbox<Engine>>,
    extensions: Vec<(EventTool, Arc<Sandbox<Plugin>>)>,
    shelf: Option<Shelf>,
    running: Semaphore,
    /// Last, so that it is dropped after the sessions, which then save their recordings.
    alive: Option<oneshot::Sender<()>>,
}

/// An engine or a plugin, with its recording.
struct Sandbox<T> {
    lua: T,
    tape: Option<Arc<Tape>>,
}

impl Server {
    /// Scripts run on engines from `builder`, with 30 seconds and 1 MiB of output unless its policy
    /// sets those limits.
    pub fn new(builder: EngineBuilder, settings: Settings) -> Result<Self> {
        let policy = hosting::with_default_limits(builder.chosen_policy());
        let mut builder = builder.policy(policy.clone()).streams(Streams::Captured);
        if let Some(servers) = &settings.servers {
            builder = servers.attach(builder);
        }
        let directory = settings.recording_directory.as_deref();
        let shelf = directory.map(Shelf::open).transpose()?;
        builder = directory.into_iter().fold(builder, EngineBuilder::protect);
        // A fault of the set-up is for whoever starts the server, and not for the model.
        builder.clone().build()?;
        let (most, idle) = (settings.max_sessions, settings.session_timeout);
        Ok(Self {
            sessions: Sessions::new(most, most, idle),
            extensions: Vec::new(),
            running: Semaphore::new(MOST_RUNNING),
            alive: None,
            builder,
            policy,
            settings,
            shelf,
        })
    }

    /// Loads each extension in `parent` with the policy as its ceiling, and makes tools of the
    /// events that its manifest declares. The result has those that were left out, and why.
    pub fn load_extensions(&mut self, parent: &Path) -> io::Result<Vec<(PathBuf, Error)>> {
        let mut left_out = Vec::new();
        for directory in hosting::extensions_in(parent)? {
            if let Err(error) = self.load_extension(&directory) {
                left_out.push((directory, error));
            }
        }
        Ok(left_out)
    }

    fn load_extension(&mut self, directory: &Path) -> Result<()> {
        let (builder, tape) = self.recorded_builder();
        let variables = self.settings.variables.iter();
        let tenancy = variables.fold(Tenancy::new(builder.any_event()), |tenancy, pair| {
            tenancy.var(&pair.0, &pair.1)
        });
        let code = Code::Extension(directory.into());
        let manifest = tenancy.manifest(&code)?;
        let Some(manifest) = manifest.filter(|manifest| !manifest.events.is_empty()) else {
            let reason = "its manifest has no [events.NAME] table to make a tool of";
            return Err(Error::Config(reason.into()));
        };
        let name = manifest.name();
        if self.extensions.iter().any(|(tool, _)| tool.owner == name) {
            return Err(Error::Config(format!(
                "another extension is named `{name}`"
            )));
        }
        let cancel = CancelToken::new();
        let lua = reactor::block_on(tenancy.load(&code, Lifetime::Stateful, &cancel)).result?;
        let sandbox = Arc::new(Sandbox { lua, tape });
        let tools = EventTool::all_of(name, &manifest).into_iter();
        self.extensions
            .extend(tools.map(|tool| (tool, Arc::clone(&sandbox))));
        Ok(())
    }

    /// Answers a client until `input` ends or `stop` is cancelled, blocking this thread.
    pub fn serve(
        mut self,
        input: impl Read + Send + 'static,
        output: impl Write + Send + 'static,
        stop: &CancelToken,
    ) -> io::Result<()> {
        let (transport, delivered) = streams::bridge(input, output)?;
        let (alive, dropped) = oneshot::channel();
        self.alive = Some(alive);
        let serving = async {
            let running = tokio::select! {
                started = Handler(self).serve(transport) => match started {
                    Ok(running) => running,
                    Err(ServerInitializeError::ConnectionClosed(_)) => return Ok(()),
                    Err(cause) => return Err(io::Error::other(cause)),
                },
                () = stop.cancelled() => return Ok(()),
            };
            let halt = running.cancellation_token();
            let mut ended = std::pin::pin!(running.waiting());
            tokio::select! {
                ended = &mut ended => return Ok(ended.map(drop)?),
                () = stop.cancelled() => halt.cancel(),
            }
            Ok(ended.await.map(drop)?)
        };
        reactor::run_with_tokio(async {
            let served = serving.await;
            // Calls that have been cancelled hold the server until they are recorded.
            let _ = timeout(WINDING_DOWN, futures::future::join(dropped, delivered)).await;
            served
        })?
    }

    fn recorded_builder(&self) -> (EngineBuilder, Option<Arc<Tape>>) {
        let tape = self.shelf.as_ref().map(Shelf::new_tape);
        let recorder = tape.iter().map(|tape| &tape.recorder);
        let builder = recorder.fold(self.builder.clone(), EngineBuilder::record);
        (builder, tape)
    }

    async fn new_engine(&self) -> Result<Sandbox<Engine>, Report> {
        let (builder, tape) = self.recorded_builder();
        let built = builder.build_async().await;
        let lua = built.map_err(|error| Report::refusal(error.report().kind, &error))?;
        Ok(Sandbox { lua, tape })
    }
}

impl<T> Sandbox<T> {
    async fn report<R>(&self, run: &Run<R>) -> Report {
        let mut report = Report::of(run);
        if let Some(tape) = &self.tape {
            report.note_recording(Arc::clone(tape).save().await);
        }
        report
    }
}

impl Workshop for Server {
    fn policy(&self) -> &Policy {
        &self.policy
    }

    fn settings(&self) -> &Settings {
        &self.settings
    }

    async fn run(
        &self,
        script: Script,
        session: Option<String>,
        cancel: &CancelToken,
    ) -> Result<Report, Report> {
        let call = Call::eval_to(&script).with_cancel(cancel);
        let Some(session) = session else {
            let _room = self.running.acquire().await;
            let sandbox = self.new_engine().await?;
            let run = run_and_close(&sandbox.lua, call, Call::close().with_cancel(cancel)).await;
            return Ok(sandbox.report(&run).await);
        };
        let mut turn = self.sessions.take_turn("", &session).await?;
        let _room = self.running.acquire().await;
        let sandbox = match turn.take() {
            Some(sandbox) => sandbox,
            None => self.new_engine().await?,
        };
        let run = sandbox.lua.run_async(call).await;
        let mut report = sandbox.report(&run).await;
        turn.finish(sandbox, &run, &mut report);
        Ok(report)
    }

    async fn event_tools(&self) -> Result<Vec<EventTool>, String> {
        Ok(self
            .extensions
            .iter()
            .map(|(tool, _)| tool.clone())
            .collect())
    }

    async fn dispatch(
        &self,
        tool: &EventTool,
        call: Call<Value>,
        cancel: &CancelToken,
    ) -> Result<Report, Report> {
        let mut extensions = self.extensions.iter();
        let found = extensions.find(|(known, _)| known.owner == tool.owner);
        let (_, sandbox) = found.ok_or_else(|| Report::refusal("not_found", "no such tool"))?;
        let run = sandbox.lua.run_async(call.with_cancel(cancel)).await;
        Ok(sandbox.report(&run).await)
    }
}

/// Runs a script and then its finalizers on one budget, so that a file left open is still written.
pub(crate) async fn run_and_close(
    engine: &Engine,
    script: Call<IgnoredAny>,
    close: Call<()>,
) -> Run<IgnoredAny> {
    let mut run = engine.run_async(script).await;
    if matches!(
        run.result,
        Ok(_) | Err(Error::Runtime(_) | Error::Denied(_))
    ) {
        let mut closed = engine.run_async(close.with_same_budget()).await;
        match closed.result {
            Ok(()) => closed.usage.outcome = run.usage.outcome,
            // The script's own error has already ended the state.
            Err(Error::Config(_)) => return run,
            Err(error) => run.result = Err(error),
        }
        run.usage = closed.usage;
        run.stdout.append(&mut closed.stdout);
        run.stderr.append(&mut closed.stderr);
    }
    run
}

impl std::fmt::Debug for Server {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Server")
            .field("policy", &self.policy)
            .finish_non_exhaustive()
    }
}
