//! The `files` interface: resolve the path, check it at the gate, then act on exactly that path.

mod change;
#[cfg(test)]
mod direct_calls;
mod handles;
mod open_file;
mod place;
mod resolve;
mod tree;

use std::path::{Path, PathBuf};

use cap_std::fs::MetadataExt;

pub(crate) use self::handles::{OpenFiles, Opened};
pub(crate) use self::open_file::read_all;
use self::place::Place;
pub(crate) use self::resolve::{resolve, resolve_root};
use crate::sandbox::wit::files::{
    self, FileKind, Handle, Links, Metadata, OpenMode, Origin, Removal, WriteMode,
};
use crate::sandbox::{BYTE, Fault, Gate, Host, Need, SYSTEM_CALL, per};

fn resolve_with(gate: &Gate, path: &Path, links: Links) -> Result<PathBuf, Fault> {
    match links {
        Links::Follow => resolve(gate, path),
        Links::Keep => resolve::resolve_entry(gate, path),
    }
}

fn readable(
    gate: &Gate,
    operation: &'static str,
    path: &str,
    links: Links,
) -> Result<PathBuf, Fault> {
    let path = resolve_with(gate, path.as_ref(), links)?;
    gate.permit(operation, Need::Read(&path))?;
    Ok(path)
}

fn text(path: &Path) -> String {
    path.to_string_lossy().into()
}

fn stat(gate: &Gate, path: &str, links: Links) -> Result<Metadata, Fault> {
    let path = readable(gate, "fs.stat", path, links)?;
    gate.charge(3 * SYSTEM_CALL)?;
    let found = if links == Links::Follow && resolve::names_descriptor(&path) {
        path.metadata()
            .map(cap_std::fs::Metadata::from_just_metadata)
    } else {
        Place::of(&path).and_then(|place| place.metadata())
    };
    let found = found.map_err(|cause| Fault::io(&path, &cause))?;
    let kind = match found.file_type() {
        kind if kind.is_file() => FileKind::File,
        kind if kind.is_dir() => FileKind::Directory,
        kind if kind.is_symlink() => FileKind::Symlink,
        _ => FileKind::Other,
    };
    Ok(Metadata {
        kind,
        size: found.len(),
        modified: found.mtime(),
        readonly: found.permissions().readonly(),
    })
}

impl files::Host for Host {
    async fn read(&mut self, path: String) -> Result<Vec<u8>, Fault> {
        let gate = &self.gate;
        gate.pass(&[&path], async {
            read_all(gate, &readable(gate, "fs.read", &path, Links::Follow)?).await
        })
        .await
    }

    async fn write(&mut self, path: String, data: Vec<u8>, mode: WriteMode) -> Result<bool, Fault> {
        // Taking the data in is work even if the write is refused.
        self.gate.charge(per(BYTE, data.len()))?;
        self.gate
            .pass(
                &[&path],
                change::write(&self.gate, path.as_ref(), &data, mode),
            )
            .await
    }

    async fn stat(&mut self, path: String, links: Links) -> Result<Metadata, Fault> {
        let gate = &self.gate;
        gate.pass(&[&path], async { stat(gate, &path, links) })
            .await
    }

    async fn canonicalize(&mut self, path: String) -> Result<String, Fault> {
        let gate = &self.gate;
        gate.pass(&[&path], async {
            Ok(text(&readable(gate, "fs.stat", &path, Links::Follow)?))
        })
        .await
    }

    async fn list_directory(&mut self, path: String) -> Result<Vec<String>, Fault> {
        let gate = &self.gate;
        gate.pass(&[&path], async {
            tree::list(gate, &readable(gate, "fs.list", &path, Links::Follow)?).await
        })
        .await
    }

    async fn walk(&mut self, path: String) -> Result<Vec<String>, Fault> {
        let gate = &self.gate;
        gate.pass(&[&path], async {
            tree::walk(gate, &readable(gate, "fs.walk", &path, Links::Follow)?).await
        })
        .await
    }

    async fn make_directory(&mut self, path: String) -> Result<(), Fault> {
        let gate = &self.gate;
        gate.pass(&[&path], async {
            change::make_directory(gate, path.as_ref())
        })
        .await
    }

    async fn remove(&mut self, path: String, what: Removal) -> Result<(), Fault> {
        self.gate
            .pass(&[&path], change::remove(&self.gate, path.as_ref(), what))
            .await
    }

    async fn copy(&mut self, source: String, target: String) -> Result<(), Fault> {
        self.gate
            .pass(
                &[&source, &target],
                change::copy(&self.gate, source.as_ref(), target.as_ref()),
            )
            .await
    }

    async fn rename(&mut self, source: String, target: String, links: Links) -> Result<(), Fault> {
        let gate = &self.gate;
        gate.pass(&[&source, &target], async {
            change::rename(gate, source.as_ref(), target.as_ref(), links)
        })
        .await
    }

    async fn temporary(&mut self, directory: bool) -> Result<String, Fault> {
        let gate = &self.gate;
        gate.pass(&[], async {
            Ok(text(&change::temporary(gate, directory)?))
        })
        .await
    }

    async fn working_directory(&mut self) -> Result<String, Fault> {
        let gate = &self.gate;
        gate.pass(&[], async {
            gate.charge(SYSTEM_CALL)?;
            Ok(text(
                &std::env::current_dir().map_err(|cause| Fault::io(".", &cause))?,
            ))
        })
        .await
    }

    async fn open(&mut self, path: String, mode: OpenMode) -> Result<Handle, Fault> {
        let gate = &self.gate;
        gate.pass(&[&path], async {
            let handle = self
                .files
                .next_handle(gate, &mut self.carried.last_handle)?;
            let file = handles::open(gate, path.as_ref(), mode).await?;
            self.files.insert(handle, Opened::File(file));
            Ok(handle)
        })
        .await
    }

    async fn read_chunk(&mut self, handle: Handle, most: u32) -> Result<Vec<u8>, Fault> {
        let gate = &self.gate;
        gate.pass(&[], async {
            match self.files.get(handle)? {
                Opened::File(file) => file.read(gate, most as usize).await,
                Opened::Pipe(pipe) => pipe.read(&self.streams, most as usize).await,
            }
        })
        .await
    }

    async fn write_chunk(&mut self, handle: Handle, data: Vec<u8>) -> Result<(), Fault> {
        let gate = &self.gate;
        gate.charge(per(BYTE, data.len()))?;
        gate.pass(&[], async {
            match self.files.get(handle)? {
                Opened::File(file) => handles::write(gate, file, &data).await,
                Opened::Pipe(pipe) => pipe.write(&self.streams, &data).await,
            }
        })
        .await
    }

    async fn seek(&mut self, handle: Handle, origin: Origin, offset: i64) -> Result<u64, Fault> {
        let gate = &self.gate;
        gate.pass(&[], async {
            handles::seek(gate, self.files.get(handle)?, origin, offset)
        })
        .await
    }

    async fn close(&mut self, handle: Handle) -> wasmtime::Result<()> {
        self.gate.meter().host_call(SYSTEM_CALL)?;
        // A handle from before a restart names nothing, and there is nothing to close.
        drop(self.files.remove(handle));
        Ok(())
    }
}
