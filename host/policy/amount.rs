//! A limit as a file has it, and the schemas that accept what `units` then parses.

use std::fmt;

use schemars::{Schema, SchemaGenerator, json_schema};
use serde::{Deserialize, Deserializer, de};

const ANY_DIGITS: &str = r"\+?[0-9][0-9_]*";
const POSITIVE_DIGITS: &str = r"\+?(0[0_]*)?[1-9][0-9_]*";
const SIZE_UNIT: &str = r"\s*([kmgt](i?b)?|b)?";
const TIME_UNITS: &str = "nanos|nsec|ns|usec|us|µs|millis|msec|ms|seconds?|secs?|s|minutes?|mins?|m|\
    hours?|hrs?|h|days?|d|weeks?|wks?|w|months?|years?|yrs?|y";

pub(crate) enum Amount {
    Number(u64),
    Text(String),
}

pub(super) fn count(_: &mut SchemaGenerator) -> Schema {
    number_or_text(0, ANY_DIGITS)
}

pub(super) fn positive_count(_: &mut SchemaGenerator) -> Schema {
    number_or_text(1, POSITIVE_DIGITS)
}

pub(super) fn size(_: &mut SchemaGenerator) -> Schema {
    number_or_text(0, &format!("{ANY_DIGITS}{SIZE_UNIT}"))
}

pub(super) fn positive_size(_: &mut SchemaGenerator) -> Schema {
    number_or_text(1, &format!("{POSITIVE_DIGITS}{SIZE_UNIT}"))
}

pub(super) fn time(_: &mut SchemaGenerator) -> Schema {
    let parts = format!(r"([0-9]+(\.[0-9]+)?\s*({TIME_UNITS})\s*)+");
    json_schema!({ "type": "string", "pattern": or_none(&parts) })
}

fn number_or_text(minimum: u64, text: &str) -> Schema {
    json_schema!({ "type": ["integer", "string"], "minimum": minimum, "pattern": or_none(text) })
}

/// A schema's pattern has no flag to ignore case, so each letter is given in both.
fn or_none(pattern: &str) -> String {
    let (mut either, mut escaped, mut in_class) = (String::new(), false, false);
    for character in format!(r"^\s*({pattern}|none)\s*$").chars() {
        let upper = character.to_ascii_uppercase();
        match character {
            'a'..='z' if in_class => either.extend([character, upper]),
            'a'..='z' if !escaped => either.extend(['[', character, upper, ']']),
            _ => either.push(character),
        }
        escaped = character == '\\';
        in_class = character == '[' || (in_class && character != ']');
    }
    either
}

// The derived form would report only that no variant matched.
impl<'de> Deserialize<'de> for Amount {
    fn deserialize<D: Deserializer<'de>>(input: D) -> Result<Self, D::Error> {
        struct Visitor;

        impl de::Visitor<'_> for Visitor {
            type Value = Amount;

            fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
                f.write_str(r#"a whole number, or text such as "64MiB", "30s" or "none""#)
            }

            fn visit_u64<E: de::Error>(self, number: u64) -> Result<Amount, E> {
                Ok(Amount::Number(number))
            }

            fn visit_i64<E: de::Error>(self, number: i64) -> Result<Amount, E> {
                u64::try_from(number)
                    .map(Amount::Number)
                    .map_err(|_| E::invalid_value(de::Unexpected::Signed(number), &self))
            }

            fn visit_str<E: de::Error>(self, text: &str) -> Result<Amount, E> {
                Ok(Amount::Text(text.into()))
            }
        }

        input.deserialize_any(Visitor)
    }
}
