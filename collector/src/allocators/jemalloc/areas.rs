//! Tells which parts of a running process's mappings are jemalloc's extents and metadata. The kernel
//! merges them with the program's own mappings. Of anonymous memory, only resident pages are read.

use std::ops::Range;

use super::metadata::Metadata;
use crate::allocators::allocator::{Areas, OwnedArea, RunningProcess};
use crate::allocators::cuts::mark_allocators;
use crate::allocators::host::Host;
use crate::process::page_map::pieces;
use crate::process::{Memory, page_size};

/// `None` if that was called off.
pub fn mark(areas: Areas, process: &RunningProcess, host: &Host) -> Option<Areas> {
    let memory = ResidentMemory { areas: &areas, process };
    let mappings = Vec::from_iter(areas.iter().map(|it| it.area.mapping.clone()));
    let mut ranges = Vec::new();
    if let Some(Metadata { bases, rtree, .. }) = Metadata::find(&memory, &mappings, host) {
        ranges = [bases.blocks, rtree.ranges(rtree.entries(&memory))].concat();
    }
    (process.go_on)().then(|| mark_allocators(areas, &ranges.into_iter().collect()))
}

/// A read of any other page would make the kernel map it, or fetch it from swap.
struct ResidentMemory<'a> {
    areas: &'a [OwnedArea],
    process: &'a RunningProcess<'a>,
}

impl Memory for ResidentMemory<'_> {
    fn read(&self, address: u64, buffer: &mut [u8]) -> Option<()> {
        let range = address..address.checked_add(buffer.len() as u64)?;
        let index = self.areas.partition_point(|it| it.area.mapping.range.end <= address);
        let area = &self.areas.get(index)?.area;
        // The page map of a vast and nearly empty mapping is not read.
        let is_known = area.resident == 0 || area.next_resident(area.mapping.range.start).is_some();
        let is_resident = match area.mapping.is_anonymous() && is_known {
            true => area.resident_in(&range) == buffer.len() as u64,
            false => area.mapping.range.start <= address && range.end <= area.mapping.range.end,
        };
        (is_resident && (self.process.go_on)()).then_some(())?;
        self.process.memory.read(address, buffer)
    }

    fn words(&self, range: Range<u64>) -> Box<dyn Iterator<Item = (u64, u64)> + '_> {
        let pages = pieces(range.start - range.start % page_size()..range.end, page_size());
        Box::new(pages.flat_map(move |page| {
            let start = page.start.max(range.start).next_multiple_of(8);
            let count = page.end.saturating_sub(start) as usize / 8;
            let words = (self as &dyn Memory).array(start, count).unwrap_or_default();
            (start..).step_by(8).zip(words)
        }))
    }
}
