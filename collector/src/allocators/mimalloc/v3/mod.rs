//! mimalloc 3.0.3 to 3.4, and 3.7. Pages come from arenas or from the system, and a map has them all.
//!
//! | Module | Finds |
//! |---|---|
//! | `layout` | Where each version has the fields of its structures |
//! | `page_map` | The descriptors of all pages |
//! | `pages` | The pages, and the memory that they come from |
//! | `heaps` | mimalloc's own blocks, and the frees that threads have not yet passed on |

mod heaps;
mod layout;
mod page_map;
mod pages;

use itertools::Itertools;
use layout::LAYOUTS;
use page_map::PageMap;
use pages::Pages;

use super::search::{Search, Variable};
use super::survey::{Survey, best_layout};

/// So many pages decide on the layout.
const SAMPLE: usize = 32;

/// `None` if none of the `variables` points to a page map with pages of a known layout.
pub fn survey(search: &Search, variables: &[Variable]) -> Option<Survey> {
    let places = search.touched_pages(variables.iter().map(|it| it.value).unique());
    places.into_iter().filter_map(|it| PageMap::at(search, it)).find_map(|map| {
        let layout = best_layout(&LAYOUTS, |layout| {
            let sample = map.entries.iter().step_by(map.entries.len() / SAMPLE + 1);
            let mut pages = Pages::new(search, layout);
            sample.for_each(|entry| pages.add(entry));
            pages.survey.pages
        })?;
        let mut pages = Pages::new(search, layout);
        for entry in map.entries.iter().take_while(|_| (search.go_on)()) {
            if search.wants_pages || !pages.has_arena_at(entry.slice) {
                pages.add(entry);
            }
        }
        let mut survey = pages.finish();
        survey.ranges.add(map.ranges);
        if search.wants_pages {
            heaps::add(search, layout, &mut survey);
        }
        Some(survey)
    })
}
