//! One request to a sandbox.

use std::any::Any;
use std::marker::PhantomData;
use std::sync::Arc;

use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::base::{CancelToken, Result, Values, Variadic, value};
use crate::sandbox::{CallSettings, FuelAccount, FuelGauge, Run, Script, Task};

/// The arguments of a Lua function: a tuple of up to eight serializable values, or a [`Variadic`].
///
/// One argument is written `(value,)`. Wrap bytes in `serde_bytes` to pass them as a string.
/// Lua has no 128-bit integers: one arrives as a string of its 16 bytes, big-endian.
pub trait Arguments: Serialize + sealed::Sealed {}

mod sealed {
    pub trait Sealed {}
}

macro_rules! tuples_are_arguments {
    () => {
        impl sealed::Sealed for () {}
        impl Arguments for () {}
    };
    ($first:ident $($rest:ident)*) => {
        impl<$first, $($rest),*> sealed::Sealed for ($first, $($rest),*) {}
        impl<$first: Serialize, $($rest: Serialize),*> Arguments for ($first, $($rest),*) {}
        tuples_are_arguments!($($rest)*);
    };
}
tuples_are_arguments!(A B C D E F G H);

impl<T> sealed::Sealed for Variadic<T> {}
impl<T: Serialize> Arguments for Variadic<T> {}

/// What to run, with the settings of that one call. `T` is the type of its result.
///
/// ```
/// use airsl_wasm::{Call, Engine, Policy, Script};
///
/// let engine = Engine::builder().policy(Policy::pure()).build()?;
/// let script = Script::from_source("return airsstack.stdio.read():upper()");
/// let shout: String = engine.run(Call::eval_to(&script).with_stdin("hello")).result?;
/// assert_eq!(shout, "HELLO");
/// # Ok::<(), airsl_wasm::Error>(())
/// ```
#[must_use]
pub struct Call<T> {
    pub(crate) task: Result<Task>,
    pub(crate) settings: CallSettings,
    result: PhantomData<fn() -> T>,
}

impl Call<()> {
    /// Runs a script, and ignores what it returns.
    pub fn eval(script: &Script) -> Self {
        Self::new(Ok(Task::Execute(script.clone())))
    }

    /// Compiles a script, and runs nothing.
    pub fn check(script: &Script) -> Self {
        Self::new(Ok(Task::Check(script.clone())))
    }

    /// As [`function`](Self::function), but ignores what it returns.
    pub fn procedure(name: &str, args: impl Arguments) -> Self {
        Self::new(value::encode_arguments(&args).map(|args| Task::Invoke(name.into(), args)))
    }

    /// Runs pending `__gc` handlers, as Lua does at exit. The state is gone afterwards.
    pub fn close() -> Self {
        Self::new(Ok(Task::Finish))
    }
}

impl Call<Option<Vec<String>>> {
    /// Runs a script and keeps the table it returns, for [`function`](Self::function) to look in.
    ///
    /// The result is the sorted names of the table's functions, or `None` if there is no table.
    pub fn load(script: &Script) -> Self {
        Self::new(Ok(Task::Load(script.clone())))
    }
}

impl<T: DeserializeOwned> Call<T> {
    /// Runs a script for its first result.
    pub fn eval_to(script: &Script) -> Self {
        Self::new(Ok(Task::Eval(script.clone())))
    }

    /// Calls a function for its first result.
    ///
    /// `name` is a key of the table that [`load`](Self::load) kept, or else a dotted path from the
    /// globals.
    pub fn function(name: &str, args: impl Arguments) -> Self {
        Self::new(value::encode_arguments(&args).map(|args| Task::Call(name.into(), args)))
    }

    /// Calls the `ext.on` handler of a declared event. With no handler the result is null.
    ///
    /// The payload and the result are converted as the `json` module converts. Keys become text,
    /// so a map that has both `1` and `"1"` is an error.
    pub fn event(name: &str, payload: &impl Serialize) -> Self {
        let payload = value::encode_payload(payload);
        Self::new(payload.map(|payload| Task::Dispatch(name.into(), payload)))
    }
}

impl<T> Call<T> {
    fn new(task: Result<Task>) -> Self {
        Self {
            task,
            settings: CallSettings::default(),
            result: PhantomData,
        }
    }

    /// Marks a call whose thread will do nothing else until it ends.
    pub(crate) fn blocking(mut self) -> Self {
        self.settings.blocks_thread = true;
        self
    }

    /// Gives the script this input, where the streams are [captured](crate::Streams::Captured).
    pub fn with_stdin(mut self, bytes: impl Into<Vec<u8>>) -> Self {
        self.settings.stdin = bytes.into();
        self
    }

    /// Lets `token` stop the call.
    pub fn with_cancel(mut self, token: &CancelToken) -> Self {
        self.settings.cancel = Some(token.clone());
        self
    }

    /// Takes its fuel out of `account`, and not out of the [engine's](crate::EngineBuilder::account).
    pub fn with_account(mut self, account: FuelAccount) -> Self {
        self.settings.account = Some(account);
        self
    }

    /// Shows its fuel on `gauge` while it runs.
    pub fn with_gauge(mut self, gauge: &FuelGauge) -> Self {
        self.settings.gauge = Some(gauge.clone());
        self
    }

    /// Attaches a value that host functions can get from [`HostContext::data`](crate::HostContext::data).
    pub fn with_data(mut self, data: impl Any + Send + Sync) -> Self {
        self.settings.data = Some(Arc::new(data));
        self
    }

    /// Carries on with what the engine's previous call left of its budget. The usage covers both.
    pub fn with_same_budget(mut self) -> Self {
        self.settings.same_budget = true;
        self
    }
}

impl<T> std::fmt::Debug for Call<T> {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Call").finish_non_exhaustive()
    }
}

impl Run<Values> {
    pub(crate) fn decode<T: DeserializeOwned>(self) -> Run<T> {
        let mut values = Values::NONE;
        let run = self.and_then(|given| {
            let first = given.first()?;
            values = given;
            Ok(first)
        });
        Run { values, ..run }
    }
}
