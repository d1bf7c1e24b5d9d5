//! Long recordings: a trace that is compacted gives the figures of one that never was.

mod service;

use std::collections::BTreeMap;
use std::fs::{self, File};

use heaptrace_collector::analysis::{self, Filter, Moment, Profile, Query, Trend};
use heaptrace_collector::trace::compaction::{CompactingWriter, Limits};
use heaptrace_collector::trace::{self, Amount, StackId, Time};
use service::{Service, Shape};

use crate::support::{Scratch, Start, Trace, send_signal, wait_until};

const SHAPE: Shape = Shape {
    ticks: 1000,
    stacks: 40,
    requests_per_tick: 4,
    cache_entries: 100,
    ticks_per_child: 2,
    ticks_per_snapshot: 240,
};

/// Returns the trace, and the largest that its file ever was.
fn simulate(dir: &Scratch, name: &str, limits: Limits) -> (Trace, u64) {
    let path = dir.join(name);
    let mut store = CompactingWriter::new(File::create(&path).unwrap(), limits).unwrap();
    let (mut service, mut largest) = (Service::new(SHAPE), 0);
    for (tick, records) in std::iter::from_fn(|| service.step()).enumerate() {
        records.iter().for_each(|record| store.write(record).unwrap());
        // Records keep coming while a rollup is at work.
        if tick % 40 == 0 { store.settle() } else { store.flush() }.unwrap();
        largest = largest.max(fs::metadata(&path).unwrap().len());
    }
    store.finish().unwrap();
    (Trace::at(&path), largest.max(fs::metadata(&path).unwrap().len()))
}

fn load(trace: &Trace) -> trace::Trace {
    let loaded = analysis::open(trace.path.as_ref()).unwrap();
    assert_eq!(loaded.damage, None);
    loaded
}

/// For each stack: allocated, live, at the peak, and how many were short-lived.
fn figures(profile: &Profile, query: &Query) -> Vec<(StackId, [Amount; 3], u64)> {
    let stacks = profile.select(query).unwrap().stacks().into_iter();
    let peak = |it: Amount| if query.filter.has_birth_range() { Amount::ZERO } else { it };
    stacks.map(|(id, it)| (id, [it.allocated, it.live, peak(it.peak)], it.brief)).collect()
}

fn assert_same_figures(whole: &trace::Trace, rolled: &trace::Trace) {
    let (ours, theirs) = (Profile::new(rolled), Profile::new(whole));
    let snapshots: Vec<_> =
        whole.snapshots.iter().map(|it| Moment::Snapshot(it.id.clone())).collect();
    assert_eq!(snapshots.len(), 4);
    let mut filters = vec![Filter::default(), Filter { pids: vec![100], ..Filter::default() }];
    for snapshot in &snapshots {
        filters.push(Filter { born_after: Some(snapshot.clone()), ..Filter::default() });
        filters.push(Filter { born_before: Some(snapshot.clone()), ..Filter::default() });
    }
    for filter in filters {
        let peak = (!filter.has_birth_range()).then_some(&Moment::Peak);
        for at in snapshots.iter().chain([&Moment::End]).chain(peak) {
            let query = Query { at: at.clone(), filter: filter.clone() };
            assert_eq!(figures(&ours, &query), figures(&theirs, &query), "{query:?}");
        }
    }

    for at in snapshots {
        let query = Query { at, ..Query::default() };
        let [ours, theirs] = [&ours, &theirs].map(|profile| {
            let split = profile.select(&query).unwrap().resident_split().unwrap();
            (split.parts, split.pinned, split.untouched)
        });
        assert!(ours.1.len() > 20);
        assert_eq!(ours, theirs);
    }

    let (ours, theirs) = (ours.everything(), theirs.everything());
    assert_eq!(ours.peak_time, theirs.peak_time);
    assert_eq!(ours.coverage().processes, 501);
    let [our_classes, their_classes] = [&ours, &theirs].map(|it| it.histograms(1, |_| Some(0)));
    assert_eq!(our_classes[0].sizes, their_classes[0].sizes);
    assert_eq!(our_classes[0].lifetimes, their_classes[0].lifetimes);
    let [our_sites, their_sites] = [&ours, &theirs].map(|selection| {
        let sites = selection.sites().into_iter();
        sites.map(|site| (site.id, site.figures.allocated)).collect::<BTreeMap<_, _>>()
    });
    assert_eq!(our_sites, their_sites);

    // A process keeps its peak, and a sum of children has that of one of them.
    let peaks = theirs.by_process();
    for (id, figures) in ours.by_process() {
        let process = &rolled.processes[id];
        let mut same = peaks.iter().filter(|it| it.1.peak == figures.peak);
        assert!(same.any(|it| process.merged > 0 || whole.processes[it.0].pid == process.pid));
    }
    // What a process left is in its end, and nothing else.
    let left = rolled.process_ends.iter().flat_map(|end| &end.as_ref().unwrap().live);
    assert_eq!(left.map(|chunk| chunk.amount).sum::<Amount>(), theirs.total.live);

    for graph in &rolled.graphs {
        let original = whole.graphs.iter().find(|it| it.info.time == graph.info.time).unwrap();
        let [ours, theirs] = [(graph, rolled), (original, whole)].map(|(graph, trace)| {
            let nodes = graph.unpack(trace).unwrap().nodes;
            nodes.iter().map(|node| trace.origins[node.origin].stack).collect::<Vec<_>>()
        });
        assert!(!ours.is_empty() && ours == theirs);
    }
}

