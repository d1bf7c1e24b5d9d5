//! mimalloc, as a library or linked into any module.

use super::allocator::{Allocator, Areas, RunningProcess, Signs};
use super::host::Host;
use super::opaque::KNOWN;

pub struct Mimalloc;

impl Allocator for Mimalloc {
    fn name(&self) -> &'static str {
        "mimalloc"
    }

    fn signs(&self) -> Signs {
        KNOWN[1].signs()
    }

    fn is_entry_point(&self, symbol: &str) -> bool {
        KNOWN[1].is_entry_point(symbol)
    }

    fn mark_areas(&self, areas: Areas, process: &RunningProcess, host: &Host) -> Option<Areas> {
        KNOWN[1].mark_areas(areas, process, host)
    }
}
