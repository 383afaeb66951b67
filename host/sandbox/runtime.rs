//! What lives as long as the process: the compiled component and the pool of instances.

use std::path::PathBuf;
use std::sync::{Arc, Mutex, OnceLock};

use tokio::sync::{OwnedSemaphorePermit, Semaphore, SemaphorePermit};
use wasmtime::Config;
use wasmtime::component::Component;

use super::pool::{Lease, Occupant, Pool, PoolSize};
use super::transport::Transport;
use super::{GuestPre, Host, Memory, Suspended, code_cache, codegen, linker};
use crate::base::{Error, Result, address_space, lock};

/// Room for Lua's 200 nested C calls, with a pattern match or a regex compilation on top.
const WASM_STACK_BYTES: usize = 1 << 20;
/// What is left over is for host functions.
const FIBER_STACK_BYTES: usize = 4 << 20;
/// Where addresses are scarce, a memory gets this much room to grow before it has to move.
const GROWTH_BYTES: u64 = 16 << 20;

/// The compiled interpreter, and room for its instances. Cheap to clone.
///
/// Engines use [`Runtime::shared`] unless they are given another.
#[derive(Clone)]
pub struct Runtime(Arc<Shared>);

struct Shared {
    pool: Option<Pool>,
    /// For instances outside the pool. Beside a pool, it is made when one first needs it.
    unpooled: OnceLock<GuestPre<Host>>,
    code_cache_state: String,
    settings: RuntimeBuilder,
    engine_slots: Arc<Semaphore>,
    call_slots: Semaphore,
    suspended_calls: Suspended,
    /// A fresh instance's memory, which saved images are stored as differences from.
    pristine: OnceLock<Arc<Memory>>,
}

/// Settings for a [`Runtime`].
#[derive(Clone, Debug)]
#[must_use]
pub struct RuntimeBuilder {
    max_engines: u32,
    max_isolated_calls: u32,
    pooling: bool,
    canonical_nans: bool,
    /// Whether instances share the pages that they have not changed.
    shares_memory: bool,
    cache_directories: Vec<PathBuf>,
    transport: Transport,
}

impl Runtime {
    /// Starts from the default settings.
    pub fn builder() -> RuntimeBuilder {
        RuntimeBuilder {
            max_engines: 2048,
            max_isolated_calls: 256,
            pooling: true,
            canonical_nans: false,
            shares_memory: true,
            cache_directories: code_cache::usual_directories().collect(),
            transport: Transport::from_environment(),
        }
    }

    /// The process's default runtime, built on first use.
    ///
    /// With nothing in the code cache that takes seconds, so a service should call it at start-up.
    pub fn shared() -> Result<Self> {
        static SHARED: OnceLock<Runtime> = OnceLock::new();
        static BUILDING: Mutex<()> = Mutex::new(());
        if let Some(runtime) = SHARED.get() {
            return Ok(runtime.clone());
        }
        let _alone = lock(&BUILDING);
        let runtime = SHARED
            .get()
            .cloned()
            .map_or_else(|| Self::builder().build(), Ok)?;
        Ok(SHARED.get_or_init(|| runtime).clone())
    }

    /// A runtime whose guest is `component`, which need not be Lua.
    ///
    /// For this project's tests and fuzz targets. It is no part of the API: the guest's WIT is internal.
    #[doc(hidden)]
    pub fn for_component(component: &[u8]) -> Result<Self> {
        let builder = Self::builder();
        let guest = wasmtime::Engine::new(&builder.config())
            .and_then(|engine| link(&Component::new(&engine, component)?));
        Ok(builder.finish(None, guest.map_err(failed)?.into(), String::new()))
    }

    /// Has `listener` called whenever the process is about to spend seconds compiling the interpreter.
    ///
    /// It is given what [`code_cache_state`](Self::code_cache_state) will say. Only the first listener counts.
    pub fn on_compile(listener: fn(&str)) {
        code_cache::LISTENER.get_or_init(|| listener);
    }

