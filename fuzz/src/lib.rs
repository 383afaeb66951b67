//! What the fuzz targets share.

pub mod guest;

use std::fs;
use std::path::{Path, PathBuf};

use tempfile::TempDir;

/// A temporary directory for one input, removed on drop.
pub struct Scratch(TempDir);

impl Default for Scratch {
    fn default() -> Self {
        let temporary = std::env::temp_dir().canonicalize().unwrap();
        Self(tempfile::tempdir_in(temporary).unwrap())
    }
}

impl Scratch {
    pub fn root(&self) -> &Path {
        self.0.path()
    }

    /// Writes a file, and the directories above it.
    pub fn write(&self, name: &str, contents: impl AsRef<[u8]>) -> PathBuf {
        let path = self.root().join(name);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(&path, contents).unwrap();
        path
    }
}
