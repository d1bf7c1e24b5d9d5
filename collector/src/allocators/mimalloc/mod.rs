//! mimalloc, as a library or linked into any module.
//!
//! It keeps blocks of one size in a page, which has a descriptor. Version 2 lists the descriptors at
//! the start of each segment, and version 3 in one page map. No symbol is used, and no version number,
//! as build options change the structures too: a layout counts if the descriptors make sense in it.
//!
//! | Module | Finds |
//! |---|---|
//! | `search` | The places from which a search of the process can start |
//! | `page` | Which blocks of a page are free |
//! | `survey` | What both versions give: mimalloc's memory, and the pages in it |
//! | `v2`, `v3` | That survey, before the memory is copied |
//! | `walk` | All blocks in use, and whether they add up |

mod page;
mod search;
mod survey;
mod v2;
mod v3;
mod walk;

use search::Search;
use survey::Survey;

use super::allocator::{Allocator, Areas, Heap, RunningProcess, Signs, StoppedProcess};
use super::cuts::mark_allocators;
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
        let &RunningProcess { memory, go_on, .. } = process;
        let mappings = Vec::from_iter(areas.iter().map(|it| it.area.mapping.clone()));
        let search = Search { memory, mappings: &mappings, host, wants_pages: false, go_on };
        let ranges = survey(&search).map(|it| it.ranges).unwrap_or_default();
        go_on().then(|| mark_allocators(areas, &ranges))
    }

    fn find_heap(&self, process: &StoppedProcess, host: &Host) -> Option<Box<dyn Heap>> {
        let &StoppedProcess { memory, mappings, .. } = process;
        Some(Box::new(survey(&Search {
            memory,
            mappings,
            host,
            wants_pages: true,
            go_on: &|| true,
        })?))
    }
}

/// `None` if the host's mimalloc has no page, or none of a known layout.
fn survey(search: &Search) -> Option<Survey> {
    let segments = v2::find_segments(search);
    let variables = search.variables(|word| segments.contains_key(&word));
    let survey = v2::survey(search, &segments, &variables);
    Some(survey.or_else(|| v3::survey(search, &variables))?.sorted())
}
