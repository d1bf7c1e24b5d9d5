//! One allocator in one module of a stopped process.

use std::ops::Range;

use super::allocator::{Allocator, Heap, StoppedProcess};
use super::glibc::Glibc;
use super::host::Host;
use super::internals::{Internals, SIZE_QUERIES};
use crate::process::{LoadedModule, Role, ThreadLocals};
use crate::symbols::SymbolKind;

pub struct Instance {
    pub name: &'static str,
    /// The first address of the module.
    pub module: u64,
    pub is_in_c_library: bool,
    pub is_own_library: bool,
    /// It is linked in, with a function that tells how large a block really is.
    pub tells_sizes: bool,
    /// `None` if it can't be walked, or is not in use.
    pub heap: Option<Box<dyn Heap>>,
    /// Those that point into its heaps, as far as they are known without a walk.
    pub variables: Vec<Range<u64>>,
    /// See [`Internals::dropped_classes`].
    pub dropped_classes: Vec<Range<u64>>,
}

impl Instance {
    pub fn find(allocator: &dyn Allocator, host: &Host, process: &StoppedProcess) -> Self {
        let name = allocator.name();
        let is_in_c_library = name == Glibc.name() || host.module.role != Role::Program;
        let is_own_library = host.is_library_of(name);
        let has = |end: &&str| host.symbol(SymbolKind::Function, end).is_some();
        let tables = Internals::of(name).dropped_classes.iter();
        Self {
            name,
            module: host.module.range.start,
            is_in_c_library,
            is_own_library,
            tells_sizes: !is_own_library && SIZE_QUERIES.iter().any(has),
            dropped_classes: tables
                .filter_map(|it| host.symbol(SymbolKind::Variable, it))
                .collect(),
            heap: allocator.find_heap(process, host),
            variables: if is_in_c_library { Vec::new() } else { variables(name, host, process) },
        }
    }

    pub fn is_in(&self, module: &LoadedModule) -> bool {
        self.module == module.range.start
    }
}

fn variables(name: &str, host: &Host, process: &StoppedProcess) -> Vec<Range<u64>> {
    let (internals, locals) =
        (Internals::of(name), ThreadLocals::new(process.memory, process.modules));
    let blocks = process.threads.iter().flat_map(|thread| locals.of(thread));
    let blocks = blocks.filter(|it| it.0.range == host.module.range).map(|it| it.1);
    if host.is_library_of(name) && !internals.holds_blocks {
        return host.module.data().chain(blocks).collect();
    }
    let named = |kind| internals.variables.iter().filter_map(move |end| host.symbol(kind, end));
    let in_block = |block: Range<u64>| {
        let place = move |offset: u64| block.start.saturating_add(offset).min(block.end);
        named(SymbolKind::ThreadLocal).map(move |it| place(it.start)..place(it.end))
    };
    named(SymbolKind::Variable).chain(blocks.flat_map(in_block)).collect()
}
