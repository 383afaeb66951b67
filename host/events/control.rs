//! Asking running workers to do something, through the store.

use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::liveness::has_died;
use super::store::Table;
use super::{
    AgentState, AgentStatus, Error, ErrorKind, Event, Result, ShadowReport, Store, block_on, now,
};

/// A worker reports every second, and is taken for dead after this long.
const SILENCE_MS: u64 = 15_000;
const POLL_INTERVAL: Duration = Duration::from_millis(50);

/// A worker, as it last reported itself.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[non_exhaustive]
pub struct WorkerStatus {
    /// New each time that a worker starts.
    pub worker_id: String,
    /// Its process on its own machine.
    pub pid: u32,
    /// False once it has ended or is known to have died, or has been silent for 15 seconds.
    pub running: bool,
    /// When it last reported, in milliseconds since the Unix epoch.
    pub seen_at: u64,
    /// Its agents.
    pub agents: Vec<AgentStatus>,
    /// Where `pid` has its meaning.
    #[serde(default)]
    pub(super) process_space: Option<String>,
}

impl WorkerStatus {
    fn judged(mut self, store: &Store) -> Self {
        let is_alive = || {
            now().saturating_sub(self.seen_at) < SILENCE_MS
                && store.backend.is_claimed() != Some(false)
                && !has_died(self.process_space.as_deref(), self.pid)
        };
        if self.running && !is_alive() {
            self.running = false;
            for agent in &mut self.agents {
                agent.state = AgentState::Failed;
            }
        }
        self
    }
}

/// What a running worker can be asked to do.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Command {
    /// Cancel the running and waiting deliveries of the event with this id.
    Cancel(String),
    /// Have this agent refuse new events, finish those it has, and stop.
    Drain(String),
    /// Start this stopped agent again.
    Start(String),
    /// Shadow-load an agent's script from its file, and switch to it if it is healthy.
    ///
    /// Make one with [`Command::reload`].
    #[non_exhaustive]
    Reload {
        /// The agent.
        agent_id: String,
        /// Default: one made from the script's hash.
        generation_id: Option<String>,
        /// Its topic and payload replace those of the usual probe.
        #[serde(default)]
        probe: Option<Box<Event>>,
    },
    /// Finish the deliveries that are running, and end.
    Shutdown,
}

impl Command {
    /// A [`Reload`](Self::Reload) with these fields.
    pub fn reload(agent_id: impl Into<String>, generation_id: Option<String>) -> Self {
        Self::Reload {
            agent_id: agent_id.into(),
            generation_id,
            probe: None,
        }
    }

    /// Has a reload probe the script with the topic and payload of `event`. Others are unchanged.
    #[must_use]
    pub fn with_probe(mut self, event: Event) -> Self {
        if let Self::Reload { probe, .. } = &mut self {
            *probe = Some(event.into());
        }
        self
    }
}

/// One worker's answer to a [`Command`].
#[derive(Clone, Debug, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Reply {
    /// The worker.
    pub worker_id: String,
    /// Why it did not do as it was asked.
    pub error: Option<Error>,
    /// For a reload, how the script did.
    pub shadow: Option<ShadowReport>,
}

/// A command that waits for one worker, with the key to leave the reply under.
pub(super) type Order = (String, Command);

impl Store {
    /// The workers that are running, and those that have ended since one last started.
    pub fn workers(&self) -> Result<Vec<WorkerStatus>> {
        block_on(self.list_workers())
    }

    pub(super) async fn list_workers(&self) -> Result<Vec<WorkerStatus>> {
        let mut workers: Vec<WorkerStatus> = self.list(Table::Workers).await?;
        workers.sort_by(|a, b| a.worker_id.cmp(&b.worker_id));
        Ok(workers
            .into_iter()
            .map(|worker| worker.judged(self))
            .collect())
    }

    /// Gives `command` to every running worker, and waits for their replies.
    ///
    /// With no worker it is `unavailable`. A shutdown is waited for until the workers have ended.
    pub fn command(&self, command: &Command) -> Result<Vec<Reply>> {
        block_on(async {
            let mut workers = self.list_workers().await?;
            workers.retain(|worker| worker.running);
            if workers.is_empty() {
                let message = "no worker is serving this store: start one with `events serve`";
                return Err(ErrorKind::Unavailable.because(message));
            }
            if let Command::Cancel(id) = command {
                if self.find(id).await?.is_finished() {
                    let message = format!("every delivery of `{id}` has already ended");
                    return Err(ErrorKind::Conflict.because(message));
                }
                self.put(Table::Cancellations, id, id).await?;
            }
            let asked = workers
                .iter()
                .map(|worker| self.ask(&worker.worker_id, command));
            futures::future::try_join_all(asked).await
        })
    }

    async fn is_running(&self, worker_id: &str) -> Result<bool> {
        let status: Option<WorkerStatus> = self.get(Table::Workers, worker_id).await?;
        Ok(status.is_some_and(|status| status.judged(self).running))
    }

    async fn has_worker(&self) -> Result<bool> {
        Ok(self
            .list_workers()
            .await?
            .iter()
            .any(|worker| worker.running))
    }

    pub(super) async fn remove_order(&self, worker_id: &str, key: &str) -> Result<()> {
        let key = key.to_owned();
        let remove = move |orders: Option<Vec<Order>>| {
            let others = orders?.into_iter().filter(|(other, _)| *other != key);
            Some(others.collect())
        };
        self.edit(Table::Orders, worker_id, remove).await
    }

    async fn ask(&self, worker_id: &str, command: &Command) -> Result<Reply> {
        let key = uuid::Uuid::now_v7().to_string();
        let order = (key.clone(), command.clone());
        let add = move |orders: Option<Vec<Order>>| {
            // An edit whose answer was lost is made again.
            let mut orders = orders.unwrap_or_default();
            orders.retain(|(key, _)| *key != order.0);
            orders.push(order.clone());
            Some(orders)
        };
        self.edit(Table::Orders, worker_id, add).await?;
        loop {
            tokio::time::sleep(POLL_INTERVAL).await;
            let running = self.is_running(worker_id).await?;
            // A worker gives up its claim just after its last report, and the next needs it.
            let is_over =
                !running && (self.backend.is_claimed() != Some(true) || self.has_worker().await?);
            if !is_over && matches!(command, Command::Shutdown) {
                continue;
            }
            if let Some(reply) = self.get(Table::Replies, &key).await? {
                self.remove(Table::Replies, &key).await?;
                return Ok(reply);
            }
            if !running {
                // A worker that was only silent must not go on to do what was reported as not done.
                self.remove_order(worker_id, &key).await?;
                return Ok(Reply {
                    worker_id: worker_id.into(),
                    error: Some(ErrorKind::Unavailable.because("it ended before it answered")),
                    shadow: None,
                });
            }
        }
    }
}
