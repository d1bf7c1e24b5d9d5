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
        (process.go_on)().then(|| mark_ranges(areas, &groups.mappings()))
    }

    fn may_be_heap(&self, mapping: &Mapping) -> bool {
        mapping.is_anonymous()
    }

    fn find_heap(&self, process: &StoppedProcess, host: &Host) -> Option<Box<dyn Heap>> {
        Some(Box::new(Groups::find(process.memory, host.module, &|| true).unwrap_or_default()))
    }
}

/// Cuts `ranges`, which are in order, out of the areas that they lie in, and marks them.
fn mark_ranges(areas: Areas, ranges: &[std::ops::Range<u64>]) -> Areas {
    use super::allocator::{OwnedArea, Owner};
    let mut marked = Vec::new();
    for mut rest in areas {
        let whole = rest.area.mapping.range.clone();
        let first = ranges.partition_point(|it| it.end <= whole.start);
        let is_heap = rest.area.mapping.is_anonymous() || rest.area.mapping.name == "[heap]";
        for range in ranges[first..].iter().take_while(|it| is_heap && it.start < whole.end) {
            if rest.area.mapping.range.start < range.start {
                marked.push(OwnedArea { area: rest.area.take_below(range.start), ..rest });
            }
            let area = rest.area.take_below(range.end.min(whole.end));
            marked.push(OwnedArea { area, owner: Owner::Allocator, shrinks_at_end: false });
        }
        marked.extend((rest.area.size() > 0).then_some(rest));
    }
    marked
}
