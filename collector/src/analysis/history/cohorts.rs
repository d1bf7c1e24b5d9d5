//! Blocks by their column of birth: when they died, and which are live at the chosen moment.

use hashbrown::HashMap;
use hashbrown::hash_map::Entry;

use crate::analysis::replay::{ApportionPass, at_least_zero, end_before, peaks};
use crate::analysis::{Columns, Figures, Selection};
use crate::trace::{Amount, Bucket, Chunk, OriginId, Span, Table};

/// The blocks of one group that were born in one column and died in one.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Cohort {
    pub group: usize,
    pub born: usize,
    /// If they were never freed, the column where their process ended, or one past the last.
    pub died: usize,
    pub freed: bool,
}

/// What is live at a moment.
pub struct Survivors {
    /// By group and column of birth, in that order. Apportioning can wrap an amount below zero.
    pub amounts: Vec<((usize, usize), Amount)>,
    /// For each edge, whether what lies on either side of it is apportioned, not exact.
    pub blurred: Vec<bool>,
}

/// Finds the columns of birth that lie in a selection's range.
struct ColumnFinder<'a> {
    columns: &'a Columns,
    is_chosen: Vec<bool>,
    apportioning: ApportionPass<'a>,
}

impl<'a> ColumnFinder<'a> {
    fn new(selection: &'a Selection<'a>, columns: &'a Columns) -> Self {
        let Span { start, end } = selection.born();
        let is_chosen = columns.edges.iter().map(|edge| (start..end).contains(edge)).collect();
        Self { columns, is_chosen, apportioning: columns.apportioner(selection.trace).pass() }
    }

    /// The column of a bucket's births.
    fn column(&self, bucket: &Bucket) -> Option<usize> {
        Some(self.columns.of(bucket.span.start)).filter(|&column| self.is_chosen[column])
    }

    fn pieces(&mut self, chunk: &Chunk, mut visit: impl FnMut(usize, Amount)) {
        self.apportioning.pieces(chunk, |column, piece| {
            if piece != Amount::ZERO && self.is_chosen[column] {
                visit(column, piece);
            }
        });
    }

    /// Finds columns for `surplus`: what is live at a moment inside `bucket`, less what is at its end.
    /// A negative one stands for later births, a positive one for later deaths, of older blocks first.
    fn place_surplus(
        &mut self,
        bucket: &Bucket,
        origin: OriginId,
        surplus: Amount,
        mut visit: impl FnMut(usize, Amount),
    ) {
        let mut old = Vec::new();
        for chunk in peaks::deaths_of(bucket, origin) {
            self.pieces(chunk, |column, piece| old.push((column, at_least_zero(piece))));
        }
        let old_bytes: f64 = old.iter().map(|(_, piece)| piece.bytes as f64).sum();
        let share = (surplus.bytes.cast_signed() as f64 / old_bytes.max(1.0)).clamp(0.0, 1.0);
        let part = |value: f64| (value * share).round() as u64;
        let (mut count, mut bytes, mut placed) = (0.0, 0.0, Amount::ZERO);
        for (column, piece) in old {
            (count, bytes) = (count + piece.count as f64, bytes + piece.bytes as f64);
            let up_to = Amount { count: part(count), bytes: part(bytes) };
            visit(column, up_to - placed);
            placed = up_to;
        }
        visit(self.columns.of(bucket.span.start), surplus - placed);
    }
}

