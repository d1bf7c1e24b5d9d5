//! The rows that the summary and the report have in common: one site each, in one ranking.

use itertools::Itertools;

use super::numbers::{blocks, margin, marked};
use super::places::{owner, site_cells, via};
use crate::analysis::{Metric, RankedSite, Ranking, Selection, mean_size};
use crate::present::terminal::{Cell, Column, Table, Tone, percent, units};

pub fn unit(ranking: Ranking) -> fn(u64) -> String {
    if matches!(ranking, Ranking::Busy | Ranking::ShortLived) { units::count } else { units::bytes }
}

pub fn new() -> Table {
    use Column::{Left, Name, Notes, Optional, Path, Right};
    Table::new(&[Left, Right, Right, Optional, Right, Name, Path, Notes])
}

pub fn row(selection: &Selection, site: &RankedSite, ranking: Ranking, label: Cell) -> [Cell; 8] {
    let profile = selection.profile;
    let mut notes = [note(site, ranking), via(profile, site.id)];
    // A narrow screen loses the last notes, and the dependency that was called is half the answer.
    if profile.calls_dependency(site.id) {
        notes.reverse();
    }
    let notes = owner(profile, profile.naming_call(site.id))
        .iter()
        .chain(notes.iter().flatten())
        .join("; ");
    let notes = Cell(notes, if ranking == Ranking::Growth { Tone::Plain } else { Tone::Faint });
    let amount = ranking.estimate(site, selection.sample_bytes());
    let figure = Cell(marked(amount, unit(ranking)), Tone::Strong);
    let margin = Cell(margin(amount, unit(ranking)), Tone::Faint);
    let [number, function, place] = site_cells(profile, site.id, Tone::Strong);
    [label, figure, margin, detail(selection, site, ranking).into(), number, function, place, notes]
}

pub fn detail(selection: &Selection, site: &RankedSite, ranking: Ranking) -> String {
    let (figures, over_time) = (&site.figures, &site.over_time);
    match ranking {
        Ranking::Growth => units::rate(over_time.bytes_per_second, selection.trace.ending_time().0),
        Ranking::Steady => format!("since {}", units::time(over_time.since.0)),
        Ranking::Peak => {
            format!("{} of peak", percent(figures.peak.bytes, selection.total.peak.bytes))
        }
        Ranking::Live => blocks(figures.estimate(Metric::LiveCount, selection.sample_bytes())),
        Ranking::Busy => "allocations".into(),
        Ranking::Allocated => "allocated".into(),
        Ranking::ShortLived => {
            format!("{} of its own", percent(figures.brief, figures.allocated.count))
        }
    }
}

pub fn note(site: &RankedSite, ranking: Ranking) -> Option<String> {
    let (figures, over_time) = (&site.figures, &site.over_time);
    let all = figures.allocated.count;

    match ranking {
        Ranking::Growth if over_time.cleaned_up => Some("freed only at exit".into()),
        Ranking::Growth if all == 0 => None,
        Ranking::Growth if figures.live.count >= all => Some("none freed".into()),
        Ranking::Growth if figures.live.count == 1 => Some("one block that grows".into()),
        Ranking::Growth => Some(format!("{} of its blocks stay", percent(figures.live.count, all))),
        Ranking::Steady => None,
        Ranking::Peak | Ranking::Live => Some(over_time.trend.name().into()),
        Ranking::Busy if figures.brief >= all.div_ceil(2) => {
            Some(format!("{} freed within 1 ms", percent(figures.brief, all)))
        }
        Ranking::Busy | Ranking::Allocated | Ranking::ShortLived => {
            Some(format!("{} each", units::bytes(mean_size(figures.allocated))))
        }
    }
}
