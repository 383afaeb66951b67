//! The `files` interface: resolve the path, check it at the gate, then act on exactly that path.

mod change;
mod entries;
mod handles;
mod open_file;
mod replacement;
mod tree;

use std::path::Path;

use cap_std::fs::MetadataExt;

pub(crate) use self::handles::{OpenFiles, Opened};
pub(crate) use self::open_file::read_all;
pub(crate) use self::replacement::Replacement;
use crate::sandbox::gate::files::{Read, Readable};
use crate::sandbox::wit::files::{
    self, FileKind, Handle, Links, Metadata, OpenMode, Origin, Removal, WriteMode,
};
use crate::sandbox::{BYTE, Fault, Gate, Host, SYSTEM_CALL, per};

fn readable<'g>(
    gate: &'g Gate,
    operation: &'static str,
    path: &str,
) -> Result<Readable<'g>, Fault> {
    gate.permit(operation, Read(gate.resolve(path)?))
}

fn text(path: &Path) -> String {
    path.to_string_lossy().into()
}

fn stat(gate: &Gate, path: &str, links: Links) -> Result<Metadata, Fault> {
    let entry = gate.permit("fs.stat", Read(gate.resolve_with(path, links)?))?;
    gate.charge(3 * SYSTEM_CALL)?;
    let found = entry.metadata(links == Links::Follow);
    let found = found.map_err(|cause| Fault::io(entry.path(), &cause))?;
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
        let call = gate.call("files.read", &(&path,)).naming(&[&path]);
        call.serve(async { read_all(gate, &readable(gate, "fs.read", &path)?).await })
            .await
    }

    async fn write(&mut self, path: String, data: Vec<u8>, mode: WriteMode) -> Result<bool, Fault> {
        let gate = &self.gate;
        let call = gate
            .call("files.write", &(&path, &data, mode))
            .naming(&[&path]);
        call.costing(per(BYTE, data.len()))
            .serve(change::write(gate, &path, &data, mode))
            .await
    }

    async fn stat(&mut self, path: String, links: Links) -> Result<Metadata, Fault> {
        let gate = &self.gate;
        let call = gate.call("files.stat", &(&path, links)).naming(&[&path]);
        call.serve(async { stat(gate, &path, links) }).await
    }

    async fn canonicalize(&mut self, path: String) -> Result<String, Fault> {
        let gate = &self.gate;
        let call = gate.call("files.canonicalize", &(&path,)).naming(&[&path]);
        call.serve(async { Ok(text(readable(gate, "fs.stat", &path)?.path())) })
            .await
    }

    async fn list_directory(&mut self, path: String) -> Result<Vec<String>, Fault> {
        let gate = &self.gate;
        let call = gate
            .call("files.list_directory", &(&path,))
            .naming(&[&path]);
        call.serve(async { tree::list(gate, &readable(gate, "fs.list", &path)?).await })
            .await
    }

    async fn walk(&mut self, path: String) -> Result<Vec<String>, Fault> {
        let gate = &self.gate;
        let call = gate.call("files.walk", &(&path,)).naming(&[&path]);
        call.serve(async { tree::walk(gate, &readable(gate, "fs.walk", &path)?).await })
            .await
    }

    async fn make_directory(&mut self, path: String) -> Result<(), Fault> {
        let gate = &self.gate;
        let call = gate
            .call("files.make_directory", &(&path,))
            .naming(&[&path]);
        call.serve(async { change::make_directory(gate, &path) })
            .await
    }

    async fn remove(&mut self, path: String, what: Removal) -> Result<(), Fault> {
        let gate = &self.gate;
        let call = gate.call("files.remove", &(&path, what)).naming(&[&path]);
        call.serve(change::remove(gate, &path, what)).await
    }

    async fn copy(&mut self, source: String, target: String) -> Result<(), Fault> {
        let gate = &self.gate;
        let call = gate
            .call("files.copy", &(&source, &target))
            .naming(&[&source, &target]);
        call.serve(change::copy(gate, &source, &target)).await
    }

    async fn rename(&mut self, source: String, target: String, links: Links) -> Result<(), Fault> {
        let gate = &self.gate;
        let call = gate
            .call("files.rename", &(&source, &target, links))
            .naming(&[&source, &target]);
        call.serve(change::rename(gate, &source, &target, links))
            .await
    }

    async fn temporary(&mut self, directory: bool) -> Result<String, Fault> {
        let gate = &self.gate;
        let call = gate.call("files.temporary", &(directory,));
        call.serve(async { Ok(text(&change::temporary(gate, directory)?)) })
            .await
    }

    async fn working_directory(&mut self) -> Result<String, Fault> {
        let gate = &self.gate;
        let call = gate.call("files.working_directory", &());
        call.serve(async { Ok(text(&gate.working_directory()?)) })
            .await
    }

    async fn open(&mut self, path: String, mode: OpenMode) -> Result<Handle, Fault> {
        let gate = &self.gate;
        let call = gate.call("files.open", &(&path, mode)).naming(&[&path]);
        call.serve(async {
            let handle = self
                .files
                .next_handle(gate, &mut self.carried.last_handle)?;
            let file = handles::open(gate, &path, mode).await?;
            self.files.insert(handle, Opened::File(file));
            Ok(handle)
        })
        .await
    }

    async fn read_chunk(&mut self, handle: Handle, most: u32) -> Result<Vec<u8>, Fault> {
        let gate = &self.gate;
        let call = gate.call("files.read_chunk", &(handle, most));
        call.serve(async {
            match self.files.get(handle)? {
                Opened::File(file) => file.read(gate, most as usize).await,
                Opened::Pipe(pipe) => pipe.read(&self.streams, most as usize).await,
            }
        })
        .await
    }

    async fn write_chunk(&mut self, handle: Handle, data: Vec<u8>) -> Result<(), Fault> {
        let gate = &self.gate;
        let call = gate.call("files.write_chunk", &(handle, &data));
        call.costing(per(BYTE, data.len()))
            .serve(async {
                match self.files.get(handle)? {
                    Opened::File(file) => handles::write(gate, file, &data).await,
                    Opened::Pipe(pipe) => pipe.write(&self.streams, &data).await,
                }
            })
            .await
    }

    async fn seek(&mut self, handle: Handle, origin: Origin, offset: i64) -> Result<u64, Fault> {
        let gate = &self.gate;
        let call = gate.call("files.seek", &(handle, origin, offset));
        call.serve(async { handles::seek(gate, self.files.get(handle)?, origin, offset) })
            .await
    }

    async fn close(&mut self, handle: Handle) -> wasmtime::Result<()> {
        let call = self
            .gate
            .call("files.close", &(handle,))
            .costing(SYSTEM_CALL);
        // A handle from before a restart names nothing, and there is nothing to close.
        call.observe(|| drop(self.files.remove(handle)));
        Ok(())
    }
}
