//! SHA-256 that has the host work through large inputs, since wasm has no SHA instructions.

use sha2::digest::block_buffer::Eager;
use sha2::digest::consts::{U32, U64};
use sha2::digest::core_api::{
    Block, BlockSizeUser, Buffer, BufferKindUser, CoreWrapper, FixedOutputCore, UpdateCore,
};
use sha2::digest::{HashMarker, Output, OutputSizeUser};

use crate::platform::digests;

const BLOCK_BYTES: usize = 64;
/// Fewer take less time here than the call does.
const LEAST_HOST_BLOCKS: usize = 4;
/// The most that the host takes at a time.
const MOST_HOST_BLOCKS: usize = 1024;

pub type Sha256 = CoreWrapper<Core>;

#[derive(Clone)]
pub struct Core {
    state: [u32; 8],
    blocks: u64,
}

impl Default for Core {
    /// The initial value of FIPS 180-4, section 5.3.3.
    fn default() -> Self {
        Self {
            state: [
                0x6a09e667, 0xbb67ae85, 0x3c6ef372, 0xa54ff53a, 0x510e527f, 0x9b05688c, 0x1f83d9ab,
                0x5be0cd19,
            ],
            blocks: 0,
        }
    }
}

impl HashMarker for Core {}

impl BlockSizeUser for Core {
    type BlockSize = U64;
}

impl BufferKindUser for Core {
    type BufferKind = Eager;
}

impl OutputSizeUser for Core {
    type OutputSize = U32;
}

impl UpdateCore for Core {
    fn update_blocks(&mut self, blocks: &[Block<Self>]) {
        self.blocks += blocks.len() as u64;
        if blocks.len() < LEAST_HOST_BLOCKS {
            return sha2::compress256(&mut self.state, blocks);
        }
        for part in blocks.chunks(MOST_HOST_BLOCKS) {
            // SAFETY: a block is 64 bytes and nothing else.
            #[allow(unsafe_code)]
            let bytes =
                unsafe { std::slice::from_raw_parts(part.as_ptr().cast(), size_of_val(part)) };
            self.state = digests::sha256_blocks(self.state.into(), bytes).into();
        }
    }
}

impl FixedOutputCore for Core {
    fn finalize_fixed_core(&mut self, buffer: &mut Buffer<Self>, digest: &mut Output<Self>) {
        let bits = 8 * (self.blocks * BLOCK_BYTES as u64 + buffer.get_pos() as u64);
        buffer.len64_padding_be(bits, |block| {
            sha2::compress256(&mut self.state, std::slice::from_ref(block))
        });
        for (bytes, word) in digest.chunks_exact_mut(4).zip(self.state) {
            bytes.copy_from_slice(&word.to_be_bytes());
        }
    }
}
