//! The foreground worker.
//!
//! A router moves events from the log to a durable queue for each agent, and never waits for one.
//! Each agent empties its own queue. One committer writes what they finish, many at a time.

mod appetite;
mod chores;
mod mailbox;
mod supervisor;

use std::collections::{BTreeMap, HashSet};
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use tokio::sync::mpsc;
use tokio::task::JoinSet;

use super::bus::Shared;
use super::error::internal;
use super::store::{Changes, Job, ROUTER, Table};
use super::{AgentState, Bus, Result, RunRecord, block_on, lock};
use crate::CancelToken;

const BATCH: usize = 256;
/// How long the committer lets endings gather, so that one write to the disk covers many.
const LINGER: Duration = Duration::from_millis(5);
/// How long a store that is unavailable is tried again before the worker gives up.
const PATIENCE: Duration = Duration::from_secs(60);

type Observer = Arc<dyn Fn(&RunRecord) + Send + Sync>;

/// Settings for [`Bus::serve`].
#[derive(Clone)]
#[must_use]
pub struct ServeOptions {
    stop: CancelToken,
    until_idle: bool,
    retry_interval: Option<Duration>,
    observer: Option<Observer>,
}

impl Default for ServeOptions {
    fn default() -> Self {
        Self {
            stop: CancelToken::new(),
            until_idle: false,
            retry_interval: Some(Duration::from_secs(1)),
            observer: None,
        }
    }
}

impl ServeOptions {
    /// Lets `token` end the worker, once the deliveries that are running have ended.
    pub fn stop_with(mut self, token: &CancelToken) -> Self {
        self.stop = token.clone();
        self
    }

    /// Whether the worker ends when the store has no work left. Default: no.
    pub fn until_idle(self, until_idle: bool) -> Self {
        Self { until_idle, ..self }
    }

    /// The time between retry ticks, or `None` for no ticks. Default: one second.
    pub fn retry_interval(mut self, interval: Option<Duration>) -> Self {
        self.retry_interval = interval;
        self
    }

    /// Tells `observer` of each run, once it is in the store. It should be quick.
    pub fn observe(mut self, observer: impl Fn(&RunRecord) + Send + Sync + 'static) -> Self {
        self.observer = Some(Arc::new(observer));
        self
    }
}

impl std::fmt::Debug for ServeOptions {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("ServeOptions").finish_non_exhaustive()
    }
}

/// A delivery whose handler is running.
struct Running {
    event_id: String,
    cancel: CancelToken,
    since: Instant,
}

struct Worker {
    id: String,
    bus: Arc<Shared>,
    options: ServeOptions,
    /// No other worker can be serving the store.
    is_alone: bool,
    /// No more work is begun.
    stopping: CancelToken,
    /// How many jobs have been taken and not committed.
    in_hand: AtomicUsize,
    /// By agent.
    running: Mutex<BTreeMap<String, Running>>,
    cancelled: Mutex<HashSet<String>>,
}

type Endings = mpsc::Sender<Changes>;

impl Bus {
    /// Handles what is published to the store, and what an earlier worker left unfinished.
    ///
    /// It returns when it is stopped, or with an error when the store fails. An SQLite store takes
    /// one worker at a time; a second is a `conflict`.
    pub fn serve(&self, options: ServeOptions) -> Result<()> {
        block_on(async {
            let backend = self.0.store.writable()?;
            let is_alone = backend.claim().await?;
            let worker = Arc::new(Worker {
                id: format!("worker-{}", uuid::Uuid::now_v7().simple()),
                bus: Arc::clone(&self.0),
                options,
                is_alone,
                stopping: CancelToken::new(),
                in_hand: AtomicUsize::new(0),
                running: Mutex::default(),
                cancelled: Mutex::default(),
            });
            let served = worker.serve().await;
            let released = backend.release().await;
            let reported = worker.report_end(served.is_ok()).await;
            served.and(released).and(reported)
        })
    }
}

