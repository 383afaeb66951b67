//! From a Lua value to the embedder's type, allowing for what Lua cannot tell apart.
//!
//! An empty table is also an empty list, a string is also bytes, a whole float is also an integer,
//! and a number is also text.

use std::collections::HashSet;

use serde::de::value::{MapAccessDeserializer, MapDeserializer, SeqDeserializer};
use serde::de::{Deserializer, Error as _, IntoDeserializer, Unexpected, Visitor};
use serde::forward_to_deserialize_any;

use super::Value;
use super::lists::VARIADIC;
use super::mismatch::Mismatch as Error;

/// A value on its way to a type. The wrapper keeps these rules out of the public API.
pub(super) struct Typed(pub Value);

impl IntoDeserializer<'_, Error> for Typed {
    type Deserializer = Self;

    fn into_deserializer(self) -> Self {
        self
    }
}

fn is_integer(value: f64) -> bool {
    value.fract() == 0.0 && (i64::MIN as f64..i64::MAX as f64).contains(&value)
}

/// A number as text.
fn spelling(value: &Value) -> Option<String> {
    match value {
        Value::Integer(value) => Some(value.to_string()),
        Value::Float(value) => Some(format!("{value:?}")),
        _ => None,
    }
}

/// A key that is there both as text and as another type, so that a map with text keys would lose one.
pub fn shared_spelling(entries: &[(Value, Value)]) -> Option<String> {
    let keys = || entries.iter().map(|(key, _)| key);
    let texts = || {
        keys().filter_map(|key| match key {
            Value::Text(text) => Some(text),
            _ => None,
        })
    };
    texts().next()?;
    let as_text = |key: &Value| match key {
        Value::Boolean(value) => Some(value.to_string()),
        _ => spelling(key),
    };
    let mut others = keys().filter_map(as_text).peekable();
    others.peek()?;
    let texts: HashSet<_> = texts().collect();
    others.find(|other| texts.contains(other))
}

macro_rules! integers {
    ($($method:ident)*) => {$(
        fn $method<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
            match self.0 {
                Value::Float(value) if is_integer(value) => {
                    visitor.visit_i64(value as i64)
                }
                other => Self(other).deserialize_any(visitor),
            }
        }
    )*};
}

impl<'de> Deserializer<'de> for Typed {
    type Error = Error;

