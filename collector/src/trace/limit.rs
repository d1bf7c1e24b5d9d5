//! The records of a memory limit. Their layout is the file format, as in `records`.

use serde::{Deserialize, Serialize};

use super::{Ending, Time};

/// The name of the snapshot that is taken as the use nears the limit.
pub const NEAR_LIMIT: &str = "near-limit";
/// The use is near the limit once less than this share of it is left.
const NEAR_PERCENT: u64 = 15;

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub enum LimitEvent {
    Use(CgroupUse),
    Kill(OomKill),
    CollectorEnd(CollectorEnd),
    /// How the first process has ended, after the collector.
    LateEnd(Time, Ending),
}

/// What is charged to the program's cgroup, in bytes. The five parts do not overlap.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct CgroupUse {
    pub time: Time,
    /// The lowest limit of the cgroup and its ancestors. The parts are of the cgroup that has it.
    /// `None` once there is none any more.
    pub limit: Option<u64>,
    /// How much more fits under all limits, if the kernel drops its caches.
    pub room: u64,
    pub anonymous: u64,
    pub cache: u64,
    pub shared: u64,
    pub kernel: u64,
    /// heaptrace's: the rings, and the collector if it is in the cgroup.
    pub own: u64,
    /// `memory.oom.group`: a kill for memory takes all processes of the cgroup.
    pub kills_all: bool,
}

impl CgroupUse {
    pub fn parts(&self) -> [u64; 5] {
        [self.anonymous, self.cache, self.shared, self.kernel, self.own]
    }

    pub fn used(&self) -> u64 {
        self.parts().into_iter().fold(0, u64::saturating_add)
    }

    /// The room that there would be without heaptrace.
    pub fn program_room(&self) -> u64 {
        self.room.saturating_add(self.own)
    }

    pub fn is_near_limit(&self) -> bool {
        self.limit.is_some_and(|limit| self.room < limit / 100 * NEAR_PERCENT)
    }
}

/// The kernel has killed a traced process for lack of memory.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct OomKill {
    pub time: Time,
    pub pid: u32,
    /// The limit that was reached. `None` if it was the machine, or a cgroup that we can't see.
    pub limit: Option<u64>,
}

/// The recording has ended early, for lack of memory.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct CollectorEnd {
    pub time: Time,
    /// By the kernel. Otherwise it has finished the trace, to give its memory back.
    pub was_killed: bool,
}

/// The events of a loaded trace.
#[derive(Debug, Default)]
pub struct LimitHistory {
    /// In the order of their times.
    pub uses: Vec<CgroupUse>,
    pub kills: Vec<OomKill>,
    pub collector_end: Option<CollectorEnd>,
    pub late_end: Option<(Time, Ending)>,
}

impl LimitHistory {
    pub(super) fn add(&mut self, event: LimitEvent) {
        match event {
            LimitEvent::Use(usage) if self.uses.last().is_some_and(|it| it.time > usage.time) => {}
            LimitEvent::Use(usage) => self.uses.push(usage),
            LimitEvent::Kill(kill) => self.kills.push(kill),
            LimitEvent::CollectorEnd(end) => _ = self.collector_end.get_or_insert(end),
            LimitEvent::LateEnd(time, ending) => self.late_end = Some((time, ending)),
        }
    }
}
