//! Running the entries of the crontab when they are due.

use std::collections::HashMap;
use std::path::PathBuf;
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use sha2::{Digest, Sha256};

use super::state::Saved;
use super::{AgentError, AgentHost, CrontabEntry, EventKind, Result, RunRequest, Trigger};
use crate::{CancelToken, HostResult};

const TICK: Duration = Duration::from_millis(250);
const RELOAD_DELAY: Duration = Duration::from_millis(500);
const PROMPT: &str = "This is a scheduled run.";
const SPEAKER: &str = "crontab";
/// A claim from further ahead than this was made by a wrong clock, and must not block its entry.
const MAX_CLOCK_SKEW: Duration = Duration::from_secs(3600);

fn stamp(time: SystemTime) -> Vec<u8> {
    let since = time.duration_since(UNIX_EPOCH).unwrap_or_default();
    since.as_micros().to_string().into_bytes()
}

fn stamped_time(stamp: &[u8]) -> Option<SystemTime> {
    UNIX_EPOCH.checked_add(Duration::from_micros(
        str::from_utf8(stamp).ok()?.parse().ok()?,
    ))
}

/// Runs a workspace's `agents/crontab.lua`, on the host's [clock](super::AgentHostBuilder::clock).
///
/// Schedulers that share a [state store](super::AgentHostBuilder::state_store) fire each entry once
/// between them, if the store has compare-and-set, as the default one does.
#[derive(Debug)]
pub struct Scheduler {
    host: AgentHost,
    /// Each with the time that it is next due, if it is a cron entry.
    entries: Vec<(CrontabEntry, Option<SystemTime>)>,
    fingerprint: Vec<(PathBuf, Option<(u64, SystemTime)>)>,
    /// When a change that has not been loaded yet was last seen.
    changed: Option<SystemTime>,
}

impl Scheduler {
    /// Loads the schedule, which must be valid.
    pub async fn load(host: &AgentHost) -> Result<Self> {
        let fingerprint = host.0.workspace.fingerprint();
        let mut scheduler = Self {
            host: host.clone(),
            entries: Vec::new(),
            fingerprint,
            changed: None,
        };
        scheduler.replace(host.crontab().await?);
        Ok(scheduler)
    }

    /// Ticks four times a second until `cancel` is used, which also stops a run under way.
    pub async fn run(&mut self, cancel: &CancelToken) {
        while !cancel.is_cancelled() {
            self.tick(cancel).await;
            tokio::time::sleep(TICK).await;
        }
    }

    /// Reloads a changed schedule, and runs what is due, one run after another.
    ///
    /// A failure is a [warning](EventKind::Warning), and the rest go on.
    pub async fn tick(&mut self, cancel: &CancelToken) {
        self.reload_if_changed().await;
        for index in 0..self.entries.len() {
            if cancel.is_cancelled() {
                return;
            }
            let (entry, due) = self.entries[index].clone();
            let served = if let Trigger::Idle(quiet) = entry.trigger {
                self.run_idle(&entry.agent, quiet, cancel).await
            } else if let Some(due) = due.filter(|due| *due <= self.host.now()) {
                let served = self.run_cron(index, due, cancel).await;
                self.entries[index].1 = entry.next_after(self.host.now());
                served
            } else {
                Ok(())
            };
            if let Err(cause) = served {
                self.host
                    .emit(&entry.agent, EventKind::Warning(&cause.to_string()));
            }
        }
    }

    /// The claim is the time of the start, so it covers every time that was due until then.
    async fn run_cron(
        &self,
        index: usize,
        due: SystemTime,
        cancel: &CancelToken,
    ) -> HostResult<()> {
        let (entry, now) = (&self.entries[index].0, self.host.now());
        let Trigger::Cron(expression) = &entry.trigger else {
            return Ok(());
        };
        // An entry that is listed twice runs twice.
        let twins = self.entries[..index]
            .iter()
            .filter(|(other, _)| other == entry)
            .count();
        let key = format!(
            "cron/{}/{twins}/{}",
            hex::encode(Sha256::digest(expression)),
            entry.agent
        );
        let is_open = |held: &[u8]| {
            stamped_time(held).is_none_or(|held| held < due || held > now + MAX_CLOCK_SKEW)
        };
        if Saved::of_scheduler(&self.host)
            .claim(&key, &stamp(now), is_open)
            .await?
        {
            self.start(RunRequest::new(&entry.agent).with_cancel(cancel))
                .await;
        }
        Ok(())
    }

    /// An entry that stays keeps its time, so that a reload cannot make it miss one.
    fn replace(&mut self, entries: Vec<CrontabEntry>) {
        let (known, now): (HashMap<_, _>, _) = (self.entries.drain(..).collect(), self.host.now());
        for entry in entries {
            let due = known
                .get(&entry)
                .copied()
                .unwrap_or_else(|| entry.next_after(now));
            self.entries.push((entry, due));
        }
    }

    async fn reload_if_changed(&mut self) {
        let (fingerprint, now) = (self.host.0.workspace.fingerprint(), self.host.now());
        if fingerprint != self.fingerprint {
            (self.fingerprint, self.changed) = (fingerprint, Some(now));
        }
        let has_settled = |changed: &mut SystemTime| {
            now.duration_since(*changed)
                .ok()
                .is_none_or(|age| age >= RELOAD_DELAY)
        };
        if self.changed.take_if(has_settled).is_none() {
            return;
        }
        match self.host.crontab().await {
            Ok(entries) => {
                self.replace(entries);
                self.host
                    .emit(SPEAKER, EventKind::ScheduleReloaded(self.entries.len()));
            }
            Err(error) => self.host.emit(
                SPEAKER,
                EventKind::Warning(&format!("keeping the old schedule: {error}")),
            ),
        }
    }

    async fn run_idle(&self, agent: &str, quiet: Duration, cancel: &CancelToken) -> HostResult<()> {
        let (store, served) = (self.host.conversations()?, Saved::of_scheduler(&self.host));
        for id in self.host.active_sessions().await? {
            let is_old = |latest: &SystemTime| {
                self.host
                    .now()
                    .duration_since(*latest)
                    .is_ok_and(|age| age >= quiet)
            };
            let Some(latest) = store.latest(&id).await?.filter(is_old) else {
                continue;
            };
            // Stored, so that a restart does not repeat the run.
            let key = format!("{id}/{}/{agent}", quiet.as_secs());
            let silence = stamp(latest);
            if cancel.is_cancelled()
                || !served.claim(&key, &silence, |held| held != silence).await?
            {
                continue;
            }
            self.start(RunRequest::new(agent).with_trigger(&id).with_cancel(cancel))
                .await;
        }
        Ok(())
    }

    async fn start(&self, request: RunRequest) {
        let name = request.session.agent.clone();
        let ran = async {
            let mut agent = self.host.open(request.with_prompt(PROMPT)).await?;
            if agent.should_trigger().await? {
                self.host.run_opened(agent, None).await?;
            }
            Ok::<_, AgentError>(())
        };
        if let Err(error) = ran.await {
            self.host.emit(
                &name,
                EventKind::Warning(&format!("the scheduled run failed: {error}")),
            );
        }
    }
}
