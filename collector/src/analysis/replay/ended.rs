//! The one rule for what a process that has ended adds to the live figures.
//!
//! 1. At any time, a process counts unless it has [`ended_before`]. Curves, peaks, snapshots and
//!    the choice of heap graphs all follow this.
//! 2. The moment `end` is no single time but the end of each process, so all count with what they
//!    left. JSON, exports and `leaks` give that sum.
//! 3. A server that forks for each request then has more live than it ever had. So a screen narrows
//!    `end` to the [`last_processes`], and says what it has left out.
//!
//! `running/totals.rs` keeps no record of ended processes, so it can't apply 3. Its last profile
//! counts those that ended in the recording's last second.

use std::cmp::Reverse;

use crate::trace::{Ending, GraphReason, ProcessId, Span, Table, Time, Trace};

/// The processes that a screen leaves out, as far as they left any chosen blocks.
#[derive(Clone, Copy, Debug, Default)]
pub struct EndedEarlier {
    pub processes: u64,
    /// The most bytes that one of them left.
    pub largest: u64,
}

/// When the process ended, if that was before `time`.
pub fn end_before(trace: &Trace, process: ProcessId, time: Time) -> Option<Time> {
    trace.process_ends[process].as_ref().map(|end| end.time).filter(|&end| end < time)
}

pub fn ended_before(trace: &Trace, process: ProcessId, time: Time) -> bool {
    end_before(trace, process, time).is_some()
}

/// Whether its heap went with an `exec`, while its pid went on.
pub fn is_replaced(trace: &Trace, process: ProcessId) -> bool {
    trace.process_ends[process].as_ref().is_some_and(|end| end.ending == Ending::Exec)
}

pub fn life(trace: &Trace, process: ProcessId) -> Span {
    let end = trace.process_ends[process].as_ref().map_or(trace.last_time(), |end| end.time);
    Span { start: trace.processes[process].start.min(end), end }
}

/// Each process's life without the time for which its last graph kept it from ending. In a short
/// run, that time would make a clean-up at the exit look like one in mid-run.
pub fn working_lives(trace: &Trace) -> Table<ProcessId, Span> {
    let mut lives: Table<_, _> = trace.processes.entries().map(|it| life(trace, it.0)).collect();
    for info in trace.graphs.iter().map(|it| &it.info).filter(|it| it.reason == GraphReason::End) {
        let life: &mut Span = &mut lives[info.process];
        if trace.process_ends[info.process].is_some() {
            life.end = Time(life.end.0.saturating_sub(info.pause_nanos)).max(life.start);
        }
    }
    lives
}

/// Marks the last of the `chosen` processes: from the last to end backwards, for as long as they
/// all ran at once and what they left fits into `peak`.
pub fn last_processes(
    trace: &Trace,
    chosen: &Table<ProcessId, bool>,
    peak: u64,
) -> Table<ProcessId, bool> {
    let mut left: Table<ProcessId, u64> = chosen.iter().map(|_| 0).collect();
    for (id, origin) in trace.origins.entries().filter(|it| chosen[it.1.process]) {
        left[origin.process] =
            left[origin.process].saturating_add(trace.buckets.totals(id).live.bytes);
    }
    let ids = chosen.entries().filter(|it| *it.1).map(|it| it.0);
    let mut order: Vec<_> = ids.map(|id| (life(trace, id), id)).collect();
    order.sort_by_key(|(life, id)| Reverse((life.end, *id)));

    let mut is_last: Table<ProcessId, bool> = chosen.iter().map(|_| false).collect();
    let (mut last_start, mut sum) = (Time(0), 0u64);
    for (life, id) in order.into_iter().filter(|it| !is_replaced(trace, it.1)) {
        sum = sum.saturating_add(left[id]);
        if life.end < last_start || sum > peak {
            break;
        }
        (last_start, is_last[id]) = (last_start.max(life.start), true);
    }
    is_last
}

/// When the first process ended, in nanoseconds, if others such as a daemon ran on for a while.
pub fn outlived_at(trace: &Trace) -> Option<u64> {
    const A_WHILE: u64 = 100_000_000;
    trace.end.as_ref().filter(|end| end.ending != Ending::StillRunning)?;
    let mut ends = trace.process_ends.iter().flatten();
    let own = ends.find(|end| {
        end.ending != Ending::Exec && trace.processes[end.process].pid == trace.start.pid
    })?;
    (trace.ending_time().0.saturating_sub(own.time.0) >= A_WHILE).then_some(own.time.0)
}
