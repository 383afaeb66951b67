//! One function of the embedder's, and what it knows of the call that it serves.

use std::any::Any;
use std::cell::RefCell;
use std::future::poll_fn;
use std::sync::{Arc, Weak};
use std::time::Instant;

use futures::FutureExt;
use futures::future::BoxFuture;

use super::{Blueprint, Gate};
use crate::policy::Policy;

/// What a host function returns. The error's text is raised in Lua, where it can be caught.
pub type HostResult<T> = Result<T, Box<dyn std::error::Error + Send + Sync>>;

pub(crate) type HostBody =
    dyn Fn(HostContext, &[u8]) -> BoxFuture<'static, HostResult<Vec<u8>>> + Send + Sync;

#[derive(Clone)]
pub(crate) struct HostFunction {
    pub body: Arc<HostBody>,
    /// Whether it can wait, and so needs a timer and a tokio context.
    pub waits: bool,
}

/// What a host function knows of the call it serves.
#[derive(Clone)]
pub struct HostContext {
    blueprint: Arc<Blueprint>,
    /// Weak, so that a context which outlives its call holds none of the account's fuel.
    gate: Weak<Gate>,
    /// Tells this call's budget from a later one's.
    budget_started: Instant,
    data: Option<Arc<dyn Any + Send + Sync>>,
}

impl HostContext {
    pub(crate) fn new(gate: &Arc<Gate>, data: Option<Arc<dyn Any + Send + Sync>>) -> Self {
        Self {
            blueprint: Arc::clone(&gate.blueprint),
            gate: Arc::downgrade(gate),
            budget_started: gate.meter().started,
            data,
        }
    }

    /// The engine's policy.
    pub fn policy(&self) -> &Policy {
        &self.blueprint.policy
    }

    /// The value given to [`Call::with_data`](crate::Call::with_data), if it is a `T`.
    pub fn data<T: Any>(&self) -> Option<&T> {
        self.data.as_deref()?.downcast_ref()
    }

    /// Bills the call for work done on its behalf.
    ///
    /// An error means that the budget is spent: the script is stopped when the function returns.
    /// Once the call has ended, this fails and bills nothing.
    pub fn charge(&self, fuel: u64) -> HostResult<()> {
        const ENDED: &str = "the call has ended";
        let gate = self.gate.upgrade().ok_or(ENDED)?;
        let mut meter = gate.meter();
        if meter.started != self.budget_started || meter.is_settled() {
            return Err(ENDED.into());
        }
        Ok(meter.charge(fuel)?)
    }
}

impl std::fmt::Debug for HostContext {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("HostContext").finish_non_exhaustive()
    }
}

thread_local! {
    /// The blueprints, by address, whose host functions are running on this thread.
    static CALLING: RefCell<Vec<usize>> = const { RefCell::new(Vec::new()) };
}

/// An engine that waited for its turn from inside its own host function would wait for ever.
pub(crate) fn is_calling_host(blueprint: &Arc<Blueprint>) -> bool {
    CALLING.with_borrow(|calling| calling.contains(&Arc::as_ptr(blueprint).addr()))
}

pub(crate) fn is_calling_any_host() -> bool {
    CALLING.with_borrow(|calling| !calling.is_empty())
}

impl HostFunction {
    /// `None` if the function panicked.
    pub async fn call(&self, context: HostContext, args: &[u8]) -> Option<HostResult<Vec<u8>>> {
        let caller = Arc::as_ptr(&context.blueprint).addr();
        let call = std::panic::AssertUnwindSafe(async { (self.body)(context, args).await });
        let mut call = std::pin::pin!(call.catch_unwind());
        poll_fn(|task| {
            CALLING.with_borrow_mut(|calling| calling.push(caller));
            let polled = call.as_mut().poll(task);
            CALLING.with_borrow_mut(Vec::pop);
            polled
        })
        .await
        .ok()
    }
}
