//! Deleting snapshots from a trace, and copying one out of it. A snapshot's graphs go with it.

use std::io::Write;

use anyhow::Result;

use super::Source;
use crate::trace::{End, Ending, GraphInfo, Id, LimitEvent, Notice, Record, Snapshot, Writer};

/// Copies all but these snapshots.
pub fn delete(source: &Source, output: impl Write, deleted: &[Snapshot]) -> Result<()> {
    let mut writer = Writer::new(output)?;
    let keeps_graph = |info: &GraphInfo| !deleted.iter().any(|it| it.owns(info));
    source.each_with_graphs(keeps_graph, |record| match &record {
        Record::Snapshot(snapshot) if deleted.contains(snapshot) => Ok(()),
        Record::Resident(it) if deleted.iter().any(|one| it.snapshot == Some(one.time)) => Ok(()),
        Record::TreeResident(it) if deleted.iter().any(|one| it.time == Some(one.time)) => Ok(()),
        _ => Ok(writer.write(&record)?),
    })?;
    Ok(writer.flush()?)
}

/// Writes the trace of a recording that had only this snapshot, and was stopped at it. `graphs` is
/// how many the snapshot has.
pub fn extract(
    source: &Source,
    output: impl Write,
    snapshot: &Snapshot,
    mut graphs: usize,
) -> Result<()> {
    let mut writer = Writer::new(output)?;
    let (mut passed, mut locations, mut modules, mut origins) = (false, 0, 0, 0);
    let mut processes = 0;
    let keeps_graph = |info: &GraphInfo| snapshot.owns(info);
    source.each_with_graphs(keeps_graph, |mut record| {
        // Names and graphs can be written after their snapshot, and so can the definitions they need.
        let keeps = match &mut record {
            Record::Snapshot(other) => {
                passed |= other == snapshot;
                other == snapshot
            }
            Record::Names(names) => {
                names.locations.retain(|(id, _)| id.index() < locations);
                names.modules.retain(|(id, _)| id.index() < modules);
                true
            }
            Record::Graph(_) => {
                graphs = graphs.saturating_sub(1);
                true
            }
            Record::Bucket(bucket) => bucket.span.end <= snapshot.time,
            Record::Highs(highs) => highs.time < snapshot.time,
            Record::ProcessEnd(end) => !passed && end.time < snapshot.time,
            // These are written when a gap is found, which can be long after it began.
            Record::Notice(Notice::Allocator { .. } | Notice::Incomplete(_)) => true,
            Record::Notice(_) | Record::OwnPeaks(_) => !passed,
            Record::Resident(it) => {
                // Other threads go on while a program's own snapshot is measured.
                it.pinned.retain(|(id, _)| id.index() < origins);
                it.untouched.retain(|(id, _)| id.index() < origins);
                it.snapshot == Some(snapshot.time)
            }
            Record::TreeResident(it) => {
                it.members.retain(|member| member.process.index() < processes);
                it.copied.retain(|(id, _)| id.index() < origins);
                it.time == Some(snapshot.time)
            }
            Record::Rollup(rollup) => {
                rollup.until = rollup.until.min(snapshot.time);
                true
            }
            Record::Limit(LimitEvent::Use(usage)) => usage.time <= snapshot.time,
            Record::Limit(LimitEvent::Kill(kill)) => kill.time <= snapshot.time,
            Record::Limit(_) | Record::End(_) => false,
            _ => !passed || graphs > 0,
        };
        match &record {
            _ if !keeps => return Ok(()),
            Record::Locations(new) => locations += new.len(),
            Record::Module(_) => modules += 1,
            Record::Process(_) => processes += 1,
            Record::Origins(new) => origins += new.len(),
            _ => {}
        }
        Ok(writer.write(&record)?)
    })?;
    writer.write(&Record::End(End { time: snapshot.time, ending: Ending::StillRunning }))?;
    Ok(writer.flush()?)
}