    fn deserialize_any<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
        match self.0 {
            Value::Nil => visitor.visit_unit(),
            Value::Boolean(value) => visitor.visit_bool(value),
            Value::Integer(value) => visitor.visit_i64(value),
            Value::Float(value) => visitor.visit_f64(value),
            Value::Text(value) => visitor.visit_string(value),
            Value::Bytes(value) => visitor.visit_byte_buf(value),
            Value::Array(items) => {
                SeqDeserializer::new(items.into_iter().map(Self)).deserialize_any(visitor)
            }
            Value::Map(entries) => {
                let shared = shared_spelling(&entries);
                let shared = shared.as_deref();
                let keyed = |(value, item)| (Key { value, shared }, Self(item));
                MapDeserializer::new(entries.into_iter().map(keyed)).deserialize_any(visitor)
            }
        }
    }

    fn deserialize_option<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
        match self.0 {
            Value::Nil => visitor.visit_none(),
            other => visitor.visit_some(Self(other)),
        }
    }

    fn deserialize_seq<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
        match self.0 {
            Value::Map(entries) if entries.is_empty() => {
                Self(Value::Array(Vec::new())).deserialize_any(visitor)
            }
            // Only a list of bytes takes these, so a string never passes for a list of numbers.
            Value::Text(text) => Self(Value::Bytes(text.into())).deserialize_seq(visitor),
            Value::Bytes(bytes) => {
                SeqDeserializer::new(bytes.into_iter().map(Byte)).deserialize_any(visitor)
            }
            other => Self(other).deserialize_any(visitor),
        }
    }

    fn deserialize_tuple<V: Visitor<'de>>(self, _: usize, visitor: V) -> Result<V::Value, Error> {
        self.deserialize_seq(visitor)
    }

    fn deserialize_struct<V: Visitor<'de>>(
        self,
        _: &str,
        _: &[&str],
        visitor: V,
    ) -> Result<V::Value, Error> {
        match self.0 {
            Value::Array(items) if items.is_empty() => {
                Self(Value::Map(Vec::new())).deserialize_any(visitor)
            }
            // A derived struct would take a list's items as its fields, in their order.
            Value::Array(_) => Err(Error::invalid_type(Unexpected::Seq, &visitor)),
            other => Self(other).deserialize_any(visitor),
        }
    }

    fn deserialize_map<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
        match self.0 {
            // A table with the keys 1 to n crosses as an array.
            Value::Array(items) => Self(Value::Map((1..).map(Value::Integer).zip(items).collect()))
                .deserialize_any(visitor),
            other => Self(other).deserialize_any(visitor),
        }
    }

    fn deserialize_string<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
        match spelling(&self.0) {
            Some(text) => visitor.visit_string(text),
            None => self.deserialize_any(visitor),
        }
    }

    fn deserialize_str<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
        self.deserialize_string(visitor)
    }

    fn deserialize_newtype_struct<V: Visitor<'de>>(
        self,
        _: &str,
        visitor: V,
    ) -> Result<V::Value, Error> {
        visitor.visit_newtype_struct(self)
    }

    fn deserialize_enum<V: Visitor<'de>>(
        self,
        _: &str,
        _: &[&str],
        visitor: V,
    ) -> Result<V::Value, Error> {
        match self.0 {
            Value::Text(variant) => visitor.visit_enum(variant.into_deserializer()),
            Value::Map(entries) if entries.len() == 1 => {
                visitor.visit_enum(MapAccessDeserializer::new(MapDeserializer::new(
                    entries
                        .into_iter()
                        .map(|(key, item)| (Self(key), Self(item))),
                )))
            }
            other => Self(other).deserialize_any(visitor),
        }
    }

    integers! {
        deserialize_i8 deserialize_i16 deserialize_i32 deserialize_i64
        deserialize_u8 deserialize_u16 deserialize_u32 deserialize_u64
    }

    forward_to_deserialize_any! {
        bool i128 u128 f32 f64 char bytes byte_buf unit unit_struct tuple_struct
        identifier ignored_any
    }
}

/// One byte of a string, which only a `u8` accepts.
struct Byte(u8);

impl IntoDeserializer<'_, Error> for Byte {
    type Deserializer = Self;

    fn into_deserializer(self) -> Self {
        self
    }
}

impl<'de> Deserializer<'de> for Byte {
    type Error = Error;

    fn deserialize_any<V: Visitor<'de>>(self, _: V) -> Result<V::Value, Error> {
        Err(Error::custom("expected a list, got a string"))
    }

    fn deserialize_u8<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
        visitor.visit_u8(self.0)
    }

    forward_to_deserialize_any! {
        bool i8 i16 i32 i64 i128 u16 u32 u64 u128 f32 f64 char str string bytes byte_buf option unit
        unit_struct newtype_struct seq tuple tuple_struct map struct enum identifier ignored_any
    }
}