#[test]
fn a_rolled_up_trace_keeps_its_figures() {
    let dir = Scratch::new();
    let (whole_file, whole_size) = simulate(&dir, "whole.htr", Limits::new(None));
    let whole = load(&whole_file);
    assert_eq!(whole.rollup, None);

    let few_rows = Limits { rows: 30_000, grace: Time(0), ..Limits::new(None) };
    let [large, small] = [120 << 10, 40 << 10].map(|size| Limits::new(Some(size)));
    for (limits, purpose) in
        [(few_rows, "to open quickly"), (large, "120 KiB"), (small, "40.0 KiB")]
    {
        let (file, largest) = simulate(&dir, "rolled.htr", limits);
        assert!(largest <= limits.max_size.unwrap_or(whole_size * 3 / 4), "{largest} bytes");
        let rolled = load(&file);
        assert!(rolled.processes.len() < whole.processes.len());
        assert_eq!(rolled.graphs.len(), 4);
        assert_same_figures(&whole, &rolled);

        let profile = Profile::new(&rolled);
        let first = &profile.everything().sites()[0];
        let call = &profile.calls[profile.sites().all[first.id].call()];
        assert_eq!((&*call.function, first.over_time.trend), ("leak", Trend::Growing));
        let warnings = file.complete_report()["warnings"].to_string();
        assert!(warnings.contains(purpose) && warnings.contains("processes summed"), "{warnings}");

        // The peak so far lies in a merged bucket.
        let [ours, theirs] = [&file, &whole_file].map(|file| {
            let part = dir.join("part.htr");
            file.read("snapshots", &["--extract", "snapshot-1", "-o", &part]).success();
            let part = load(&Trace::at(&part));
            assert_eq!(part.graphs.len(), 1);
            figures(&Profile::new(&part), &Query::default())
        });
        assert_eq!(ours, theirs);
        file.read("snapshots", &["--delete", "snapshot-2"]).success();
        let times: Vec<_> = load(&file).graphs.iter().map(|graph| graph.info.time).collect();
        assert_eq!(times, [0, 2, 3].map(|index| whole.snapshots[index].time));
    }
}

#[test]
fn a_size_that_cannot_be_kept_costs_no_total() {
    let dir = Scratch::new();
    let whole = load(&simulate(&dir, "whole.htr", Limits::new(None)).0);
    let (file, largest) = simulate(&dir, "tiny.htr", Limits::new(Some(1 << 10)));
    assert!(largest < 32 << 10, "{largest} bytes");
    assert_same_figures(&whole, &load(&file));
    let warnings = file.complete_report()["warnings"].to_string();
    assert!(warnings.contains("too small") && warnings.contains("heap graph"), "{warnings}");
}

/// Each line of input forks that many children, one after the other, and keeps a block for each.
const FORKING: &str = r#"
#include <stdio.h>
#include <stdlib.h>
#include <sys/wait.h>
#include <unistd.h>
void *volatile sink;
__attribute__((noipa)) void in_child(int n) { sink = malloc(1000 + n); }
__attribute__((noipa)) void kept(void) { sink = malloc(64); }
int main(void) {
    for (int count; scanf("%d", &count) == 1; puts("ok"), fflush(stdout))
        for (int n = 0; n < count; n++) {
            if (fork() == 0) in_child(n), _exit(0);
            wait(NULL), kept(), usleep(1000);
        }
}"#;

