//! Mangled traces never crash a reading command, hang it or exhaust memory.
//!
//! `FUZZ_CASES` sets how many are tried.

use std::fs;

use heaptrace_collector::trace::{
    Frame, Location, LocationId, Origin, Process, Pseudo, Reader, Record, StackId, Start, Writer,
};
use proptest::prelude::Rng;
use proptest::test_runner::{RngAlgorithm, TestRng};

use super::{assert_refused, beside_shop, shop_program};
use crate::support::{Finished, Scratch, binary};

const COMMANDS: [&str; 16] = [
    "report bad",
    "report bad --json --at peak --born-after 20ms",
    "report bad --by process --at 30ms",
    "report bad --by module --born-before peak",
    "report bad --by thread --match order",
    "report bad --tree top-down --metric allocated-bytes",
    "report bad --tree bottom-up",
    "show bad 2",
    "show bad 1 --json",
    "diff shop.htr bad",
    "diff bad@10ms bad@peak --json",
    "check bad --baseline shop.htr --max-peak +1% --max-allocations -99%",
    "export bad --format folded --metric allocations",
    "export bad --format pprof",
    "export bad --format massif",
    "export bad --format hp",
];

/// Runs with 2 GiB of address space and a minute of processor time.
fn capped(dir: &Scratch, arguments: &str) -> Finished {
    dir.run(&[
        "sh",
        "-c",
        &format!("ulimit -v 2097152; ulimit -t 60; exec {} {arguments}", binary()),
    ])
}

fn below(random: &mut TestRng, limit: usize) -> usize {
    random.next_u64() as usize % limit
}

fn write(records: &[Record]) -> Vec<u8> {
    let mut bytes = Vec::new();
    let mut writer = Writer::new(&mut bytes).unwrap();
    records.iter().for_each(|record| writer.write(record).unwrap());
    writer.flush().unwrap();
    bytes
}

/// Replaces one of a record's numbers, if the result is still a record.
fn mangle(record: &mut Record, random: &mut TestRng) {
    let mut bytes = postcard::to_stdvec(record).unwrap();
    let start = below(random, bytes.len());
    let length = bytes[start..].iter().position(|byte| byte & 0x80 == 0).unwrap_or(0);
    let any = random.next_u64();
    let numbers = [0, 1, 2, any % 16, any >> (any % 64), 1 << 62, 1 << 63, u64::MAX - 1, u64::MAX];
    let number = postcard::to_stdvec(&numbers[below(random, numbers.len())]).unwrap();
    bytes.splice(start..=start + length, number);
    if let Ok(mangled) = postcard::from_bytes(&bytes) {
        *record = mangled;
    }
}

/// Whether a reader gets through all of the records. Those that stop it early test little.
fn loads(records: &[Record]) -> bool {
    let Some((Record::Start(start), rest)) = records.split_first() else { return false };
    let mut trace = heaptrace_collector::trace::Trace::new(start.clone());
    rest.iter().all(|record| trace.add(record.clone()).is_ok())
}

#[test]
fn mangled_traces_end_in_an_answer_or_an_error() {
    let dir = beside_shop();
    let script = format!("{0} 20 & {0} 30; wait", shop_program());
    let seed = dir.record(&["sh", "-c", &script]).option("sample", "500").trace();
    let seed = fs::read(seed.path).unwrap();
    let mut reader = Reader::new(&seed[..]).unwrap();
    let records: Vec<_> = std::iter::from_fn(|| reader.next_record().ok()).collect();
    let mut random = TestRng::from_seed(RngAlgorithm::ChaCha, &[1; 32]);
    let cases = std::env::var("FUZZ_CASES").map_or(16, |cases| cases.parse().unwrap());
    for case in 0..cases {
        let mut records = records.clone();
        for _ in 0..[5, 40, 200][case % 3] {
            let (before, at) = (records.clone(), below(&mut random, records.len()));
            match below(&mut random, 24) {
                0 => _ = records.remove(at),
                1 => records.insert(at, before[below(&mut random, before.len())].clone()),
                _ => mangle(&mut records[at], &mut random),
            }
            if case % 8 != 6 && !loads(&records) {
                records = before;
            }
        }
        let mut bytes = write(&records);
        if case % 8 == 7 {
            let at = below(&mut random, bytes.len());
            bytes[at] ^= 1 << below(&mut random, 8);
        }
        dir.write("bad", &bytes);
        for command in COMMANDS {
            let Finished { status, stderr, .. } = capped(&dir, command);
            assert!(
                status <= 2,
                "case {case}: {command} ended with {status}: {stderr}\n{records:?}"
            );
        }
    }
}

#[test]
fn a_small_file_of_endless_stacks_is_refused() {
    const DEPTH: u32 = 30_000;
    let process = Process {
        pid: 1,
        parent_pid: 0,
        command: Vec::new(),
        executable: String::new(),
        start: Default::default(),
        forked: false,
        merged: Default::default(),
    };
    let frame = |parent| Frame { parent: StackId(parent), location: LocationId(0) };
    let origin =
        |id| Origin { process: Default::default(), thread: Default::default(), stack: StackId(id) };
    let dir = Scratch::new();
    let records = [
        Record::Start(Start::default()),
        Record::Process(process),
        Record::ThreadName(String::new()),
        Record::Locations(vec![Location::Pseudo(Pseudo::OutOfContext)]),
        Record::Frames((0..DEPTH).map(frame).collect()),
        Record::Origins((1..=DEPTH).map(origin).collect()),
    ];
    dir.write("bad", write(&records));
    capped(&dir, "report bad").success();
    for command in ["export bad --format folded", "report bad --tree top-down", "show bad 1"] {
        assert_refused(capped(&dir, command), "above the limit");
    }
}
