//! The five streams: `--stream` to files and FIFOs, and `export --format xdk`.

pub mod model;

use std::fs::{self, File};
use std::io::Read;

use serde_json::Value;

use crate::support::{Scratch, Start, Trace, send_signal, wait_until};
use model::{Streams, emissions, sums};

/// Of `three_phases.c`, as [`sums`] gives them.
const PHASES: [u64; 4] = [10_150, 5_740_000, 100, 100_000];

fn text(dir: &Scratch) -> String {
    fs::read_to_string(dir.join("stream")).unwrap_or_default()
}

fn xdk(dir: &Scratch, trace: &Trace, arguments: &[&str]) -> Streams {
    let folder = dir.join("xdk");
    trace.read("export", &[&["--format", "xdk", "-o", &folder], arguments].concat()).success();
    Streams::from_csv(&folder)
}

fn totals(report: &Value) -> [u64; 4] {
    ["allocations", "allocated_bytes", "live_count", "live_bytes"]
        .map(|key| report["totals"][key].as_u64().unwrap())
}

fn fifo(dir: &Scratch) -> String {
    dir.run(&["mkfifo", "stream"]).success();
    dir.join("stream")
}

#[test]
fn chunks_add_up_to_the_run_and_end_with_the_live_blocks() {
    let dir = Scratch::new();
    let app = dir.compile("programs/three_phases.c", &[]);
    for start in Start::BOTH {
        dir.write("stream", "{\"time_ms\":0}\n");
        let trace = dir.record(&[&app]).start(start).option("stream", "stream").trace();
        let streams = Streams::from_json(&text(&dir));
        assert_eq!(sums(&streams.chunks), PHASES);
        assert_eq!(
            [&streams.symbols[&1], &streams.symbols[&2]],
            ["OutOfContext", "AllocatedBeforeCollection"]
        );
        assert_eq!(sums(streams.through("spike")), [50, 5_000_000, 0, 0]);
        assert!(streams.through("spike").all(|&[begin, end, ..]| begin >= 20 && end >= begin + 10));

        let last = emissions(&text(&dir)).pop().unwrap();
        let [held] = &last["snapshot"].as_array().unwrap()[..] else { panic!("{last}") };
        assert_eq!((&held["objects"], &held["bytes"]), (&100.into(), &100_000.into()));
        assert_eq!(
            streams.stack(held["stack_id"].as_u64().unwrap())[..3],
            ["make", "keep", "main"]
        );
        assert_eq!(xdk(&dir, &trace, &[]), streams);
    }
}

#[test]
fn ids_hold_across_processes_and_each_ends_with_its_snapshot() {
    let dir = Scratch::new();
    let app = dir.compile("programs/three_phases.c", &[]);
    let script = format!("{app} & {app}; wait; exec {app}");
    let trace = dir.record(&["sh", "-c", &script]).option("stream", "stream").trace();
    let streams = Streams::from_json(&text(&dir));
    assert_eq!(sums(&streams.chunks), totals(&trace.complete_report()));
    assert_eq!(sums(streams.through("keep")), [300, 300_000, 300, 300_000]);
    let mut last_lines = std::collections::BTreeMap::new();
    last_lines.extend(emissions(&text(&dir)).into_iter().map(|it| (it["pid"].as_u64(), it)));
    assert_eq!(last_lines.len(), 3);
    assert!(last_lines.values().all(|line| line["snapshot"].is_array()));
}

#[test]
fn the_export_follows_the_moment_and_the_filters() {
    let dir = Scratch::new();
    let trace = dir.record(&[&dir.compile("programs/three_phases.c", &[])]).trace();
    for arguments in [["--match", "keep"], ["--at", "45ms"], ["--born-after", "25ms"]] {
        let expected = totals(&trace.report(&arguments));
        assert_eq!(sums(&xdk(&dir, &trace, &arguments).chunks), expected, "{arguments:?}");
    }
}

