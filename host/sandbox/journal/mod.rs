//! Where recording and replay attach. Every answer from outside passes `HostCall::answer` in the
//! gate, which shows it to the instance's [`Track`], or takes it from there.

mod effects;
mod forms;
mod places;
mod question;

pub(crate) use self::places::Place;
pub(crate) use self::question::{Counters, Question, Written, digest, encode, shortened};
use super::wit::sandbox::{Request, Settings};
use super::{Blueprint, Gate, Run, Stop};
use crate::base::{Result, Values};

/// A recorder or a player, for one engine or plugin.
pub(crate) trait Journal: Send + Sync {
    /// Called once, before any instance starts.
    fn attach(&self, blueprint: &Blueprint) -> Result<()>;

    /// The settings to give the guest in place of the engine's own.
    fn settings(&self) -> Option<Settings>;

    /// Likewise, the options.
    fn options(&self) -> Option<Vec<String>>;

    /// Follows a new instance. It starts from the state that [`Track::save`] gave `origin` for, if any.
    fn track(&self, origin: Option<usize>) -> Box<dyn Track>;
}

/// The part of a journal that follows one instance.
pub(crate) trait Track: Send + Sync {
    fn begin(&self, request: &Request, same_budget: bool);

    fn end(&self, run: &mut Run<Values>);

    /// Notes that the instance's state is being saved, and gives a number to know it by.
    fn save(&self) -> usize;

    /// The encoded answer, if the outside is not to be asked.
    fn replay(&self, _: &Gate, _: &Question) -> Option<Result<Vec<u8>, Stop>> {
        None
    }

    /// Takes note of what the outside answered. `before` was read when it was asked.
    fn record(
        &self,
        _: &Gate,
        _: Question,
        _before: Counters,
        _answer: Result<Vec<u8>, Stop>,
    ) -> Result<(), Stop> {
        Ok(())
    }

    /// Takes note of bytes that are going to the script's stdout or stderr.
    fn relay(&self, _: &Gate, _: Written) {}
}
