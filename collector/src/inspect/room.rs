//! How much more memory the collector can take before the kernel starts to kill.

use std::fs;
use std::path::Path;

/// The least of what the machine and each of the collector's control groups have left.
pub fn free_bytes() -> Option<u64> {
    let machine = field(Path::new("/proc/meminfo"), "MemAvailable:")? << 10;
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
    in_groups.chain([machine]).min()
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
