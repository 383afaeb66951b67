//! Reading what the guest encoded, within bounds: one byte of it can stand for a whole node.

use std::cell::Cell;
use std::fmt;

use serde::de::{DeserializeSeed, Deserializer, Error, MapAccess, SeqAccess, Visitor};

use super::Value;

const MAX_DEPTH: usize = 120;
const NODE_BYTES: u64 = size_of::<Value>() as u64;
/// A rough price for the map that the embedder's type will build.
const MAP_BYTES: u64 = 256;
const SLACK_BYTES: u64 = 16 << 20;
/// With no memory limit, a value is still no larger than the 32-bit guest that it came from.
const LARGEST_HEAP_BYTES: u64 = 4 << 30;

/// Host memory that a value's structure may still take.
pub(super) struct Budget(Cell<u64>);

impl Budget {
    pub fn new(memory_limit: Option<u64>) -> Self {
        let bytes = |limit: u64| limit.saturating_mul(2).saturating_add(SLACK_BYTES);
        Self(Cell::new(bytes(memory_limit.unwrap_or(LARGEST_HEAP_BYTES))))
    }

    pub fn message_pack(&self, bytes: &[u8]) -> Result<Value, String> {
        self.read(&mut rmp_serde::Deserializer::from_read_ref(bytes))
            .map_err(|cause| cause.to_string())
    }

    pub fn message_pack_list(&self, bytes: &[u8]) -> Result<Vec<Value>, String> {
        match self.message_pack(bytes)? {
            Value::Array(items) => Ok(items),
            _ => Err("the guest sent no array".into()),
        }
    }

    pub fn json(&self, text: &[u8]) -> Result<Value, String> {
        self.read(&mut serde_json::Deserializer::from_slice(text))
            .map_err(|cause| cause.to_string())
    }

    pub fn read<'de, D: Deserializer<'de>>(&self, decoder: D) -> Result<Value, D::Error> {
        Node {
            budget: self,
            depth: 0,
        }
        .deserialize(decoder)
    }

    fn spend<E: Error>(&self, bytes: u64) -> Result<(), E> {
        let left = self.0.get().checked_sub(bytes);
        self.0
            .set(left.ok_or_else(|| E::custom("the value is too large for the memory limit"))?);
        Ok(())
    }
}

/// The guest states the length, and may not have the items.
fn with_room<T>(stated_length: Option<usize>) -> Vec<T> {
    Vec::with_capacity(stated_length.unwrap_or(0).min(256))
}

#[derive(Clone, Copy)]
struct Node<'a> {
    budget: &'a Budget,
    depth: usize,
}

impl Node<'_> {
    fn child<E: Error>(self) -> Result<Self, E> {
        if self.depth == MAX_DEPTH {
            return Err(E::custom(format_args!(
                "tables nest deeper than {MAX_DEPTH}"
            )));
        }
        Ok(Self {
            depth: self.depth + 1,
            ..self
        })
    }
}

impl<'de> DeserializeSeed<'de> for Node<'_> {
    type Value = Value;

    fn deserialize<D: Deserializer<'de>>(self, decoder: D) -> Result<Value, D::Error> {
        self.budget.spend(NODE_BYTES)?;
        decoder.deserialize_any(self)
    }
}

impl<'de> Visitor<'de> for Node<'_> {
    type Value = Value;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a Lua value")
    }

    fn visit_unit<E: Error>(self) -> Result<Value, E> {
        Ok(Value::Nil)
    }

    fn visit_bool<E: Error>(self, value: bool) -> Result<Value, E> {
        Ok(Value::Boolean(value))
    }

    fn visit_i64<E: Error>(self, value: i64) -> Result<Value, E> {
        Ok(Value::Integer(value))
    }

    fn visit_u64<E: Error>(self, value: u64) -> Result<Value, E> {
        i64::try_from(value)
            .map(Value::Integer)
            .map_err(|_| E::custom(format_args!("{value} does not fit a Lua integer")))
    }

    fn visit_f64<E: Error>(self, value: f64) -> Result<Value, E> {
        Ok(Value::Float(value))
    }

    fn visit_str<E: Error>(self, value: &str) -> Result<Value, E> {
        Ok(Value::Text(value.into()))
    }

    fn visit_bytes<E: Error>(self, value: &[u8]) -> Result<Value, E> {
        Ok(Value::Bytes(value.into()))
    }

    fn visit_string<E: Error>(self, value: String) -> Result<Value, E> {
        Ok(Value::Text(value))
    }

    fn visit_byte_buf<E: Error>(self, value: Vec<u8>) -> Result<Value, E> {
        Ok(Value::Bytes(value))
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut items: A) -> Result<Value, A::Error> {
        let (child, mut array) = (self.child()?, with_room(items.size_hint()));
        while let Some(item) = items.next_element_seed(child)? {
            array.push(item);
        }
        array.shrink_to_fit();
        Ok(Value::Array(array))
    }

    fn visit_map<A: MapAccess<'de>>(self, mut entries: A) -> Result<Value, A::Error> {
        self.budget.spend(MAP_BYTES)?;
        let (child, mut map) = (self.child()?, with_room(entries.size_hint()));
        while let Some(entry) = entries.next_entry_seed(child, child)? {
            map.push(entry);
        }
        Ok(Value::Map(map))
    }
}
