//! The streams of a stored trace.

use std::collections::BTreeMap;

use super::encoder::Encoder;
use super::rows::Emission;
use crate::trace::{
    Amount, Chunk, Ending, OriginId, ProcessEnd, ProcessId, Span, Time, Trace, TypeId,
};

/// The emissions that `--stream` gave. Where the trace is cut off, what was live then is flushed
/// too, so the chunks still add up.
pub fn replay<E>(trace: &Trace, mut emit: impl FnMut(Emission) -> Result<(), E>) -> Result<(), E> {
    let missing = missing_ends(trace);
    let mut ends: Vec<_> = trace.process_ends.iter().flatten().chain(&missing).collect();
    ends.sort_by_key(|end| end.time);
    // An end never precedes a bucket that may hold its time.
    let mut ends = ends.into_iter().peekable();
    let mut encoder = Encoder::default();
    for bucket in &trace.buckets {
        while let Some(end) = ends.next_if(|end| end.time < bucket.span.start) {
            emit(encoder.process_end(trace, end))?;
        }
        encoder.bucket(trace, bucket).into_iter().try_for_each(&mut emit)?;
    }
    ends.try_for_each(|end| emit(encoder.process_end(trace, end)))
}

/// Ends for the process images that have none, with the blocks that the buckets leave alive.
fn missing_ends(trace: &Trace) -> Vec<ProcessEnd> {
    let time = trace.last_time();
    let open = trace.process_ends.entries().filter(|(_, end)| end.is_none());
    let ending = Ending::StillRunning;
    let mut ends: BTreeMap<ProcessId, ProcessEnd> = open
        .map(|(process, _)| (process, ProcessEnd { process, time, ending, live: Vec::new() }))
        .collect();
    let is_open = |origin: OriginId| ends.contains_key(&trace.origins[origin].process);

    let mut live = Survivors::default();
    for bucket in &trace.buckets {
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
