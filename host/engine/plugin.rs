//! A script that is loaded once and called many times.

use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Mutex};

use futures::FutureExt;
use serde::Serialize;
use serde::de::DeserializeOwned;
use tokio::sync::SemaphorePermit;

use super::{Arguments, Call, Engine, EngineBuilder};
use crate::base::{Error, Result, Values, lock, reactor};
use crate::policy::Policy;
use crate::sandbox::{
    Blueprint, CallSettings, Checkpoint, Instance, Occupant, Pristine, Run, Script, Task,
    is_calling_any_host, is_calling_host,
};

/// About what a live instance has resident before its memory grows.
const INSTANCE_BYTES: u64 = 512 << 10;

/// What a [`Plugin`] remembers between calls.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Lifetime {
    /// One Lua state serves the calls in turn. After a breach it goes back to its loaded state.
    #[default]
    Stateful,
    /// Every call gets its own copy of the loaded state, and fresh randomness. Calls run in parallel.
    Isolated,
}

/// A loaded script whose functions and event handlers can be called, each with its own budget.
///
/// The script runs once. If it returns a table, that table's functions can be called by name.
///
/// ```
/// use airsl_wasm::{Engine, Lifetime, Plugin, Policy, Script};
///
/// let script = Script::from_source("local n = 0; return { next = function() n = n + 1; return n end }");
/// let builder = Engine::builder().policy(Policy::pure());
/// let plugin = Plugin::load(builder, &script, Lifetime::Isolated).result?;
/// assert_eq!(plugin.call::<i64>("next", ()).result?, 1);
/// assert_eq!(plugin.call::<i64>("next", ()).result?, 1);
/// # Ok::<(), airsl_wasm::Error>(())
/// ```
pub struct Plugin {
    blueprint: Arc<Blueprint>,
    lifetime: Lifetime,
    /// Each call holds the version it began with, so a reload drops none.
    current: Mutex<(u64, Arc<Version>)>,
    /// Numbers the versions in the order that they were asked for.
    reloads: AtomicU64,
}

enum Version {
    Stateful(Box<Engine>),
    Isolated(Checkpoint),
}

impl Plugin {
    /// Runs `script` under a full budget, and keeps the state it leaves.
    pub fn load(builder: EngineBuilder, script: &Script, lifetime: Lifetime) -> Run<Self> {
        reactor::block_on(Self::load_async(
            builder,
            Call::load(script).blocking(),
            lifetime,
        ))
    }

    /// [`load`](Self::load) as a future, with any call as the one that sets the state up.
    pub async fn load_async<T>(
        builder: EngineBuilder,
        entry: Call<T>,
        lifetime: Lifetime,
    ) -> Run<Self> {
        let limits = builder.limits();
        let blueprint = match builder.finish() {
            Ok(blueprint) => blueprint,
            Err(error) => return Run::refused(error, limits),
        };
        let version = Version::load(&blueprint, entry, lifetime).await;
        version.and_then(|version| {
            Ok(Self {
                blueprint,
                lifetime,
                current: Mutex::new((0, version)),
                reloads: AtomicU64::new(0),
            })
        })
    }

    /// Loads a new version and switches to it. If that fails, the old one keeps serving.
    ///
    /// Calls that are under way finish on the version they began with. Of two reloads that
    /// overlap, the one that began later stays.
    pub fn reload(&self, script: &Script) -> Run<()> {
        reactor::block_on(self.reload_async(Call::load(script).blocking()))
    }

    /// [`reload`](Self::reload) as a future, with any call as the one that sets the state up.
    pub async fn reload_async<T>(&self, entry: Call<T>) -> Run<()> {
        let number = self.reloads.fetch_add(1, Ordering::Relaxed) + 1;
        Version::load(&self.blueprint, entry, self.lifetime)
            .await
            .and_then(|version| {
                // Taking the spare instance apart is slow, so it outlives the lock.
                let mut spare = (number, version);
                let mut current = lock(&self.current);
                if current.0 < number {
                    std::mem::swap(&mut *current, &mut spare);
                }
                Ok(())
            })
    }

    /// The policy it was loaded with.
    pub fn policy(&self) -> &Policy {
        &self.blueprint.policy
    }

    /// About how many bytes of memory it holds between calls.
    pub fn footprint(&self) -> u64 {
        match &*lock(&self.current).1 {
            Version::Isolated(checkpoint) => checkpoint.bytes(),
            Version::Stateful(engine) => {
                let saved = engine.checkpoint.as_ref().map_or(0, Checkpoint::bytes);
                saved + INSTANCE_BYTES + engine.grown_bytes.load(Ordering::Relaxed)
            }
        }
    }

