//! Sums short-lived processes into one, so that a trace does not grow with every `fork`.
//!
//! A group takes the id of its first member, and each of its origins the id of the first one with
//! that thread and stack. So no id is new, and sites keep their numbers.

use std::collections::BTreeMap;

use hashbrown::HashMap;

use super::plan::Plan;
use crate::trace::{
    Amount, Bucket, Ending, Id, Origin, OriginId, PeakCorrection, Process, ProcessEnd, ProcessId,
    Table,
};

pub struct ProcessMerger<'p> {
    plan: &'p Plan,
    /// Each origin's own process, and the origin that it becomes.
    origins: Table<OriginId, (ProcessId, OriginId)>,
    shared: HashMap<Origin, OriginId>,
}

impl<'p> ProcessMerger<'p> {
    pub fn new(plan: &'p Plan) -> Self {
        Self { plan, origins: Table::default(), shared: HashMap::new() }
    }

    pub fn process_of(&self, origin: OriginId) -> ProcessId {
        self.origins[origin].0
    }

    /// The record to write for a process: its own, its group's if it is the first member, or none.
    pub fn define_process(&self, id: ProcessId, process: Process) -> Option<Process> {
        if self.plan.group_of[id].is_none() {
            return Some(process);
        }
        let &(merged, start) = self.plan.groups.get(&id)?;
        let command = vec![process.executable.clone()];
        Some(Process { pid: 0, command, start, merged, ..process })
    }

    /// Takes the next origin. Returns its id, unless an earlier one stands for it.
    pub fn define_origin(&mut self, origin: Origin) -> Option<OriginId> {
        let id = OriginId::from_index(self.origins.len());
        let target = self.plan.group_of[origin.process]
            .map_or(id, |process| *self.shared.entry(Origin { process, ..origin }).or_insert(id));
        self.origins.push((origin.process, target));
        (target == id).then_some(id)
    }

    /// The id of a process after the merge.
    pub fn process(&self, id: ProcessId) -> ProcessId {
        self.plan.group_of[id].unwrap_or(id)
    }

    /// The id of an origin after the merge.
    pub fn origin(&self, id: OriginId) -> OriginId {
        self.origins[id].1
    }

    /// Gives each group that ends in this bucket one end record, and the highest peak of its members.
    /// Returns whether there was such a group.
    pub fn merge(&self, bucket: &mut Bucket, ends: &mut Vec<ProcessEnd>) -> bool {
        let group = |id: ProcessId| self.plan.group_of[id];
        let mut groups: BTreeMap<ProcessId, Vec<ProcessEnd>> = BTreeMap::new();
        for end in std::mem::take(ends) {
            match group(end.process) {
                Some(group) => groups.entry(group).or_default().push(end),
                None => ends.push(end),
            }
        }
        let mut peaks: Vec<_> =
            bucket.peaks.extract_if(.., |peak| peak.process.and_then(group).is_some()).collect();
        peaks.sort_by_key(|peak| peak.live.bytes);
        let mut highest: HashMap<_, _> =
            peaks.into_iter().map(|peak| (peak.process.and_then(group), peak)).collect();

        let (time, any) = (bucket.span.start, !groups.is_empty());
        for (process, members) in groups {
            if let Some(mut peak) = highest.remove(&Some(process)) {
                // What the others left is live in the group, and was no part of this peak.
                let others = members.iter().filter(|end| Some(end.process) != peak.process);
                let left = others.flat_map(|end| &end.live);
                peak.corrections.extend(left.map(|it| PeakCorrection {
                    origin: it.origin,
                    amount: Amount::ZERO - it.amount,
                }));
                peak.time = time;
                bucket.peaks.push(peak);
            }
            let live = members.into_iter().flat_map(|end| end.live).collect();
            ends.push(ProcessEnd { process, time, ending: Ending::Unknown, live });
        }
        any
    }
}
