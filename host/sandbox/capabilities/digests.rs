//! The `digests` interface: arithmetic that the processor has instructions for, and wasm has not.
//!
//! An answer follows from the arguments alone. So it needs no grant, and no recording keeps it.

use sha2::digest::generic_array::GenericArray;

use crate::sandbox::wit::digests::{self, State};
use crate::sandbox::{BYTE, CALL, HASHED_BYTE, Host, per};

const BLOCK_BYTES: usize = 64;
const MAX_BYTES: usize = 64 << 10;
/// The library wants blocks of its own type. Copying all at once can cost half as much as hashing them.
const BLOCKS_COPIED: usize = 16;

impl digests::Host for Host {
    async fn sha256_blocks(&mut self, state: State, bytes: Vec<u8>) -> wasmtime::Result<State> {
        wasmtime::ensure!(
            bytes.len() <= MAX_BYTES && bytes.len().is_multiple_of(BLOCK_BYTES),
            "the guest asked for a digest of too much, or of part of a block"
        );
        self.gate
            .charge(CALL + per(BYTE + HASHED_BYTE, bytes.len()))?;
        self.gate.take_turns().await;
        let (mut state, mut blocks) = (state.into(), [GenericArray::default(); BLOCKS_COPIED]);
        for part in bytes.as_chunks::<BLOCK_BYTES>().0.chunks(BLOCKS_COPIED) {
            for (block, bytes) in blocks.iter_mut().zip(part) {
                *block = (*bytes).into();
            }
            sha2::compress256(&mut state, &blocks[..part.len()]);
        }
        Ok(state.into())
    }
}
