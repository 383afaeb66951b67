//! WASI's streams, clocks and randomness, each routed through the gate.

use std::convert::Infallible;
use std::io;
use std::sync::{Arc, LazyLock};
use std::time::{Duration, Instant, SystemTime};

use bytes::Bytes;
use serde::Serialize;
use serde::de::DeserializeOwned;
use tokio::io::{AsyncRead, AsyncWrite};
use wasmtime_wasi::cli::{IsTerminal, StdinStream, StdoutStream};
use wasmtime_wasi::p2::{InputStream, OutputStream, Pollable, StreamError, StreamResult};
use wasmtime_wasi::{HostMonotonicClock, HostWallClock, WasiCtx, async_trait};

use super::streams::{StandardStreams, Stream};
use crate::policy::Access;
use crate::sandbox::determinism::Readings;
use crate::sandbox::gate::HostCall;
use crate::sandbox::{BYTE, Determinism, Gate, SYSTEM_CALL, Stop, per};

const MAX_RANDOM_BYTES: u64 = 256;
const MAX_READ_BYTES: usize = 64 * 1024;

/// A context with no variables, arguments, preopens or sockets.
pub(crate) fn context(gate: &Arc<Gate>, streams: &Arc<StandardStreams>) -> WasiCtx {
    let stream = |stream| Standard {
        streams: Arc::clone(streams),
        stream,
    };
    WasiCtx::builder()
        .stdin(stream(Stream::Stdin))
        .stdout(stream(Stream::Stdout))
        .stderr(stream(Stream::Stderr))
        .wall_clock(Ambient(Arc::clone(gate)))
        .monotonic_clock(Ambient(Arc::clone(gate)))
        .secure_random(Ambient(Arc::clone(gate)))
        .max_random_size(MAX_RANDOM_BYTES)
        .build()
}

/// The clocks and randomness.
struct Ambient(Arc<Gate>);

impl Ambient {
    /// A clock that is withheld stands at zero.
    fn read_clock<T: Serialize + DeserializeOwned + Default>(
        &self,
        function: &str,
        real: fn() -> T,
        fixed: fn(&Determinism, &Readings) -> T,
    ) -> T {
        let gate = &self.0;
        gate.call(function, &())
            .observe(|| match &gate.blueprint.options.determinism {
                _ if !gate.has_access(Access::Clock) => T::default(),
                Some(determinism) => fixed(determinism, &gate.readings),
                None => real(),
            })
    }
}

impl HostWallClock for Ambient {
    fn resolution(&self) -> Duration {
        Duration::from_nanos(1)
    }

    fn now(&self) -> Duration {
        self.read_clock(
            "wall_clock.now",
            || SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default(),
            |determinism, _| determinism.now,
        )
    }
}

impl HostMonotonicClock for Ambient {
    fn resolution(&self) -> u64 {
        1
    }

    fn now(&self) -> u64 {
        // One origin for the process, so that a reading saved in a checkpoint stays in the past.
        static ORIGIN: LazyLock<Instant> = LazyLock::new(Instant::now);
        self.read_clock(
            "monotonic_clock.now",
            || ORIGIN.elapsed().as_nanos() as u64,
            |_, readings| readings.tick().as_nanos() as u64,
        )
    }
}

impl rand::TryRng for Ambient {
    type Error = Infallible;

    fn try_next_u32(&mut self) -> Result<u32, Infallible> {
        self.try_next_u64().map(|word| word as u32)
    }

    fn try_next_u64(&mut self) -> Result<u64, Infallible> {
        let (gate, blueprint) = (&self.0, &self.0.blueprint);
        Ok(gate
            .call("random.get", &())
            .observe(|| match blueprint.is_repeatable() {
                true => gate
                    .readings
                    .draw(&blueprint.options.determinism.unwrap_or_default()),
                false => rand::random(),
            }))
    }

    fn try_fill_bytes(&mut self, bytes: &mut [u8]) -> Result<(), Infallible> {
        rand::rand_core::utils::fill_bytes_via_next_word(bytes, || self.try_next_u64())
    }
}

/// One standard stream. The guest uses only the blocking calls, and the others are refused.
#[derive(Clone)]
struct Standard {
    streams: Arc<StandardStreams>,
    stream: Stream,
}

