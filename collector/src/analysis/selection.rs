//! The answer to a query: the figures of each origin that passes its filter.

use std::sync::Arc;

use anyhow::{Result, bail, ensure};

use super::births::BirthRange;
use super::last_processes::EndedEarlier;
use super::{Figures, Moment, Profile, Query, SiteId, live, sums, variances};
use crate::trace::{
    Amount, OriginId, PeakAt, ProcessId, Snapshot, Span, StackId, Table, Time, Trace,
};

#[derive(Clone)]
pub struct Selection<'p> {
    pub profile: &'p Profile<'p>,
    pub trace: &'p Trace,
    pub query: Query,
    /// When the chosen moment is.
    pub time: Time,
    /// When the peak is: that of the one chosen pid, or else the overall one.
    pub peak_time: Option<Time>,
    pub total: Figures,
    /// Set by [`Self::of_last_processes`].
    pub ended_earlier: Option<EndedEarlier>,
    /// The bytes at the peak, whatever the filters within a process.
    pub(super) scope_peak: u64,
    pub(super) matches_nothing: bool,
    /// The processes whose blocks are in no live figure, if there are any.
    is_earlier: Table<ProcessId, bool>,
    pub(super) processes: Table<ProcessId, bool>,
    pub(super) kept: Table<OriginId, bool>,
    pub(super) range: Arc<BirthRange>,
    /// How many buckets lie before the chosen moment, or hold it.
    pub(super) buckets: usize,
    figures: Table<OriginId, Figures>,
}

impl<'p> Selection<'p> {
    pub(super) fn new(profile: &'p Profile<'p>, query: &Query) -> Result<Self> {
        let (trace, filter) = (profile.trace, &query.filter);
        let processes = filter.processes(trace)?;
        let (kept, matches_nothing) = filter.origins(profile, &processes)?;
        let peak = match filter.pids[..] {
            // The images of one pid follow each other, so its peak is the highest of theirs.
            [_] => (processes.entries())
                .filter_map(|(id, &chosen)| trace.buckets.peak(Some(id)).filter(|_| chosen))
                .max_by_key(|at| at.peak.live.bytes),
            _ => trace.buckets.peak(None),
        };
        let edge = |moment: &Option<Moment>, open: Time| {
            moment.as_ref().map_or(Ok(open), |moment| birth_edge(trace, peak, moment))
        };
        let born = Span {
            start: edge(&filter.born_after, BirthRange::ALL.start)?,
            end: edge(&filter.born_before, BirthRange::ALL.end)?,
        };
        ensure!(born.start <= born.end, "--born-after is later than --born-before");
        let range = BirthRange::new(trace, born);

        let (time, buckets) = locate(trace, peak, &query.at)?;
        let sums = sums::after(trace, &range, |_| buckets);
        let at_peak = peak.map(|at| match at.bucket + 1 {
            count if count == buckets => live::at_peak(trace, &range, at, &sums),
            count => live::at_peak(trace, &range, at, &sums::after(trace, &range, |_| count)),
        });
        let at_peak = |id| at_peak.as_ref().map_or(Amount::ZERO, |shares| shares[id]);
        // The end counts each process with what it left.
        let counts_ended = is_end(trace, &query.at);
        let live = |id: OriginId| match query.at {
            Moment::Peak => at_peak(id),
            _ if counts_ended || !live::ended_before(trace, trace.origins[id].process, time) => {
                sums[id].live
            }
            _ => Amount::ZERO,
        };
        let figures = (kept.entries())
            .map(|(id, &kept)| match kept {
                true => Figures {
                    allocated: sums[id].born,
                    live: live::at_least_zero(live(id)),
                    peak: live::at_least_zero(at_peak(id)),
                    brief: sums[id].brief,
                    ..Figures::default()
                },
                false => Figures::default(),
            })
            .collect();
        let mut selection = Self {
            profile,
            trace,
            query: query.clone(),
            time,
            peak_time: peak.map(|at| at.peak.time),
            total: Figures::default(),
            ended_earlier: None,
            scope_peak: peak.map_or(0, |at| at.peak.live.bytes),
            matches_nothing,
            is_earlier: Table::default(),
            processes,
            kept,
            range: range.into(),
            buckets,
            figures,
        };
        selection.add_up();
        Ok(selection)
    }

    fn add_up(&mut self) {
        variances::add(self.trace, &mut self.figures);
        self.total = self.figures.iter().sum();
    }

    pub(super) fn drop_live_of(&mut self, processes: Table<ProcessId, bool>) {
        for (id, _) in self.trace.origins.entries().filter(|it| processes[it.1.process]) {
            self.figures[id].live = Amount::ZERO;
        }
        self.is_earlier = processes;
        self.add_up();
    }

