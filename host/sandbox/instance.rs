//! One store and one instance: starting it, running a call in it, and saving it.

use std::io;
use std::sync::Arc;
use std::sync::atomic::Ordering;

use wasmtime::{AsContextMut, Store, Trap};

use super::bindings::Guest;
use super::breach::Stopped;
use super::host::{self, Carried, MAX_WASI_HANDLES, copy_cap};
use super::image::Transfer;
use super::journal::{Journal, Track};
use super::meter::{Meter, YIELD_INTERVAL};
use super::pool::Lease;
use super::wit::extended::Report;
use super::wit::sandbox::{self as wit, Ending, Request};
use super::{
    Blueprint, CallSettings, Host, Image, Memory, Occupant, Run, Stop, Task, post_mortem, request,
};
use crate::base::{
    Error, Outcome, ResourceLimits, Result, ScriptError, Usage, Values, address_space, value,
};

/// Configuring, saving and restoring are not billed, but a guest cannot make them last for ever.
const HOUSEKEEPING: ResourceLimits = ResourceLimits::none().with_fuel(Some(10_000_000_000));

/// A state that new instances can start from.
pub(crate) struct Checkpoint {
    image: Arc<Image>,
    carried: Carried,
    script_name: String,
    /// What the journal, if there is one, knows this state by.
    mark: Option<usize>,
}

impl Checkpoint {
    pub fn bytes(&self) -> u64 {
        self.image.bytes() as u64
    }
}

pub(crate) struct Instance {
    store: Store<Host>,
    guest: Guest,
    /// The script that breach messages name: the last one run from the top.
    script_name: String,
    /// What the guest has reported for the budget in force.
    instructions: u64,
    peak_memory: u64,
    usable: bool,
    /// Last, so that the store is gone before its memory is offered again.
    _lease: Lease,
}

fn broken(error: wasmtime::Error) -> Error {
    let cause = error.root_cause();
    let is_refusal = cause.downcast_ref() == Some(&rustix::io::Errno::NOMEM)
        || cause.downcast_ref().map(io::Error::kind) == Some(io::ErrorKind::OutOfMemory);
    match is_refusal && address_space::is_scarce() {
        true => Error::Sandbox(address_space::EXHAUSTED.into()),
        false => Error::Sandbox(cause.to_string()),
    }
}

impl Instance {
    pub async fn start(
        blueprint: &Arc<Blueprint>,
        checkpoint: Option<&Checkpoint>,
    ) -> Result<Self> {
        let occupant = checkpoint.map_or(Occupant::Engine, |_| Occupant::StatefulPlugin);
        Self::start_as(occupant, None, blueprint, checkpoint).await
    }

    /// As [`start`](Self::start), but followed by `journal` if one is given.
    pub async fn start_as(
        occupant: Occupant,
        journal: Option<&Arc<dyn Journal>>,
        blueprint: &Arc<Blueprint>,
        checkpoint: Option<&Checkpoint>,
    ) -> Result<Self> {
        let carried = checkpoint.map(|checkpoint| checkpoint.carried.clone());
        let origin = checkpoint.and_then(|checkpoint| checkpoint.mark);
        let journal = journal.or(blueprint.options.journal.as_ref());
        let track = journal.map(|journal| journal.track(origin));
        let mut instance = Self::blank(occupant, blueprint, carried.unwrap_or_default(), track)
            .await
            .map_err(broken)?;
        let Self { store, guest, .. } = &mut instance;
        if let Some(Checkpoint {
            image, script_name, ..
        }) = checkpoint
        {
            store.data_mut().transfer = Transfer::Restoring(Arc::clone(image));
            guest
                .airsl_host_image()
                .call_restore(&mut *store, image.size)
                .await
                .map_err(broken)?;
            store.data_mut().transfer = Transfer::Idle;
            instance.script_name.clone_from(script_name);
        } else {
            let (settings, options) = (request::settings(blueprint), request::options(blueprint));
            let configured = guest
                .airsl_wasm_extended()
                .call_configure(store, &settings, &options)
                .await;
            configured.map_err(broken)?.map_err(Error::Config)?;
        }
        Ok(instance)
    }

    async fn blank(
        occupant: Occupant,
        blueprint: &Arc<Blueprint>,
        carried: Carried,
        track: Option<Box<dyn Track>>,
    ) -> wasmtime::Result<Self> {
        let (pre, lease) = blueprint.runtime.place(occupant)?;
        let mut store = Store::new(pre.engine(), Host::new(blueprint, carried, track));
        store.limiter(|host| host);
        store.call_hook(host::on_transition);
        store.fuel_async_yield_interval(Some(YIELD_INTERVAL))?;
        store.set_max_component_handles(MAX_WASI_HANDLES);
        store.set_hostcall_fuel(copy_cap(blueprint.policy.limits().memory()));
        Self::budget_housekeeping(&mut store)?;
        let guest = pre.instantiate_async(&mut store).await?;
        Ok(Self {
            store,
            guest,
            script_name: String::new(),
            instructions: 0,
            peak_memory: 0,
            usable: true,
            _lease: lease,
        })
    }

