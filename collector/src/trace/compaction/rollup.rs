//! Rewrites a trace with as much old detail as the limits allow.

use std::fs::File;
use std::io;

use anyhow::Result;

use super::buckets::{BucketMerger, Chunks};
use super::contents::Contents;
use super::highs::HighMerger;
use super::limits::ReadCost;
use super::plan::{Detail, Plan};
use super::processes::ProcessMerger;
use super::{Limits, Source};
use crate::trace::coarsen::{KEPT_SPLITS, coarsen};
use crate::trace::{
    Bucket, CgroupUse, Chunk, Id, LimitEvent, Numbering, Origin, ProcessEnd, ProcessId, Record,
    Writer,
};

/// How many spans of birth an origin keeps in one list: normally, and when space is short.
const CHUNKS: usize = 48;
const FEW_CHUNKS: usize = 8;

/// Writes to the empty `output`, with no more detail than `finest`. Returns what that holds, and
/// the detail to try first next time.
pub fn roll_up(
    source: &Source,
    output: &File,
    limits: &Limits,
    finest: Detail,
) -> Result<(ReadCost, Detail)> {
    let contents = Contents::of(source)?;
    // How many times too large a trace is.
    let excess = |cost: ReadCost, size: u64, detail: Detail| {
        let counts_rows = contents.now() >= limits.grace && detail > Detail::TRENDS;
        let rows = if counts_rows { 3.0 * cost.rows as f64 / limits.rows as f64 } else { 0.0 };
        let bytes = limits.max_size.map_or(0.0, |max| {
            let room = max - cost.graph_bytes.min(max / 2);
            let share = if detail > Detail::EVEN { 0.5 } else { 0.75 };
            size.saturating_sub(cost.graph_bytes) as f64 / (room as f64 * share)
        });
        rows.max(bytes)
    };
    let (mut cost, mut size, mut buckets) = (contents.cost, source.size(), contents.buckets.len());
    let mut detail = finest;
    loop {
        let plan = Plan::new(&contents, limits, detail);
        // A trace hardly shrinks faster than its number of buckets.
        let bucket_ratio = plan.cells.len() as f64 / buckets.max(1) as f64;
        if detail == Detail::NONE || excess(cost, size, detail) * bucket_ratio <= 1.0 {
            output.set_len(0)?;
            cost = rewrite(source, output, &contents, &plan)?;
            (size, buckets) = (output.metadata()?.len(), plan.cells.len());
            match excess(cost, size, detail) {
                ..0.4 => return Ok((cost, Detail(detail.0 + 1).min(Detail::FINEST))),
                left if left <= 1.0 || detail == Detail::NONE => return Ok((cost, detail)),
                _ => {}
            }
        }
        detail.0 -= 1;
    }
}

fn rewrite(source: &Source, output: &File, contents: &Contents, plan: &Plan) -> Result<ReadCost> {
    let mut rewriter = Rewriter {
        contents,
        plan,
        writer: Writer::new(output)?,
        cost: ReadCost::default(),
        numbering: Numbering::default(),
        merged: ProcessMerger::new(plan),
        highs: HighMerger::default(),
        defined: (0, 0),
        processes: 0,
        open: None,
        notices: contents.notices.iter(),
    };
    let mut graphs = plan.graphs.iter();
    source.each_with_graphs(|_| graphs.next() == Some(&true), |it| Ok(rewriter.add(it)?))?;
    rewriter.finish()?;
    rewriter.writer.flush()?;
    Ok(rewriter.cost)
}

/// Works with ids as a reader has them in memory, and writes the file's own.
struct Rewriter<'a> {
    contents: &'a Contents,
    plan: &'a Plan,
    writer: Writer<&'a File>,
    cost: ReadCost,
    numbering: Numbering,
    merged: ProcessMerger<'a>,
    highs: HighMerger,
    /// How many process and origin ids the output has defined or skipped.
    defined: (u64, u64),
    /// How many processes have been read.
    processes: usize,
    open: Option<OpenCell>,
    notices: std::slice::Iter<'a, bool>,
}

/// The cell whose buckets are being merged, and the ends of processes that must follow it.
struct OpenCell {
    merger: BucketMerger,
    ends: Vec<ProcessEnd>,
    /// Of the cgroup's readings, the fullest and the last are kept.
    uses: Vec<CgroupUse>,
}

