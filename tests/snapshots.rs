//! `snapshot` and `snapshots`, on a service whose heap is known at each moment.

use std::fs;
use std::os::unix::fs::{MetadataExt, symlink};
use std::os::unix::process::CommandExt;

use heaptrace_collector::analysis;
use heaptrace_collector::trace::{Id, OriginId, Reader, Record, Writer};
use serde_json::Value;

use crate::support::{Running, Scratch, Start, Trace, binary, have_root, list, run, send_signal};

/// An entry of `line_service.c` is two blocks.
const ENTRY_BYTES: u64 = 16 + 4096;

/// The service with 1000 entries at `first`, 1300 at `second`, and 1320 now.
fn service(dir: &Scratch, start: Start) -> (Running, Trace) {
    let app = dir.compile("scenarios/line_service.c", &[]);
    let (mut service, trace) = dir.record(&[&app]).start(start).spawn();
    service.line(1);
    for (name, more) in [("first", "300"), ("second", "20")] {
        dir.heaptrace(&["snapshot", &service.pid().to_string(), "--name", name]).success();
        service.ask(more);
    }
    (service, trace)
}

fn entries(trace: &Trace, arguments: &[&str]) -> u64 {
    let bytes = trace.sums_with("live-bytes", arguments).of("add_entry");
    assert_eq!(bytes % ENTRY_BYTES, 0);
    bytes / ENTRY_BYTES
}

fn snapshots(trace: &Trace, arguments: &[&str]) -> Vec<Value> {
    list(&trace.json("snapshots", arguments)["snapshots"]).to_vec()
}

fn names(trace: &Trace) -> Vec<Value> {
    snapshots(trace, &[]).iter().map(|snapshot| snapshot["name"].clone()).collect()
}

#[test]
fn a_snapshot_is_an_exact_moment_that_every_command_takes() {
    for start in Start::BOTH {
        let dir = Scratch::new();
        let (service, trace) = service(&dir, start);
        assert_eq!(entries(&trace, &["--at", "second"]), 1300, "while it runs");
        service.finish().success();

        let listed = snapshots(&trace, &["--match", "add_entry"]);
        let live: Vec<_> = listed.iter().map(|it| it["live_bytes"].as_u64().unwrap()).collect();
        assert_eq!(live, [1000 * ENTRY_BYTES, 1300 * ENTRY_BYTES]);
        let [first, second] = [0, 1].map(|index| listed[index]["id"].as_str().unwrap());
        assert_ne!(first, second);
        assert_eq!(entries(&trace, &["--at", first]), 1000);
        assert_eq!(entries(&trace, &["--born-after", "first"]), 320);
        assert_eq!(entries(&trace, &["--born-after", first, "--born-before", "second"]), 300);
        let text = trace.read("snapshots", &["--at", "first"]).success().stdout;
        assert!(text.contains(first) && !text.contains(second), "{text}");

        let [old, new] = ["first", second].map(|moment| format!("{}@{moment}", trace.path));
        let diff = dir.heaptrace(&["diff", &old, &new, "--json"]).success().stdout;
        assert!(diff.contains(&(300 * ENTRY_BYTES).to_string()), "{diff}");
    }
}

#[test]
fn an_extracted_snapshot_is_a_whole_trace() {
    let dir = Scratch::new();
    let (service, trace) = service(&dir, Start::Run);
    let part = Trace::at(&dir.join("part.htr"));
    trace.read("snapshots", &["--extract", "first", "-o", &part.path]).success();
    service.finish().success();

    let report = part.complete_report();
    let at_first = trace.report(&["--at", "first"]);
    assert_eq!(report["totals"]["live_bytes"], at_first["totals"]["live_bytes"]);
    assert_eq!(report["totals"]["peak_bytes"], report["totals"]["live_bytes"]);
    assert_eq!((entries(&part, &[]), names(&part)), (1000, vec!["first".into()]));
    assert_eq!(fs::metadata(&part.path).unwrap().mode() & 0o777, 0o600);
    trace.read("snapshots", &["--extract", "first", "-o", &trace.path]).exits(2);
}