impl Worker {
    async fn serve(self: &Arc<Self>) -> Result<()> {
        let store = &self.bus.store;
        self.report_start().await?;
        let cancelled: Vec<String> = store.list(Table::Cancellations).await?;
        lock(&self.cancelled).extend(cancelled);
        let left_over = store.backend.backlog().await?;

        let (endings, to_commit) = mpsc::channel(4 * BATCH);
        let mut tasks = JoinSet::new();
        tasks.spawn(Arc::clone(self).commit_endings(to_commit));
        tasks.spawn(Arc::clone(self).route());
        tasks.spawn(Arc::clone(self).follow_up());
        if let Some(interval) = self.options.retry_interval {
            tasks.spawn(Arc::clone(self).retry(interval));
        }
        for agent in self.bus.agents.values() {
            self.start_agent(&mut tasks, agent, &endings);
        }
        for queue in left_over
            .into_keys()
            .filter(|queue| !queue.starts_with('@'))
        {
            if let Err(gone) = self.bus.agent(&queue) {
                tasks.spawn(Arc::clone(self).refuse_all(queue, gone, endings.clone()));
            }
        }
        drop(endings);

        let finished = CancelToken::new();
        let work = async {
            let mut result = Ok(());
            while let Some(ended) = tasks.join_next().await {
                // A task ends only if it has failed or the worker is stopping.
                self.stopping.cancel();
                result = result.and(ended.map_err(internal).flatten());
            }
            finished.cancel();
            result
        };
        let supervised = async {
            let supervised = tokio::try_join!(self.obey(&finished), self.beat(&finished));
            self.stopping.cancel();
            supervised.map(drop)
        };
        let (worked, supervised) = tokio::join!(work, supervised);
        worked.and(supervised)
    }

    fn is_stopping(&self) -> bool {
        self.stopping.is_cancelled() || self.options.stop.is_cancelled()
    }

    /// The next jobs of a queue, which may be none, or `None` once the worker is stopping.
    async fn take(&self, queue: &str, limit: usize) -> Result<Option<Vec<Job>>> {
        if self.is_stopping() {
            return Ok(None);
        }
        let jobs = self
            .patiently(|| self.bus.store.backend.take(queue, limit))
            .await?;
        self.in_hand.fetch_add(jobs.len(), Relaxed);
        Ok(Some(jobs))
    }

    async fn commit(&self, changes: Changes) -> Result<()> {
        if changes.done.is_empty() {
            return Ok(());
        }
        let changes = Arc::new(changes);
        self.patiently(|| self.bus.store.commit(&changes)).await?;
        self.in_hand.fetch_sub(changes.done.len(), Relaxed);
        if let Some(observer) = &self.options.observer {
            changes.runs.iter().for_each(|(_, run)| observer(run));
        }
        Ok(())
    }

    async fn patiently<T, F>(&self, attempt: impl Fn() -> F) -> Result<T>
    where
        F: Future<Output = Result<T>>,
    {
        let started = Instant::now();
        loop {
            match attempt().await {
                Err(error)
                    if error.retryable
                        && started.elapsed() < PATIENCE
                        && !self.options.stop.is_cancelled() =>
                {
                    tokio::time::sleep(Duration::from_millis(500)).await;
                }
                ended => return ended,
            }
        }
    }

    async fn route(self: Arc<Self>) -> Result<()> {
        while let Some(jobs) = self.take(ROUTER, BATCH).await? {
            let mut changes = Changes::default();
            for job in jobs {
                for planned in self.bus.plan(&job.event) {
                    let delivery = job.at(planned.place);
                    match planned.agent {
                        Ok(agent) => changes.jobs.push((agent.id().into(), delivery)),
                        Err(why) => self
                            .bus
                            .refuse(&mut changes, &delivery, planned.agent_id, why),
                    }
                }
                changes.done.push(job.ticket);
            }
            self.commit(changes).await?;
        }
        Ok(())
    }

    async fn commit_endings(self: Arc<Self>, mut endings: mpsc::Receiver<Changes>) -> Result<()> {
        while let Some(mut changes) = endings.recv().await {
            if endings.len() < BATCH {
                tokio::time::sleep(LINGER).await;
            }
            for _ in 0..endings.len() {
                changes.absorb(endings.try_recv().unwrap_or_default());
            }
            self.commit(changes).await?;
        }
        Ok(())
    }

    fn enter_all(&self, state: AgentState) -> Result<()> {
        let agents = self.bus.agents.values();
        agents
            .filter(|agent| agent.state() != state)
            .try_for_each(|agent| agent.enter(state))
    }
}
