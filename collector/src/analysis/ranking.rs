//! The sites of a selection with their trends, in the order of a report.

use std::cmp::Reverse;
use std::ops::Range;

use anyhow::{Context, Result};

use super::history::{length, life, union};
use super::trend::{self, COLUMNS};
use super::{Course, Figures, Moment, Selection, SiteId, Trend};
use crate::trace::{Amount, Span, Table, Time};

#[derive(Clone, Debug)]
pub struct RankedSite {
    pub id: SiteId,
    pub figures: Figures,
    /// Over the whole run, whichever moment is chosen.
    pub course: Course,
}

impl RankedSite {
    /// The most that it is known to have held at once.
    pub fn size(&self) -> u64 {
        self.course.highest.max(self.figures.peak.bytes).max(self.figures.live.bytes)
    }
}

impl Selection<'_> {
    pub fn is_too_short_for_trends(&self) -> bool {
        length(self.span()) < trend::MIN_LIFE.0
    }

    /// A site by its number, or the first in the report that a function or `FILE:LINE` names.
    pub fn find_site(&self, name: &str) -> Result<SiteId> {
        let (sites, name) = (self.profile.sites(), name.trim());
        if let Ok(number) = name.trim_start_matches('#').parse() {
            return sites.numbered(number).with_context(|| match sites.all.len() {
                0 => "the trace has no allocations, and so no sites".into(),
                last => format!("the trace has no site {number}; its sites are 1 to {last}"),
            });
        }
        let ends_with = |whole: &str, separator: &str| {
            whole
                .strip_suffix(name)
                .is_some_and(|rest| rest.is_empty() || rest.ends_with(separator))
        };
        let is_named = |&id: &SiteId| {
            let call = &self.profile.calls[sites.all[id].call()];
            let place = call.file.zip(call.line).map(|(file, line)| format!("{file}:{line}"));
            ends_with(&call.function, "::") || place.is_some_and(|place| ends_with(&place, "/"))
        };
        // Blocks that are older than the recording are only in graphs, so their site has no rank.
        let unranked = sites.all.entries().map(|(id, _)| id);
        (self.sites().into_iter().map(|site| site.id).chain(unranked).find(is_named))
            .with_context(|| format!("no site is named '{name}'; `report` gives their numbers"))
    }

    /// Growing sites first, largest first. Then the others by their share of the peak, or by what
    /// they have live if a moment other than the end is chosen.
    pub fn sites(&self) -> Vec<RankedSite> {
        let sites = self.profile.sites();
        let sums = self.sum_by(|origin| Some(sites.of_origin[origin]));
        let mut rows: Table<SiteId, Option<usize>> = sites.all.iter().map(|_| None).collect();
        for (row, &(id, _)) in sums.iter().enumerate() {
            rows[id] = Some(row);
        }
        let row_of = |origin| rows[sites.of_origin[origin]].filter(|_| self.kept[origin]);

        // A site is judged over the life of its own processes.
        let mut spans = vec![Span { start: Time(u64::MAX), end: Time(0) }; sums.len()];
        for (id, origin) in self.trace.origins.entries() {
            if let Some(row) = row_of(id) {
                spans[row] = union(spans[row], life(self.trace, origin.process));
            }
        }
        let mut allocated = vec![Amount::ZERO; sums.len()];
        let mut activity = vec![0.0];
        for bucket in &self.trace.buckets {
            let mut so_far = activity[activity.len() - 1];
            for births in &bucket.births {
                so_far += births.born.count as f64;
                if let Some(row) = row_of(births.origin).filter(|_| self.range.holds(bucket)) {
                    allocated[row] += births.born;
                }
            }
            activity.push(so_far);
        }
        let before = |time| activity[self.trace.buckets.partition_point(|it| it.span.start < time)];
        let activity = |times: Range<Time>| before(times.end) - before(times.start);

        let history = self.history(&spans, COLUMNS, row_of);
        let mut ranked: Vec<_> = (sums.into_iter().enumerate())
            .map(|(row, (id, figures))| {
                let course = trend::course(history.row(row), spans[row], allocated[row], activity);
                RankedSite { id, figures, course }
            })
            .collect();
        ranked.sort_by_cached_key(|site| {
            let Figures { allocated, live, peak, .. } = site.figures;
            let growth = (site.course.trend == Trend::Growing).then(|| site.size());
            let chosen = if self.query.at == Moment::End { peak } else { live };
            Reverse((growth, chosen.bytes, live.bytes, allocated.count))
        });
        ranked
    }
}
