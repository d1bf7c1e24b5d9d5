//! The traces and pages that the browsers check. `NAME.html` is of `NAME.htr`, unless it says otherwise.

use std::fs;

use heaptrace_collector::trace::{CgroupUse, LimitEvent, OomKill, Record, Time, append_records};

use crate::support::{Running, Scratch, Trace, list, wait_for};

pub fn write_all(dir: &Scratch) {
    for write in [phases, workers, tree, sampled, odd_traces, markup, crowd, growth, resident] {
        write(dir);
    }
}

fn write_page(dir: &Scratch, trace: &Trace, name: &str, arguments: &[&str]) {
    trace
        .read("view", &[&["-o", &dir.join(&format!("{name}.html"))], arguments].concat())
        .success();
}

fn snapshot(dir: &Scratch, trace: &Trace, options: &[&str]) {
    dir.heaptrace(&[&["snapshot", &trace.collector_pid().to_string()], options].concat()).success();
}

/// With the snapshots `one` and `two` between its phases.
fn phases(dir: &Scratch) {
    let app = dir.compile("programs/phases.c", &[]);
    let (mut running, trace) = dir.record(&[&app]).output("phases.htr").spawn();
    for (index, name) in ["one", "two"].into_iter().enumerate() {
        running.line(index + 1);
        snapshot(dir, &trace, &["--name", name]);
        running.send("");
    }
    running.finish().success();
    write_page(dir, &trace, "phases", &[]);
    write_page(dir, &trace, "phases-two", &["--at", "two"]);
    write_page(dir, &trace, "phases-only", &["--match", "second_phase", "--born-after", "one"]);
}

/// The worker that is killed has a graph only if one of its growth happens to be in time.
pub fn without_graph_of_killed(record: impl Fn() -> Trace) -> Trace {
    wait_for("a trace with graphs of only three processes", || {
        let trace = record();
        if list(&trace.json("leaks", &[])["graphs"]).len() == 3 {
            return Some(trace);
        }
        fs::remove_file(&trace.path).unwrap();
        None
    })
}

/// With the snapshot `half`, a baseline of half the size, and an inspection.
fn workers(dir: &Scratch) {
    let app = dir.compile("programs/leaky_workers.c", &[]);
    let trace = without_graph_of_killed(|| {
        let recording = dir.record(&[&app, "100", "wait"]).flag("graph");
        let (mut running, trace) = recording.output("workers.htr").spawn();
        running.line(1);
        snapshot(dir, &trace, &["--name", "half", "--graph"]);
        running.send("");
        running.finish().success();
        trace
    });
    write_page(dir, &trace, "workers", &[]);
    let old = without_graph_of_killed(|| {
        dir.record(&[&app, "50"]).flag("graph").output("old.htr").trace()
    });
    write_page(dir, &trace, "workers-changed", &["--baseline", &old.path]);
    fs::create_dir(dir.join("before")).unwrap();
    fs::copy(&old.path, dir.join("before/workers.htr")).unwrap();
    let baseline = "--baseline=before/workers.htr";
    dir.heaptrace(&["view", "workers.htr", baseline, "-o", "namesakes.html"]).success();

    under_a_limit(dir, &old);

    let mut untraced = Running::spawn(&mut dir.command(&[&app, "100", "wait"]));
    untraced.line(1);
    dir.heaptrace(&["inspect", &untraced.pid().to_string(), "-o", "inspected.htr"]).success();
    untraced.send("");
    untraced.finish().success();
    write_page(dir, &Trace::at(&dir.join("inspected.htr")), "inspected", &[]);
}

/// A child that grows in deep stacks and has several graphs, and a parent that outlives it.
fn tree(dir: &Scratch) {
    let source = r#"
        #include <stdlib.h>
        #include <sys/wait.h>
        #include <unistd.h>
        void **g_list, *g_own;
        void grow(int depth) {
            if (depth > 0) return grow(depth - 1);
            void **node = calloc(1, 100000);
            *node = g_list, g_list = node;
        }
        int main(void) {
            char line[8];
            g_own = malloc(10);
            if (fork() > 0) return wait(NULL), usleep(100000);
            for (int turn = 0; turn < 3; turn++, usleep(100000)) {
                grow(52);
                if (write(1, "ok\n", 3) != 3 || read(0, line, sizeof line) < 0) return 1;
            }
            grow(52);
        }"#;
    let app = dir.compile_text("tree.c", source, &["-O0"]);
    let (mut running, trace) = dir.record(&[&app]).flag("graph").output("tree.htr").spawn();
    for line in 1..=3 {
        running.line(line);
        snapshot(dir, &trace, &["--graph"]);
        running.send("");
    }
    running.finish().success();
    write_page(dir, &trace, "tree", &[]);
}

