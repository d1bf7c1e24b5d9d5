//! What a part of the page is about, and in how much detail.

use std::path::{Path, PathBuf};

use crate::analysis::Selection;

/// A selection, and the files that it came from. They appear in the commands that the page suggests.
#[derive(Clone, Copy)]
pub struct Subject<'a> {
    pub selection: &'a Selection<'a>,
    pub trace_path: &'a Path,
    pub suppressions: &'a [PathBuf],
}

impl Subject<'_> {
    pub(super) fn in_its_folder(self) -> Self {
        Self { trace_path: self.trace_path.file_name().map_or(self.trace_path, Path::new), ..self }
    }
}

/// How much a part may have of each thing.
#[derive(Clone, Copy)]
pub(super) struct Detail {
    pub sites: usize,
    pub stacks: usize,
    /// Of each of a graph's lists.
    pub rows: usize,
}

impl Detail {
    pub const FULL: Self = Self { sites: 20_000, stacks: 100_000, rows: 4000 };

    pub fn divided(self, by: usize) -> Self {
        let [sites, stacks, rows] =
            [self.sites, self.stacks, self.rows].map(|it| (it / by).max(20));
        Self { sites, stacks, rows }
    }
}
