//! A file that a flag names for a command to write to while scripts run.

use std::fs::{File, Metadata};
use std::io::{self, Write};
use std::os::fd::AsFd;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use airsl_wasm::EngineBuilder;

use crate::outputs::{is_same_file, refuse_inputs};
use crate::terminal::Failure;

#[derive(Clone)]
pub struct Output {
    pub path: PathBuf,
    file: Arc<File>,
}

impl Output {
    pub fn open(path: Option<&Path>, append: bool) -> Result<Option<Self>, Failure> {
        let open = |path: &Path| {
            let opened = File::options().create(true).append(true).open(path);
            let file = opened.and_then(|file| {
                let metadata = file.metadata()?;
                if let Some(stream) = own_stream(&metadata) {
                    return Ok(stream);
                }
                if !append && metadata.is_file() {
                    file.set_len(0)?;
                }
                Ok(file)
            });
            Ok(Self {
                path: path.into(),
                file: file
                    .map_err(|cause| Failure::usage(cannot_write(path, &cause)))?
                    .into(),
            })
        };
        path.map(open).transpose()
    }

    pub fn write(&self, contents: impl FnOnce(&File) -> io::Result<()>) -> Result<(), Failure> {
        contents(&self.file).map_err(|cause| Failure::new(cannot_write(&self.path, &cause)))
    }
}

/// The file of `--audit`, if the flag was given.
#[derive(Clone)]
pub struct AuditFile(Option<Output>);

impl AuditFile {
    /// `inputs` are the files that the command reads.
    pub fn open(path: Option<&Path>, inputs: &[&Path]) -> Result<Self, Failure> {
        path.map(|path| refuse_inputs(path, inputs)).transpose()?;
        Output::open(path, true).map(Self)
    }

    pub fn attach(&self, builder: EngineBuilder) -> EngineBuilder {
        let Some(Output { path, file }) = self.0.clone() else {
            return builder;
        };
        // One write for each line, so that runs which share the file do not interleave.
        builder
            .protect(path)
            .audit(move |record| (&*file).write_all((record.to_json() + "\n").as_bytes()))
    }
}

/// Stdout or stderr, if it leads to this file. Sharing its position keeps what else is written there.
pub fn own_stream(file: &Metadata) -> Option<File> {
    let is_same = |other: Metadata| is_same_file(file, &other);
    [io::stdout().as_fd(), io::stderr().as_fd()]
        .into_iter()
        .filter_map(|stream| stream.try_clone_to_owned().ok().map(File::from))
        .find(|stream| stream.metadata().is_ok_and(is_same))
}

fn cannot_write(path: &Path, cause: &io::Error) -> String {
    format!("cannot write `{}`: {cause}", path.display())
}
