//! Whole numbers in YAML, with errors that say what to write.

use serde::de::Error;
use serde::{Deserialize, Deserializer};
use serde_json::Value;

fn whole(value: &Value) -> Option<u64> {
    value.as_u64().or_else(|| value.as_str()?.parse().ok())
}

pub fn milliseconds<'de, D: Deserializer<'de>>(input: D) -> Result<Option<u64>, D::Error> {
    let Some(value) = Option::<Value>::deserialize(input)? else {
        return Ok(None);
    };
    whole(&value).map(Some).ok_or_else(|| {
        let meant = value
            .as_str()
            .and_then(|text| humantime::parse_duration(text).ok());
        D::Error::custom(match meant {
            Some(time) => format!(
                "it is in milliseconds, with no unit: write {}",
                time.as_millis()
            ),
            None => "expected a whole number of milliseconds, such as 5000".into(),
        })
    })
}

pub fn count<'de, D: Deserializer<'de>>(input: D) -> Result<Option<u32>, D::Error> {
    let Some(value) = Option::<Value>::deserialize(input)? else {
        return Ok(None);
    };
    let count = whole(&value).and_then(|count| count.try_into().ok());
    let count = count.filter(|count| *count > 0);
    count
        .map(Some)
        .ok_or_else(|| D::Error::custom(format!("expected a whole number from 1 to {}", u32::MAX)))
}