    /// Calls a Lua function. Short for [`Call::function`].
    pub fn call<T: DeserializeOwned>(&self, name: &str, args: impl Arguments) -> Run<T> {
        self.run(Call::function(name, args))
    }

    /// Calls an event's handler. Short for [`Call::event`].
    pub fn dispatch(&self, event: &str, payload: &impl Serialize) -> Run<serde_json::Value> {
        self.run(Call::event(event, payload))
    }

    /// Makes a call, blocking this thread, as [`Engine::run`] does.
    pub fn run<T: DeserializeOwned>(&self, call: Call<T>) -> Run<T> {
        reactor::block_on(self.run_async(call.blocking()))
    }

    /// Makes a call on any executor. An isolated call waits if the runtime's pool is full.
    pub async fn run_async<T: DeserializeOwned>(&self, call: Call<T>) -> Run<T> {
        let version = Arc::clone(&lock(&self.current).1);
        match &*version {
            Version::Stateful(engine) => engine.run_async(call).await,
            Version::Isolated(checkpoint) => {
                let blocks_thread = call.settings.blocks_thread;
                // Boxed, so that starting an instance does not enlarge a stateful call's future.
                let mut run = Box::pin(self.run_isolated(checkpoint, call.task, call.settings));
                let others = self.blueprint.runtime.suspended_calls();
                match others.watch(run.as_mut(), blocks_thread).await {
                    Ok(run) => run.decode(),
                    Err(error) => Run::refused(error, self.policy().limits()),
                }
            }
        }
    }

    async fn run_isolated(
        &self,
        checkpoint: &Checkpoint,
        task: Result<Task>,
        settings: CallSettings,
    ) -> Result<Run<Values>> {
        // Each level of such a recursion would get a new budget.
        if is_calling_host(&self.blueprint) {
            return Err(Error::Reentry);
        }
        let task = task?;
        let _slot = call_slot(&self.blueprint, &settings).await?;
        let (occupant, journal) = (Occupant::IsolatedCall, settings.journal.as_ref());
        let mut instance =
            Instance::start_as(occupant, journal, &self.blueprint, Some(checkpoint)).await?;
        Ok(instance.run(task, settings).await)
    }
}

async fn call_slot<'a>(
    blueprint: &'a Blueprint,
    settings: &CallSettings,
) -> Result<SemaphorePermit<'a>> {
    let runtime = &blueprint.runtime;
    let slot = settings.wait_for(runtime.call_slot(), runtime.suspended_calls());
    if !is_calling_any_host() {
        return slot.await;
    }
    // Every slot may be held by a call that is waiting like this one.
    let full = "the pool of isolated calls is full, and a host function cannot wait for it; \
                raise RuntimeBuilder::max_isolated_calls";
    tokio::task::unconstrained(slot)
        .now_or_never()
        .unwrap_or_else(|| Err(Error::Sandbox(full.into())))
}

impl Version {
    async fn load<T>(
        blueprint: &Arc<Blueprint>,
        entry: Call<T>,
        lifetime: Lifetime,
    ) -> Run<Arc<Self>> {
        let loaded = async {
            let task = entry.task?;
            let (occupant, engine_slot, _call_slot) = match lifetime {
                Lifetime::Stateful => (
                    Occupant::StatefulPlugin,
                    Some(blueprint.runtime.engine_slot()?),
                    None,
                ),
                // An isolated plugin has no slot of its own to be loaded in.
                Lifetime::Isolated => (
                    Occupant::IsolatedCall,
                    None,
                    Some(call_slot(blueprint, &entry.settings).await?),
                ),
            };
            let pristine = Pristine::of(blueprint).await?;
            let mut instance = Instance::start_as(occupant, None, blueprint, None).await?;
            let run = instance.run(task, entry.settings).await;
            let Run {
                result,
                usage,
                stdout,
                stderr,
                ..
            } = run;
            let saved = match result {
                Ok(_) => instance.save(&pristine).await,
                Err(error) => Err(error),
            };
            Ok(Run {
                result: saved,
                values: Values::NONE,
                usage,
                stdout,
                stderr,
            }
            .and_then(|checkpoint| {
                Ok(Arc::new(match engine_slot {
                    Some(slot) => Self::Stateful(Box::new(Engine::resume(
                        Arc::clone(blueprint),
                        Some(checkpoint),
                        instance,
                        slot,
                    ))),
                    None => Self::Isolated(checkpoint),
                }))
            }))
        };
        loaded
            .await
            .unwrap_or_else(|error| Run::refused(error, blueprint.policy.limits()))
    }
}

impl std::fmt::Debug for Plugin {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Plugin")
            .field("lifetime", &self.lifetime)
            .finish_non_exhaustive()
    }
}
