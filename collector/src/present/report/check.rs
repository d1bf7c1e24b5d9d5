//! The verdicts of `check`, each failure with the sites that caused it.

use super::header::figure;
use super::site_table::{self, Side};
use super::{diff, warnings};
use crate::analysis::compare::Comparison;
use crate::analysis::{Estimate, Measure, Selection};
use crate::output::{Page, Tone, units};

const ROWS: usize = 5;

/// A figure and its limit.
pub struct Verdict {
    pub name: &'static str,
    pub is_bytes: bool,
    pub value: Estimate,
    pub limit: u64,
    pub baseline: Option<u64>,
}

impl Verdict {
    pub fn passes(&self) -> bool {
        self.value.value <= self.limit
    }

    /// Being under the limit means nothing unless the traces are `whole`.
    pub fn write(&self, page: &mut Page, whole: bool) {
        let looks_equal = units::bytes(self.value.value) == units::bytes(self.limit);
        let unit = match self.is_bytes {
            true if looks_equal => |bytes| format!("{} B", units::exact(bytes)),
            true => units::bytes,
            false => units::exact,
        };
        let (value, limit) = (figure(self.value, unit), unit(self.limit));
        let mut text = match self.value.value.saturating_sub(self.limit) {
            0 => format!("{} {value}, limit {limit}", self.name),
            excess => format!("{} {value}, {} over the limit of {limit}", self.name, unit(excess)),
        };
        text.extend(self.baseline.map(|baseline| format!(" (baseline {})", unit(baseline))));
        if !self.value.is_exact() && (self.value.low..=self.value.high).contains(&self.limit) {
            text += "; too close to be sure, so record without --sample";
        }
        let (label, tone) = match (self.passes(), whole) {
            (true, true) => ("ok", Tone::Good),
            (true, false) => ("unknown", Tone::Warning),
            (false, _) => ("FAILED", Tone::Bad),
        };
        page.field(label, tone, &text);
    }
}

/// Writes what the trace did not see, and returns whether it can be judged all the same.
pub fn is_whole(page: &mut Page, selection: &Selection, name: &str) -> bool {
    let coverage = selection.coverage();
    for gap in &coverage.gaps {
        let sentence = warnings::sentence(selection.trace, gap);
        match gap.loses_events() {
            true => {
                page.field("FAILED", Tone::Bad, &format!("the {name} is incomplete: {sentence}"))
            }
            false => page.field("note", Tone::Warning, &format!("{name}: {sentence}")),
        }
    }
    if coverage.complete && coverage.traced_processes == 0 {
        page.field(
            "FAILED",
            Tone::Bad,
            &format!("the {name} is incomplete: no program was traced"),
        );
    }
    coverage.complete && coverage.traced_processes > 0
}

/// Lists the sites that rose most above the baseline, or else the largest ones.
pub fn causes(
    page: &mut Page,
    selection: &Selection,
    baseline: Option<&Selection>,
    measure: Measure,
) {
    if let Some(baseline) = baseline {
        let comparison = Comparison::new(baseline, selection);
        let mut rises = comparison.changed(measure);
        rises.retain(|(_, change)| change.difference() > 0);
        let mut table = diff::site_table();
        for &(site, change) in rises.iter().take(ROWS) {
            table.row(diff::site_row(&comparison, site, change, measure));
        }
        if !rises.is_empty() {
            return table.write(page);
        }
    }
    let side = if measure == Measure::PeakBytes { Side::Peak } else { Side::Busy };
    let sites = selection.sites();
    let mut table = site_table::new();
    let (leading, _) = side.leading(&sites, ROWS, true);
    for site in leading {
        table.row(site_table::row(selection, site, side, " ".into()));
    }
    table.write(page);
}
