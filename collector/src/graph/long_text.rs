//! Finds the long stretches of text in memory, which a copy can do without where memory is short.
//!
//! Text has no pointer and nothing of an allocator's. Typing looks only at its two ends, so those stay.

use std::ops::Range;

/// A shorter stretch is not worth the entry for its gap.
const SHORTEST: usize = 512;
/// What `typing::text` reads of a string, in whole words.
const HEAD: usize = 16;
const TAIL: usize = 72;
const EACH_BYTE: u64 = u64::MAX / 0xff;
const HIGH_BITS: u64 = 0x80 * EACH_BYTE;

/// The parts of `bytes`, which start with a word, that lie outside long text.
pub fn parts_outside(bytes: &[u8]) -> Vec<Range<usize>> {
    let (words, mut parts, mut kept_from, mut next) = (bytes.as_chunks().0, Vec::new(), 0, 0);
    while next < words.len() {
        let first = next;
        while next < words.len() && is_text(u64::from_ne_bytes(words[next])) {
            next += 1;
        }
        if 8 * (next - first) >= SHORTEST {
            parts.push(kept_from..8 * first + HEAD);
            kept_from = 8 * next - TAIL;
        }
        next += 1;
    }
    parts.push(kept_from..bytes.len());
    parts
}

/// Whether each byte is ASCII, from the tab up.
#[inline(always)]
fn is_text(word: u64) -> bool {
    word & HIGH_BITS == 0 && (word + (0x80 - b'\t' as u64) * EACH_BYTE) & HIGH_BITS == HIGH_BITS
}
