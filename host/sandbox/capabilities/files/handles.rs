//! The files and pipes that a script holds open.

use std::collections::BTreeMap;
use std::io::{Seek, SeekFrom};

use cap_std::fs::OpenOptions;
use rustix::io::Errno;

use super::open_file::{OpenFile, check_room};
use crate::sandbox::capabilities::processes::Pipe;
use crate::sandbox::gate::files;
use crate::sandbox::wit::files::{Handle, OpenMode, Origin};
use crate::sandbox::{DISK_CHANGE, DISK_RELEASE, Fault, Gate, SYSTEM_CALL};

const MAX_OPEN: usize = 200;

pub(crate) enum Opened {
    File(OpenFile),
    Pipe(Pipe),
}

#[derive(Default)]
pub(crate) struct OpenFiles(BTreeMap<Handle, Opened>);

impl OpenFiles {
    /// Asked before opening, so that a refusal has created and started nothing.
    pub fn next_handle(&self, gate: &Gate, last: &mut Handle) -> Result<Handle, Fault> {
        // As in airsl, a trusted script may use all of the process's descriptors.
        let has_room = self.0.len() < MAX_OPEN || gate.blueprint.policy.grants().is_unrestricted();
        let next = last.checked_add(1).filter(|_| has_room);
        *last = next.ok_or_else(|| {
            Fault::invalid(format!("too many open files: the limit is {MAX_OPEN}"))
        })?;
        Ok(*last)
    }

    pub fn insert(&mut self, handle: Handle, opened: Opened) {
        self.0.insert(handle, opened);
    }

    pub fn get(&mut self, handle: Handle) -> Result<&mut Opened, Fault> {
        self.0.get_mut(&handle).ok_or_else(not_open)
    }

    pub fn remove(&mut self, handle: Handle) -> Result<Opened, Fault> {
        self.0.remove(&handle).ok_or_else(not_open)
    }
}

fn not_open() -> Fault {
    Fault::invalid(
        "the file is not open; files opened while a plugin loads do not outlast a restart",
    )
}

pub(super) async fn open(gate: &Gate, spelt: &str, mode: OpenMode) -> Result<OpenFile, Fault> {
    use OpenMode::{Append, AppendUpdate, Read, ReadUpdate, Write, WriteUpdate};
    let (truncates, appends) = (
        matches!(mode, Write | WriteUpdate),
        matches!(mode, Append | AppendUpdate),
    );
    if spelt.is_empty() {
        return Err(Fault::io(spelt, &Errno::NOENT.into()));
    }
    if mode == Read {
        let file = gate.permit("fs.read", files::Read(gate.resolve(spelt)?))?;
        return OpenFile::reading(gate, &file);
    }
    let path = gate.resolve_for_writing(spelt)?;
    let reading = match mode {
        Write | Append => None,
        _ => Some(gate.permit("fs.read", files::Read(path.clone()))?),
    };
    let target = gate.permit("fs.write", files::Write(path))?;
    gate.charge(DISK_CHANGE)?;
    if truncates && !target.is_empty() {
        gate.charge(DISK_RELEASE)?;
    }
    let mut options = OpenOptions::new();
    options
        .write(true)
        .append(appends)
        .create(mode != ReadUpdate)
        .truncate(truncates);
    let mut file = OpenFile::writing(gate, &target, &mut options, reading.as_ref()).await?;
    if mode == Append && file.metadata.is_file() {
        file.file
            .seek(SeekFrom::End(0))
            .map_err(|cause| Fault::io(target.path(), &cause))?;
    }
    Ok(file)
}

/// A hole that the write would leave counts too: it makes the file that much longer.
pub(super) async fn write(gate: &Gate, file: &OpenFile, data: &[u8]) -> Result<(), Fault> {
    let hole = || {
        Some(
            (&file.file)
                .stream_position()
                .ok()?
                .saturating_sub(file.file.metadata().ok()?.len()),
        )
    };
    gate.charge(2 * SYSTEM_CALL)?;
    let hole = gate
        .blueprint
        .policy
        .limits()
        .disk()
        .and_then(|_| hole())
        .unwrap_or(0);
    check_room(gate, hole.saturating_add(data.len() as u64))?;
    gate.meter().take_disk(hole)?;
    file.write(gate, data).await
}

pub(super) fn seek(
    gate: &Gate,
    opened: &Opened,
    origin: Origin,
    offset: i64,
) -> Result<u64, Fault> {
    gate.charge(SYSTEM_CALL)?;
    let Opened::File(file) = opened else {
        return Err(Fault::io("pipe", &Errno::SPIPE.into()));
    };
    let position = match origin {
        Origin::Start => SeekFrom::Start(offset.cast_unsigned()),
        Origin::Current => SeekFrom::Current(offset),
        Origin::End => SeekFrom::End(offset),
    };
    (&file.file)
        .seek(position)
        .map_err(|cause| file.fault(&cause))
}
