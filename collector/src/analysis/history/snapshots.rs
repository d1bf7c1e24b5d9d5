//! What was live at each snapshot, in one pass over the trace.

use crate::analysis::replay::arithmetic::at_least_zero;
use crate::analysis::{Moment, Selection};
use crate::trace::{Amount, Snapshot, Time};

pub struct SnapshotFigures<'t> {
    pub snapshot: &'t Snapshot,
    pub live: Amount,
    pub graphs: usize,
}

impl<'t> Selection<'t> {
    /// The snapshots up to the chosen moment, oldest first.
    pub fn snapshots(&self) -> Vec<SnapshotFigures<'t>> {
        let is_past = |it: &&Snapshot| self.query.at == Moment::End || it.time <= self.time;
        let mut snapshots: Vec<_> = self.trace.snapshots.iter().filter(is_past).collect();
        snapshots.sort_by_key(|snapshot| snapshot.time);
        let mut changes = vec![Amount::ZERO; snapshots.len() + 1];
        self.changes(Time(0), Time(u64::MAX), |time, _, change| {
            changes[snapshots.partition_point(|it| it.time <= time)] += change
        });
        let mut sum = Amount::ZERO;
        let figures = snapshots.into_iter().zip(changes).map(|(snapshot, change)| {
            sum += change;
            let graphs = self.trace.graphs.iter().filter(|it| snapshot.owns(&it.info)).count();
            SnapshotFigures { snapshot, live: at_least_zero(sum), graphs }
        });
        figures.collect()
    }
}
