//! Values on their way between Lua and the embedder's types.

mod mismatch;
mod read;
mod typed;

use serde::Serialize;
use serde::de::{DeserializeOwned, Deserializer};

use self::mismatch::Mismatch;
use self::read::Budget;
use crate::base::{Error, Result};
use crate::sandbox::{Answer, HostResult};

/// A Lua value, as data.
#[derive(Debug)]
enum Value {
    Nil,
    Boolean(bool),
    Integer(i64),
    Float(f64),
    Text(String),
    Bytes(Vec<u8>),
    Array(Vec<Value>),
    Map(Vec<(Value, Value)>),
}

/// Human-readable, as results are read: an address or an id is text, and not a list of bytes.
fn encode(value: &impl Serialize) -> Result<Vec<u8>, rmp_serde::encode::Error> {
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

pub(crate) fn encode_result(result: &impl Serialize) -> HostResult<Vec<u8>> {
    Ok(encode(result)?)
}

pub(crate) fn decode_answer<T: DeserializeOwned>(
    answer: &Answer,
    memory_limit: Option<u64>,
) -> Result<T> {
    convert(|| match answer {
        Answer::Nothing => Ok(Value::Nil),
        Answer::MessagePack(bytes) => Budget::new(memory_limit).message_pack(bytes),
        Answer::Json(text) => Budget::new(memory_limit).json(text),
    })
    .map_err(|cause| Error::Conversion(format!("cannot convert the result: {cause}")))
}

pub(crate) fn decode_arguments<T: DeserializeOwned>(
    bytes: &[u8],
    memory_limit: Option<u64>,
) -> HostResult<T> {
    convert(|| match Budget::new(memory_limit).message_pack(bytes)? {
        Value::Array(args) => Ok(typed::Arguments(args)),
        _ => Err("the arguments are not an array".into()),
    })
    .map_err(|cause| format!("bad argument: {cause}").into())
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
