//! Adds consecutive buckets up into one. Every sum stays exact; only times get coarser.

use std::collections::BTreeMap;

use hashbrown::HashMap;
use itertools::Itertools;

use super::plan::Plan;
use crate::trace::{
    Amount, Births, Bucket, Chunk, ClassCount, OriginId, Peak, PeakCorrection, ProcessId, Span,
    TypeId, Variance,
};

/// Chunks that are being added up.
#[derive(Default)]
pub struct Chunks(HashMap<(OriginId, TypeId, Span), Amount>);

impl Chunks {
    pub fn add(&mut self, chunk: Chunk) {
        *self.0.entry((chunk.origin, chunk.type_id, chunk.born)).or_default() += chunk.amount;
    }

    /// In no particular order.
    pub fn finish(self) -> Vec<Chunk> {
        let chunk = |((origin, type_id, born), amount)| Chunk { origin, born, type_id, amount };
        self.0.into_iter().map(chunk).collect()
    }
}

type Tallies = HashMap<(OriginId, u8), u64>;

#[derive(Default)]
pub struct BucketMerger {
    pub span: Span,
    /// What was born, and what died of that.
    births: HashMap<OriginId, (Amount, Amount)>,
    deaths: Chunks,
    sizes: Tallies,
    lifetimes: Tallies,
    variances: HashMap<OriginId, (f64, f64)>,
    /// The latest peak of each process and of all, with its corrections up to the last added bucket.
    peaks: HashMap<Option<ProcessId>, (Peak, HashMap<OriginId, Amount>)>,
    resident: BTreeMap<ProcessId, u64>,
    lost: BTreeMap<ProcessId, u64>,
}

impl BucketMerger {
    pub fn new(span: Span) -> Self {
        Self { span, ..Self::default() }
    }

    pub fn add(&mut self, bucket: Bucket, plan: &Plan, process_of: impl Fn(OriginId) -> ProcessId) {
        let Bucket { span: _, births, deaths, sizes, lifetimes, variances, peaks, resident, lost } =
            bucket;
        peaks.iter().for_each(|peak| _ = self.peaks.remove(&peak.process));
        let growths = (births.iter().map(|it| (it.origin, it.born - it.died)))
            .chain(deaths.iter().map(|it| (it.origin, Amount::ZERO - it.amount)));
        for (origin, growth) in growths.filter(|&(_, growth)| growth != Amount::ZERO) {
            for scope in [None, Some(process_of(origin))] {
                if let Some((_, corrections)) = self.peaks.get_mut(&scope) {
                    *corrections.entry(origin).or_default() -= growth;
                }
            }
        }
        for mut peak in peaks {
            let mut corrections: HashMap<_, Amount> = HashMap::new();
            for share in std::mem::take(&mut peak.corrections) {
                *corrections.entry(share.origin).or_default() += share.amount;
            }
            self.peaks.insert(peak.process, (peak, corrections));
        }

        for Births { origin, born, died } in births {
            let sums = self.births.entry(origin).or_default();
            *sums = (sums.0 + born, sums.1 + died);
        }
        for chunk in deaths {
            if chunk.born.start >= self.span.start {
                self.births.entry(chunk.origin).or_default().1 += chunk.amount;
            } else {
                self.deaths.add(Chunk { born: plan.widen(chunk.born), ..chunk });
            }
        }
        for (tallies, sums) in [(sizes, &mut self.sizes), (lifetimes, &mut self.lifetimes)] {
            for ClassCount { origin, class, count } in tallies {
                *sums.entry((origin, class)).or_default() += count;
            }
        }
        for Variance { origin, count, bytes } in variances {
            let sums = self.variances.entry(origin).or_default();
            *sums = (sums.0 + f64::from(count), sums.1 + f64::from(bytes));
        }
        self.resident.extend(resident);
        lost.into_iter().for_each(|(id, count)| *self.lost.entry(id).or_default() += count);
    }

    /// The caller must sort the deaths of the result.
    pub fn finish(self) -> Bucket {
        let tallies = |sums: Tallies| {
            sorted(sums)
                .map(|((origin, class), count)| ClassCount { origin, class, count })
                .collect()
        };
        let peak = |(_, (peak, corrections)): (_, (Peak, HashMap<_, _>))| {
            let shares =
                sorted(corrections).map(|(origin, amount)| PeakCorrection { origin, amount });
            Peak { corrections: shares.filter(|it| it.amount != Amount::ZERO).collect(), ..peak }
        };
        let variance = |(origin, (count, bytes)): (_, (f64, f64))| Variance {
            origin,
            count: count as f32,
            bytes: bytes as f32,
        };
        Bucket {
            span: self.span,
            births: sorted(self.births)
                .map(|(origin, (born, died))| Births { origin, born, died })
                .collect(),
            deaths: self.deaths.finish(),
            sizes: tallies(self.sizes),
            lifetimes: tallies(self.lifetimes),
            variances: sorted(self.variances).map(variance).collect(),
            peaks: sorted(self.peaks).map(peak).collect(),
            resident: self.resident.into_iter().collect(),
            lost: self.lost.into_iter().collect(),
        }
    }
}

fn sorted<K: Ord + Copy, V>(map: HashMap<K, V>) -> impl Iterator<Item = (K, V)> {
    map.into_iter().sorted_unstable_by_key(|&(key, _)| key)
}
