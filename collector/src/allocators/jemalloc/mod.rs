//! jemalloc, as a library or linked into any module.

use super::allocator::{Allocator, Areas, RunningProcess, Signs};
use super::host::Host;
use super::opaque::KNOWN;

pub struct Jemalloc;

impl Allocator for Jemalloc {
    fn name(&self) -> &'static str {
        "jemalloc"
    }

    fn signs(&self) -> Signs {
        KNOWN[0].signs()
    }

    fn is_entry_point(&self, symbol: &str) -> bool {
        KNOWN[0].is_entry_point(symbol)
    }

    fn mark_areas(&self, areas: Areas, process: &RunningProcess, host: &Host) -> Option<Areas> {
        KNOWN[0].mark_areas(areas, process, host)
    }
}
