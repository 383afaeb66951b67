//! One piece of a tenant's Lua, from its place in the queue to its bill.

mod ending;
mod history;
mod scheduler;

use std::future::poll_fn;
use std::pin::pin;
use std::sync::Arc;
use std::task::Poll;
use std::time::{Duration, Instant};

use tokio::sync::OwnedSemaphorePermit;
use tokio_util::task::task_tracker::TaskTrackerToken;
use uuid::Uuid;

pub use self::ending::{Purpose, Ran};
pub use self::history::{History, PastCall};
use self::scheduler::Attended;
pub use self::scheduler::{MOST_CALLS, Pace, Scheduler};
use super::State;
use super::billing::Supply;
use super::http::Refusal;
use super::store::{Tally, UNFINISHED};
use super::tenants::{CALL, Seat, Tenant, Terms};
use super::turns::in_time;
use crate::replay::Recorder;
use crate::{Call, CancelToken, EngineBuilder, FuelGauge, Run};

/// How long a running call is held while the store cannot renew its lease.
const STORE_PATIENCE: Duration = Duration::from_secs(5);
const STORE_RETRY: Duration = Duration::from_millis(200);

pub struct CallLabel {
    pub id: Uuid,
    pub tenant: String,
    /// `None` for `/run`.
    pub plugin: Option<String>,
}

/// A request that has its turn to run Lua.
pub struct Job {
    pub state: Arc<State>,
    pub tenant: Arc<Tenant>,
    /// As of the moment that its turn came.
    pub terms: Arc<Terms>,
    label: Arc<CallLabel>,
    cancel: CancelToken,
    gauge: FuelGauge,
    /// What is saved if it fails.
    pub recorder: Option<Recorder>,
    has_account: bool,
    /// Whether it has waited in vain for fuel that other replicas hold.
    has_waited: bool,
    /// Set if it was cancelled because its lease could not be renewed.
    interruption: Option<Refusal>,
    /// The fuel of its runs that have ended.
    owed: u64,
    /// The fuel that is in the purse's books.
    billed: u64,
    _seat: (Seat, OwnedSemaphorePermit, TaskTrackerToken),
}

impl Job {
    /// Waits for the tenant's turn and for fuel, and then does `work` to its end.
    pub async fn submit<T, F>(
        state: &Arc<State>,
        tenant: &Arc<Tenant>,
        plugin: Option<&str>,
        work: impl FnOnce(Self) -> F,
    ) -> Result<T, Refusal>
    where
        T: Send + 'static,
        F: Future<Output = Result<T, Refusal>> + Send + 'static,
    {
        let scheduler = &state.scheduler;
        let job = tokio::select! {
            biased;
            job = Self::admit(state, tenant, plugin) => job?,
            () = scheduler.abort.cancelled() => return Err(Refusal::stopping()),
        };
        let (cancel, tenant) = (job.cancel.clone(), Arc::clone(tenant));
        let work = Box::pin(CALL.scope(Arc::clone(&job.label), work(job)));
        let mut finished = Attended::new(async move { tenant.pace.drive(work).await }, cancel);
        tokio::select! {
            biased;
            done = &mut finished => return done,
            () = scheduler.abort.cancelled() => finished.cancel(),
        }
        finished.await
    }

    async fn admit(
        state: &Arc<State>,
        tenant: &Arc<Tenant>,
        plugin: Option<&str>,
    ) -> Result<Self, Refusal> {
        let taken = state.scheduler.taken.token();
        tenant.terms()?;
        let seat = tenant.admission.seat().await?;
        let room = state.scheduler.room().await?;
        let mut job = Self {
            _seat: (seat, room, taken),
            has_account: state.has_account(tenant).await?,
            terms: tenant.terms()?,
            state: Arc::clone(state),
            tenant: Arc::clone(tenant),
            label: Arc::new(CallLabel {
                id: Uuid::now_v7(),
                tenant: tenant.name.clone(),
                plugin: plugin.map(Into::into),
            }),
            cancel: CancelToken::new(),
            gauge: FuelGauge::new(),
            recorder: None,
            has_waited: false,
            interruption: None,
            owed: 0,
            billed: 0,
        };
        let purse = &tenant.purse;
        purse.call_began();
        // An empty account is always looked at again, so that a refill elsewhere counts at once.
        if job.has_account && (job.needs_lease() || purse.account.balance() == 0) {
            job.has_waited = state.lease(purse).await?;
            match purse.account.balance() {
                0 if job.has_waited => {
                    return Err(Refusal::busy(
                        "other replicas hold what is left of this tenant's fuel",
                    ));
                }
                0 => return Err(Refusal::account_empty()),
                _ => job.terms = tenant.terms()?,
            }
        }
        Ok(job)
    }

