//! The one screen that `run` prints at its end.

use std::cmp::Reverse;
use std::path::Path;

use super::heap::held_by::HeldBy;
use super::site_table::{self, Side};
use super::{header, suggest};
use crate::analysis::{Profile, RankedSite, Trend};
use crate::present::terminal::units::counted;
use crate::present::terminal::{Cell, Page, Screen, Tone};
use crate::trace::Trace;

const GROWING_ROWS: usize = 4;
const OTHER_ROWS: usize = 2;

/// The text is laid out for standard error.
pub fn summary(trace: &Trace, path: &Path) -> String {
    let profile = Profile::new(trace);
    let mut page = Page::new(Screen::stderr());
    let selection = std::thread::scope(|scope| {
        // Without a thread they are found below.
        _ = std::thread::Builder::new().spawn_scoped(scope, || profile.sites());
        let selection = profile.everything().into_last_processes();
        header::write(&mut page, &selection);
        selection
    });
    let sites = selection.sites();
    page.gap();

    let total = &selection.total;
    let leading = |side: Side, rows: usize, least: u64| -> Vec<&RankedSite> {
        let ranked = side.rank(&sites).into_iter().filter(|site| side.weight(site) >= least);
        let is_notable = |site: &&RankedSite| match side {
            // Slow growth matters, unless the program also cleans it up.
            Side::Growth => !site.over_time.cleaned_up || site.size() >= total.peak.bytes / 100,
            Side::Peak => site.over_time.trend == Trend::Transient,
            _ => true,
        };
        ranked.filter(is_notable).take(rows).collect()
    };
    let most_growth = sites.first().map_or(0, |site| Side::Growth.weight(site));
    let outweighing = selection.outweighing(&sites);
    let (tone, growing_rows, steady_rows) = match outweighing {
        Some(_) => (Tone::Strong, 1, GROWING_ROWS),
        None => (Tone::Bad, GROWING_ROWS, OTHER_ROWS),
    };
    let least_steady = outweighing.map_or(u64::MAX, RankedSite::size).min(total.peak.bytes / 50);
    let mut parts = [
        ("GROWING", tone, Side::Growth, growing_rows, most_growth / 100),
        ("STEADY", Tone::Strong, Side::Steady, steady_rows, least_steady),
        ("AT PEAK", Tone::Strong, Side::Peak, OTHER_ROWS, total.peak.bytes / 20),
        ("BUSIEST", Tone::Strong, Side::Busy, OTHER_ROWS, total.allocated.count / 5),
    ];
    if outweighing.is_some() {
        parts.swap(0, 1);
    }
    let mut table = site_table::new();
    let (mut shown, mut holding) = (Vec::new(), Vec::new());
    for (label, tone, side, rows, least) in parts {
        let mut chosen = leading(side, rows, least);
        if side == Side::Busy && chosen.is_empty() {
            chosen = leading(side, 1, 0);
        }
        for (index, &site) in chosen.iter().enumerate() {
            let label = Cell(format!("{:8}", if index == 0 { label } else { "" }), tone);
            table.row(site_table::row(&selection, site, side, label));
            shown.push(site);
            holding.extend((side != Side::Busy).then_some(site.id));
        }
        if side == Side::Growth && !chosen.is_empty() {
            let more = leading(side, usize::MAX, 0).len() - chosen.len();
            if more > 0 {
                let more = counted(more as u64, "smaller site");
                table.remark(&format!("{:10}and {more}; see `heaptrace report`", ""));
            }
        }
    }
    table.write(&mut page);
    HeldBy::new(&selection, None).summarize(&mut page, &holding);
    super::resident::summarize(&mut page, &selection);
    let growing = shown.first().filter(|site| site.over_time.trend == Trend::Growing);
    match outweighing.as_ref().or(growing).or(shown.iter().min_by_key(|site| Reverse(site.size())))
    {
        Some(site) => suggest(&mut page, "show", path, &site.id.number().to_string()),
        None => suggest(&mut page, "report", path, ""),
    }
    page.finish()
}
