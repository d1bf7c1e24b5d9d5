//! The answer to a query: the figures of each origin that passes its filter.

use anyhow::{Result, bail, ensure};

use super::births::BirthRange;
use super::live::{self, PeakAt, Peaks};
use super::{Figures, Moment, Profile, Query, SiteId, variances};
use crate::trace::{
    Bucket, OriginId, ProcessId, Snapshot, Span, StackId, Table, Time, Trace, lifetime_class,
};

pub struct Selection<'p> {
    pub profile: &'p Profile<'p>,
    pub trace: &'p Trace,
    pub query: Query,
    /// When the chosen moment is.
    pub time: Time,
    /// When the peak is: that of the one chosen pid, or else the overall one.
    pub peak_time: Option<Time>,
    pub total: Figures,
    pub(super) processes: Table<ProcessId, bool>,
    pub(super) kept: Table<OriginId, bool>,
    pub(super) range: BirthRange,
    /// How many buckets lie before the chosen moment, or hold it.
    pub(super) buckets: usize,
    figures: Table<OriginId, Figures>,
}

impl<'p> Selection<'p> {
    pub(super) fn new(profile: &'p Profile<'p>, query: &Query) -> Result<Self> {
        let (trace, filter) = (profile.trace, &query.filter);
        let processes = filter.processes(trace)?;
        let kept = filter.origins(profile, &processes)?;
        let peaks = Peaks::new(trace);
        let peak = match filter.pids[..] {
            // The images of one pid follow each other, so its peak is the highest of theirs.
            [_] => (peaks.by_process.entries())
                .filter_map(|(id, at)| at.filter(|_| processes[id]))
                .max_by_key(|at| at.peak.live.bytes),
            _ => peaks.overall,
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
        let at_peak = live::at_peaks(trace, &range, peak.as_slice());
        let live = match query.at {
            Moment::Peak => at_peak.clone(),
            Moment::End => live::after(trace, &range, |_| buckets),
            Moment::Time(_) if time >= trace.ending_time() => {
                live::after(trace, &range, |_| buckets)
            }
            Moment::Time(_) | Moment::Snapshot(_) => live::after(trace, &range, |id| {
                if live::ended_before(trace, id, time) { 0 } else { buckets }
            }),
        };
        let figures = (kept.entries())
            .map(|(id, &kept)| match kept {
                true => Figures {
                    live: live::at_least_zero(live[id]),
                    peak: live::at_least_zero(at_peak[id]),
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
            processes,
            kept,
            range,
            buckets,
            figures,
        };
        selection.add_births();
        variances::add(trace, &mut selection.figures);
        selection.total = selection.figures.iter().sum();
        Ok(selection)
    }

    fn add_births(&mut self) {
        let brief = lifetime_class(999_999);
        for (index, bucket) in self.trace.buckets.iter().enumerate() {
            if index >= self.buckets || !self.range.holds(bucket) {
                continue;
            }
            for births in bucket.births.iter().filter(|it| self.kept[it.origin]) {
                self.figures[births.origin].allocated += births.born;
            }
            for tally in bucket.lifetimes.iter().filter(|it| self.kept[it.origin]) {
                if usize::from(tally.class) <= brief {
                    let figures = &mut self.figures[tally.origin];
                    figures.brief = figures.brief.wrapping_add(tally.count);
                }
            }
        }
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

    /// The buckets that lie before the chosen moment, or hold it.
    pub fn buckets_so_far(&self) -> &'p [Bucket] {
        &self.trace.buckets[..self.buckets]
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
fn locate(trace: &Trace, peak: Option<PeakAt>, moment: &Moment) -> Result<(Time, usize)> {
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

/// The start of the bucket that holds a moment, so that before and after it add up to the whole.
fn birth_edge(trace: &Trace, peak: Option<PeakAt>, moment: &Moment) -> Result<Time> {
    if *moment == Moment::End {
        return Ok(trace.last_time());
    }
    let (time, buckets) = locate(trace, peak, moment)?;
    let holder = trace.buckets[..buckets].last().filter(|bucket| time < bucket.span.end);
    Ok(holder.map_or(time, |bucket| bucket.span.start))
}
