//! Processes that share pages: each counts, each page counts once, and copies go to their sites.

use std::fs::File;

use heaptrace_collector::trace::{Reader, Record};
use serde_json::Value;

use crate::support::{
    Running, Scratch, Start, Trace, assert_has, children, list, proc_file, wait_until,
};

/// The parent fills 20,000 entries, 20,000 other blocks and nothing of a reserve, and forks two workers.
/// These write to each entry and fill the reserve. Then all three fill a new block, at one address.
const WORKERS: &str = r#"
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>
#define SITE __attribute__((noinline, noipa))
enum { COUNT = 20000, LARGE = 24 << 20 };
char *entries[COUNT], *others[COUNT], *reserve, *later;
SITE void make_entry(char **to) { *to = memset(malloc(504), 1, 504); }
SITE void make_other(char **to) { *to = memset(malloc(504), 1, 504); }
SITE void make_reserve(void) { reserve = malloc(LARGE); }
SITE void make_later(void) { later = memset(malloc(LARGE), 1, LARGE); }
int main(void) {
    int done[2], is_worker = 0;
    char byte;
    for (int i = 0; i < COUNT; i++) make_entry(&entries[i]);
    for (int i = 0; i < COUNT; i++) make_other(&others[i]);
    make_reserve();
    if (pipe(done)) return 2;
    for (int i = 0; i < 2 && !is_worker; i++) is_worker = !fork();
    make_later();
    if (is_worker) {
        for (int i = 0; i < COUNT; i++) entries[i][0]++;
        memset(reserve, 1, LARGE);
        if (write(done[1], "", 1) != 1) return 2;
        while (read(0, &byte, 1) > 0) {}
        return 0;
    }
    for (int i = 0; i < 2; i++) if (read(done[0], &byte, 1) != 1) return 2;
    if (write(1, "ready\n", 6) != 6) return 2;
    while (wait(NULL) > 0) {}
}
"#;

const MIB: u64 = 1 << 20;

#[track_caller]
fn assert_near(bytes: &Value, expected: u64, margin: u64) {
    assert!(bytes.as_u64().unwrap().abs_diff(expected) <= margin, "{bytes} for {expected}");
}

fn snapshot(dir: &Scratch, program: &Running, options: &[&str]) {
    assert_eq!(program.line(1), "ready");
    let pid = program.pid().to_string();
    dir.heaptrace(&[&["snapshot", &pid, "--name", "now"], options].concat()).success();
}

fn resident(trace: &Trace, at: &str) -> Value {
    trace.report(&["--resident", "--at", at])["resident"].clone()
}

fn copied(split: &Value, function: &str) -> u64 {
    let sites = list(&split["copied"]).iter().filter(|it| it["frames"][0]["function"] == function);
    sites.map(|it| it["bytes"].as_u64().unwrap()).sum()
}

fn tree_pss(parent: u32) -> u64 {
    children(parent).into_iter().chain([parent]).map(kernels_pss).sum()
}

fn kernels_pss(pid: u32) -> u64 {
    let rollup = proc_file(pid, "smaps_rollup");
    let line = rollup.lines().find_map(|line| line.strip_prefix("Pss:")).unwrap();
    line.split_whitespace().next().unwrap().parse::<u64>().unwrap() << 10
}

#[test]
fn the_scenarios_workers_count_though_they_never_allocate() {
    let dir = Scratch::new();
    let app = dir.compile("scenarios/forked_workers.c", &[]);
    for (start, options) in [(Start::Run, &[][..]), (Start::Preload, &["--graph"])] {
        let (program, trace) =
            dir.record(&[&app]).start(start).output(&format!("{start:?}")).spawn();
        snapshot(&dir, &program, options);
        wait_until("all to be read", || resident(&trace, "now")["processes"] == 5);
        if start == Start::Preload {
            // Reading the shared pages for the graph has not copied them.
            assert_near(&tree_pss(program.pid()).into(), 385 * MIB, 4 * MIB);
        }
        program.finish().success();
        trace.wait_until_closed();
        let split = resident(&trace, "now");
        assert_near(&split["pss_bytes"], 385 * MIB, 4 * MIB);
        assert_near(&split["rss_bytes"], 645 * MIB, 12 * MIB);
        assert_near(&split["heap_bytes"], 640 * MIB, MIB);
        assert_eq!(split["copied"][0]["frames"][0]["function"], "load_table", "{split}");
        assert_near(&split["copied"][0]["bytes"], 256 * MIB, 64 << 10);
        assert_eq!(copied(&split, "load_lookup"), 0, "{split}");
        assert_has(&trace.text(&["--resident", "--at", "now"]), &["in 5 processes", "COPIED"]);
    }
}

#[test]
fn the_summary_names_the_copies_without_a_snapshot() {
    let dir = Scratch::new();
    let (program, trace) = dir.record(&[&dir.compile("scenarios/forked_workers.c", &[])]).spawn();
    assert_eq!(program.line(1), "ready");
    let is_read = || {
        let mut reader = Reader::new(File::open(&trace.path).unwrap()).unwrap();
        std::iter::from_fn(|| reader.next_record().ok()).any(|record| match record {
            Record::TreeResident(tree) => tree.copied.iter().any(|it| it.1 > 64 * MIB),
            _ => false,
        })
    };
    wait_until("a reading of the workers", is_read);
    assert_has(
        &program.finish().success().stderr,
        &["4 forks without blocks", "processes at ", "load_table"],
    );
    assert!(resident(&trace, "end")["pss_at_ms"].is_number());
}

#[test]
fn only_inherited_blocks_that_had_pages_are_copied() {
    let dir = Scratch::new();
    let app = dir.compile_text("workers.c", WORKERS, &[]);
    let (program, trace) = dir.record(&[&app]).start(Start::Preload).spawn();
    snapshot(&dir, &program, &[]);
    let pss = tree_pss(program.pid());
    program.finish().success();
    trace.wait_until_closed();
    let split = resident(&trace, "now");
    assert_eq!(split["processes"], 3, "{split}");
    assert_near(&split["pss_bytes"], pss, 2 * MIB);
    assert_eq!(copied(&split, "make_entry"), 2 * 20_000 * 504, "{split}");
    // Each shares a page with something that is written: a huge one, where the kernel uses those unasked.
    for function in ["make_other", "make_reserve", "make_later"] {
        assert!(copied(&split, function) <= 5 * MIB, "{function} in {split}");
    }
}

#[test]
fn a_process_that_outgrows_its_early_helper_has_its_own_size() {
    let text = "#include <stdlib.h>
        #include <string.h>
        #include <sys/wait.h>
        #include <unistd.h>
        char *volatile g_kept;
        int main(void) {
            char byte;
            g_kept = memset(malloc(20 << 20), 1, 20 << 20);
            if (!fork()) _exit(write(1, \"ready\\n\", 6) + read(0, &byte, 1));
            wait(NULL);
            g_kept = memset(malloc(80 << 20), 1, 80 << 20);
        }";
    let dir = Scratch::new();
    let (program, trace) = dir.record(&[&dir.compile_text("app.c", text, &[])]).spawn();
    snapshot(&dir, &program, &[]);
    program.finish().success();
    assert_near(&resident(&trace, "now")["pss_bytes"], 22 * MIB, 4 * MIB);
    assert_near(&resident(&trace, "end")["pss_bytes"], 102 * MIB, 4 * MIB);
}