    fn budget_housekeeping(store: &mut Store<Host>) -> wasmtime::Result<()> {
        *store.data().gate.meter() = Meter::new(HOUSEKEEPING, None, store.get_fuel()?);
        host::refuel(&mut store.as_context_mut())
    }

    /// How far its memory has grown past that of a fresh instance.
    pub fn grown_bytes(&self) -> u64 {
        self.store.data().grown_bytes as u64
    }

    pub fn is_usable(&self) -> bool {
        self.usable
    }

    pub async fn run(&mut self, task: Task, settings: CallSettings) -> Run<Values> {
        let gate = Arc::clone(&self.store.data().gate);
        let blueprint = &gate.blueprint;
        if let Some(script) = task.script() {
            self.store.data_mut().carried.require_root =
                request::require_root(blueprint, script).map(Into::into);
        }
        let request = match task.into_request(blueprint) {
            Ok(request) => request,
            Err(error) => return Run::refused(error, blueprint.policy.limits()),
        };
        if let Request::Execute(chunk) | Request::Eval(chunk) | Request::Load(chunk) = &request {
            self.script_name.clone_from(&chunk.name);
        }
        if let Some(track) = &gate.track {
            track.begin(&request, settings.same_budget);
        }
        self.begin(settings);
        let mut result = self.serve(&request).await;

        let host = self.store.data_mut();
        host.call_data = None;
        host.strays.end_call(
            result
                .as_ref()
                .is_err_and(|error| !matches!(error.outcome(), Outcome::Ok | Outcome::Error)),
        );
        if let Some(function) = host.panicked.take().filter(|_| self.usable) {
            result = Err(Error::HostPanic(function));
        }
        let (stdout, stderr) = host.streams.take_captured();
        let mut run = Run {
            result,
            values: Values::NONE,
            usage: self.finish(),
            stdout,
            stderr,
        }
        .and_then(Ok);
        if let Some(track) = &gate.track {
            track.end(&mut run);
        }
        run
    }

    fn begin(&mut self, settings: CallSettings) {
        let tank = self.store.get_fuel().unwrap_or_default();
        let host = self.store.data_mut();
        let Blueprint {
            policy, options, ..
        } = &*host.gate.blueprint;
        let mut meter = host.gate.meter();
        if !settings.same_budget || meter.limits != policy.limits() {
            host.carried.busy += meter.busy;
            let account = settings.account.or_else(|| options.account.clone());
            *meter = Meter::new(policy.limits(), account, tank);
            (self.instructions, self.peak_memory, host.sampled_fuel) = (0, 0, 0);
        }
        meter.cancel = settings.cancel;
        meter.gauge = settings.gauge;
        host.call_data = settings.data;
        host.streams.give_stdin(settings.stdin);
    }

    fn finish(&mut self) -> Usage {
        let mut meter = self.store.data().gate.meter();
        meter.settle();
        let wall = meter.started.elapsed();
        meter.busy = wall.saturating_sub(meter.waited);
        Usage {
            outcome: Outcome::Ok,
            fuel: meter.fuel(),
            instructions: self.instructions,
            peak_memory_bytes: self.peak_memory,
            wall,
            output_bytes: meter.output_bytes,
            disk_bytes: meter.disk_bytes,
            host_calls: meter.host_calls,
            limits: meter.limits,
        }
    }

    async fn serve(&mut self, request: &Request) -> Result<Values> {
        // A call with no budget from the start touches nothing, so the state stays.
        if let Err(refusal) = host::refuel(&mut self.store.as_context_mut()) {
            return Err(self.stopped_by(&refusal, String::new()));
        }
        let limit = self
            .store
            .data()
            .gate
            .blueprint
            .policy
            .limits()
            .instructions();
        let budget = limit.map(|limit| limit.saturating_sub(self.instructions));
        let ended = self
            .guest
            .airsl_wasm_extended()
            .call_run(&mut self.store, request, budget)
            .await;
        self.store
            .data()
            .gate
            .meter()
            .read_tank(self.store.get_fuel().unwrap_or_default());
        match ended {
            Ok(report) => {
                let outcome = &report.outcome;
                self.count(outcome.instructions, outcome.peak_memory);
                self.usable = !matches!(request, Request::Finish)
                    && !matches!(
                        outcome.ending,
                        Ending::OutOfInstructions(_) | Ending::Exited(_)
                    );
                self.interpret(request, report)
            }
            Err(trap) => {
                self.usable = false;
                // Boxed, or every call would copy this future's size.
                let report = Box::pin(post_mortem::examine(&mut self.store, &trap)).await;
                self.count(report.instructions, report.peak_memory);
                Err(self.stopped_by(&trap, report.traceback))
            }
        }
    }

