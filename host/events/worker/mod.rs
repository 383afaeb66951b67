//! The foreground worker.
//!
//! A router moves events from the log to a durable queue for each agent, and never waits for one.
//! Each agent empties its own queue. One committer writes what they finish, many at a time.

mod appetite;
mod cancellations;
mod chores;
mod mailbox;
mod routing;
mod supervisor;

use std::collections::BTreeMap;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicU64, AtomicUsize};
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use tokio::sync::mpsc;
use tokio::task::JoinSet;

use super::bus::Shared;
use super::error::internal;
use super::store::{Changes, Job};
use super::{AgentState, Bus, Result, Retention, RunRecord, block_on};
use crate::CancelToken;

const BATCH: usize = 256;
/// How long the committer lets endings gather, so that one write to the disk covers many.
const LINGER: Duration = Duration::from_millis(5);
/// How long a store that is unavailable is tried again before the worker gives up.
const PATIENCE: Duration = Duration::from_secs(60);

type Observer = Arc<dyn Fn(&RunRecord) + Send + Sync>;
type Warn = Arc<dyn Fn(&str) + Send + Sync>;

/// Settings for [`Bus::serve`].
#[derive(Clone)]
#[must_use]
pub struct ServeOptions {
    stop: CancelToken,
    until_idle: bool,
    retry_interval: Option<Duration>,
    retention: Retention,
    observer: Option<Observer>,
    warn: Option<Warn>,
}

impl Default for ServeOptions {
    fn default() -> Self {
        Self {
            stop: CancelToken::new(),
            until_idle: false,
            retry_interval: Some(Duration::from_secs(1)),
            retention: Retention::default(),
            observer: None,
            warn: None,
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
    ///
    /// It does not wait for what is not yet due, or for what waits for a stopped agent.
    pub fn until_idle(self, until_idle: bool) -> Self {
        Self { until_idle, ..self }
    }

    /// The time between retry ticks, or `None` for no ticks. Default: one second.
    pub fn retry_interval(mut self, interval: Option<Duration>) -> Self {
        self.retry_interval = interval;
        self
    }

    /// Has the worker [prune](super::Store::prune) the log as it goes. Default: it keeps everything.
    pub fn retention(self, retention: Retention) -> Self {
        Self { retention, ..self }
    }

    /// Tells `warn` of trouble that does not end the worker, such as a message that was set aside.
    pub fn on_warning(mut self, warn: impl Fn(&str) + Send + Sync + 'static) -> Self {
        self.warn = Some(Arc::new(warn));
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
    /// Its event's.
    sequence: u64,
    cancel: CancelToken,
    /// The worker's pulse when it began.
    since: u64,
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
    commits: AtomicU64,
    /// Held while a status is written, so that an older one never replaces a newer.
    reporting: tokio::sync::Mutex<()>,
    /// A clock that stands still while the process is paused, or gets no time to run.
    pulse: AtomicU64,
    /// By agent.
    running: Mutex<BTreeMap<String, Running>>,
    /// The ids of the cancelled events, by sequence.
    cancelled: Mutex<BTreeMap<u64, String>>,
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
                reporting: Default::default(),
                commits: AtomicU64::new(0),
                pulse: AtomicU64::new(0),
                running: Mutex::default(),
                cancelled: Mutex::default(),
            });
            let served = worker.serve().await;
            // In this order, a store that nobody has claimed shows a running worker only if it died.
            let reported = worker.report_end(served.is_ok()).await;
            let released = backend.release().await;
            served.and(released).and(reported)
        })
    }
}

impl Worker {
    async fn serve(self: &Arc<Self>) -> Result<()> {
        let store = &self.bus.store;
        self.report_start().await?;
        self.load_cancellations().await?;
        let left_over = store.backend.backlog().await?;

        let (endings, to_commit) = mpsc::channel(4 * BATCH);
        let mut tasks = JoinSet::new();
        tasks.spawn(Arc::clone(self).commit_endings(to_commit));
        tasks.spawn(Arc::clone(self).route());
        tasks.spawn(Arc::clone(self).forward_due());
        tasks.spawn(Arc::clone(self).forward_parked());
        tasks.spawn(Arc::clone(self).follow_up());
        tasks.spawn(Arc::clone(self).keep_pulse());
        tasks.spawn(Arc::clone(self).sweep_cancellations());
        if self.options.retention != Retention::default() {
            tasks.spawn(Arc::clone(self).prune());
        }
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
            let supervised = tokio::try_join!(
                self.obey(&finished),
                self.beat(&finished),
                self.hold_on(&finished)
            );
            self.stopping.cancel();
            supervised.map(drop)
        };
        let (worked, supervised) = tokio::join!(work, supervised);
        worked.and(supervised)?;
        if self.options.until_idle && self.options.retention != Retention::default() {
            store
                .prune_until(self.options.retention, &self.options.stop)
                .await?;
        }
        Ok(())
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
        for warning in self.bus.store.backend.take_warnings() {
            self.options.warn.iter().for_each(|warn| warn(&warning));
        }
        Ok(Some(jobs))
    }

    async fn commit(&self, changes: Changes) -> Result<()> {
        if changes.done.is_empty() {
            return Ok(());
        }
        let changes = Arc::new(changes);
        self.patiently(|| self.bus.store.commit(&changes)).await?;
        self.commits.fetch_add(1, Relaxed);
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

    /// Waits, unless the worker is stopping.
    async fn rest(&self, time: Duration) {
        let _ = tokio::time::timeout(time, self.stopping.cancelled()).await;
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
