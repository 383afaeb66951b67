//! Lua's lists of arguments and of results, which can have any length.

use std::fmt;

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use super::read::Budget;
use super::{Answer, Value, convert, typed};
use crate::base::{Error, Result};

/// How a host function's arguments tell a [`Variadic`] from a type that takes the first of them.
pub(super) const VARIADIC: &str = "airsl_wasm::Variadic";

/// Any number of arguments: those of a call, or all that a host function was given.
///
/// ```
/// use airsl_wasm::{Engine, HostModule, Policy, Variadic};
///
/// let sums = HostModule::new("sums")
///     .function("total", |_, Variadic(terms): Variadic<i64>| Ok(terms.iter().sum::<i64>()));
/// let engine = Engine::builder().policy(Policy::pure()).module(sums).build()?;
/// let terms = Variadic((1..=100).collect::<Vec<i64>>());
/// assert_eq!(engine.call::<i64>("airsstack.sums.total", terms).result?, 5050);
/// # Ok::<(), airsl_wasm::Error>(())
/// ```
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename = "airsl_wasm::Variadic")]
pub struct Variadic<T = Value>(pub Vec<T>);

/// Every result of a call, converted when it is asked for.
///
/// ```
/// use airsl_wasm::{Engine, Policy, Script};
///
/// let engine = Engine::builder().policy(Policy::pure()).build()?;
/// let run = engine.eval_to::<bool>(&Script::from_source("return false, 'sold out'"));
/// assert_eq!(run.values.to::<(bool, String)>()?, (false, "sold out".into()));
/// # Ok::<(), airsl_wasm::Error>(())
/// ```
pub struct Values {
    count: u32,
    first: Answer,
    /// A MessagePack array, or no bytes; or the guest's reason why one of them is not data.
    further: Result<Vec<u8>, String>,
    memory_limit: Option<u64>,
}

impl Values {
    pub(crate) const NONE: Self = Self {
        count: 0,
        first: Answer::Nothing,
        further: Ok(Vec::new()),
        memory_limit: None,
    };

    pub(crate) fn new(
        count: u32,
        first: Answer,
        further: Result<Vec<u8>, String>,
        memory_limit: Option<u64>,
    ) -> Self {
        Self {
            count,
            first,
            further,
            memory_limit,
        }
    }

    pub(crate) fn answer(&self) -> &Answer {
        &self.first
    }

    /// How many there are: 0 after a bare `return`, 1 after `return nil`.
    pub fn len(&self) -> usize {
        self.count as usize
    }

    /// Whether there are none, as after an error, or a call that ignores its results.
    pub fn is_empty(&self) -> bool {
        self.count == 0
    }

    /// Converts them as a list. A tuple takes as many as it has room for, and nil for any missing.
    ///
    /// This fails if one of them is not data, such as a function, though the call succeeded.
    pub fn to<T: DeserializeOwned>(&self) -> Result<T> {
        convert(|| self.read().map(typed::Results))
            .map_err(|cause| Error::Conversion(format!("cannot convert the results: {cause}")))
    }

    /// The first of them, or nil.
    pub(crate) fn first<T: DeserializeOwned>(&self) -> Result<T> {
        convert(|| {
            self.first
                .read(&Budget::new(self.memory_limit))
                .map(typed::Typed)
        })
        .map_err(|cause| Error::Conversion(format!("cannot convert the result: {cause}")))
    }

    fn read(&self) -> Result<Vec<Value>, String> {
        let budget = Budget::new(self.memory_limit);
        let mut all = Vec::new();
        if !self.is_empty() {
            all.push(self.first.read(&budget)?);
        }
        match &self.further {
            Ok(bytes) if bytes.is_empty() => {}
            Ok(bytes) => all.append(&mut budget.message_pack_list(bytes)?),
            Err(reason) => return Err(format!("of those after the first, {reason}")),
        }
        Ok(all)
    }
}

impl fmt::Debug for Values {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Values")
            .field("len", &self.count)
            .finish_non_exhaustive()
    }
}
