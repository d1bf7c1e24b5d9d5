//! The answer to a query: the figures of each origin that passes its filter.

use std::borrow::Cow;
use std::sync::Arc;

use anyhow::{Result, bail, ensure};

use super::variances;
use crate::analysis::replay::{
    BirthRange, EndedEarlier, at_least_zero, bucket_start, ended_before, is_replaced,
    last_processes, mean_size, peaks, sums,
};
use crate::analysis::{Figures, Moment, Profile, Query, SiteId};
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
    /// The bytes of all blocks at that peak, chosen or not.
    pub(crate) scope_peak: u64,
    pub(crate) matches_nothing: bool,
    /// The chosen processes whose blocks are in the live figures.
    pub(crate) counted: Table<ProcessId, bool>,
    /// Whether each process, and each origin, passes the filters that do not concern time.
    pub has_process: Table<ProcessId, bool>,
    pub has_origin: Table<OriginId, bool>,
    /// Those same origins. One process among many has few of them.
    pub(crate) chosen_origins: Arc<[OriginId]>,
    pub(crate) range: Arc<BirthRange>,
    /// How many buckets lie before the chosen moment, or hold it.
    pub buckets_so_far: usize,
    pub(crate) buckets_to_peak: usize,
    figures: Table<OriginId, Figures>,
}

impl Profile<'_> {
    /// The whole trace, at its end.
    pub fn everything(&self) -> Selection<'_> {
        self.select(&Query::default()).expect("the default query names nothing")
    }

    /// Fails if the query names a process, thread or moment that the trace does not have.
    pub fn select(&self, query: &Query) -> Result<Selection<'_>> {
        let (trace, filter) = (self.trace, &query.filter);
        let processes = filter.processes(trace)?;
        let (kept, matches_nothing) = filter.origins(self, &processes)?;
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
            count if count == buckets => peaks::at_peak(trace, &range, at, &sums),
            count => peaks::at_peak(trace, &range, at, &sums::after(trace, &range, |_| count)),
        });
        let at_peak = |id| at_peak.as_ref().map_or(Amount::ZERO, |shares| shares[id]);
        let is_end = is_end(trace, &query.at);
        let counted: Table<ProcessId, bool> = (processes.entries())
            .map(|(id, &chosen)| chosen && (is_end || !ended_before(trace, id, time)))
            .collect();
        let live = |id: OriginId| match query.at {
            Moment::Peak => at_peak(id),
            _ if counted[trace.origins[id].process] => sums[id].live,
            _ => Amount::ZERO,
        };
        let mut figures: Table<OriginId, Figures> = vec![Figures::default(); kept.len()].into();
        let chosen_origins: Arc<[OriginId]> =
            kept.entries().filter(|it| *it.1).map(|it| it.0).collect();
        for &id in chosen_origins.iter() {
            let sums::OriginSums { born: allocated, brief, .. } = sums[id];
            let [live, peak] = [live(id), at_peak(id)].map(at_least_zero);
            figures[id] = Figures { allocated, live, peak, brief, ..Figures::default() };
        }
        let mut selection = Selection {
            profile: self,
            trace,
            query: query.clone(),
            time,
            peak_time: peak.map(|at| at.peak.time),
            total: Figures::default(),
            ended_earlier: None,
            scope_peak: peak.map_or(0, |at| at.peak.live.bytes),
            matches_nothing,
            counted,
            has_process: processes,
            has_origin: kept,
            chosen_origins,
            range: range.into(),
            buckets_so_far: buckets,
            buckets_to_peak: peak.map_or(0, |at| at.bucket + 1),
            figures,
        };
        selection.add_up();
        Ok(selection)
    }
}