#[test]
fn a_cut_stack_ends_in_its_pseudo_frame_and_a_name_stays_text() {
    let dir = Scratch::new();
    let app = dir.compile("programs/three_phases.c", &["-g0"]);
    dir.run(&["objcopy", "--redefine-sym", "keep==SUM(1,\"2\")", &app]).success();
    let trace = dir.record(&[&app]).option("max-depth", "1").option("stream", "stream").trace();
    let name = "=SUM(1,\"2\")";
    let streams = Streams::from_json(&text(&dir));
    assert_eq!(streams.stack(streams.through(name).next().unwrap()[2]), [name, "[cut: max depth]"]);
    assert_eq!(sums(xdk(&dir, &trace, &[]).through(&format!("'{name}")))[0], 100);
}

#[test]
fn sampled_streams_say_so() {
    let dir = Scratch::new();
    let app = dir.compile("programs/three_phases.c", &[]);
    let trace = dir.record(&[&app]).option("sample", "4K").option("stream", "stream").trace();
    let lines = emissions(&text(&dir));
    assert!(lines.len() > 1 && lines.iter().all(|line| line["sample_bytes"] == 4096), "{lines:?}");
    assert_eq!(sums(&xdk(&dir, &trace, &[]).chunks), totals(&trace.report(&[])));
    let estimates = fs::read_to_string(dir.join("xdk/estimates.csv")).unwrap();
    assert!(estimates.contains("spike (three_phases.c:18),allocations,50,50,50"), "{estimates}");

    xdk(&dir, &dir.record(&[&app]).trace(), &[]);
    assert_eq!(fs::read_dir(dir.join("xdk")).unwrap().count(), 5);
}

#[test]
fn lines_come_while_the_program_runs_and_a_cut_trace_still_adds_up() {
    let dir = Scratch::new();
    let app = dir.compile("scenarios/line_service.c", &[]);
    let (mut service, trace) =
        dir.record(&[&app]).start(Start::Preload).option("stream", "stream").spawn();
    service.line(1);
    service.ask("500");
    wait_until("the stack in the stream", || {
        Streams::from_json(&text(&dir)).symbols.values().any(|name| name == "add_entry")
    });
    wait_until("the blocks in the trace", || trace.sums("live-count").of("add_entry") == 3000);
    send_signal(trace.collector_pid(), libc::SIGKILL);
    service.finish().success();
    assert_eq!(
        sums(xdk(&dir, &trace, &[]).through("add_entry")),
        [3000, 6_168_000, 3000, 6_168_000]
    );
}

#[test]
fn a_fifo_that_is_opened_late_gives_everything() {
    let dir = Scratch::new();
    let (app, fifo) = (dir.compile("scenarios/line_service.c", &[]), fifo(&dir));
    let (mut service, trace) = dir.record(&[&app]).option("stream", &fifo).spawn();
    service.line(1);
    service.ask("500");
    let pipe = File::open(fifo).unwrap();
    let reader = std::thread::spawn(|| std::io::read_to_string(pipe).unwrap());
    service.finish().success();
    let streams = Streams::from_json(&reader.join().unwrap());
    assert_eq!(sums(&streams.chunks), totals(&trace.complete_report()));
}

#[test]
fn an_absent_stalled_or_vanished_reader_costs_only_the_stream() {
    let dir = Scratch::new();
    let (app, fifo) = (dir.compile("scenarios/line_service.c", &[]), fifo(&dir));
    for cause in ["it has no reader", "its reader fell behind", "its reader went away"] {
        let recording = dir.record(&[&app]).option("stream", &fifo).option("interval", "1ms");
        let (mut service, trace) = recording.flag("quiet").spawn();
        let mut pipe = (cause != "it has no reader").then(|| File::open(&fifo).unwrap());
        if let Some(pipe) = &mut pipe {
            pipe.read_exact(&mut [0]).unwrap();
        }
        pipe.take_if(|_| cause == "its reader went away");
        service.line(1);
        // Each bucket makes a line and two last chunks, so these overfill the pipe.
        for _ in 0..400 {
            service.ask("1");
            std::thread::sleep(std::time::Duration::from_millis(1));
        }
        let told = service.finish().success().stderr;
        assert!(told.contains(cause) && told.lines().count() == 1, "{cause}: {told}");
        assert!(trace.complete_report()["warnings"].to_string().contains(cause));
        assert_eq!(trace.sums("allocations").of("add_entry"), 2800);
    }
}
