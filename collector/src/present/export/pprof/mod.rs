//! pprof's profile, with the four sample types of a Go heap profile.

mod builder;
mod limited;
mod proto;

use std::io::Write;

use anyhow::Result;
use itertools::Itertools;
use prost::Message;

use super::labels;
use crate::analysis::{Metric, Selection};
use crate::trace::Origin;
use builder::{Builder, gzip, values};
pub use limited::{Limits, write_within};
use proto::Sample;

/// How many samples are encoded at a time.
const BATCH: usize = 1024;

/// All metrics are written. `shown` is the one that a viewer opens with.
pub fn write(selection: &Selection, shown: Metric, out: &mut dyn Write) -> Result<()> {
    selection.profile.check_stack_volume()?;
    let trace = selection.trace;
    let (mut builder, mut out) = (Builder::new(selection), gzip(out));

    // Messages that follow each other are read as one, so the samples need not all be in memory.
    let encode = |sample| proto::Profile { sample, ..proto::Profile::default() }.encode_to_vec();
    for batch in &selection.origins().chunks(BATCH) {
        let samples = batch.filter_map(|(origin, figures)| {
            let (Origin { process, thread, stack }, value) =
                (trace.origins[origin], values(figures));
            value.iter().find(|&&it| it != 0)?;
            let location_id = trace.stack(stack).map(|it| builder.location(it)).collect();
            let label = builder.labels(trace.processes[process].pid, Some(thread));
            Some(Sample { location_id, value, label })
        });
        out.write_all(&encode(samples.collect()))?;
    }
    out.write_all(&encode(builder.earlier_samples()))?;
    out.write_all(&builder.finish(shown, &comments(selection)).encode_to_vec())?;
    out.finish()?;
    Ok(())
}

/// pprof heads its reports with the comments, but leaves those with a `#` to `-comments`.
fn comments(selection: &Selection) -> Vec<String> {
    let Some(note) = labels::sampling(selection) else { return Vec::new() };
    let sites = selection.site_sums().into_iter().map(|(site, figures)| {
        format!("# {}", labels::intervals(selection, site, &labels::estimates(selection, &figures)))
    });
    [format!("{note}; -comments has each site's interval")].into_iter().chain(sites).collect()
}
