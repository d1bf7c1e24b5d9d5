//! Lists the blocks in use, and judges whether that list can be trusted.

use std::ops::Range;

use hashbrown::HashSet;

use super::caches::Caches;
use super::spans::{PageMap, SPAN_BYTES, Span};
use super::variables::Variables;
use crate::allocators::allocator::{Heap, RecordedBlocks, State, StoppedProcess, Visit, Walk};
use crate::allocators::host::Host;
use crate::allocators::ranges::Ranges;
use crate::process::Memory;
use crate::process::maps::Mapping;

/// The page heap's totals lie within so many bytes after the page map's root.
const TOTALS_REACH: u64 = 32 << 10;
/// The structures of spans are cut from pieces of this size.
const SPAN_POOL: u64 = 128 << 10;
/// At most so many of those that are in use belong to no pages.
const SPARE_SPANS: u64 = 4;
/// A span counts its blocks in 16 bits.
const MOST_BLOCKS: u64 = 1 << 16;

pub struct PageHeap {
    /// Of each class.
    sizes: Vec<u64>,
    caches: Caches,
    map: PageMap,
    /// The structures that the page map points to.
    structures: Ranges,
    /// One of them is how many bytes all spans have.
    totals: Vec<u64>,
    /// What may be the pool of those structures: its first free one, and how many are in use.
    pools: Vec<(u64, u64)>,
    code: Range<u64>,
}

impl PageHeap {
    pub fn find(process: &StoppedProcess, host: &Host) -> Option<Self> {
        let variables = Variables::read(process, host)?;
        let sizes = variables.size_classes()?;
        let caches = Caches::find(process, &variables, &sizes)?;
        let map =
            caches.spans.iter().take(4).find_map(|&it| PageMap::find(process, &variables, it))?;
        let after_root = map.root.end..map.root.end + TOTALS_REACH;
        let totals = variables.places().filter(|it| after_root.contains(&it.0)).map(|it| it.1[0]);
        let pools = variables.places().filter_map(|(_, words)| {
            let &[_, left, first_free, in_use] = words.first_chunk()?;
            (left < SPAN_POOL && (SPAN_POOL - left).is_multiple_of(SPAN_BYTES))
                .then_some((first_free, u64::from(in_use as u32)))
        });
        Some(Self {
            structures: map.runs.iter().map(|it| structure(it.1)).collect(),
            totals: totals.collect(),
            pools: pools.collect(),
            code: host.module.range.clone(),
            sizes,
            caches,
            map,
        })
    }

    /// Visits the blocks in use in a span of one class. False if its free ones don't add up.
    fn visit_small(
        &self,
        memory: &dyn Memory,
        span: &Span,
        bytes: Range<u64>,
        cached: &[u64],
        visit: Visit,
    ) -> bool {
        let Some(&size) = self.sizes.get(span.class) else { return false };
        let count = (bytes.end - bytes.start) / size;
        // A span that is being cut up has given out nothing yet.
        if span.given_out == 0 || count > MOST_BLOCKS {
            return span.given_out == 0;
        }
        let index = |block: u64| {
            let offset = block.checked_sub(bytes.start).filter(|it| it.is_multiple_of(size))?;
            Some(offset / size).filter(|&it| it < count)
        };
        let mut is_free = vec![false; count as usize];
        let own = list(memory, span.objects).take(count as usize).map_while(index);
        let own = own.map(|it| is_free[it as usize] = true).count() as u64;
        let first = cached.partition_point(|&it| it < bytes.start);
        let cached = cached[first..].iter().take_while(|&&it| it < bytes.end);
        cached.filter_map(|&it| index(it)).for_each(|it| is_free[it as usize] = true);
        let starts = (bytes.start..).step_by(size as usize).zip(is_free);
        starts.filter(|it| !it.1).for_each(|(start, _)| visit(start..start + size, State::InUse));
        own + span.given_out == count
    }

    /// The blocks on the lists of all caches, in order.
    fn cached(&self, process: &StoppedProcess) -> Vec<u64> {
        let mut blocks = HashSet::new();
        for &head in &self.caches.heads {
            _ = list(process.memory, head).all(|block| blocks.insert(block));
        }
        let mut blocks = Vec::from_iter(blocks);
        blocks.sort_unstable();
        blocks
    }
}

impl Heap for PageHeap {
    fn needs(&self, _: &Mapping, address: u64, bytes: &[u8]) -> bool {
        let next = self.structures.get(self.structures.partition_point(|it| it.end <= address));
        next.is_some_and(|it| it.start < address + bytes.len() as u64)
    }

    fn walk(&self, process: &StoppedProcess, recorded: &RecordedBlocks, visit: Visit) -> Walk {
        let (memory, cached) = (process.memory, self.cached(process));
        let registers = process.threads.iter().map(|thread| &thread.registers);
        // Each call may have left one span unfinished.
        let calls =
            registers.clone().filter(|it| self.code.contains(&it.instruction_pointer)).count();
        let in_hand: HashSet<u64> = registers.flat_map(|it| it.general).collect();
        let (mut spans, mut odd) = (Vec::new(), 0);
        for (address, span) in self.map.spans(memory) {
            let shift = self.map.page_shift;
            let bytes = span.pages.start << shift..span.pages.end.saturating_mul(1 << shift);
            match span.class {
                _ if span.is_free => {}
                // It may be on its way to or from the program, which has no pointer to it.
                0 if calls > 0 && in_hand.contains(&address) => {
                    visit(bytes.clone(), State::Unreadable)
                }
                0 => visit(bytes.clone(), State::InUse),
                _ => {
                    odd +=
                        usize::from(!self.visit_small(memory, &span, bytes.clone(), &cached, visit))
                }
            }
            spans.push(bytes);
        }
        let count = spans.len() as u64;
        let pool = self.pools.iter().find(|it| (count..=count + SPARE_SPANS).contains(&it.1));
        // They still have the lists of their last spans.
        let mut seen = HashSet::new();
        let unused =
            pool.into_iter().flat_map(|it| list(memory, it.0)).take_while(|&it| seen.insert(it));
        let spans = Ranges::from_iter(spans);
        let total = spans.iter().map(|it| it.end - it.start).sum();
        let adds_up = self.totals.contains(&total);
        let flaws = [
            (!adds_up && calls == 0, "it is not as large as tcmalloc says"),
            (odd > calls, "a list of free blocks is damaged"),
            (!adds_up && recorded.wants_older, "a thread was stopped while it changed the heap"),
        ];
        let metadata = self.structures.iter().chain(&self.caches.ranges).chain(&self.map.leaves);
        Walk {
            ranges: (spans.iter().chain(metadata).cloned().chain(unused.map(structure))).collect(),
            recorded_count: recorded.nodes.iter().filter(|it| spans.holds(it.address)).count(),
            flaw: flaws.into_iter().find(|it| it.0).map(|it| it.1),
        }
    }

    fn usable_size(&self, requested: u64) -> u64 {
        let small = self.sizes[1..].iter().copied().find(|&size| size >= requested);
        small.or(requested.checked_next_multiple_of(1 << self.map.page_shift)).unwrap_or(requested)
    }

    fn header_size(&self) -> u64 {
        0
    }
}

fn structure(address: u64) -> Range<u64> {
    address..address.saturating_add(SPAN_BYTES)
}

/// The members of a list that is linked by their first words. The copy may lack the last one's.
fn list(memory: &dyn Memory, head: u64) -> impl Iterator<Item = u64> {
    std::iter::successors(Some(head), |&it| memory.word(it)).take_while(|&it| it != 0)
}
