//! Finds a module's `.eh_frame` in memory without the index that usually leads to it. `musl-gcc`
//! links without one, and section headers are not loaded.
//!
//! The section lies near the end of a segment. Its last entry is known by its shape, and each entry
//! before that by its length, which leads exactly to the next.

use std::ops::Range;

/// At most this much follows the section, in tables for exceptions.
const MOST_AFTER: u64 = 16 << 20;
const LONGEST_ENTRY: u64 = 256 << 10;

/// The entry of one function.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
#[repr(C)]
pub struct Entry {
    pub function: u64,
    pub address: u64,
}

/// The entries in a read-only `segment`, from the last to the first. `word` reads four aligned bytes
/// of the segment.
pub fn entries(
    segment: Range<u64>,
    word: impl Fn(u64) -> Option<u32> + Copy,
) -> impl Iterator<Item = Entry> {
    let Range { start, end } = segment;
    let word = move |at: u64| (start <= at && at.checked_add(4)? <= end).then(|| word(at))?;
    // After its length, a common entry has a zero, its version, and text that starts with "z".
    let is_common = move |at: u64| {
        let head = at.is_multiple_of(4).then(|| word(at + 4).zip(word(at + 8))).flatten();
        head.is_some_and(|(id, text)| id == 0 && matches!(text as u16, 0x7a01 | 0x7a03))
    };
    // A function's has the distance to its common entry, and then to the function.
    let is_function = move |at: u64| {
        let distance = word(at + 4).filter(|&it| it > 4);
        distance.and_then(|it| (at + 4).checked_sub(it.into())).is_some_and(is_common)
    };
    let end_of = move |at: u64| Some(at + 4 + u64::from(word(at).filter(|&it| it >= 12)?));
    let below = move |limit: u64, most: u64| {
        (start.max(limit.saturating_sub(most)).div_ceil(4)..limit / 4).rev().map(|it| it * 4)
    };
    let ends_section = move |at: u64| at.is_multiple_of(4) && (at == end || word(at) == Some(0));
    let is_last = |&at: &u64| {
        end_of(at).is_some_and(|it| it - at <= LONGEST_ENTRY && ends_section(it)) && is_function(at)
    };
    let before = move |&next: &u64| {
        below(next, LONGEST_ENTRY)
            .find(|&at| end_of(at) == Some(next) && (is_function(at) || is_common(at)))
    };
    let all = std::iter::successors(below(end, MOST_AFTER).find(is_last), before);
    all.filter(move |&at| is_function(at)).filter_map(move |address| {
        let function = (address + 8).wrapping_add_signed((word(address + 8)? as i32).into());
        Some(Entry { function, address })
    })
}
