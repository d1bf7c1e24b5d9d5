//! The memory limit: what counts against it, how long the room will last, and the kills at it.

use super::columns::Columns;
use crate::analysis::{Moment, Selection};
use crate::trace::{CgroupUse, Ending, OomKill, Time};

/// Growth is judged over the last half of the recording, within these limits.
const SHORTEST_WINDOW: Time = Time::from_millis(900);
const LONGEST_WINDOW: Time = Time::from_millis(6 * 3_600_000);
/// Less growth than this in the window is the kernel's rounding.
const LEAST_GROWTH: u64 = 1 << 20;

pub struct LimitFigures {
    pub limit: u64,
    /// At the chosen moment. At the end of a program, whose memory went with it, it is the fullest.
    pub usage: CgroupUse,
    /// `None` if the use does not grow, or the program has ended.
    pub outlook: Option<Outlook>,
}

#[derive(Clone, Copy)]
pub struct Outlook {
    pub bytes_per_second: f64,
    /// Until the limit is reached, once the caches and heaptrace have given way.
    pub time_left: Time,
}

impl Selection<'_> {
    /// `None` if there was no limit at the chosen moment.
    pub fn memory_limit(&self) -> Option<LimitFigures> {
        let (trace, is_end) = (self.trace, self.query.at == Moment::End);
        let is_over = is_end && !trace.recording && trace.ending() != Some(Ending::StillRunning);
        let all = &trace.limit.uses[..];
        let count = match trace.limit.kills.last() {
            Some(kill) if is_over => all.partition_point(|it| it.time < kill.time),
            _ if is_end => all.len(),
            _ => all.partition_point(|it| it.time <= self.time),
        };
        let uses = all.get(..count.max(1))?;
        let latest = *uses.last()?;
        let limit = latest.limit?;
        let uses = uses.rsplit(|it| it.limit != latest.limit).next()?;
        if is_over {
            let usage = *uses.iter().min_by_key(|it| it.program_room())?;
            return Some(LimitFigures { limit, usage, outlook: None });
        }
        Some(LimitFigures { limit, usage: latest, outlook: outlook(uses, self.time) })
    }

    /// The limit that a process was killed at, or else that of the chosen moment.
    pub fn memory_limit_bytes(&self) -> Option<u64> {
        let at_kill = self.oom_kills().find_map(|kill| kill.limit);
        at_kill.filter(|_| self.query.at == Moment::End).or(self.memory_limit().map(|it| it.limit))
    }

    /// Whether the limit is likely to matter to whoever looks at this heap.
    pub fn is_limit_notable(&self, figures: &LimitFigures) -> bool {
        let LimitFigures { limit, usage, outlook } = figures;
        outlook.is_some() || usage.room < limit / 2 || self.total.peak.bytes > limit / 10
    }

    /// The cgroup's highest use in each column. `None` where there was no limit.
    pub fn limit_curve(&self, columns: &Columns) -> Vec<Option<CgroupUse>> {
        let uses = &self.trace.limit.uses[..];
        let highest = |edges: &[Time]| {
            let [first, end] = [0, 1].map(|at| uses.partition_point(|it| it.time <= edges[at]));
            let highest = uses[first..end].iter().max_by_key(|it| it.used());
            highest.or(reading_at(uses, edges[1])).copied().filter(|it| it.limit.is_some())
        };
        columns.edges.windows(2).map(highest).collect()
    }

    /// Of the chosen pids, whatever the moment.
    pub fn oom_kills(&self) -> impl Iterator<Item = &OomKill> {
        self.trace.limit.kills.iter().filter(|kill| self.query.filter.has_pid(kill.pid))
    }

    /// `None` if the recording was cut short, and nobody has seen how the program ended.
    pub fn oom_killed(&self) -> Option<bool> {
        let (trace, history) = (self.trace, &self.trace.limit);
        let is_cut = match history.collector_end {
            Some(_) => {
                trace.ending().is_none_or(|it| matches!(it, Ending::StillRunning | Ending::Unknown))
            }
            None => trace.end.is_none(),
        };
        let has_kill = self.oom_kills().next().is_some();
        (has_kill || !is_cut || trace.recording).then_some(has_kill)
    }
}

/// The last reading up to that time, or else the first.
fn reading_at(uses: &[CgroupUse], time: Time) -> Option<&CgroupUse> {
    uses.get(uses.partition_point(|it| it.time <= time).saturating_sub(1))
}

/// The use grows if the most room in each third of the window is clearly less than in the one
/// before. So neither a single step nor a sawtooth counts. All `uses` have one limit.
fn outlook(uses: &[CgroupUse], now: Time) -> Option<Outlook> {
    let (first, last) = (uses.first()?, uses.last()?);
    let age = now.max(last.time).0.saturating_sub(first.time.0);
    let window = (age / 2).clamp(SHORTEST_WINDOW.0, LONGEST_WINDOW.0);
    let (start, third) = (first.time.0 + age.checked_sub(window)?, window / 3);
    let most_room = |index: u64| {
        let (from, to) = (Time(start + index * third), Time(start + (index + 1) * third));
        let within = uses.iter().filter(|it| (from..to).contains(&it.time));
        within.chain(reading_at(uses, from)).map(CgroupUse::program_room).max().unwrap_or(0)
    };
    let [early, middle, late] = [0, 1, 2].map(most_room);
    let (growth, room) = (early.checked_sub(late)?, last.program_room());
    let least_step = early.checked_sub(middle)?.min(middle.checked_sub(late)?);
    let bytes_per_second = growth as f64 * 1e9 / (2 * third) as f64;
    let time_left = Time((room as f64 / bytes_per_second * 1e9) as u64);
    (growth >= LEAST_GROWTH && least_step >= growth / 8)
        .then_some(Outlook { bytes_per_second, time_left })
}
