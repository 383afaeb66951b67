//! Keeping runs for replay: a file for each script, session and extension.

use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Mutex};

use crate::plumbing::{lock, reactor};
use crate::replay::Recorder;
use crate::{Error, Result};

/// A file is written whole. Past this size that is done only as it grows, to keep the cost linear.
const ALWAYS_SAVED_BYTES: usize = 1 << 20;

/// The directory.
pub struct Shelf {
    directory: PathBuf,
    count: AtomicU64,
}

pub struct Tape {
    pub recorder: Recorder,
    name: String,
    path: PathBuf,
    /// The size of the recording when it was last saved.
    saved_bytes: Mutex<usize>,
}

impl Shelf {
    pub fn open(directory: &Path) -> Result<Self> {
        std::fs::create_dir_all(directory)
            .and_then(|()| tempfile::tempfile_in(directory))
            .map_err(|cause| {
                let directory = directory.display();
                Error::Config(format!("cannot keep recordings in `{directory}`: {cause}"))
            })?;
        Ok(Self {
            directory: directory.into(),
            count: AtomicU64::new(1),
        })
    }

    /// Names sort by time, and servers that share the directory do not clash.
    pub fn new_tape(&self) -> Arc<Tape> {
        let time = jiff::Timestamp::now().strftime("%Y%m%dT%H%M%SZ");
        let number = self.count.fetch_add(1, Ordering::Relaxed);
        let name = format!("{time}-{number:06}-{:08x}.rec", rand::random::<u32>());
        Arc::new(Tape {
            recorder: Recorder::new(),
            path: self.directory.join(&name),
            saved_bytes: Mutex::new(0),
            name,
        })
    }
}

impl Tape {
    /// Gives the file's name.
    pub async fn save(self: Arc<Self>) -> Result<String, String> {
        let saved = reactor::off_executor(move || {
            let is_due = |saved, now| now <= ALWAYS_SAVED_BYTES || now > saved + saved / 4;
            self.save_if(is_due).map(|()| self.name.clone())
        });
        let saved = saved.await.map_err(|cause| cause.to_string())?;
        saved.map_err(|cause| cause.to_string())
    }

    fn save_if(&self, is_due: impl FnOnce(usize, usize) -> bool) -> Result<()> {
        let (mut saved, now) = (lock(&self.saved_bytes), self.recorder.bytes());
        if is_due(*saved, now) {
            self.recorder.recording()?.save(&self.path)?;
            *saved = now;
        }
        Ok(())
    }
}

impl Drop for Tape {
    fn drop(&mut self) {
        // There is no call left to report a failure to.
        let _ = self.save_if(|saved, now| saved > 0 && now > saved);
    }
}
