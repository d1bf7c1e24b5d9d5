//! The heaps of all allocators in a stopped process, as a heap graph sees them. Where `malloc`
//! comes from an allocator that has no walk, known to us or not, the graph gets a blind spot.

use std::ops::Range;

use super::allocator::{Heap, RecordedBlocks, StoppedProcess, Visit};
use super::detect::{loaded, replaces_malloc};
use crate::process::maps::Mapping;
use crate::process::{LoadedModule, Memory, Modules, Role};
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

/// A quick guess, for any of a process's `mappings`, at whether a walk will need all of it.
pub fn may_be_heap(mappings: &[Mapping]) -> impl Fn(&Mapping) -> bool {
    let allocators = loaded(mappings.iter());
    move |mapping| allocators.iter().any(|it| it.may_be_heap(mapping))
}

impl Heaps {
    /// To be called before the copy is made, so that the copy can have all that a walk needs.
    pub fn find(memory: &dyn Memory, mappings: &[Mapping], modules: &Modules) -> Self {
        let allocators = loaded(mappings.iter()).into_iter();
        Self(
            allocators.filter_map(|it| Some((it.name(), it.find_heap(memory, modules)?))).collect(),
        )
    }

    /// Whether a walk may need these `bytes`, which lie at `address`, though they hold no pointer.
    pub fn need(&self, mapping: &Mapping, address: u64, bytes: &[u8]) -> bool {
        self.0.iter().any(|(_, heap)| heap.needs(mapping, address, bytes))
    }

    /// Whether a block that a walk has found with this `size` may have been `requested` so.
    pub fn round(&self, requested: u64, size: u64) -> bool {
        self.0.iter().any(|(_, heap)| heap.usable_size(requested) == size)
    }

    /// Where a block may start, if an allocator at work knows it by this pointer.
    pub fn block_starts(&self, pointer: u64) -> impl Iterator<Item = u64> {
        self.0.iter().map(move |(_, heap)| pointer.wrapping_add(heap.header_size()))
    }

    pub fn walk(
        &self,
        process: &StoppedProcess,
        recorded: &RecordedBlocks,
        mut exports: impl FnMut(&LoadedModule, &'static str) -> bool,
        visit: Visit,
    ) -> HeapLayout {
        let (mut layout, mut causes, mut count) = (HeapLayout::default(), Vec::new(), 0);
        for (name, heap) in &self.0 {
            let walk = heap.walk(process, recorded, visit);
            layout.ranges.extend(walk.ranges);
            count += walk.recorded_count;
            causes.extend(
                walk.flaw.map(|flaw| {
                    (format!("{name}'s heap could not be walked, as {flaw}"), "may be")
                }),
            );
        }
        // A library that exports `malloc` may only pass calls on, so where the blocks lie decides.
        let mut modules = process.modules.iter().filter(|module| module.role == Role::Program);
        if (count == 0 || count < recorded.nodes.len())
            && let Some(module) = modules.find(|it| replaces_malloc(|name| exports(it, name)))
        {
            layout.opaque_module = Some(module.range.start);
            let name = module.name();
            causes = vec![(format!("malloc comes from {name}, whose heap can't be walked"), "are")];
        }
        layout.blind_spots.extend(causes.into_iter().map(|(cause, are)| BlindSpot {
            text: format!(
                "{cause}: blocks that the recording did not see {are} missing, and free memory \
                 can't be told from used"
            ),
            hides_pointers: true,
        }));
        layout
    }
}
