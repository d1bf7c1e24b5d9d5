//! The rows that the summary and the report have in common: one site each, seen from one side.

use std::cmp::Reverse;

use super::header::{blocks, margin, marked};
use super::places::{place, via};
use crate::analysis::{Estimate, Metric, RankedSite, Role, Selection, Trend};
use crate::present::terminal::units::{self, percent};
use crate::present::terminal::{Cell, Column, Table, Tone};

/// What a row says about its site.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Side {
    Growth,
    Steady,
    Peak,
    Live,
    Busy,
    Brief,
}

impl Side {
    /// What its sites are ranked by. It is 0 for those that it leaves out.
    pub fn weight(self, site: &RankedSite) -> u64 {
        match (self, site.over_time.trend) {
            (Self::Growth, Trend::Growing) | (Self::Steady, Trend::Steady) => site.size(),
            (Self::Growth | Self::Steady, _) => 0,
            (Self::Peak, _) => site.figures.peak.bytes,
            (Self::Live, _) => site.figures.live.bytes,
            (Self::Busy, _) => site.figures.allocated.count,
            (Self::Brief, _) => site.figures.brief,
        }
    }

    pub fn rank(self, sites: &[RankedSite]) -> Vec<&RankedSite> {
        let mut ranked: Vec<_> = sites.iter().filter(|site| self.weight(site) > 0).collect();
        ranked.sort_by_key(|site| Reverse(self.weight(site)));
        ranked
    }

    /// The first `rows` sites and the rest. With `notable`, none below 1% of all comes first,
    /// except that slow growth is always notable.
    pub fn leading(
        self,
        sites: &[RankedSite],
        rows: usize,
        notable: bool,
    ) -> (Vec<&RankedSite>, Vec<&RankedSite>) {
        let mut ranked = self.rank(sites);
        let least = match self {
            _ if !notable => 0,
            Self::Growth => 0,
            _ => self.sum(&ranked) / 100,
        };
        let rest = ranked.split_off(
            ranked
                .partition_point(|it| self.weight(it) >= least)
                .max(1)
                .min(rows)
                .min(ranked.len()),
        );
        (ranked, rest)
    }

    pub fn sum(self, sites: &[&RankedSite]) -> u64 {
        sites.iter().fold(0, |sum, site| sum.saturating_add(self.weight(site)))
    }

    pub fn unit(self) -> fn(u64) -> String {
        if matches!(self, Self::Busy | Self::Brief) { units::count } else { units::bytes }
    }
}

pub fn new() -> Table {
    use Column::{Left, Name, Notes, Optional, Path, Right};
    Table::new(&[Left, Right, Right, Optional, Right, Name, Path, Notes])
}

pub fn row(selection: &Selection, site: &RankedSite, side: Side, label: Cell) -> [Cell; 8] {
    let profile = selection.profile;
    let call = profile.naming_call(site.id);
    let runtime = (call.role == Role::Runtime).then(|| "the runtime's own".into());
    let amount = amount(selection, site, side);
    let notes: Vec<_> =
        [runtime, note(site, side), via(profile, site.id)].into_iter().flatten().collect();
    [
        label,
        Cell(marked(amount, side.unit()), Tone::Strong),
        Cell(margin(amount, side.unit()), Tone::Faint),
        detail(selection, site, side).into(),
        Cell(format!("#{}", site.id.number()), Tone::Faint),
        Cell(call.function.to_string(), Tone::Strong),
        place(profile, call).into(),
        Cell(notes.join("; "), if side == Side::Growth { Tone::Plain } else { Tone::Faint }),
    ]
}

fn amount(selection: &Selection, site: &RankedSite, side: Side) -> Estimate {
    let (figures, sample) = (&site.figures, selection.sample_bytes());
    match side {
        Side::Growth | Side::Steady => figures.bytes_estimate(site.size(), sample),
        Side::Peak => figures.peak_estimate(sample),
        Side::Live => figures.estimate(Metric::LiveBytes, sample),
        Side::Busy => figures.estimate(Metric::Allocations, sample),
        Side::Brief => figures.brief_estimate(sample),
    }
}

pub fn detail(selection: &Selection, site: &RankedSite, side: Side) -> String {
    let (figures, over_time) = (&site.figures, &site.over_time);
    match side {
        Side::Growth => units::rate(over_time.bytes_per_second, selection.trace.ending_time().0),
        Side::Steady => format!("since {}", units::time(over_time.since.0)),
        Side::Peak => {
            format!("{} of peak", percent(figures.peak.bytes, selection.total.peak.bytes))
        }
        Side::Live => blocks(figures.estimate(Metric::LiveCount, selection.sample_bytes())),
        Side::Busy => "allocations".into(),
        Side::Brief => format!("{} of its own", percent(figures.brief, figures.allocated.count)),
    }
}

pub fn note(site: &RankedSite, side: Side) -> Option<String> {
    let (figures, over_time) = (&site.figures, &site.over_time);
    let all = figures.allocated.count;
    let mean = || format!("{} each", units::bytes(figures.allocated.bytes / all.max(1)));
    match side {
        Side::Growth if over_time.cleaned_up => Some("freed only at exit".into()),
        Side::Growth if all == 0 => None,
        Side::Growth if figures.live.count >= all => Some("none freed".into()),
        Side::Growth if figures.live.count == 1 => Some("one block that grows".into()),
        Side::Growth => Some(format!("{} of its blocks stay", percent(figures.live.count, all))),
        Side::Steady => None,
        Side::Peak | Side::Live => Some(over_time.trend.name().into()),
        Side::Busy if figures.brief >= all.div_ceil(2) => {
            Some(format!("{} freed within 1 ms", percent(figures.brief, all)))
        }
        Side::Busy | Side::Brief => Some(mean()),
    }
}
