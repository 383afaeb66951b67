//! Replacing a file in one step: a reader finds the old contents or the new, and never a part.

use std::ffi::OsString;
use std::os::unix::fs::PermissionsExt;

use cap_std::fs::{Dir, OpenOptions};
use rustix::io::Errno;

use super::change::{PERMISSION_BITS, charge_for_replacing, random_name};
use super::open_file::{OpenFile, check_room};
use crate::sandbox::gate::files::Place;
use crate::sandbox::{DISK_CHANGE, Fault, Gate};

/// A temporary file beside its target. It is removed unless it is finished, however the write ends.
pub(crate) struct Replacement {
    file: OpenFile,
    scratch: Scratch,
    target: OsString,
}

struct Scratch {
    parent: Dir,
    name: String,
}

impl Drop for Scratch {
    fn drop(&mut self) {
        let _ = self.parent.remove_file(&self.name);
    }
}

impl Replacement {
    /// Stops the run first if `known_bytes` would not fit the disk limit.
    pub async fn begin(gate: &Gate, path: &str, known_bytes: u64) -> Result<Self, Fault> {
        let entry = gate
            .permit_replacing("fs.write", gate.resolve(path)?, false)
            .await?;
        let path = entry.path();
        let failed = |cause| Fault::io(path, &cause);
        gate.charge(2 * DISK_CHANGE)?;
        check_room(gate, known_bytes)?;
        charge_for_replacing(gate, entry.is_empty())?;
        let (target, name) = (entry.place().map_err(failed)?, random_name(".airsl-"));
        let old = target.metadata().ok();
        // If the directory is a root, the temporary file would lie outside it.
        if old.as_ref().is_some_and(|old| old.is_dir()) || !entry.takes_files() {
            return Err(failed(Errno::ISDIR.into()));
        }
        let beside = Place {
            parent: target.parent,
            name: name.as_ref(),
        };
        let opened = beside.open(OpenOptions::new().write(true).create_new(true));
        let scratch = Scratch {
            parent: beside.parent,
            name,
        };
        let file = OpenFile::new(path, opened)?;
        if let Some(old) = old.filter(|old| old.is_file()) {
            let mode = cap_std::fs::PermissionsExt::mode(&old.permissions()) & PERMISSION_BITS;
            file.file
                .set_permissions(std::fs::Permissions::from_mode(mode))
                .map_err(failed)?;
        }
        Ok(Self {
            file,
            scratch,
            target: target.name.into(),
        })
    }

    pub async fn write(&self, gate: &Gate, bytes: &[u8]) -> Result<(), Fault> {
        self.file.write(gate, bytes).await
    }

    pub fn finish(self) -> Result<(), Fault> {
        let Scratch { parent, name } = &self.scratch;
        let renamed = parent.rename(name, parent, &self.target);
        renamed.map_err(|cause| self.file.fault(&cause))
    }
}
