//! The end of a process tree, as one moment.
//!
//! At the moment `end`, each process counts with what it left. A server that forks for each request
//! would then have more live than it ever had. So a screen counts only the last processes: from the
//! last to end backwards, for as long as they all ran at once and what they left fits into the peak.

use std::borrow::Cow;
use std::cmp::Reverse;

use super::Selection;
use super::history::life;
use super::selection::is_end;
use crate::trace::{Ending, ProcessId, Table, Time};

/// The processes that are left out of the live figures, as far as they left any chosen blocks.
#[derive(Clone, Copy, Debug)]
pub struct EndedEarlier {
    pub processes: u64,
    /// The most bytes that one of them left.
    pub largest: u64,
}

impl Selection<'_> {
    pub fn into_last_processes(self) -> Self {
        match self.of_last_processes() {
            Cow::Owned(last) => last,
            Cow::Borrowed(_) => self,
        }
    }

    pub fn of_last_processes(&self) -> Cow<'_, Self> {
        let trace = self.trace;
        if !is_end(trace, &self.query.at) || trace.processes.len() < 2 {
            return Cow::Borrowed(self);
        }
        let mut left: Table<ProcessId, [u64; 2]> = trace.processes.iter().map(|_| [0; 2]).collect();
        for (id, origin) in trace.origins.entries() {
            let all = &mut left[origin.process][0];
            *all = all.saturating_add(trace.buckets.totals(id).live.bytes);
        }
        for (id, figures) in self.origins() {
            let chosen = &mut left[trace.origins[id].process][1];
            *chosen = chosen.saturating_add(figures.live.bytes);
        }
        let chosen = trace.processes.entries().filter(|it| self.has_process(it.0));
        let mut order: Vec<_> = chosen.map(|(id, _)| (life(trace, id), id)).collect();
        order.sort_by_key(|(life, id)| Reverse((life.end, *id)));

        let mut is_earlier: Table<ProcessId, bool> =
            trace.processes.iter().map(|_| false).collect();
        let (mut last_start, mut sum, mut is_over) = (Time(0), 0u64, false);
        let mut earlier = EndedEarlier { processes: 0, largest: 0 };
        for (life, id) in order {
            let ([all, chosen], merged) = (left[id], trace.processes[id].merged);
            let ending = trace.process_ends[id].as_ref().map(|end| end.ending);
            // Its heap went with the `exec`, and the process went on.
            let is_replaced = ending == Some(Ending::Exec);
            if !is_replaced {
                sum = sum.saturating_add(all);
                is_over |= life.end < last_start || sum > self.scope_peak;
                last_start = last_start.max(life.start);
            }
            is_earlier[id] = is_over || is_replaced;
            if is_earlier[id] && !is_replaced && chosen > 0 {
                earlier.processes = earlier.processes.saturating_add(merged.max(1));
                earlier.largest = earlier.largest.max(chosen / merged.max(1));
            }
        }
        if !is_earlier.contains(&true) {
            return Cow::Borrowed(self);
        }
        let mut last = self.clone();
        last.drop_live_of(is_earlier);
        last.ended_earlier = Some(earlier).filter(|it| it.processes > 0);
        Cow::Owned(last)
    }
}
