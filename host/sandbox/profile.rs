//! Where a script's fuel goes, or which of its lines run.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex};

use crate::base::{Frame, lock};

/// Past this much text, new stacks are counted together, so that a profile stays bounded.
const MAX_STACK_BYTES: usize = 32 << 20;
const OVERFLOW: &str = "(other stacks): in ?";
/// What the names and the counters of a profile of lines may take up.
const MAX_LINE_BYTES: usize = 64 << 20;
const BYTES_PER_FILE: usize = 512;
const BYTES_PER_LINE: usize = 32;

/// Fuel by call stack, gathered from the engines that it is given to. Clones are the same profile.
#[derive(Clone, Debug, Default)]
pub struct Profile(Arc<Mutex<Samples>>);

#[derive(Debug, Default)]
struct Samples {
    fuel_by_traceback: BTreeMap<String, u64>,
    bytes: usize,
    counts_lines: bool,
    /// Each file's place in `lines`, by its name.
    files: BTreeMap<String, u32>,
    lines: Vec<BTreeMap<u32, u64>>,
}

impl Profile {
    /// An empty profile, for [`EngineBuilder::profile`](crate::EngineBuilder::profile).
    pub fn new() -> Self {
        Self::default()
    }

    /// An empty profile that counts [`lines`](Self::lines), and samples no stacks.
    ///
    /// An engine that has one cannot be recorded.
    pub fn of_lines() -> Self {
        let profile = Self::default();
        lock(&profile.0).counts_lines = true;
        profile
    }

    /// For each script and module that has run, by its name: how often each line with code was entered.
    ///
    /// The script can choose these names. Lines that run inside a `__gc` handler, or after
    /// `debug.sethook`, are not counted.
    pub fn lines(&self) -> BTreeMap<String, BTreeMap<u32, u64>> {
        let samples = lock(&self.0);
        let files = samples.files.iter();
        files
            .map(|(name, &file)| (name.clone(), samples.lines[file as usize].clone()))
            .collect()
    }

    /// Each stack seen so far, outermost frame first, with the fuel burnt at its innermost.
    pub fn stacks(&self) -> Vec<(Vec<Frame>, u64)> {
        let frames = |traceback: &str| traceback.lines().rev().filter_map(Frame::parse).collect();
        let samples = lock(&self.0);
        samples
            .fuel_by_traceback
            .iter()
            .map(|(traceback, &fuel)| (frames(traceback), fuel))
            .collect()
    }

    pub(crate) fn counts_lines(&self) -> bool {
        lock(&self.0).counts_lines
    }

    /// The file's number, or `None` if the profile is full.
    pub(crate) fn add_file(&self, name: String, lines: &[u32]) -> Option<u32> {
        let mut samples = lock(&self.0);
        if let Some(&known) = samples.files.get(&name) {
            return Some(known);
        }
        let bytes = samples.bytes + BYTES_PER_FILE + name.len() + BYTES_PER_LINE * lines.len();
        if bytes > MAX_LINE_BYTES {
            return None;
        }
        let file = samples.lines.len() as u32;
        samples.bytes = bytes;
        samples.files.insert(name, file);
        let counts = lines.iter().map(|&line| (line, 0)).collect();
        samples.lines.push(counts);
        Some(file)
    }

    /// Passes over a line that [`add_file`](Self::add_file) was not given.
    pub(crate) fn count_line(&self, file: u32, line: u32) {
        let mut samples = lock(&self.0);
        let lines = samples.lines.get_mut(file as usize);
        if let Some(count) = lines.and_then(|lines| lines.get_mut(&line)) {
            *count += 1;
        }
    }

    pub(crate) fn add(&self, mut traceback: String, fuel: u64) {
        let mut samples = lock(&self.0);
        if !samples.fuel_by_traceback.contains_key(&traceback) {
            samples.bytes = samples.bytes.saturating_add(traceback.len());
            if samples.bytes > MAX_STACK_BYTES {
                traceback = OVERFLOW.into();
            }
        }
        *samples.fuel_by_traceback.entry(traceback).or_default() += fuel;
    }
}
