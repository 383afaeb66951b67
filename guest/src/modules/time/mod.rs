//! Clocks, dates and waiting.

mod calendar;
mod format;
mod parse;

use jiff::Timestamp;
use wasip2::clocks::{monotonic_clock, wall_clock};

use super::Module;
use crate::failure::{Raise, error};
use crate::language::withheld;
use crate::platform::{self, access::Kind};

pub fn install(time: &Module) -> mlua::Result<()> {
    time.function("now", |_, ()| {
        withheld::check(Kind::Clock).or_raise("time.now")?;
        Ok(wall_clock::now().seconds)
    })?;
    time.function("now_ms", |_, ()| {
        withheld::check(Kind::Clock).or_raise("time.now_ms")?;
        let now = wall_clock::now();
        Ok(now
            .seconds
            .saturating_mul(1000)
            .saturating_add((now.nanoseconds / 1_000_000).into()))
    })?;
    time.function("monotonic", |_, ()| {
        withheld::check(Kind::Clock).or_raise("time.monotonic")?;
        Ok(monotonic_clock::now() as f64 / 1e9)
    })?;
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
