//! Valgrind's massif format, which `ms_print` reads: totals over time, some of them with a tree.

mod tree;

use std::io::Write;

use anyhow::Result;

use super::labels;
use crate::analysis::{Metric, PointKind, Selection};
use crate::trace::{Id, StackId};
use tree::without_comments;

/// These two are massif's own defaults.
const SNAPSHOTS: u64 = 100;
const DETAILED_EVERY: usize = 10;

pub fn write(selection: &Selection, out: &mut dyn Write) -> Result<()> {
    selection.profile.check_stack_volume()?;
    write_header(selection, out)?;

    let trace = selection.trace;
    let points = selection.timeline(SNAPSHOTS);
    let totals = selection.live_bytes_at(&points, 1, |_| 0).concat();
    // What a filter keeps need not be highest at the peak of the whole heap.
    let peak = (0..points.len()).max_by_key(|&at| (totals[at], points[at].kind == PointKind::Peak));
    let is_detailed = |at: usize| {
        Some(at) == peak || at + 1 == points.len() || (at + 1).is_multiple_of(DETAILED_EVERY)
    };
    let detailed =
        Vec::from_iter((0..points.len()).filter(|&at| is_detailed(at)).map(|at| points[at]));
    let stack_of = |origin| trace.origins[origin].stack.index();
    let mut rows = selection.live_bytes_at(&detailed, trace.frames.len(), stack_of).into_iter();

    for (at, (point, total)) in points.iter().zip(totals).enumerate() {
        let time = point.time.millis();
        writeln!(out, "#-----------\nsnapshot={at}\n#-----------\ntime={time}")?;
        writeln!(out, "mem_heap_B={total}\nmem_heap_extra_B=0\nmem_stacks_B=0")?;
        let Some(row) = is_detailed(at).then(|| rows.next()).flatten() else {
            writeln!(out, "heap_tree=empty")?;
            continue;
        };
        writeln!(out, "heap_tree={}", if Some(at) == peak { "peak" } else { "detailed" })?;
        let stacks = (0..).map(StackId).zip(row).filter(|&(_, bytes)| bytes > 0);
        tree::write(selection.profile, stacks, out)?;
    }
    Ok(())
}

fn write_header(selection: &Selection, out: &mut dyn Write) -> Result<()> {
    match labels::sampling(selection) {
        None => writeln!(out, "desc: heaptrace")?,
        Some(note) => {
            writeln!(out, "desc: heaptrace. {note}")?;
            for (site, figures) in selection.site_sums() {
                let metrics = [Metric::PeakBytes, Metric::LiveBytes];
                let estimates = metrics.map(|it| labels::estimate(selection, &figures, it));
                if estimates.iter().any(|(_, estimate)| estimate.value > 0) {
                    let text = labels::intervals(selection, site, &estimates);
                    writeln!(out, "desc:   {}", without_comments(&text))?;
                }
            }
        }
    }
    let command = without_comments(&selection.trace.start.command.join(" "));
    Ok(writeln!(out, "cmd: {command}\ntime_unit: ms")?)
}