    /// Where the interpreter's native code is kept, or why it is not, in words for a person.
    pub fn code_cache_state(&self) -> &str {
        &self.0.code_cache_state
    }

    /// What to make an instance from, and the lease that has to outlive it.
    pub(super) fn place(&self, occupant: Occupant) -> wasmtime::Result<(&GuestPre<Host>, Lease)> {
        let Shared {
            pool,
            unpooled,
            settings,
            ..
        } = &*self.0;
        if let Some(pool) = pool {
            if let Some(lease) = pool.lease(occupant) {
                return Ok((&pool.guest, lease));
            }
            if unpooled.get().is_none() {
                let guest = link(&settings.load_beside(pool)?)?;
                unpooled.get_or_init(|| guest);
            }
        }
        Ok((unpooled.wait(), Lease::outside()))
    }

    pub(crate) fn cache_directories(&self) -> &[PathBuf] {
        &self.0.settings.cache_directories
    }

    pub(super) fn transport(&self) -> &Transport {
        &self.0.settings.transport
    }

    pub(crate) fn has_canonical_nans(&self) -> bool {
        self.0.settings.canonical_nans
    }

    pub(super) fn pristine(&self) -> &OnceLock<Arc<Memory>> {
        &self.0.pristine
    }

    pub(crate) fn engine_slot(&self) -> Result<OwnedSemaphorePermit> {
        let slot = Arc::clone(&self.0.engine_slots).try_acquire_owned();
        slot.map_err(|_| Error::Busy(self.0.settings.max_engines as usize))
    }

    /// The async calls that hold a [`call_slot`](Self::call_slot) or wait for one.
    pub(crate) fn suspended_calls(&self) -> &Suspended {
        &self.0.suspended_calls
    }

    pub(crate) async fn call_slot(&self) -> SemaphorePermit<'_> {
        self.0
            .call_slots
            .acquire()
            .await
            .expect("the semaphore is never closed")
    }
}

impl std::fmt::Debug for Runtime {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_tuple("Runtime").field(&self.0.settings).finish()
    }
}

impl RuntimeBuilder {
    /// How many engines and stateful plugins can be alive at once. Default: 2,048.
    ///
    /// One more is [`Error::Busy`].
    pub fn max_engines(self, max_engines: u32) -> Self {
        Self {
            max_engines,
            ..self
        }
    }

    /// How many isolated calls can be under way at once. Default: 256. One more waits its turn.
    pub fn max_isolated_calls(self, max_isolated_calls: u32) -> Self {
        Self {
            max_isolated_calls: max_isolated_calls.max(1),
            ..self
        }
    }

    /// Whether engines and isolated calls come from a pool, for up to 64 of each at once. Default: yes.
    ///
    /// The pool makes a new instance several times cheaper. It reserves 4 GiB of address space, not
    /// memory, for each slot. Where that cannot be had, the runtime does without it.
    pub fn pooling(self, pooling: bool) -> Self {
        Self { pooling, ..self }
    }

    /// Whether every NaN has the same bits on every processor. Default: no, as it slows arithmetic.
    pub fn canonical_nans(self, canonical_nans: bool) -> Self {
        Self {
            canonical_nans,
            ..self
        }
    }

    /// Where compiled code is kept, if anywhere. Default: `airsl-wasm` in the user's cache directory,
    /// or failing that a private directory in `/tmp`.
    pub fn cache_directory(self, cache_directory: Option<PathBuf>) -> Self {
        Self {
            cache_directories: cache_directory.into_iter().collect(),
            ..self
        }
    }

    /// The URL of a proxy for scripts' requests. Default: `$AIRSL_HTTP_PROXY`, if that is set.
    ///
    /// The proxy looks names up for itself, so it has the last word on which address is reached.
    pub fn http_proxy(mut self, url: Option<String>) -> Self {
        self.transport.proxy = url;
        self
    }

    /// A PEM file of authorities that scripts' requests trust besides the system's.
    /// Default: `$AIRSL_CA_FILE`, if that is set.
    pub fn certificate_authorities(mut self, file: Option<PathBuf>) -> Self {
        self.transport.authorities = file;
        self
    }

