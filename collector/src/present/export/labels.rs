//! What exports say in words: the names of calls and sites, and that sampled figures are estimates.

use crate::analysis::{Call, Estimate, Figures, Metric, Selection, SiteId};
use crate::system::files::file_name;

/// `handle (app.c:14)`
pub fn call(call: &Call) -> String {
    match call.file.zip(call.line) {
        Some((file, line)) => format!("{} ({}:{line})", call.function, file_name(file)),
        None => call.function.to_string(),
    }
}

pub fn site(selection: &Selection, site: SiteId) -> String {
    call(selection.profile.naming_call(site))
}

/// The sentence that says that the figures are estimates; `None` if they are exact.
pub fn sampling(selection: &Selection) -> Option<String> {
    let bytes = selection.sample_bytes()?;
    Some(format!("All figures are estimates, from one sample per {bytes} bytes"))
}

/// A metric under its key in the JSON report.
pub fn estimate(
    selection: &Selection,
    figures: &Figures,
    metric: Metric,
) -> (&'static str, Estimate) {
    let key = match metric {
        Metric::Allocations => "allocations",
        Metric::AllocatedBytes => "allocated_bytes",
        Metric::LiveCount => "live_count",
        Metric::LiveBytes => "live_bytes",
        Metric::PeakBytes => "peak_bytes",
    };
    (key, figures.estimate(metric, selection.sample_bytes()))
}

pub fn estimates(selection: &Selection, figures: &Figures) -> [(&'static str, Estimate); 4] {
    [Metric::Allocations, Metric::AllocatedBytes, Metric::LiveCount, Metric::LiveBytes]
        .map(|metric| estimate(selection, figures, metric))
}

/// `site 3 handle (app.c:14): live_bytes 900 (95%: 700 to 1200), ...`
pub fn intervals(selection: &Selection, id: SiteId, estimates: &[(&str, Estimate)]) -> String {
    let parts = estimates.iter().map(|(name, Estimate { value, low, high })| {
        format!("{name} {value} (95%: {low} to {high})")
    });
    format!("site {} {}: {}", id.number(), site(selection, id), Vec::from_iter(parts).join(", "))
}
