//! Which pages a forked process has to itself, though its parent has a page at the same address.

use std::ops::Range;

use super::maps::page_size;
use super::page_map::{self, BATCH, EXCLUSIVE, PRESENT, PageMap, PageRuns, SWAPPED};

#[derive(Default)]
pub struct ForkPages {
    pub resident: PageRuns,
    /// A write by either process has copied them, unless each has put something new there.
    pub copied: PageRuns,
}

impl ForkPages {
    /// `ranges` are private and anonymous mappings of the fork, in order. `None` if a process is gone
    /// or closed to us, or if `go_on` says no.
    pub fn read(
        fork: u32,
        parent: u32,
        ranges: &[Range<u64>],
        go_on: impl Fn() -> bool,
    ) -> Option<Self> {
        let (mut pages, [mut own, mut parents]) =
            (Self::default(), [fork, parent].map(PageMap::open));
        for batch in ranges.iter().flat_map(|it| page_map::pieces(it.clone(), BATCH * page_size()))
        {
            go_on().then_some(())?;
            let flags = own.flags(&batch)?.iter().zip(parents.flags(&batch)?);
            for (start, (&own, &parents)) in batch.step_by(page_size() as usize).zip(flags) {
                if own & PRESENT != 0 {
                    pages.resident.push(start..start + page_size());
                    if own & EXCLUSIVE != 0 && parents & (PRESENT | SWAPPED) != 0 {
                        pages.copied.push(start..start + page_size());
                    }
                }
            }
        }
        Some(pages)
    }
}
