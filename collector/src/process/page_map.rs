//! The kernel's flags for each page of a process: whether it is resident, swapped or untouched.

use std::fs::File;
use std::ops::Range;
use std::os::unix::fs::FileExt;

use object::pod::bytes_of_slice_mut;

use super::maps::{Mapping, page_size};
use super::procfs;

pub(super) const PRESENT: u64 = 1 << 63;
pub(super) const SWAPPED: u64 = 1 << 62;
const OF_FILE: u64 = 1 << 61;
/// A page that `MADV_GUARD_INSTALL` has closed counts as swapped. From Linux 6.15 it has this flag too.
pub(super) const GUARD: u64 = 1 << 58;
/// The page is mapped once only, which the kernel's page of zeros never is.
pub(super) const EXCLUSIVE: u64 = 1 << 56;

/// How many entries are read with one call.
pub(super) const BATCH: u64 = 1 << 14;

pub struct PageMap {
    /// `None` where the kernel has no page map, or closes it to us.
    pub(super) file: Option<File>,
    flags: Vec<u64>,
}

impl PageMap {
    pub fn open(tid: u32) -> Self {
        Self { file: File::open(procfs::path(tid, "pagemap")).ok(), flags: Vec::new() }
    }

    /// The flags of each page of `range`, which starts and ends with a page.
    pub(super) fn flags(&mut self, range: &Range<u64>) -> Option<&[u64]> {
        self.flags.resize(((range.end - range.start) / page_size()) as usize, 0);
        let bytes = bytes_of_slice_mut(&mut self.flags);
        self.file.as_ref()?.read_exact_at(bytes, range.start / page_size() * 8).ok()?;
        Some(&self.flags)
    }

    /// The anonymous pages of `range` that another process has too, or may have in the swap.
    pub(super) fn shared_with_forks(&mut self, range: Range<u64>) -> Vec<Range<u64>> {
        let is_shared =
            |flags| flags & (PRESENT | SWAPPED) != 0 && flags & (OF_FILE | EXCLUSIVE) == 0;
        self.flags(&range).map_or(Vec::new(), |flags| runs(range.start, flags, is_shared).collect())
    }

    /// The parts of `range` that the program has touched, and that are not as their file has them.
    /// Without a page map, that is all of it.
    pub fn used(&mut self, mapping: &Mapping, range: Range<u64>) -> Vec<Range<u64>> {
        let Some(flags) = self.flags(&range) else { return vec![range] };
        let is_used = |flags: u64| {
            flags & (PRESENT | SWAPPED) != 0
                && flags & GUARD == 0
                && (mapping.shared || flags & OF_FILE == 0)
        };
        runs(range.start, flags, is_used).collect()
    }
}

/// Stretches of pages in order, each with the sum of those before.
#[derive(Default)]
pub struct PageRuns(pub(super) Vec<(Range<u64>, u64)>);

impl PageRuns {
    /// Adds what lies after all the others.
    pub fn push(&mut self, run: Range<u64>) {
        match self.0.last_mut() {
            _ if run.is_empty() => {}
            Some((last, _)) if last.end >= run.start => last.end = last.end.max(run.end),
            last => {
                let sum = last.map_or(0, |(last, before)| *before + (last.end - last.start));
                self.0.push((run, sum));
            }
        }
    }

    pub fn bytes_in(&self, range: &Range<u64>) -> u64 {
        let below = |address: u64| {
            let run = self.0[..self.0.partition_point(|it| it.0.start < address)].last();
            let none = self.0.first().map_or(0, |it| it.1);
            run.map_or(none, |(run, before)| before + run.end.min(address) - run.start)
        };
        below(range.end) - below(range.start)
    }
}

/// The runs of pages whose `flags` are wanted. The first page lies at `start`.
pub(super) fn runs(
    mut start: u64,
    flags: &[u64],
    is_wanted: impl Fn(u64) -> bool + Copy,
) -> impl Iterator<Item = Range<u64>> {
    flags.chunk_by(move |&a, &b| is_wanted(a) == is_wanted(b)).filter_map(move |run| {
        let range = start..start + run.len() as u64 * page_size();
        start = range.end;
        is_wanted(run[0]).then_some(range)
    })
}

/// Cuts `range` into pieces of at most `length` bytes.
pub fn pieces(range: Range<u64>, length: u64) -> impl Iterator<Item = Range<u64>> {
    range.clone().step_by(length as usize).map(move |start| start..range.end.min(start + length))
}
