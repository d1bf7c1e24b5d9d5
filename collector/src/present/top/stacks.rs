//! The largest stacks of one site.

use crate::analysis::{Metric, Role, Selection, SiteKey};
use crate::present::report::{numbers, places};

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
        let (profile, sites) = (selection.profile, selection.profile.sites());
        // Another trace may have taken the place of the one that the key is from.
        let site = sites.of_origin.has(key.0).then(|| sites.of_origin[key.0]);
        let stacks = site.map(|site| selection.stacks_of(site)).unwrap_or_default();
        let largest = stacks.iter().take(MOST_STACKS).map(|(stack, figures)| {
            let calls = profile.calls.stack(*stack).take(MOST_CALLS).map(|id| Call {
                function: profile.calls[id].function.to_string(),
                place: places::place(profile, &profile.calls[id]),
                names_site: site.is_some_and(|site| sites.all[site].call() == id),
                in_runtime: profile.calls[id].role == Role::Runtime,
            });
            let [live, blocks, count] = [Metric::LiveBytes, Metric::LiveCount, Metric::Allocations]
                .map(|it| numbers::of(selection, figures, it));
            let figures = format!("live {live} in {blocks} blocks, {count} allocations");
            Stack { figures, calls: calls.collect() }
        });
        Self { site: key, largest: largest.collect(), count: stacks.len() }
    }
}
