//! A trace whose rows do not fit into the memory that its readers get.

use std::fs::{self, File};
use std::sync::LazyLock;

use heaptrace_collector::analysis::{self, Profile};
use heaptrace_collector::trace::*;

use crate::support::{Finished, Scratch, app_process, binary, installed};

/// Their rows take 230 MB in memory.
const STACKS: u64 = 2048;
const BUCKETS: u64 = 1000;
const DATA_LIMIT_KB: u64 = 150_000;

const BLOCK: u64 = 16;
/// One more block, of this size, comes and goes in this bucket.
const BURST: u64 = 1 << 30;
const BURST_BUCKET: u64 = 600;
/// The snapshot `late` follows so many buckets.
const SNAPSHOT: u64 = 800;
/// The file leaves so many origin ids out, as after compaction.
const SKIPPED: u32 = 5;

fn blocks(count: u64) -> Amount {
    Amount { count, bytes: count * BLOCK }
}

fn seconds(count: u64) -> Time {
    Time::from_millis(count * 1000)
}

/// In each second, each stack allocates three blocks. One dies at once, one in the next second, and
/// one never.
fn bucket(second: u64) -> Bucket {
    let span = |second| Span { start: seconds(second), end: seconds(second + 1) };
    let origins = || (0..STACKS as u32).map(|id| OriginId(SKIPPED + id));
    let tallies =
        |class, count| origins().map(|origin| ClassCount { origin, class, count }).collect();
    let births = |origin| Births { origin, born: blocks(3), died: blocks(1) };
    let type_id = TypeId::UNKNOWN;
    let death = |origin| Chunk { origin, born: span(second - 1), type_id, amount: blocks(1) };
    let mut bucket = Bucket {
        span: span(second),
        births: origins().map(births).collect(),
        deaths: origins().filter(|_| second > 0).map(death).collect(),
        sizes: tallies(size_class(BLOCK) as u8, 3),
        lifetimes: tallies(0, 1),
        ..Bucket::default()
    };
    if second == BURST_BUCKET {
        let (first, amount) = (&mut bucket.births[0], Amount { count: 1, bytes: BURST });
        (first.born, first.died) = (first.born + amount, first.died + amount);
        bucket.peaks.push(Peak {
            process: None,
            time: Time(seconds(second + 1).0 - 1),
            live: blocks(STACKS * (second + 2)) + amount,
            corrections: vec![PeakCorrection { origin: first.origin, amount }],
        });
    }
    bucket
}

/// A graph of one block that nothing points to.
fn graph() -> PackedGraph {
    let mut graph = Graph::default();
    graph.ids.push(1);
    graph.nodes.push(Node {
        address: 64,
        size: BLOCK,
        origin: OriginId(SKIPPED),
        ..Node::default()
    });
    let info = GraphInfo {
        process: ProcessId(0),
        time: seconds(BUCKETS),
        reason: GraphReason::End,
        snapshot: None,
        live: blocks(1),
        pause_nanos: 0,
        blind_spots: Vec::new(),
    };
    PackedGraph::new(info, &graph)
}

fn records() -> impl Iterator<Item = Record> {
    let ids = || 0..STACKS as u32;
    let location =
        |id: u32| Location::Code { module: ModuleId(0), address: id.into(), guessed: false };
    let frame = |id| Frame { parent: StackId::ROOT, location: LocationId(id) };
    let origin = |id| Origin { process: ProcessId(0), thread: ThreadId(0), stack: StackId(id + 1) };
    let definitions = [
        Record::Start(Start::default()),
        Record::Process(app_process()),
        Record::ThreadName("app".into()),
        Record::Module(Module { path: "/app".into(), build_id: Vec::new() }),
        Record::Locations(ids().map(location).collect()),
        Record::Frames(ids().map(frame).collect()),
        Record::Skip { processes: 0, origins: SKIPPED },
        Record::Origins(ids().map(origin).collect()),
    ];
    let buckets = |from, to| (from..to).map(|second| Record::Bucket(Box::new(bucket(second))));
    let snapshot = Snapshot { id: "s1".into(), name: "late".into(), time: seconds(SNAPSHOT) };
    (definitions.into_iter().chain(buckets(0, SNAPSHOT)))
        .chain([Record::Snapshot(snapshot)])
        .chain(buckets(SNAPSHOT, BUCKETS))
        .chain(graph().into_records())
        .chain([Record::End(End { time: seconds(BUCKETS), ending: Ending::StillRunning })])
}

/// No test may change the file.
fn long_trace() -> &'static str {
    static PATH: LazyLock<String> = LazyLock::new(|| {
        let path = installed().join("long.htr");
        let mut writer = Writer::new(File::create(&path).unwrap()).unwrap();
        records().for_each(|record| writer.write(&record).unwrap());
        writer.flush().unwrap();
        path
    });
    &PATH
}

/// Runs a shell command with little memory. `$0` is heaptrace, and `$1` the trace.
#[track_caller]
fn capped(command: &str) -> Finished {
    let script = format!("ulimit -d {DATA_LIMIT_KB}; {command}");
    Scratch::new().run(&["sh", "-c", &script, &binary(), long_trace()]).success()
}

#[test]
fn figures_are_exact_in_little_memory() {
    let totals = |command: &str| {
        let report = capped(command).json();
        assert_eq!(report["complete"], true);
        ["allocations", "live_count"].map(|key| report["totals"][key].as_u64().unwrap())
    };
    let at = |arguments: &str| totals(&format!("$0 report $1 --json {arguments}"));
    let whole = [STACKS * 3 * BUCKETS + 1, STACKS * (BUCKETS + 1)];
    assert_eq!(totals("cat $1 | $0 report /dev/stdin --json"), whole);
    assert_eq!(at("--at 399s"), [STACKS * 3 * 400, STACKS * 401]);
    assert_eq!(at("--at late"), [STACKS * 3 * SNAPSHOT + 1, STACKS * (SNAPSHOT + 1)]);
    assert_eq!(at("--born-after late --born-before 900s"), [STACKS * 3 * 100, STACKS * 100]);

    let peak = STACKS * (BURST_BUCKET + 2) * BLOCK + BURST;
    let report = capped("$0 report $1 --json --at peak").json();
    assert_eq!(report["totals"]["live_bytes"], peak);
    assert_eq!(report["sites"][1]["trend"], "growing");
}

#[test]
fn the_other_readers_need_as_little() {
    let show = capped("$0 show $1 2 --json").json();
    assert_eq!(show["sizes"][0]["count"], 3 * BUCKETS);
    let snapshots = capped("$0 snapshots $1 --json").json();
    assert_eq!(snapshots["snapshots"][0]["live_count"], STACKS * (SNAPSHOT + 1));
    assert!(capped("$0 leaks $1").stdout.contains("16 B"));
    capped(&format!("$0 check $1 --max-allocations {}", STACKS * 3 * BUCKETS + 1));
    capped("$0 diff $1@late $1 && $0 export $1 --format massif");
}

#[test]
fn a_trace_that_is_overwritten_while_it_is_open_gives_no_figures() {
    let dir = Scratch::new();
    let path = dir.write("long.htr", fs::read(long_trace()).unwrap());
    let trace = analysis::open(path.as_ref()).unwrap();
    let profile = Profile::new(&trace);
    let selection = profile.everything();
    selection.checked(()).unwrap();
    fs::write(&path, vec![0; fs::metadata(&path).unwrap().len() as usize]).unwrap();
    let error = selection.checked(selection.sites()).unwrap_err();
    assert!(error.to_string().contains("overwritten"), "{error}");
}
