//! Splits the usual record where it lies: one line, with quotes only around whole cells.
//!
//! The general parser reads and copies a byte at a time, for several times the fuel.

use std::arch::wasm32::{u8x16_bitmask, u8x16_eq, u8x16_splat, u64x2, v128_or};

use super::MAX_COLUMNS;
use super::records::Cell;

/// Adds the cells of the line at `start`, and gives where it ends. `None` if it is not so simple.
#[inline(always)]
pub fn split(text: &[u8], mut start: usize, separator: u8, cells: &mut Vec<Cell>) -> Option<usize> {
    // A line that is this short is within the limits on a row.
    let (blocks, _) = text[start..text.len().min(start + MAX_COLUMNS)].as_chunks::<16>();
    let (mut block_at, mut quotes) = (start, 0);
    for block in blocks {
        let (mut separators, others) = special_bytes(block, separator);
        // Most blocks have nothing else, and then no byte needs a second look.
        while others | quotes == 0 && separators != 0 {
            let end = block_at + take_lowest(&mut separators);
            cells.push(Cell { start, end });
            start = end + 1;
        }
        let mut marks = separators | others;
        while marks != 0 {
            let end = block_at + take_lowest(&mut marks);
            if text[end] == b'"' {
                quotes += 1;
                continue;
            }
            let ends_line = text[end] != separator;
            cells.push(match quotes {
                0 => Cell { start, end },
                1 if text[start] == b'"' && !ends_line => continue,
                2 if text[start] == b'"' && text[end - 1] == b'"' => Cell {
                    start: start + 1,
                    end: end - 1,
                },
                _ => return None,
            });
            if ends_line {
                return Some(end);
            }
            (start, quotes) = (end + 1, 0);
        }
        block_at += block.len();
    }
    None
}

/// A bit for each separator, and a bit for each quote or line break.
fn special_bytes(block: &[u8; 16], separator: u8) -> (u32, u32) {
    let block = u128::from_le_bytes(*block);
    let block = u64x2(block as u64, (block >> 64) as u64);
    let is = |byte| u8x16_eq(block, u8x16_splat(byte));
    let others = v128_or(is(b'"'), v128_or(is(b'\r'), is(b'\n')));
    (
        u8x16_bitmask(is(separator)).into(),
        u8x16_bitmask(others).into(),
    )
}

fn take_lowest(bits: &mut u32) -> usize {
    let position = bits.trailing_zeros() as usize;
    *bits &= *bits - 1;
    position
}
