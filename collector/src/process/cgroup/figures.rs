//! What the files of a cgroup and its ancestors say about memory.

use std::fs;
use std::path::Path;

use super::locate::{Cgroup, Version};
use crate::process::procfs::{self, Status, number_in};
use crate::trace::{CgroupUse, Time};

/// Version 1 shows a larger number for no limit.
const NO_LIMIT: u64 = 1 << 60;

/// The least of what the machine and each of the collector's cgroups have left. Of the page cache,
/// only the part that is not in active use counts as left.
pub fn free_bytes() -> Option<u64> {
    let machine = procfs::available_memory()?;
    let levels = Cgroup::own().map(|it| it.limited_levels()).unwrap_or_default();
    Some(levels.iter().map(|it| it.room_without(it.idle_cache)).fold(machine, u64::min))
}

/// Whether a cgroup limits the collector's memory.
pub fn has_memory_limit() -> bool {
    Cgroup::own().is_some_and(|it| !it.limited_levels().is_empty())
}

/// A cgroup that has a limit. All but `index` are bytes.
struct Level {
    index: usize,
    limit: u64,
    used: u64,
    cache: u64,
    idle_cache: u64,
    shared: u64,
    kernel: u64,
    /// The part of `kernel` that is cache, as of the names of files.
    kernel_cache: u64,
}

impl Level {
    fn room_without(&self, dropped: u64) -> u64 {
        self.limit.saturating_sub(self.used.saturating_sub(dropped))
    }
}

/// A file with a name and a number on each line.
struct Counters(String);

impl Counters {
    fn read(folder: &Path, file: &str) -> Option<Self> {
        fs::read_to_string(folder.join(file)).ok().map(Self)
    }

    fn get(&self, name: &str) -> Option<u64> {
        self.0.lines().find_map(|line| line.strip_prefix(name)?.strip_prefix(' ')?.parse().ok())
    }

    fn sum(&self, names: &[&str]) -> u64 {
        names.iter().filter_map(|name| self.get(name)).sum()
    }
}

fn number(folder: &Path, file: &str) -> Option<u64> {
    number_in(&folder.join(file), "")
}

impl Cgroup {
    /// `None` without a limit. Only this process counts as heaptrace's own.
    pub fn usage(&self, time: Time) -> Option<CgroupUse> {
        let levels = self.limited_levels();
        let room = levels.iter().map(|it| it.room_without(it.cache + it.kernel_cache)).min()?;
        // Of equal limits, the outer one is reached first.
        let level = levels.iter().rev().min_by_key(|it| it.limit)?;
        let status = self.holds_us(level.index).then(Status::own).flatten().unwrap_or_default();
        let own = |name| status.number(name) << 10;
        // The total is exact, while the kernel sums up the parts only now and then.
        let mut left = level.used;
        let mut part = |bytes: u64, own: u64| {
            let bytes = bytes.min(left);
            left -= bytes;
            bytes.saturating_sub(own)
        };
        let mut usage = CgroupUse {
            time,
            limit: Some(level.limit),
            room,
            cache: part(level.cache, 0),
            shared: part(level.shared, 0),
            kernel: part(level.kernel, own("VmPTE")),
            anonymous: part(u64::MAX, own("RssAnon")),
            own: 0,
            kills_all: (self.levels[..=level.index].iter())
                .any(|folder| number(folder, "memory.oom.group") == Some(1)),
        };
        usage.own = level.used - usage.used();
        Some(usage)
    }

    /// Whether a limit that the cgroup is under counts our own memory too.
    pub fn limits_us(&self) -> bool {
        self.limited_levels().last().is_some_and(|level| self.holds_us(level.index))
    }

    /// Whether we share a cgroup above which a namespace may hide a limit.
    pub fn may_hide_limit(&self) -> bool {
        let top = self.levels.len() - 1;
        // The true root has no such file.
        self.levels[top].join("memory.max").exists() && self.holds_us(top)
    }

