//! The share of the figures that `--mmap` has added to those of the heap.

use super::{Figures, Selection};
use crate::trace::{Location, Pseudo};

impl Selection<'_> {
    /// `None` if no mapping is among the chosen blocks.
    pub fn mappings(&self) -> Option<Figures> {
        let (trace, marker) = (self.trace, Location::Pseudo(Pseudo::Mapping));
        trace.locations.contains(&marker).then_some(())?;
        let is_mapping = trace.fold_stacks(false, |is, at| is || trace.locations[at] == marker);
        let mappings = self.origins().filter(|&(id, _)| is_mapping[trace.origins[id].stack]);
        Some(mappings.map(|(_, figures)| figures).sum::<Figures>()).filter(|it| !it.is_empty())
    }
}
