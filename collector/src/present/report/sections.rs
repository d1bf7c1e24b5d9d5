//! The report by site: what grows, the peak, what is live, the busiest and the shortest-lived.

use super::header::{blocks, figure, mark, moment, unit};
use super::site_table::{self, Side};
use crate::analysis::{Measure, Metric, Moment, Selection, SiteId};
use crate::present::terminal::units::{self, counted};
use crate::present::terminal::{Cell, Page, Tone};

const ROWS: usize = 5;

/// Writes `rows` sites in each section, or else the few that matter. Returns the one to look at.
pub fn sections(page: &mut Page, selection: &Selection, rows: Option<usize>) -> Option<SiteId> {
    let sites = selection.sites();
    if sites.is_empty() {
        page.gap();
        page.paragraph("No allocations to show.", Tone::Plain);
        return None;
    }
    let sides: &[Side] = match selection.query.at {
        Moment::End => &[Side::Growth, Side::Peak, Side::Live, Side::Busy, Side::Brief],
        Moment::Peak => &[Side::Growth, Side::Peak, Side::Busy, Side::Brief],
        _ => &[Side::Growth, Side::Live, Side::Busy, Side::Brief],
    };
    let mut table = site_table::new();
    let outweighing = selection.outweighing(&sites);
    let mut first = outweighing.map(|site| site.id);
    for &side in sides {
        let slight = outweighing.filter(|_| side == Side::Growth);
        let usual = if slight.is_some() { 1 } else { ROWS };
        let (shown, rest) = side.leading(&sites, rows.unwrap_or(usual), rows.is_none());
        let (title, mut text) = heading(selection, side, shown.len() + rest.len());
        if let Some(site) = slight {
            let (size, since) = (units::bytes(site.size()), units::time(site.over_time.since.0));
            let (mark, number) = (mark(selection), site.id.number());
            text += &format!(", but little: #{number} has held {mark}{size} since {since}");
        }
        let alarming = side == Side::Growth && !shown.is_empty() && slight.is_none();
        table.heading(title, if alarming { Tone::Bad } else { Tone::Strong }, &text);
        for site in shown {
            table.row(site_table::row(selection, site, side, Cell::from(" ")));
            first.get_or_insert(site.id);
        }
        if !rest.is_empty() {
            let more = counted(rest.len() as u64, "more site");
            table.remark(&format!(
                "   and {}{} at {more}",
                mark(selection),
                side.unit()(side.sum(&rest))
            ));
        }
    }
    table.write(page);
    first
}

fn heading(selection: &Selection, side: Side, sites: usize) -> (&'static str, String) {
    let (total, sample) = (&selection.total, selection.sample_bytes());
    let of = |metric| figure(total.estimate(metric, sample), unit(Measure::Of(metric)));
    match side {
        Side::Growth | Side::Steady => match sites {
            0 if selection.is_too_short_for_trends() => {
                ("GROWTH", "the run was too short to tell".into())
            }
            0 => ("GROWTH", "no site kept growing".into()),
            _ => {
                let when =
                    if selection.query.at == Moment::End { "" } else { " over the whole run" };
                ("GROWING", format!("{} kept growing{when}", counted(sites as u64, "site")))
            }
        },
        Side::Peak => {
            let time = units::time(selection.peak_time.unwrap_or_default().0);
            ("PEAK", format!("{} at {time}", figure(total.peak_estimate(sample), units::bytes)))
        }
        Side::Live => {
            let blocks = blocks(total.estimate(Metric::LiveCount, sample));
            ("LIVE", format!("{} in {blocks} {}", of(Metric::LiveBytes), moment(selection)))
        }
        Side::Busy => {
            let (count, bytes) = (of(Metric::Allocations), of(Metric::AllocatedBytes));
            let plural = if total.allocated.count == 1 { "" } else { "s" };
            ("BUSIEST", format!("{count} allocation{plural} of {bytes} in all"))
        }
        Side::Brief => {
            let count = figure(total.brief_estimate(sample), units::count);
            ("SHORT-LIVED", format!("{count} of them were freed within 1 ms"))
        }
    }
}
