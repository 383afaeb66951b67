//! Fuel that outlives a call.

use std::sync::Arc;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

/// A balance of fuel that a tenant's engines and plugins share. Clones are the same account.
///
/// A call takes fuel out before it burns it, and puts back what is left, so calls that run at once
/// cannot overdraw it. An empty account stops them with
/// [`Error::AccountEmpty`](crate::Error::AccountEmpty).
///
/// A call holds up to 1,000,000 unburnt fuel, except while it waits. So while others run, a call can find the
/// account empty although that much for each of them is still to come back.
///
/// ```
/// use airsl_wasm::{Engine, FuelAccount, Policy, Script};
///
/// let account = FuelAccount::new(1_000_000);
/// let engine = Engine::builder().policy(Policy::pure()).account(account.clone()).build()?;
/// let run = engine.eval(&Script::from_source("return 1"));
/// assert_eq!(account.balance(), 1_000_000 - run.usage.fuel);
/// # Ok::<(), airsl_wasm::Error>(())
/// ```
#[derive(Clone, Debug)]
pub struct FuelAccount(Arc<AtomicU64>);

impl FuelAccount {
    /// An account that holds `fuel`.
    pub fn new(fuel: u64) -> Self {
        Self(Arc::new(AtomicU64::new(fuel)))
    }

    /// What it holds now, less the portions that running calls have taken.
    pub fn balance(&self) -> u64 {
        self.0.load(Relaxed)
    }

    /// Adds fuel.
    pub fn refill(&self, fuel: u64) {
        self.0
            .update(Relaxed, Relaxed, |balance| balance.saturating_add(fuel));
    }

    /// Takes out up to `wanted`, and says how much that was.
    pub fn withdraw(&self, wanted: u64) -> u64 {
        self.0
            .update(Relaxed, Relaxed, |balance| balance.saturating_sub(wanted))
            .min(wanted)
    }
}

/// Shows the fuel that a call has used while it still runs. Clones are the same gauge.
///
/// Give it to [`Call::with_gauge`](crate::Call::with_gauge). It is updated whenever the call yields or
/// calls the host, and never reads more than the call's final [`Usage::fuel`](crate::Usage::fuel).
#[derive(Clone, Debug, Default)]
pub struct FuelGauge(Arc<AtomicU64>);

impl FuelGauge {
    /// A gauge that reads 0.
    pub fn new() -> Self {
        Self::default()
    }

    /// The fuel used so far.
    pub fn fuel(&self) -> u64 {
        self.0.load(Relaxed)
    }

    pub(super) fn show(&self, fuel: u64) {
        self.0.store(fuel, Relaxed);
    }
}
