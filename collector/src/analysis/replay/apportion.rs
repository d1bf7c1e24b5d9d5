//! Estimates how much of a merged chunk was born before a time.
//!
//! A chunk is some blocks of one origin with a span of birth times, and a trace merges old chunks
//! into wider ones. An *edge* is an end of a range of births, or of a column in a chart. It *cuts*
//! a chunk if it lies inside the chunk's span.
//!
//! The trace tells how much of an origin was born before an edge, and how much of that lies in
//! chunks that the edge does not cut. The rest is in those that it cuts. Each of them is first
//! divided as the origin's births were, and these guesses are then scaled to add up to that rest.
//! So no block is invented or lost, and what has all been freed leaves nothing on either side.

use std::ops::Range;

use hashbrown::HashMap;

use crate::trace::{Amount, Chunk, OriginId, Span, Time, Trace};

#[derive(Default)]
pub struct Apportioner {
    /// Rising, and between buckets.
    edges: Vec<Time>,
    /// The origins that have a chunk of deaths that an edge cuts.
    origins: HashMap<OriginId, CutOrigin>,
}

struct CutOrigin {
    /// Covers the chunks that are cut.
    span: Span,
    /// The starts of the buckets in it, each with the blocks so far that outlived their bucket.
    survivors: Vec<(Time, f64)>,
    /// The indexes of the edges in it. The lists below have an entry for each.
    edges: Range<usize>,
    /// Of all the chunks that an edge cuts.
    cut: Vec<CutChunks>,
    /// How much of them was born before it.
    before: Vec<Pair>,
}

/// Blocks and bytes.
type Pair = [f64; 2];

fn pair(amount: Amount) -> Pair {
    [amount.count, amount.bytes].map(|it| it.cast_signed() as f64)
}

#[derive(Clone, Copy, Default)]
struct CutChunks {
    whole: Pair,
    /// The guess at how much was born before the edge.
    guess: Pair,
}

impl CutChunks {
    fn add(&mut self, amount: Amount, fraction: f64) {
        for (at, value) in pair(amount).into_iter().enumerate() {
            self.whole[at] += value;
            self.guess[at] += value * fraction;
        }
    }

    /// The guess for some of the chunks, scaled so that it is `before` for `all` of them.
    fn fit(&self, all: &Self, before: Pair) -> Amount {
        let [count, bytes] = [0, 1].map(|at| {
            let (guess, excess) = (self.guess[at], before[at] - all.guess[at]);
            let (own_room, room) = match excess < 0.0 {
                true => (guess, all.guess[at]),
                false => (self.whole[at] - guess, all.whole[at] - all.guess[at]),
            };
            (guess + if room > 0.0 { excess * own_room / room } else { 0.0 }).round() as u64
        });
        Amount { count, bytes }
    }
}

/// The indexes of the edges that lie inside a span.
fn inside(edges: &[Time], span: Span) -> Range<usize> {
    let first = edges.partition_point(|&edge| edge <= span.start);
    first..edges.partition_point(|&edge| edge < span.end).max(first)
}

impl Apportioner {
    pub fn new(trace: &Trace, edges: &[Time]) -> Self {
        let is_cut = |born| !inside(edges, born).is_empty();
        let mut spans: HashMap<OriginId, Span> = HashMap::new();
        let may_be_cut = trace.buckets_where(|it| it.deaths_born.is_some_and(is_cut));
        for (_, bucket) in trace.read_buckets(may_be_cut) {
            for chunk in bucket.deaths.iter().filter(|chunk| is_cut(chunk.born)) {
                let span = spans.entry(chunk.origin).or_insert(chunk.born);
                *span = span.union(chunk.born);
            }
        }
        if spans.is_empty() {
            return Self { edges: edges.to_vec(), origins: HashMap::new() };
        }
        // What a process left at its end counts like a last death.
        let left = || trace.process_ends.iter().flatten().flat_map(|end| &end.live);
        for chunk in left().filter(|chunk| is_cut(chunk.born)) {
            spans.entry(chunk.origin).and_modify(|span| *span = span.union(chunk.born));
        }
        let end = spans.values().map(|span| span.end).max().unwrap_or(Time(0));
        let mut tallies: HashMap<_, _> = (spans.into_iter())
            .map(|(id, span)| (id, OriginTally::new(edges, span, trace.buckets.totals(id).live)))
            .collect();
        let earlier = trace.buckets_where(|it| {
            it.span.start < end || it.deaths_born.is_some_and(|born| born.start < end)
        });
        for (_, bucket) in trace.read_buckets(earlier) {
            for births in &bucket.births {
                if let Some(tally) = tallies.get_mut(&births.origin) {
                    tally.add_births(bucket.span.start, births.born - births.died);
                }
            }
            for chunk in &bucket.deaths {
                tallies.get_mut(&chunk.origin).into_iter().for_each(|it| it.add_chunk(chunk));
            }
        }
        for chunk in left() {
            if let Some(tally) = tallies.get_mut(&chunk.origin) {
                tally.add_chunk(chunk);
                tally.undated -= chunk.amount;
            }
        }
        let origins = tallies.into_iter().map(|(id, tally)| (id, tally.finish())).collect();
        Self { edges: edges.to_vec(), origins }
    }

