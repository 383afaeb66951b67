//! Layer 3: engines and plugins, the calls that are made on them, and the embedder's own modules.

mod builder;
mod call;
mod host_module;
mod plugin;

use std::pin::pin;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use serde::Serialize;
use serde::de::DeserializeOwned;
use tokio::sync::{Mutex, OwnedSemaphorePermit};

#[cfg(feature = "mcp")]
pub(crate) use self::builder::check_identifier;
pub use self::builder::{EngineBuilder, NoPolicy};
pub use self::call::{Arguments, Call};
pub use self::host_module::HostModule;
pub use self::plugin::{Lifetime, Plugin};
use crate::base::{Error, Result, Values, reactor};
use crate::policy::Policy;
use crate::sandbox::{
    Blueprint, CallSettings, Checkpoint, Instance, Run, Script, Suspended, Task, is_calling_host,
};

/// The modules that every script has under its root table.
pub const MODULES: &[&str] = &[
    "json", "path", "fs", "env", "proc", "regex", "hash", "time", "glob", "stdio", "hook", "ext",
    "base64", "http", "kv", "csv", "yaml", "toml", "decimal", "url", "random",
];

/// The annotations of those modules, for the Lua language server.
pub const LUA_ANNOTATIONS: &str = include_str!("airsstack.lua");

/// A Lua state in a sandbox.
///
/// Globals and the `require` cache last from call to call; each call gets a new `arg` and budget.
/// Threads that share an engine take turns.
///
/// A call that is stopped (by a limit, a cancellation, an exit or a dropped future) can leave the
/// state half-changed, so the next call starts from a new one. Only running out of Lua heap keeps
/// it. A [`Plugin`](crate::Plugin) goes back to its loaded state instead.
pub struct Engine {
    blueprint: Arc<Blueprint>,
    /// What a new instance starts from, if not from nothing.
    checkpoint: Option<Checkpoint>,
    /// Empty while a call runs, so that a dropped call takes its instance with it.
    instance: Mutex<Option<Instance>>,
    suspended: Suspended,
    /// Of the instance, as of the end of the last call.
    grown_bytes: AtomicU64,
    _slot: OwnedSemaphorePermit,
}

impl Engine {
    /// Starts a builder, which needs a policy before it can build.
    pub fn builder() -> EngineBuilder<NoPolicy> {
        EngineBuilder::new()
    }

    pub(crate) async fn start(blueprint: Arc<Blueprint>) -> Result<Self> {
        let slot = blueprint.runtime.engine_slot()?;
        let instance = Instance::start(&blueprint, None).await?;
        Ok(Self::resume(blueprint, None, instance, slot))
    }

    pub(crate) fn resume(
        blueprint: Arc<Blueprint>,
        checkpoint: Option<Checkpoint>,
        instance: Instance,
        slot: OwnedSemaphorePermit,
    ) -> Self {
        Self {
            blueprint,
            checkpoint,
            grown_bytes: instance.grown_bytes().into(),
            instance: Mutex::new(Some(instance)),
            suspended: Suspended::new(1),
            _slot: slot,
        }
    }

    /// The policy it was built with.
    pub fn policy(&self) -> &Policy {
        &self.blueprint.policy
    }

    /// Runs a script. Short for [`Call::eval`].
    pub fn eval(&self, script: &Script) -> Run<()> {
        self.run(Call::eval(script))
    }

    /// Runs a script for its result. Short for [`Call::eval_to`].
    pub fn eval_to<T: DeserializeOwned>(&self, script: &Script) -> Run<T> {
        self.run(Call::eval_to(script))
    }

    /// Compiles a script without running it. Short for [`Call::check`].
    pub fn check(&self, script: &Script) -> Run<()> {
        self.run(Call::check(script))
    }

    /// Calls a Lua function. Short for [`Call::function`].
    pub fn call<T: DeserializeOwned>(&self, name: &str, args: impl Arguments) -> Run<T> {
        self.run(Call::function(name, args))
    }

    /// Calls an event's handler. Short for [`Call::event`].
    pub fn dispatch(&self, event: &str, payload: &impl Serialize) -> Run<serde_json::Value> {
        self.run(Call::event(event, payload))
    }

    /// Makes a call, blocking this thread. It may be used inside a tokio program.
    ///
    /// Behind a [`run_async`](Self::run_async) call that only this same thread can poll, it would
    /// wait for ever. It then fails with [`Error::Deadlock`], after two seconds.
    pub fn run<T: DeserializeOwned>(&self, call: Call<T>) -> Run<T> {
        reactor::block_on(self.run_async(call.blocking()))
    }

    /// Makes a call on any executor. A script that computes yields many times a millisecond.
    pub async fn run_async<T: DeserializeOwned>(&self, call: Call<T>) -> Run<T> {
        let blocks_thread = call.settings.blocks_thread;
        let turn = pin!(self.take_turn(call.task, call.settings));
        match self.suspended.watch(turn, blocks_thread).await {
            Ok(run) => run.decode(),
            Err(error) => Run::refused(error, self.policy().limits()),
        }
    }

    async fn take_turn(&self, task: Result<Task>, settings: CallSettings) -> Result<Run<Values>> {
        if is_calling_host(&self.blueprint) {
            return Err(Error::Reentry);
        }
        let task = task?;
        let mut slot = settings
            .wait_for(self.instance.lock(), &self.suspended)
            .await?;
        let mut instance = match slot.take() {
            Some(instance) => instance,
            None if settings.same_budget => {
                return Err(Error::Config(
                    "not run: an earlier call on the same budget was stopped".into(),
                ));
            }
            // Boxed, so that the rare case does not enlarge every call's future.
            None => Box::pin(Instance::start(&self.blueprint, self.checkpoint.as_ref())).await?,
        };
        let run = instance.run(task, settings).await;
        self.grown_bytes
            .store(instance.grown_bytes(), Ordering::Relaxed);
        // What filled a plugin's heap may still be there, and would fail every later call.
        let restart = self.checkpoint.is_some() && matches!(run.result, Err(Error::MemoryLimit(_)));
        *slot = Some(instance).filter(|instance| instance.is_usable() && !restart);
        Ok(run)
    }
}

impl std::fmt::Debug for Engine {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Engine")
            .field("policy", self.policy())
            .finish_non_exhaustive()
    }
}
