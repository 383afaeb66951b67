//! A frame: an id, two lengths, a message and a value.

use std::io::{self, Read};

use serde::Serialize;
use serde::de::DeserializeOwned;

const HEADER_BYTES: usize = 16;
/// Room for a message around the deepest value that an engine takes.
const MAX_DEPTH: usize = 128;

pub(super) struct Header {
    pub id: u64,
    message_bytes: u32,
    value_bytes: u32,
}

/// What follows a header.
pub(super) struct Body {
    pub message: Vec<u8>,
    pub value: Vec<u8>,
}

impl Header {
    pub fn read(input: &mut impl Read) -> io::Result<Self> {
        Ok(Self {
            id: u64::from_be_bytes(read_array(input)?),
            message_bytes: u32::from_be_bytes(read_array(input)?),
            value_bytes: u32::from_be_bytes(read_array(input)?),
        })
    }

    pub fn body_bytes(&self) -> u64 {
        u64::from(self.message_bytes) + u64::from(self.value_bytes)
    }

    pub fn read_body(&self, input: &mut impl Read) -> io::Result<Body> {
        let mut read = |length: u32| {
            let mut bytes = vec![0; length as usize];
            input.read_exact(&mut bytes).map(|()| bytes)
        };
        Ok(Body {
            message: read(self.message_bytes)?,
            value: read(self.value_bytes)?,
        })
    }

    pub fn skip_body(&self, input: &mut impl Read) -> io::Result<()> {
        io::copy(&mut input.take(self.body_bytes()), &mut io::sink()).map(drop)
    }
}

fn read_array<const N: usize>(input: &mut impl Read) -> io::Result<[u8; N]> {
    let mut bytes = [0; N];
    input.read_exact(&mut bytes).map(|()| bytes)
}

pub(super) fn decode<T: DeserializeOwned>(bytes: &[u8]) -> Result<T, rmp_serde::decode::Error> {
    let mut decoder = rmp_serde::Deserializer::from_read_ref(bytes);
    decoder.set_max_depth(MAX_DEPTH);
    T::deserialize(&mut decoder)
}

/// Fails if the message or the value is longer than a header can say.
pub(super) fn encode(
    id: u64,
    message: &impl Serialize,
    value: Option<&impl Serialize>,
) -> io::Result<Vec<u8>> {
    let mut frame = Vec::with_capacity(512);
    frame.resize(HEADER_BYTES, 0);
    let message_bytes = append(&mut frame, message)?;
    let value_bytes = value.map_or(Ok(0), |value| append(&mut frame, value))?;
    frame[..8].copy_from_slice(&id.to_be_bytes());
    frame[8..12].copy_from_slice(&message_bytes.to_be_bytes());
    frame[12..HEADER_BYTES].copy_from_slice(&value_bytes.to_be_bytes());
    Ok(frame)
}

fn append(frame: &mut Vec<u8>, part: &impl Serialize) -> io::Result<u32> {
    let start = frame.len();
    rmp_serde::encode::write_named(frame, part).map_err(io::Error::other)?;
    u32::try_from(frame.len() - start).map_err(|_| io::Error::other("it is larger than 4 GiB"))
}
