//! glibc's `malloc`.
//!
//! A stripped libc has no symbols for its structures, so they are found by their shape, and checked
//! against the totals that `malloc` keeps. A process may be stopped in the middle of a call, or be
//! corrupt: what makes no sense is reported as such, never trusted.
//!
//! | Module | Finds |
//! |---|---|
//! | `chunk` | The layout that all the others share |
//! | `areas` | The mappings that are `malloc`'s, in a running process |
//! | `arenas`, `totals` | Where the heaps lie and what they must add up to, before the memory is copied |
//! | `heaps` | The chunks in them |
//! | `caches` | Those of them that are free, though marked as in use |
//! | `mapped` | The chunks that have a mapping to themselves |
//! | `walk` | All blocks in use, and whether they add up |

mod areas;
mod arenas;
mod caches;
mod chunk;
mod heaps;
mod mapped;
mod totals;
mod walk;

pub use chunk::HEADER;

use super::allocator::{Allocator, Heap, OwnedArea};
use crate::process::maps::Mapping;
use crate::process::{Memory, Modules};

pub struct Glibc;

impl Allocator for Glibc {
    fn name(&self) -> &'static str {
        "glibc"
    }

    /// These names reach the hooks only if the process has had the hooks from its start, and the
    /// allocator behind them has these names too.
    fn is_entry_point(&self, symbol: &str) -> bool {
        let functions = ["malloc", "calloc", "realloc", "memalign", "valloc", "pvalloc", "free"];
        symbol.strip_prefix("__libc_").is_some_and(|it| functions.contains(&it))
    }

    fn mark_areas(
        &self,
        areas: Vec<OwnedArea>,
        memory: &dyn Memory,
        has_unknown_blocks: bool,
        go_on: &dyn Fn() -> bool,
    ) -> Option<Vec<OwnedArea>> {
        areas::mark_by_headers(areas, memory, has_unknown_blocks, go_on).map(areas::mark_by_place)
    }

    fn may_be_heap(&self, mapping: &Mapping) -> bool {
        mapping.name == "[heap]" || mapping.range.start.is_multiple_of(arenas::SMALLEST_HEAP_LIMIT)
    }

    fn find_heap(&self, memory: &dyn Memory, modules: &Modules) -> Option<Box<dyn Heap>> {
        Some(Box::new(arenas::Arenas::find(memory, modules)))
    }
}
