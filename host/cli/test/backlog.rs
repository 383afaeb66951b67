//! What files that run at once must wait for: room for their output, and their turn at stdin.

use std::io;
use std::sync::{Condvar, Mutex, MutexGuard, PoisonError};

/// The output that may wait for the report, of all files together.
const MAX_BYTES: usize = 64 << 20;
/// At least what a piece of output takes besides its data.
const PIECE_BYTES: usize = 128;

/// Files are known by their positions in the report.
pub struct Backlog {
    state: Mutex<State>,
    changed: Condvar,
}

#[derive(Default)]
struct State {
    /// The file that is being reported. All before it have ended.
    current: usize,
    bytes_by_file: Vec<usize>,
    bytes: usize,
    is_closed: bool,
}

impl Backlog {
    pub fn new(files: usize) -> Self {
        let state = State {
            bytes_by_file: vec![0; files],
            ..State::default()
        };
        Self {
            state: Mutex::new(state),
            changed: Condvar::new(),
        }
    }

    /// Waits for room. The current file can always add one piece, since the others wait for it.
    pub fn add(&self, file: usize, bytes: usize) -> io::Result<()> {
        let mut state = self.when(|state| {
            state.bytes < MAX_BYTES || (state.current == file && state.bytes_by_file[file] == 0)
        })?;
        state.bytes += bytes + PIECE_BYTES;
        state.bytes_by_file[file] += bytes + PIECE_BYTES;
        Ok(())
    }

    pub fn remove(&self, file: usize, bytes: usize) {
        self.change(|state| {
            state.bytes -= bytes + PIECE_BYTES;
            state.bytes_by_file[file] -= bytes + PIECE_BYTES;
        });
    }

    pub fn wait_for_turn(&self, file: usize) -> io::Result<()> {
        self.when(|state| state.current == file).map(drop)
    }

    pub fn start_turn(&self, file: usize) {
        self.change(|state| state.current = file);
    }

    /// Makes every wait fail.
    pub fn close(&self) {
        self.change(|state| state.is_closed = true);
    }

    fn change(&self, change: impl FnOnce(&mut State)) {
        change(&mut self.state.lock().unwrap_or_else(PoisonError::into_inner));
        self.changed.notify_all();
    }

    fn when(&self, is_ready: impl Fn(&State) -> bool) -> io::Result<MutexGuard<'_, State>> {
        let state = self.state.lock().unwrap_or_else(PoisonError::into_inner);
        let waited = (self.changed).wait_while(state, |state| !state.is_closed && !is_ready(state));
        let state = waited.unwrap_or_else(PoisonError::into_inner);
        match state.is_closed {
            true => Err(io::ErrorKind::BrokenPipe.into()),
            false => Ok(state),
        }
    }
}
