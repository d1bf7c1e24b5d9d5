//! The bookkeeping against a model that keeps every block and recounts at every step.

use std::collections::BTreeMap;

use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed};

use super::{Block, BucketCloser, Heap, Schedule, ShardWorkers, Timeline};
use crate::trace::*;

const PROCESSES: usize = 3;
const ORIGINS: usize = 3;
const WIDTH: u64 = 1_000_000;

#[derive(Clone, Debug)]
enum Step {
    Allocate { address: u64, size: u64, origin: usize },
    Free { address: u64 },
    Wait(u64),
    Exit,
}

fn steps() -> impl Strategy<Value = Vec<(usize, Step)>> {
    // A dense page, unaligned neighbours, and addresses in other regions.
    let address = prop_oneof![4 => (0..48u64).prop_map(|n| n * 16), 1 => 0..40u64, 1 => (0..8u64).prop_map(|n| n << 21)];
    let size = prop_oneof![200 => 0..300u64, 1 => Just(5 << 30)];
    let step = prop_oneof![
        100 => (address.clone(), size, 0..ORIGINS).prop_map(|(address, size, origin)| Step::Allocate { address, size, origin }),
        70 => address.prop_map(|address| Step::Free { address }),
        20 => (0..2 * WIDTH).prop_map(Step::Wait),
        1 => Just(Step::Exit),
    ];
    // Runs of one process's steps, some longer than a batch.
    let run = (0..PROCESSES, prop_oneof![9 => 1..4usize, 1 => 50..100usize]).prop_flat_map(
        move |(process, length)| prop::collection::vec((Just(process), step.clone()), length),
    );
    prop::collection::vec(run, 0..40).prop_map(|runs| runs.concat())
}

type Shares = BTreeMap<OriginId, Amount>;

fn add<K: Ord>(sums: &mut BTreeMap<K, Amount>, key: K, amount: Amount) {
    *sums.entry(key).or_default() += amount;
    sums.retain(|_, amount| *amount != Amount::ZERO);
}

/// What both sides must agree on.
#[derive(Debug, Default, PartialEq)]
struct Outcome {
    /// By origin, bucket of birth and bucket of death.
    chunks: BTreeMap<(OriginId, u64, Option<u64>), Amount>,
    sizes: BTreeMap<(OriginId, usize), u64>,
    lifetimes: BTreeMap<(OriginId, usize), u64>,
    peaks: BTreeMap<Option<ProcessId>, (u64, Shares)>,
}

#[derive(Default)]
struct Model {
    live: BTreeMap<(usize, u64), (OriginId, u64, u64)>,
    outcome: Outcome,
}

impl Model {
    fn remove(&mut self, key: (usize, u64), death: Option<u64>) {
        let Some((origin, bytes, born)) = self.live.remove(&key) else { return };
        let amount = Amount { count: 1, bytes };
        add(
            &mut self.outcome.chunks,
            (origin, born / WIDTH, death.map(|time| time / WIDTH)),
            amount,
        );
        if let Some(time) = death {
            *self.outcome.lifetimes.entry((origin, lifetime_class(time - born))).or_default() += 1;
        }
    }

    fn allocate(&mut self, key: (usize, u64), origin: OriginId, size: u64, now: u64) {
        self.remove(key, Some(now));
        self.live.insert(key, (origin, size, now));
        *self.outcome.sizes.entry((origin, size_class(size))).or_default() += 1;
        for scope in [None, Some(ProcessId(key.0 as u32))] {
            let mut shares = Shares::new();
            for (&(process, _), &(origin, bytes, _)) in &self.live {
                if scope.is_none_or(|scope| scope.index() == process) {
                    add(&mut shares, origin, Amount { count: 1, bytes });
                }
            }
            let total = shares.values().map(|amount| amount.bytes).sum();
            if total > self.outcome.peaks.get(&scope).map_or(0, |peak| peak.0) {
                self.outcome.peaks.insert(scope, (total, shares));
            }
        }
    }
}

/// Reads records as `docs/internals/trace-format.md` tells a reader to.
fn read(records: &[Record]) -> Outcome {
    let (mut outcome, mut live) = (Outcome::default(), Shares::new());
    let ends = records
        .iter()
        .filter_map(|it| if let Record::ProcessEnd(end) = it { Some(end) } else { None });
    for record in records {
        let Record::Bucket(bucket) = record else { continue };
        let now = bucket.span.start.0 / WIDTH;
        for births in &bucket.births {
            add(&mut live, births.origin, births.born - births.died);
            add(&mut outcome.chunks, (births.origin, now, Some(now)), births.died);
        }
        for chunk in &bucket.deaths {
            add(&mut live, chunk.origin, Amount::ZERO - chunk.amount);
            add(
                &mut outcome.chunks,
                (chunk.origin, chunk.born.start.0 / WIDTH, Some(now)),
                chunk.amount,
            );
        }
        for (tallies, sums) in
            [(&bucket.sizes, &mut outcome.sizes), (&bucket.lifetimes, &mut outcome.lifetimes)]
        {
            tallies
                .iter()
                .for_each(|it| *sums.entry((it.origin, it.class.into())).or_default() += it.count);
        }
        for peak in &bucket.peaks {
            let mut shares = live.clone();
            peak.corrections.iter().for_each(|share| add(&mut shares, share.origin, share.amount));
            shares.retain(|origin, _| {
                let process = ProcessId(origin.0 / ORIGINS as u32);
                let ended = ends.clone().any(|end| end.process == process && end.time < peak.time);
                peak.process.is_none_or(|scope| scope == process) && !ended
            });
            outcome.peaks.insert(peak.process, (peak.live.bytes, shares));
        }
    }
    for chunk in ends.flat_map(|end| &end.live) {
        add(&mut outcome.chunks, (chunk.origin, chunk.born.start.0 / WIDTH, None), chunk.amount);
    }
    outcome
}

