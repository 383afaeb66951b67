//! Functions that an embedder gives to scripts.

use std::collections::BTreeMap;
use std::sync::Arc;

use futures::FutureExt;
use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::base::value;
use crate::sandbox::{HostBody, HostContext, HostFunction, HostResult};

/// A table of Rust functions under the root table.
///
/// A function's argument type is a tuple, to take several Lua arguments; a
/// [`Variadic`](crate::Variadic), to take all; or any other type, to take the first.
/// Missing arguments are nil, and extra ones are ignored. Every call is audited as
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
            encode(&body(&context, decode(&context, args)?)?)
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
            let started = decode(&context, args).map(|args| body(context, args));
            async move { encode(&started?.await?) }.boxed()
        };
        self.with(name, true, Arc::new(call))
    }

    fn with(mut self, name: &str, waits: bool, body: Arc<HostBody>) -> Self {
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

fn decode<A: DeserializeOwned>(context: &HostContext, args: &[u8]) -> HostResult<A> {
    let memory_limit = context.policy().limits().memory();
    Ok(value::decode_arguments(args, memory_limit)?)
}

fn encode(result: &impl Serialize) -> HostResult<Vec<u8>> {
    Ok(value::encode(result)?)
}
