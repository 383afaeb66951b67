//! The one place where every use of authority is checked, charged and audited.
//!
//! A capability says what it wants as a *need*, such as [`files::Read`]. [`Gate::permit`] judges
//! that and gives a *permit*, such as [`files::Readable`], whose methods are the only way to the
//! thing itself. Nothing outside this folder can make a permit, so code that forgets the check does
//! not compile. Each file here holds the needs, the rules and the permits of one kind of authority.

mod access;
mod attempts;
mod call;
mod fault;
pub(super) mod files;
pub(super) mod functions;
pub(super) mod modules;
mod need;
pub(super) mod network;
pub(super) mod programs;
mod rules;
mod search_path;
pub(super) mod secrets;
pub(super) mod storage;
pub(super) mod tools;
pub(super) mod variables;

use std::collections::VecDeque;
use std::future::pending;
use std::path::PathBuf;
use std::sync::{Arc, Mutex, MutexGuard};
use std::time::Instant;

pub(super) use self::call::HostCall;
pub(crate) use self::fault::Fault;
pub(crate) use self::rules::Additions;
pub(super) use self::rules::Rules;
use super::Blueprint;
use super::determinism::Readings;
use super::journal::Track;
use super::meter::{Meter, Stop};
use crate::base::{Refusal, ResourceLimits, lock, reactor};
use crate::policy::GrantSet;

/// The gate of one instance.
pub(crate) struct Gate {
    pub blueprint: Arc<Blueprint>,
    pub(super) readings: Readings,
    pub(super) track: Option<Box<dyn Track>>,
    meter: Mutex<Meter>,
    /// Where relative paths start, once the script has left the process's own directory.
    directory: Mutex<Option<PathBuf>>,
    /// The latest refusals, each with the reason that the guest was given.
    refusals: Mutex<VecDeque<(String, Refusal)>>,
}

impl Gate {
    pub(super) fn new(blueprint: Arc<Blueprint>, track: Option<Box<dyn Track>>) -> Self {
        Self {
            blueprint,
            readings: Readings::default(),
            track,
            meter: Mutex::new(Meter::new(ResourceLimits::none(), None, 0)),
            directory: Mutex::default(),
            refusals: Mutex::default(),
        }
    }

    fn grants(&self) -> &GrantSet {
        self.blueprint.policy.grants()
    }

    fn rules(&self) -> &Rules {
        &self.blueprint.rules
    }

    pub fn meter(&self) -> MutexGuard<'_, Meter> {
        lock(&self.meter)
    }

    /// The most bytes that the host will hold for the script at a time.
    pub fn buffer_limit(&self) -> usize {
        // A 32-bit guest could take no more than this in any case.
        let limit = self.blueprint.policy.limits().memory().unwrap_or(u64::MAX);
        limit.min(i32::MAX as u64) as usize
    }

    pub fn charge(&self, fuel: u64) -> Result<(), Stop> {
        self.meter().charge(fuel)
    }

    /// Lets other tasks run, if the host has worked long enough for this one.
    pub async fn take_turns(&self) {
        let mut due = self.meter().take_yield();
        std::future::poll_fn(|task| {
            if std::mem::take(&mut due) {
                task.waker().wake_by_ref();
                return std::task::Poll::Pending;
            }
            std::task::Poll::Ready(())
        })
        .await;
    }

    /// Waits for something outside the sandbox, until the deadline or a cancellation.
    pub async fn wait<T>(&self, future: impl Future<Output = T>) -> Result<T, Stop> {
        let (deadline, cancel) = {
            let mut meter = self.meter();
            meter.return_unburnt();
            (meter.deadline, meter.cancel.clone())
        };
        let expired = async {
            match deadline {
                Some(deadline) => tokio::time::sleep_until(deadline.into()).await,
                None => pending().await,
            }
        };
        let cancelled = async {
            match &cancel {
                Some(token) => token.cancelled().await,
                None => pending().await,
            }
        };
        let began = Instant::now();
        let ended = reactor::within(async {
            tokio::select! {
                biased;
                () = cancelled => Err(Stop::Cancelled),
                () = expired => Err(Stop::Timeout),
                value = future => Ok(value),
            }
        })
        .await
        .unwrap_or_else(|cause| Err(Stop::Broken(cause.to_string())));
        let mut meter = self.meter();
        meter.waited += began.elapsed();
        ended.map_err(|reason| meter.stop(reason))
    }
}
