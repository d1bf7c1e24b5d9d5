//! jemalloc 5.2 and later, as a library or linked into any module.
//!
//! Its builds differ in page size, quantum, address width and options, and most are stripped. So its
//! structures are found by their shape, starting from its variables, and must agree with each other
//! and with the recorded blocks. A process may be stopped in the middle of a call, or be corrupt.
//!
//! | Module | Finds |
//! |---|---|
//! | `words` | The words that are not zero, in memory that is mostly untouched |
//! | `classes` | The size classes |
//! | `bases` | The blocks of memory that hold the metadata, and which layout that has |
//! | `rtree` | The radix tree that leads from each page to its extent |
//! | `metadata` | Those three, in a process that is stopped or running |
//! | `areas` | The mappings that are jemalloc's, in a running process |
//! | `calls` | The threads that may be inside jemalloc, and what they work on |
//! | `extents` | The slabs and large blocks that are in use |
//! | `cache`, `caches` | The blocks in them that are free, or jemalloc's own: one tcache, and all |
//! | `blocks`, `walk` | The program's blocks: in one extent, and all, with a verdict on that list |

mod areas;
mod bases;
mod blocks;
mod cache;
mod caches;
mod calls;
mod classes;
mod extents;
mod metadata;
mod rtree;
mod walk;
mod words;

use super::allocator::{Allocator, Areas, Heap, RunningProcess, Signs, StoppedProcess};
use super::host::Host;
use super::opaque::KNOWN;
use crate::process::maps::Mapping;

pub struct Jemalloc;

impl Allocator for Jemalloc {
    fn name(&self) -> &'static str {
        "jemalloc"
    }

    fn signs(&self) -> Signs {
        KNOWN[0].signs()
    }

    fn wanted_symbols(&self) -> &'static [&'static str] {
        &[metadata::SIZE_TABLE, walk::THREAD_DATA]
    }

    fn is_entry_point(&self, symbol: &str) -> bool {
        KNOWN[0].is_entry_point(symbol)
    }

    fn mark_areas(&self, areas: Areas, process: &RunningProcess, host: &Host) -> Option<Areas> {
        areas::mark(areas, process, host)
    }

    fn may_be_heap(&self, mapping: &Mapping) -> bool {
        mapping.is_anonymous()
    }

    fn find_heap(&self, process: &StoppedProcess, host: &Host) -> Option<Box<dyn Heap>> {
        Some(Box::new(walk::JemallocHeap::find(process, host)?))
    }
}
