//! Turns buckets and the ends of process images into emissions.
//!
//! Every block goes out in exactly one chunk: when it dies, or else when its process image ends.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::Result;
use itertools::Itertools;

use super::ids::StreamIds;
use super::rows::{ChunkRow, Emission, FrameId, RetentionRow, SnapshotRow};
use super::source::Source;
use crate::analysis::heap::{TypeAttribution, retentions};
use crate::trace::{
    Amount, Bucket, Chunk, Earlier, Node, Origin, OriginId, PackedGraph, ProcessEnd, ProcessId,
    Span, Time, TypeId,
};

/// How far past its process's last time a live block is said to end. It is long, so that the
/// blocks of a child that ended early still lie past the end of the whole recording.
const LIVE_OFFSET_MS: u64 = 1_000_000_000;

#[derive(Default)]
pub struct Encoder {
    ids: StreamIds,
    last_bucket: Span,
    /// The first of each run of buckets with one width. Times of birth are floored by these.
    grids: Vec<Span>,
    attributions: BTreeMap<ProcessId, TypeAttribution>,
    /// The time of the latest emission. It never goes back.
    time_ms: u64,
    /// The pids whose memory from before the attach has gone out.
    earlier_sent: BTreeSet<u32>,
}

/// In each method, `keep` chooses the blocks that go out.
impl Encoder {
    /// One emission for each process image that allocated or freed.
    pub fn bucket(
        &mut self,
        source: &impl Source,
        bucket: &Bucket,
        keep: impl Fn(&Chunk) -> bool,
    ) -> Vec<Emission> {
        self.last_bucket = bucket.span;
        if self.grids.last().is_none_or(|&grid| bucket_at(grid, bucket.span.start) != bucket.span) {
            self.grids.push(bucket.span);
        }
        self.time_ms = self.time_ms.max(bucket.span.start.millis());
        let short_lived = bucket.births.iter().map(|births| Chunk {
            origin: births.origin,
            born: bucket.span,
            type_id: TypeId::UNKNOWN,
            amount: births.died,
        });
        let mut by_process = BTreeMap::<ProcessId, Vec<Chunk>>::new();
        for chunk in short_lived.chain(bucket.deaths.iter().copied()).filter(keep) {
            by_process.entry(origin(source, chunk.origin).process).or_default().push(chunk);
        }
        let emit = |(process, chunks): (_, Vec<_>)| self.emit(source, process, &chunks, false);
        by_process.into_iter().map(emit).collect()
    }

    pub fn graph(
        &mut self,
        source: &impl Source,
        packed: &PackedGraph,
        keep: impl Fn(&Node) -> bool,
    ) -> Result<Emission> {
        let trace = source.trace();
        let graph = packed.unpack_with(trace, &|id| source.origin(id).is_some())?;
        let mut emission = self.emit(source, packed.info.process, &[], false);
        let kinds = graph.nodes.iter().map(|node| {
            let stack = origin(source, node.origin).stack;
            let stack = self.ids.stack(trace, stack);
            (stack, self.ids.type_id(trace, node.type_id))
        });
        let (kinds, grids) = (kinds.collect(), &self.grids);
        // A graph splits a bucket, so several may start in one millisecond.
        let bucket = |born| {
            let earlier = &grids[..grids.partition_point(|grid| grid.start <= born)];
            earlier.last().map_or(Time(0), |&grid| bucket_at(grid, born).start)
        };
        let birth = |born| bucket(born).millis();
        let types = TypeAttribution::new(&graph, packed.info.time, |born| bucket(born).0);
        self.attributions.insert(packed.info.process, types);
        let row = |retention| RetentionRow::new(packed.info.time.millis(), retention);
        emission.retentions.extend(retentions(&graph, &kinds, birth, keep).into_iter().map(row));
        emission.retentions.sort_unstable();
        self.ids.define_in(&mut emission);
        Ok(emission)
    }

    /// `earlier` is the memory from before an attach, of any processes. A pid's share goes out with
    /// the first of its images to end.
    pub fn process_end<'e>(
        &mut self,
        source: &impl Source,
        end: &ProcessEnd,
        mut earlier: impl Iterator<Item = &'e Earlier>,
        keep: impl Fn(&Chunk) -> bool,
    ) -> Emission {
        if end.time > self.last_bucket.end {
            self.time_ms = self.time_ms.max(end.time.millis());
        }
        let live = Vec::from_iter(end.live.iter().copied().filter(keep));
        let mut emission = self.emit(source, end.process, &live, true);
        self.attributions.remove(&end.process);
        if let Some(earlier) = earlier.find(|it| it.pid == emission.pid && it.bytes > 0)
            && self.earlier_sent.insert(earlier.pid)
        {
            let stack_id = self.ids.earlier_stack(source.trace());
            self.ids.define_in(&mut emission);
            emission.chunks.push(ChunkRow {
                begin: 0,
                end: emission.time_ms + LIVE_OFFSET_MS,
                stack_id,
                type_id: TypeId::UNKNOWN,
                bytes: earlier.bytes,
                objects: 0,
                live: true,
            });
        }
        let same_kind =
            |a: &ChunkRow, b: &ChunkRow| (a.stack_id, a.type_id) == (b.stack_id, b.type_id);
        let snapshot = emission.chunks.chunk_by(same_kind).map(|chunks| {
            let amounts = chunks.iter().map(|row| Amount { count: row.objects, bytes: row.bytes });
            let Amount { count: objects, bytes } = amounts.sum();
            SnapshotRow { stack_id: chunks[0].stack_id, type_id: chunks[0].type_id, bytes, objects }
        });
        emission.snapshot = Some(snapshot.collect());
        emission
    }

    /// An empty chunk makes no row, but still defines its stack.
    fn emit(
        &mut self,
        source: &impl Source,
        process: ProcessId,
        chunks: &[Chunk],
        live: bool,
    ) -> Emission {
        let (trace, time_ms, pid) = (source.trace(), self.time_ms, source.pid(process));
        let sample_bytes = trace.start.sample_bytes;
        let mut emission = Emission { time_ms, pid, sample_bytes, ..Emission::default() };
        self.ids.begin(trace);
        let mut merged = BTreeMap::<(FrameId, TypeId, u64), Amount>::new();
        let types = self.attributions.get_mut(&process);
        let typed = types.map(|types| chunks.iter().flat_map(|&it| types.divide(it)).collect_vec());
        for chunk in typed.as_deref().unwrap_or(chunks) {
            let stack = self.ids.stack(trace, origin(source, chunk.origin).stack);
            if chunk.amount != Amount::ZERO {
                let begin = chunk.born.start.millis();
                let type_id = self.ids.type_id(trace, chunk.type_id);
                *merged.entry((stack, type_id, begin)).or_default() += chunk.amount;
            }
        }
        let end = if live { time_ms + LIVE_OFFSET_MS } else { time_ms };
        for ((stack_id, type_id, begin), Amount { count: objects, bytes }) in merged {
            emission.chunks.push(ChunkRow { begin, end, stack_id, type_id, bytes, objects, live });
        }
        self.ids.define_in(&mut emission);
        emission
    }
}

fn origin(source: &impl Source, id: OriginId) -> Origin {
    source.origin(id).expect("an origin is defined before its use, and until its process has ended")
}

/// The bucket that holds a later time, if all are as wide as `first`.
fn bucket_at(first: Span, time: Time) -> Span {
    let width = first.end.0 - first.start.0;
    let start = time.0 - (time.0 - first.start.0) % width;
    Span { start: Time(start), end: Time(start.saturating_add(width)) }
}
