//! WASI has no time zones and no CPU clock: local time is UTC, and waiting counts as work.

use std::cell::OnceCell;

use wasip2::clocks::monotonic_clock;

use super::Failure;
pub use super::wit::time::ZoneOffset;
use crate::failure::quoted;

thread_local! {
    static FIRST_READING: OnceCell<u64> = const { OnceCell::new() };
}

pub fn offset_at(zone: Option<&str>, _: i64) -> Result<ZoneOffset, Failure> {
    match zone {
        Some(name) if !name.eq_ignore_ascii_case("UTC") => Err(Failure::Invalid(format!(
            "{} is not a known time zone: this host has only UTC",
            quoted(name)
        ))),
        _ => Ok(ZoneOffset {
            seconds: 0,
            daylight_saving: false,
            abbreviation: "UTC".into(),
        }),
    }
}

pub fn busy_seconds() -> f64 {
    let now = monotonic_clock::now();
    now.saturating_sub(FIRST_READING.with(|first| *first.get_or_init(|| now))) as f64 / 1e9
}
