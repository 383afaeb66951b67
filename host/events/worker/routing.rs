//! Sending jobs on their way: from the log, after a delay, and after an agent has been started.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};

use super::{BATCH, Worker};
use crate::events::store::{Changes, DELAYED, Job, ROUTER, STOPPED};
use crate::events::{AgentState, Error, Result, RunRecord, RunStatus, now};

/// How soon the jobs that wait for an agent move on once it is started.
const RESUME_POLL: Duration = Duration::from_millis(500);

impl Worker {
    pub(super) async fn route(self: Arc<Self>) -> Result<()> {
        while let Some(jobs) = self.take(ROUTER, BATCH).await? {
            let mut changes = Changes::default();
            for job in jobs {
                changes.done.push(job.ticket);
                match job.event.metadata.not_before.filter(|due| *due > now()) {
                    Some(due) => changes.delay(job, due, ROUTER),
                    None => self.fan_out(&mut changes, &job),
                }
            }
            self.commit(changes).await?;
        }
        Ok(())
    }

    /// Whether an agent takes no events now, but would after a `start`.
    pub(super) fn is_stopped(&self, agent_id: &str) -> bool {
        let agent = self.bus.agents.get(agent_id);
        agent.is_some_and(|agent| agent.state() != AgentState::Running)
    }

    /// A refusal by a stopped agent would spend a replay, or one of the agent's own attempts.
    fn waits_for_start(&self, job: &Job, agent_id: &str) -> bool {
        let agent = self.bus.agents.get(agent_id);
        agent.is_some_and(|agent| job.event.is_replay || agent.reach.agent.retry.is_some())
    }

    fn fan_out(&self, changes: &mut Changes, job: &Job) {
        for planned in self.bus.plan(&job.event) {
            let delivery = job.at(planned.place);
            match (planned.agent, planned.agent_id) {
                (Ok(agent), _) => changes.jobs.push((agent.id().into(), delivery)),
                (Err(_), Some(id)) if self.waits_for_start(job, id) => {
                    changes.park(delivery, id, id);
                }
                (Err(why), agent_id) => self.turn_away(changes, &delivery, agent_id, why),
            }
        }
    }

    pub(super) fn turn_away(
        &self,
        changes: &mut Changes,
        job: &Job,
        agent_id: Option<&str>,
        why: Error,
    ) {
        let run = RunRecord::new(&job.event, agent_id, Some(job.place));
        self.settle(changes, job, run.failed(why));
    }

    /// Adds the end of a delivery to `changes`, or the retry that its agent asks for.
    pub(super) fn settle(&self, changes: &mut Changes, job: &Job, mut run: RunRecord) {
        run.retries = job.detour.failures;
        run.attempts = run.attempts.saturating_add(job.detour.attempts);
        let agent = run.agent_id.as_ref().and_then(|id| self.bus.agents.get(id));
        let has_failed = !matches!(run.status, RunStatus::Handled | RunStatus::Cancelled);
        let retry = agent.and_then(|agent| Some((agent.id(), agent.reach.agent.retry?)));
        let Some((agent_id, retry)) = retry.filter(|_| has_failed) else {
            return self.bus.settle(changes, job, run);
        };
        let mut again = job.clone();
        again.detour.failures = run.retries.saturating_add(1);
        again.detour.attempts = run.attempts;
        match retry.pause_after(again.detour.failures) {
            Some(pause) => {
                let due = now().saturating_add(pause);
                changes.delay(again, due, agent_id);
                run.retry_at = Some(due);
                changes.runs.push((job.sequence, run));
            }
            // No tick follows, since it would run the route's other agents again.
            None => {
                run.is_last_attempt = true;
                self.bus.record(changes, job, run);
            }
        }
    }

    /// Sends jobs whose wait is over to where they were going.
    async fn forward(&self, jobs: Vec<Job>) -> Result<()> {
        let mut changes = Changes::default();
        for job in jobs {
            changes.done.push(job.ticket);
            let queue = job.detour.then.clone();
            if queue == ROUTER {
                self.fan_out(&mut changes, &job);
            } else if self.is_stopped(&queue) {
                changes.park(job, &queue, &queue);
            } else if !queue.starts_with('@')
                && let Err(gone) = self.bus.agent(&queue)
            {
                self.turn_away(&mut changes, &job, Some(&queue), gone);
            } else {
                changes.jobs.push((queue, job));
            }
        }
        self.commit(changes).await
    }

    /// Only this task can tell that no delayed job is due, so it ends a worker that has no others.
    pub(super) async fn forward_due(self: Arc<Self>) -> Result<()> {
        loop {
            let was_quiet = self.has_only_delayed_work().await?;
            let commits = self.commits.load(Relaxed);
            let Some(jobs) = self.take(DELAYED, BATCH).await? else {
                return Ok(());
            };
            if was_quiet
                && jobs.is_empty()
                && self.has_only_delayed_work().await?
                && commits == self.commits.load(Relaxed)
            {
                self.stopping.cancel();
            }
            self.forward(jobs).await?;
        }
    }

    async fn has_only_delayed_work(&self) -> Result<bool> {
        if !self.may_end() {
            return Ok(false);
        }
        let backlog = self.patiently(|| self.bus.store.backend.backlog()).await?;
        Ok(self.work_in(&backlog) == [DELAYED])
    }

    /// Any worker may have parked a job, so this goes by the store and not by the commands.
    pub(super) async fn forward_parked(self: Arc<Self>) -> Result<()> {
        while !self.is_stopping() {
            let began = Instant::now();
            let backlog = self.patiently(|| self.bus.store.backend.backlog()).await?;
            // Counting a long backlog is slow, and must not crowd out the work on it.
            let pause = (20 * began.elapsed()).clamp(RESUME_POLL, 10 * RESUME_POLL);
            let mut has_moved = false;
            for queue in backlog.keys() {
                if queue
                    .strip_prefix(STOPPED)
                    .is_some_and(|id| !self.is_stopped(id))
                {
                    let jobs = self.take(queue, BATCH).await?.unwrap_or_default();
                    has_moved |= !jobs.is_empty();
                    self.forward(jobs).await?;
                }
            }
            if !has_moved {
                self.rest(pause).await;
            }
        }
        Ok(())
    }
}
