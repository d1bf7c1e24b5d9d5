//! mimalloc 2.0.9 to 2.4. Pages lie in aligned segments, which come from arenas or from the system.
//!
//! | Module | Finds |
//! |---|---|
//! | `segments` | The segments, and the pages in each |
//! | `arenas` | The memory that is set aside for segments |
//! | `heaps` | The threads' heaps, and the frees that wait in them |

mod arenas;
mod heaps;
mod segments;

use itertools::Itertools;
pub use segments::find_segments;
use segments::{LAYOUTS, Segments};

use super::search::{SLICE, Search, Variable};
use super::survey::{Survey, best_layout};

/// So many segments decide on the layout.
const SAMPLE: usize = 8;

/// `None` if none of the `segments` is the host's, or if they are of no known layout.
pub fn survey(search: &Search, segments: &Segments, variables: &[Variable]) -> Option<Survey> {
    // Several modules may each have a mimalloc. A segment has the cookie of its own main heap.
    let (segments, heap_fields) = variables.iter().find_map(|cookie| {
        Some((segments.get(&cookie.value)?, heaps::fields_around(search, cookie.address)?))
    })?;
    let mut survey = Survey { large_unit: SLICE, ..Survey::default() };
    survey.ranges.add(segments.iter().map(|it| it.range.clone()));
    survey.ranges.add(arenas::find(search, variables));
    if !search.wants_pages {
        return Some(survey);
    }
    // A segment that has been freed keeps its header for a while.
    let in_use = || segments.iter().filter(|it| it.used > 0);
    let fullest = in_use().k_largest_by_key(SAMPLE, |it| it.used).collect_vec();
    let layout = best_layout(&LAYOUTS, |layout| {
        let mut sample = Survey::default();
        fullest.iter().for_each(|it| it.add_pages(search, layout, &mut sample));
        sample.pages
    })?;
    in_use().for_each(|it| it.add_pages(search, layout, &mut survey));
    survey.padding = layout.padding;
    heaps::add(search, heap_fields, &mut survey);
    Some(survey)
}
