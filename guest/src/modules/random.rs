//! Randomness from the host's secure source.
//!
//! Nothing is kept between calls: a saved image would hand the same bytes to every instance.

use wasip2::random::random::get_random_u64;

use super::Module;
use crate::failure::error;

const MAX_BYTES: usize = 64 * 1024;

pub fn install(random: &Module) -> mlua::Result<()> {
    random.function("bytes", |lua, count: i64| {
        let count = usize::try_from(count)
            .ok()
            .filter(|&count| count <= MAX_BYTES);
        let count = count.ok_or_else(|| {
            error(format!(
                "random.bytes: the count must be from 0 to {MAX_BYTES}"
            ))
        })?;
        let mut bytes = vec![0; count];
        fill(&mut bytes);
        lua.create_string(bytes)
    })?;
    random.function("uuid", |_, ()| {
        let mut bytes = [0; 16];
        fill(&mut bytes);
        Ok(uuid::Builder::from_random_bytes(bytes)
            .into_uuid()
            .to_string())
    })
}

/// `get-random-u64` is the one source that every host of the portable component provides.
fn fill(bytes: &mut [u8]) {
    for word in bytes.chunks_mut(8) {
        word.copy_from_slice(&get_random_u64().to_le_bytes()[..word.len()]);
    }
}
