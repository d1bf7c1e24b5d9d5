//! The memory of a process that is neither in its core nor in a file.

use std::ops::Range;

use object::elf::PF_W;

use super::dump::Dump;
use super::files::Files;
use super::layout::pages;
use super::notes::Notes;
use crate::process::arch::STACK_POINTER;
use crate::process::maps::{Mapping, unmapped_bytes};

const LARGEST_SIGNAL_STACK: u64 = 64 << 10;

#[derive(Clone, Default)]
pub struct Missing {
    /// The bytes that lie beyond the end of the file, and all that it was to have.
    pub cut: (u64, u64),
    /// A segment or a thread may have been lost.
    pub is_damaged: bool,
    pub lacks_threads: bool,
    /// The bytes that `coredump_filter` or `MADV_DONTDUMP` has certainly kept out.
    pub filtered: u64,
    /// Not even the stacks are there.
    pub lacks_stacks: bool,
    /// The bytes of anonymous memory for which the kernel wrote no contents. It does so alike where
    /// it was told not to, and where nothing was ever written.
    pub unwritten: u64,
    /// More such bytes, which lie as alternate signal stacks do: a few pages above a guard, at most
    /// once for each thread.
    pub unwritten_stacks: u64,
    /// gdb does not list the mappings that it leaves out.
    pub may_lack_mappings: bool,
    /// The paths of the modules whose build was not found.
    pub modules: Vec<String>,
    /// A module's file was chosen without a build id or a header to compare it with.
    pub has_unverified_modules: bool,
}

impl Missing {
    pub(super) fn find(dump: &Dump, notes: &Notes, mappings: &[Mapping], files: &Files) -> Self {
        let (promised, present) =
            dump.segments.iter().fold((0, 0), |sum, it| (sum.0 + it.promised, sum.1 + it.present));
        let is_written = |address| dump.segment_at(address).is_some_and(|it| it.promised > 0);
        let mut stacks = notes.threads.iter().map(|it| it.registers.general[STACK_POINTER]);
        let mut missing = Self {
            cut: (promised - present, promised),
            is_damaged: dump.is_damaged || (notes.are_damaged && !dump.lacks_notes),
            lacks_threads: notes.threads.is_empty() || dump.lacks_notes,
            // A stack that has overflowed has its pointer outside.
            lacks_stacks: !notes.threads.is_empty()
                && !stacks.any(is_written)
                && !mappings.iter().any(|it| it.name == "[stack]" && is_written(it.range.start)),
            may_lack_mappings: notes.are_from_gdb,
            modules: files.lacking.clone(),
            has_unverified_modules: files.has_unverified,
            ..Self::default()
        };
        let segments = files.images.iter().flat_map(|it| &it.segments);
        let data = Vec::from_iter(
            segments.filter(|it| it.flags.contains(PF_W)).map(|it| pages(&it.range)),
        );
        let mut stacks_left = notes.threads.len();
        for (index, mapping) in mappings.iter().enumerate() {
            let (size, start) = (size(&mapping.range), mapping.range.start);
            let segment = dump.segment_at(start);
            let is_empty = mapping.may_hold_pointers()
                && segment.is_none_or(|it| it.promised == 0 && mapping.writable);
            let below = mappings[..index].last().filter(|it| it.range.end == start);
            // Many a library never touches its zeroed variables.
            let is_all_zeroed = || {
                below.is_some_and(|it| it.inode != 0)
                    && data.iter().any(|it| it.start <= start && it.end == mapping.range.end)
            };
            if is_empty && mapping.is_in_memory() {
                missing.filtered += size;
            } else if is_empty && mapping.inode == 0 && !is_all_zeroed() {
                let has_guard = below.is_some_and(|it| it.is_anonymous() && !it.readable);
                if has_guard && size <= LARGEST_SIGNAL_STACK && stacks_left > 0 {
                    stacks_left -= 1;
                    missing.unwritten_stacks += size;
                } else {
                    missing.unwritten += size;
                }
            }
        }
        let unlisted = data.iter().map(|range| unmapped_bytes(mappings, range));
        missing.filtered = unlisted.fold(missing.filtered, u64::saturating_add);
        missing
    }
}

fn size(range: &Range<u64>) -> u64 {
    range.end - range.start
}
