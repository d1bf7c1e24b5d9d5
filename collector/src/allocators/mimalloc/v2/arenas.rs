//! An arena is a reserve of memory for segments. Where it has none, it still holds what was freed.

use std::ops::Range;

use itertools::Itertools;

use super::segments::SEGMENT;
use crate::allocators::mimalloc::search::{Search, Variable};

/// Where the structure has its start and then its sizes: up to 2.1.1, and since.
const STARTS: [u64; 2] = [8, 32];
const MOST_ARENAS: u32 = 256;

/// An arena's structure lies among the variables, or on a page that one points to.
pub fn find(search: &Search, variables: &[Variable]) -> Vec<Range<u64>> {
    let apart = search.touched_pages(variables.iter().map(|it| it.value).unique());
    let apart = apart.into_iter().cartesian_product(STARTS);
    let starts = variables.iter().filter(|it| it.value.is_multiple_of(SEGMENT));
    let among = starts.map(|it| (it.address.wrapping_sub(STARTS[1]), STARTS[1]));
    apart.chain(among).filter_map(|(arena, offset)| range(search, arena, offset)).collect()
}

fn range(search: &Search, arena: u64, offset: u64) -> Option<Range<u64>> {
    let id = search.memory.word(arena)? as u32;
    // A bitmap has a bit for each place of a segment.
    let [start, places, bitmap_words] = search.memory.fields(arena + offset)?;
    let is_sound = (1..=MOST_ARENAS).contains(&id)
        && start.is_multiple_of(SEGMENT)
        && bitmap_words == places.div_ceil(64);
    search.mapped(start, places.checked_mul(SEGMENT)?).filter(|_| is_sound)
}
