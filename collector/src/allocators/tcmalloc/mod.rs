//! gperftools' tcmalloc, from version 2.7, as a library or linked into any module.
//!
//! Its pages are in spans. A span is free, or is one block, or is cut into blocks of one size class.
//! A small block is in use unless it is on a list: its span's, a central one or a thread's. A stripped
//! library has no symbols for any of these, so they are found by their shape.
//!
//! | Module | Finds |
//! |---|---|
//! | `variables` | The words to search, and in them the size classes |
//! | `caches` | The central lists and those of the threads |
//! | `spans` | The page map, which leads to all spans |
//! | `walk` | All blocks in use, and whether they add up |

mod caches;
mod spans;
mod variables;
mod walk;

use super::allocator::{Allocator, Areas, Heap, RunningProcess, Signs, StoppedProcess};
use super::host::Host;
use super::opaque::KNOWN;
use crate::process::maps::Mapping;

pub struct Tcmalloc;

impl Allocator for Tcmalloc {
    fn name(&self) -> &'static str {
        "tcmalloc"
    }

    fn signs(&self) -> Signs {
        KNOWN[2].signs()
    }

    fn wanted_symbols(&self) -> &'static [&'static str] {
        &variables::SYMBOLS
    }

    fn is_entry_point(&self, symbol: &str) -> bool {
        KNOWN[2].is_entry_point(symbol)
    }

    /// It takes its memory from `sbrk` if it can, and gives back any free page there.
    fn mark_areas(&self, mut areas: Areas, _: &RunningProcess, _: &Host) -> Option<Areas> {
        let of_sbrk = areas.iter_mut().filter(|it| self.may_be_heap(&it.area.mapping));
        of_sbrk.for_each(|it| it.shrinks_at_end = false);
        Some(areas)
    }

    fn may_be_heap(&self, mapping: &Mapping) -> bool {
        mapping.name == "[heap]"
    }

    fn find_heap(&self, process: &StoppedProcess, host: &Host) -> Option<Box<dyn Heap>> {
        Some(Box::new(walk::PageHeap::find(process, host)?))
    }
}
