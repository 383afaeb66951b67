//! The budget of the call in progress.

use std::time::{Duration, Instant};

use super::{FuelAccount, FuelGauge};
use crate::base::{CancelToken, ResourceLimits};

/// Fuel between the points where a running guest yields and its deadline is checked.
pub(super) const YIELD_INTERVAL: u64 = 250_000;
/// With less than this left, the next yield could come too late.
const LOW_FUEL: u64 = 2 * YIELD_INTERVAL;
/// What a call takes from its account at a time.
const PORTION: u64 = 4 * YIELD_INTERVAL;
/// What wasmtime is given while the end of the budget is far off.
const PLENTY: u64 = 1 << 62;

/// Why the host ends a call. It reaches the caller as a trap, which no script can catch.
#[derive(Clone, Debug, thiserror::Error)]
pub(crate) enum Stop {
    #[error("out of fuel")]
    Fuel,
    #[error("out of memory")]
    Memory,
    /// The guest's whole memory has reached its cap, though the Lua heap may be far from full.
    #[error("out of guest memory")]
    GuestMemory,
    #[error("timed out")]
    Timeout,
    #[error("too much output")]
    Output,
    #[error("too much written to disk")]
    Disk,
    #[error("cancelled")]
    Cancelled,
    /// The host cannot keep a promise, such as writing the audit record, and so fails closed.
    #[error("{0}")]
    Broken(String),
}

pub(crate) struct Meter {
    pub limits: ResourceLimits,
    pub started: Instant,
    pub deadline: Option<Instant>,
    pub cancel: Option<CancelToken>,
    pub gauge: Option<FuelGauge>,
    account: Option<FuelAccount>,
    /// Fuel that the call may use: its limit, or as much of that as it has drawn so far.
    allowance: u64,
    /// Fuel used, by wasm and by host calls.
    used: u64,
    /// What wasmtime's counter read when `used` was last brought up to date.
    tank: u64,
    charged_since_yield: u64,
    pub output_bytes: u64,
    pub disk_bytes: u64,
    pub host_calls: u64,
    pub waited: Duration,
    /// Time spent computing, once the call has ended.
    pub busy: Duration,
    settled: bool,
    /// The first reason to stop. It stays, so that ignoring an error gains nothing.
    stop: Option<Stop>,
}

impl Meter {
    /// Starts the clock, for a store whose fuel counter reads `tank`.
    pub fn new(limits: ResourceLimits, account: Option<FuelAccount>, tank: u64) -> Self {
        let started = Instant::now();
        Self {
            limits,
            started,
            deadline: limits
                .timeout()
                .and_then(|timeout| started.checked_add(timeout)),
            cancel: None,
            gauge: None,
            allowance: if account.is_some() {
                0
            } else {
                limits.fuel().unwrap_or(u64::MAX)
            },
            account,
            used: 0,
            tank,
            charged_since_yield: 0,
            output_bytes: 0,
            disk_bytes: 0,
            host_calls: 0,
            waited: Duration::ZERO,
            busy: Duration::ZERO,
            settled: false,
            stop: None,
        }
    }

    /// The last operation before a stop can overshoot; that part is not billed.
    pub fn fuel(&self) -> u64 {
        self.used.min(self.allowance)
    }

    /// Whether it was the account, and not the limit, that ran out.
    pub fn account_is_empty(&self) -> bool {
        self.account.is_some() && self.allowance < self.limits.fuel().unwrap_or(u64::MAX)
    }

    pub fn stop(&mut self, reason: Stop) -> Stop {
        self.stop.get_or_insert(reason).clone()
    }

    pub fn stopped(&self) -> Option<Stop> {
        self.stop.clone()
    }

    /// Takes note of what wasm has burnt since the last reading of its counter.
    pub fn read_tank(&mut self, tank: u64) {
        self.used = self.used.saturating_add(self.tank.saturating_sub(tank));
        self.tank = tank;
    }