    /// Whether [`Self::of_last_processes`] has left the process out.
    pub fn has_ended_earlier(&self, process: ProcessId) -> bool {
        self.is_earlier.has(process) && self.is_earlier[process]
    }

    /// Only the bytes are known, so the blocks are taken to be of their origin's mean size.
    pub(super) fn set_peak_shares(&mut self, shares: &Table<OriginId, u64>) {
        for (id, &bytes) in shares.entries() {
            let born = self.trace.buckets.totals(id).born;
            let count = bytes / (born.bytes / born.count.max(1)).max(1);
            self.figures[id].peak = Amount { count, bytes };
        }
        self.add_up();
    }

    /// Passes on an answer, unless the trace's file could not be read again while it was made.
    pub fn checked<T>(&self, answer: T) -> Result<T> {
        self.trace.check_reads().map(|()| answer)
    }

    /// `Some` if every figure is an estimate.
    pub fn sample_bytes(&self) -> Option<u64> {
        self.trace.start.sample_bytes
    }

    pub fn has_process(&self, process: ProcessId) -> bool {
        self.processes[process]
    }

    /// Whether the origin passes the filters that do not concern time.
    pub fn has_origin(&self, origin: OriginId) -> bool {
        self.kept[origin]
    }

    /// How many buckets lie before the chosen moment, or hold it.
    pub fn buckets_so_far(&self) -> usize {
        self.buckets
    }

    /// What each origin allocated in the range of births, in the buckets that start before `time`.
    pub fn allocated_before(&self, time: Time) -> Table<OriginId, Amount> {
        let count = self.trace.buckets.partition_point(|bucket| bucket.span.start < time);
        sums::after(self.trace, &self.range, |_| count).iter().map(|sums| sums.born).collect()
    }

    /// The range of birth times that count, rounded to buckets.
    pub fn born(&self) -> Span {
        self.range.span
    }

    /// The origins that have anything to show.
    pub fn origins(&self) -> impl Iterator<Item = (OriginId, &Figures)> {
        self.figures.entries().filter(|(_, figures)| !figures.is_empty())
    }

    /// The figures of each stack, summed over processes and threads, in the order of their ids.
    pub fn stacks(&self) -> Vec<(StackId, Figures)> {
        self.sum_by(|origin| Some(self.trace.origins[origin].stack))
    }

    /// The figures of each site, in the order of their ids.
    pub fn site_sums(&self) -> Vec<(SiteId, Figures)> {
        let sites = self.profile.sites();
        self.sum_by(|origin| Some(sites.of_origin[origin]))
    }

    /// Sums the origins by a key, in the order of the keys. Those without one are left out.
    pub fn sum_by<K: Ord + Copy>(
        &self,
        mut key: impl FnMut(OriginId) -> Option<K>,
    ) -> Vec<(K, Figures)> {
        let mut keyed: Vec<_> = self.origins().filter_map(|(id, _)| Some((key(id)?, id))).collect();
        keyed.sort_unstable();
        (keyed.chunk_by(|a, b| a.0 == b.0))
            .map(|run| (run[0].0, run.iter().map(|&(_, id)| &self.figures[id]).sum()))
            .collect()
    }
}

/// A moment's time, and how many buckets lie before it or hold it.
fn locate(trace: &Trace, peak: Option<&PeakAt>, moment: &Moment) -> Result<(Time, usize)> {
    Ok(match moment {
        Moment::End => (trace.ending_time(), trace.buckets.len()),
        Moment::Peak => peak.map_or((Time(0), 0), |at| (at.peak.time, at.bucket + 1)),
        &Moment::Time(time) => {
            (time, trace.buckets.partition_point(|bucket| bucket.span.start <= time))
        }
        Moment::Snapshot(name) => {
            let Some(&Snapshot { time, .. }) = trace.snapshot(name) else {
                bail!(
                    "the trace has no snapshot named '{name}'; a moment is `end`, `peak`, a time \
                     such as 90s, or a snapshot's name"
                );
            };
            (time, trace.buckets.partition_point(|bucket| bucket.span.end <= time))
        }
    })
}

/// Whether a moment is the trace's end, by name or by a time that is no earlier.
pub(super) fn is_end(trace: &Trace, moment: &Moment) -> bool {
    match *moment {
        Moment::Time(time) => time >= trace.ending_time(),
        _ => *moment == Moment::End,
    }
}

/// The start of the bucket that holds a moment, so that before and after it add up to the whole.
fn birth_edge(trace: &Trace, peak: Option<&PeakAt>, moment: &Moment) -> Result<Time> {
    if *moment == Moment::End {
        return Ok(trace.last_time());
    }
    let (time, buckets) = locate(trace, peak, moment)?;
    let holder = trace.buckets[..buckets].last().filter(|bucket| time < bucket.span.end);
    Ok(holder.map_or(time, |bucket| bucket.span.start))
}