    /// Compiles the interpreter, or loads it from the cache.
    pub fn build(mut self) -> Result<Runtime> {
        self.shares_memory = code_cache::may_write_memory_image() || self.is_cached();
        if self.pooling && !address_space::is_scarce() {
            let size = PoolSize::up_to(self.max_engines, self.max_isolated_calls);
            let mut config = self.config();
            config.allocation_strategy(size.allocator());
            // Any fault but the pool's own comes up again below.
            if let Ok((guest, state)) = self.load(&config) {
                return Ok(self.finish(Some(Pool::new(guest, size)), OnceLock::new(), state));
            }
        }
        let (guest, state) = self.load(&self.config()).map_err(failed)?;
        Ok(self.finish(None, guest.into(), state))
    }

    fn is_cached(&self) -> bool {
        // Loading compiles for the first directory that it can use, whatever the later ones hold.
        let first = self.cache_directories.get(..1).unwrap_or_default();
        wasmtime::Engine::new(&self.config())
            .is_ok_and(|engine| code_cache::find(&engine, first).is_some())
    }

    fn load(&self, config: &Config) -> wasmtime::Result<(GuestPre<Host>, String)> {
        #[cfg(feature = "precompiled")]
        if let Some(component) = self.carried_code(config) {
            return Ok((link(&component)?, "carried in the binary".into()));
        }
        let engine = wasmtime::Engine::new(config)?;
        let (component, state) = code_cache::load(&engine, &self.cache_directories)?;
        Ok((link(&component)?, state))
    }

    /// The pool's component, for instances outside it.
    fn load_beside(&self, pool: &Pool) -> wasmtime::Result<Component> {
        #[cfg(feature = "precompiled")]
        if let Some(component) = self.carried_code(&self.config()) {
            return Ok(component);
        }
        let engine = wasmtime::Engine::new(&self.config())?;
        let loaded = pool.guest.instance_pre().component();
        code_cache::load_again(&engine, &self.cache_directories, loaded)
    }

    #[cfg(feature = "precompiled")]
    fn carried_code(&self, config: &Config) -> Option<Component> {
        // wasmtime checks every other setting against the code.
        let fits = !self.canonical_nans && code_cache::may_write_memory_image();
        fits.then(|| super::carried_code::load(config))?
    }

    fn finish(
        self,
        pool: Option<Pool>,
        unpooled: OnceLock<GuestPre<Host>>,
        code_cache_state: String,
    ) -> Runtime {
        Runtime(Arc::new(Shared {
            pool,
            unpooled,
            code_cache_state,
            engine_slots: Arc::new(Semaphore::new(self.max_engines as usize)),
            call_slots: Semaphore::new(self.max_isolated_calls as usize),
            suspended_calls: Suspended::new(self.max_isolated_calls as usize),
            settings: self,
            pristine: OnceLock::new(),
        }))
    }

    fn config(&self) -> Config {
        let mut config = codegen::config();
        config
            .cranelift_nan_canonicalization(self.canonical_nans)
            .memory_init_cow(self.shares_memory)
            .max_wasm_stack(WASM_STACK_BYTES)
            .async_stack_size(FIBER_STACK_BYTES)
            // Not for dumping: it is how the host reaches a trapped guest's post-mortem export.
            .coredump_on_trap(true);
        if address_space::is_scarce() {
            // With no guard region to fault in, the code checks every address itself.
            config
                .memory_reservation(0)
                .memory_guard_size(64 << 10)
                .memory_reservation_for_growth(GROWTH_BYTES)
                // The C library reserves 64 MiB of addresses for each thread.
                .parallel_compilation(false);
        }
        config
    }
}

fn link(component: &Component) -> wasmtime::Result<GuestPre<Host>> {
    GuestPre::new(linker(component.engine())?.instantiate_pre(component)?)
}

fn failed(error: wasmtime::Error) -> Error {
    Error::Sandbox(format!("{error:#}"))
}
