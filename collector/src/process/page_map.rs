//! Which of a process's mappings, and which of their pages, hold anything.

use std::fs::File;
use std::ops::Range;
use std::os::unix::fs::FileExt;

use super::maps::Mapping;

/// The name of the memory that a process shares with its collector starts so.
const RINGS: &str = "/memfd:heaptrace:";

// The flags of a page in /proc/PID/pagemap.
pub(super) const PRESENT: u64 = 1 << 63;
pub(super) const SWAPPED: u64 = 1 << 62;
const OF_FILE: u64 = 1 << 61;
/// A page that `MADV_GUARD_INSTALL` has closed counts as swapped. From Linux 6.15 it has this flag too.
pub(super) const GUARD: u64 = 1 << 58;

impl Mapping {
    pub fn is_rings(&self) -> bool {
        self.name.starts_with(RINGS)
    }

    /// Whether the program may keep pointers here. Devices and shared files are left alone.
    pub fn may_hold_pointers(&self) -> bool {
        let starts = |prefixes: &[&str]| prefixes.iter().any(|it| self.name.starts_with(it));
        let in_memory = starts(&["/dev/zero", "/dev/shm/", "/memfd:", "/SYSV", "/anon_hugepage"]);
        let ordinary = self.is_anonymous() || in_memory || starts(&["[heap]", "[stack"]);
        let private_file = !self.shared && starts(&["/"]) && !starts(&["/dev/"]);
        self.readable && !self.is_rings() && (ordinary || private_file)
    }
}

/// Tells the pages that the program has written from those that are untouched.
pub struct PageMap {
    /// `None` where the kernel has none. Then every page counts.
    file: Option<File>,
    entries: Vec<u8>,
}

impl PageMap {
    pub fn open(tid: u32) -> Self {
        Self { file: File::open(format!("/proc/{tid}/pagemap")).ok(), entries: Vec::new() }
    }

    /// The used parts of `range`, which lies in `mapping` and starts and ends with a page.
    pub fn used(&mut self, mapping: &Mapping, range: Range<u64>) -> Vec<Range<u64>> {
        let page = rustix::param::page_size() as u64;
        self.entries.resize(((range.end - range.start) / page * 8) as usize, 0);
        let read = |file: &File| file.read_exact_at(&mut self.entries, range.start / page * 8).ok();
        if self.file.as_ref().and_then(read).is_none() {
            return vec![range];
        }
        let is_used = |entry: &[u8; 8]| {
            let flags = u64::from_ne_bytes(*entry);
            flags & (PRESENT | SWAPPED) != 0
                && flags & GUARD == 0
                && (mapping.shared || flags & OF_FILE == 0)
        };
        let mut end = range.start;
        let runs = self.entries.as_chunks().0.chunk_by(|a, b| is_used(a) == is_used(b));
        runs.filter_map(|run| {
            let start = end;
            end += run.len() as u64 * page;
            is_used(&run[0]).then_some(start..end)
        })
        .collect()
    }
}
