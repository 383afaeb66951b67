//! Text as an instant. An offset or a zone in the text comes before the zone that is given.

use std::fmt::Display;

use jiff::Timestamp;
use jiff::civil::DateTime;
use jiff::fmt::strtime;
use jiff::fmt::temporal::{Pieces, TimeZoneAnnotationKind};
use mlua::{BorrowedStr, Lua};

use super::calendar::Zone;
use crate::failure::{error, quoted};

const OPERATION: &str = "time.parse";

pub fn parse(
    _: &Lua,
    (text, format, zone): (BorrowedStr, Option<BorrowedStr>, Option<BorrowedStr>),
) -> mlua::Result<i64> {
    match format {
        Some(format) => parse_with(&text, &format, zone.as_deref()),
        None => parse_standard(&text, zone.as_deref()),
    }
}

fn unreadable(text: &str, expected: &str, cause: impl Display) -> mlua::Error {
    error(format!(
        "{OPERATION}: {} is not {expected}: {cause}",
        quoted(text)
    ))
}

/// Scripts rely on this form refusing a time with no zone, unless they give one.
fn parse_standard(text: &str, zone: Option<&str>) -> mlua::Result<i64> {
    if zone.is_some() {
        let pieces = Pieces::parse(text)
            .map_err(|cause| unreadable(text, "an ISO 8601 date or time", cause))?;
        let zone = match pieces.time_zone_annotation().map(|own| own.kind()) {
            None => zone,
            Some(TimeZoneAnnotationKind::Named(own)) => Some(own.as_str()),
            Some(_) => None,
        };
        if pieces.offset().is_none() && zone.is_some() {
            let reading = DateTime::from_parts(pieces.date(), pieces.time().unwrap_or_default());
            return Zone::new(OPERATION, zone).instant(reading);
        }
    }
    let expected =
        "RFC 3339 (for a time with no offset, give a zone, or a format such as \"%Y-%m-%d\")";
    let instant: Timestamp = text
        .parse()
        .map_err(|cause| unreadable(text, expected, cause))?;
    Ok(instant.as_second())
}

fn parse_with(text: &str, format: &str, zone: Option<&str>) -> mlua::Result<i64> {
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
    Zone::new(OPERATION, fields.iana_time_zone().or(zone))
        .instant(fields.to_datetime().map_err(fail)?)
}
