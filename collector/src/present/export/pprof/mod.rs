//! pprof's profile, with the four sample types of a Go heap profile.

mod fitted;
mod proto;
mod tables;

use std::io::Write;

use anyhow::Result;
use flate2::Compression;
use flate2::write::GzEncoder;
use prost::Message;

use super::labels;
use crate::analysis::{Metric, Selection};
use crate::trace::{Pseudo, Time};
pub use fitted::{Limits, write_within};
use proto::{Label, Sample, ValueType};
use tables::Tables;

const SAMPLE_TYPES: [(Metric, &str, &str); 4] = [
    (Metric::Allocations, "alloc_objects", "count"),
    (Metric::AllocatedBytes, "alloc_space", "bytes"),
    (Metric::LiveCount, "inuse_objects", "count"),
    (Metric::LiveBytes, "inuse_space", "bytes"),
];
/// How many samples are encoded at a time.
const BATCH: usize = 1024;

/// All metrics are written. `shown` is the one that a viewer opens with.
pub fn write(selection: &Selection, shown: Metric, out: &mut dyn Write) -> Result<()> {
    selection.profile.check_stack_volume()?;
    let trace = selection.trace;
    let mut tables = Tables::new(selection.profile);
    let mut out = GzEncoder::new(out, Compression::new(2));

    // Messages that follow each other are read as one, so the samples need not all be in memory.
    let mut origins = selection.origins().peekable();
    while origins.peek().is_some() {
        let samples = origins.by_ref().take(BATCH).filter_map(|(origin, figures)| {
            let origin = trace.origins[origin];
            let value = SAMPLE_TYPES.map(|(metric, ..)| figures.get(metric));
            let pid = (trace.processes.len() > 1).then(|| trace.processes[origin.process].pid);
            let thread = (trace.threads.len() > 1).then(|| trace.threads[origin.thread].clone());
            let labels = [("pid", pid.map(|pid| pid.to_string())), ("thread", thread)];
            (value != [0; 4]).then(|| Sample {
                location_id: trace.stack(origin.stack).map(|it| tables.location(it)).collect(),
                value: value.into(),
                label: Vec::from_iter(labels.into_iter().filter_map(|(key, text)| {
                    Some(Label { text: tables.string(&text?), key: tables.string(key) })
                })),
            })
        });
        let batch = proto::Profile { sample: samples.collect(), ..proto::Profile::default() };
        out.write_all(&batch.encode_to_vec())?;
    }
    let sample = earlier(selection, &mut tables);
    out.write_all(&proto::Profile { sample, ..proto::Profile::default() }.encode_to_vec())?;
    out.write_all(&describe(selection, shown, &comments(selection), tables).encode_to_vec())?;
    out.finish()?;
    Ok(())
}

/// The memory from before an attach, of which only the live bytes are known.
fn earlier(selection: &Selection, tables: &mut Tables) -> Vec<Sample> {
    let mut location = None;
    let samples = selection.earlier_by_process().map(|earlier| {
        let location = *location
            .get_or_insert_with(|| tables.marker(Pseudo::AllocatedBeforeCollection.name()));
        let bytes_as = |metric| if metric == Metric::LiveBytes { earlier.bytes } else { 0 };
        let pid = (selection.trace.processes.len() > 1).then(|| earlier.pid.to_string());
        Sample {
            location_id: vec![location],
            value: SAMPLE_TYPES.map(|(metric, ..)| bytes_as(metric)).into(),
            label: Vec::from_iter(
                pid.map(|pid| Label { text: tables.string(&pid), key: tables.string("pid") }),
            ),
        }
    });
    samples.collect()
}

/// All but the samples.
fn describe(
    selection: &Selection,
    shown: Metric,
    comments: &[String],
    mut tables: Tables,
) -> proto::Profile {
    let mut kind = |name, unit| ValueType { name: tables.string(name), unit: tables.string(unit) };
    let sample_type = SAMPLE_TYPES.map(|(_, name, unit)| kind(name, unit));
    let period_type = Some(kind("space", "bytes"));
    let shown = SAMPLE_TYPES.iter().zip(&sample_type).find(|((metric, ..), _)| *metric == shown);
    let began = Time::from_millis(selection.trace.start.unix_millis);
    proto::Profile {
        default_sample_type: shown.map_or(0, |(_, kind)| kind.name),
        sample_type: sample_type.into(),
        period_type,
        period: selection.sample_bytes().unwrap_or(1),
        time_nanos: began.0.saturating_add(selection.time.0),
        comment: comments.iter().map(|text| tables.string(text)).collect(),
        ..tables.message
    }
}

/// pprof heads its reports with the comments, but leaves those with a `#` to `-comments`.
fn comments(selection: &Selection) -> Vec<String> {
    let Some(note) = labels::sampling(selection) else { return Vec::new() };
    let sites = selection.site_sums().into_iter().map(|(site, figures)| {
        format!("# {}", labels::intervals(selection, site, &labels::estimates(selection, &figures)))
    });
    [format!("{note}; -comments has each site's interval")].into_iter().chain(sites).collect()
}
