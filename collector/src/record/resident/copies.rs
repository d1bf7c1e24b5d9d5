//! Lays the blocks of a process over the pages of its forks.

use hashbrown::HashMap;

use crate::aging::{CounterId, Heap, Timeline};
use crate::process::{ForkPages, PageRuns, page_size};
use crate::trace::Time;

/// How many blocks are visited between two calls of `go_on`.
const STRIDE: usize = 4096;

/// A fork of the process, or a fork of that.
pub struct Heir<'a> {
    /// It has the blocks that were born up to this time.
    pub forked: Time,
    pub pages: &'a ForkPages,
    /// From [`filled_pages`]: whatever it had inherited there is gone.
    pub own: &'a PageRuns,
}

pub struct Copies {
    /// For each heir, the bytes of inherited blocks on its resident pages.
    pub inherited: Vec<u64>,
    /// The bytes on pages that were copied, once for each copy.
    pub copied: HashMap<CounterId, u64>,
}

/// The pages that a process's own blocks fill, or nearly so.
pub fn filled_pages(heap: &Heap, go_on: impl Fn() -> bool) -> Option<PageRuns> {
    let (page, mut runs) = (page_size(), PageRuns::default());
    heap.blocks.each_extent(go_on, |extent| {
        let start = extent.range.start.saturating_add(page * 3 / 4) / page * page;
        runs.push(start..extent.range.end.saturating_add(page / 4) / page * page);
    })?;
    Some(runs)
}

/// `heirs` are in the order of their forks.
pub fn copies(
    heap: &Heap,
    heirs: &[Heir<'_>],
    timeline: &Timeline,
    go_on: impl Fn() -> bool,
) -> Option<Copies> {
    let mut sums = Copies { inherited: vec![0; heirs.len()], copied: HashMap::new() };
    let (page, mut batch) = (page_size(), Batch::default());
    for (index, (address, block)) in heap.blocks.iter().enumerate() {
        (index % STRIDE != 0 || go_on()).then_some(())?;
        let first_heir = heirs.partition_point(|it| it.forked < block.born);
        let pages = address / page..address.saturating_add(block.size).div_ceil(page);
        if first_heir == heirs.len() || block.size == 0 {
            continue;
        }
        let range = match pages.end - pages.start {
            1 => pages.start * page..pages.end * page,
            _ => address..address.saturating_add(block.size),
        };
        if (&batch.range, batch.first_heir) != (&range, first_heir) {
            batch.add_to(&mut sums.inherited);
            batch.begin(range, first_heir, heirs);
        }
        let bytes = timeline.amount_of(block).bytes as f64;
        batch.bytes += bytes;
        if batch.copies > 0.0 {
            let sum = sums.copied.entry(block.counter).or_default();
            *sum = sum.saturating_add((bytes * batch.copies).round() as u64);
        }
    }
    batch.add_to(&mut sums.inherited);
    Some(sums)
}

/// Blocks that follow each other on one page and have the same heirs, or one larger block.
#[derive(Default)]
struct Batch {
    range: std::ops::Range<u64>,
    first_heir: usize,
    bytes: f64,
    /// How many copies of the range there are, and what part of it each heir has resident.
    copies: f64,
    resident: Vec<f64>,
}

impl Batch {
    fn begin(&mut self, range: std::ops::Range<u64>, first_heir: usize, heirs: &[Heir<'_>]) {
        let part = |runs: &PageRuns, heir: &Heir<'_>| {
            let bytes = runs.bytes_in(&range).saturating_sub(heir.own.bytes_in(&range));
            bytes as f64 / (range.end - range.start) as f64
        };
        let heirs = &heirs[first_heir..];
        self.copies = heirs.iter().map(|it| part(&it.pages.copied, it)).sum();
        self.resident.clear();
        self.resident.extend(heirs.iter().map(|it| part(&it.pages.resident, it)));
        (self.range, self.first_heir, self.bytes) = (range, first_heir, 0.0);
    }

    fn add_to(&self, inherited: &mut [u64]) {
        for (sum, part) in inherited[self.first_heir..].iter_mut().zip(&self.resident) {
            *sum = sum.saturating_add((self.bytes * part).round() as u64);
        }
    }
}
