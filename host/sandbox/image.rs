//! A copy of the guest's memory, kept as its differences from a fresh instance.

use std::sync::Arc;

use wasmtime::bail;

use super::Host;
use super::wit::image_store;

const PAGE: usize = 4096;
/// Each piece is copied on its way to the guest. At this size the copy stays in the processor's
/// cache, and in memory that the allocator already has.
const MAX_PIECE_BYTES: usize = 16 * PAGE;

#[derive(Default)]
pub(crate) struct Image {
    /// Where the memory ended.
    pub(super) size: u32,
    /// Stretches of memory, each with its offset.
    pieces: Vec<(u32, Vec<u8>)>,
}

impl Image {
    /// All of the memory, as one piece.
    pub(super) fn whole(offset: u32, bytes: Vec<u8>) -> wasmtime::Result<Self> {
        Ok(Self {
            size: u32::try_from(offset as usize + bytes.len())?,
            pieces: vec![(offset, bytes)],
        })
    }

    pub(super) fn bytes(&self) -> usize {
        self.pieces.iter().map(|(_, piece)| piece.len()).sum()
    }

    /// The pages of this whole image that are not as in `pristine`, where memory goes on as zeros.
    pub(super) fn less(&self, pristine: &Self) -> wasmtime::Result<Self> {
        let ([(offset, bytes)], [(base_offset, base)]) = (&self.pieces[..], &pristine.pieces[..])
        else {
            bail!("the guest saved no memory");
        };
        if offset != base_offset {
            bail!("the guest saved the wrong part of its memory");
        }
        let mut base_pages = base.chunks(PAGE).chain(std::iter::repeat(&[0; PAGE][..]));
        let mut pieces: Vec<(u32, Vec<u8>)> = Vec::new();
        for (start, page) in (*offset..self.size).step_by(PAGE).zip(bytes.chunks(PAGE)) {
            if base_pages.next() == Some(page) {
                continue;
            }
            match pieces.last_mut() {
                Some((from, piece))
                    if *from as usize + piece.len() == start as usize
                        && piece.len() < MAX_PIECE_BYTES =>
                {
                    piece.extend_from_slice(page)
                }
                _ => pieces.push((start, page.into())),
            }
        }
        pieces
            .iter_mut()
            .for_each(|(_, piece)| piece.shrink_to_fit());
        Ok(Self {
            size: self.size,
            pieces,
        })
    }
}

/// The `image-store` interface is closed except while the host is saving or restoring.
pub(super) enum Transfer {
    Idle,
    Saving,
    Saved(Image),
    Restoring(Arc<Image>),
}

impl Host {
    fn piece(&self, index: u32) -> wasmtime::Result<Option<&(u32, Vec<u8>)>> {
        match &self.transfer {
            Transfer::Restoring(image) => Ok(image.pieces.get(index as usize)),
            _ => bail!("the guest asked for an image that is not being restored"),
        }
    }
}

impl image_store::Host for Host {
    async fn put(&mut self, offset: u32, bytes: Vec<u8>) -> wasmtime::Result<()> {
        if !matches!(self.transfer, Transfer::Saving) {
            bail!("the guest sent an image that was not asked for");
        }
        self.transfer = Transfer::Saved(Image::whole(offset, bytes)?);
        Ok(())
    }

    async fn piece_offset(&mut self, index: u32) -> wasmtime::Result<Option<u32>> {
        self.gate.charge(super::CALL)?;
        Ok(self.piece(index)?.map(|(offset, _)| *offset))
    }

    async fn piece_bytes(&mut self, index: u32) -> wasmtime::Result<Vec<u8>> {
        self.gate.take_turns().await;
        let bytes = self.piece(index)?.map_or(&[][..], |(_, bytes)| bytes);
        self.gate.charge(super::CALL + bytes.len() as u64)?;
        Ok(bytes.into())
    }
}
