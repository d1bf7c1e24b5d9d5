//! The heaps of all allocators in a stopped process, as a heap graph sees them. Where `malloc`
//! comes from an allocator that has no walk, known to us or not, the graph gets a blind spot.

use std::ops::Range;

use super::allocator::{Heap, RecordedBlocks, StoppedProcess, Visit, Walk};
use super::detect::{loaded, replaces_malloc};
use crate::process::maps::Mapping;
use crate::process::{LoadedModule, Modules, Role};
use crate::trace::BlindSpot;

/// The heaps that can be walked, each after the name of its allocator.
pub struct Heaps(Vec<(&'static str, Box<dyn Heap>)>);

/// What a walk has found besides blocks.
#[derive(Default)]
pub struct HeapLayout {
    /// The allocators' heaps and variables. Outside the blocks, what they hold is stale.
    pub ranges: Vec<Range<u64>>,
    /// The first address of the module that serves `malloc`, if its heap can't be walked. Any
    /// anonymous mapping may then be its free memory.
    pub opaque_module: Option<u64>,
    pub blind_spots: Vec<BlindSpot>,
}

/// A quick guess, for any mapping of a process, at whether a walk will need all of it.
pub fn may_be_heap(modules: &Modules) -> impl Fn(&Mapping) -> bool + use<> {
    let allocators = Vec::from_iter(loaded(modules).into_iter().map(|it| it.0));
    move |mapping| allocators.iter().any(|it| it.may_be_heap(mapping))
}

impl Heaps {
    /// To be called before the copy is made, so that the copy can have all that a walk needs.
    pub fn find(process: &StoppedProcess) -> Self {
        let allocators = loaded(process.modules).into_iter();
        let heaps =
            allocators.filter_map(|(it, host)| Some((it.name(), it.find_heap(process, &host)?)));
        Self(heaps.collect())
    }

    /// Whether a walk may need these `bytes`, which lie at `address`, though they hold no pointer.
    pub fn need(&self, mapping: &Mapping, address: u64, bytes: &[u8]) -> bool {
        self.0.iter().any(|(_, heap)| heap.needs(mapping, address, bytes))
    }

    /// Whether a block that a walk has found with this `size` may have been `requested` so.
    pub fn may_round(&self, requested: u64, size: u64) -> bool {
        self.0.iter().any(|(_, heap)| heap.usable_size(requested) == size)
    }

    /// Where a block may start, if an allocator at work knows it by this pointer.
    pub fn block_starts(&self, pointer: u64) -> impl Iterator<Item = u64> {
        self.0.iter().map(move |(_, heap)| pointer.wrapping_add(heap.header_size()))
    }

    /// Visits the blocks in use of each heap. `exports` tells whether a module exports a symbol.
    pub fn walk(
        &self,
        process: &StoppedProcess,
        recorded: &RecordedBlocks,
        mut exports: impl FnMut(&LoadedModule, &'static str) -> bool,
        visit: Visit,
    ) -> HeapLayout {
        let expects_heap = recorded.expects_heap && self.0.len() == 1;
        let recorded = &RecordedBlocks { expects_heap, ..*recorded };
        let (mut layout, mut count) = (HeapLayout::default(), 0);
        for (name, heap) in &self.0 {
            let Walk { ranges, recorded_count, flaw } = heap.walk(process, recorded, visit);
            layout.ranges.extend(ranges);
            count += recorded_count;
            let cause = flaw.map(|flaw| format!("{name}'s heap could not be walked, as {flaw}"));
            layout.blind_spots.extend(cause.map(|cause| blind_spot(&cause, "may be missing")));
        }
        // A library that exports `malloc` may only pass calls on, so where the blocks lie decides.
        let mut modules = process.modules.iter().filter(|module| module.role == Role::Program);
        if ((count == 0 && self.0.len() == 1) || count < recorded.nodes.len())
            && let Some(module) = modules.find(|it| replaces_malloc(|name| exports(it, name)))
        {
            layout.opaque_module = Some(module.range.start);
            let cause = format!("malloc comes from {}, whose heap can't be walked", module.name());
            layout.blind_spots = vec![blind_spot(&cause, "are missing")];
        }
        layout
    }
}

fn blind_spot(cause: &str, missing: &str) -> BlindSpot {
    let text = format!(
        "{cause}: blocks that the recording did not see {missing}, and free memory can't be told \
         from used"
    );
    BlindSpot { text, hides_pointers: true }
}
