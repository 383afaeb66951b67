//! Values on their way between Lua and the embedder's types.

mod read;
mod typed;

use serde::Serialize;
use serde::de::DeserializeOwned;

use self::read::Budget;
use crate::sandbox::Answer;
use crate::{Error, HostResult, Result};

/// A Lua value, as data.
#[derive(Debug)]
pub(crate) enum Value {
    Nil,
    Boolean(bool),
    Integer(i64),
    Float(f64),
    Text(String),
    Bytes(Vec<u8>),
    Array(Vec<Value>),
    Map(Vec<(Value, Value)>),
}

pub(crate) fn encode_arguments(args: &impl Serialize) -> Result<Vec<u8>> {
    const NIL: [u8; 1] = [0xc0];
    const EMPTY_ARRAY: [u8; 1] = [0x90];
    let bytes = rmp_serde::to_vec_named(args)
        .map_err(|cause| Error::Conversion(format!("cannot convert the arguments: {cause}")))?;
    Ok(if bytes == NIL {
        EMPTY_ARRAY.into()
    } else {
        bytes
    })
}

pub(crate) fn encode_result(result: &impl Serialize) -> HostResult<Vec<u8>> {
    Ok(rmp_serde::to_vec_named(result)?)
}

pub(crate) fn decode_answer<T: DeserializeOwned>(
    answer: &Answer,
    memory_limit: Option<u64>,
) -> Result<T> {
    let budget = Budget::new(memory_limit);
    let value = match answer {
        Answer::Nothing => Ok(Value::Nil),
        Answer::MessagePack(bytes) => budget.message_pack(bytes),
        Answer::Json(text) => budget.json(text),
    };
    value
        .and_then(|value| T::deserialize(value).map_err(|cause| cause.to_string()))
        .map_err(|cause| Error::Conversion(format!("cannot convert the result: {cause}")))
}

pub(crate) fn decode_arguments(
    bytes: &[u8],
    memory_limit: Option<u64>,
) -> Result<Vec<Value>, String> {
    match Budget::new(memory_limit).message_pack(bytes)? {
        Value::Array(args) => Ok(args),
        _ => Err("the arguments are not an array".into()),
    }
}

pub(crate) fn from_arguments<T: DeserializeOwned>(args: Vec<Value>) -> HostResult<T> {
    Ok(T::deserialize(typed::Arguments(args)).map_err(|cause| format!("bad argument: {cause}"))?)
}