impl Standard {
    fn opened(&self) -> Box<Self> {
        let _ = self.streams.gate.meter().host_call(0);
        Box::new(self.clone())
    }

    async fn read_input(&self, most: usize) -> Result<io::Result<Vec<u8>>, Stop> {
        let gate = &self.streams.gate;
        if !gate.blueprint.is_repeatable() || !self.streams.are_inherited() {
            return self.streams.read(most).await;
        }
        let filled = Box::pin(fill(gate, most.min(MAX_READ_BYTES))).await;
        let filled = filled.map_err(|stop| gate.meter().stop(stop))?;
        gate.charge(2 * SYSTEM_CALL + per(BYTE, filled.as_ref().map_or(0, Vec::len)))?;
        Ok(filled)
    }
}

/// Reads all of `most` bytes, off the meter: how a pipe cuts its data up must not change the fuel.
async fn fill(gate: &Gate, most: usize) -> Result<io::Result<Vec<u8>>, Stop> {
    let unmetered = StandardStreams::new(Arc::new(Gate::new(Arc::clone(&gate.blueprint), None)));
    {
        let (meter, mut other) = (gate.meter(), unmetered.gate.meter());
        (other.deadline, other.cancel) = (meter.deadline, meter.cancel.clone());
    }
    let mut bytes = Vec::new();
    while bytes.len() < most {
        match unmetered.read(most - bytes.len()).await? {
            Ok(piece) if piece.is_empty() => break,
            Ok(piece) => bytes.extend(piece),
            Err(cause) => return Ok(Err(cause)),
        }
    }
    Ok(Ok(bytes))
}

async fn serve<T: Serialize + DeserializeOwned>(
    call: HostCall<'_>,
    transfer: impl Future<Output = Result<io::Result<T>, Stop>>,
) -> StreamResult<T> {
    call.answer(async { Ok(transfer.await?.map_err(|cause| cause.to_string())) })
        .await
        .map_err(|stop| StreamError::Trap(stop.into()))?
        .map_err(|cause| StreamError::LastOperationFailed(wasmtime::Error::msg(cause)))
}

fn only_blocking<T>() -> StreamResult<T> {
    Err(StreamError::trap(
        "this host's streams offer only blocking calls",
    ))
}

impl IsTerminal for Standard {
    fn is_terminal(&self) -> bool {
        let call = self.streams.gate.call("terminal.get", &());
        call.costing(SYSTEM_CALL).observe(|| {
            !self.streams.gate.blueprint.policy.is_sealed() && self.streams.is_terminal(self.stream)
        })
    }
}

// The `async_stream` methods serve WASI 0.3, which is not linked.

impl StdinStream for Standard {
    fn async_stream(&self) -> Box<dyn AsyncRead + Send + Sync> {
        Box::new(tokio::io::empty())
    }

    fn p2_stream(&self) -> Box<dyn InputStream> {
        self.opened()
    }
}

impl StdoutStream for Standard {
    fn async_stream(&self) -> Box<dyn AsyncWrite + Send + Sync> {
        Box::new(tokio::io::sink())
    }

    fn p2_stream(&self) -> Box<dyn OutputStream> {
        self.opened()
    }
}

#[async_trait]
impl Pollable for Standard {
    async fn ready(&mut self) {}
}

#[async_trait]
impl InputStream for Standard {
    fn read(&mut self, _: usize) -> StreamResult<Bytes> {
        only_blocking()
    }

    async fn blocking_read(&mut self, most: usize) -> StreamResult<Bytes> {
        let call = self.streams.gate.call("stdin.read", &most);
        match serve(call, self.read_input(most)).await? {
            bytes if bytes.is_empty() && most > 0 => Err(StreamError::Closed),
            bytes => Ok(bytes.into()),
        }
    }
}

#[async_trait]
impl OutputStream for Standard {
    fn write(&mut self, _: Bytes) -> StreamResult<()> {
        only_blocking()
    }

    fn flush(&mut self) -> StreamResult<()> {
        only_blocking()
    }

    fn check_write(&mut self) -> StreamResult<usize> {
        only_blocking()
    }

    async fn blocking_write_and_flush(&mut self, bytes: Bytes) -> StreamResult<()> {
        let call = self
            .streams
            .gate
            .write_call(self.stream == Stream::Stderr, &bytes);
        serve(call, self.streams.write(self.stream, &bytes)).await
    }
}