/// Other threads may allocate while a program's own snapshot is measured.
#[test]
fn a_snapshot_can_be_extracted_though_its_split_names_a_later_origin() {
    let dir = Scratch::new();
    let (service, trace) = service(&dir, Start::Run);
    service.finish().success();
    let mut reader = Reader::new(fs::File::open(&trace.path).unwrap()).unwrap();
    let (mut bytes, mut origins, mut split) = (Vec::new(), Vec::new(), None);
    let mut writer = Writer::new(&mut bytes).unwrap();
    while let Ok(record) = reader.next_record() {
        writer.write(&record).unwrap();
        match record {
            Record::Origins(new) => origins.extend(new),
            Record::Resident(it) => split = Some(it),
            Record::Snapshot(_) => break,
            _ => {}
        }
    }
    let mut split = split.unwrap();
    split.pinned.push((OriginId::from_index(origins.len()), 4096));
    writer.write(&Record::Origins(origins[..1].to_vec())).unwrap();
    writer.write(&Record::Resident(split)).unwrap();
    writer.flush().unwrap();
    drop(writer);

    let (late, part) = (Trace::at(&dir.write("late.htr", bytes)), Trace::at(&dir.join("part.htr")));
    late.read("snapshots", &["--extract", "first", "-o", &part.path]).success();
    part.complete_report();
}

#[test]
fn deleting_replaces_the_file_also_under_its_collector() {
    for start in Start::BOTH {
        let dir = Scratch::new();
        let (mut service, trace) = service(&dir, start);
        let inode = || fs::metadata(&trace.path).unwrap().ino();
        let before = inode();
        trace.read("snapshots", &["--delete", "first"]).success();
        assert_ne!(inode(), before);
        assert_eq!(names(&trace), ["second"]);
        service.ask("80");
        dir.heaptrace(&["snapshot", &service.pid().to_string(), "--name", "second"]).success();
        service.finish().success();
        trace.complete_report();
        trace.wait_until_closed();
        assert_eq!(entries(&trace, &["--at", "second"]), 1400);

        // A mistake changes nothing.
        let (bytes, id) = (fs::read(&trace.path).unwrap(), snapshots(&trace, &[])[1]["id"].clone());
        let id = id.as_str().unwrap();
        for (name, cause) in [("second", "2 snapshots are named"), ("first", "no snapshot named")] {
            let refusal = trace.read("snapshots", &["--delete", id, "--delete", name]).exits(2);
            assert!(refusal.stderr.contains(cause), "{}", refusal.stderr);
        }
        assert!(fs::read(&trace.path).unwrap() == bytes);

        symlink(&trace.path, dir.join("link.htr")).unwrap();
        dir.heaptrace(&["snapshots", "link.htr", "--delete", id]).success();
        assert_eq!((entries(&trace, &["--at", "second"]), entries(&trace, &[])), (1300, 1400));
        assert_eq!(fs::metadata(&trace.path).unwrap().mode() & 0o777, 0o600);
    }
}

#[test]
fn the_graphs_of_all_processes_go_with_their_snapshot() {
    let dir = Scratch::new();
    let app = dir.compile("scenarios/line_service.c", &[]);
    let script = format!("exec 3<&0; {app} <&3 & {app}; wait");
    let (service, trace) = dir.record(&["sh", "-c", &script]).spawn();
    service.line(2);
    for name in ["first", "second"] {
        let collector = service.pid().to_string();
        dir.heaptrace(&["snapshot", &collector, "--graph", "--name", name]).success();
    }
    service.finish().success();
    let graphs = |trace: &Trace| analysis::open(trace.path.as_ref()).unwrap().graphs.len();
    assert_eq!((graphs(&trace), &snapshots(&trace, &[])[0]["graphs"]), (6, &3.into()));

    let part = Trace::at(&dir.join("part.htr"));
    trace.read("snapshots", &["--extract", "first", "-o", &part.path]).success();
    assert_eq!((graphs(&part), entries(&part, &[])), (3, 2000));
    assert!(part.read("retainers", &[]).success().stdout.contains("g_entries"));
    trace.read("snapshots", &["--delete", "first"]).success();
    assert_eq!((graphs(&trace), &snapshots(&trace, &[])[0]["graphs"]), (3, &3.into()));
}

