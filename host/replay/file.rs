//! A recording, and its file: a line with the format version, a checksum, and then MessagePack.

use std::fs::File;
use std::io::{self, Read, Write};
use std::path::Path;
use std::sync::Arc;

use sha2::{Digest, Sha256};

use super::format::{Entry, Header};
use super::recorder::MAX_BYTES;
use crate::base::{Error, Result, advice};
use crate::sandbox::journal::encode;

const MAGIC: &str = "airsl-wasm recording ";
const FORMAT_VERSION: u32 = 1;
const MAX_FILE_BYTES: usize = 2 * MAX_BYTES;

/// An engine's scripts, and everything that they received from outside. Cheap to clone.
///
/// It holds whatever they read, so treat it as you would that data. It holds no
/// [`SecretHeader`](crate::SecretHeader)'s value.
#[derive(Clone)]
pub struct Recording {
    pub(super) header: Header,
    pub(super) entries: Arc<[Entry]>,
}

impl Recording {
    /// Reads a file that [`save`](Self::save) wrote, in this release or an earlier one.
    pub fn load(path: impl AsRef<Path>) -> Result<Self> {
        let path = path.as_ref();
        File::open(path).and_then(read).map_err(|cause| {
            Error::Recording(format!(
                "cannot read the recording `{}`: {cause}",
                path.display()
            ))
        })
    }

    /// Writes a file that only its owner can read. An older one is replaced whole or not at all.
    pub fn save(&self, path: impl AsRef<Path>) -> Result<()> {
        let path = path.as_ref();
        self.write(path).map_err(|cause| {
            Error::Recording(format!(
                "cannot write the recording `{}`: {cause}",
                path.display()
            ))
        })
    }

    fn write(&self, path: &Path) -> io::Result<()> {
        if path.symlink_metadata().is_ok_and(|found| !found.is_file()) {
            return Err(io::Error::other("it is not a regular file"));
        }
        let body = encode(&(&self.header, &self.entries[..]));
        let path = std::path::absolute(path)?;
        let mut file = tempfile::NamedTempFile::new_in(path.parent().unwrap_or(&path))?;
        writeln!(file, "{MAGIC}{FORMAT_VERSION}")?;
        file.write_all(&Sha256::digest(&body))?;
        file.write_all(&body)?;
        file.as_file().sync_all()?;
        file.persist(path)?;
        Ok(())
    }
}

fn read(mut file: File) -> io::Result<Recording> {
    let mut bytes = Vec::new();
    (&mut file)
        .take(MAGIC.len() as u64)
        .read_to_end(&mut bytes)?;
    if bytes != MAGIC.as_bytes() {
        let writer = advice::flag("recording").unwrap_or("a recorder");
        return Err(io::Error::other(format!(
            "it is not a file that {writer} wrote"
        )));
    }
    bytes.clear();
    if file
        .take(MAX_FILE_BYTES as u64 + 1)
        .read_to_end(&mut bytes)?
        > MAX_FILE_BYTES
    {
        return Err(io::Error::other(format!(
            "it is larger than {} MiB",
            MAX_FILE_BYTES >> 20
        )));
    }
    let damaged = || io::Error::other("it is damaged, cut short, or was converted as text");
    let end = bytes
        .iter()
        .position(|&byte| byte == b'\n')
        .ok_or_else(damaged)?;
    let version = str::from_utf8(&bytes[..end])
        .ok()
        .and_then(|text| text.parse::<u32>().ok());
    let version = version.ok_or_else(damaged)?;
    if version != FORMAT_VERSION {
        return Err(io::Error::other(format!(
            "it has format version {version}, and this release knows only version {FORMAT_VERSION}"
        )));
    }
    let (checksum, body) = bytes[end + 1..]
        .split_first_chunk::<32>()
        .ok_or_else(damaged)?;
    if Sha256::digest(body)[..] != checksum[..] {
        return Err(damaged());
    }
    let (header, entries): (Header, Vec<Entry>) =
        rmp_serde::from_slice(body).map_err(io::Error::other)?;
    Ok(Recording {
        header,
        entries: entries.into(),
    })
}

impl std::fmt::Debug for Recording {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Recording")
            .field("build", &self.header.build)
            .finish_non_exhaustive()
    }
}