    /// How much more the kernel can move to swap, instead of killing.
    pub fn swap_room(&self) -> u64 {
        let of_level = |folder: &Path| {
            let left =
                |limit, used| Some(number(folder, limit)?.saturating_sub(number(folder, used)?));
            match self.version {
                Version::Two => left("memory.swap.max", "memory.swap.current"),
                Version::One if number(folder, "memory.swappiness") == Some(0) => Some(0),
                // That limit is for memory and swap together.
                Version::One => left("memory.memsw.limit_in_bytes", "memory.memsw.usage_in_bytes")
                    .zip(left("memory.limit_in_bytes", "memory.usage_in_bytes"))
                    .map(|(both, memory)| both.saturating_sub(memory)),
            }
        };
        self.levels.iter().filter_map(|it| of_level(it)).fold(procfs::free_swap(), u64::min)
    }

    /// How many of its processes the kernel has killed for memory, at a limit or not.
    pub(super) fn kill_count(&self) -> Option<u64> {
        let file = match self.version {
            Version::One => "memory.oom_control",
            Version::Two => "memory.events",
        };
        // A cgroup without the controller is counted in its nearest ancestor that has it.
        let mut levels = self.levels.iter().filter(|_| self.levels[0].exists());
        levels.find_map(|folder| Counters::read(folder, file))?.get("oom_kill")
    }

    /// It rises whenever memory is refused at one of the limits.
    pub(super) fn refusal_count(&self) -> u64 {
        let of_level = |folder: &Path| match self.version {
            Version::One => ["memory.failcnt", "memory.memsw.failcnt"]
                .into_iter()
                .filter_map(|file| number(folder, file))
                .sum(),
            Version::Two => {
                Counters::read(folder, "memory.events").map_or(0, |it| it.sum(&["oom"]))
            }
        };
        self.levels.iter().map(|it| of_level(it)).sum()
    }

    /// The innermost first.
    fn limited_levels(&self) -> Vec<Level> {
        let levels = self.levels.iter().enumerate();
        let read = levels.filter_map(|(index, folder)| match self.version {
            Version::One => version_1(folder, index, index + 1 == self.levels.len()),
            Version::Two => version_2(folder, index),
        });
        read.collect()
    }
}

fn version_2(folder: &Path, index: usize) -> Option<Level> {
    let (limit, stat) = (number(folder, "memory.max")?, Counters::read(folder, "memory.stat")?);
    // Linux 5.18 added the sum.
    let kernel = || stat.sum(&["slab", "kernel_stack", "pagetables", "percpu"]);
    Some(Level {
        index,
        limit,
        used: number(folder, "memory.current")?,
        cache: stat.sum(&["active_file", "inactive_file"]),
        idle_cache: stat.sum(&["inactive_file"]),
        shared: stat.sum(&["shmem"]),
        kernel: stat.get("kernel").unwrap_or_else(kernel) + stat.sum(&["sock"]),
        kernel_cache: stat.sum(&["slab_reclaimable"]),
    })
}

/// The outermost level in sight also stands for the limits of those beyond it.
fn version_1(folder: &Path, index: usize, is_outermost: bool) -> Option<Level> {
    let own = number(folder, "memory.limit_in_bytes")?;
    // The root of all has no limit, and its statistics take long to sum up.
    let hides_more = is_outermost && !folder.join("release_agent").exists();
    let stat = (own < NO_LIMIT || hides_more).then(|| Counters::read(folder, "memory.stat"))??;
    let beyond = stat.get("hierarchical_memory_limit").filter(|_| hides_more);
    let kernel = number(folder, "memory.kmem.usage_in_bytes").unwrap_or(0);
    Some(Level {
        index,
        limit: Some(beyond.unwrap_or(own)).filter(|&it| it < NO_LIMIT)?,
        used: number(folder, "memory.usage_in_bytes")?,
        cache: stat.sum(&["total_active_file", "total_inactive_file"]),
        idle_cache: stat.sum(&["total_inactive_file"]),
        shared: stat.sum(&["total_shmem"]),
        kernel,
        // This version does not tell. Where there is much of it, it is nearly always cache.
        kernel_cache: kernel,
    })
}
