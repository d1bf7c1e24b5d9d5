//! Properties of the core's reader on damaged input. `FUZZ_CASES` sets how many cores are tried.

use std::fs::{self, File};
use std::os::unix::fs::FileExt;
use std::path::Path;

use heaptrace_collector::process::core_file::{CoreFile, FilePlaces};
use heaptrace_collector::process::{Memory, Modules, Source};
use proptest::prelude::*;
use proptest::sample::Index;
use proptest::test_runner::{RngSeed, TestRunner};

use super::{SMALL, app, gcore, kernel_core, start};
use crate::support::{Scratch, Trace, binary};

/// A core, and the places of its words that are not zero.
struct Sample {
    bytes: Vec<u8>,
    /// In its headers and notes.
    structure: Vec<usize>,
    memory: Vec<usize>,
}

impl Sample {
    fn new(path: &str) -> Self {
        let bytes = fs::read(path).unwrap();
        let word = |at: usize| u64::from_le_bytes(*bytes[at..].first_chunk().unwrap()) as usize;
        let (table_end, notes) = (64 + 56 * (word(56) & 0xffff), word(72)..word(72) + word(96));
        let is_set = |at: &usize| word(*at) != 0;
        let structure =
            (0..table_end).step_by(8).chain(notes.step_by(4).rev().skip(1).filter(is_set));
        let segments =
            (120..table_end).step_by(56).map(|at| word(at + 8)..word(at + 8) + word(at + 32));
        // So many of each, as otherwise the heap would have nearly all.
        let memory = segments.flat_map(|it| it.step_by(8).filter(is_set).take(300));
        Self { structure: structure.collect(), memory: memory.collect(), bytes }
    }

    /// Writes it with the `damage` done.
    fn write(&self, path: &str, damage: &Damage) {
        let file = File::create(path).unwrap();
        let pages = (0..).step_by(4096).zip(self.bytes.chunks(4096));
        for (at, page) in pages.filter(|it| it.1 != [0; 4096]) {
            file.write_all_at(page, at).unwrap();
        }
        for &(in_structure, place, change) in &damage.words {
            let at = *place.get(if in_structure { &self.structure } else { &self.memory });
            let word = |at: usize| u64::from_le_bytes(*self.bytes[at..].first_chunk().unwrap());
            let new = match change {
                Change::Flip(bit) => word(at) ^ 1 << bit,
                Change::Set(value) => value,
                Change::Copy(other) => word(*other.get(&self.structure)),
            };
            file.write_all_at(&new.to_le_bytes(), at as u64).unwrap();
        }
        let length = damage
            .cut
            .map_or(self.bytes.len(), |it| *it.get(&[&self.structure[..], &self.memory].concat()));
        file.set_len(length as u64).unwrap();
    }
}

#[derive(Clone, Debug)]
struct Damage {
    /// Whether each is in the headers or notes, which one it is there, and what becomes of it.
    words: Vec<(bool, Index, Change)>,
    cut: Option<Index>,
}

#[derive(Clone, Copy, Debug)]
enum Change {
    Flip(u32),
    Set(u64),
    Copy(Index),
}

fn damage() -> impl Strategy<Value = Damage> {
    let edges = [0, 1, 0xffff, u32::MAX.into(), 1 << 40, 1 << 47, 1 << 63, !0xfff, u64::MAX];
    let change = prop_oneof![
        (0..64u32).prop_map(Change::Flip),
        prop::sample::select(edges.to_vec()).prop_map(Change::Set),
        any::<Index>().prop_map(Change::Copy),
    ];
    let words = prop::collection::vec((any::<bool>(), any::<Index>(), change), 0..8);
    (words, prop::option::weighted(0.25, any::<Index>()))
        .prop_map(|(words, cut)| Damage { words, cut })
}

/// Checks a `property` of the kernel's core and of gcore's, each damaged in so many ways.
fn for_damaged_cores(
    cases: u32,
    property: impl Fn(&Scratch, &Damage) -> Result<(), TestCaseError>,
) {
    let dir = Scratch::new();
    let program = start(&dir, &format!("{SMALL}; exec {}", app()));
    let cases = std::env::var("FUZZ_CASES").map_or(cases, |it| it.parse().unwrap());
    for core in gcore(&dir, program.pid()).into_iter().chain([kernel_core(&dir, SMALL, app(), "")])
    {
        let (sample, rng_seed) = (Sample::new(&core), RngSeed::Fixed(1));
        let config = ProptestConfig {
            cases,
            rng_seed,
            failure_persistence: None,
            max_shrink_iters: 30,
            ..ProptestConfig::default()
        };
        let outcome = TestRunner::new(config).run(&damage(), |damage| {
            sample.write(&dir.join("damaged"), &damage);
            property(&dir, &damage)
        });
        outcome.unwrap_or_else(|error| panic!("{core}: {error}"));
    }
}

#[test]
fn the_reader_refuses_a_damaged_core_or_keeps_its_promises() {
    for_damaged_cores(150, |dir, damage| {
        let path = dir.join("damaged");
        let Ok(core) = CoreFile::open(Path::new(&path), FilePlaces::default()) else {
            prop_assert!(!damage.words.is_empty() || damage.cut.is_some());
            return Ok(());
        };
        let ranges = Vec::from_iter(core.mappings.iter().map(|it| it.range.clone()));
        prop_assert!(ranges.iter().all(|it| it.start < it.end && (it.start | it.end) % 4096 == 0));
        prop_assert!(ranges.windows(2).all(|pair| pair[0].end <= pair[1].start));
        // What it offers for a copy can be read, and is no more than the file has.
        let (mut used_in, mut total) = (core.used_pages(), 0);
        for mapping in &core.mappings {
            for used in used_in(mapping, mapping.range.clone()) {
                prop_assert!(mapping.range.start <= used.start && used.end <= mapping.range.end);
                prop_assert!(core.word(used.start).and(core.word(used.end - 8)).is_some());
                total += used.end - used.start;
            }
        }
        prop_assert!(total <= fs::metadata(&path).unwrap().len());
        let missing = &core.missing;
        let tells_of_cut = missing.cut.0 > 0 || missing.lacks_threads || missing.is_damaged;
        prop_assert!(tells_of_cut || damage.cut.is_none() || !damage.words.is_empty());
        Modules::of(&core, &core.mappings);
        Ok(())
    });
}

#[test]
fn a_damaged_core_gives_an_error_or_a_trace_and_a_cut_one_no_leak() {
    for_damaged_cores(25, |dir, damage| {
        _ = fs::remove_file(dir.join("out.htr"));
        let script =
            format!("ulimit -v 4194304 -t 60; exec {} inspect damaged -o out.htr", binary());
        let said = dir.run(&["bash", "-c", &script]);
        prop_assert!([0, 2].contains(&said.status), "{said:?}");
        prop_assert!(!said.stderr.contains("panic") && !said.stderr.contains("a bug"), "{said:?}");
        if said.status == 0 && damage.cut.is_some() {
            let leaks = Trace::at(&dir.join("out.htr")).json("leaks", &[]);
            prop_assert!(leaks["leaked_bytes"] == 0 && leaks["conclusive"] == false, "{leaks}");
        }
        Ok(())
    });
}
