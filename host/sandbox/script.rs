//! Lua source, with its name, arguments and `require` root.

use std::fs::File;
use std::io::{self, Read};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use crate::base::{Error, Result};

const MAX_SOURCE_BYTES: u64 = 64 << 20;
/// Where a LuaRocks tree keeps its modules.
pub(crate) const ROCKS: &str = "share/lua/5.4";

/// A chunk of Lua, ready to run any number of times. Cheap to clone.
///
/// The source must be UTF-8. A byte-order mark and a `#!` line are skipped.
#[derive(Clone, Debug)]
#[must_use]
pub struct Script {
    pub(crate) name: String,
    pub(crate) source: Arc<[u8]>,
    pub(crate) args: Vec<String>,
    pub(crate) root: Option<PathBuf>,
}

impl Script {
    pub(crate) const DEFAULT_NAME: &str = "script";

    /// A script named `script`, with no `require` root.
    pub fn from_source(source: impl AsRef<[u8]>) -> Self {
        Self {
            name: Self::DEFAULT_NAME.into(),
            source: source.as_ref().into(),
            args: Vec::new(),
            root: None,
        }
    }

    /// Reads a script of up to 64 MiB. It is named by its path, and can `require` what lies beside it.
    pub fn from_file(path: impl AsRef<Path>) -> Result<Self> {
        let path = path.as_ref();
        let file = File::open(path).map_err(|cause| Error::Unreadable {
            path: path.into(),
            cause,
        })?;
        let directory = path
            .parent()
            .filter(|parent| !parent.as_os_str().is_empty());
        Ok(Self::from_reader(path.to_string_lossy(), file)?
            .with_root(directory.unwrap_or(Path::new("."))))
    }

    /// Reads a script of up to 64 MiB, with no `require` root.
    pub fn from_reader(name: impl Into<String>, reader: impl Read) -> Result<Self> {
        let (name, mut source) = (name.into(), Vec::new());
        let cause = match reader.take(MAX_SOURCE_BYTES + 1).read_to_end(&mut source) {
            Ok(length) if length as u64 <= MAX_SOURCE_BYTES => {
                return Ok(Self::from_source(source).with_name(name));
            }
            Ok(_) => io::Error::other("it is larger than 64 MiB"),
            Err(cause) => cause,
        };
        Err(Error::Unreadable {
            path: name.into(),
            cause,
        })
    }

    /// Sets the name in error positions and in `arg[0]`.
    pub fn with_name(self, name: impl Into<String>) -> Self {
        Self {
            name: name.into(),
            ..self
        }
    }

    /// Sets `arg[1]` onwards.
    pub fn with_args(self, args: impl IntoIterator<Item = impl Into<String>>) -> Self {
        Self {
            args: args.into_iter().map(Into::into).collect(),
            ..self
        }
    }

    /// Lets the script `require` the Lua files under `directory`, with no read grant.
    pub fn with_root(self, directory: impl Into<PathBuf>) -> Self {
        Self {
            root: Some(directory.into()),
            ..self
        }
    }

    /// The name in error positions.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// The source as it was given.
    pub fn source(&self) -> &[u8] {
        &self.source
    }
}