proptest! {
    #![proptest_config(Config { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() })]

    #[test]
    fn agrees_with_the_naive_model(steps in steps(), workers in 0..4usize, batch in 1..8usize) {
        let mut timeline = Timeline::new(Schedule::new(Some(Time(WIDTH))), None);
        timeline.workers = ShardWorkers::new(workers, batch);
        let mut heaps: Vec<_> = (0..PROCESSES).map(|it| Some(Heap::new(ProcessId(it as u32)))).collect();
        let origin_of = |process: usize, origin: usize| OriginId((process * ORIGINS + origin) as u32);
        let counters: Vec<Vec<_>> = (heaps.iter_mut().flatten().enumerate())
            .map(|(process, heap)| (0..ORIGINS).map(|it| heap.counters.add(origin_of(process, it), crate::trace::ThreadId(0))).collect())
            .collect();
        let (mut model, mut closer, mut records) = (Model::default(), BucketCloser::default(), Vec::new());
        for (process, step) in steps.into_iter().chain((0..PROCESSES).map(|it| (it, Step::Exit))) {
            let wait = if let Step::Wait(nanos) = step { nanos } else { 0 };
            if !timeline.advance(Time(timeline.now().0 + wait)) {
                records.extend(closer.close_bucket(&mut timeline, heaps.iter_mut().flatten()));
            }
            let others = heaps.iter_mut().flatten().filter(|heap| heap.process.index() != process);
            others.for_each(|heap| heap.flush(&mut timeline));
            let (Some(heap), now) = (&mut heaps[process], timeline.now().0) else { continue };
            match step {
                Step::Allocate { address, size, origin } => {
                    heap.allocate(&mut timeline, address, size, counters[process][origin]);
                    model.allocate((process, address), origin_of(process, origin), size, now);
                }
                Step::Free { address } => {
                    heap.free(&mut timeline, address);
                    model.remove((process, address), Some(now));
                }
                Step::Exit => {
                    closer.end_process(&mut timeline, heaps[process].take().unwrap(), Ending::Unknown);
                    let keys: Vec<_> = model.live.keys().copied().filter(|key| key.0 == process).collect();
                    keys.into_iter().for_each(|key| model.remove(key, None));
                }
                Step::Wait(nanos) => timeline.workers.set_needed(nanos % 3 != 0),
            }
        }
        records.extend(closer.close_bucket(&mut timeline, std::iter::empty()));
        prop_assert_eq!(read(&records), model.outcome);
    }

    #[test]
    fn coarsening_keeps_every_block_inside_its_span(buckets in prop::collection::btree_set(0..100_000u64, 0..500)) {
        let chunk = |&bucket: &u64| Chunk {
            origin: OriginId(0),
            born: Span { start: Time(bucket * WIDTH), end: Time((bucket + 1) * WIDTH) },
            type_id: TypeId::UNKNOWN,
            amount: Amount { count: 1, bytes: bucket },
        };
        let merged = crate::trace::coarsen::coarsen(buckets.iter().map(chunk).collect(), Time(100_000 * WIDTH), &[], 48);
        prop_assert!(merged.len() <= 48);
        prop_assert_eq!(merged.iter().map(|it| it.amount.count).sum::<u64>(), buckets.len() as u64);
        for Chunk { born, amount, .. } in merged {
            let inside = buckets.range(born.start.0 / WIDTH..born.end.0 / WIDTH);
            prop_assert_eq!(amount, inside.map(|it| chunk(it).amount).sum());
        }
    }
}

#[test]
fn sampled_blocks_with_one_stamp_are_rounded_apart() {
    let mut timeline = Timeline::new(Schedule::new(None), Some(4096));
    let mut amount_of = |_| {
        timeline.advance(Time(1000));
        let counter = super::CounterId(0);
        timeline.amount_of(Block { size: 4032, counter, born: timeline.now() }).count
    };
    // The chance is 0.6264, so each stands for 1.596 blocks: 1 or 2, with a variance of 0.241.
    let count: u64 = (0..10_000).map(&mut amount_of).sum();
    assert!((15_800..16_130).contains(&count), "{count}");
    let (variance, _) = timeline.variance(4032).unwrap();
    assert!((variance - (0.952 + 0.241)).abs() < 0.002, "{variance}");
}
