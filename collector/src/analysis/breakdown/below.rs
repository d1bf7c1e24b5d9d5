//! Finds a site by its number, or all that was allocated below a function or a line.

use anyhow::{Context, Result};
use itertools::Itertools;

use crate::analysis::{Call, CallId, RankedSite, Selection, SiteId, plain_function};
use crate::trace::{OriginId, Table};

/// What a name on the command line stands for.
pub struct Subject {
    /// The first site in the report that the name names, or else the first below it.
    pub site: SiteId,
    /// `None` if it stands for that site's blocks, no more and no fewer.
    pub below: Option<Below>,
}

/// The stacks that pass through some calls.
pub struct Below {
    pub name: String,
    pub calls: Table<CallId, bool>,
    /// Of those calls, the one in the leading stack.
    pub call: CallId,
    pub origins: Table<OriginId, bool>,
    /// The part of each site that lies below, in the order of a report.
    pub sites: Vec<RankedSite>,
    /// All of them together, under the id of the first.
    pub total: RankedSite,
}

impl Selection<'_> {
    /// `name` is a site's number, a function or `FILE:LINE`.
    pub fn find(&self, name: &str) -> Result<Subject> {
        let (profile, sites, name) = (self.profile, self.profile.sites(), name.trim());
        if let Ok(number) = name.trim_start_matches('#').parse() {
            let site = sites.numbered(number).with_context(|| match sites.all.len() {
                0 => "the trace has no allocations, and so no sites".into(),
                last => format!("the trace has no site {number}; its sites are 1 to {last}"),
            })?;
            return Ok(Subject { site, below: None });
        }
        let plain = plain_function(name);
        let is_exact = |call: &Call| {
            let place = call.file.zip(call.line).map(|(file, line)| format!("{file}:{line}"));
            is_function(&call.function, name) || place.is_some_and(|it| ends_with(&it, name, "/"))
        };
        let is_alike = |call: &Call| is_function(&plain_function(&call.function), &plain);
        let mut calls: Table<CallId, bool> = profile.calls.all.iter().map(is_exact).collect();
        if !calls.contains(&true) {
            calls = profile.calls.all.iter().map(is_alike).collect();
        }
        let stacks = profile.calls.stacks_through(&calls);
        let origins: Table<OriginId, bool> =
            self.trace.origins.iter().map(|it| stacks[it.stack]).collect();
        let parts = self.rank_sites(|id| origins[id].then(|| sites.of_origin[id]));

        // Blocks that are older than the recording are only in graphs, so their site has no rank.
        let unranked = sites.of_origin.entries().filter(|it| origins[it.0]).map(|it| *it.1);
        let ids = parts.iter().map(|it| it.id).chain(unranked.filter(|_| parts.is_empty()));
        let site = ids.find_or_first(|&id| calls[sites.all[id].call()]);
        let site = site.with_context(|| match name {
            "AllocatedBeforeCollection" => {
                "older blocks are seen only in a heap graph; record with `attach --graph`".into()
            }
            _ => format!(
                "no site is named '{name}', and no stack has such a function or line; `report` \
                 gives the sites' numbers"
            ),
        })?;
        let is_site = self.origins().all(|(id, _)| origins[id] == (sites.of_origin[id] == site));
        let largest = self
            .origins()
            .filter(|it| origins[it.0])
            .max_by_key(|(_, it)| (it.peak.bytes.max(it.live.bytes), it.allocated.bytes));
        let below = largest.filter(|_| !is_site).and_then(|(largest, _)| {
            let call =
                profile.calls.stack(self.trace.origins[largest].stack).find(|&it| calls[it])?;
            let total = self.rank_sites(|id| origins[id].then_some(site)).pop()?;
            Some(Below { name: name.into(), calls, call, origins, sites: parts, total })
        });
        Ok(Subject { site, below })
    }
}

/// A function stands for its closures too, and the body of an `async fn` is one.
fn is_function(whole: &str, typed: &str) -> bool {
    let mut outer = whole;
    while let Some((rest, _)) = outer.rsplit_once("::").filter(|it| it.1.starts_with('{')) {
        outer = rest;
    }
    let is_java = || !whole.contains(['+', ':']) && ends_with(whole, typed, ".");
    ends_with(whole, typed, "::") || ends_with(outer, typed, "::") || is_java()
}

/// Whether `end` is all of `whole`, or all that follows one of its separators.
fn ends_with(whole: &str, end: &str, separator: &str) -> bool {
    whole.strip_suffix(end).is_some_and(|rest| rest.is_empty() || rest.ends_with(separator))
}
