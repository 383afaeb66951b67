//! Asking a trapped guest where it was, and for the output that it had gathered.
//!
//! A trapped component cannot be entered again, but wasmtime's core dump still names its core
//! instance, which exports one function for this. What it answers is as untrusted as the rest.

use std::sync::Arc;

use wasmtime::{Store, WasmCoreDump};

use super::capabilities::batches::MAX_BATCH_BYTES;
use super::meter::Meter;
use super::{Host, Stop};
use crate::base::ResourceLimits;

const EXPORT: &str = "airsl_post_mortem";
/// Enough for a traceback. It is not billed, and a guest that wants more gets no hearing.
const FUEL: u64 = 2_000_000;
const MAX_TRACEBACK_BYTES: u64 = 8192;

#[derive(Default)]
pub(super) struct PostMortem {
    pub instructions: u64,
    pub peak_memory: u64,
    pub traceback: String,
    /// With its serial.
    batch: Option<(u32, Vec<u8>)>,
}

pub(super) async fn examine(store: &mut Store<Host>, trap: &wasmtime::Error) -> PostMortem {
    let Some(dump) = trap.downcast_ref::<WasmCoreDump>() else {
        return PostMortem::default();
    };
    // A stopped meter refuses every host call and all further fuel; the run's own is left as it was.
    let gate = Arc::clone(&store.data().gate);
    let mut stopped = Meter::new(ResourceLimits::none(), None, 0);
    stopped.stop(Stop::Fuel);
    let billed = std::mem::replace(&mut *gate.meter(), stopped);
    // The trap may have come while the stack was being moved. The counters are sound regardless.
    let counters = ask(store, dump, false).await;
    let report = ask(store, dump, true).await.or(counters);
    *gate.meter() = billed;
    let mut report = report.unwrap_or_default();
    if let Some((serial, bytes)) = report.batch.take() {
        store.data_mut().write_last_batch(serial, &bytes).await;
    }
    report
}

async fn ask(
    store: &mut Store<Host>,
    dump: &WasmCoreDump,
    with_traceback: bool,
) -> Option<PostMortem> {
    let instance = dump
        .instances()
        .iter()
        .find(|instance| instance.get_func(&mut *store, EXPORT).is_some())?;
    let export = instance
        .get_typed_func::<u32, u32>(&mut *store, EXPORT)
        .ok()?;
    store
        .fuel_async_yield_interval(None)
        .and_then(|()| store.set_fuel(FUEL))
        .ok()?;
    let address = export
        .call_async(&mut *store, with_traceback.into())
        .await
        .ok()?;

    let memory = instance.get_memory(&mut *store, "memory")?;
    let memory = memory.data(&*store);
    let report = memory.get(address as usize..)?;
    let [instructions, peak_memory, length] = words(report)?;
    let rest = &report[3 * size_of::<u64>()..];
    let traceback = rest.get(..length.min(MAX_TRACEBACK_BYTES) as usize)?;
    let batch = || {
        let [serial, address, length] = words(rest.get(MAX_TRACEBACK_BYTES as usize..)?)?;
        let bytes = memory.get(address as usize..)?;
        let bytes = bytes.get(..length.min(MAX_BATCH_BYTES as u64) as usize)?;
        Some((serial as u32, bytes.into()))
    };
    Some(PostMortem {
        instructions,
        peak_memory,
        traceback: String::from_utf8_lossy(traceback).into(),
        batch: batch(),
    })
}

fn words(bytes: &[u8]) -> Option<[u64; 3]> {
    let words = bytes.as_chunks().0.first_chunk()?;
    Some(words.map(u64::from_le_bytes))
}
