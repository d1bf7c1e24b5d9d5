//! Reads long stretches that are mostly zeros, with few calls to a live process.

use std::ops::Range;

use crate::process::Memory;
use crate::process::page_map::pieces;

const PIECE: usize = 32 << 10;
static ZEROS: [u8; 512] = [0; 512];

/// The aligned words in `range` that are not zero, each after its address.
pub fn set_words(memory: &dyn Memory, range: Range<u64>) -> impl Iterator<Item = (u64, u64)> {
    let aligned = range.start.saturating_add(7) & !7..range.end & !7;
    let mut buffer = vec![0; PIECE];
    pieces(aligned, PIECE as u64).flat_map(move |piece| {
        let bytes = &mut buffer[..(piece.end - piece.start) as usize];
        if memory.read(piece.start, bytes).is_none() {
            return Vec::from_iter(memory.words(piece).filter(|it| it.1 != 0));
        }
        let parts = (piece.start..).step_by(ZEROS.len()).zip(bytes.chunks(ZEROS.len()));
        let words = parts.filter(|(_, part)| !ZEROS.starts_with(part)).flat_map(|(at, part)| {
            (at..).step_by(8).zip(part.as_chunks().0.iter().map(|it| u64::from_ne_bytes(*it)))
        });
        words.filter(|it| it.1 != 0).collect()
    })
}