    /// Waits for `turn`, unless that takes too long or the job is cancelled.
    pub fn wait_for<T, F: Future<Output = T>>(
        &self,
        turn: F,
    ) -> impl Future<Output = Result<T, Refusal>> + use<T, F> {
        let cancel = self.cancel.clone();
        async move {
            tokio::select! {
                biased;
                turn = in_time(turn) => turn,
                () = cancel.cancelled() => {
                    Err(Refusal::unavailable("cancelled", "the call was cancelled"))
                }
            }
        }
    }

    fn needs_lease(&self) -> bool {
        self.has_account
            && self.interruption.is_none()
            && match self.tenant.purse.supply() {
                Supply::Settled => false,
                Supply::Ask => true,
                Supply::Elsewhere => !self.has_waited,
            }
    }

    /// The builder of the tenant's engines. It records if `is_recordable` and the service keeps recordings.
    pub fn builder(&mut self, is_recordable: bool) -> EngineBuilder {
        let is_recorded = is_recordable && self.state.settings.recording_directory.is_some();
        self.recorder = is_recorded.then(Recorder::new);
        self.recorder
            .iter()
            .fold(self.terms.builder.clone(), EngineBuilder::record)
    }

    /// What ties a call to this job's account and cancellation. Give its run to [`meter`](Self::meter).
    pub fn harness<T>(&mut self) -> impl FnOnce(Call<T>) -> Call<T> + Send + use<T> {
        self.gauge = FuelGauge::new();
        let (cancel, gauge) = (self.cancel.clone(), self.gauge.clone());
        let account = self.has_account.then(|| self.tenant.purse.account.clone());
        move |call| {
            let call = call.with_cancel(&cancel).with_gauge(&gauge);
            account.into_iter().fold(call, Call::with_account)
        }
    }

    /// Drives `run`, and bills its fuel as it goes. The first `deferred` is billed only with the job.
    ///
    /// A running call yields often. Each time, this can renew the lease before letting it go on.
    pub async fn meter<T>(&mut self, deferred: u64, run: impl Future<Output = Run<T>>) -> Run<T> {
        let (mut run, before) = (pin!(run), self.owed);
        let due = |burnt: u64| before + burnt.saturating_sub(deferred);
        let run = loop {
            let mut has_just_leased = true;
            let ended = poll_fn(|context| {
                if !std::mem::take(&mut has_just_leased) && self.needs_lease() {
                    return Poll::Ready(None);
                }
                let polled = run.as_mut().poll(context);
                if polled.is_pending() {
                    self.bill_up_to(due(self.gauge.fuel()), UNFINISHED, 0);
                }
                polled.map(Some)
            });
            match ended.await {
                Some(run) => break run,
                None => self.renew_lease().await,
            }
        };
        self.owed = before + run.usage.fuel;
        run
    }

    /// Gives back `fuel` that the last run burnt, and that [`meter`](Self::meter) deferred.
    pub fn waive(&mut self, fuel: u64) {
        self.owed -= fuel;
        if self.has_account {
            self.tenant.purse.account.refill(fuel);
        }
    }

    async fn renew_lease(&mut self) {
        let began = Instant::now();
        loop {
            match self.state.lease(&self.tenant.purse).await {
                Ok(has_waited) => return self.has_waited |= has_waited,
                Err(fault) if began.elapsed() > STORE_PATIENCE => {
                    self.interruption = Some(fault.into());
                    return self.cancel.cancel();
                }
                Err(_) => tokio::time::sleep(STORE_RETRY).await,
            }
        }
    }

    /// Brings what has been billed up to `total`, under `entry`, and adds `count` to that entry.
    fn bill_up_to(&mut self, total: u64, entry: &str, count: u64) {
        let fuel = total.saturating_sub(self.billed);
        if fuel > 0 || count > 0 {
            let plugin = self.label.plugin.as_deref().unwrap_or_default();
            let tally = Tally { count, fuel };
            self.tenant
                .purse
                .bill(plugin, entry, tally, self.has_account);
            self.billed += fuel;
        }
    }
}

impl Drop for Job {
    fn drop(&mut self) {
        self.bill_up_to(self.owed, UNFINISHED, 0);
        self.tenant.purse.call_ended();
    }
}
