//! Listing, walking and removing directory trees, within the budget and never through a link.

use std::ffi::OsString;
use std::io;
use std::path::{Path, PathBuf};

use cap_fs_ext::DirExt;
use cap_std::fs::Dir;

use crate::sandbox::gate::files::{Place, Readable, check_depth};
use crate::sandbox::{DISK_CHANGE, DISK_RELEASE, Fault, Gate, NAME_BYTE, SYSTEM_CALL, per};

/// What holding one name costs beyond its bytes.
const NAME_OVERHEAD: usize = 32;

/// Counts the names that one operation holds against the memory limit.
struct Reader<'a> {
    gate: &'a Gate,
    held: usize,
}

struct Entry {
    name: OsString,
    is_directory: bool,
}

struct Level {
    directory: Dir,
    /// Last first.
    remaining: Vec<Entry>,
}

impl Reader<'_> {
    fn hold(&mut self, bytes: usize) -> Result<(), Fault> {
        self.held += bytes + NAME_OVERHEAD;
        if self.held > self.gate.buffer_limit() {
            return Err(Fault::TOO_LARGE);
        }
        Ok(self.gate.charge(per(NAME_BYTE, bytes))?)
    }

    async fn enter(&mut self, opened: io::Result<Dir>, path: &Path) -> Result<Level, Fault> {
        let failed = |cause| Fault::io(path, &cause);
        self.gate.charge(6 * SYSTEM_CALL)?;
        let (directory, mut remaining) = (opened.map_err(failed)?, Vec::new());
        for entry in directory.entries().map_err(failed)? {
            let entry = entry.map_err(failed)?;
            let name = entry.file_name();
            self.hold(name.len())?;
            self.gate.charge(SYSTEM_CALL)?;
            self.gate.take_turns().await;
            remaining.push(Entry {
                name,
                is_directory: entry.file_type().map_err(failed)?.is_dir(),
            });
        }
        remaining.sort_unstable_by(|a, b| b.name.cmp(&a.name));
        Ok(Level {
            directory,
            remaining,
        })
    }

    fn next(&mut self, level: &mut Level) -> Option<Entry> {
        level
            .remaining
            .pop()
            .inspect(|entry| self.held -= entry.name.len() + NAME_OVERHEAD)
    }
}

pub(super) async fn list(gate: &Gate, directory: &Readable<'_>) -> Result<Vec<String>, Fault> {
    let level = Reader { gate, held: 0 }
        .enter(directory.open_directory(), directory.path())
        .await?;
    Ok(level
        .remaining
        .iter()
        .rev()
        .map(|entry| entry.name.to_string_lossy().into())
        .collect())
}

pub(super) async fn walk(gate: &Gate, top: &Readable<'_>) -> Result<Vec<String>, Fault> {
    let root = top.path();
    if top
        .metadata(false)
        .is_ok_and(|metadata| !metadata.is_dir() && !metadata.is_symlink())
    {
        return Ok(Vec::new());
    }
    let mut reader = Reader { gate, held: 0 };
    let mut levels = vec![reader.enter(top.open_directory(), root).await?];
    let (mut relative, mut found) = (PathBuf::new(), Vec::new());
    while let Some(level) = levels.last_mut() {
        let Some(entry) = reader.next(level) else {
            levels.pop();
            relative.pop();
            continue;
        };
        relative.push(&entry.name);
        reader.hold(relative.as_os_str().len())?;
        found.push(relative.to_string_lossy().into());
        if entry.is_directory && top.may_enter(&relative) {
            let opened = level.directory.open_dir_nofollow(&entry.name);
            check_depth(levels.len(), root)?;
            levels.push(reader.enter(opened, &root.join(&relative)).await?);
        } else {
            relative.pop();
        }
    }
    Ok(found)
}

pub(super) async fn remove(gate: &Gate, root: &Path, place: Place<'_>) -> Result<(), Fault> {
    let mut reader = Reader { gate, held: 0 };
    let mut levels = vec![
        reader
            .enter(place.parent.open_dir_nofollow(place.name), root)
            .await?,
    ];
    let mut path = root.to_path_buf();
    while let Some(level) = levels.last_mut() {
        gate.charge(DISK_CHANGE / 4)?;
        gate.take_turns().await;
        let removed = match reader.next(level) {
            Some(Entry {
                name,
                is_directory: true,
            }) => {
                let opened = level.directory.open_dir_nofollow(&name);
                check_depth(levels.len(), root)?;
                path.push(name);
                levels.push(reader.enter(opened, &path).await?);
                continue;
            }
            Some(Entry { name, .. }) => {
                path.push(&name);
                level.directory.remove_file(name)
            }
            None => {
                gate.charge(DISK_RELEASE)?;
                levels.pop();
                let parent = levels
                    .last()
                    .map_or(&place.parent, |level| &level.directory);
                parent.remove_dir(path.file_name().unwrap_or(place.name))
            }
        };
        removed.map_err(|cause| Fault::io(&path, &cause))?;
        path.pop();
    }
    Ok(())
}
