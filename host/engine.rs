//! One Lua state, shared safely.

use std::sync::Arc;

use serde::Serialize;
use serde::de::DeserializeOwned;
use tokio::sync::{Mutex, OwnedSemaphorePermit};

use crate::builder::Blueprint;
use crate::call::CallSettings;
use crate::host_module::is_calling_host;
use crate::sandbox::{Answer, Checkpoint, Instance, Task};
use crate::{
    Arguments, Call, EngineBuilder, Error, NoPolicy, Policy, Result, Run, Script, reactor,
};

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
            instance: Mutex::new(Some(instance)),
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
    /// Do not use it on a thread that also drives [`run_async`](Self::run_async) calls to the same
    /// engine: it would wait for a call that cannot go on.
    pub fn run<T: DeserializeOwned>(&self, call: Call<T>) -> Run<T> {
        reactor::block_on(self.run_async(call))
    }

    /// Makes a call on any executor. A script that computes yields many times a millisecond.
    pub async fn run_async<T: DeserializeOwned>(&self, call: Call<T>) -> Run<T> {
        match self.take_turn(call.task, call.settings).await {
            Ok(run) => run.decode(),
            Err(error) => Run::refused(error, self.policy().limits()),
        }
    }

    async fn take_turn(&self, task: Result<Task>, settings: CallSettings) -> Result<Run<Answer>> {
        if is_calling_host(&self.blueprint) {
            return Err(Error::Reentry);
        }
        let task = task?;
        let mut slot = settings.unless_cancelled(self.instance.lock()).await?;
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