impl Selection<'_> {
    /// The chosen blocks of the whole run, in order. Apportioning can wrap an amount below zero.
    pub fn cohorts(
        &self,
        columns: &Columns,
        group_of: impl Fn(OriginId) -> usize,
    ) -> Vec<(Cohort, Amount)> {
        let mut finder = ColumnFinder::new(self, columns);
        let end = columns.edges[columns.count()];
        let mut ends: Table<OriginId, (usize, usize)> =
            vec![(0, 0); self.trace.origins.len()].into();
        for &id in self.chosen_origins.iter() {
            let ended = end_before(self.trace, self.trace.origins[id].process, end);
            ends[id] = (group_of(id), ended.map_or(columns.count(), |time| columns.of(time)));
        }
        let mut sums: HashMap<Cohort, Amount> = HashMap::new();
        let mut add = |origin, born, freed: Option<usize>, amount| {
            let (group, last) = ends[origin];
            let died = freed.unwrap_or(last).max(born);
            *sums.entry(Cohort { group, born, died, freed: freed.is_some() }).or_default() +=
                amount;
        };
        for (_, bucket) in self.trace.read_buckets(0..self.trace.buckets.len()) {
            let now = columns.of(bucket.span.start);
            if let Some(born) = finder.column(&bucket) {
                for births in bucket.births.iter().filter(|it| self.has_origin[it.origin]) {
                    add(births.origin, born, Some(now), births.died);
                    add(births.origin, born, None, births.born - births.died);
                }
            }
            for chunk in bucket.deaths.iter().filter(|it| self.has_origin[it.origin]) {
                finder.pieces(chunk, |born, piece| {
                    add(chunk.origin, born, Some(now), piece);
                    add(chunk.origin, born, None, Amount::ZERO - piece);
                });
            }
        }
        sorted(sums)
    }

    /// Each group's amounts add up to its `live` figure.
    pub fn survivors(&self, columns: &Columns, group_of: impl Fn(OriginId) -> usize) -> Survivors {
        self.survivors_after(self.buckets_so_far, |it| it.live, columns, group_of)
    }

    /// Each group's amounts add up to its `peak` figure.
    pub fn survivors_at_peak(
        &self,
        columns: &Columns,
        group_of: impl Fn(OriginId) -> usize,
    ) -> Survivors {
        self.survivors_after(self.buckets_to_peak, |it| it.peak, columns, group_of)
    }

    /// `live` is of a moment in the last of so many `buckets`.
    fn survivors_after(
        &self,
        buckets: usize,
        live: fn(&Figures) -> Amount,
        columns: &Columns,
        group_of: impl Fn(OriginId) -> usize,
    ) -> Survivors {
        let mut finder = ColumnFinder::new(self, columns);
        // What is still to be placed, for each origin that has anything live.
        let mut unplaced = Table::from(vec![None; self.trace.origins.len()]);
        for (origin, figures) in self.origins() {
            unplaced[origin] = Some(live(figures)).filter(|&live| live != Amount::ZERO);
        }
        let mut sums: HashMap<(usize, usize), Amount> = HashMap::new();
        // Without the sums that are back at zero, the map follows what is live, not all that was.
        let mut add = |origin, born, amount| match sums.entry((group_of(origin), born)) {
            Entry::Occupied(sum) if *sum.get() + amount == Amount::ZERO => _ = sum.remove(),
            entry => *entry.or_default() += amount,
        };
        let mut blurred = vec![false; columns.edges.len()];
        let mut last = None;
        for (_, bucket) in self.trace.read_buckets(0..buckets) {
            let bucket = last.insert(bucket);
            let born = finder.column(bucket);
            for births in &bucket.births {
                if let (Some(unplaced), Some(born)) = (&mut unplaced[births.origin], born) {
                    add(births.origin, born, births.born - births.died);
                    *unplaced -= births.born - births.died;
                }
            }
            for chunk in &bucket.deaths {
                let Some(unplaced) = &mut unplaced[chunk.origin] else { continue };
                let (first, last) = columns.touched(chunk.born);
                blurred[first + 1..last + 1].fill(true);
                finder.pieces(chunk, |born, piece| {
                    add(chunk.origin, born, Amount::ZERO - piece);
                    *unplaced += piece;
                });
            }
        }
        let mut finder = ColumnFinder::new(self, columns);
        for &origin in self.chosen_origins.iter() {
            if let (Some(surplus), Some(bucket)) = (unplaced[origin], &last)
                && surplus != Amount::ZERO
            {
                finder.place_surplus(bucket, origin, surplus, |born, it| add(origin, born, it));
            }
        }
        Survivors { amounts: sorted(sums), blurred }
    }
}

fn sorted<K: Ord + Copy>(sums: HashMap<K, Amount>) -> Vec<(K, Amount)> {
    let mut sums: Vec<_> = sums.into_iter().filter(|&(_, sum)| sum != Amount::ZERO).collect();
    sums.sort_unstable_by_key(|&(key, _)| key);
    sums
}
