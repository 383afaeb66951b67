use std::fmt::Display;

use jiff::Timestamp;
use jiff::civil::DateTime;
use jiff::fmt::strtime;
use jiff::tz::TimeZone;
use mlua::BorrowedStr;
use wasip2::clocks::{monotonic_clock, wall_clock};

use super::Module;
use crate::failure::{Raise, error, quoted};
use crate::zones;

const RFC_3339: &str = "%Y-%m-%dT%H:%M:%SZ";

pub fn install(time: &Module) -> mlua::Result<()> {
    time.function("now", |_, ()| Ok(wall_clock::now().seconds))?;
    time.function("monotonic", |_, ()| Ok(monotonic_clock::now() as f64 / 1e9))?;
    time.function(
        "format",
        |_, (seconds, format): (f64, Option<BorrowedStr>)| {
            let format = format.as_deref().unwrap_or(RFC_3339);
            if seconds.is_nan() {
                return Err(error("time.format: NaN is not a time"));
            }
            let instant = Timestamp::from_second(seconds as i64).map_err(|cause| {
                error(format!(
                    "time.format: {seconds:?} is not a time that can be shown: {cause}"
                ))
            })?;
            strtime::format(format, &instant.to_zoned(TimeZone::UTC)).map_err(|cause| {
                error(format!(
                    "time.format: {} is not a valid format: {cause}",
                    quoted(format)
                ))
            })
        },
    )?;
    time.function(
        "parse",
        |_, (text, format): (BorrowedStr, Option<BorrowedStr>)| match format {
            Some(format) => parse_with(&text, &format),
            None => parse_standard(&text),
        },
    )
}

fn unreadable(text: &str, expected: &str, cause: impl Display) -> mlua::Error {
    error(format!(
        "time.parse: {} is not {expected}: {cause}",
        quoted(text)
    ))
}

fn as_utc(reading: DateTime) -> Result<i64, jiff::Error> {
    Ok(TimeZone::UTC.to_timestamp(reading)?.as_second())
}

/// Scripts rely on this form refusing a time with no zone; giving a format opts in to UTC.
fn parse_standard(text: &str) -> mlua::Result<i64> {
    let expected = "RFC 3339 (for a time with no zone, give a format such as \"%Y-%m-%d\")";
    let instant: Timestamp = text
        .parse()
        .map_err(|cause| unreadable(text, expected, cause))?;
    Ok(instant.as_second())
}

fn parse_with(text: &str, format: &str) -> mlua::Result<i64> {
    let fail = |cause| {
        unreadable(
            text,
            &format!("a time in the format {}", quoted(format)),
            cause,
        )
    };
    let fields = strtime::parse(format, text).map_err(fail)?;
    if fields.timestamp().is_some() || fields.offset().is_some() {
        return Ok(fields.to_timestamp().map_err(fail)?.as_second());
    }
    let reading = fields.to_datetime().and_then(as_utc).map_err(fail)?;
    match fields.iana_time_zone() {
        None => Ok(reading),
        zone => zones::instant(zone, reading).or_raise("time.parse"),
    }
}
