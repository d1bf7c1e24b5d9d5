//! The report by site: what grows, the peak, what is live, the busiest and the shortest-lived.

use super::header::moment;
use super::numbers::{figure, mark};
use super::{numbers, site_table};
use crate::analysis::{Metric, Moment, Ranking, Selection, SiteId};
use crate::present::terminal::{Cell, Page, Tone, counted, units};

const ROWS: usize = 5;

/// Writes `rows` sites in each section, or else the few that matter. Returns the one to look at.
pub fn sections(page: &mut Page, selection: &Selection, rows: Option<usize>) -> Option<SiteId> {
    let sites = selection.sites();
    if sites.is_empty() {
        page.gap();
        page.paragraph("No allocations to show.", Tone::Plain);
        return None;
    }
    let rankings: &[Ranking] = match selection.query.at {
        Moment::End => {
            &[Ranking::Growth, Ranking::Peak, Ranking::Live, Ranking::Busy, Ranking::ShortLived]
        }
        Moment::Peak => &[Ranking::Growth, Ranking::Peak, Ranking::Busy, Ranking::ShortLived],
        _ => &[Ranking::Growth, Ranking::Live, Ranking::Busy, Ranking::ShortLived],
    };
    let mut table = site_table::new();
    let dominant = selection.dominant_steady(&sites);
    let mut first = dominant.map(|site| site.id);
    for &ranking in rankings {
        let slight = dominant.filter(|_| ranking == Ranking::Growth);
        let usual = if slight.is_some() { 1 } else { ROWS };
        let [shown, rest] = ranking.leading(&sites, rows.unwrap_or(usual), rows.is_none());
        let (title, mut text) = heading(selection, ranking, shown.len() + rest.len());
        if let Some(site) = slight {
            let (size, since) = (units::bytes(site.size()), units::time(site.over_time.since.0));
            let (mark, number) = (mark(selection), site.id.number());
            text += &format!(", but little: #{number} has held {mark}{size} since {since}");
        }
        let alarming = ranking == Ranking::Growth && !shown.is_empty() && slight.is_none();
        table.heading(title, if alarming { Tone::Bad } else { Tone::Strong }, &text);
        for site in shown {
            table.row(site_table::row(selection, site, ranking, Cell::from(" ")));
            first.get_or_insert(site.id);
        }
        if !rest.is_empty() {
            let more = counted(rest.len() as u64, "more site");
            let sum = site_table::unit(ranking)(ranking.sum(&rest));
            table.remark(&format!("   and {}{sum} at {more}", mark(selection)));
        }
    }
    table.write(page);
    first
}

fn heading(selection: &Selection, ranking: Ranking, sites: usize) -> (&'static str, String) {
    let (total, sample) = (&selection.total, selection.sample_bytes());
    let of = |metric| numbers::of(selection, total, metric);
    match ranking {
        Ranking::Growth | Ranking::Steady if sites > 0 => {
            let when = if selection.query.at == Moment::End { "" } else { " over the whole run" };
            ("GROWING", format!("{} kept growing{when}", counted(sites as u64, "site")))
        }
        Ranking::Growth | Ranking::Steady => match selection.is_too_short_for_trends() {
            true => ("GROWTH", "the run was too short to tell".into()),
            false => ("GROWTH", "no site kept growing".into()),
        },
        Ranking::Peak => {
            let time = units::time(selection.peak_time.unwrap_or_default().0);
            ("PEAK", format!("{} at {time}", of(Metric::PeakBytes)))
        }
        Ranking::Live => {
            ("LIVE", format!("{} {}", numbers::live(selection, total), moment(selection)))
        }
        Ranking::Busy | Ranking::Allocated => {
            let count = numbers::allocations(selection, total);
            ("BUSIEST", format!("{count} of {} in all", of(Metric::AllocatedBytes)))
        }
        Ranking::ShortLived => {
            let count = figure(total.brief_estimate(sample), units::count);
            ("SHORT-LIVED", format!("{count} of them were freed within 1 ms"))
        }
    }
}
