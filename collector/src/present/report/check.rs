//! The verdicts of `check`, each failure with the sites that caused it.

use super::heap::{intro, leaks};
use super::numbers::figure;
use super::{diff, site_table, warnings};
use crate::analysis::compare::Comparison;
use crate::analysis::gate::{Gaps, Gated, Judgement, Verdict};
use crate::analysis::{GapKind, Metric, Ranking, Selection};
use crate::present::terminal::{Page, Tone, quoted, units};

const ROWS: usize = 5;
/// No more gaps of a trace are listed.
const GAPS: usize = 12;

pub fn write(page: &mut Page, judgement: &Judgement) {
    write_gaps(page, &judgement.gaps);
    for verdict in &judgement.verdicts {
        if let Gated::Leaked(graphs, found, gaps) = &verdict.figure {
            page.field("graph", Tone::Faint, &intro::description(graphs));
            leaks::suppressed(page, found);
            write_gaps(page, gaps);
        }
        write_verdict(page, verdict);
        match &verdict.figure {
            _ if verdict.excess() == 0 => {}
            Gated::Metric(metric, sides) => {
                causes(page, &sides[0], sides.get(1).map(|it| &**it), *metric)
            }
            Gated::Leaked(graphs, found, _) => {
                leaks::table(page, graphs.selection.profile, found, ROWS)
            }
        }
    }
}

fn write_verdict(page: &mut Page, verdict: &Verdict) {
    let &Verdict { value, at_least, limit, baseline, .. } = verdict;
    let bytes = match units::bytes(value.value) == units::bytes(limit) {
        true => |bytes| format!("{} B", units::exact(bytes)),
        false => units::bytes,
    };
    let (name, unit): (_, fn(u64) -> String) = match verdict.figure {
        Gated::Metric(Metric::PeakBytes, _) => ("peak", bytes),
        Gated::Metric(Metric::AllocatedBytes, _) => ("allocated", bytes),
        Gated::Metric(..) => ("allocations", units::exact),
        Gated::Leaked(..) => ("leaked", bytes),
    };
    let bound = if at_least < value.value { "at most " } else { "" };
    let mut text = format!("{name} {bound}{}, ", figure(value, unit));
    text += &match verdict.excess() {
        0 => format!("limit {}", unit(limit)),
        excess => format!("{} over the limit of {}", unit(excess), unit(limit)),
    };
    text.extend(baseline.map(|baseline| format!(" (baseline {})", unit(baseline))));
    if verdict.is_too_close() {
        text += "; too close to be sure, so record without --sample";
    } else if verdict.may_be_within() {
        let low = unit(at_least);
        text += &format!("; it may be as low as {low}, and a shorter --interval would tell");
    }
    match (verdict.excess(), verdict.is_whole) {
        (0, true) => page.field("ok", Tone::Good, &text),
        (0, false) => page.field("unknown", Tone::Warning, &text),
        _ => page.field("FAILED", Tone::Bad, &text),
    }
}

fn write_gaps(page: &mut Page, sides: &[Gaps]) {
    for (Gaps { trace, accepted, refused }, name) in sides.iter().zip(["trace", "baseline"]) {
        let sentence = |gap| warnings::sentence(trace, gap);
        for gap in refused.iter().take(GAPS) {
            let lead = match gap.kind() {
                _ if gap.is_incomplete() => format!("the {name} is incomplete"),
                Some(GapKind::Graph) => format!("the leaks can't be known in the {name}"),
                _ => format!("the {name} can't be judged"),
            };
            let mut text = format!("{lead}: {}", sentence(gap));
            if let Some(flag) = gap.name().filter(|it| gap.is_accepted(std::slice::from_ref(it))) {
                text += &format!(". To accept that: --allow {}", quoted(&flag.to_string()));
            }
            page.field("FAILED", Tone::Bad, &text);
        }
        for gap in accepted.iter().take(GAPS) {
            let label = if gap.kind().is_some() { "allowed" } else { "note" };
            page.field(label, Tone::Warning, &format!("{name}: {}", sentence(gap)));
        }
        let more = refused.len().saturating_sub(GAPS) + accepted.len().saturating_sub(GAPS);
        if more > 0 {
            page.note(&format!("{name}: and {more} more"));
        }
    }
}

/// Lists the sites that rose most above the baseline, or else the largest ones.
fn causes(page: &mut Page, selection: &Selection, baseline: Option<&Selection>, metric: Metric) {
    let mut table = site_table::new();
    if let Some(baseline) = baseline {
        let comparison = Comparison::new(baseline, selection);
        let mut rises = comparison.changed(metric);
        rises.retain(|(_, change)| change.difference() > 0);
        for &(site, change) in rises.iter().take(ROWS) {
            table.row(diff::site_row(&comparison, site, change, metric));
        }
        if !rises.is_empty() {
            return table.write(page);
        }
    }
    let ranking = match metric {
        Metric::PeakBytes => Ranking::Peak,
        Metric::AllocatedBytes => Ranking::Allocated,
        _ => Ranking::Busy,
    };
    for site in &ranking.leading(&selection.sites(), ROWS, true)[0] {
        table.row(site_table::row(selection, site, ranking, " ".into()));
    }
    table.write(page);
}
