//! The `output` interface: many short writes to stdout, which the guest has gathered into one.

use super::streams::Stream;
use crate::sandbox::wit::output;
use crate::sandbox::{CALL, Fault, Host, Stop};

pub(crate) const MAX_BATCH_BYTES: usize = 16 << 10;

impl Host {
    /// Writes the batch of a guest that has been stopped, unless it was written before the stop.
    pub(in crate::sandbox) async fn write_last_batch(&mut self, serial: u32, bytes: &[u8]) {
        if self.last_batch != Some(serial) && !bytes.is_empty() {
            // The run has its reason to stop already.
            let _ = self.streams.write_unbilled(Stream::Stdout, bytes).await;
        }
    }
}

impl output::Host for Host {
    fn room(&mut self) -> wasmtime::Result<u32> {
        self.gate.charge(CALL)?;
        Ok(self.gate.meter().output_left().min(MAX_BATCH_BYTES as u64) as u32)
    }

    async fn deliver(&mut self, serial: u32, bytes: Vec<u8>) -> Result<(), Fault> {
        if bytes.len() > MAX_BATCH_BYTES {
            return Err(Stop::Broken("the guest gathered too much output".into()).into());
        }
        let (gate, counted_before) = (&self.gate, self.gate.meter().output_bytes);
        let written = gate.write_call(false, &bytes).answer(async {
            let written = self.streams.write(Stream::Stdout, &bytes).await?;
            Ok(written.map_err(|cause| (cause.raw_os_error().unwrap_or(0), cause.to_string())))
        });
        let written = written.await;
        if gate.meter().output_bytes != counted_before {
            self.last_batch = Some(serial);
        }
        written?.map_err(|(code, text)| Fault::system("stdout", code, &text))
    }
}
