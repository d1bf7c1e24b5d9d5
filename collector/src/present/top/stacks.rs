//! The largest stacks of one site.

use std::cmp::Reverse;

use super::overview::SiteKey;
use crate::analysis::{Metric, Role, Selection};
use crate::present::report::{header, places};
use crate::present::terminal::units;

const MOST_STACKS: usize = 20;
const MOST_CALLS: usize = 1000;

pub(super) struct Stacks {
    pub site: SiteKey,
    /// The most live bytes first.
    pub largest: Vec<Stack>,
    pub count: usize,
}

pub(super) struct Stack {
    pub figures: String,
    /// Innermost first.
    pub calls: Vec<Call>,
}

pub(super) struct Call {
    pub function: String,
    pub place: String,
    pub names_site: bool,
    pub in_runtime: bool,
}

impl Stacks {
    pub fn new(selection: &Selection, key: SiteKey) -> Self {
        let (profile, sample) = (selection.profile, selection.sample_bytes());
        let sites = profile.sites();
        // Another trace may have taken the place of the one that the key is from.
        let site = sites.of_origin.has(key.0).then(|| sites.of_origin[key.0]);
        let mut stacks = selection.sum_by(|origin| {
            (Some(sites.of_origin[origin]) == site).then(|| selection.trace.origins[origin].stack)
        });
        stacks.sort_by_key(|(_, it)| Reverse((it.live.bytes, it.peak.bytes, it.allocated.count)));
        let largest = stacks.iter().take(MOST_STACKS).map(|(stack, figures)| {
            let figure = |metric, unit| header::figure(figures.estimate(metric, sample), unit);
            let calls = profile.calls.stack(*stack).take(MOST_CALLS).map(|id| Call {
                function: profile.calls[id].function.to_string(),
                place: places::place(profile, &profile.calls[id]),
                names_site: site.is_some_and(|site| sites.all[site].call() == id),
                in_runtime: profile.calls[id].role == Role::Runtime,
            });
            let figures = format!(
                "live {} in {} blocks, {} allocations",
                figure(Metric::LiveBytes, units::bytes),
                figure(Metric::LiveCount, units::count),
                figure(Metric::Allocations, units::count),
            );
            Stack { figures, calls: calls.collect() }
        });
        Self { site: key, largest: largest.collect(), count: stacks.len() }
    }
}
