//! Room for a copy, within what the collector can take before the kernel starts to kill.

use std::fs;
use std::path::Path;

use anyhow::{Context, Result};
use memmap2::{Advice, MmapMut, MmapOptions};

use super::Progress;

/// More than this gets huge pages, and is checked against the memory that is free.
const LARGE: usize = 16 << 20;

pub struct Room {
    /// Takes up memory only as far as it is written to.
    pub(super) bytes: MmapMut,
    /// How many of the bytes may be.
    pub(super) limit: usize,
}

impl Room {
    pub(super) fn new(length: usize) -> Result<Self> {
        let bytes = MmapOptions::new().len(length).no_reserve_swap().map_anon();
        let bytes = bytes.context("the collector has no room for a copy of its memory")?;
        _ = bytes.advise(Advice::DontDump);
        let mut limit = usize::MAX;
        if length > LARGE {
            _ = bytes.advise(Advice::HugePage);
            // The nodes and edges need room too.
            limit = free_bytes().map_or(limit, |free| (free / 2) as usize);
        }
        Ok(Self { bytes, limit })
    }

    /// Has the kernel supply the first `length` bytes, if that many are allowed.
    pub(super) fn fill(&mut self, length: usize, progress: &Progress) -> Result<()> {
        let length = if length <= self.limit { length } else { 0 };
        for (index, part) in self.bytes[..length].chunks_mut(LARGE).enumerate() {
            progress.report_share("making room", index * LARGE, length)?;
            part.iter_mut().step_by(rustix::param::page_size()).for_each(|byte| *byte = 1);
        }
        Ok(())
    }
}

/// The least of what the machine and each of the collector's control groups have left.
fn free_bytes() -> Option<u64> {
    let machine = field(Path::new("/proc/meminfo"), "MemAvailable:")? << 10;
    Some(left_in_groups().map_or(machine, |left| left.min(machine)))
}

/// Whether a control group limits the collector's memory.
pub fn has_memory_limit() -> bool {
    // Version 1 shows a huge number for no limit.
    left_in_groups().is_some_and(|left| left < 1 << 60)
}

fn left_in_groups() -> Option<u64> {
    let groups = fs::read_to_string("/proc/self/cgroup").unwrap_or_default();
    let in_groups = groups.lines().filter_map(|line| {
        let (root, files) = match line.split(':').nth(1)? {
            "" => ("/sys/fs/cgroup", ["memory.max", "memory.current", "inactive_file"]),
            "memory" => (
                "/sys/fs/cgroup/memory",
                ["memory.limit_in_bytes", "memory.usage_in_bytes", "total_inactive_file"],
            ),
            _ => return None,
        };
        let own = Path::new(line.split_once(":/")?.1);
        own.ancestors().filter_map(|group| left_in(&Path::new(root).join(group), files)).min()
    });
    in_groups.min()
}

fn left_in(group: &Path, [limit, used, reclaimable]: [&str; 3]) -> Option<u64> {
    let (limit, used) = (field(&group.join(limit), "")?, field(&group.join(used), "")?);
    let reclaimable = field(&group.join("memory.stat"), reclaimable).unwrap_or(0);
    Some(limit.saturating_sub(used.saturating_sub(reclaimable)))
}

/// The number on the line that starts with `name`.
fn field(file: &Path, name: &str) -> Option<u64> {
    let text = fs::read_to_string(file).ok()?;
    text.lines().find_map(|line| line.strip_prefix(name)?.split_whitespace().next()?.parse().ok())
}
