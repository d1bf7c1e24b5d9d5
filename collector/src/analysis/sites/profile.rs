//! A trace with its frames named and its sites found. Nothing in it depends on a query.

use std::sync::OnceLock;

use anyhow::{Result, ensure};

use crate::analysis::{Call, CallId, Calls, SiteId, Sites};
use crate::trace::{OriginId, StackId, Trace};

/// The most calls that the trace tree may have, with inlined ones written out.
const TREE_VOLUME_LIMIT: u64 = 30_000_000;
/// The most frames that all stacks together may have when each is written out in full.
const STACK_VOLUME_LIMIT: u64 = 200_000_000;

pub struct Profile<'t> {
    pub trace: &'t Trace,
    pub calls: Calls<'t>,
    sites: OnceLock<Sites>,
}

impl<'t> Profile<'t> {
    pub fn new(trace: &'t Trace) -> Self {
        Self { trace, calls: Calls::new(trace), sites: OnceLock::new() }
    }

    pub fn sites(&self) -> &Sites {
        self.sites.get_or_init(|| Sites::new(&self.calls))
    }

    pub fn naming_call(&self, site: SiteId) -> &Call<'t> {
        &self.calls[self.sites().all[site].call()]
    }

    pub fn site_of(&self, origin: OriginId) -> SiteId {
        self.sites().of_origin[origin]
    }

    /// The calls of a stack that a site can consist of, innermost first. There is at least one.
    pub fn own_calls(&self, stack: StackId) -> impl Iterator<Item = CallId> {
        let (own, calls) = (&self.sites().own, &self.calls);
        std::iter::successors(own.first(calls, stack), |&it| own.next(calls, it)).map(|it| it.call)
    }

    /// Call this before walking every stack in full: a small hostile file can describe a million
    /// stacks that are each a million frames deep.
    pub fn check_stack_volume(&self) -> Result<()> {
        let (trace, depth) = (self.trace, |location| self.calls.at(location).len() as u64);
        let calls: u64 = trace.frames.iter().skip(1).map(|it| depth(it.location)).sum();
        ensure!(
            calls <= TREE_VOLUME_LIMIT,
            "the trace has {calls} distinct frames, above the limit of {TREE_VOLUME_LIMIT}; \
             record with a lower --max-depth"
        );
        let depths = trace.fold_stacks(0, |outer, location| outer + depth(location));
        let volume =
            trace.origins.iter().fold(0u64, |sum, it| sum.saturating_add(depths[it.stack]));
        ensure!(
            volume <= STACK_VOLUME_LIMIT,
            "the trace's stacks have {volume} frames in all, above the limit of \
             {STACK_VOLUME_LIMIT}; record with a lower --max-depth"
        );
        Ok(())
    }
}
