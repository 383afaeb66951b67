//! The settings of one call, and what comes back from it.

use std::any::Any;
use std::sync::Arc;

use super::journal::Journal;
use super::{FuelAccount, FuelGauge, Suspended};
use crate::base::{Breach, CancelToken, Error, Outcome, ResourceLimits, Result, Usage, Values};

/// The result of a call, with what it used and what it printed.
#[derive(Debug)]
#[non_exhaustive]
#[must_use = "the result may be an error"]
pub struct Run<T> {
    /// The value, or why there is none.
    pub result: Result<T>,
    /// Every result that Lua gave, of which `result` is the first.
    pub values: Values,
    /// What the call used, whatever its result.
    pub usage: Usage,
    /// Empty unless the streams are [captured](crate::Streams::Captured).
    pub stdout: Vec<u8>,
    /// Empty unless the streams are [captured](crate::Streams::Captured).
    pub stderr: Vec<u8>,
}

impl<T> Run<T> {
    /// A run that failed before any Lua ran.
    pub(crate) fn refused(error: Error, limits: ResourceLimits) -> Self {
        let usage = Usage::none(error.outcome(), limits);
        Self {
            result: Err(error),
            values: Values::NONE,
            usage,
            stdout: Vec::new(),
            stderr: Vec::new(),
        }
    }

    pub(crate) fn and_then<U>(self, next: impl FnOnce(T) -> Result<U>) -> Run<U> {
        let Self {
            result,
            values,
            mut usage,
            stdout,
            stderr,
        } = self;
        let result = result.and_then(next);
        usage.outcome = result.as_ref().map_or_else(Error::outcome, |_| Outcome::Ok);
        Run {
            result,
            values,
            usage,
            stdout,
            stderr,
        }
    }
}

#[derive(Default)]
pub(crate) struct CallSettings {
    pub stdin: Vec<u8>,
    pub cancel: Option<CancelToken>,
    pub data: Option<Arc<dyn Any + Send + Sync>>,
    pub same_budget: bool,
    /// In place of the engine's own.
    pub account: Option<FuelAccount>,
    pub gauge: Option<FuelGauge>,
    /// For an isolated call, in place of the plugin's own.
    pub journal: Option<Arc<dyn Journal>>,
    /// Whether the caller's thread does nothing else until the call ends.
    pub blocks_thread: bool,
}

impl CallSettings {
    /// Waits for a turn to run, which uses none of the call's budget. `others` want such turns too.
    pub async fn wait_for<T>(
        &self,
        turn: impl Future<Output = T>,
        others: &Suspended,
    ) -> Result<T> {
        let turn = async {
            match self.blocks_thread {
                true => others.unless_stuck(turn).await,
                false => Ok(turn.await),
            }
        };
        let Some(token) = &self.cancel else {
            return turn.await;
        };
        token.0.run_until_cancelled(turn).await.unwrap_or_else(|| {
            let summary = "the call was cancelled before it started".into();
            Err(Error::Cancelled(Breach::new(summary, String::new())))
        })
    }
}
