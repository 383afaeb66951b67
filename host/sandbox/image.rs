//! A copy of the guest's memory, kept as its differences from a fresh instance.

use std::iter::repeat;
use std::ops::Range;
use std::sync::Arc;

use wasmtime::bail;

use super::Host;
use super::wit::image_store;

/// Memory is compared in blocks of this size. A script's start changes a few in each of many pages.
const BLOCK: usize = 64;
/// Each piece is a call from the guest, which costs more than copying this much that is unchanged.
const MAX_GAP_BYTES: usize = 4096;
/// Each piece is copied on its way to the guest. At this size the copy stays in the processor's
/// cache, and in memory that the allocator already has.
const MAX_PIECE_BYTES: usize = 64 << 10;

/// All of the guest's memory from `offset` on.
pub(crate) struct Memory {
    offset: u32,
    bytes: Vec<u8>,
}

pub(crate) struct Image {
    /// Where the memory ended.
    pub(super) size: u32,
    pristine: Arc<Memory>,
    pieces: Vec<Piece>,
}

/// Stretches that have changed and lie close together.
#[derive(Default)]
struct Piece {
    /// As positions in [`Memory::bytes`].
    stretches: Vec<Range<u32>>,
    /// Their contents, one after another.
    bytes: Vec<u8>,
}

impl Piece {
    fn span(&self) -> Range<usize> {
        let ends = self.stretches.first().zip(self.stretches.last());
        ends.map_or(0..0, |(first, last)| {
            first.start as usize..last.end as usize
        })
    }

    fn can_take(&self, start: usize) -> bool {
        let span = self.span();
        start - span.end < MAX_GAP_BYTES && span.len() < MAX_PIECE_BYTES
    }

    fn take(&mut self, start: usize, block: &[u8]) {
        let (start, end) = (start as u32, (start + block.len()) as u32);
        match self.stretches.last_mut() {
            Some(last) if last.end == start => last.end = end,
            _ => self.stretches.push(start..end),
        }
        self.bytes.extend_from_slice(block);
    }

    /// All of its span, with what lies between the stretches as it is in `pristine`.
    fn filled_in(&self, pristine: &Memory) -> Vec<u8> {
        let span = self.span();
        let (mut whole, mut rest) = (Vec::with_capacity(span.len()), &self.bytes[..]);
        for stretch in &self.stretches {
            let gap = span.start + whole.len()..stretch.start as usize;
            let known = pristine.bytes.get(gap.start..).unwrap_or_default();
            whole.extend_from_slice(&known[..gap.len().min(known.len())]);
            whole.resize(gap.end - span.start, 0);
            let (changed, after) = rest.split_at(stretch.len());
            whole.extend_from_slice(changed);
            rest = after;
        }
        whole
    }
}

impl Image {
    /// The blocks of `memory` that are not as in `pristine`, where memory goes on as zeros.
    pub(super) fn of(memory: &Memory, pristine: &Arc<Memory>) -> wasmtime::Result<Self> {
        if memory.offset != pristine.offset {
            bail!("the guest saved the wrong part of its memory");
        }
        let size = u32::try_from(memory.offset as usize + memory.bytes.len())?;
        let (blocks, last) = memory.bytes.as_chunks::<BLOCK>();
        let unchanged = pristine.bytes.as_chunks().0.iter();
        let changed = (blocks.iter().zip(unchanged.chain(repeat(&[0; BLOCK]))))
            .enumerate()
            .filter(|(_, (block, unchanged))| block != unchanged)
            .map(|(index, (block, _))| (index * BLOCK, &block[..]));
        let mut pieces: Vec<Piece> = Vec::new();
        for (start, block) in changed.chain([(blocks.len() * BLOCK, last)]) {
            match pieces.last_mut() {
                _ if block.is_empty() => {}
                Some(piece) if piece.can_take(start) => piece.take(start, block),
                _ => pieces.push_mut(Piece::default()).take(start, block),
            }
        }
        for piece in &mut pieces {
            piece.stretches.shrink_to_fit();
            piece.bytes.shrink_to_fit();
        }
        Ok(Self {
            size,
            pristine: Arc::clone(pristine),
            pieces,
        })
    }

    pub(super) fn bytes(&self) -> usize {
        let held = |piece: &Piece| piece.bytes.len() + size_of_val(&piece.stretches[..]);
        self.pieces.iter().map(held).sum()
    }
}

/// The `image-store` interface is closed except while the host is saving or restoring.
pub(super) enum Transfer {
    Idle,
    Saving,
    Saved(Memory),
    Restoring(Arc<Image>),
}

impl Host {
    fn piece(&self, index: u32) -> wasmtime::Result<(Option<&Piece>, &Memory)> {
        match &self.transfer {
            Transfer::Restoring(image) => Ok((image.pieces.get(index as usize), &image.pristine)),
            _ => bail!("the guest asked for an image that is not being restored"),
        }
    }
}

impl image_store::Host for Host {
    async fn put(&mut self, offset: u32, bytes: Vec<u8>) -> wasmtime::Result<()> {
        if !matches!(self.transfer, Transfer::Saving) {
            bail!("the guest sent an image that was not asked for");
        }
        self.transfer = Transfer::Saved(Memory { offset, bytes });
        Ok(())
    }

    async fn piece_offset(&mut self, index: u32) -> wasmtime::Result<Option<u32>> {
        self.gate.charge(super::CALL)?;
        let (piece, pristine) = self.piece(index)?;
        Ok(piece.map(|piece| pristine.offset + piece.span().start as u32))
    }

    async fn piece_bytes(&mut self, index: u32) -> wasmtime::Result<Vec<u8>> {
        self.gate.take_turns().await;
        let (piece, pristine) = self.piece(index)?;
        let bytes = piece.map_or(Vec::new(), |piece| piece.filled_in(pristine));
        self.gate.charge(super::CALL + bytes.len() as u64)?;
        Ok(bytes)
    }
}
