//! Running a recording again.

use std::fmt;
use std::io::{self, Write};
use std::sync::{Arc, Mutex};

use super::journal::{Ending, Entry, Halt, Header, THIS_BUILD, Written};
use super::player::Player;
use super::{Journal, Recording};
use crate::sandbox::Task;
use crate::sandbox::wit::sandbox::{Language, Request};
use crate::{
    Breach, Call, Engine, Error, Frame, FuelAccount, LanguageSurface, Policy, Profile,
    ResourceLimits, Result, Run, Runtime, Script, lock, printable,
};

/// More fuel than any run uses.
const AMPLE: u64 = 1 << 62;

/// What came of running a [`Recording`] again.
#[non_exhaustive]
pub struct Replay {
    /// Each call, up to the one that diverged if one did.
    pub runs: Vec<Run<()>>,
    /// The first difference from the recorded run.
    pub divergence: Option<Divergence>,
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
    /// This shows whether an edit changes what the script does. Fuel is not compared.
    pub fn replay_edited(&self, script: &Script) -> Result<Replay> {
        self.play(Some(script))
    }

    fn play(&self, mut edited: Option<&Script>) -> Result<Replay> {
        let exact = self.is_from_this_build() && edited.is_none();
        let player = Arc::new(Player {
            recording: self.clone(),
            exact,
            progress: Mutex::default(),
        });
        let account = FuelAccount::new(0);
        let engine = match engine(&self.header, &player, &account) {
            _ if self.entries.is_empty() => None,
            Ok(engine) => Some(engine),
            Err(_) if lock(&player.progress).divergence.is_some() => None,
            Err(error) => return Err(error),
        };
        let mut runs = Vec::<Run<()>>::new();
        for (request, same_budget, ending) in self.calls() {
            let Some(engine) = engine
                .as_ref()
                .filter(|_| lock(&player.progress).divergence.is_none())
            else {
                break;
            };
            let spent = runs
                .last()
                .filter(|_| same_budget)
                .map_or(0, |run| run.usage.fuel);
            let fuel = match ending.interruption {
                Some(_) if exact => ending.fuel.saturating_sub(spent),
                Some(_) => ending.fuel.saturating_mul(2).min(AMPLE),
                None => AMPLE,
            };
            account.draw(u64::MAX);
            account.refill(fuel);
            let mut call = Call::close();
            call.task = Ok(Task::Recorded(with_source(request.clone(), &mut edited)));
            call.settings.same_budget = same_budget;
            let written_before = lock(&player.progress).output.len();
            let mut run = engine.run(call);

            let progress = &mut *lock(&player.progress);
            for written in &progress.output[written_before..] {
                let stream = if written.to_stderr {
                    &mut run.stderr
                } else {
                    &mut run.stdout
                };
                stream.extend_from_slice(&written.bytes);
            }
            match (&mut progress.divergence, &run.result, ending.error()) {
                (Some(divergence), Err(Error::Cancelled(breach)), _) => {
                    divergence.position = breach.position()
                }
                (None, Err(_), Some(recorded)) => {
                    (run.usage.outcome, run.result) = (recorded.outcome(), Err(recorded))
                }
                _ => {}
            }
            runs.push(run);
        }
        let progress = std::mem::take(&mut *lock(&player.progress));
        Ok(Replay {
            runs,
            divergence: progress.divergence,
            output: progress.output,
        })
    }

    fn calls(&self) -> impl Iterator<Item = (&Request, bool, &Ending)> {
        let mut begun = None;
        self.entries.iter().filter_map(move |entry| {
            match entry {
                Entry::Begin {
                    request,
                    same_budget,
                } => begun = Some((request, *same_budget)),
                Entry::End(ending) => {
                    return begun.take().map(|(request, same)| (request, same, ending));
                }
                Entry::Step(_) => {}
            }
            None
        })
    }
}

impl Ending {
    /// The error that interrupted the recorded call, which a replay can only stand in for.
    fn error(&self) -> Option<Error> {
        let text = self.result.as_ref().err()?;
        let (message, traceback) = text.split_once("\nstack traceback:").unwrap_or((text, ""));
        let mut breach = Breach {
            message: message.into(),
            traceback: traceback.into(),
        };
        // Showing the breach puts its position in front again.
        if breach.position().is_some() {
            breach.message = message
                .find("script `")
                .map_or(message, |start| &message[start..])
                .into();
        }
        match self.interruption.as_ref()? {
            Halt::Timeout => Some(Error::Timeout(breach)),
            Halt::Cancelled => Some(Error::Cancelled(breach)),
            _ => Some(Error::AccountEmpty(breach)),
        }
    }
}

fn with_source(mut request: Request, edited: &mut Option<&Script>) -> Request {
    if let Request::Execute(chunk) | Request::Eval(chunk) | Request::Load(chunk) = &mut request
        && let Some(script) = edited.take()
    {
        chunk.source = script.source().into();
    }
    request
}

fn engine(header: &Header, player: &Arc<Player>, account: &FuelAccount) -> Result<Engine> {
    let settings = &header.settings;
    let language = match settings.language {
        Language::Minimal => LanguageSurface::Minimal,
        Language::Restricted => LanguageSurface::Restricted,
        Language::Full => LanguageSurface::Full,
    };
    let limits = ResourceLimits::none()
        .with_memory(settings.memory_limit)
        .with_instructions(settings.instruction_limit)
        .with_fuel(header.fuel_limit)
        .with_output(header.output_limit)
        .with_disk(header.disk_limit);
    let runtime = Runtime::builder()
        .pooling(false)
        .canonical_nans(header.canonical_nans)
        .build()?;
    let builder = Engine::builder()
        .policy(Policy::pure().with_language(language).with_limits(limits))
        .runtime(&runtime)
        .account(account.clone())
        .journal(Journal::Playing(Arc::clone(player)));
    if settings.profile {
        builder.profile(Profile::new())
    } else {
        builder
    }
    .build()
}
