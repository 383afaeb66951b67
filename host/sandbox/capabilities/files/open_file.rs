//! An open file, with its reads and writes charged and bounded.

use std::fs::{File, Metadata};
use std::io::{self, Read, Write};
use std::os::fd::AsFd;
use std::path::{Path, PathBuf};
use std::time::Duration;

use cap_std::fs::OpenOptions;
use rustix::io::Errno;

use crate::sandbox::capabilities::descriptor;
use crate::sandbox::gate::files::{Readable, Writable};
use crate::sandbox::{BYTE, DELIVERED_BYTE, Fault, Gate, SYSTEM_CALL, Stop, per};

/// The most that is read or written between two looks at the budget.
pub(crate) const CHUNK_BYTES: usize = 256 * 1024;
const FIFO_RETRY: Duration = Duration::from_millis(10);

pub(crate) struct OpenFile {
    pub file: File,
    pub path: PathBuf,
    /// As it was on opening.
    pub metadata: Metadata,
}

impl OpenFile {
    pub(super) fn reading(gate: &Gate, file: &Readable) -> Result<Self, Fault> {
        gate.charge(3 * SYSTEM_CALL)?;
        Self::new(file.path(), file.open())
    }

    pub(super) async fn writing(
        gate: &Gate,
        file: &Writable,
        options: &mut OpenOptions,
        reading: Option<&Readable<'_>>,
    ) -> Result<Self, Fault> {
        gate.charge(3 * SYSTEM_CALL)?;
        loop {
            match file.open(options, reading) {
                // A FIFO cannot be opened for writing until it has a reader.
                Err(cause)
                    if Errno::from_io_error(&cause) == Some(Errno::NXIO) && file.is_fifo() =>
                {
                    gate.wait(async { tokio::time::sleep(FIFO_RETRY).await })
                        .await?;
                }
                opened => return Self::new(file.path(), opened),
            }
        }
    }

    pub(super) fn new(path: &Path, opened: io::Result<File>) -> Result<Self, Fault> {
        let described = opened.and_then(|file| {
            Ok(Self {
                metadata: file.metadata()?,
                file,
                path: path.into(),
            })
        });
        described.map_err(|cause| Fault::io(path, &cause))
    }

    pub fn fault(&self, cause: &io::Error) -> Fault {
        Fault::io(&self.path, cause)
    }

    /// Up to `most` bytes; none at the end.
    pub async fn read(&self, gate: &Gate, most: usize) -> Result<Vec<u8>, Fault> {
        let most = most.min(CHUNK_BYTES);
        gate.take_turns().await;
        if !self.metadata.is_file() {
            return descriptor::read(gate, self.file.as_fd(), most)
                .await?
                .map_err(|cause| self.fault(&cause));
        }
        let mut bytes = Vec::with_capacity(most);
        (&self.file)
            .take(most as u64)
            .read_to_end(&mut bytes)
            .map_err(|cause| self.fault(&cause))?;
        gate.charge(SYSTEM_CALL + per(BYTE, bytes.len()))?;
        Ok(bytes)
    }

    pub async fn read_to_end(&self, gate: &Gate) -> Result<Vec<u8>, Fault> {
        let limit = gate.buffer_limit();
        if self.metadata.len() > limit as u64 {
            return Err(Fault::TOO_LARGE);
        }
        let mut all = Vec::with_capacity(self.metadata.len() as usize);
        loop {
            match self.read(gate, CHUNK_BYTES).await? {
                chunk if chunk.is_empty() => return Ok(all),
                chunk if all.len() + chunk.len() > limit => return Err(Fault::TOO_LARGE),
                chunk => all.extend_from_slice(&chunk),
            }
        }
    }

    /// Counts `bytes` against the disk limit, and writes them.
    pub async fn write(&self, gate: &Gate, bytes: &[u8]) -> Result<(), Fault> {
        gate.meter().take_disk(bytes.len() as u64)?;
        if !self.metadata.is_file() {
            gate.charge(descriptor::write_price(bytes.len()))?;
            return descriptor::write(gate, self.file.as_fd(), bytes)
                .await?
                .map_err(|cause| self.fault(&cause));
        }
        for chunk in bytes.chunks(CHUNK_BYTES) {
            gate.charge(SYSTEM_CALL + per(DELIVERED_BYTE, chunk.len()))?;
            gate.take_turns().await;
            (&self.file)
                .write_all(chunk)
                .map_err(|cause| self.fault(&cause))?;
        }
        Ok(())
    }
}

/// Stops the run unless `bytes` more fit the disk limit. Nothing is counted until it is written.
pub(super) fn check_room(gate: &Gate, bytes: u64) -> Result<(), Stop> {
    let mut meter = gate.meter();
    match meter.limits.disk() {
        Some(limit) if meter.disk_bytes.saturating_add(bytes) > limit => {
            Err(meter.stop(Stop::Disk))
        }
        _ => Ok(()),
    }
}

pub(crate) async fn read_all(gate: &Gate, file: &Readable<'_>) -> Result<Vec<u8>, Fault> {
    OpenFile::reading(gate, file)?.read_to_end(gate).await
}
