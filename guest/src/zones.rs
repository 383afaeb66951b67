//! From a wall-clock reading to an instant, given only the host's offset at each instant.

use crate::platform::Failure;
use crate::platform::time::offset_at;

const DAY: i64 = 86_400;

/// `reading` is the civil time counted as if it were UTC.
///
/// A repeated reading takes its first instant, and a skipped one the offset from before the gap.
pub fn instant(zone: Option<&str>, reading: i64) -> Result<i64, Failure> {
    let offset = |instant| offset_at(zone, instant).map(|offset| i64::from(offset.seconds));
    let (before, after) = (offset(reading - DAY)?, offset(reading + DAY)?);
    if before != after && offset(reading - before)? != before && offset(reading - after)? == after {
        return Ok(reading - after);
    }
    Ok(reading - before)
}
