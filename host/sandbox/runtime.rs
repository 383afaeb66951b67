//! What lives as long as the process: the compiled component and the pool of instances.

use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, OnceLock};

use tokio::sync::{OwnedSemaphorePermit, Semaphore, SemaphorePermit};
use wasmtime::component::Component;
use wasmtime::{Config, Enabled, PoolingAllocationConfig};

use super::transport::Transport;
use super::{GuestPre, Host, Image, Suspended, code_cache, linker};
use crate::base::{Error, Result, lock};

/// Room for Lua's 200 nested C calls, with a pattern match or a regex compilation on top.
const WASM_STACK_BYTES: usize = 1 << 20;
/// What is left over is for host functions.
const FIBER_STACK_BYTES: usize = 4 << 20;
/// A component is its main module and two small ones that wire up its imports.
const CORE_INSTANCES: u32 = 3;
const TABLES: u32 = 2;

/// The compiled interpreter, and room for its instances. Cheap to clone.
///
/// Engines use [`Runtime::shared`] unless they are given another.
#[derive(Clone)]
pub struct Runtime(Arc<Shared>);

struct Shared {
    guest: GuestPre<Host>,
    settings: RuntimeBuilder,
    engine_slots: Arc<Semaphore>,
    call_slots: Semaphore,
    suspended_calls: Suspended,
    /// A fresh instance's memory, which saved images are stored as differences from.
    pristine: OnceLock<Arc<Image>>,
}

/// Settings for a [`Runtime`].
#[derive(Clone, Debug)]
#[must_use]
pub struct RuntimeBuilder {
    max_engines: u32,
    max_isolated_calls: u32,
    pooling: bool,
    canonical_nans: bool,
    cache_directory: Option<PathBuf>,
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
            cache_directory: code_cache::usual_directories().next(),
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
        Self::builder()
            .pooling(false)
            .build_with(|engine| Component::new(engine, component))
    }

    pub(super) fn guest(&self) -> &GuestPre<Host> {
        &self.0.guest
    }

    pub(crate) fn cache_directory(&self) -> Option<&Path> {
        self.0.settings.cache_directory.as_deref()
    }

    pub(super) fn transport(&self) -> &Transport {
        &self.0.settings.transport
    }

    pub(crate) fn has_canonical_nans(&self) -> bool {
        self.0.settings.canonical_nans
    }

    pub(super) fn pristine(&self) -> &OnceLock<Arc<Image>> {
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

    /// Whether instances come from a pool that is reserved now. Default: yes.
    ///
    /// The pool makes a new instance several times cheaper. It takes some milliseconds to set up,
    /// and 4 GiB of address space, not memory, for each slot.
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

    /// Where compiled code is kept, if anywhere. Default: `airsl-wasm` in the user's cache directory.
    pub fn cache_directory(self, cache_directory: Option<PathBuf>) -> Self {
        Self {
            cache_directory,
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
    pub fn build(self) -> Result<Runtime> {
        let directory = self.cache_directory.clone();
        self.build_with(|engine| code_cache::load(engine, directory.as_deref()))
    }

    fn build_with(
        self,
        load: impl FnOnce(&wasmtime::Engine) -> wasmtime::Result<Component>,
    ) -> Result<Runtime> {
        let failed = |error: wasmtime::Error| Error::Sandbox(format!("{error:#}"));
        let engine = wasmtime::Engine::new(&self.config()).map_err(failed)?;
        let component = load(&engine).map_err(failed)?;
        let guest = linker(&engine)
            .and_then(|linker| GuestPre::new(linker.instantiate_pre(&component)?))
            .map_err(failed)?;
        Ok(Runtime(Arc::new(Shared {
            guest,
            engine_slots: Arc::new(Semaphore::new(self.max_engines as usize)),
            call_slots: Semaphore::new(self.max_isolated_calls as usize),
            suspended_calls: Suspended::new(self.max_isolated_calls as usize),
            settings: self,
            pristine: OnceLock::new(),
        })))
    }

    fn config(&self) -> Config {
        let mut config = Config::new();
        config
            .consume_fuel(true)
            .cranelift_nan_canonicalization(self.canonical_nans)
            .max_wasm_stack(WASM_STACK_BYTES)
            .async_stack_size(FIBER_STACK_BYTES)
            // Not for dumping: it is how the host reaches a trapped guest's post-mortem export.
            .coredump_on_trap(true)
            // Users see Lua tracebacks, never wasm ones.
            .wasm_backtrace_max_frames(None)
            .generate_address_map(false)
            .native_unwind_info(false);
        if self.pooling {
            let slots = self.max_engines.saturating_add(self.max_isolated_calls);
            let mut pool = PoolingAllocationConfig::new();
            pool.total_component_instances(slots)
                .total_core_instances(slots.saturating_mul(CORE_INSTANCES))
                .total_memories(slots)
                .total_tables(slots.saturating_mul(TABLES))
                .total_stacks(slots)
                .table_elements(4096)
                .linear_memory_keep_resident(2 << 20)
                .table_keep_resident(64 << 10)
                .pagemap_scan(Enabled::Auto);
            config.allocation_strategy(pool);
        }
        config
    }
}
