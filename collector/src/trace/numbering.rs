//! Closes the gaps in a file's process and origin ids.
//!
//! Compaction drops definitions, but the collector goes on using the ids that it gave out. So the
//! file keeps those and marks the gaps, and a reader numbers what is left from 0.

use super::{Id, Location, OriginId, ProcessId, Record};

/// The gaps among the ids of one kind.
#[derive(Clone, Debug, Default)]
pub struct IdGaps {
    /// For each gap: how many ids were defined before it, and how many skipped up to its end.
    gaps: Vec<(u64, u64)>,
    defined: u64,
}

impl IdGaps {
    fn skip(&mut self, count: u32) {
        if count > 0 {
            self.gaps.push((self.defined, self.skipped(self.gaps.len()) + u64::from(count)));
        }
    }

    fn skipped(&self, gaps: usize) -> u64 {
        self.gaps[..gaps].last().map_or(0, |&(_, skipped)| skipped)
    }

    /// What an id of the file is in memory. One in a gap gives an id that is never defined.
    pub fn in_memory<I: Id>(&self, id: I) -> I {
        let id = id.index() as u64;
        let gaps = self.gaps.partition_point(|&(defined, skipped)| defined + skipped <= id);
        let index = id - self.skipped(gaps);
        let is_in_gap = self.gaps.get(gaps).is_some_and(|&(defined, _)| defined <= index);
        I::from_index(if is_in_gap { u32::MAX as usize } else { index as usize })
    }

    pub fn in_file<I: Id>(&self, id: I) -> I {
        let gaps = self.gaps.partition_point(|&(defined, _)| defined <= id.index() as u64);
        I::from_index(id.index() + self.skipped(gaps) as usize)
    }

    /// The file's id for its next definition.
    pub fn next(&self) -> u64 {
        self.defined + self.skipped(self.gaps.len())
    }
}

#[derive(Clone, Debug, Default)]
pub struct Numbering {
    pub processes: IdGaps,
    pub origins: IdGaps,
}

impl Numbering {
    pub fn has_gaps(&self) -> bool {
        !self.processes.gaps.is_empty() || !self.origins.gaps.is_empty()
    }

    /// Gives the next record of a file the ids that it has in memory.
    pub fn apply(&mut self, record: &mut Record) {
        match record {
            Record::Process(_) => self.processes.defined += 1,
            Record::Origins(origins) => self.origins.defined += origins.len() as u64,
            Record::Skip { processes, origins } => {
                self.processes.skip(*processes);
                self.origins.skip(*origins);
            }
            _ => {}
        }
        if self.has_gaps() {
            let Self { processes, origins } = self;
            record.renumber(|id| *id = processes.in_memory(*id), |id| *id = origins.in_memory(*id));
        }
    }
}

impl Record {
    /// As [`super::Bucket::renumber`], for any record. The ids inside a packed graph are left out.
    pub fn renumber(&mut self, process: impl Fn(&mut ProcessId), origin: impl Fn(&mut OriginId)) {
        match self {
            Self::Locations(locations) => {
                for location in locations {
                    if let Location::Generated { process: id, .. } = location {
                        process(id);
                    }
                }
            }
            Self::Origins(origins) => origins.iter_mut().for_each(|it| process(&mut it.process)),
            Self::Bucket(bucket) => bucket.renumber(process, origin),
            Self::ProcessEnd(end) => {
                process(&mut end.process);
                end.live.iter_mut().for_each(|it| origin(&mut it.origin));
            }
            Self::Graph(info) => process(&mut info.process),
            Self::Resident(it) => {
                process(&mut it.process);
                it.pinned.iter_mut().chain(&mut it.untouched).for_each(|(id, _)| origin(id));
            }
            Self::TreeResident(it) => {
                it.members.iter_mut().for_each(|it| process(&mut it.process));
                it.copied.iter_mut().for_each(|(id, _)| origin(id));
            }
            Self::OwnPeaks(it) => {
                process(&mut it.process);
                it.origins.iter_mut().for_each(|it| origin(&mut it.origin));
            }
            Self::Highs(it) => {
                it.processes.iter_mut().for_each(|(id, _)| process(id));
                it.origins.iter_mut().for_each(|(id, _)| origin(id));
            }
            // No wildcard: whoever adds a record decides here whether it holds such ids.
            Self::Start(_)
            | Self::Process(_)
            | Self::ThreadName(_)
            | Self::Module(_)
            | Self::Frames(_)
            | Self::Names(_)
            | Self::Notice(_)
            | Self::Earlier(_)
            | Self::Inspection(_)
            | Self::Limit(_)
            | Self::End(_)
            | Self::Snapshot(_)
            | Self::Types(_)
            | Self::GraphPart(_)
            | Self::Skip { .. }
            | Self::Rollup(_) => {}
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn gaps_are_closed_and_opened_again() {
        // The file defines 2, 3 and 9.
        let mut ids = IdGaps::default();
        for (skip, define) in [(2, 2), (1, 0), (4, 1), (3, 0)] {
            ids.skip(skip);
            ids.defined += define;
        }
        let defined = (0..13).map(OriginId).filter(|&id| ids.in_memory(id).0 != u32::MAX);
        let pairs: Vec<_> = defined.map(|id| (id.0, ids.in_memory(id).0)).collect();
        assert_eq!(pairs, [(2, 0), (3, 1), (9, 2)]);
        assert_eq!([0, 1, 2, 3].map(|id| ids.in_file(OriginId(id)).0), [2, 3, 9, 13]);
        assert_eq!(ids.next(), 13);
    }
}
