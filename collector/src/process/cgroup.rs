//! How much more memory the collector can take before the kernel starts to kill, under version 1
//! or 2 of control groups.

use std::fs;
use std::path::Path;

use super::procfs::{self, number_in};

/// The least of what the machine and each of the collector's control groups have left.
pub fn free_bytes() -> Option<u64> {
    let machine = procfs::available_memory()?;
    Some(left_in_groups().map_or(machine, |left| left.min(machine)))
}

/// Whether a control group limits the collector's memory.
pub fn has_memory_limit() -> bool {
    // Version 1 shows a huge number for no limit.
    left_in_groups().is_some_and(|left| left < 1 << 60)
}

fn left_in_groups() -> Option<u64> {
    let groups = fs::read_to_string(procfs::own_path("cgroup")).unwrap_or_default();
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
    let (limit, used) = (number_in(&group.join(limit), "")?, number_in(&group.join(used), "")?);
    let reclaimable = number_in(&group.join("memory.stat"), reclaimable).unwrap_or(0);
    Some(limit.saturating_sub(used.saturating_sub(reclaimable)))
}
