//! The first pass of a rollup: what the trace holds, and when.

use std::cmp::Reverse;
use std::mem::{Discriminant, discriminant};

use anyhow::Result;
use hashbrown::HashMap;

use super::Source;
use super::limits::ReadCost;
use crate::trace::{GraphInfo, Notice, Numbering, ProcessId, Record, Rollup, Span, Table, Time};

/// How many notices of one kind are kept, and how many of those about one program.
const NOTICES: u64 = 200;
const NOTICES_PER_PROGRAM: u64 = 10;

/// Its ids are those that a reader has in memory, without the file's gaps.
#[derive(Default)]
pub struct Contents {
    /// Each with the time of the overall peak, if that was raised in it.
    pub buckets: Vec<(Span, Option<Time>)>,
    pub processes: Table<ProcessId, ProcessSummary>,
    pub snapshots: Vec<Time>,
    /// Each with its size.
    pub graphs: Vec<(GraphInfo, u64)>,
    /// Whether each notice is worth keeping.
    pub notices: Vec<bool>,
    pub earlier: Rollup,
    pub cost: ReadCost,
}

#[derive(Default)]
pub struct ProcessSummary {
    /// The same number for the same path.
    pub executable: usize,
    pub start: Time,
    /// When it ended, and the index of the bucket that it ended in.
    pub end: Option<(Time, usize)>,
    /// How many process images an earlier rollup has merged into it.
    pub merged: u64,
    /// It crashed or had unexplained growth, which a group of processes could not show.
    pub stays_apart: bool,
}

impl Contents {
    pub fn of(source: &Source) -> Result<Self> {
        let (mut contents, mut numbering) = (Self::default(), Numbering::default());
        let (mut executables, mut notices) = (HashMap::new(), Notices::default());
        let (mut images, mut crashes) = (HashMap::new(), HashMap::new());
        let mut growths = HashMap::<ProcessId, Growth>::new();
        let mut earlier_graphs = 0;
        source.each(|mut record| {
            numbering.apply(&mut record);
            contents.cost.add(&record);
            match record {
                Record::Process(process) => {
                    let next = executables.len();
                    let executable = *executables.entry(process.executable).or_insert(next);
                    let (start, merged) = (process.start, process.merged);
                    let summary =
                        ProcessSummary { executable, start, merged, ..Default::default() };
                    images.insert((process.pid, start), contents.processes.push(summary));
                }
                Record::Bucket(bucket) => {
                    // A library's first events can be stamped just before its process's start.
                    for peak in &bucket.peaks {
                        if let Some(summary) = peak.process.map(|id| &mut contents.processes[id]) {
                            summary.start = summary.start.min(peak.time);
                        }
                    }
                    let overall = bucket.peaks.iter().find(|peak| peak.process.is_none());
                    contents.buckets.push((bucket.span, overall.map(|peak| peak.time)));
                }
                Record::ProcessEnd(end) => {
                    let bucket = contents.buckets.len().checked_sub(1);
                    let summary = &mut contents.processes[end.process];
                    summary.end = bucket.map(|bucket| (end.time, bucket));
                    let crashes = crashes.entry(summary.executable).or_default();
                    summary.stays_apart =
                        end.ending.is_fault() && admit(crashes, NOTICES_PER_PROGRAM);
                }
                Record::Graph(info) => {
                    contents.graphs.push((info, contents.cost.graph_bytes - earlier_graphs));
                    earlier_graphs = contents.cost.graph_bytes;
                }
                Record::Snapshot(snapshot) => contents.snapshots.push(snapshot.time),
                Record::Notice(Notice::UnexplainedGrowth { pid, start, bytes }) => {
                    let growth = Growth { bytes, notice: contents.notices.len() };
                    growths.extend(images.get(&(pid, start)).map(|&id| (id, growth)));
                    contents.notices.push(false);
                }
                Record::Notice(notice) => contents.notices.push(notices.keeps(notice)),
                Record::Rollup(rollup) => contents.earlier = rollup,
                _ => {}
            }
            Ok(())
        })?;
        contents.keep_largest(growths);
        Ok(contents)
    }

    /// Keeps the notices of the images of each program that grew most.
    fn keep_largest(&mut self, growths: HashMap<ProcessId, Growth>) {
        let mut growths = Vec::from_iter(growths);
        growths.sort_unstable_by_key(|(id, growth)| (Reverse(growth.bytes), *id));
        let mut counts = HashMap::new();
        for (id, growth) in growths {
            let summary = &mut self.processes[id];
            if admit(counts.entry(summary.executable).or_default(), NOTICES_PER_PROGRAM) {
                (summary.stays_apart, self.notices[growth.notice]) = (true, true);
            }
        }
    }

    pub fn now(&self) -> Time {
        self.buckets.last().map_or(Time(0), |(span, _)| span.end)
    }
}

/// The last notice of an image's unexplained growth.
struct Growth {
    bytes: u64,
    notice: usize,
}

/// Counts one more, and returns whether that is still within the limit.
fn admit(count: &mut u64, limit: u64) -> bool {
    *count += 1;
    *count <= limit
}

/// Counts notices in order to limit them, as a service can cause the same one all week.
#[derive(Default)]
struct Notices {
    kinds: HashMap<Discriminant<Notice>, u64>,
    programs: HashMap<String, u64>,
}

impl Notices {
    fn keeps(&mut self, notice: Notice) -> bool {
        let of_kind = self.kinds.entry(discriminant(&notice)).or_default();
        if let Notice::Untraced { program, .. } = notice
            && !admit(self.programs.entry(program).or_default(), NOTICES_PER_PROGRAM)
        {
            return false;
        }
        admit(of_kind, NOTICES)
    }
}
