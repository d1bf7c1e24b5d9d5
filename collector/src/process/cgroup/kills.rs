//! Tells a kill for memory from any other SIGKILL.
//!
//! A cgroup counts its kills, but does not name them. The kernel counts a kill and sends its signal
//! under one lock, which a reader of the victim's `status` takes too. So a process that has no
//! SIGKILL pending after the count has risen was not the victim, however it ends later. The others
//! are suspects. The kernel's log decides among them where it can be read. Otherwise each kill goes
//! to the largest suspect that is left, as the kernel chooses by size.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use heaptrace_shared::clock::monotonic_nanos;
use nix::libc::SIGKILL;
use serde::{Deserialize, Serialize};

use super::kernel_log;
use super::locate::Cgroup;
use crate::process::procfs::Status;
use crate::trace::{CgroupUse, Ending, OomKill, Time};

const KILLED: Option<Ending> = Some(Ending::Signalled(SIGKILL));
/// How a shell ends whose command has been killed.
const PASSED_ON: Option<Ending> = Some(Ending::Exited(128 + SIGKILL));
const UNKNOWN: Option<Ending> = Some(Ending::Unknown);

/// The traced processes, by pid. One that has ended stays until a look has been given its ending.
pub type Members = BTreeMap<u32, Member>;

#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub struct Member {
    pub resident: u64,
    pub ending: Option<Ending>,
}

#[derive(Default)]
pub struct KillWatch {
    /// That of the largest member.
    pub cgroup: Option<Cgroup>,
    /// The member whose cgroup was last searched for.
    followed: u32,
    /// The last reading with a limit, unless the limit has gone since.
    pub usage: Option<CgroupUse>,
    /// The cgroup's count of kills at the last look.
    pub counted: Option<u64>,
    /// Its count of refusals when it was found.
    refusals: u64,
    /// The kills whose victims are yet to be chosen, and how many of those may be our own processes.
    unclaimed: u64,
    perhaps_ours: u64,
    suspects: Members,
    /// The largest member, if it ended unseen at a kill that may have been of our own process.
    doubtful: Option<u32>,
    /// The members that have been suspects already.
    judged: BTreeSet<u32>,
}

impl KillWatch {
    /// Finds the cgroup of the largest member, which may have moved.
    pub fn follow(&mut self, members: &Members) {
        let running = members.iter().filter(|(_, member)| member.ending.is_none());
        let Some((&pid, _)) = running.max_by_key(|(_, member)| member.resident) else { return };
        let is_new = std::mem::replace(&mut self.followed, pid) != pid;
        if self.cgroup.as_ref().map_or(is_new, |cgroup| cgroup.has_lost(pid))
            && let Some(cgroup) = Cgroup::of(pid)
        {
            (self.counted, self.refusals) = (cgroup.kill_count(), cgroup.refusal_count());
            self.cgroup = Some(cgroup);
        }
    }

    /// Reads the cgroup's use. `None` if there is no limit and was none, or if its members have ended.
    pub fn measure(&mut self, members: &Members, time: Time) -> Option<CgroupUse> {
        let usage = self.cgroup.as_ref()?.usage(time);
        // Asked afterwards, as a process that ends takes its memory along, and perhaps its cgroup.
        members.keys().rev().any(|&pid| !has_kill_pending(pid).unwrap_or(true)).then_some(())?;
        let earlier = std::mem::replace(&mut self.usage, usage);
        usage.or(earlier.map(|_| CgroupUse { time, ..CgroupUse::default() }))
    }

    /// Sets the kill of the collector aside, whose last count is `counted`. False if there was none.
    pub fn claim_collector(&mut self) -> bool {
        let count = self.cgroup.as_ref().and_then(Cgroup::kill_count);
        let Some(counted) = self.counted.filter(|&it| count > Some(it)) else { return false };
        // The spare tracer is the kernel's next choice.
        (self.counted, self.perhaps_ours) = (Some(counted + 1), 1);
        true
    }