    /// Whether some of this origin's figures are apportioned, not exact.
    pub fn divides(&self, origin: OriginId) -> bool {
        self.origins.contains_key(&origin)
    }

    pub fn pass(&self) -> ApportionPass<'_> {
        ApportionPass { apportioner: self, so_far: HashMap::new() }
    }
}

impl CutOrigin {
    /// The share of a chunk that its origin's births put before `time`.
    fn fraction(&self, chunk: &Chunk, time: Time) -> f64 {
        let [first, middle, last] = [chunk.born.start, time, chunk.born.end].map(|time| {
            let earlier = self.survivors.partition_point(|&(start, _)| start < time);
            self.survivors[..earlier].last().map_or(0.0, |it| it.1)
        });
        (middle - first) / (last - first).max(1.0)
    }
}

/// An origin whose births and chunks are being added up, in the order of the trace.
struct OriginTally<'a> {
    origin: CutOrigin,
    /// Its own edges.
    edges: &'a [Time],
    /// Before each edge and after the last: the births, less the chunks that end there.
    balances: Vec<Amount>,
    /// What is live and in no chunk, because its process still runs.
    undated: Amount,
}

impl<'a> OriginTally<'a> {
    fn new(all_edges: &'a [Time], span: Span, live: Amount) -> Self {
        let edges = inside(all_edges, span);
        let (count, cut) = (edges.len(), vec![CutChunks::default(); edges.len()]);
        Self {
            edges: &all_edges[edges.clone()],
            origin: CutOrigin { span, survivors: Vec::new(), edges, cut, before: Vec::new() },
            balances: vec![Amount::ZERO; count + 1],
            undated: live,
        }
    }

    fn add_births(&mut self, time: Time, kept: Amount) {
        self.balances[self.edges.partition_point(|&edge| edge <= time)] += kept;
        let CutOrigin { span, survivors, .. } = &mut self.origin;
        if (span.start..span.end).contains(&time) {
            survivors.push((time, survivors.last().map_or(0.0, |it| it.1) + kept.count as f64));
        }
    }

    fn add_chunk(&mut self, chunk: &Chunk) {
        let cutting = inside(self.edges, chunk.born);
        self.balances[cutting.end] -= chunk.amount;
        for edge in cutting {
            let fraction = self.origin.fraction(chunk, self.edges[edge]);
            self.origin.cut[edge].add(chunk.amount, fraction);
        }
    }

    fn finish(self) -> CutOrigin {
        let (mut balance, undated) = (Amount::ZERO, pair(self.undated));
        let before = self.origin.cut.iter().zip(&self.balances).map(|(cut, &change)| {
            balance += change;
            // Any part of the undated blocks may be among those that were born before the edge.
            let most = pair(balance);
            [0, 1].map(|at| {
                let possible = cut.guess[at].max(most[at] - undated[at]).min(most[at]);
                possible.min(cut.whole[at]).max(0.0)
            })
        });
        CutOrigin { before: before.collect(), ..self.origin }
    }
}

/// One pass over the deaths. It carries each rounding on to the next chunk, so its sums for an
/// origin are exact only if it is given all of that origin's chunks, in the order of the trace.
pub struct ApportionPass<'a> {
    apportioner: &'a Apportioner,
    so_far: HashMap<OriginId, Vec<CutChunks>>,
}

impl ApportionPass<'_> {
    /// Calls `visit` with each piece of a chunk and the number of edges before it. Each edge is
    /// fitted by itself, so a piece between two can be a little below zero.
    pub fn pieces(&mut self, chunk: &Chunk, mut visit: impl FnMut(usize, Amount)) {
        let Apportioner { edges, origins } = self.apportioner;
        let (cutting, mut given) = (inside(edges, chunk.born), Amount::ZERO);
        if let Some(origin) = origins.get(&chunk.origin).filter(|_| !cutting.is_empty()) {
            let start = || vec![CutChunks::default(); origin.edges.len()];
            let so_far = self.so_far.entry(chunk.origin).or_insert_with(start);
            for edge in cutting.clone().filter(|edge| origin.edges.contains(edge)) {
                let at = edge - origin.edges.start;
                let earlier = so_far[at].fit(&origin.cut[at], origin.before[at]);
                so_far[at].add(chunk.amount, origin.fraction(chunk, edges[edge]));
                let before = so_far[at].fit(&origin.cut[at], origin.before[at]) - earlier;
                visit(edge, before - given);
                given = before;
            }
        }
        visit(cutting.end, chunk.amount - given);
    }
}
