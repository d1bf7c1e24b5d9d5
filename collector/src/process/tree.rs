//! Processes with all their descendants, and which of these are forks.

use std::time::Duration;

use hashbrown::{HashMap, HashSet};
use itertools::Itertools;
use nix::libc;

use super::procfs::{self, Birth};

pub struct Relative {
    pub pid: u32,
    /// The index of its parent, which comes before it.
    pub parent: Option<usize>,
    /// It is a copy of its parent: neither has called `exec` since the `fork`.
    pub is_fork: bool,
    /// At least.
    pub age: Duration,
}

/// The processes `pids`, and with `descendants` all below them but heaptrace's own. `None` if
/// `go_on` says no.
pub fn relatives(
    pids: &[u32],
    descendants: bool,
    go_on: impl Fn() -> bool,
) -> Option<Vec<Relative>> {
    let all = match descendants {
        true => procfs::pids().take_while(|_| go_on()).collect(),
        false => pids.to_vec(),
    };
    let all = all.into_iter().take_while(|_| go_on());
    let births: HashMap<u32, Birth> = all.filter_map(|pid| Some((pid, Birth::of(pid)?))).collect();
    go_on().then_some(())?;
    let given: HashSet<u32> = pids.iter().copied().collect();
    let children = births.iter().map(|(&pid, birth)| (birth.parent, pid)).into_group_map();
    let ancestors = |pid: u32| {
        let parent = |pid: &u32| Some(births.get(pid)?.parent);
        // Pids that were given out again during the listing could form a loop.
        std::iter::successors(parent(&pid), parent).take(births.len())
    };
    let tops = pids.iter().unique().filter(|&&pid| !ancestors(pid).any(|it| given.contains(&it)));
    let mut queue = Vec::from_iter(tops.map(|&pid| (pid, None::<usize>)));
    let mut found: Vec<Relative> = Vec::new();
    while let Some((pid, parent)) = queue.pop() {
        let Some(birth) = births.get(&pid) else { continue };
        let parent_pid = parent.map(|index| found[index].pid);
        let is_ours = !given.contains(&pid) && procfs::shares(pid, "exe");
        if is_ours || parent_pid.is_some_and(|it| has_same_memory(pid, it)) {
            continue;
        }
        // The kernel's words to a new program differ from one `exec` to the next.
        let started_alike = |parent| procfs::read(pid, "auxv") == procfs::read(parent, "auxv");
        let is_fork = birth.has_no_exec && parent_pid.is_some_and(started_alike);
        queue.extend(children.get(&pid).into_iter().flatten().map(|&it| (it, Some(found.len()))));
        found.push(Relative { pid, parent, is_fork, age: birth.age });
    }
    Some(found)
}

/// As a child of `vfork` has.
fn has_same_memory(pid: u32, other: u32) -> bool {
    const KCMP_VM: u32 = 1;
    // SAFETY: the call takes no pointers.
    unsafe { libc::syscall(libc::SYS_kcmp, pid, other, KCMP_VM, 0, 0) == 0 }
}