#[test]
fn a_stopped_collector_neither_hangs_the_caller_nor_acts_on_its_request_later() {
    let dir = Scratch::new();
    let (service, trace) = service(&dir, Start::Preload);
    let (pid, collector) = (service.pid().to_string(), trace.collector_pid());
    send_signal(collector, libc::SIGSTOP);
    let requests: [&[&str]; 4] = [
        &["snapshot", &pid, "--name", "late"],
        &["snapshot", &pid, "--name", "graph", "--graph"],
        &["snapshots", &trace.path, "--delete", "first"],
        &["detach", &pid],
    ];
    let callers = requests.map(|it| Running::spawn(dir.command(&[&binary()]).args(it)));
    let refusals = callers.map(Running::finish);
    send_signal(collector, libc::SIGCONT);
    for refusal in refusals {
        assert!(refusal.exits(2).stderr.contains(&format!("kill -CONT {collector}")));
    }
    dir.heaptrace(&["snapshot", &pid, "--name", "third"]).success();
    service.finish().success();
    assert_eq!(names(&trace), ["first", "second", "third"]);
}

#[test]
fn a_snapshot_is_refused_to_another_user_and_under_a_wrong_name() {
    let dir = Scratch::new();
    let (service, trace) = service(&dir, Start::Run);
    let pid = service.pid().to_string();
    for name in ["end", "Peak", "90s", "1.5", "a@b", " "] {
        dir.heaptrace(&["snapshot", &pid, "--name", name]).exits(2);
    }
    let untraced = dir.heaptrace(&["snapshot", &std::process::id().to_string()]).exits(2);
    assert!(untraced.stderr.contains("not being recorded"), "{}", untraced.stderr);
    if have_root() {
        let refusal = run(dir.command(&[&binary(), "snapshot", &pid]).uid(65534)).exits(2);
        assert!(refusal.stderr.contains("as root"), "{}", refusal.stderr);
    }
    service.finish().success();
    assert_eq!(names(&trace), ["first", "second"]);
}

#[test]
fn the_collector_answers_only_its_own_user() {
    if !have_root() {
        return;
    }
    // The service is nobody's, so nobody can find its collector, which is root's.
    let dir = Scratch::new();
    let app = dir.compile("scenarios/line_service.c", &[]);
    let script = format!("echo $$; exec setpriv --reuid 65534 --regid 65534 --clear-groups {app}");
    let (service, trace) = dir.record(&["sh", "-c", &script]).spawn();
    let pid = service.line(1);
    service.line(2);
    let refusal = run(dir.command(&[&binary(), "snapshot", &pid]).uid(65534).gid(65534)).exits(2);
    assert!(refusal.stderr.contains("belongs to another user"), "{}", refusal.stderr);
    service.finish().success();
    assert_eq!(names(&trace), [""; 0]);
}

#[test]
fn commands_follow_a_trace_that_is_moved_and_tell_of_one_that_is_deleted() {
    let dir = Scratch::new();
    let (service, trace) = service(&dir, Start::Run);
    let (pid, moved) = (service.pid().to_string(), dir.join("moved.htr"));
    fs::rename(&trace.path, &moved).unwrap();
    let answer = dir.heaptrace(&["snapshot", &pid, "--name", "third"]).success().stdout;
    assert!(answer.ends_with("/moved.htr\n"), "{answer}");
    assert_eq!(entries(&Trace::at(&moved), &["--at", "third"]), 1320);

    fs::remove_file(&moved).unwrap();
    for command in ["snapshot", "top", "detach"] {
        let error = dir.heaptrace(&[command, &pid]).exits(2).stderr;
        assert!(error.contains("its trace has been deleted"), "{command}: {error}");
    }
    let said = service.finish().success().stderr;
    assert!(said.contains("was deleted while it was being written"), "{said}");
}
