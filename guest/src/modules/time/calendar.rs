//! Arithmetic on the calendar of a zone, where a day need not have 24 hours.

use jiff::civil::DateTime;
use jiff::tz::Offset;
use jiff::{SignedDuration, Span, Timestamp};
use mlua::{BorrowedStr, Lua, Table};

use crate::failure::{Raise, error, quoted};
use crate::modules::options::Options;
use crate::platform::time::offset_at;
use crate::zones;

const UNITS: [&str; 7] = [
    "years", "months", "weeks", "days", "hours", "minutes", "seconds",
];

/// A zone that a script named. UTC needs nothing from the host.
pub struct Zone<'a> {
    operation: &'a str,
    name: Option<&'a str>,
}

impl<'a> Zone<'a> {
    pub fn new(operation: &'a str, name: Option<&'a str>) -> Self {
        Self {
            operation,
            name: name.filter(|&name| name != "UTC"),
        }
    }

    fn out_of_range(&self, cause: jiff::Error) -> mlua::Error {
        error(format!(
            "{}: the time is out of range: {cause}",
            self.operation
        ))
    }

    /// What a clock in the zone shows.
    fn reading(&self, instant: Timestamp) -> mlua::Result<DateTime> {
        let seconds = match self.name {
            None => 0,
            name => {
                offset_at(name, instant.as_second())
                    .or_raise(self.operation)?
                    .seconds
            }
        };
        let offset = Offset::from_seconds(seconds).map_err(|cause| self.out_of_range(cause))?;
        Ok(offset.to_datetime(instant))
    }

    pub fn instant(&self, reading: DateTime) -> mlua::Result<i64> {
        let as_utc = Offset::UTC
            .to_timestamp(reading)
            .map_err(|cause| self.out_of_range(cause))?;
        match self.name {
            None => Ok(as_utc.as_second()),
            name => zones::instant(name, as_utc.as_second()).or_raise(self.operation),
        }
    }
}

/// Years to days move the date and keep the time of day. Hours to seconds then pass as on a stopwatch.
pub fn add(_: &Lua, (seconds, span, zone): (f64, Table, Option<BorrowedStr>)) -> mlua::Result<i64> {
    const ADD: &str = "time.add";
    let (start, zone) = (
        super::instant(ADD, seconds)?,
        Zone::new(ADD, zone.as_deref()),
    );
    let span = Options::new(ADD, &span, &UNITS)?;
    let total = |parts: &[(&str, i64)]| {
        parts.iter().try_fold(0_i64, |sum, &(unit, size)| {
            let count: i64 = span.get(unit, "an integer")?.unwrap_or(0);
            mlua::Result::Ok(sum.saturating_add(count.saturating_mul(size)))
        })
    };
    let months = total(&[("years", 12), ("months", 1)])?;
    let days = total(&[("weeks", 7), ("days", 1)])?;
    let elapsed = total(&[("hours", 3600), ("minutes", 60), ("seconds", 1)])?;

    let reading = zone.reading(start)?;
    let moved = match (months, days) {
        // In a repeated hour, the reading alone would lose which of the two it was.
        (0, 0) => start.as_second(),
        _ => {
            zone.instant(later(reading, months, days).map_err(|cause| zone.out_of_range(cause))?)?
        }
    };
    Timestamp::from_second(moved)
        .and_then(|moved| moved.checked_add(SignedDuration::from_secs(elapsed)))
        .map(Timestamp::as_second)
        .map_err(|cause| zone.out_of_range(cause))
}

fn later(reading: DateTime, months: i64, days: i64) -> Result<DateTime, jiff::Error> {
    let date = reading
        .date()
        .checked_add(Span::new().try_months(months)?)?;
    Ok(date
        .checked_add(Span::new().try_days(days)?)?
        .to_datetime(reading.time()))
}

pub fn start_of(
    _: &Lua,
    (seconds, unit, zone): (f64, BorrowedStr, Option<BorrowedStr>),
) -> mlua::Result<i64> {
    const START_OF: &str = "time.start_of";
    let zone = Zone::new(START_OF, zone.as_deref());
    let midnight = zone
        .reading(super::instant(START_OF, seconds)?)?
        .start_of_day();
    zone.instant(match &*unit {
        "day" => midnight,
        "week" => later(
            midnight,
            0,
            (-midnight.weekday().to_monday_zero_offset()).into(),
        )
        .map_err(|cause| zone.out_of_range(cause))?,
        "month" => midnight.first_of_month(),
        "year" => midnight.first_of_year(),
        other => {
            return Err(error(format!(
                "{START_OF}: {} is not a unit; use day, week, month or year",
                quoted(other)
            )));
        }
    })
}
