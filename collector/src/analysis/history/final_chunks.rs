//! The blocks that each process has live where a selection stops, by origin and time of birth.

use std::borrow::Cow;
use std::collections::BTreeMap;

use crate::analysis::{Moment, Selection};
use crate::trace::{Amount, Chunk, Ending, OriginId, ProcessEnd, ProcessId, Span, Time, TypeId};

type LiveChunks = BTreeMap<(OriginId, Time), Chunk>;

impl<'p> Selection<'p> {
    /// An end for every process image, in the order of time. One that still runs at the chosen moment,
    /// or where the trace is cut off, ends there with the blocks that it has live.
    pub fn process_ends(&self) -> Vec<Cow<'p, ProcessEnd>> {
        let reached = self.trace.processes.entries().filter_map(|(id, _)| self.reached_end(id));
        let missing = self.missing_ends().into_iter().map(Cow::Owned);
        let mut ends = Vec::from_iter(reached.map(Cow::Borrowed).chain(missing));
        ends.sort_by_key(|end| end.time);
        ends
    }

    fn reached_end(&self, process: ProcessId) -> Option<&'p ProcessEnd> {
        let end = self.trace.process_ends[process].as_ref();
        end.filter(|end| self.query.at == Moment::End || end.time <= self.time)
    }

    /// Ends for the process images that have none, with the blocks that the buckets leave alive.
    fn missing_ends(&self) -> Vec<ProcessEnd> {
        let (trace, buckets) = (self.trace, self.buckets_so_far);
        let time = trace.buckets[..buckets].last().map_or(Time(0), |bucket| bucket.span.end);
        let open = trace.processes.entries().filter(|&(id, _)| self.reached_end(id).is_none());
        let end =
            |process| ProcessEnd { process, time, ending: Ending::StillRunning, live: vec![] };
        let mut ends = BTreeMap::from_iter(open.map(|(process, _)| (process, end(process))));
        if ends.is_empty() {
            return Vec::new();
        }
        let is_open = |origin: OriginId| ends.contains_key(&trace.origins[origin].process);

        let mut live = BTreeMap::new();
        for (_, bucket) in trace.read_buckets(0..buckets) {
            for births in bucket.births.iter().filter(|births| is_open(births.origin)) {
                add_live(&mut live, births.origin, bucket.span, births.born - births.died);
            }
            for death in bucket.deaths.iter().filter(|death| is_open(death.origin)) {
                add_live(&mut live, death.origin, death.born, Amount::ZERO - death.amount);
            }
        }
        for chunk in live.into_values() {
            ends.entry(trace.origins[chunk.origin].process).and_modify(|end| end.live.push(chunk));
        }
        ends.into_values().collect()
    }
}

/// Adds to live blocks that are kept by origin and start of birth. The spans of one origin never
/// overlap: a death can span several buckets of birth, which then can't be told apart any more.
fn add_live(live: &mut LiveChunks, origin: OriginId, mut born: Span, mut amount: Amount) {
    while let Some((&key, &other)) = live.range((origin, Time(0))..(origin, born.end)).next_back()
        && other.born.end > born.start
    {
        born = born.union(other.born);
        amount += other.amount;
        live.remove(&key);
    }
    if amount != Amount::ZERO {
        live.insert((origin, born.start), Chunk { origin, born, type_id: TypeId::UNKNOWN, amount });
    }
}
