//! The streams of a stored trace.

use std::collections::BTreeMap;

use anyhow::Result;

use super::encoder::Encoder;
use super::rows::Emission;
use crate::analysis::{Moment, Selection};
use crate::trace::{
    Amount, Chunk, Ending, OriginId, PackedGraph, ProcessEnd, ProcessId, Span, Time, TypeId,
};

/// The emissions that `--stream` gave, for the chosen blocks. What is live at the chosen moment, or
/// where the trace is cut off, is flushed too, so the chunks still add up.
pub fn replay(selection: &Selection, mut emit: impl FnMut(Emission) -> Result<()>) -> Result<()> {
    let (trace, born) = (selection.trace, selection.born());
    let keep = |chunk: &Chunk| {
        selection.has_origin(chunk.origin) && (born.start..born.end).contains(&chunk.born.start)
    };
    let missing = missing_ends(selection);
    let reached = trace.processes.entries().filter_map(|(id, _)| reached_end(selection, id));
    let mut ends: Vec<_> = reached.chain(&missing).collect();
    ends.sort_by_key(|end| end.time);
    let (mut ends, mut graphs) = (ends.into_iter().peekable(), graphs(selection));
    let mut encoder = Encoder::default();
    for bucket in trace.read_buckets(0..selection.buckets_so_far()).map(Some).chain([None]) {
        trace.check_reads()?;
        let bucket = bucket.as_ref().map(|(_, bucket)| &**bucket);
        // A graph follows the bucket that ends at its time, and precedes the end of its process.
        let is_due = |time: Time| bucket.is_none_or(|bucket| time <= bucket.span.start);
        while let Some(due) = graphs.first_entry().filter(|entry| is_due(*entry.key())) {
            for graph in due.remove() {
                emit(encoder.graph(trace, graph, |node| selection.has_node(node))?)?;
            }
        }
        // An end never precedes a bucket that may hold its time.
        while let Some(end) = ends.next_if(|end| bucket.is_none_or(|it| end.time < it.span.start)) {
            emit(encoder.process_end(trace, end, selection.earlier_by_process(), keep))?;
        }
        bucket
            .into_iter()
            .flat_map(|it| encoder.bucket(trace, it, keep))
            .try_for_each(&mut emit)?;
    }
    Ok(())
}

/// The graphs up to the chosen moment, by their time or their process's end if that is earlier.
fn graphs<'p>(selection: &Selection<'p>) -> BTreeMap<Time, Vec<&'p PackedGraph>> {
    let mut graphs = BTreeMap::<_, Vec<_>>::new();
    for graph in selection.trace.graphs.iter().filter(|it| selection.has_process(it.info.process)) {
        let end = selection.trace.process_ends[graph.info.process].as_ref();
        let time = end.map_or(graph.info.time, |end| end.time.min(graph.info.time));
        if selection.query.at == Moment::End || time <= selection.time {
            graphs.entry(time).or_default().push(graph);
        }
    }
    graphs
}

fn reached_end<'p>(selection: &Selection<'p>, process: ProcessId) -> Option<&'p ProcessEnd> {
    let end = selection.trace.process_ends[process].as_ref();
    end.filter(|end| selection.query.at == Moment::End || end.time <= selection.time)
}

/// Ends for the process images that have none, with the blocks that the buckets leave alive.
fn missing_ends(selection: &Selection) -> Vec<ProcessEnd> {
    let (trace, buckets) = (selection.trace, selection.buckets_so_far());
    let time = trace.buckets[..buckets].last().map_or(Time(0), |bucket| bucket.span.end);
    let open = trace.processes.entries().filter(|&(id, _)| reached_end(selection, id).is_none());
    let ending = Ending::StillRunning;
    let mut ends: BTreeMap<ProcessId, ProcessEnd> = open
        .map(|(process, _)| (process, ProcessEnd { process, time, ending, live: Vec::new() }))
        .collect();
    if ends.is_empty() {
        return Vec::new();
    }
    let is_open = |origin: OriginId| ends.contains_key(&trace.origins[origin].process);

    let mut live = Survivors::default();
    for (_, bucket) in trace.read_buckets(0..buckets) {
        for births in bucket.births.iter().filter(|births| is_open(births.origin)) {
            live.add(births.origin, bucket.span, births.born - births.died);
        }
        for death in bucket.deaths.iter().filter(|death| is_open(death.origin)) {
            live.add(death.origin, death.born, Amount::ZERO - death.amount);
        }
    }
    for chunk in live.chunks.into_values() {
        ends.entry(trace.origins[chunk.origin].process).and_modify(|end| end.live.push(chunk));
    }
    ends.into_values().collect()
}

/// Live blocks by origin and start of birth. The spans of one origin never overlap.
#[derive(Default)]
struct Survivors {
    chunks: BTreeMap<(OriginId, Time), Chunk>,
}

impl Survivors {
    /// A death can span several buckets of birth, which then can't be told apart any more.
    fn add(&mut self, origin: OriginId, mut born: Span, mut amount: Amount) {
        while let Some((&key, &other)) =
            self.chunks.range((origin, Time(0))..(origin, born.end)).next_back()
            && other.born.end > born.start
        {
            born =
                Span { start: born.start.min(other.born.start), end: born.end.max(other.born.end) };
            amount += other.amount;
            self.chunks.remove(&key);
        }
        if amount != Amount::ZERO {
            let chunk = Chunk { origin, born, type_id: TypeId::UNKNOWN, amount };
            self.chunks.insert((origin, born.start), chunk);
        }
    }
}
