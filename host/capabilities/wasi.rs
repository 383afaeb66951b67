//! WASI's streams, clocks and randomness, each routed through the gate.

use std::convert::Infallible;
use std::sync::{Arc, LazyLock};
use std::time::{Duration, Instant, SystemTime};

use bytes::Bytes;
use tokio::io::{AsyncRead, AsyncWrite};
use wasmtime_wasi::cli::{IsTerminal, StdinStream, StdoutStream};
use wasmtime_wasi::p2::{InputStream, OutputStream, Pollable, StreamError, StreamResult};
use wasmtime_wasi::{HostMonotonicClock, HostWallClock, WasiCtx, async_trait};

use super::streams::{StandardStreams, Stream};
use crate::sandbox::{Gate, SYSTEM_CALL, Stop};

const MAX_RANDOM_BYTES: u64 = 256;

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
    fn observe<T>(&self, read: impl FnOnce() -> T) -> T {
        // WASI gives these calls no way to fail. The meter keeps a stop, and ends the run on return.
        let _ = self.0.meter().host_call(0);
        read()
    }
}

impl HostWallClock for Ambient {
    fn resolution(&self) -> Duration {
        Duration::from_nanos(1)
    }

    fn now(&self) -> Duration {
        self.observe(|| SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default())
    }
}

impl HostMonotonicClock for Ambient {
    fn resolution(&self) -> u64 {
        1
    }

    fn now(&self) -> u64 {
        // One origin for the process, so that a reading saved in a checkpoint stays in the past.
        static ORIGIN: LazyLock<Instant> = LazyLock::new(Instant::now);
        self.observe(|| ORIGIN.elapsed().as_nanos() as u64)
    }
}

impl rand::TryRng for Ambient {
    type Error = Infallible;

    fn try_next_u32(&mut self) -> Result<u32, Infallible> {
        self.try_next_u64().map(|word| word as u32)
    }

    fn try_next_u64(&mut self) -> Result<u64, Infallible> {
        Ok(self.observe(rand::random))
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

    async fn serve<T>(
        &self,
        call: impl Future<Output = Result<std::io::Result<T>, Stop>>,
    ) -> StreamResult<T> {
        let trap = |stop: Stop| StreamError::Trap(stop.into());
        self.streams.gate.meter().host_call(0).map_err(trap)?;
        self.streams.gate.take_turns().await;
        call.await
            .map_err(trap)?
            .map_err(|cause| StreamError::LastOperationFailed(cause.into()))
    }
}

fn only_blocking<T>() -> StreamResult<T> {
    Err(StreamError::trap(
        "this host's streams offer only blocking calls",
    ))
}

impl IsTerminal for Standard {
    fn is_terminal(&self) -> bool {
        let _ = self.streams.gate.meter().host_call(SYSTEM_CALL);
        self.streams.is_terminal(self.stream)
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
        match self.serve(self.streams.read(most)).await? {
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
        self.serve(self.streams.write(self.stream, &bytes)).await
    }
}
