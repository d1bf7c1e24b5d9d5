//! The streams of a stored trace.

use std::collections::BTreeMap;

use anyhow::Result;

use super::encoder::Encoder;
use super::rows::Emission;
use crate::analysis::{Moment, Selection};
use crate::trace::{Chunk, PackedGraph, Time};

/// The emissions that `--stream` gave, for the chosen blocks. What is live at the chosen moment, or
/// where the trace is cut off, goes out too, so the chunks still add up.
pub fn replay(selection: &Selection, mut emit: impl FnMut(Emission) -> Result<()>) -> Result<()> {
    let (trace, born) = (selection.trace, selection.born());
    let keep = |chunk: &Chunk| {
        selection.has_origin[chunk.origin] && (born.start..born.end).contains(&chunk.born.start)
    };
    let (mut ends, mut graphs) =
        (selection.process_ends().into_iter().peekable(), graphs(selection));
    let mut encoder = Encoder::default();
    for bucket in trace.read_buckets(0..selection.buckets_so_far).map(Some).chain([None]) {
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
            emit(encoder.process_end(trace, &end, selection.earlier_by_process(), keep))?;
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
    for graph in selection.trace.graphs.iter().filter(|it| selection.has_process[it.info.process]) {
        let end = selection.trace.process_ends[graph.info.process].as_ref();
        let time = end.map_or(graph.info.time, |end| end.time.min(graph.info.time));
        if selection.query.at == Moment::End || time <= selection.time {
            graphs.entry(time).or_default().push(graph);
        }
    }
    graphs
}
