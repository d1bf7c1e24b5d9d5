//! The first pass of a rollup: what the trace holds, and when.

use std::cmp::Reverse;

use anyhow::Result;
use hashbrown::HashMap;

use super::Source;
use super::limits::Load;
use crate::trace::{
    GraphInfo, Id, Notice, Numbering, ProcessId, Record, Rollup, Span, Table, Time,
};

/// How many notices of one kind are kept, and how many of those about one program.
const NOTICES: u64 = 200;
const NOTICES_PER_PROGRAM: u64 = 10;

/// Ids are as a reader has them in memory.
#[derive(Default)]
pub struct Survey {
    /// Each with the time of the overall peak, if that was raised in it.
    pub buckets: Vec<(Span, Option<Time>)>,
    pub lives: Table<ProcessId, Life>,
    pub snapshots: Vec<Time>,
    /// Each with its size.
    pub graphs: Vec<(GraphInfo, u64)>,
    /// Whether each notice is worth keeping.
    pub notices: Vec<bool>,
    pub earlier: Rollup,
    pub load: Load,
}

pub struct Life {
    /// The same number for the same path.
    pub executable: usize,
    pub start: Time,
    /// When it ended, and the index of the bucket that it ended in.
    pub end: Option<(Time, usize)>,
    /// As in its record.
    pub merged: u64,
    /// It crashed or grew unexplained, which a sum of processes would not show.
    pub shows_gap: bool,
}

impl Survey {
    pub fn of(source: &Source) -> Result<Self> {
        let (mut survey, mut numbering) = (Self::default(), Numbering::default());
        let (mut executables, mut notices) = (HashMap::new(), Notices::default());
        let (mut images, mut crashes) = (HashMap::new(), HashMap::new());
        let mut growths = HashMap::<ProcessId, Growth>::new();
        let mut earlier_graphs = 0;
        source.each(|mut record| {
            numbering.apply(&mut record);
            survey.load.add(&record);
            match record {
                Record::Process(process) => {
                    let next = executables.len();
                    let executable = *executables.entry(process.executable).or_insert(next);
                    let (start, merged) = (process.start, process.merged);
                    images.insert((process.pid, start), ProcessId::from_index(survey.lives.len()));
                    survey.lives.push(Life {
                        executable,
                        start,
                        end: None,
                        merged,
                        shows_gap: false,
                    });
                }
                Record::Bucket(bucket) => {
                    // A library's first events can be stamped just before its process's start.
                    for peak in &bucket.peaks {
                        if let Some(life) = peak.process.map(|id| &mut survey.lives[id]) {
                            life.start = life.start.min(peak.time);
                        }
                    }
                    let overall = bucket.peaks.iter().find(|peak| peak.process.is_none());
                    survey.buckets.push((bucket.span, overall.map(|peak| peak.time)));
                }
                Record::ProcessEnd(end) => {
                    let bucket = survey.buckets.len().checked_sub(1);
                    let life = &mut survey.lives[end.process];
                    life.end = bucket.map(|bucket| (end.time, bucket));
                    life.shows_gap = end.ending.is_fault()
                        && admit(crashes.entry(life.executable).or_default(), NOTICES_PER_PROGRAM);
                }
                Record::Graph(info) => {
                    survey.graphs.push((info, survey.load.graph_bytes - earlier_graphs));
                    earlier_graphs = survey.load.graph_bytes;
                }
                Record::Snapshot(snapshot) => survey.snapshots.push(snapshot.time),
                Record::Notice(Notice::UnexplainedGrowth { pid, start, bytes }) => {
                    let growth = Growth { bytes, notice: survey.notices.len() };
                    growths.extend(images.get(&(pid, start)).map(|&id| (id, growth)));
                    survey.notices.push(false);
                }
                Record::Notice(notice) => survey.notices.push(notices.keeps(notice)),
                Record::Rollup(rollup) => survey.earlier = rollup,
                _ => {}
            }
            Ok(())
        })?;
        survey.keep_largest(growths);
        Ok(survey)
    }

    /// Keeps the notices of the images of each program that grew most.
    fn keep_largest(&mut self, growths: HashMap<ProcessId, Growth>) {
        let mut growths = Vec::from_iter(growths);
        growths.sort_unstable_by_key(|(id, growth)| (Reverse(growth.bytes), *id));
        let mut counts = HashMap::new();
        for (id, growth) in growths {
            let life = &mut self.lives[id];
            if admit(counts.entry(life.executable).or_default(), NOTICES_PER_PROGRAM) {
                (life.shows_gap, self.notices[growth.notice]) = (true, true);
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

fn admit(count: &mut u64, limit: u64) -> bool {
    *count += 1;
    *count <= limit
}

/// A service can cause the same notice all week.
#[derive(Default)]
struct Notices {
    kinds: [u64; 5],
    programs: HashMap<String, u64>,
}

impl Notices {
    fn keeps(&mut self, notice: Notice) -> bool {
        let kind = match notice {
            Notice::Incomplete(_) => 0,
            Notice::Warning(_) => 1,
            Notice::Untraced { program, .. } => {
                if !admit(self.programs.entry(program).or_default(), NOTICES_PER_PROGRAM) {
                    return false;
                }
                2
            }
            Notice::UntracedChildren(_) => 3,
            Notice::Allocator { .. } => 4,
            Notice::UnexplainedGrowth { .. } => return false,
        };
        admit(&mut self.kinds[kind], NOTICES)
    }
}