    fn count(&mut self, instructions: u64, peak_memory: u64) {
        self.instructions = self.instructions.saturating_add(instructions);
        self.peak_memory = self.peak_memory.max(peak_memory);
    }

    fn interpret(&self, request: &Request, report: Report) -> Result<Values> {
        let memory_limit = self.store.data().gate.blueprint.policy.limits().memory();
        let raised = |wit::ScriptError { message, traceback }| ScriptError {
            value: value::decode_raised(&report.raised, memory_limit).map(Box::new),
            ..ScriptError::new(message, traceback)
        };
        let mut meter = self.store.data().gate.meter();
        // Wasm checks its fuel only now and then, and may have ended just past the limit.
        if meter.is_overdrawn() {
            return Err(self.stopped(&meter, String::new()).by(Stop::Fuel));
        }
        Err(match report.outcome.ending {
            Ending::Returned(bytes) => {
                let (first, further) = (request::answer_to(request, bytes), report.further_results);
                return Ok(Values::new(
                    report.result_count,
                    first,
                    further,
                    memory_limit,
                ));
            }
            Ending::SyntaxError(error) => Error::Syntax(ScriptError {
                uncompiled: Some(match request {
                    Request::Check(chunk) => chunk.name.as_str().into(),
                    _ => self.script_name.as_str().into(),
                }),
                ..raised(error)
            }),
            Ending::RuntimeError(error) => Error::Runtime(raised(error)),
            Ending::Denied(error) => Error::Denied(ScriptError {
                refusal: self
                    .store
                    .data()
                    .gate
                    .refusal_in(&error.message)
                    .map(Box::new),
                ..raised(error)
            }),
            Ending::OutOfInstructions(traceback) => {
                self.stopped(&meter, traceback).by_instructions()
            }
            Ending::OutOfMemory(traceback) => self.stopped(&meter, traceback).by(Stop::Memory),
            Ending::Exited(code) => Error::Exit(code),
        })
    }

    fn stopped<'a>(&'a self, meter: &'a Meter, traceback: String) -> Stopped<'a> {
        Stopped {
            script: &self.script_name,
            meter,
            traceback,
            has_manifest: self.store.data().gate.blueprint.rules.has_manifest(),
        }
    }

    fn stopped_by(&self, trap: &wasmtime::Error, traceback: String) -> Error {
        let meter = self.store.data().gate.meter();
        let stop = match (trap.downcast_ref::<Trap>(), trap.downcast_ref::<Stop>()) {
            (Some(Trap::OutOfFuel), _) => Stop::Fuel,
            (_, Some(stop)) => stop.clone(),
            (Some(Trap::StackOverflow), _) => {
                let message = "stack overflow in the sandbox".into();
                return Error::Runtime(ScriptError::new(message, traceback));
            }
            _ => meter
                .stopped()
                .unwrap_or_else(|| Stop::Broken(trap.root_cause().to_string())),
        };
        self.stopped(&meter, traceback).by(stop)
    }

    /// Saves the state, as its differences from what [`Pristine::of`] gave.
    pub async fn save(&mut self, Pristine(pristine): &Pristine) -> Result<Checkpoint> {
        let track = self.store.data().gate.track.as_ref();
        let mark = track.map(|track| track.save());
        let image = self
            .whole_memory()
            .await
            .and_then(|memory| Image::of(&memory, pristine))
            .map_err(broken)?;
        let host = self.store.data();
        let carried = Carried {
            directory: host.gate.changed_directory(),
            ticks: host.gate.readings.ticks.load(Ordering::Relaxed),
            ..host.carried.clone()
        };
        Ok(Checkpoint {
            image: Arc::new(image),
            carried,
            script_name: self.script_name.clone(),
            mark,
        })
    }

    async fn whole_memory(&mut self) -> wasmtime::Result<Memory> {
        Self::budget_housekeeping(&mut self.store)?;
        self.store.data_mut().transfer = Transfer::Saving;
        self.guest
            .airsl_host_image()
            .call_save(&mut self.store)
            .await?;
        match std::mem::replace(&mut self.store.data_mut().transfer, Transfer::Idle) {
            Transfer::Saved(memory) => Ok(memory),
            _ => wasmtime::bail!("the guest saved no memory"),
        }
    }
}

/// A fresh instance's memory, which is read once for each runtime.
pub(crate) struct Pristine(Arc<Memory>);

impl Pristine {
    /// The first call starts an instance, so the caller must hold a slot that is not yet in use.
    pub async fn of(blueprint: &Arc<Blueprint>) -> Result<Self> {
        let cell = blueprint.runtime.pristine();
        if let Some(image) = cell.get() {
            return Ok(Self(Arc::clone(image)));
        }
        let blank =
            Instance::blank(Occupant::IsolatedCall, blueprint, Carried::default(), None).await;
        let image = blank
            .map_err(broken)?
            .whole_memory()
            .await
            .map_err(broken)?;
        Ok(Self(Arc::clone(cell.get_or_init(|| Arc::new(image)))))
    }
}