#[test]
fn max_size_bounds_a_real_recording_that_others_read() {
    let dir = Scratch::new();
    let app = dir.compile_text("forking.c", FORKING, &[]);
    for start in Start::BOTH {
        let recording = dir.record(&[&app]).start(start).option("max-size", "8 KiB");
        let (mut service, trace) = recording.option("interval", "1ms").spawn();
        for round in 1..=6 {
            service.ask("50");
            let name = format!("round-{round}");
            dir.heaptrace(&["snapshot", &service.pid().to_string(), "--name", &name]).success();
            assert!(fs::metadata(&trace.path).unwrap().len() <= 8 << 10);
            let live = trace.sums_with("live-count", &["--at", &name]);
            assert_eq!((live.of("kept"), live.of("in_child")), (50 * round, 0));
        }
        service.finish().success();
        let warnings = trace.complete_report()["warnings"].to_string();
        assert!(warnings.contains("--max-size 8.0 KiB"), "{warnings}");
        assert!(fs::metadata(&trace.path).unwrap().len() <= 8 << 10);
        assert_eq!(trace.sums("allocated-bytes").of("in_child"), 6 * (1000..1050).sum::<u64>());
        let range = ["--born-after", "round-2", "--born-before", "round-5"];
        assert_eq!(trace.sums_with("live-count", &range).of("kept"), 150);
        trace.wait_until_closed();
        assert!(!fs::exists(dir.join(".trace.htr.new")).unwrap());
    }
}

#[test]
fn numbered_threads_do_not_make_names_without_end() {
    let dir = Scratch::new();
    let source = r#"
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/prctl.h>
void *volatile sink;
void *job(void *name) { prctl(PR_SET_NAME, name); return sink = malloc(10); }
int main(void) {
    for (int n = 0; n < 1500; n++) {
        char name[16];
        pthread_t thread;
        sprintf(name, "job-%d", n);
        pthread_create(&thread, NULL, job, name), pthread_join(thread, NULL);
    }
}"#;
    let trace = dir.record(&[&dir.compile_text("jobs.c", source, &[])]).trace();
    let report = trace.report(&["--by", "thread"]);
    assert_eq!(report["threads"].as_array().unwrap().len(), 1025);
    assert!(report["warnings"].to_string().contains("over 1024 names"));
    assert_eq!(trace.sums_with("allocations", &["--thread", "job-#"]).of("job"), 1500 - 1023);
}

/// It takes a moment to shut down.
const STOPPING: &str = r#"
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>
void *volatile sink;
__attribute__((noipa)) void last_words(void) { sink = malloc(777); }
int main(void) {
    sigset_t term;
    sigemptyset(&term), sigaddset(&term, SIGTERM), sigprocmask(SIG_BLOCK, &term, NULL);
    puts("ready"), fflush(stdout);
    sigwaitinfo(&term, NULL);
    usleep(300000), last_words();
}"#;

#[test]
fn stopping_a_service_with_its_collector_finishes_the_trace() {
    let dir = Scratch::new();
    let app = dir.compile_text("stopping.c", STOPPING, &[]);
    for start in Start::BOTH {
        let (service, trace) = dir.record(&[&app]).start(start).spawn();
        service.line(1);
        // As systemd does: the main process, and then all others.
        let collector = trace.collector_pid();
        send_signal(service.pid(), libc::SIGTERM);
        if collector != service.pid() {
            send_signal(collector, libc::SIGTERM);
        }
        service.finish().success();
        trace.complete_report();
        assert_eq!(trace.sums("live-bytes").of("last_words"), 777);
        trace.wait_until_closed();
    }
}

#[test]
fn a_collector_that_alone_gets_sigterm_finishes_and_the_service_goes_on() {
    let dir = Scratch::new();
    let app = dir.compile("scenarios/line_service.c", &[]);
    let (mut service, trace) = dir.record(&[&app]).start(Start::Preload).spawn();
    service.line(1);
    send_signal(trace.collector_pid(), libc::SIGTERM);
    wait_until("the trace's end", || load(&trace).end.is_some());
    assert_eq!(service.ask("5"), "ok");
    assert_eq!(trace.sums("live-count").of("add_entry"), 2000);
    service.finish().success();
}
