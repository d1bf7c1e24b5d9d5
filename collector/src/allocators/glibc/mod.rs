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
//! | `remains` | The heaps in a core that lacks the arenas |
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
mod remains;
mod totals;
mod walk;

use std::ops::Range;

pub use areas::mark_by_place;
pub use chunk::HEADER;
pub use mapped::is_mapped;

use super::allocator::{Allocator, Areas, Heap, RunningProcess, StoppedProcess};
use super::host::Host;
use crate::process::LoadedModule;
use crate::process::maps::Mapping;
use crate::symbols::SymbolKind;

/// A larger heap is not asked for its size on attaching. That takes time in proportion to the free
/// chunks, and holds a lock meanwhile.
pub const LARGEST_MEASURED_HEAP: u64 = 32 << 20;

/// The functions that take `malloc`'s locks, by the names that are never redirected to the hooks.
const LOCKING: &str = "__libc_malloc __libc_calloc __libc_realloc __libc_free __libc_memalign \
    __libc_valloc __libc_pvalloc posix_memalign aligned_alloc mallinfo mallinfo2 mallopt \
    malloc_trim malloc_stats malloc_info";

/// The C library's code in which a thread may hold a lock of its allocator: the entry points, and a
/// stretch that takes in the inner functions, which have no symbols.
pub fn locking_code(symbols: impl Fn(&str) -> Vec<Range<u64>>) -> (Vec<Range<u64>>, Range<u64>) {
    let start = |name: &str| symbols(name).first().map_or(0, |range| range.start);
    // These two lie near its ends.
    let inner = start("__libc_malloc").saturating_sub(48 << 10)..start("malloc_info") + 4096;
    (LOCKING.split_whitespace().flat_map(&symbols).collect(), inner)
}

/// The thread-local variable that points to a thread's cache.
const CACHE_POINTER: &str = "tcache";

pub struct Glibc;

impl Allocator for Glibc {
    fn name(&self) -> &'static str {
        "glibc"
    }

    fn wanted_symbols(&self) -> &'static [&'static str] {
        &[CACHE_POINTER]
    }

    /// These names reach the hooks only if the process has had the hooks from its start, and the
    /// allocator behind them has these names too.
    fn is_entry_point(&self, symbol: &str) -> bool {
        let functions = ["malloc", "calloc", "realloc", "memalign", "valloc", "pvalloc", "free"];
        symbol.strip_prefix("__libc_").is_some_and(|it| functions.contains(&it))
    }

    fn mark_areas(&self, areas: Areas, process: &RunningProcess, _: &Host) -> Option<Areas> {
        areas::mark_by_headers(areas, process).map(areas::mark_by_place)
    }

    fn may_be_heap(&self, mapping: &Mapping) -> bool {
        mapping.name == "[heap]" || mapping.range.start.is_multiple_of(arenas::SMALLEST_HEAP_LIMIT)
    }

    fn find_heap(&self, process: &StoppedProcess, host: &Host) -> Option<Box<dyn Heap>> {
        let mut arenas = arenas::Arenas::find(process.memory, process.modules);
        arenas.cache_pointer = host.symbol(SymbolKind::ThreadLocal, CACHE_POINTER);
        let is_readable = |module: &LoadedModule| {
            module.data().all(|it| process.memory.word(it.end.saturating_sub(8)).is_some())
        };
        let is_cut_off = arenas.main.is_empty()
            && !process.modules.iter().any(|it| it.has_c_library() && is_readable(it));
        Some(Box::new(if is_cut_off { remains::find(process) } else { arenas }))
    }
}
