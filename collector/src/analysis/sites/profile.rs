//! A trace with its frames named and its sites found. Nothing in it depends on a query.

use std::sync::OnceLock;

use anyhow::{Result, ensure};

use super::wrappers;
use crate::analysis::{Call, CallId, Calls, Corrections, SiteId, Sites};
use crate::trace::{OriginId, StackId, Trace};

/// The most calls that the trace tree may have, with inlined ones written out.
const TREE_VOLUME_LIMIT: u64 = 30_000_000;
/// The most frames that all stacks together may have when each is written out in full.
const STACK_VOLUME_LIMIT: u64 = 200_000_000;

pub struct Profile<'t> {
    pub trace: &'t Trace,
    pub calls: Calls<'t>,
    pub corrections: Corrections,
    /// The corrections that match no call.
    pub unmatched: Vec<String>,
    sites: OnceLock<Sites>,
}

impl<'t> Profile<'t> {
    pub fn new(trace: &'t Trace) -> Self {
        Self::corrected(trace, &Corrections::default())
    }

    pub fn corrected(trace: &'t Trace, corrections: &Corrections) -> Self {
        let mut calls = Calls::new(trace);
        wrappers::mark(&mut calls);
        let unmatched = corrections.apply(&mut calls);
        Self { trace, calls, corrections: corrections.clone(), unmatched, sites: OnceLock::new() }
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

    /// What a site shows of its stacks, innermost first: its helpers, the function of a dependency
    /// that was called, and last the call that names it.
    pub fn frames(&self, site: SiteId) -> Vec<CallId> {
        let site = &self.sites().all[site];
        self.with_entry(&site.calls, site.main_stack)
    }

    pub fn calls_dependency(&self, site: SiteId) -> bool {
        self.sites().own.entry(self.sites().all[site].main_stack).is_some()
    }

    /// Adds the dependency's function to the first of a stack's [`Self::own_calls`].
    pub fn with_entry(&self, calls: &[CallId], stack: StackId) -> Vec<CallId> {
        let caller = calls.iter().position(|&id| !self.calls[id].is_wrapper);
        let mut frames = calls.to_vec();
        if let Some((at, entry)) = caller.zip(self.sites().own.entry(stack)) {
            frames.insert(at, entry);
        }
        frames
    }

    /// The call whose package and module are charged with an origin's blocks: that of the
    /// dependency that the application called, or else the one that names the site.
    pub fn charged_call(&self, origin: OriginId) -> &Call<'t> {
        let entry = self.sites().own.entry(self.trace.origins[origin].stack);
        entry.map_or_else(|| self.naming_call(self.site_of(origin)), |id| &self.calls[id])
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
