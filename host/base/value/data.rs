//! A Lua value, as data.

use serde::de::{Deserialize, DeserializeOwned, Deserializer};
use serde::ser::{Serialize, Serializer};

use super::convert;
use super::read::Budget;
use super::typed::Typed;
use crate::base::{Error, Result};

/// Any Lua data, with nothing lost: ask for it where the shape of a value is not known.
///
/// Unlike `serde_json::Value`, it holds strings that are not UTF-8, NaN, and keys of any kind.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub enum Value {
    /// `nil`, or `json.null`.
    Nil,
    /// `true` or `false`.
    Boolean(bool),
    /// A number whose `math.type` is `integer`.
    Integer(i64),
    /// Any other number.
    Float(f64),
    /// A string that is UTF-8.
    Text(String),
    /// Any other string.
    Bytes(Vec<u8>),
    /// A table whose keys are all positions in a list.
    Array(Vec<Value>),
    /// Any other table. From Lua its keys come in order: booleans, numbers, strings.
    Map(Vec<(Value, Value)>),
}

impl Value {
    /// Converts a copy of it, as a call's result is converted.
    pub fn to<T: DeserializeOwned>(&self) -> Result<T> {
        convert(|| Ok(Typed(self.clone())))
            .map_err(|cause| Error::Conversion(format!("cannot convert the value: {cause}")))
    }
}

impl Serialize for Value {
    fn serialize<S: Serializer>(&self, out: S) -> Result<S::Ok, S::Error> {
        match self {
            Self::Nil => out.serialize_unit(),
            Self::Boolean(value) => out.serialize_bool(*value),
            Self::Integer(value) => out.serialize_i64(*value),
            Self::Float(value) => out.serialize_f64(*value),
            Self::Text(text) => out.serialize_str(text),
            Self::Bytes(bytes) => out.serialize_bytes(bytes),
            Self::Array(items) => out.collect_seq(items),
            Self::Map(entries) => out.collect_map(entries.iter().map(|(key, item)| (key, item))),
        }
    }
}

impl<'de> Deserialize<'de> for Value {
    fn deserialize<D: Deserializer<'de>>(decoder: D) -> Result<Self, D::Error> {
        Budget::new(None).read(decoder)
    }
}
