//! What is known of one mimalloc before its free lists are followed.

use itertools::Itertools;

use super::page::Page;
use super::search::SLICE;
use crate::allocators::ranges::Ranges;

/// No program has nearly as many heaps.
pub const MOST_HEAPS: usize = 1 << 18;

#[derive(Default)]
pub struct Survey {
    /// All memory that it has taken from the system.
    pub ranges: Ranges,
    pub pages: Vec<Page>,
    /// An address in each block that no page has as free, and that is not the program's either.
    pub withheld: Vec<u64>,
    /// How many descriptors are as a thread leaves them while it makes or frees a page.
    pub unfinished: usize,
    /// How many descriptors or lists make no sense.
    pub damaged: usize,
    /// Its heaps are not of the shape that goes with its pages.
    pub has_unknown_heaps: bool,
    /// What a debug or secure build adds to each block.
    pub padding: u64,
    /// The size of a block that has a page to itself is a multiple of this.
    pub large_unit: u64,
    /// No larger block shares its page. Versions differ in that, so the pages tell.
    pub largest_class: u64,
}

impl Survey {
    /// Puts all in the order of their addresses. Then no pages overlap.
    pub fn sorted(mut self) -> Self {
        self.withheld.sort_unstable();
        self.pages.sort_unstable_by_key(|it| it.start);
        let count = self.pages.len();
        self.pages.dedup_by(|next, last| next.start < last.range().end);
        self.damaged += count - self.pages.len();
        let shared = self.pages.iter().filter(|it| it.reserved > 1);
        self.largest_class = shared.map(|it| it.block_size).fold(SLICE, u64::max);
        self
    }
}

/// The layout in which `read` finds the most pages. `None` if it finds none, or if another layout
/// gives as many pages but other ones.
pub fn best_layout<L>(
    layouts: impl IntoIterator<Item = L>,
    read: impl Fn(&L) -> Vec<Page>,
) -> Option<L> {
    let readings = layouts.into_iter().map(|layout| (read(&layout), layout));
    let best = readings.max_set_by_key(|(pages, _)| pages.len());
    let is_clear = best.iter().map(|(pages, _)| pages).all_equal();
    best.into_iter().next().filter(|(pages, _)| is_clear && !pages.is_empty()).map(|it| it.1)
}
