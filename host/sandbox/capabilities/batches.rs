//! The `output` interface: many short writes to stdout, which the guest has gathered into one.

use super::streams::Stream;
use crate::sandbox::wit::output;
use crate::sandbox::{CALL, Fault, Host, SYSTEM_CALL, Stop};

pub(crate) const MAX_BATCH_BYTES: usize = 16 << 10;

impl Host {
    /// How much may be gathered: nothing where someone sees or keeps each write by itself.
    fn batch_room(&self) -> usize {
        let (gate, streams) = (&self.gate, &self.streams);
        // Whether it is a terminal must not change the fuel of a run that has to repeat.
        let is_seen = gate.is_journaled()
            || gate.blueprint.options.output_watcher.is_some()
            || gate.blueprint.options.profile.is_some()
            || (!gate.blueprint.is_repeatable() && streams.is_terminal(Stream::Stdout));
        match is_seen || streams.stdout_has_failed() {
            true => 0,
            false => gate.meter().output_left().min(MAX_BATCH_BYTES as u64) as usize,
        }
    }

    /// Writes a batch, unless it is the one that was written last. A stop does not prevent that.
    pub(in crate::sandbox) async fn write_batch(
        &mut self,
        serial: u32,
        bytes: &[u8],
    ) -> Result<std::io::Result<()>, Stop> {
        if self.last_batch.replace(serial) == Some(serial) || bytes.is_empty() {
            return Ok(Ok(()));
        }
        if bytes.len() > MAX_BATCH_BYTES || self.gate.is_journaled() {
            let reason = "the guest gathered output that it had no room for";
            return Err(self.gate.meter().stop(Stop::Broken(reason.into())));
        }
        self.streams.write_then_charge(Stream::Stdout, bytes).await
    }
}

impl output::Host for Host {
    fn room(&mut self) -> wasmtime::Result<u32> {
        self.gate.charge(CALL + SYSTEM_CALL)?;
        Ok(self.batch_room() as u32)
    }

    async fn deliver(&mut self, serial: u32, bytes: Vec<u8>) -> Result<(), Fault> {
        let written = self.write_batch(serial, &bytes).await?;
        self.gate.meter().host_call(0)?;
        self.gate.take_turns().await;
        written.map_err(|cause| Fault::io("stdout", &cause))
    }
}
