//! Functions that an embedder gives to scripts.

use std::any::Any;
use std::cell::RefCell;
use std::collections::BTreeMap;
use std::future::poll_fn;
use std::sync::{Arc, Weak};
use std::time::Instant;

use futures::FutureExt;
use futures::future::BoxFuture;
use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::builder::Blueprint;
use crate::sandbox::Gate;
use crate::{Policy, value};

/// What a host function returns. The error's text is raised in Lua, where it can be caught.
pub type HostResult<T> = Result<T, Box<dyn std::error::Error + Send + Sync>>;

type Body = dyn Fn(HostContext, &[u8]) -> BoxFuture<'static, HostResult<Vec<u8>>> + Send + Sync;

#[derive(Clone)]
pub(crate) struct HostFunction {
    body: Arc<Body>,
    /// Whether it can wait, and so needs a timer and a tokio context.
    pub waits: bool,
}

/// A table of Rust functions under the root table.
///
/// A function's argument type is a tuple, to take several Lua arguments, or any other type, to
/// take the first. Missing arguments are nil, and extra ones are ignored. Every call is audited as
/// `host.call`. A panic fails the run with [`Error::HostPanic`](crate::Error::HostPanic), and the
/// engine carries on.
///
/// ```
/// use airsl_wasm::{Engine, HostModule, Policy, Script};
///
/// let tax = HostModule::new("tax").function("add", |context, (cents, percent): (i64, i64)| {
///     context.charge(500)?;
///     Ok(cents + cents * percent / 100)
/// });
/// let engine = Engine::builder().policy(Policy::pure()).module(tax).build()?;
/// let script = Script::from_source("return airsstack.tax.add(1000, 20)");
/// assert_eq!(engine.eval_to::<i64>(&script).result?, 1200);
/// # Ok::<(), airsl_wasm::Error>(())
/// ```
#[derive(Clone)]
#[must_use]
pub struct HostModule {
    name: String,
    pub(crate) functions: BTreeMap<String, HostFunction>,
}

impl HostModule {
    /// An empty module. Its name must be a Lua identifier, and not that of one of airsl's twelve.
    ///
    /// It replaces any other built-in module of its name, so a later release's modules cannot clash.
    pub fn new(name: impl Into<String>) -> Self {
        Self {
            name: name.into(),
            functions: BTreeMap::new(),
        }
    }

    /// Adds a function that does not wait. No limit can interrupt it, so it should be quick.
    pub fn function<A, R>(
        self,
        name: &str,
        body: impl Fn(&HostContext, A) -> HostResult<R> + Send + Sync + 'static,
    ) -> Self
    where
        A: DeserializeOwned,
        R: Serialize,
    {
        let call = move |context: HostContext, args: &[u8]| {
            value::encode_result(&body(&context, context.decode(args)?)?)
        };
        self.with(
            name,
            false,
            Arc::new(move |context, args| std::future::ready(call(context, args)).boxed()),
        )
    }

    /// Adds a function that waits, which Lua calls like any other.
    ///
    /// Its future may use tokio, and is dropped if the call times out or is cancelled.
    pub fn async_function<A, R, F>(
        self,
        name: &str,
        body: impl Fn(HostContext, A) -> F + Send + Sync + 'static,
    ) -> Self
    where
        A: DeserializeOwned,
        R: Serialize,
        F: Future<Output = HostResult<R>> + Send + 'static,
    {
        let call = move |context: HostContext, args: &[u8]| {
            let started = context.decode(args).map(|args| body(context, args));
            async move { value::encode_result(&started?.await?) }.boxed()
        };
        self.with(name, true, Arc::new(call))
    }

    fn with(mut self, name: &str, waits: bool, body: Arc<Body>) -> Self {
        self.functions.insert(
            format!("{}.{name}", self.name),
            HostFunction { body, waits },
        );
        self
    }
}

impl std::fmt::Debug for HostModule {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_tuple("HostModule")
            .field(&self.functions.keys())
            .finish()
    }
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

    fn decode<A: DeserializeOwned>(&self, args: &[u8]) -> HostResult<A> {
        value::decode_arguments(args, self.policy().limits().memory())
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
