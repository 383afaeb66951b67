//! The state of a store: what the host keeps for one instance.

use std::any::Any;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use wasmtime::component::{HasSelf, Linker, ResourceTable};
use wasmtime::{CallHook, Engine, ResourceLimiter, StoreContextMut};
use wasmtime_wasi::cli::{WasiCli, WasiCliView};
use wasmtime_wasi::p2::bindings::cli;
use wasmtime_wasi::{WasiCtx, WasiCtxView, WasiView};

use super::capabilities::files::OpenFiles;
use super::capabilities::processes::Strays;
use super::capabilities::streams::StandardStreams;
use super::capabilities::wasi;
use super::gate::variables::Overlay;
use super::image::Transfer;
use super::journal::Track;
use super::wit::types::{self, Failure};
use super::{Blueprint, Fault, Gate, Stop, bindings};
use crate::base::address_space;

/// The guest needs a handle for each standard stream and little else.
pub(super) const MAX_WASI_HANDLES: usize = 64;
const MAX_TABLE_ELEMENTS: usize = 4096;
/// The interpreter's own data, its stack, and compiled patterns.
const GUEST_OVERHEAD_BYTES: u64 = 64 << 20;

/// The outer cap on the guest's linear memory.
///
/// Beside a full Lua heap it has room for one value on its way in or out, and for fragmentation.
pub(super) fn memory_cap(memory_limit: Option<u64>) -> usize {
    let cap = |limit: u64| limit.saturating_mul(3).saturating_add(GUEST_OVERHEAD_BYTES);
    usize::try_from(memory_limit.map_or(u64::MAX, cap)).unwrap_or(usize::MAX)
}

/// The most that the host copies out of the guest for one call, however its lists repeat themselves.
pub(super) fn copy_cap(memory_limit: Option<u64>) -> usize {
    // No single value in a 32-bit guest can be larger.
    memory_cap(memory_limit).min(i32::MAX as usize)
}

/// The part of the host's state that a checkpoint carries along with the guest's memory.
#[derive(Clone, Default)]
pub(crate) struct Carried {
    pub overlay: Overlay,
    pub require_root: Option<PathBuf>,
    /// Handles are never reused, so a stale one in a restored image names nothing.
    pub last_handle: u32,
    /// Time spent computing in earlier calls.
    pub busy: Duration,
    /// Where a deterministic engine's clocks stood, so that they never go back.
    pub ticks: u64,
    /// Where `lfs.chdir` had moved to.
    pub directory: Option<PathBuf>,
}

pub(crate) struct Host {
    pub gate: Arc<Gate>,
    pub streams: Arc<StandardStreams>,
    pub carried: Carried,
    pub files: OpenFiles,
    pub strays: Strays,
    pub call_data: Option<Arc<dyn Any + Send + Sync>>,
    /// The first host function to panic in this call.
    pub panicked: Option<String>,
    /// The call's fuel at the profiler's last sample.
    pub sampled_fuel: u64,
    pub(super) grown_bytes: usize,
    /// Fuel burnt since then, as of the last statement.
    pub unsampled_fuel: u64,
    /// The serial of the latest batch of output.
    pub(super) last_batch: Option<u32>,
    pub(super) transfer: Transfer,
    wasi: WasiCtx,
    wasi_handles: ResourceTable,
}

impl Host {
    pub(super) fn new(
        blueprint: &Arc<Blueprint>,
        carried: Carried,
        track: Option<Box<dyn Track>>,
    ) -> Self {
        let mut gate = Gate::new(Arc::clone(blueprint), track);
        gate.readings.ticks = carried.ticks.into();
        gate.start_in(carried.directory.clone());
        let gate = Arc::new(gate);
        let streams = Arc::new(StandardStreams::new(Arc::clone(&gate)));
        let mut wasi_handles = ResourceTable::new();
        wasi_handles.set_max_capacity(MAX_WASI_HANDLES);
        Self {
            wasi: wasi::context(&gate, &streams),
            wasi_handles,
            gate,
            streams,
            carried,
            files: OpenFiles::default(),
            strays: Strays::default(),
            call_data: None,
            panicked: None,
            sampled_fuel: 0,
            grown_bytes: 0,
            unsampled_fuel: 0,
            last_batch: None,
            transfer: Transfer::Idle,
        }
    }
}

/// Runs around every host call and every yield, and keeps wasmtime's fuel and the meter in step.
pub(super) fn on_transition(
    mut store: StoreContextMut<Host>,
    transition: CallHook,
) -> wasmtime::Result<()> {
    if matches!(
        transition,
        CallHook::CallingHost | CallHook::ReturningFromHost
    ) {
        refuel(&mut store)?;
    }
    Ok(())
}

pub(super) fn refuel(store: &mut StoreContextMut<Host>) -> wasmtime::Result<()> {
    let tank = store.data().gate.meter().resume(store.get_fuel()?)?;
    tank.map_or(Ok(()), |tank| store.set_fuel(tank))
}

/// Links our interfaces, and of WASI only the streams, clocks and randomness.
pub(crate) fn linker(engine: &Engine) -> wasmtime::Result<Linker<Host>> {
    let mut linker = Linker::new(engine);
    wasmtime_wasi::p2::add_to_linker_proxy_interfaces_async(&mut linker)?;
    cli::terminal_input::add_to_linker::<_, WasiCli>(&mut linker, Host::cli)?;
    cli::terminal_output::add_to_linker::<_, WasiCli>(&mut linker, Host::cli)?;
    cli::terminal_stdin::add_to_linker::<_, WasiCli>(&mut linker, Host::cli)?;
    cli::terminal_stdout::add_to_linker::<_, WasiCli>(&mut linker, Host::cli)?;
    cli::terminal_stderr::add_to_linker::<_, WasiCli>(&mut linker, Host::cli)?;
    bindings::Guest::add_to_linker::<_, HasSelf<_>>(&mut linker, |host| host)?;
    Ok(linker)
}

impl WasiView for Host {
    fn ctx(&mut self) -> WasiCtxView<'_> {
        WasiCtxView {
            ctx: &mut self.wasi,
            table: &mut self.wasi_handles,
        }
    }
}

impl types::Host for Host {
    fn convert_failure(&mut self, fault: Fault) -> wasmtime::Result<Failure> {
        match fault {
            Fault::Failed(failure) => Ok(failure),
            Fault::Stopped(stop) => Err(self.gate.meter().stop(stop).into()),
        }
    }
}

impl ResourceLimiter for Host {
    fn memory_growing(
        &mut self,
        current: usize,
        desired: usize,
        _: Option<usize>,
    ) -> wasmtime::Result<bool> {
        if desired > memory_cap(self.gate.blueprint.policy.limits().memory()) {
            return Err(self.gate.meter().stop(Stop::GuestMemory).into());
        }
        // The first request is for the memory that every instance starts with.
        if current > 0 {
            self.grown_bytes += desired.saturating_sub(current);
        }
        Ok(true)
    }

    fn memory_grow_failed(&mut self, _: wasmtime::Error) -> wasmtime::Result<()> {
        if address_space::is_scarce() {
            let reason = Stop::Broken(address_space::EXHAUSTED.into());
            return Err(self.gate.meter().stop(reason).into());
        }
        Ok(())
    }

    fn table_growing(
        &mut self,
        _: usize,
        desired: usize,
        _: Option<usize>,
    ) -> wasmtime::Result<bool> {
        Ok(desired <= MAX_TABLE_ELEMENTS)
    }
}
