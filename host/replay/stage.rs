//! Starting the instances of a recording, and making its calls on them.

use std::sync::Arc;

use super::format::{Ending, Entry, Header};
use super::player::Player;
use crate::base::{Error, ResourceLimits, Result, lock};
use crate::engine::Engine;
use crate::policy::{LanguageSurface, Policy};
use crate::sandbox::wit::sandbox::{Language, Request};
use crate::sandbox::{
    Blueprint, CallSettings, Checkpoint, FuelAccount, Instance, Pristine, Profile, Run, Runtime,
    Script, Task,
};

/// More fuel than any run uses.
const AMPLE: u64 = 1 << 62;

pub(super) struct Stage<'a> {
    player: &'a Player,
    /// The source that takes the place of the first script's, until it has.
    edited: Option<&'a Script>,
    blueprint: Arc<Blueprint>,
    /// Set before each call, so that fuel runs out where the recorded call was interrupted.
    account: FuelAccount,
    instance: Option<Instance>,
    saved: Vec<Checkpoint>,
    runs: Vec<Run<()>>,
}

fn damaged() -> Error {
    Error::Recording("the recording is damaged: its entries are out of order".into())
}

impl<'a> Stage<'a> {
    pub fn new(player: &'a Arc<Player>, edited: Option<&'a Script>) -> Result<Self> {
        let account = FuelAccount::new(0);
        Ok(Self {
            blueprint: blueprint(&player.recording.header, player, &account)?,
            player,
            edited,
            account,
            instance: None,
            saved: Vec::new(),
            runs: Vec::new(),
        })
    }

    /// Plays to the end, or to the first divergence.
    pub async fn play(mut self) -> Result<Vec<Run<()>>> {
        let entries = &self.player.recording.entries;
        while let Some(due) = self.due().filter(|&due| due < entries.len()) {
            let played = self.play_from(&entries[due..]).await;
            // A divergence also stops whatever was under way, which is then no fault of its own.
            if self.due().is_some() {
                played?;
            }
        }
        Ok(self.runs)
    }

    /// The index of the next entry, unless the replay has diverged.
    fn due(&self) -> Option<usize> {
        let progress = lock(&self.player.progress);
        progress.divergence.is_none().then_some(progress.next)
    }

    async fn play_from(&mut self, entries: &[Entry]) -> Result<()> {
        match &entries[0] {
            Entry::Start { saved } => {
                lock(&self.player.progress).next += 1;
                let saved = saved.map(|number| self.saved.get(number).ok_or_else(damaged));
                self.instance = Some(Instance::start(&self.blueprint, saved.transpose()?).await?);
            }
            Entry::Save => {
                lock(&self.player.progress).next += 1;
                let pristine = Pristine::of(&self.blueprint).await?;
                let instance = self.instance.as_mut().ok_or_else(damaged)?;
                self.saved.push(instance.save(&pristine).await?);
            }
            _ => self.call(entries).await?,
        }
        Ok(())
    }

    /// Makes the first call in `entries`. Steps before it are those of an instance that is starting.
    async fn call(&mut self, entries: &[Entry]) -> Result<()> {
        let begun = entries.iter().find_map(|entry| match entry {
            Entry::Begin {
                request,
                same_budget,
            } => Some((request, *same_budget)),
            _ => None,
        });
        let ending = entries.iter().find_map(|entry| match entry {
            Entry::End(ending) => Some(ending),
            _ => None,
        });
        let ((request, same_budget), ending) = begun.zip(ending).ok_or_else(damaged)?;
        let mut instance = match self.instance.take().filter(Instance::is_usable) {
            Some(instance) => instance,
            None => Instance::start(&self.blueprint, None).await?,
        };
        self.fund(ending, same_budget);
        let task = Task::Recorded(with_source(request.clone(), &mut self.edited));
        let settings = CallSettings {
            same_budget,
            ..CallSettings::default()
        };
        let written_before = lock(&self.player.progress).output.len();
        let mut run = instance.run(task, settings).await.and_then(|_| Ok(()));
        self.instance = Some(instance);

        let progress = &mut *lock(&self.player.progress);
        for written in &progress.output[written_before..] {
            let stream = match written.to_stderr {
                true => &mut run.stderr,
                false => &mut run.stdout,
            };
            stream.extend_from_slice(&written.bytes);
        }
        match (
            &mut progress.divergence,
            &run.result,
            ending.interrupting_error(),
        ) {
            (Some(divergence), Err(Error::Cancelled(breach)), _) => {
                divergence.position = breach.position()
            }
            (None, Err(_), Some(recorded)) => {
                (run.usage.outcome, run.result) = (recorded.outcome(), Err(recorded))
            }
            _ => {}
        }
        self.runs.push(run);
        Ok(())
    }

    fn fund(&self, ending: &Ending, same_budget: bool) {
        let earlier = self.runs.last().filter(|_| same_budget);
        let spent = earlier.map_or(0, |run| run.usage.fuel);
        let fuel = match ending.interruption {
            Some(_) if self.player.exact => ending.fuel.saturating_sub(spent),
            Some(_) => ending.fuel.saturating_mul(2).min(AMPLE),
            None => AMPLE,
        };
        self.account.withdraw(u64::MAX);
        self.account.refill(fuel);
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

fn blueprint(
    header: &Header,
    player: &Arc<Player>,
    account: &FuelAccount,
) -> Result<Arc<Blueprint>> {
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
        .journal(Arc::new(Arc::clone(player)));
    if settings.profile {
        builder.profile(Profile::new())
    } else {
        builder
    }
    .finish()
}
