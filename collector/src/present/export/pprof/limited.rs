//! A profile that keeps within a server's limits, with all its totals.
//!
//! The largest stacks stay whole. The others are summed by site, and the smallest sites into one.

use std::io::Write;

use anyhow::Result;
use hashbrown::HashMap;
use prost::Message;

use super::builder::{Builder, SAMPLE_TYPES, gzip, values};
use super::proto::{self, Sample};
use crate::analysis::{Figures, Metric, Selection, SiteId};
use crate::trace::{OriginId, Pseudo};

/// The outermost frame of the stacks that were summed.
const SUMMED: &str = "[smaller stacks]";

pub struct Limits {
    pub samples: usize,
    /// The size before compression.
    pub bytes: usize,
    pub depth: usize,
}

/// The profile has no labels and no comments, and is dated `unix_nanos`.
pub fn write_within(selection: &Selection, limits: &Limits, unix_nanos: u64) -> Result<Vec<u8>> {
    let origins = selection.origins().map(|(id, &figures)| (id, figures));
    let origins = largest_first(selection, origins.collect());
    let mut max_samples = limits.samples;
    let bytes = loop {
        let profile = build(selection, &origins, max_samples, limits.depth);
        let count = profile.sample.len();
        let bytes = proto::Profile { time_nanos: unix_nanos, ..profile }.encode_to_vec();
        if bytes.len() <= limits.bytes || max_samples == 0 {
            break bytes;
        }
        max_samples = count.min(max_samples) * limits.bytes / bytes.len() * 9 / 10;
    };
    let mut encoder = gzip(Vec::new());
    encoder.write_all(&bytes)?;
    Ok(encoder.finish()?)
}

/// Sorts by the largest share that each has of any metric, and drops those whose figures are zero.
fn largest_first<K: Ord>(selection: &Selection, mut all: Vec<(K, Figures)>) -> Vec<(K, Figures)> {
    let share = |figures: &Figures| {
        let of = |metric| figures.get(metric) as f64 / selection.total.get(metric).max(1) as f64;
        SAMPLE_TYPES.iter().map(|&(metric, ..)| of(metric)).fold(0.0, f64::max)
    };
    all.retain(|(_, figures)| share(figures) > 0.0);
    all.sort_by(|a, b| share(&b.1).total_cmp(&share(&a.1)).then(a.0.cmp(&b.0)));
    all
}

fn build(
    selection: &Selection,
    origins: &[(OriginId, Figures)],
    max_samples: usize,
    depth: usize,
) -> proto::Profile {
    let (trace, sites) = (selection.trace, selection.profile.sites());
    let mut builder = Builder::new(selection);
    let mut samples = builder.earlier_samples();
    let max_samples = max_samples.saturating_sub(samples.len());
    let mut add = |location_id, figures: &Figures| {
        samples.push(Sample { location_id, value: values(figures), label: Vec::new() });
    };

    let site_samples =
        if origins.len() <= max_samples { 0 } else { sites.all.len().min(max_samples / 2) + 1 };
    let (whole, rest) =
        origins.split_at(max_samples.saturating_sub(site_samples).min(origins.len()));
    let mut cut = None;
    for (origin, figures) in whole {
        let mut frames = trace.stack(trace.origins[*origin].stack);
        let mut stack: Vec<_> =
            frames.by_ref().take(depth).map(|it| builder.location(it)).collect();
        if frames.next().is_some() {
            stack.pop();
            stack.push(*cut.get_or_insert_with(|| builder.marker(Pseudo::CutAtMaxDepth.name())));
        }
        add(stack, figures);
    }

    if !rest.is_empty() {
        let mut by_site = HashMap::<SiteId, Figures>::new();
        rest.iter().for_each(|(id, it)| *by_site.entry(sites.of_origin[*id]).or_default() += it);
        let by_site = largest_first(selection, by_site.into_iter().collect());
        let (named, smallest) = by_site.split_at((site_samples - 1).min(by_site.len()));
        let summed = builder.marker(SUMMED);
        for (site, figures) in named {
            let calls = selection.profile.frames(*site).into_iter().map(|call| builder.call(call));
            add(calls.chain([summed]).collect(), figures);
        }
        if !smallest.is_empty() {
            add(vec![summed], &smallest.iter().map(|it| &it.1).sum());
        }
    }
    proto::Profile { sample: samples, ..builder.finish(Metric::LiveBytes, &[]) }
}