    /// Checks the budget as wasm is about to run, and gives a new value for its counter if needed.
    ///
    /// While the end of the budget is far off, the counter holds `PLENTY` and only measures: the
    /// budget is checked here, at each yield. Near the end it holds what is left, so that wasmtime
    /// itself traps in time. It is set no more often, because that also postpones the next yield.
    pub fn resume(&mut self, tank: u64) -> Result<Option<u64>, Stop> {
        self.settled = false;
        self.read_tank(tank);
        self.check()?;
        // Letting wasm start on no fuel would only trap it, and lose its state.
        if self.allowance == 0 {
            return Err(self.stop(Stop::Fuel));
        }
        let wanted = match self.allowance - self.used {
            // The counter never reads below zero, so zero has to mean that too much was burnt.
            left if left < LOW_FUEL => left + 1,
            _ if tank < LOW_FUEL => PLENTY,
            _ => tank,
        };
        self.tank = wanted;
        Ok(Some(wanted).filter(|&wanted| wanted != tank))
    }

    /// Draws on the account as needed, and says whether more has been used than is allowed.
    pub fn is_overdrawn(&mut self) -> bool {
        if let Some(account) = &self.account
            && self.allowance.saturating_sub(self.used) < LOW_FUEL
        {
            let target = self
                .used
                .saturating_add(PORTION)
                .min(self.limits.fuel().unwrap_or(u64::MAX));
            self.allowance += account.withdraw(target.saturating_sub(self.allowance));
        }
        self.used > self.allowance
    }

    pub fn check(&mut self) -> Result<(), Stop> {
        if self.is_overdrawn() {
            self.stop(Stop::Fuel);
        } else if self.cancel.as_ref().is_some_and(CancelToken::is_cancelled) {
            self.stop(Stop::Cancelled);
        } else if self
            .deadline
            .is_some_and(|deadline| Instant::now() >= deadline)
        {
            self.stop(Stop::Timeout);
        }
        if let Some(gauge) = &self.gauge {
            gauge.show(self.fuel());
        }
        self.stopped().map_or(Ok(()), Err)
    }

    pub fn charge(&mut self, fuel: u64) -> Result<(), Stop> {
        self.used = self.used.saturating_add(fuel);
        self.charged_since_yield = self.charged_since_yield.saturating_add(fuel);
        self.check()
    }

    /// Counts one call from the guest, and charges for it.
    pub fn host_call(&mut self, extra_fuel: u64) -> Result<(), Stop> {
        self.host_calls += 1;
        self.charge(extra_fuel.saturating_add(super::CALL))
    }

    /// Whether host calls alone have run long enough that other tasks should have a turn.
    pub fn take_yield(&mut self) -> bool {
        let due = self.charged_since_yield >= YIELD_INTERVAL;
        if due {
            self.charged_since_yield = 0;
        }
        due
    }

    pub fn output_left(&self) -> u64 {
        let limit = self.limits.output();
        limit.map_or(u64::MAX, |limit| limit - self.output_bytes)
    }

    /// How many of `wanted` bytes may still be written to the streams. They are counted as written.
    pub fn take_output(&mut self, wanted: usize) -> usize {
        let taken = self.output_left().min(wanted as u64);
        self.output_bytes += taken;
        taken as usize
    }

    /// Counts bytes about to be written to a file. A write that does not fit is not begun.
    pub fn take_disk(&mut self, bytes: u64) -> Result<(), Stop> {
        let total = self.disk_bytes.saturating_add(bytes);
        if self.limits.disk().is_some_and(|limit| total > limit) {
            return Err(self.stop(Stop::Disk));
        }
        self.charge(bytes.saturating_mul(super::BYTE))?;
        self.disk_bytes = total;
        Ok(())
    }

    /// Whether the call has ended and its bill is final.
    pub fn is_settled(&self) -> bool {
        self.settled
    }

    /// Ends the call, and makes its bill final.
    pub fn settle(&mut self) {
        self.settled = true;
        self.return_unburnt();
    }

    /// Puts fuel back into the account, for other calls. This one draws again if it goes on.
    pub fn return_unburnt(&mut self) {
        if let Some(account) = &self.account {
            account.refill(self.allowance - self.fuel());
            self.allowance = self.fuel();
        }
    }
}

/// A call whose future is dropped must not keep its portion.
impl Drop for Meter {
    fn drop(&mut self) {
        self.settle();
    }
}