    /// The kills that have become known. `members` must be older than the call.
    pub fn look(&mut self, members: &Members, time: Time, is_last: bool) -> Vec<OomKill> {
        let count = self.cgroup.as_ref().and_then(Cgroup::kill_count);
        let rise = count.zip(self.counted).map_or(0, |(new, old)| new.saturating_sub(old));
        (self.counted, self.unclaimed) = (count.or(self.counted), self.unclaimed + rise);
        self.judged.retain(|pid| members.contains_key(pid));
        for (&pid, &member) in members.iter().filter(|(pid, _)| !self.judged.contains(*pid)) {
            let ending = match member.ending {
                // Without a count, as when the cgroup has been removed, only the log can tell.
                Some(_) if rise > 0 || (count.is_none() && member.ending == KILLED) => {
                    member.ending
                }
                Some(_) if self.suspects.contains_key(&pid) => member.ending,
                None if rise > 0 => match has_kill_pending(pid) {
                    Some(true) => KILLED,
                    Some(false) => continue,
                    None => None,
                },
                _ => continue,
            };
            let suspect = self.suspects.entry(pid).or_insert(member);
            suspect.ending = suspect.ending.filter(|&it| Some(it) == KILLED).or(ending);
        }
        self.suspects.retain(|pid, it| it.ending.is_some() || members.contains_key(pid));
        if !is_last && self.suspects.values().any(|it| it.ending.is_none()) {
            return Vec::new();
        }
        let mut victims = self.judge(members);
        victims
            .extend(self.doubtful.take_if(|_| members.values().any(|it| it.ending == PASSED_ON)));
        let limit = (!victims.is_empty()).then(|| self.reached_limit(time)).flatten();
        victims.into_iter().map(|pid| OomKill { time, pid, limit }).collect()
    }

    fn judge(&mut self, members: &Members) -> Vec<u32> {
        let kills = std::mem::take(&mut self.unclaimed);
        let sure_kills = kills.saturating_sub(std::mem::take(&mut self.perhaps_ours));
        let mut suspects = Vec::from_iter(std::mem::take(&mut self.suspects));
        self.judged.extend(suspects.iter().map(|(pid, _)| pid));
        suspects.retain(|(_, it)| it.ending == KILLED || it.ending == UNKNOWN);
        if suspects.is_empty() {
            return Vec::new();
        }
        let logged = kernel_log::kills();
        if logged.is_empty() {
            // A parent that reaps at once hides how its child has ended. That takes a plain case.
            let largest = members.values().map(|it| it.resident).max().unwrap_or(0);
            if kills > 0 && sure_kills == 0 && suspects.iter().all(|it| it.1.ending == UNKNOWN) {
                self.doubtful = suspects.iter().find(|it| it.1.resident >= largest).map(|it| it.0);
            }
            suspects.retain(|(_, it)| {
                it.ending == KILLED || (sure_kills > 0 && it.resident >= largest)
            });
            suspects.sort_by_key(|(_, it)| Reverse(it.resident));
            suspects.truncate(kills as usize);
        } else {
            // Without a count, an old line could be of another process. The log's clock drifts.
            let now = Duration::from_nanos(monotonic_nanos());
            let oldest = now.saturating_sub(Duration::from_secs(60) + now / 1000);
            let recent = || logged.iter().filter(|it| kills > 0 || it.since_boot >= oldest);
            suspects.retain(|&(pid, _)| recent().any(|it| it.pid == pid));
        }
        suspects.into_iter().map(|(pid, _)| pid).collect()
    }

    /// `None` if the kernel has killed although the cgroup had room.
    fn reached_limit(&self, time: Time) -> Option<u64> {
        let cgroup = self.cgroup.as_ref()?;
        let was_near = self.usage.is_some_and(|it| it.is_near_limit());
        // The limit may just have been lowered.
        let usage = cgroup.usage(time).or(self.usage)?;
        usage.limit.filter(|_| was_near || cgroup.refusal_count() > self.refusals)
    }
}

/// The signal stays pending until the process is reaped. `None` after that.
fn has_kill_pending(pid: u32) -> Option<bool> {
    let status = Status::of(pid).filter(|it| it.number("Threads") > 0)?;
    Some(u64::from_str_radix(status.field("ShdPnd"), 16).ok()? >> (SIGKILL - 1) & 1 == 1)
}