/// As if the workers had run under a limit of 8 MiB, and the last had been killed at it.
fn under_a_limit(dir: &Scratch, workers: &Trace) {
    const LIMIT: u64 = 8 << 20;
    let report = workers.report(&[]);
    let processes = report["processes"].as_array().unwrap();
    let largest = processes.iter().max_by_key(|it| it["peak_bytes"].as_u64()).unwrap();
    let pid = largest["pid"].as_u64().unwrap() as u32;
    let usage = |millis, anonymous| {
        let (time, limit, room) = (Time::from_millis(millis), Some(LIMIT), LIMIT - anonymous);
        LimitEvent::Use(CgroupUse { time, limit, room, anonymous, ..CgroupUse::default() })
    };
    let kill = LimitEvent::Kill(OomKill { time: Time::from_millis(90), pid, limit: Some(LIMIT) });
    let events = [usage(0, LIMIT / 4), usage(90, LIMIT), usage(91, LIMIT / 4), kill];
    let trace = Trace::at(&dir.write("limited.htr", fs::read(&workers.path).unwrap()));
    let file = fs::File::options().read(true).append(true).open(&trace.path).unwrap();
    append_records(&file, &events.map(Record::Limit)).unwrap();
    write_page(dir, &trace, "limited", &[]);
}

fn sampled(dir: &Scratch) {
    for name in ["mixed_sizes", "patterns"] {
        let app = dir.compile(&format!("programs/{name}.c"), &[]);
        let recording = dir.record(&[&app]).option("sample", "64K").env("HEAPTRACE_TEST_SEED", "1");
        write_page(dir, &recording.output(&format!("{name}.htr")).trace(), name, &[]);
    }
}

/// One with cut stacks that is itself cut off, and one without allocations.
fn odd_traces(dir: &Scratch) {
    let app = dir.compile("scenarios/line_service.c", &[]);
    let whole = fs::read(dir.record(&[&app]).option("max-depth", "2").trace().path).unwrap();
    write_page(dir, &Trace::at(&dir.write("cut.htr", &whole[..whole.len() - 1])), "cut", &[]);
    let idle = dir.compile_text("idle.c", "int main(void) { return 0; }", &[]);
    write_page(dir, &dir.record(&[&idle]).output("empty.htr").trace(), "empty", &[]);
}

fn markup(dir: &Scratch) {
    let source = r#"
        #include <stdlib.h>
        #include <sys/wait.h>
        #include <unistd.h>
        void *volatile block;
        __attribute__((noinline)) void tag(void) { block = malloc(5000); }
        int main(void) { if (fork() == 0) _exit(!malloc(1)); wait(NULL); tag(); return 0; }"#;
    let name = "</script><script>window.hacked=1</script><!--";
    let app = dir.compile_text("<img src=x onerror=hacked=1>.c", source, &["-g0", "-O0"]);
    dir.run(&["objcopy", "--redefine-sym", &format!("tag={name}"), &app]).success();
    dir.run(&["objcopy", "--redefine-sym", "block=<img/src=x>", &app]).success();
    let trace = dir.record(&[&app, "</title><b>", name]).flag("graph").output("<b>.htr").trace();
    write_page(dir, &trace, "markup", &["--baseline", &format!("{}@0s", trace.path)]);
}

/// With six snapshots of long names at nearly the same time.
fn crowd(dir: &Scratch) {
    let sites = "    g_block = malloc(16);\n".repeat(2100);
    dir.write("small_sites.h", format!("void small_sites() {{\n{sites}}}\n"));
    let app = dir.compile("programs/crowd.cpp", &["-O0", "-I", dir.path()]);
    let (mut running, trace) = dir.record(&[&app]).output("crowd.htr").spawn();
    running.line(1);
    for number in 1..=6 {
        snapshot(dir, &trace, &["--name", &format!("after-the-nightly-import-of-region-{number}")]);
    }
    running.send("");
    running.finish().success();
    write_page(dir, &trace, "crowd", &[]);
}

/// Spikes, and a site of 3 KiB that grows beside a large steady one. In `late`, that comes at half
/// time, and is not the largest.
fn growth(dir: &Scratch) {
    let app = dir.compile("programs/brief_spikes.c", &[]);
    write_page(dir, &dir.record(&[&app]).output("spikes.htr").trace(), "spikes", &[]);
    let source = "
        #include <stdlib.h>
        #include <unistd.h>
        void *volatile block;
        __attribute__((noipa)) void load(void) { block = malloc(200 << 20); }
        __attribute__((noipa)) void trickle(void) { block = malloc(30); }
        int main(int argc, char **argv) {
            if (argc > 1) block = malloc(1 << 30);
            for (int i = 0; i < 100; i++, usleep(5000)) {
                if (i == (argc > 1 ? 55 : 0)) load();
                trickle();
            }
        }";
    let app = dir.compile_text("slight.c", source, &[]);
    write_page(dir, &dir.record(&[&app]).output("slight.htr").trace(), "slight", &[]);
    write_page(dir, &dir.record(&[&app, "late"]).output("late.htr").trace(), "late", &[]);
}

fn resident(dir: &Scratch) {
    let app = dir.compile("scenarios/pinned_holes.c", &[]);
    write_page(dir, &dir.record(&[&app]).output("holes.htr").trace(), "holes", &[]);
}
