//! musl's `malloc` since 1.2.1, which is called mallocng.
//!
//! It hands out the slots of groups. A group is a mapping, or lies in a slot of another group, or in
//! the unused end of a module's page. Its record is kept apart, and says which slots are in use.
//!
//! | Module | Finds |
//! |---|---|
//! | `groups` | The records, before the memory is copied |
//! | `walk` | The blocks in the groups |

mod groups;
mod walk;

use groups::Groups;

use super::allocator::{Allocator, Areas, Heap, RunningProcess, StoppedProcess};
use super::cuts::mark_allocators;
use super::host::Host;
use crate::process::maps::Mapping;

pub struct Mallocng;

impl Allocator for Mallocng {
    fn name(&self) -> &'static str {
        "musl"
    }

    fn is_entry_point(&self, _: &str) -> bool {
        false
    }

    fn mark_areas(&self, areas: Areas, process: &RunningProcess, host: &Host) -> Option<Areas> {
        let groups = Groups::find(process.memory, host.module, process.go_on).unwrap_or_default();
        (process.go_on)().then(|| mark_allocators(areas, &groups.mappings()))
    }

    fn may_be_heap(&self, mapping: &Mapping) -> bool {
        mapping.is_anonymous()
    }

    fn find_heap(&self, process: &StoppedProcess, host: &Host) -> Option<Box<dyn Heap>> {
        let mut groups = Groups::find(process.memory, host.module, &|| true).unwrap_or_default();
        groups.find_shifted_headers(process.memory);
        Some(Box::new(groups))
    }
}
