//! The heaps of all allocators in a stopped process, as a heap graph sees them.

use super::allocator::{Heap, RecordedBlocks, StoppedProcess, Visit, Walk};
use super::arenas::VariableAt;
use super::detect::loaded;
use super::instance::Instance;
use super::internals::SIZE_QUERIES;
use super::layout::HeapLayout;
use super::requests::Requests;
use super::unwalked::{History, Unwalked};
use crate::process::maps::Mapping;
use crate::process::{LoadedModule, Modules, Role};

#[derive(Default)]
pub struct Heaps {
    instances: Vec<Instance>,
    requests: Requests,
}

/// What a walk asks of the modules' symbols.
pub struct Lookups<'a> {
    pub exports: &'a mut dyn FnMut(&LoadedModule, &'static str) -> bool,
    pub variable_at: VariableAt<'a>,
}

/// A quick guess, for any mapping of a process, at whether a walk will need all of it.
pub fn may_be_heap(modules: &Modules) -> impl Fn(&Mapping) -> bool + use<> {
    let allocators = Vec::from_iter(loaded(modules).into_iter().map(|it| it.0));
    move |mapping| allocators.iter().any(|it| it.may_be_heap(mapping))
}

impl Heaps {
    /// To be called before the copy is made, so that the copy can have all that a walk needs.
    /// `log` is the address of the library's log of mappings.
    pub fn find(process: &StoppedProcess, log: u64) -> Self {
        let hosts = loaded(process.modules);
        let instances = hosts.iter().map(|(it, host)| Instance::find(*it, host, process)).collect();
        Self { instances, requests: Requests::read(process.memory, log, process.modules, &hosts) }
    }

    fn heaps(&self) -> impl Iterator<Item = &dyn Heap> {
        self.instances.iter().filter_map(|it| it.heap.as_deref())
    }

    /// Whether a walk may need these `bytes`, which lie at `address`, though they hold no pointer.
    pub fn need(&self, mapping: &Mapping, address: u64, bytes: &[u8]) -> bool {
        self.heaps().any(|heap| heap.needs(mapping, address, bytes))
    }

    /// Whether a block that a walk has found with this `size` may have been `requested` so.
    pub fn may_round(&self, requested: u64, size: u64) -> bool {
        self.heaps().any(|heap| heap.usable_size(requested) == size)
    }

    /// Where a block may start, if an allocator at work knows it by this pointer.
    pub fn block_starts(&self, pointer: u64) -> impl Iterator<Item = u64> {
        self.heaps().map(move |heap| pointer.wrapping_add(heap.header_size()))
    }

    /// Whether this word is all of an object that an allocator has dropped. The program can't help that.
    pub fn is_dropped_object(&self, word: u64) -> bool {
        self.instances.iter().flat_map(|it| &it.dropped_classes).any(|table| table.contains(&word))
    }

    /// Whether the program may use more of a block than it has asked for. `links_with` tells whether
    /// a module imports or exports a symbol.
    pub fn may_use_slack(
        &self,
        modules: &Modules,
        mut links_with: impl FnMut(&LoadedModule, &'static str) -> bool,
    ) -> bool {
        let is_allocator =
            |it| self.instances.iter().any(|own| own.is_own_library && own.is_in(it));
        let mut users = modules.iter().filter(|it| it.role == Role::Program && !is_allocator(it));
        self.instances.iter().any(|it| it.tells_sizes)
            || users.any(|it| SIZE_QUERIES.iter().any(|name| links_with(it, name)))
    }

    /// Visits the blocks in use of each heap that can be walked.
    pub fn walk(
        &self,
        process: &StoppedProcess,
        recorded: &RecordedBlocks,
        history: &History,
        Lookups { exports, variable_at }: Lookups,
        visit: Visit,
    ) -> HeapLayout {
        let unwalked = Unwalked::new(process, recorded, history, &self.requests, exports);
        let has_several = self.instances.len() > 1 || unwalked.has_signs();
        let recorded =
            &RecordedBlocks { expects_heap: recorded.expects_heap && !has_several, ..*recorded };
        let has_only_older = recorded.wants_older && recorded.nodes.is_empty();
        let (mut layout, mut count) = (HeapLayout { has_only_older, ..HeapLayout::default() }, 0);
        let (mut walked, mut others) = (Vec::new(), Vec::new());
        for instance in &self.instances {
            let walk = instance.heap.as_ref().map(|heap| heap.walk(process, recorded, visit));
            let walk = walk.filter(|walk| walk.flaw.is_none() || !unwalked.covers(instance));
            let Some(Walk { ranges, recorded_count, flaw }) = walk else {
                others.push(instance);
                continue;
            };
            walked.push(instance);
            layout.ranges.add(ranges);
            count += recorded_count;
            if let Some(flaw) = flaw {
                let cause = format!("{}'s heap could not be walked, as {flaw}", instance.name);
                layout.lacks_walk(&cause, "may be");
            }
        }
        // Blocks may also lie outside the only heap because it or the recording is damaged.
        let is_sound = recorded.are_all && layout.blind_spots.is_empty();
        if has_several || (is_sound && count < recorded.nodes.len()) {
            unwalked.add_to(&mut layout, &walked, &others, variable_at);
        }
        layout
    }
}
