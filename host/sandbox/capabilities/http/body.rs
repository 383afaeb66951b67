//! A response's body on its way in: gzip is undone, secrets are hidden, and the rest is bounded.

use std::io::Write;
use std::sync::atomic::{AtomicUsize, Ordering};

use flate2::write::MultiGzDecoder;
use reqwest::StatusCode;
use reqwest::header::{CONTENT_ENCODING, CONTENT_LENGTH};

use super::client;
use crate::sandbox::capabilities::files::Replacement;
use crate::sandbox::gate::network::Destination;
use crate::sandbox::gate::secrets::Secrets;
use crate::sandbox::{BYTE, Fault, Gate, per};

/// Gzip expands up to a thousand times, so this much is undone between two looks at the budget.
const COMPRESSED_BYTES: usize = 1024;

/// The bytes that the bodies of one call may still take up, together.
pub(super) struct Room(AtomicUsize);

impl Room {
    pub fn new(gate: &Gate) -> Self {
        Self(gate.buffer_limit().into())
    }
}

/// A body in memory. One that is dropped unfinished gives its room back.
struct Held<'a> {
    bytes: Vec<u8>,
    room: &'a Room,
}

impl Held<'_> {
    fn try_extend(&mut self, bytes: &[u8]) -> bool {
        let take = |left: usize| left.checked_sub(bytes.len());
        let taken = (self.room.0).fetch_update(Ordering::Relaxed, Ordering::Relaxed, take);
        taken.map(|_| self.bytes.extend_from_slice(bytes)).is_ok()
    }
}

impl Drop for Held<'_> {
    fn drop(&mut self) {
        self.room.0.fetch_add(self.bytes.len(), Ordering::Relaxed);
    }
}

pub(super) struct Body<'a> {
    gate: &'a Gate,
    from: &'a Destination,
    secrets: &'a Secrets<'a>,
    /// What may be the start of a secret, and so waits for what follows.
    unsearched: Vec<u8>,
    held: Held<'a>,
    /// Takes the place of `held`.
    file: Option<Replacement>,
    length: u64,
}

/// Whether the body is gzip that can be undone. If so, the headers that describe that form go.
pub(super) fn take_gzip_headers(response: &mut reqwest::Response) -> bool {
    let mut codings = response.headers().get_all(CONTENT_ENCODING).iter();
    let coding = codings.next().filter(|_| codings.next().is_none());
    let coding = coding.map(|coding| coding.as_bytes().trim_ascii().to_ascii_lowercase());
    // A part of a compressed body cannot be undone by itself.
    let is_gzip = matches!(coding.as_deref(), Some(b"gzip" | b"x-gzip"))
        && response.status() != StatusCode::PARTIAL_CONTENT;
    if is_gzip {
        response.headers_mut().remove(CONTENT_ENCODING);
        response.headers_mut().remove(CONTENT_LENGTH);
    }
    is_gzip
}

impl<'a> Body<'a> {
    pub fn new(
        gate: &'a Gate,
        from: &'a Destination,
        secrets: &'a Secrets<'a>,
        room: &'a Room,
        file: Option<Replacement>,
    ) -> Self {
        Self {
            gate,
            from,
            secrets,
            unsearched: Vec::new(),
            held: Held {
                bytes: Vec::new(),
                room,
            },
            file,
            length: 0,
        }
    }

    /// Gives the body or, if it went to the file, its length.
    pub async fn read(
        mut self,
        mut response: reqwest::Response,
        is_gzip: bool,
    ) -> Result<(Vec<u8>, Option<u64>), Fault> {
        let (from, secrets) = (self.from, self.secrets);
        let broken = |cause| from.fault(secrets.hide_text(&client::reason(&cause)));
        let damaged = |cause| from.fault(format!("the response is not valid gzip: {cause}"));
        // Made on the first byte: the answer to `HEAD` names a coding, and has no body.
        let mut gzip = None;
        while let Some(chunk) = response.chunk().await.map_err(broken)? {
            if !is_gzip {
                self.add(&chunk, false).await?;
                continue;
            }
            for piece in chunk.chunks(COMPRESSED_BYTES) {
                self.gate.charge(per(BYTE, piece.len()))?;
                let gzip = gzip.get_or_insert_with(|| MultiGzDecoder::new(Vec::new()));
                gzip.write_all(piece).map_err(damaged)?;
                self.add(&std::mem::take(gzip.get_mut()), false).await?;
            }
        }
        let last = gzip.map(MultiGzDecoder::finish).transpose();
        let last = last.map_err(damaged)?.unwrap_or_default();
        self.add(&last, true).await?;
        let saved = self.file.map(Replacement::finish).transpose()?;
        let bytes = std::mem::take(&mut self.held.bytes);
        Ok((bytes, saved.map(|()| self.length)))
    }

    async fn add(&mut self, bytes: &[u8], is_last: bool) -> Result<(), Fault> {
        let gate = self.gate;
        gate.charge(per(BYTE, bytes.len()).saturating_mul(1 + self.secrets.passes()))?;
        self.unsearched.extend_from_slice(bytes);
        let ready = self.secrets.hide_front(&mut self.unsearched, is_last);
        self.length += ready.len() as u64;
        if let Some(file) = &self.file {
            file.write(gate, &ready).await?;
        } else if !self.held.try_extend(&ready) {
            let limit = gate.buffer_limit();
            return Err(self.from.fault(format!(
                "the response is larger than the memory limit of {limit} bytes allows"
            )));
        }
        // A small compressed body can keep the loop busy without ever waiting.
        gate.take_turns().await;
        Ok(())
    }
}
