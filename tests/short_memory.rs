//! Heap graphs with less memory than a copy of the heap takes. `memory_limit` has a real limit.

use std::fs;
use std::os::unix::fs::MetadataExt;

use crate::graphs::{graphs, wait_until_asleep};
use crate::support::{Finished, Recording, Running, Scratch, Trace, assert_has, have, status};

const MESSAGES: usize = 60_000;

struct Backlog {
    run: Running,
    trace: Trace,
    pid: String,
}

impl Backlog {
    fn start(recording: Recording<'_>) -> Self {
        let (run, trace) = recording.spawn();
        let pid = run.line(1);
        wait_until_asleep(&pid);
        Self { run, trace, pid }
    }

    fn snapshot(&self, dir: &Scratch) -> Finished {
        dir.heaptrace(&["snapshot", &self.pid, "--graph"])
    }

    /// Sets a resource limit of the collector.
    fn limit(&self, dir: &Scratch, option: &str) {
        dir.run(&["prlimit", "--pid", &self.trace.collector_pid().to_string(), option]).success();
    }

    fn collector_kib(&self, field: &str) -> u64 {
        status(self.trace.collector_pid(), field).trim_end_matches("kB").trim().parse().unwrap()
    }

    /// Ends the program, and returns the summary.
    fn finish_and_check(self) -> String {
        let summary = self.run.finish().success().stderr;
        let graph = graphs(&self.trace).pop().unwrap().graph;
        let messages = Vec::from_iter(graph.nodes.entries().filter(|it| it.1.size == 1000));
        assert_eq!(messages.len(), MESSAGES);
        for pair in messages.windows(2) {
            let [edge] = graph.edges.of(pair[1].0) else { panic!("{pair:?}") };
            assert_eq!((edge.to, &*graph.fields[edge.field]), (pair[0].0, "message.next"));
        }
        summary
    }
}

fn short_of_memory(dir: &Scratch) -> Recording<'_> {
    dir.record(&[&dir.compile("programs/backlog.c", &[])]).env("HEAPTRACE_GRAPH_MEMORY", "4M")
}

#[test]
fn a_graph_and_its_summary_are_made_in_private_files_on_a_disk() {
    let (dir, spill) = (Scratch::new(), tempfile::tempdir_in(env!("CARGO_TARGET_TMPDIR")).unwrap());
    let folder = spill.path().canonicalize().unwrap();
    let app =
        Backlog::start(short_of_memory(&dir).env("HEAPTRACE_SPILL_DIR", folder.to_str().unwrap()));
    let descriptors = format!("/proc/{}/fd", app.trace.collector_pid());
    let before = app.collector_kib("VmRSS");

    let mut command = dir.command(&[&crate::support::binary(), "snapshot", &app.pid, "--graph"]);
    let (mut snapshot, mut most_files) = (Running::spawn(&mut command), 0);
    while snapshot.is_running() {
        let paths = fs::read_dir(&descriptors).unwrap().flatten().map(|it| it.path());
        let spilled = paths.filter(|it| it.read_link().is_ok_and(|it| it.starts_with(&folder)));
        let files =
            Vec::from_iter(spilled.flat_map(|it| it.metadata()).filter(|it| it.len() > 1 << 18));
        files.iter().for_each(|it| assert_eq!((it.mode() & 0o777, it.nlink()), (0o600, 0)));
        most_files = most_files.max(files.len());
        std::thread::sleep(std::time::Duration::from_millis(2));
    }
    snapshot.finish().success();
    assert!(most_files > 2, "the copy has two descriptors, and the arrays have the others");
    // The copy alone has 58 MiB. This counts the pages of mapped files, the collector's code too.
    let growth = app.collector_kib("VmHWM") - before;
    assert!(growth < 36 << 10, "{growth} KiB");

    let summary = app.finish_and_check();
    let warning = "memory was short, so a heap graph stopped backlog";
    assert_has(&summary, &["HELD BY", "g_backlog", "600 blocks", warning]);
}

#[test]
fn a_limit_on_the_collectors_data_is_kept() {
    if !have("prlimit") {
        return;
    }
    let dir = Scratch::new();
    let app = Backlog::start(dir.record(&[&dir.compile("programs/backlog.c", &[])]));
    app.limit(&dir, &format!("--data={}", (app.collector_kib("VmData") + (48 << 10)) << 10));
    app.snapshot(&dir).success();
    assert_has(&app.finish_and_check(), &["HELD BY", "g_backlog"]);
}

#[test]
fn without_a_disk_a_graph_is_refused_and_so_is_its_reading() {
    let dir = Scratch::new();
    let app = Backlog::start(short_of_memory(&dir).env("HEAPTRACE_SPILL_DIR", "/dev/shm"));
    let cause = "memory is short, and there is no disk that can take files at /dev/shm";
    assert_has(&app.snapshot(&dir).exits(2).stderr, &[cause]);
    app.run.finish().success();
    app.trace.complete_report();

    let app = Backlog::start(dir.record(&[&dir.join("backlog")]).output("roomy.htr"));
    app.snapshot(&dir).success();
    app.run.finish().success();
    let mut leaks = dir.command(&[&crate::support::binary(), "leaks", &app.trace.path]);
    leaks.env("HEAPTRACE_GRAPH_MEMORY", "4M").env("HEAPTRACE_SPILL_DIR", "/dev/shm");
    assert_has(&crate::support::run(&mut leaks).exits(2).stderr, &[cause]);
}

/// The pointers at either end of the text stay, also the one that is not aligned.
#[test]
fn text_needs_no_disk() {
    const MAIL: &str = r#"#include <stdlib.h>
        #include <string.h>
        struct __attribute__((packed)) mail { struct mail *next; char text[8003]; void *note; };
        struct mail *g_inbox;
        void *volatile g_latest;
        int main(void) {
            for (int count = 0; count < 4000; count++) {
                struct mail *mail = malloc(sizeof *mail);
                memset(mail->text, 'a' + count % 26, sizeof mail->text);
                mail->next = g_inbox, mail->note = calloc(1, 40);
                g_inbox = mail, g_latest = calloc(1, 24);
            }
            g_latest = NULL;
        }"#;
    let dir = Scratch::new();
    let recording = dir.record(&[&dir.compile_text("mail.c", MAIL, &[])]).flag("graph");
    let recording =
        recording.env("HEAPTRACE_GRAPH_MEMORY", "4M").env("HEAPTRACE_SPILL_DIR", "/dev/shm");
    let leaks = recording.trace().read("leaks", &["--json"]).json();
    assert_eq!(leaks["graphs"][0]["at_end"], true, "{leaks}");
    assert_eq!(leaks["leaked_bytes"], 4000 * 24, "{leaks}");
}

#[test]
fn a_file_that_cannot_grow_costs_only_that_graph() {
    if !have("prlimit") {
        return;
    }
    let dir = Scratch::new();
    let app = Backlog::start(short_of_memory(&dir));
    // The list of blocks outgrows the first, and the copy the second.
    for bytes in [1 << 20, 20 << 20] {
        app.limit(&dir, &format!("--fsize={bytes}:"));
        assert_has(&app.snapshot(&dir).exits(2).stderr, &["memory is short, and "]);
    }
    app.limit(&dir, "--fsize=unlimited:");
    app.snapshot(&dir).success();
    app.finish_and_check();
}
