//! Running a recording again.

use std::fmt;
use std::io::{self, Write};
use std::sync::{Arc, Mutex};

use super::Recording;
use super::format::THIS_BUILD;
use super::player::Player;
use super::stage::Stage;
use crate::base::text::printable;
use crate::base::{Frame, Result, lock, reactor};
use crate::sandbox::journal::Written;
use crate::sandbox::{Run, Script};

/// What came of running a [`Recording`] again.
#[non_exhaustive]
pub struct Replay {
    /// Each call, up to the one that diverged if one did. A plugin's loading counts as a call, and
    /// its calls come one instance at a time.
    pub runs: Vec<Run<()>>,
    /// The first difference from the recorded run.
    pub divergence: Option<Divergence>,
    /// Up to 20 ways in which an edited script would have changed files, the store or variables
    /// differently, in words. None of these is a divergence.
    pub changed_effects: Vec<String>,
    output: Vec<Written>,
}

/// Where a replay first differed from the recorded run.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Divergence {
    /// The recording's entry, counted from 1.
    pub step: usize,
    /// Where the script was, unless it had ended.
    pub position: Option<Frame>,
    /// What the recorded run did, in words.
    pub recorded: String,
    /// What the replay did instead.
    pub replayed: String,
}

impl fmt::Display for Divergence {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "the replay diverges at step {}", self.step)?;
        if let Some(Frame {
            file,
            line: Some(line),
            ..
        }) = &self.position
        {
            write!(f, ", {}:{line}", printable(file))?;
        }
        let (recorded, replayed) = (printable(&self.recorded), printable(&self.replayed));
        write!(f, "\n  the recorded run {recorded}\n  this run {replayed}")
    }
}

impl Replay {
    /// Writes the output of all the calls, in the order that it was produced.
    pub fn write_output(&self, mut stdout: impl Write, mut stderr: impl Write) -> io::Result<()> {
        self.output.iter().try_for_each(|written| {
            let stream: &mut dyn Write = if written.to_stderr {
                &mut stderr
            } else {
                &mut stdout
            };
            stream
                .write_all(&written.bytes)
                .and_then(|()| stream.flush())
        })
    }
}

impl fmt::Debug for Replay {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Replay")
            .field("runs", &self.runs)
            .field("divergence", &self.divergence)
            .finish_non_exhaustive()
    }
}

impl Recording {
    /// Whether this very interpreter made it. Another burns other fuel, so fuel is then not compared.
    pub fn is_from_this_build(&self) -> bool {
        self.header.build == THIS_BUILD
    }

    /// Runs the recorded calls again, blocking this thread.
    ///
    /// The engine has no grant, and nothing outside it is read or changed. It has the recorded
    /// limits, but no time limit.
    pub fn replay(&self) -> Result<Replay> {
        self.play(None)
    }

    /// As [`replay`](Self::replay), with the source of `script` in place of the first script's.
    ///
    /// The script must ask for the same input in the same order, and end in the same way. Its output
    /// and its other calls that bring nothing in are free to change, and fuel is not compared.
    pub fn replay_edited(&self, script: &Script) -> Result<Replay> {
        self.play(Some(script))
    }

    fn play(&self, edited: Option<&Script>) -> Result<Replay> {
        let player = Arc::new(Player {
            recording: self.clone(),
            exact: self.is_from_this_build() && edited.is_none(),
            is_edited: edited.is_some(),
            progress: Mutex::default(),
        });
        let runs = reactor::block_on(Stage::new(&player, edited)?.play())?;
        let progress = std::mem::take(&mut *lock(&player.progress));
        Ok(Replay {
            runs,
            divergence: progress.divergence,
            changed_effects: progress.edits.changes,
            output: progress.output,
        })
    }
}