/// Hands every method that `Typed` has a rule for, except those for text and tuples, to `into_value`.
macro_rules! forward_to_value {
    () => {
        forward_to_value! {
            deserialize_any() deserialize_option() deserialize_seq() deserialize_map()
            deserialize_i8() deserialize_i16() deserialize_i32() deserialize_i64()
            deserialize_u8() deserialize_u16() deserialize_u32() deserialize_u64()
            deserialize_struct(name: &'static str, fields: &'static [&'static str])
            deserialize_enum(name: &'static str, variants: &'static [&'static str])
        }
    };
    ($($method:ident($($name:ident: $type:ty),*))+) => {$(
        fn $method<V: Visitor<'de>>(self, $($name: $type,)* visitor: V) -> Result<V::Value, Error> {
            Typed(self.into_value()).$method($($name,)* visitor)
        }
    )+};
}

/// A map's key, which refuses to become the same text as another.
struct Key<'a> {
    value: Value,
    /// The map's [`shared_spelling`].
    shared: Option<&'a str>,
}

impl Key<'_> {
    fn into_value(self) -> Value {
        self.value
    }
}

impl IntoDeserializer<'_, Error> for Key<'_> {
    type Deserializer = Self;

    fn into_deserializer(self) -> Self {
        self
    }
}

impl<'de> Deserializer<'de> for Key<'_> {
    type Error = Error;

    fn deserialize_string<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
        match self.shared {
            Some(text) => Err(Error::custom(format_args!(
                "two keys would both become `{text}`"
            ))),
            None => Typed(self.value).deserialize_string(visitor),
        }
    }

    fn deserialize_str<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
        self.deserialize_string(visitor)
    }

    fn deserialize_newtype_struct<V: Visitor<'de>>(
        self,
        _: &str,
        visitor: V,
    ) -> Result<V::Value, Error> {
        visitor.visit_newtype_struct(self)
    }

    forward_to_value! {}
    forward_to_value! { deserialize_tuple(length: usize) }

    forward_to_deserialize_any! {
        bool i128 u128 f32 f64 char bytes byte_buf unit unit_struct tuple_struct
        identifier ignored_any
    }
}

/// As Lua assigns a list of values: missing ones are nil, and extra ones are dropped.
fn spread<'de, V: Visitor<'de>>(
    mut values: Vec<Value>,
    length: usize,
    visitor: V,
) -> Result<V::Value, Error> {
    values.resize(length, Value::Nil);
    Typed(Value::Array(values)).deserialize_any(visitor)
}

/// A call's results: spread over a tuple, and for any other type a list.
pub(super) struct Results(pub Vec<Value>);

impl<'de> Deserializer<'de> for Results {
    type Error = Error;

    fn deserialize_any<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
        Typed(Value::Array(self.0)).deserialize_any(visitor)
    }

    fn deserialize_tuple<V: Visitor<'de>>(
        self,
        length: usize,
        visitor: V,
    ) -> Result<V::Value, Error> {
        spread(self.0, length, visitor)
    }

    fn deserialize_newtype_struct<V: Visitor<'de>>(
        self,
        _: &str,
        visitor: V,
    ) -> Result<V::Value, Error> {
        visitor.visit_newtype_struct(self)
    }

    forward_to_deserialize_any! {
        bool i8 i16 i32 i64 i128 u8 u16 u32 u64 u128 f32 f64 char str string bytes byte_buf option
        unit unit_struct seq tuple_struct map struct enum identifier ignored_any
    }
}

/// A Lua argument list: spread over a tuple, whole for a `Variadic`, and otherwise its first value.
pub(super) struct Arguments(pub Vec<Value>);

impl Arguments {
    fn into_value(self) -> Value {
        self.0.into_iter().next().unwrap_or(Value::Nil)
    }
}

impl<'de> Deserializer<'de> for Arguments {
    type Error = Error;

    fn deserialize_tuple<V: Visitor<'de>>(
        self,
        length: usize,
        visitor: V,
    ) -> Result<V::Value, Error> {
        spread(self.0, length, visitor)
    }

    fn deserialize_unit<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
        visitor.visit_unit()
    }

    fn deserialize_newtype_struct<V: Visitor<'de>>(
        self,
        name: &str,
        visitor: V,
    ) -> Result<V::Value, Error> {
        visitor.visit_newtype_struct(Typed(match name {
            VARIADIC => Value::Array(self.0),
            _ => self.into_value(),
        }))
    }

    forward_to_value! {}
    forward_to_value! { deserialize_str() deserialize_string() }

    forward_to_deserialize_any! {
        bool i128 u128 f32 f64 char bytes byte_buf unit_struct tuple_struct identifier ignored_any
    }
}
