//! The recording in Prometheus's text format.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::io::{self, Write};

use itertools::Itertools;

use crate::analysis::{Figures, Metric, Overall, Selection};

/// Every site is a time series for the server to keep, so only the largest get one.
const SITES: usize = 20;
/// In characters.
const LABEL_LENGTH: usize = 200;

pub fn write(selection: &Selection, overall: Overall, out: &mut dyn Write) -> io::Result<()> {
    let Figures { allocated, live, .. } = selection.total;
    let Overall { peak_bytes, resident_bytes, processes, lost_events, complete } = overall;
    let complete = u64::from(complete);
    let sample_bytes = selection.sample_bytes().unwrap_or(0);
    for (name, help, value) in [
        ("live_bytes", "Bytes allocated and not yet freed.", live.bytes),
        ("live_blocks", "Blocks allocated and not yet freed.", live.count),
        ("peak_bytes", "The most live bytes so far.", peak_bytes),
        ("allocations_total", "Blocks allocated.", allocated.count),
        ("allocated_bytes_total", "Bytes allocated.", allocated.bytes),
        ("resident_bytes", "Resident size of the traced processes.", resident_bytes),
        ("processes", "Processes being traced.", processes),
        ("lost_events_total", "Events that were dropped.", lost_events),
        ("complete", "1 while no event, process or allocator is missing, else 0.", complete),
        ("sample_bytes", "Bytes per sample if the figures are estimates, else 0.", sample_bytes),
    ] {
        write_header(name, help, out)?;
        writeln!(out, "heaptrace_{name} {value}")?;
    }

    let sites = largest_sites(selection);
    write_header("site_live_bytes", "Live bytes of the largest sites.", out)?;
    for (labels, figures) in &sites {
        writeln!(out, "heaptrace_site_live_bytes{{{labels}}} {}", figures.live.bytes)?;
    }
    if sample_bytes > 0 {
        write_header("site_live_bound_bytes", "The ends of each site's 95% interval.", out)?;
        for (labels, figures) in &sites {
            let estimate = figures.estimate(Metric::LiveBytes, Some(sample_bytes));
            for (bound, bytes) in [("low", estimate.low), ("high", estimate.high)] {
                let labels = format!("{labels},bound=\"{bound}\"");
                writeln!(out, "heaptrace_site_live_bound_bytes{{{labels}}} {bytes}")?;
            }
        }
    }
    Ok(())
}

fn write_header(name: &str, help: &str, out: &mut dyn Write) -> io::Result<()> {
    let kind = if name.ends_with("_total") { "counter" } else { "gauge" };
    writeln!(out, "# HELP heaptrace_{name} {help}\n# TYPE heaptrace_{name} {kind}")
}

/// Sites with the same labels are summed, as a series may appear only once.
fn largest_sites(selection: &Selection) -> Vec<(String, Figures)> {
    let (sites, calls) = (selection.profile.sites(), &selection.profile.calls);
    let mut by_labels = BTreeMap::<String, Figures>::new();
    for (call, figures) in selection.sum_by(|id| Some(sites.all[sites.of_origin[id]].call())) {
        if figures.live.bytes > 0 {
            let call = &calls[call];
            let line = call.line.map(|line| line.to_string()).unwrap_or_default();
            let (function, file) = (quote(&call.function), quote(call.file.unwrap_or_default()));
            let labels = format!("function={function},file={file},line=\"{line}\"");
            *by_labels.entry(labels).or_default() += &figures;
        }
    }
    by_labels.into_iter().sorted_by_key(|(_, it)| Reverse(it.live.bytes)).take(SITES).collect()
}

fn quote(text: &str) -> String {
    let text: String = text.chars().take(LABEL_LENGTH).collect();
    format!("\"{}\"", text.replace('\\', r"\\").replace('"', "\\\"").replace(char::is_control, "?"))
}