impl Selection<'_> {
    fn add_up(&mut self) {
        variances::add(self.trace, &mut self.figures);
        self.total = self.chosen_origins.iter().map(|&id| &self.figures[id]).sum();
    }

    /// At the end of a trace, keeps only the blocks of its [`last_processes`] as live.
    pub fn of_last_processes(&self) -> Cow<'_, Self> {
        let trace = self.trace;
        if !is_end(trace, &self.query.at) || trace.processes.len() < 2 {
            return Cow::Borrowed(self);
        }
        let counted = last_processes(trace, &self.has_process, self.scope_peak);
        if *counted == *self.counted {
            return Cow::Borrowed(self);
        }
        let mut earlier = EndedEarlier::default();
        for (id, figures) in self.sum_by(|id| Some(trace.origins[id].process)) {
            if !counted[id] && !is_replaced(trace, id) && figures.live.bytes > 0 {
                let merged = trace.processes[id].merged.max(1);
                earlier.processes = earlier.processes.saturating_add(merged);
                earlier.largest = earlier.largest.max(figures.live.bytes / merged);
            }
        }
        let ended_earlier = Some(earlier).filter(|it| it.processes > 0);
        let mut last = Self { counted, ended_earlier, ..self.clone() };
        for (id, _) in trace.origins.entries().filter(|it| !last.counted[it.1.process]) {
            last.figures[id].live = Amount::ZERO;
        }
        last.add_up();
        Cow::Owned(last)
    }

    /// Replaces each origin's share of the peak.
    /// Only the bytes are known, so the blocks are taken to be of their origin's mean size.
    pub(crate) fn set_peak_shares(&mut self, shares: &Table<OriginId, u64>) {
        for (id, &bytes) in shares.entries() {
            let count = bytes / mean_size(self.trace.buckets.totals(id).born).max(1);
            self.figures[id].peak = Amount { count, bytes };
        }
        self.add_up();
    }

    /// The amounts that suppressions have taken out. `None` if the query has no suppressions.
    pub fn suppressed(&self) -> Option<Figures> {
        let mut query = self.query.clone();
        query.filter.suppress.take()?;
        let (all, kept) = (self.profile.select(&query).ok()?.total, self.total);
        let (allocated, live) = (all.allocated - kept.allocated, all.live - kept.live);
        Some(Figures { allocated, live, peak: all.peak - kept.peak, ..Figures::default() })
    }

    /// Passes on an answer, unless the trace's file could not be read again while it was made.
    pub fn checked<T>(&self, answer: T) -> Result<T> {
        self.trace.check_reads().map(|()| answer)
    }

    /// `Some` if every figure is an estimate.
    pub fn sample_bytes(&self) -> Option<u64> {
        self.trace.start.sample_bytes
    }

    /// The range of birth times that count, rounded to buckets.
    pub fn born(&self) -> Span {
        self.range.span
    }

    /// The origins that have anything to show.
    pub fn origins(&self) -> impl Iterator<Item = (OriginId, &Figures)> {
        self.chosen_origins
            .iter()
            .map(|&id| (id, &self.figures[id]))
            .filter(|(_, figures)| !figures.is_empty())
    }

    /// The figures of each stack, summed over processes and threads, in the order of their ids.
    pub fn stacks(&self) -> Vec<(StackId, Figures)> {
        self.sum_by(|origin| Some(self.trace.origins[origin].stack))
    }

    /// The figures of each site, in the order of their ids.
    pub fn site_sums(&self) -> Vec<(SiteId, Figures)> {
        self.sum_by(|origin| Some(self.profile.site_of(origin)))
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
fn is_end(trace: &Trace, moment: &Moment) -> bool {
    match *moment {
        Moment::Time(time) => time >= trace.ending_time(),
        _ => *moment == Moment::End,
    }
}

/// The start of the bucket that holds a moment, so that before and after it add up to the whole.
fn birth_edge(trace: &Trace, peak: Option<&PeakAt>, moment: &Moment) -> Result<Time> {
    Ok(match (moment, locate(trace, peak, moment)?.0) {
        (Moment::End, _) => trace.last_time(),
        // A snapshot closes its bucket.
        (Moment::Snapshot(_), time) => time,
        (Moment::Peak | Moment::Time(_), time) => bucket_start(trace, time),
    })
}
