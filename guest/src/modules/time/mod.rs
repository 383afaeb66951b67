//! Clocks, dates and waiting.

mod calendar;
mod clocks;
mod format;
mod parse;

use jiff::Timestamp;

use super::Module;
use crate::failure::{Raise, error};
use crate::platform;

pub fn install(time: &Module) -> mlua::Result<()> {
    clocks::install(time)?;
    time.function("sleep", |_, seconds: f64| {
        if seconds.is_nan() || seconds < 0.0 {
            return Err(error("time.sleep: give a number of seconds, from 0 up"));
        }
        platform::time::sleep((seconds * 1e6).ceil() as u64).or_raise("time.sleep")
    })?;
    time.function("format", format::format)?;
    time.function("parse", parse::parse)?;
    time.function("add", calendar::add)?;
    time.function("start_of", calendar::start_of)
}

/// Drops any fraction of a second.
fn instant(operation: &str, seconds: f64) -> mlua::Result<Timestamp> {
    if seconds.is_nan() {
        return Err(error(format!("{operation}: NaN is not a time")));
    }
    Timestamp::from_second(seconds as i64).map_err(|cause| {
        error(format!(
            "{operation}: {seconds:?} is not a time that can be shown: {cause}"
        ))
    })
}
