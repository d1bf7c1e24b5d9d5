//! Figures as text. An estimate has `~` before it, and may have its margin after it.

use crate::analysis::{Estimate, Figures, Metric, Selection};
use crate::present::terminal::units::{self, counted};
use crate::trace::Amount;

pub fn unit(metric: Metric) -> fn(u64) -> String {
    if metric.is_bytes() { units::bytes } else { units::count }
}

/// A figure, marked if it is an estimate.
pub fn marked(estimate: Estimate, unit: fn(u64) -> String) -> String {
    format!("{}{}", if estimate.is_exact() { "" } else { "~" }, unit(estimate.value))
}

/// `~` if the selection's figures are estimates.
pub fn mark(selection: &Selection) -> &'static str {
    if selection.sample_bytes().is_some() { "~" } else { "" }
}

/// `3 blocks`, marked if it is an estimate.
pub fn blocks(estimate: Estimate) -> String {
    format!("{}{}", if estimate.is_exact() { "" } else { "~" }, counted(estimate.value, "block"))
}

/// The wider side of an estimate's interval; empty if the figure is exact.
pub fn margin(estimate: Estimate, unit: fn(u64) -> String) -> String {
    let (value, side) = (estimate.value, estimate.margin());
    match value {
        _ if estimate.is_exact() => String::new(),
        0 => format!("±{}", unit(side)),
        _ => format!("±{:.0}%", (side as f64 * 100.0 / value as f64).ceil()),
    }
}

/// A figure with its margin.
pub fn figure(estimate: Estimate, unit: fn(u64) -> String) -> String {
    format!("{} {}", marked(estimate, unit), margin(estimate, unit)).trim_end().into()
}

/// One of the figures, with its margin.
pub fn of(selection: &Selection, figures: &Figures, metric: Metric) -> String {
    figure(figures.estimate(metric, selection.sample_bytes()), unit(metric))
}

/// `1.0 KiB in 3 blocks`
pub fn live(selection: &Selection, figures: &Figures) -> String {
    let blocks = blocks(figures.estimate(Metric::LiveCount, selection.sample_bytes()));
    format!("{} in {blocks}", of(selection, figures, Metric::LiveBytes))
}

/// `3 allocations`
pub fn allocations(selection: &Selection, figures: &Figures) -> String {
    let plural = if figures.allocated.count == 1 { "" } else { "s" };
    format!("{} allocation{plural}", of(selection, figures, Metric::Allocations))
}

/// `1.0 KiB in 3 blocks`, for an amount that has no interval.
pub fn amount(amount: Amount) -> String {
    format!("{} in {}", units::bytes(amount.bytes), counted(amount.count, "block"))
}
