//! Values on their way between Lua and the embedder's types.

mod data;
mod lists;
mod mismatch;
mod payload;
mod read;
mod typed;

use serde::Serialize;
use serde::de::{DeserializeOwned, Deserializer};

pub use self::data::Value;
pub use self::lists::{Values, Variadic};
use self::mismatch::Mismatch;
pub(crate) use self::payload::encode_payload;
use self::read::Budget;
pub(super) use self::typed::shared_spelling;
use super::{Error, Result};

/// A value that the guest gave, still encoded.
pub(crate) enum Answer {
    Nothing,
    MessagePack(Vec<u8>),
    Json(Vec<u8>),
}

impl Answer {
    fn read(&self, budget: &Budget) -> Result<Value, String> {
        match self {
            Self::Nothing => Ok(Value::Nil),
            Self::MessagePack(bytes) => budget.message_pack(bytes),
            Self::Json(text) => budget.json(text),
        }
    }
}

/// Human-readable, as results are read: an address or an id is text, and not a list of bytes.
pub(crate) fn encode(value: &impl Serialize) -> Result<Vec<u8>, rmp_serde::encode::Error> {
    let mut encoder = rmp_serde::Serializer::new(Vec::with_capacity(128))
        .with_struct_map()
        .with_human_readable();
    value.serialize(&mut encoder)?;
    Ok(encoder.into_inner())
}

pub(crate) fn encode_arguments(args: &impl Serialize) -> Result<Vec<u8>> {
    const NIL: u8 = 0xc0;
    const EMPTY_ARRAY: u8 = 0x90;
    let mut bytes = encode(args)
        .map_err(|cause| Error::Conversion(format!("cannot convert the arguments: {cause}")))?;
    if let [unit @ NIL] = &mut bytes[..] {
        *unit = EMPTY_ARRAY;
    }
    Ok(bytes)
}

pub(crate) fn decode_arguments<T: DeserializeOwned>(
    bytes: &[u8],
    memory_limit: Option<u64>,
) -> Result<T, String> {
    let read = || Budget::new(memory_limit).message_pack_list(bytes);
    convert(|| read().map(typed::Arguments)).map_err(|cause| format!("bad argument: {cause}"))
}

/// The value of an error. One that cannot be read is left out, as the error itself matters more.
pub(crate) fn decode_raised(bytes: &[u8], memory_limit: Option<u64>) -> Option<Value> {
    Budget::new(memory_limit).message_pack(bytes).ok()
}

/// Keeping track of the place allocates, so it is done only in a second pass after a failure.
fn convert<'de, T: DeserializeOwned, D: Deserializer<'de, Error = Mismatch>>(
    read: impl Fn() -> Result<D, String>,
) -> Result<T, String> {
    T::deserialize(read()?).or_else(|_| {
        let mut track = serde_path_to_error::Track::new();
        T::deserialize(serde_path_to_error::Deserializer::new(read()?, &mut track))
            .map_err(|mismatch| mismatch.at(&track.path()))
    })
}
