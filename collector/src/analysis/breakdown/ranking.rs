//! The sites of a selection with their trends, in the order of a report.

use std::cmp::Reverse;
use std::ops::Range;

use crate::analysis::history::trend::{self, COLUMNS};
use crate::analysis::replay::{BirthRange, length, sums, working_lives};
use crate::analysis::{Figures, Selection, SiteId, Trend, TrendSummary};
use crate::trace::{Amount, GraphReason, OriginId, Span, Table, Time};

#[derive(Clone, Debug)]
pub struct RankedSite {
    pub id: SiteId,
    pub figures: Figures,
    /// Over the whole run, whichever moment is chosen.
    pub over_time: TrendSummary,
}

impl RankedSite {
    /// A site whose blocks are only seen in a heap graph.
    pub fn without_history(id: SiteId, live: Amount) -> Self {
        let (held, highest) = (live.bytes, live.bytes);
        let over_time = TrendSummary { held, highest, ..TrendSummary::default() };
        Self { id, figures: Figures { live, ..Figures::default() }, over_time }
    }

    /// The most that it is known to have held at once.
    pub fn size(&self) -> u64 {
        self.over_time.highest.max(self.figures.peak.bytes).max(self.figures.live.bytes)
    }
}

impl Selection<'_> {
    pub fn is_too_short_for_trends(&self) -> bool {
        length(self.span()) < trend::MIN_LIFE.0
    }

    /// Growing sites first, largest first. Then the others by their share of the peak, or by what
    /// they have live if a moment other than the end is chosen.
    pub fn sites(&self) -> Vec<RankedSite> {
        self.rank_sites(|origin| Some(self.profile.site_of(origin)))
    }

    /// The same, with each origin counted for the given site or for none.
    pub(super) fn rank_sites(
        &self,
        site_of: impl Fn(OriginId) -> Option<SiteId>,
    ) -> Vec<RankedSite> {
        let sites = self.profile.sites();
        let sums = self.sum_by(&site_of);
        let mut rows: Table<SiteId, Option<usize>> = sites.all.iter().map(|_| None).collect();
        for (row, &(id, _)) in sums.iter().enumerate() {
            rows[id] = Some(row);
        }
        let row_of =
            |origin: OriginId| if self.has_origin[origin] { rows[site_of(origin)?] } else { None };

        // Every site levels off where births are cut off, so a trend counts the later ones too.
        let onwards = Span { start: self.range.span.start, end: BirthRange::ALL.end };
        let onwards = (onwards != self.range.span).then(|| BirthRange::new(self.trace, onwards));
        let range = onwards.as_ref().unwrap_or(&self.range);
        // A site is judged over the life of its own processes.
        let lives = working_lives(self.trace);
        let mut spans = vec![Span { start: Time(u64::MAX), end: Time(0) }; sums.len()];
        let mut allocated = vec![Amount::ZERO; sums.len()];
        let whole = sums::at_end(self.trace, range);
        for &id in self.chosen_origins.iter() {
            if let Some(row) = row_of(id) {
                spans[row] = spans[row].union(lives[self.trace.origins[id].process]);
                allocated[row] += whole(id).born;
            }
        }
        drop(whole);
        let mut activity = vec![0.0];
        for bucket in self.trace.buckets.iter() {
            activity.push(activity[activity.len() - 1] + bucket.allocations as f64);
        }
        let before = |time| activity[self.trace.buckets.partition_point(|it| it.span.start < time)];
        let activity = |times: Range<Time>| before(times.end) - before(times.start);

        // A graph's time lies somewhere within its pause.
        let graphs = self.trace.graphs.iter().map(|it| &it.info);
        let graphs = graphs.filter(|it| it.reason != GraphReason::End);
        let mut pauses = Vec::from_iter(graphs.map(|it| (it.time.0, it.pause_nanos)));
        pauses.sort_unstable();
        let may_be_stopped = |Range::<Time> { start, end }| {
            let next = pauses.partition_point(|it| it.0 < start.0);
            let mut near = pauses.iter().skip(next.saturating_sub(1)).take(2);
            near.any(|&(time, length)| time.abs_diff(start.0).max(time.abs_diff(end.0)) <= length)
        };

        let attached = lives.iter().next().filter(|_| self.trace.start.attached).map(|it| it.start);
        let history = self.history(range, &spans, COLUMNS, row_of);
        let chosen = onwards.is_some().then(|| self.history(&self.range, &spans, COLUMNS, row_of));
        let mut ranked: Vec<_> = (sums.into_iter().enumerate())
            .map(|(row, (id, figures))| {
                let (span, allocated) = (spans[row], allocated[row]);
                let was_running = attached.is_some_and(|time| span.start <= time);
                let mut over_time = trend::summarize(
                    &history[row],
                    span,
                    allocated,
                    was_running,
                    activity,
                    may_be_stopped,
                );
                if let Some(chosen) = &chosen {
                    over_time.highest = chosen[row].iter().copied().max().unwrap_or(0);
                }
                RankedSite { id, figures, over_time }
            })
            .collect();
        ranked.sort_by_cached_key(|site| {
            let growth = (site.over_time.trend == Trend::Growing).then(|| site.size());
            (Reverse(growth), self.rank(&site.figures))
        });
        ranked
    }
}
