//! Reporting the worker's state, obeying commands, and knowing when to stop.

use std::collections::BTreeMap;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use super::Worker;
use crate::CancelToken;
use crate::events::control::Order;
use crate::events::store::{RETRIES, SET_ASIDE, STOPPED, Table};
use crate::events::{
    AgentState, Command, ErrorKind, Health, Reply, Result, ShadowReport, WorkerStatus, now,
};
use crate::plumbing::linux::process_space;

const HEARTBEAT: Duration = Duration::from_secs(1);
const ORDER_POLL: Duration = Duration::from_millis(50);

/// False if the work finished first.
async fn pause(time: Duration, finished: &CancelToken) -> bool {
    tokio::time::timeout(time, finished.cancelled())
        .await
        .is_err()
}

impl Worker {
    async fn report(&self, running: bool) -> Result<()> {
        let _turn = self.reporting.lock().await;
        let status = WorkerStatus {
            worker_id: self.id.clone(),
            pid: std::process::id(),
            process_space: process_space(),
            running,
            seen_at: now(),
            agents: self
                .bus
                .agents
                .values()
                .map(|agent| agent.status())
                .collect(),
        };
        self.bus.store.put(Table::Workers, &self.id, &status).await
    }

    pub(super) async fn report_start(&self) -> Result<()> {
        let store = &self.bus.store;
        for worker in store.list_workers().await? {
            if self.is_alone || !worker.running {
                store.remove(Table::Orders, &worker.worker_id).await?;
                store.remove(Table::Workers, &worker.worker_id).await?;
            }
        }
        self.report(true).await
    }

    /// The bus can be used again afterwards, so its agents are left running.
    pub(super) async fn report_end(&self, is_clean: bool) -> Result<()> {
        self.enter_all(if is_clean {
            AgentState::Stopped
        } else {
            AgentState::Failed
        })?;
        let reported = self.report(false).await;
        self.enter_all(AgentState::Stopped)?;
        self.enter_all(AgentState::Running)?;
        reported
    }

    pub(super) async fn beat(&self, finished: &CancelToken) -> Result<()> {
        while pause(HEARTBEAT, finished).await {
            self.patiently(|| self.report(true)).await?;
        }
        Ok(())
    }

    /// Apart from the reports, so that one that is slow does not cost the worker its jobs.
    pub(super) async fn hold_on(&self, finished: &CancelToken) -> Result<()> {
        while pause(HEARTBEAT, finished).await {
            self.patiently(|| self.bus.store.backend.keep_alive())
                .await?;
        }
        Ok(())
    }

    pub(super) async fn obey(&self, finished: &CancelToken) -> Result<()> {
        while pause(ORDER_POLL, finished).await {
            let orders = self.patiently(|| self.bus.store.get(Table::Orders, &self.id));
            let orders: Option<Vec<Order>> = orders.await?;
            for (key, command) in orders.unwrap_or_default() {
                let reply = self.answer(&command).await;
                self.patiently(|| self.reply(&key, &reply)).await?;
            }
            self.patiently(|| self.notice_idleness()).await?;
        }
        Ok(())
    }

    /// The status goes first, so that whoever has the reply sees its effect.
    async fn reply(&self, key: &str, reply: &Reply) -> Result<()> {
        self.report(true).await?;
        self.bus.store.put(Table::Replies, key, reply).await?;
        self.bus.store.remove_order(&self.id, key).await
    }

    async fn answer(&self, command: &Command) -> Reply {
        let (shadow, error) = match self.execute(command).await {
            Ok(Some(report)) if report.status == Health::Rejected => {
                let error = rejection(&report);
                (Some(report), Some(error))
            }
            Ok(shadow) => (shadow, None),
            Err(error) => (None, Some(error)),
        };
        Reply {
            worker_id: self.id.clone(),
            error,
            shadow,
        }
    }

    async fn execute(&self, command: &Command) -> Result<Option<ShadowReport>> {
        match command {
            Command::Cancel(id) => self.cancel(id).await?,
            Command::Drain(id) => self.bus.agent(id)?.enter(AgentState::Draining)?,
            Command::Start(id) => self.bus.agent(id)?.enter(AgentState::Running)?,
            Command::Reload {
                agent_id,
                generation_id,
                probe,
            } => {
                let agent = self.bus.agent(agent_id)?;
                return agent
                    .reload(generation_id.as_deref(), probe.as_deref())
                    .await
                    .map(Some);
            }
            Command::Shutdown => self.stopping.cancel(),
        }
        Ok(None)
    }

    pub(super) fn may_end(&self) -> bool {
        self.options.until_idle && self.in_hand.load(Relaxed) == 0
    }

    /// The queues of `backlog` that this worker would come to by itself.
    pub(super) fn work_in<'a>(&self, backlog: &'a BTreeMap<String, u64>) -> Vec<&'a str> {
        let is_work = |queue: &&str| match *queue {
            SET_ASIDE => false,
            RETRIES => self.options.retry_interval.is_some(),
            _ => !queue
                .strip_prefix(STOPPED)
                .is_some_and(|id| self.is_stopped(id)),
        };
        backlog.keys().map(String::as_str).filter(is_work).collect()
    }

    /// Stops each draining agent that has nothing left, and the worker if it is to end when idle.
    async fn notice_idleness(&self) -> Result<()> {
        let agents = self.bus.agents.values();
        let draining: Vec<_> = agents
            .filter(|agent| agent.state() == AgentState::Draining)
            .collect();
        let may_end = self.may_end();
        if draining.is_empty() && !may_end {
            return Ok(());
        }
        let backlog = self.bus.store.backend.backlog().await?;
        for agent in draining {
            if !backlog.contains_key(agent.id()) {
                agent.enter(AgentState::Stopped)?;
            }
        }
        if may_end && self.work_in(&backlog).is_empty() {
            self.stopping.cancel();
        }
        Ok(())
    }
}

fn rejection(report: &ShadowReport) -> crate::events::Error {
    let cause = report
        .scripts
        .iter()
        .find_map(|script| script.message.as_deref());
    ErrorKind::InvalidArgument.because(format!(
        "the generation `{}` was rejected, and the old one stays active: {}",
        report.generation_id,
        cause.unwrap_or_default()
    ))
}
