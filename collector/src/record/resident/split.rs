//! Lays the live blocks over the resident pages.

use std::cmp::Reverse;
use std::ops::Range;

use hashbrown::HashMap;

use crate::aging::{Block, CounterId, Extent, Heap, Timeline};
use crate::allocators::{OwnedArea, Owner};
use crate::process::page_size;
use crate::trace::{OriginId, Resident, ResidentParts};

/// A larger block is not said to pin anything.
const SMALL: u64 = 16 << 10;
/// A smaller gap is a header or rounding.
const SMALLEST_HOLE: u64 = 32;
/// A smaller block is not said to be untouched.
const LARGE: u64 = 64 << 10;
/// The most origins in each list.
const ORIGINS: usize = 512;

struct Walk<'a> {
    areas: &'a [OwnedArea],
    timeline: &'a Timeline,
    owners: Vec<Owner>,
    page: u64,
    /// The first area that does not end before the latest extent.
    place: usize,
    /// Where the extent before it in that area ends, and its block.
    previous: Option<(u64, Option<Block>)>,
    /// The live and resident bytes of each area.
    live: Vec<u64>,
    pinned: HashMap<CounterId, u64>,
    untouched: HashMap<CounterId, u64>,
}

/// `go_on` is asked every so often.
pub fn split(
    areas: &[OwnedArea],
    heap: &Heap,
    timeline: &Timeline,
    go_on: impl Fn() -> bool,
) -> Option<Resident> {
    let mut walk = Walk {
        areas,
        timeline,
        owners: areas.iter().map(|it| it.owner).collect(),
        page: page_size(),
        place: 0,
        previous: None,
        live: vec![0; areas.len()],
        pinned: HashMap::new(),
        untouched: HashMap::new(),
    };
    heap.blocks.each_extent(go_on, |extent| walk.add(&extent))?;
    Some(Resident {
        process: heap.process,
        snapshot: None,
        has_unknown_blocks: false,
        parts: walk.parts(),
        pinned: largest(&walk.pinned, heap),
        untouched: largest(&walk.untouched, heap),
    })
}

/// The largest sums, of a page at least.
pub fn largest(sums: &HashMap<CounterId, u64>, heap: &Heap) -> Vec<(OriginId, u64)> {
    let sums = sums.iter().filter(|&(_, &bytes)| bytes >= page_size());
    let mut list = Vec::from_iter(sums.map(|(&id, &it)| (heap.counters.origin(id), it)));
    list.sort_unstable_by_key(|&(origin, bytes)| (Reverse(bytes), origin));
    list.truncate(ORIGINS);
    list
}

impl Walk<'_> {
    fn add(&mut self, extent: &Extent) {
        let Extent { range, block, .. } = extent;
        while self.areas.get(self.place).is_some_and(|it| it.area.mapping.range.end <= range.start)
        {
            (self.place, self.previous) = (self.place + 1, None);
        }
        let areas = &self.areas[self.place..];
        let Some(owned) = areas.first().filter(|it| it.area.mapping.range.start <= range.start)
        else {
            return;
        };
        let length = (range.end - range.start).max(1);
        let bytes = block.map_or(extent.bytes, |block| self.timeline.amount_of(block).bytes);
        let mut touched = 0u64;
        let crossed = areas.iter().take_while(|it| it.area.mapping.range.start < range.end);
        for (OwnedArea { area, .. }, live) in crossed.zip(&mut self.live[self.place..]) {
            let share = match area.resident_in(range) {
                resident if resident == length => bytes,
                resident => (bytes as f64 * resident as f64 / length as f64) as u64,
            };
            (*live, touched) = (live.saturating_add(share), touched.saturating_add(share));
        }
        if let Some(block) = block.filter(|it| it.size >= LARGE && touched <= bytes / 2) {
            let sum = self.untouched.entry(block.counter).or_default();
            *sum = sum.saturating_add(bytes - touched);
        }
        if owned.is_heap_with(range.start, block.map(|it| it.size)) {
            self.owners[self.place] = Owner::Allocator;
        }
        let (end, before) = self.previous.unwrap_or((owned.area.mapping.range.start, None));
        if self.owners[self.place] == Owner::Allocator && end < range.start {
            self.charge(end..range.start, before, *block);
        }
        self.previous = Some((range.end.max(end), *block));
    }

    /// Blames a hole on the blocks at its ends.
    fn charge(&mut self, hole: Range<u64>, before: Option<Block>, after: Option<Block>) {
        let (length, owned) = (hole.end - hole.start, &self.areas[self.place]);
        let pins = |block: &Block| block.size <= SMALL && length >= block.size.max(SMALLEST_HOLE);
        let (before, after) = (before.filter(pins), after.filter(pins));
        let mut blame = |block: Option<Block>, range: Range<u64>| {
            if let Some(block) = block {
                *self.pinned.entry(block.counter).or_default() += owned.area.resident_in(&range);
            }
        };
        if !owned.shrinks_at_end {
            let middle = hole.start.next_multiple_of(self.page).min(hole.end);
            blame(before, hole.start..middle);
            blame(after, (hole.end - hole.end % self.page).max(middle)..hole.end);
        } else {
            blame(after.into_iter().chain(before).min_by_key(|block| block.size), hole);
        }
    }

    fn parts(&self) -> ResidentParts {
        let mut parts = ResidentParts::default();
        // An estimate from samples errs both ways, so it is capped for all heaps together.
        let (mut heaps, mut in_heaps) = (0, 0u64);
        for ((OwnedArea { area, .. }, owner), &live) in
            self.areas.iter().zip(&self.owners).zip(&self.live)
        {
            let part = match owner {
                Owner::Allocator => {
                    (heaps, in_heaps) = (heaps + area.resident, in_heaps.saturating_add(live));
                    continue;
                }
                Owner::Program => &mut parts.mapped,
                Owner::File => &mut parts.files,
                Owner::Stack => &mut parts.stacks,
                Owner::Profiler => &mut parts.profiler,
            };
            *part += area.resident.saturating_sub(live);
            parts.heap += live.min(area.resident);
        }
        parts.heap += in_heaps.min(heaps);
        parts.allocator_free = heaps.saturating_sub(in_heaps);
        parts
    }
}
