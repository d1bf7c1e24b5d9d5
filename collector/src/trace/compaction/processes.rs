//! Sums short-lived processes into one, so that a trace does not grow with every `fork`.
//!
//! A group takes the id of its first member, and each of its origins the id of the first one with
//! that thread and stack. So no id is new, and sites keep their numbers.

use std::collections::BTreeMap;

use hashbrown::HashMap;

use super::plan::Plan;
use crate::trace::{
    Amount, Bucket, Ending, Id, Origin, OriginId, Process, ProcessEnd, ProcessId, Share, Table,
};

pub struct Folder<'p> {
    plan: &'p Plan,
    /// Each origin's own process, and the origin that it becomes.
    origins: Table<OriginId, (ProcessId, OriginId)>,
    shared: HashMap<Origin, OriginId>,
}

impl<'p> Folder<'p> {
    pub fn new(plan: &'p Plan) -> Self {
        Self { plan, origins: Table::default(), shared: HashMap::new() }
    }

    pub fn process_of(&self, origin: OriginId) -> ProcessId {
        self.origins[origin].0
    }

    /// What is left of a process's definition.
    pub fn define_process(&self, id: ProcessId, process: Process) -> Option<Process> {
        if self.plan.leaders[id].is_none() {
            return Some(process);
        }
        let &(merged, start) = self.plan.groups.get(&id)?;
        let command = vec![process.executable.clone()];
        Some(Process { pid: 0, command, start, merged, ..process })
    }

    /// Takes the next origin. Returns its id, unless an earlier one stands for it.
    pub fn define_origin(&mut self, origin: Origin) -> Option<OriginId> {
        let id = OriginId::from_index(self.origins.len());
        let target = self.plan.leaders[origin.process]
            .map_or(id, |process| *self.shared.entry(Origin { process, ..origin }).or_insert(id));
        self.origins.push((origin.process, target));
        (target == id).then_some(id)
    }

    /// What a process becomes.
    pub fn process(&self, id: ProcessId) -> ProcessId {
        self.plan.leaders[id].unwrap_or(id)
    }

    /// What an origin becomes.
    pub fn origin(&self, id: OriginId) -> OriginId {
        self.origins[id].1
    }

    /// Leaves each group in a merged bucket one end, and the highest peak of its members. Returns
    /// whether there was any.
    pub fn fold(&self, bucket: &mut Bucket, ends: &mut Vec<ProcessEnd>) -> bool {
        let leader = |id: ProcessId| self.plan.leaders[id];
        let mut groups: BTreeMap<ProcessId, Vec<ProcessEnd>> = BTreeMap::new();
        for end in std::mem::take(ends) {
            match leader(end.process) {
                Some(leader) => groups.entry(leader).or_default().push(end),
                None => ends.push(end),
            }
        }
        let mut peaks: Vec<_> =
            bucket.peaks.extract_if(.., |peak| peak.process.and_then(leader).is_some()).collect();
        peaks.sort_by_key(|peak| peak.live.bytes);
        let mut highest: HashMap<_, _> =
            peaks.into_iter().map(|peak| (peak.process.and_then(leader), peak)).collect();

        let (time, any) = (bucket.span.start, !groups.is_empty());
        for (process, members) in groups {
            if let Some(mut peak) = highest.remove(&Some(process)) {
                // What the others left is live in the group, and was no part of this peak.
                let others = members.iter().filter(|end| Some(end.process) != peak.process);
                let left = others.flat_map(|end| &end.live);
                peak.corrections.extend(
                    left.map(|it| Share { origin: it.origin, amount: Amount::ZERO - it.amount }),
                );
                peak.time = time;
                bucket.peaks.push(peak);
            }
            let live = members.into_iter().flat_map(|end| end.live).collect();
            ends.push(ProcessEnd { process, time, ending: Ending::Unknown, live });
        }
        any
    }
}
