//! WASI has no time zones and no CPU clock. Named zones are bundled, local time is UTC, and waiting
//! counts as work.

use std::cell::OnceCell;

use jiff::Timestamp;
use jiff::tz::TimeZone;
use wasip2::clocks::monotonic_clock;

use super::Failure;
pub use super::wit::time::ZoneOffset;
use crate::failure::quoted;

thread_local! {
    static FIRST_READING: OnceCell<u64> = const { OnceCell::new() };
}

pub fn offset_at(zone: Option<&str>, unix_seconds: i64) -> Result<ZoneOffset, Failure> {
    let zone = match zone {
        None => TimeZone::UTC,
        Some(name) => TimeZone::get(name)
            .map_err(|_| Failure::Invalid(format!("{} is not a known time zone", quoted(name))))?,
    };
    // Beyond jiff's years, the offset at their edge serves.
    let seconds = unix_seconds.clamp(Timestamp::MIN.as_second(), Timestamp::MAX.as_second());
    let info = zone.to_offset_info(Timestamp::from_second(seconds).unwrap_or_default());
    Ok(ZoneOffset {
        seconds: info.offset().seconds(),
        daylight_saving: info.dst().is_dst(),
        abbreviation: info.abbreviation().into(),
    })
}

/// Waiting runs no instruction and burns no fuel, so in another host nothing would bound it.
pub fn sleep(_: u64) -> Result<(), Failure> {
    Err(Failure::Denied(
        "this host does not let a script wait".into(),
    ))
}

pub fn busy_seconds() -> f64 {
    let now = monotonic_clock::now();
    now.saturating_sub(FIRST_READING.with(|first| *first.get_or_init(|| now))) as f64 / 1e9
}
