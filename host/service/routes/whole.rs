//! A whole number in a request, as JSON Schema means it: `5.0` is one too.

use std::borrow::Cow;

use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use serde::de::Error;
use serde::{Deserialize, Deserializer};
use serde_json::Number;

/// From `LEAST` to `u64::MAX`.
#[derive(Clone, Copy)]
pub struct Whole<const LEAST: u64>(pub u64);

impl<'de, const LEAST: u64> Deserialize<'de> for Whole<LEAST> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let number = Number::deserialize(deserializer)?;
        let is_whole = |real: &f64| real.fract() == 0.0 && (0.0..u64::MAX as f64).contains(real);
        let from_real = || Some(number.as_f64().filter(is_whole)? as u64);
        match number.as_u64().or_else(from_real) {
            Some(whole) if whole >= LEAST => Ok(Self(whole)),
            _ => Err(Error::custom(format!(
                "expected a whole number from {LEAST} to {}",
                u64::MAX
            ))),
        }
    }
}

impl<const LEAST: u64> JsonSchema for Whole<LEAST> {
    fn schema_name() -> Cow<'static, str> {
        format!("WholeFrom{LEAST}").into()
    }

    fn json_schema(_: &mut SchemaGenerator) -> Schema {
        json_schema!({ "type": "integer", "minimum": LEAST, "maximum": u64::MAX })
    }
}
