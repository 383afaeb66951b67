//! A tenant's latest calls on this replica.

use std::collections::VecDeque;
use std::sync::{Arc, Mutex};
use std::time::SystemTime;

use tempfile::TempPath;

use super::CallLabel;
use crate::Usage;
use crate::service::lock;

const MOST_CALLS: usize = 100;
/// Of each stream, and of an error's message.
const MOST_TEXT_BYTES: usize = 4096;
const MOST_BYTES: usize = 128 << 10;
/// A recording can be as large as all that its call read.
const MOST_RECORDINGS: usize = 10;

pub struct PastCall {
    pub label: Arc<CallLabel>,
    pub ended: SystemTime,
    pub usage: Usage,
    pub stdout: String,
    pub stderr: String,
    /// Its kind and its message.
    pub error: Option<(&'static str, String)>,
    /// The file is removed when this is dropped.
    pub recording: Option<Arc<TempPath>>,
}

impl PastCall {
    fn bytes(&self) -> usize {
        let message = self.error.as_ref().map_or(0, |(_, message)| message.len());
        self.stdout.len() + self.stderr.len() + message
    }
}

/// The beginning of `text`, as much as the history keeps.
pub fn excerpt(text: &str) -> String {
    text[..text.floor_char_boundary(MOST_TEXT_BYTES)].into()
}

#[derive(Default)]
pub struct History(Mutex<Calls>);

#[derive(Default)]
struct Calls {
    newest_first: VecDeque<PastCall>,
    bytes: usize,
}

impl History {
    pub fn add(&self, call: PastCall) {
        let mut calls = lock(&self.0);
        if call.recording.is_some() {
            let recorded = calls
                .newest_first
                .iter_mut()
                .filter(|call| call.recording.is_some());
            recorded
                .skip(MOST_RECORDINGS - 1)
                .for_each(|call| call.recording = None);
        }
        calls.bytes += call.bytes();
        calls.newest_first.push_front(call);
        while calls.newest_first.len() > MOST_CALLS || calls.bytes > MOST_BYTES {
            calls.bytes -= calls.newest_first.pop_back().map_or(0, |call| call.bytes());
        }
    }

    /// What `view` makes of each call, newest first.
    pub fn select<T>(&self, view: impl FnMut(&PastCall) -> Option<T>) -> Vec<T> {
        lock(&self.0).newest_first.iter().filter_map(view).collect()
    }
}
