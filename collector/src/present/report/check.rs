//! The verdicts of `check`, each failure with the sites that caused it.

use super::header::figure;
use super::site_table::{self, Side};
use super::{diff, warnings};
use crate::analysis::compare::Comparison;
use crate::analysis::{Estimate, Gap, GapKind, GapName, Measure, Selection};
use crate::present::terminal::text::quoted;
use crate::present::terminal::{Page, Tone, units};
use crate::trace::Trace;

const ROWS: usize = 5;
/// No more gaps of a trace are listed.
const GAPS: usize = 12;

/// A figure and its limit.
pub struct Verdict {
    pub name: &'static str,
    pub is_bytes: bool,
    pub value: Estimate,
    /// `Some` if `value` is only an upper bound, with the lower one.
    pub at_least: Option<u64>,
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
        let value = if self.at_least.is_some() { format!("at most {value}") } else { value };
        let mut text = match self.value.value.saturating_sub(self.limit) {
            0 => format!("{} {value}, limit {limit}", self.name),
            excess => format!("{} {value}, {} over the limit of {limit}", self.name, unit(excess)),
        };
        text.extend(self.baseline.map(|baseline| format!(" (baseline {})", unit(baseline))));
        if !self.value.is_exact() && (self.value.low..=self.value.high).contains(&self.limit) {
            text += "; too close to be sure, so record without --sample";
        } else if let Some(low) = self.at_least.filter(|&low| low <= self.limit && !self.passes()) {
            text += &format!(
                "; it may be as low as {}, and a shorter --interval would tell",
                unit(low)
            );
        }
        let (label, tone) = match (self.passes(), whole) {
            (true, true) => ("ok", Tone::Good),
            (true, false) => ("unknown", Tone::Warning),
            (false, _) => ("FAILED", Tone::Bad),
        };
        page.field(label, tone, &text);
    }
}

/// The gaps that the user accepts.
pub struct Gate {
    pub allowed: Vec<GapName>,
}

impl Gate {
    /// Writes the gaps of the trace called `name`, and returns whether it can be judged all the same.
    pub fn accepts(&self, page: &mut Page, trace: &Trace, gaps: &[Gap], name: &str) -> bool {
        let (accepted, failed): (Vec<_>, Vec<_>) =
            gaps.iter().partition(|gap| gap.is_accepted(&self.allowed));
        for gap in failed.iter().take(GAPS) {
            let lead = match gap.kind() {
                _ if gap.is_incomplete() => format!("the {name} is incomplete"),
                Some(GapKind::Graph) => format!("the leaks can't be known in the {name}"),
                _ => format!("the {name} can't be judged"),
            };
            let flag = gap.name().filter(|it| gap.is_accepted(std::slice::from_ref(it)));
            let flag =
                flag.map(|it| format!(". To accept that: --allow {}", quoted(&it.to_string())));
            let text =
                format!("{lead}: {}{}", warnings::sentence(trace, gap), flag.unwrap_or_default());
            page.field("FAILED", Tone::Bad, &text);
        }
        for gap in accepted.iter().take(GAPS) {
            let label = if gap.kind().is_some() { "allowed" } else { "note" };
            page.field(
                label,
                Tone::Warning,
                &format!("{name}: {}", warnings::sentence(trace, gap)),
            );
        }
        let more = failed.len().saturating_sub(GAPS) + accepted.len().saturating_sub(GAPS);
        if more > 0 {
            page.field("note", Tone::Warning, &format!("{name}: and {more} more"));
        }
        failed.is_empty()
    }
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
