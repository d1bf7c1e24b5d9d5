//! Lists the blocks in use, and judges whether that list can be trusted.

use std::ops::Range;

use nix::libc;

use super::page::{Balance, Page};
use super::search::OS_PAGE;
use super::survey::Survey;
use crate::allocators::allocator::{Heap, RecordedBlocks, State, StoppedProcess, Visit, Walk};
use crate::process::maps::Mapping;
use crate::trace::Node;

impl Heap for Survey {
    fn needs(&self, _: &Mapping, address: u64, bytes: &[u8]) -> bool {
        let later = &self.pages[self.pages.partition_point(|it| it.range().end <= address)..];
        later.iter().take_while(|it| it.start < address + bytes.len() as u64).any(Page::has_links)
    }

    fn walk(&self, process: &StoppedProcess, recorded: &RecordedBlocks, visit: Visit) -> Walk {
        let (mut unfinished, mut wrong, mut confirmed) = (self.unfinished, 0, 0);
        let mut is_free = Vec::new();
        for page in &self.pages {
            let balance = page.find_free(process.memory, &mut is_free);
            unfinished += usize::from(balance == Balance::Unfinished);
            wrong += usize::from(balance == Balance::Wrong);
            let mut nodes = Node::starting_in(recorded.nodes, &page.range());
            if balance == Balance::Wrong {
                confirmed += nodes.len();
                visit(page.range(), State::Unreadable);
                continue;
            }
            let later = &self.withheld[self.withheld.partition_point(|&it| it < page.start)..];
            for &address in later.iter().take_while(|it| page.range().contains(it)) {
                let index = (address - page.start) / page.block_size;
                is_free[index as usize] = true;
                // The hooks may have seen mimalloc allocate for itself.
                confirmed += Node::starting_in(nodes, &block(page, index)).len();
            }
            for index in (0..page.capacity).filter(|&it| !is_free[it as usize]) {
                let block = block(page, index);
                while nodes.first().is_some_and(|it| it.address < block.start) {
                    nodes = &nodes[1..];
                }
                let inside = nodes.iter().take_while(|it| it.address < block.end);
                confirmed += inside.filter(|it| it.range().end <= block.end).count();
                visit(aligned_start(&block, nodes).unwrap_or(block.start)..block.end, State::InUse);
            }
        }
        let recorded_count =
            self.ranges.iter().map(|it| Node::starting_in(recorded.nodes, it).len()).sum();
        // Each call may have left one page unfinished, and each `realloc` one recorded block free.
        let calls = calls_in_progress(process);
        let flaws = [
            (self.has_unknown_heaps, "its lists of heaps are not of a known shape"),
            (self.damaged > calls, "the descriptor of a page is damaged"),
            (wrong > calls, "a list of free blocks is damaged"),
            (unfinished > calls, "its blocks are not as many as its pages say"),
            (
                self.damaged + wrong > 0 && recorded.wants_older,
                "a thread was stopped while it changed the heap",
            ),
            (
                recorded_count > confirmed + process.threads.len(),
                "it lacks blocks that were recorded",
            ),
        ];
        let flaw = flaws.into_iter().find(|it| it.0).map(|it| it.1);
        Walk { ranges: self.ranges.to_vec(), recorded_count, flaw }
    }

    fn usable_size(&self, requested: u64) -> u64 {
        let size = requested.saturating_add(self.padding).min(1 << 57);
        let unit = match size {
            ..=8 => return 8,
            // There are four classes between two powers of two.
            _ if size <= self.largest_class => (size.next_power_of_two() / 8).max(16),
            _ if size < 512 << 10 => OS_PAGE.max(self.large_unit),
            _ if size < 2 << 20 => 64 << 10,
            _ if size < 8 << 20 => 256 << 10,
            _ if size < 32 << 20 => 1 << 20,
            _ => 4 << 20,
        };
        size.next_multiple_of(unit)
    }

    fn header_size(&self) -> u64 {
        0
    }
}

fn block(page: &Page, index: u64) -> Range<u64> {
    let start = page.start + index * page.block_size;
    start..start + page.block_size
}

/// For an alignment that its size class lacks, mimalloc gives out an address inside a larger block.
/// Only the recording knows which: the first of `nodes`.
fn aligned_start(block: &Range<u64>, nodes: &[Node]) -> Option<u64> {
    let address = nodes.first()?.address;
    (block.contains(&address) && (address - block.start) >> address.trailing_zeros() == 0)
        .then_some(address)
}

/// How many threads are at work, and so perhaps in mimalloc, whose code may be inlined anywhere.
fn calls_in_progress(process: &StoppedProcess) -> usize {
    let calls = process.threads.iter().map(|thread| thread.registers.system_call);
    calls
        .filter(|call| call.is_none_or(|it| !it.was_asleep() && it.number != libc::SYS_exit_group))
        .count()
}
