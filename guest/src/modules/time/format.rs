//! An instant as text.

use jiff::Timestamp;
use jiff::fmt::strtime::BrokenDownTime;
use jiff::tz::{Offset, TimeZone};
use mlua::{BorrowedStr, Lua};

use crate::failure::{Raise, error, quoted};
use crate::platform::time::offset_at;

const OPERATION: &str = "time.format";
const RFC_3339_UTC: &str = "%Y-%m-%dT%H:%M:%SZ";
const RFC_3339: &str = "%Y-%m-%dT%H:%M:%S%:z";

pub fn format(
    _: &Lua,
    (seconds, format, zone): (f64, Option<BorrowedStr>, Option<BorrowedStr>),
) -> mlua::Result<String> {
    let instant = super::instant(OPERATION, seconds)?;
    let (fields, usual) = match zone.as_deref() {
        None | Some("UTC") => (
            BrokenDownTime::from(&instant.to_zoned(TimeZone::UTC)),
            RFC_3339_UTC,
        ),
        Some(zone) => (in_zone(instant, zone)?, RFC_3339),
    };
    let format = format.as_deref().unwrap_or(usual);
    fields.to_string(format).map_err(|cause| {
        error(format!(
            "{OPERATION}: {} is not a valid format: {cause}",
            quoted(format)
        ))
    })
}

fn in_zone(instant: Timestamp, name: &str) -> mlua::Result<BrokenDownTime> {
    let local = offset_at(Some(name), instant.as_second()).or_raise(OPERATION)?;
    // `%Z` reads the zone's abbreviation, and only a POSIX rule lets us choose that. Its sign is
    // the other way round.
    let zone = Offset::from_seconds(-local.seconds)
        .and_then(|west| TimeZone::posix(&format!("<{}>{west}", local.abbreviation)))
        .map_err(|cause| {
            error(format!(
                "{OPERATION}: cannot use the zone {}: {cause}",
                quoted(name)
            ))
        })?;
    let mut fields = BrokenDownTime::from(&instant.to_zoned(zone));
    fields.set_iana_time_zone(Some(name.into()));
    Ok(fields)
}