impl Rewriter<'_> {
    fn add(&mut self, mut record: Record) -> io::Result<()> {
        self.numbering.apply(&mut record);
        match record {
            Record::Start(_) => {
                self.write(record)?;
                self.plan.losses.iter().try_for_each(|it| self.write(Record::Rollup(it.clone())))
            }
            Record::Process(process) => {
                let id = ProcessId::from_index(self.processes);
                self.processes += 1;
                let Some(process) = self.merged.define_process(id, process) else { return Ok(()) };
                self.skip_to(self.numbering.processes.in_file(id).0.into(), self.defined.1)?;
                self.defined.0 += 1;
                self.write(Record::Process(process))
            }
            Record::Origins(origins) => self.add_origins(origins),
            Record::Bucket(bucket) => self.add_bucket(bucket),
            Record::Highs(ref highs) if self.open.is_some() => {
                self.highs.add_highs(highs);
                Ok(())
            }
            Record::ProcessEnd(end) => {
                self.highs.end_process(end.process);
                let Some(open) = &mut self.open else { return self.write(Record::ProcessEnd(end)) };
                open.ends.push(end);
                Ok(())
            }
            Record::Limit(LimitEvent::Use(usage)) => {
                let Some(OpenCell { uses, .. }) = &mut self.open else { return self.write(record) };
                let fullest = uses.iter().copied().min_by_key(CgroupUse::program_room);
                let fullest = fullest.filter(|it| it.program_room() < usage.program_room());
                *uses = fullest.into_iter().chain([usage]).collect();
                Ok(())
            }
            Record::Resident(ref it) if self.plan.group_of[it.process].is_some() => Ok(()),
            Record::OwnPeaks(ref it) if self.plan.group_of[it.process].is_some() => Ok(()),
            Record::TreeResident(mut it) => {
                it.members.retain(|member| self.plan.group_of[member.process].is_none());
                self.write(Record::TreeResident(it))
            }
            Record::Notice(_) if self.notices.next() == Some(&false) => Ok(()),
            Record::Snapshot(ref snapshot) => {
                if self.open.as_ref().is_some_and(|open| open.merger.span.end <= snapshot.time) {
                    self.close_cell()?;
                }
                self.write(record)
            }
            Record::End(_) => self.finish().and_then(|()| self.write(record)),
            Record::Skip { .. } | Record::Rollup(_) => Ok(()),
            _ => self.write(record),
        }
    }

    fn add_origins(&mut self, origins: Vec<Origin>) -> io::Result<()> {
        let kept: Vec<(u64, Origin)> = (origins.into_iter())
            .filter_map(|origin| {
                let id = self.merged.define_origin(origin)?;
                Some((self.numbering.origins.in_file(id).0.into(), origin))
            })
            .collect();
        for run in kept.chunk_by(|a, b| a.0 + 1 == b.0) {
            self.skip_to(self.defined.0, run[0].0)?;
            self.defined.1 += run.len() as u64;
            self.write(Record::Origins(run.iter().map(|&(_, origin)| origin).collect()))?;
        }
        Ok(())
    }

    fn add_bucket(&mut self, bucket: Box<Bucket>) -> io::Result<()> {
        if self.open.as_ref().is_none_or(|open| open.merger.span.end <= bucket.span.start) {
            self.close_cell()?;
            self.highs.start_cell();
            let cell = &self.plan.cells[self.plan.cell_at(bucket.span.start)];
            let (merger, ends) = (BucketMerger::new(cell.span), Vec::new());
            self.open =
                self.plan.is_rebuilt(cell).then_some(OpenCell { merger, ends, uses: Vec::new() });
        }
        self.highs.add_bucket(&bucket, |id| self.merged.process_of(id));
        let Some(open) = &mut self.open else { return self.write(Record::Bucket(bucket)) };
        open.merger.add(*bucket, self.plan, |id| self.merged.process_of(id));
        Ok(())
    }

    fn close_cell(&mut self) -> io::Result<()> {
        let Some(OpenCell { merger, mut ends, uses }) = self.open.take() else {
            return Ok(());
        };
        let (span, mut bucket) = (merger.span, merger.finish());
        if self.merged.merge(&mut bucket, &mut ends) {
            bucket
                .renumber(|id| *id = self.merged.process(*id), |id| *id = self.merged.origin(*id));
            let mut merger = BucketMerger::new(span);
            merger.add(bucket, self.plan, |id| self.merged.process_of(id));
            bucket = merger.finish();
        }
        let snapshots = &self.contents.snapshots;
        let earlier = &snapshots[..snapshots.partition_point(|&time| time < span.end)];
        let edges = &earlier[earlier.len().saturating_sub(KEPT_SPLITS)..];
        let limit = if self.plan.detail > Detail::EVEN { CHUNKS } else { FEW_CHUNKS };
        bucket.deaths = coarsen(bucket.deaths, span.end, edges, limit);
        self.write(Record::Bucket(Box::new(bucket)))?;
        uses.into_iter().try_for_each(|it| self.write(Record::Limit(LimitEvent::Use(it))))?;
        if let Some(highs) = self.highs.finish(span.start, |id| self.plan.group_of[id].is_none()) {
            self.write(Record::Highs(highs))?;
        }
        for end in ends {
            let mut live = Chunks::default();
            for chunk in end.live {
                let (origin, born) =
                    (self.merged.origin(chunk.origin), self.plan.widen(chunk.born));
                live.add(Chunk { origin, born, ..chunk });
            }
            let live = coarsen(live.finish(), span.end, edges, limit);
            self.write(Record::ProcessEnd(ProcessEnd { live, ..end }))?;
        }
        Ok(())
    }

    /// Skips the ids of dropped definitions, because the collector goes on counting from its own.
    fn finish(&mut self) -> io::Result<()> {
        self.close_cell()?;
        self.skip_to(self.numbering.processes.next(), self.numbering.origins.next())
    }

    fn skip_to(&mut self, process: u64, origin: u64) -> io::Result<()> {
        let (processes, origins) = (process - self.defined.0, origin - self.defined.1);
        self.defined = (process, origin);
        match (processes as u32, origins as u32) {
            (0, 0) => Ok(()),
            (processes, origins) => self.writer.write(&Record::Skip { processes, origins }),
        }
    }

    fn write(&mut self, mut record: Record) -> io::Result<()> {
        let (merged, Numbering { processes, origins }) = (&self.merged, &self.numbering);
        if !self.plan.groups.is_empty() || self.numbering.has_gaps() {
            record.renumber(
                |id| *id = processes.in_file(merged.process(*id)),
                |id| *id = origins.in_file(merged.origin(*id)),
            );
        }
        self.cost.add(&record);
        self.writer.write(&record)
    }
}
