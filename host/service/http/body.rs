//! Reading a request's JSON, within limits of size and time.

use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use axum::body::{Body, BodyDataStream, HttpBody};
use axum::http::StatusCode;
use futures::StreamExt;
use serde::de::DeserializeOwned;
use tokio::time::timeout;

use super::Refusal;
use crate::plumbing::reactor::off_executor;

const READ_TIMEOUT: Duration = Duration::from_secs(30);
/// A tenant's requests may add up to this many of the largest.
const LARGEST_AT_ONCE: u64 = 16;
/// Parsing more than this would keep other requests from the thread.
const MOST_BYTES_PARSED_IN_PLACE: usize = 64 << 10;

/// The bytes of one request, counted against its tenant until it is answered.
pub struct Holding<'a> {
    total: &'a AtomicU64,
    bytes: u64,
}

impl<'a> Holding<'a> {
    pub fn new(total: &'a AtomicU64) -> Self {
        Self { total, bytes: 0 }
    }

    pub async fn read<T: DeserializeOwned + Send + 'static>(
        &mut self,
        body: Body,
        most_bytes: u64,
    ) -> Result<T, Refusal> {
        let declared = body.size_hint().lower();
        let mut stream = body.into_data_stream();
        let read = timeout(
            READ_TIMEOUT,
            self.collect(&mut stream, declared, most_bytes),
        )
        .await;
        let read = read.map_err(|_| {
            let message = format!("the body did not arrive in {} s", READ_TIMEOUT.as_secs());
            Refusal::new(StatusCode::REQUEST_TIMEOUT, "slow_request", message)
        })?;
        let bytes = read.inspect_err(|_| discard(stream))?;
        if bytes.len() <= MOST_BYTES_PARSED_IN_PLACE {
            return parse(&bytes);
        }
        let parsed = off_executor(move || parse(&bytes));
        parsed.await.map_err(Refusal::internal)?
    }

    async fn collect(
        &mut self,
        stream: &mut BodyDataStream,
        declared: u64,
        most_bytes: u64,
    ) -> Result<Vec<u8>, Refusal> {
        let mut bytes = Vec::new();
        while declared.max(self.bytes) <= most_bytes {
            let Some(chunk) = stream.next().await else {
                return Ok(bytes);
            };
            let chunk = chunk.map_err(|_| Refusal::invalid("the body was cut short"))?;
            let length = chunk.len() as u64;
            self.bytes += length;
            let total = self.total.fetch_add(length, Relaxed) + length;
            if self.bytes <= most_bytes && total > most_bytes.saturating_mul(LARGEST_AT_ONCE) {
                return Err(Refusal::busy(
                    "this tenant has too many large requests under way",
                ));
            }
            bytes.extend_from_slice(&chunk);
        }
        Err(Refusal::too_large(format!(
            "the body is larger than {most_bytes} bytes"
        )))
    }
}

impl Drop for Holding<'_> {
    fn drop(&mut self) {
        self.total.fetch_sub(self.bytes, Relaxed);
    }
}

/// Many clients send all of a body before they read. Closing on them would lose the refusal.
fn discard(stream: BodyDataStream) {
    let rest = stream.all(|chunk| std::future::ready(chunk.is_ok()));
    tokio::spawn(timeout(READ_TIMEOUT, rest));
}

fn parse<T: DeserializeOwned>(bytes: &[u8]) -> Result<T, Refusal> {
    let text = bytes.strip_prefix("\u{feff}".as_bytes()).unwrap_or(bytes);
    let text = match text.trim_ascii_start() {
        [] => b"{}",
        [b'{', ..] => text,
        // serde would take an array for the fields in order.
        _ => return Err(Refusal::invalid("the body is not a JSON object")),
    };
    serde_json::from_slice(text).map_err(|cause| {
        // Keeping track of the place allocates, so it is done only in a second pass.
        let reader = &mut serde_json::Deserializer::from_slice(text);
        let placed = serde_path_to_error::deserialize::<_, T>(reader).err();
        let placed = placed.filter(|placed| cause.is_data() && placed.path().iter().len() > 0);
        let cause = placed.map_or_else(|| cause.to_string(), |placed| placed.to_string());
        Refusal::invalid(format!("the body is not valid: {cause}"))
    })
}
