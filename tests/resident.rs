//! `report --resident`, on programs whose memory is laid out in known ways.

use std::time::Duration;

use heaptrace_collector::trace::{Reader, Record};
use serde_json::Value;

use crate::allocators;
use crate::support::{
    Running, Scratch, Start, Trace, have, send_signal, source_path, wait_for, wait_until,
};

/// Four threads each leave 16 MiB of holes between small blocks. The program also fills a block of
/// 24 MiB, maps 32 MiB, and leaves 128 MiB untouched. Then it says its resident size, and waits.
const HOLES: &str = r#"
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#define SITE __attribute__((noinline, noipa))
enum { COUNT = 16384 };
void *blocks[4][COUNT], *pins[4][COUNT], *kept[3];
pthread_barrier_t all;
SITE void make_pin(void **to) { *to = memset(malloc(1024), 1, 1024); }
SITE void make_reserve(void) { kept[0] = malloc(128 << 20); }
SITE void *work(void *number) {
    long n = (long)number;
    for (int i = 0; i < COUNT; i++) {
        blocks[n][i] = memset(malloc(1024), 1, 1024);
        if (i % 3 == 2) make_pin(&pins[n][i]);
    }
    pthread_barrier_wait(&all);
    for (int i = 0; i < COUNT; i++) free(blocks[n][i]);
    return NULL;
}
int main(void) {
    pthread_t threads[4];
    kept[1] = memset(malloc(24 << 20), 1, 24 << 20);
    kept[2] = memset(mmap(0, 32 << 20, 3, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0), 1, 32 << 20);
    make_reserve();
    pthread_barrier_init(&all, NULL, 4);
    for (long i = 0; i < 4; i++) pthread_create(&threads[i], NULL, work, (void *)i);
    for (int i = 0; i < 4; i++) pthread_join(threads[i], NULL);
    long pages = 0;
    if (fscanf(fopen("/proc/self/statm", "r"), "%*d %ld", &pages) != 1) return 1;
    printf("%ld\n", pages * 4096);
    fflush(stdout);
    while (getchar() != EOF) {}
}
"#;

fn mebibytes(bytes: &Value) -> f64 {
    bytes.as_u64().unwrap() as f64 / f64::from(1 << 20)
}

#[track_caller]
fn assert_near(bytes: &Value, expected: f64, split: &Value) {
    assert!((mebibytes(bytes) - expected).abs() <= 4.0, "{bytes} for {expected} MiB in {split}");
}

fn split(trace: &Trace, at: &str) -> Value {
    let split = trace.report(&["--resident", "--at", at])["resident"].clone();
    let parts = ["heap", "allocator_free", "mapped", "profiler", "other"];
    let sum: Option<u64> = parts.iter().map(|it| split[format!("{it}_bytes")].as_u64()).sum();
    assert_eq!(sum.expect("a split"), split["rss_bytes"], "{split}");
    split
}

fn first<'a>(split: &'a Value, list: &str, function: &str) -> &'a Value {
    assert_eq!(split[list][0]["frames"][0]["function"], function, "{split}");
    &split[list][0]["bytes"]
}

fn snapshot(dir: &Scratch, program: &Running) {
    dir.heaptrace(&["snapshot", &program.pid().to_string(), "--name", "now"]).success();
}

#[test]
fn the_scenario_is_explained_at_its_exit() {
    let dir = Scratch::new();
    let app = dir.compile("scenarios/pinned_holes.c", &[]);
    let (finished, trace) = dir.record(&[&app]).finish();
    let summary = finished.success().stderr;
    assert!(summary.contains("resident ") && summary.contains("--resident"), "{summary}");
    let split = split(&trace, "end");
    assert!(split["measured_at_ms"].is_null(), "{split}");
    for (key, expected) in [("heap", 0.3), ("allocator_free", 76.0), ("mapped", 64.0)] {
        assert_near(&split[format!("{key}_bytes")], expected, &split);
    }
    assert_near(first(&split, "pinning", "make_pin"), 76.0, &split);
    assert_near(first(&split, "untouched", "make_reserve"), 256.0, &split);
    let text = trace.text(&["--resident"]);
    assert!(text.contains("PINNING") && text.contains("make_reserve"), "{text}");

    let at_peak = trace.report(&["--resident", "--at", "peak"]);
    assert!(at_peak["resident"].is_null());
    assert!(at_peak["warnings"].to_string().contains("only at snapshots"), "{at_peak}");
}

#[test]
fn a_snapshot_is_split_under_each_allocator() {
    let dir = Scratch::new();
    let app = dir.compile_text("holes.c", HOLES, &["-pthread"]);
    let others = allocators::paths().take(2).filter(|path| have(path));
    for allocator in [String::new()].into_iter().chain(others) {
        let (program, trace) = dir.record(&[&app]).env("LD_PRELOAD", &allocator).spawn();
        let own: u64 = program.line(1).trim().parse().unwrap();
        snapshot(&dir, &program);
        program.finish().success();
        let split = split(&trace, "now");
        assert_near(&split["rss_bytes"], mebibytes(&own.into()), &split);
        // Where the kernel uses huge pages unasked, it fills the ends of the reserve.
        assert!((45.0..50.0).contains(&mebibytes(&split["heap_bytes"])), "{allocator}: {split}");
        assert_near(&split["mapped_bytes"], 32.0, &split);
        assert!(mebibytes(&split["allocator_free_bytes"]) > 60.0, "{allocator}: {split}");
        assert!(mebibytes(first(&split, "pinning", "make_pin")) > 30.0, "{allocator}: {split}");
        assert!(mebibytes(first(&split, "untouched", "make_reserve")) > 123.0, "{split}");
    }
}

#[test]
fn an_end_that_can_not_be_measured_has_the_split_from_just_before() {
    let dir = Scratch::new();
    let text = HOLES.replace(
        "long pages = 0;",
        "long pages = 0, pause(void); pthread_create(threads, NULL, (void *)pause, NULL);",
    );
    let app = dir.compile_text("holes.c", &text, &["-fno-builtin"]);
    for is_killed in [false, true] {
        // Measurements may be far apart on a machine that is overloaded.
        let mut rest = Duration::from_millis(250);
        let (trace, split) = wait_for("a split from after the last change", || {
            let (program, trace) = dir.record(&[&app]).start(Start::Preload).spawn();
            program.line(1);
            rest *= 2;
            std::thread::sleep(rest);
            if is_killed {
                send_signal(program.pid(), libc::SIGKILL);
            }
            program.finish().exits(if is_killed { 137 } else { 0 });
            trace.wait_until_closed();
            let split = trace.report(&["--resident"])["resident"].clone();
            let is_late = split["allocator_free_bytes"].as_u64() > Some(60 << 20)
                && split["untouched"][0].is_object();
            assert!(is_late || rest.as_secs() < 8, "{split}");
            is_late.then_some((trace, split))
        });
        assert!(split["snapshot"].is_null() && split["measured_at_ms"].is_u64(), "{split}");
        assert_near(&split["mapped_bytes"], 32.0, &split);
        assert!(mebibytes(first(&split, "pinning", "make_pin")) > 30.0, "{split}");
        assert!(trace.text(&["--resident"]).contains("from while it ran"));
    }
}

#[test]
fn a_process_with_threads_is_measured_at_its_exit_if_it_is_stopped_for_a_graph() {
    let dir = Scratch::new();
    let app = dir.compile("programs/threaded_exit.c", &[]);
    let (program, trace) = dir.record(&[&app, "return", "watch"]).flag("graph").spawn();
    program.line(1);
    snapshot(&dir, &program);
    program.finish().exits(7);
    let split = split(&trace, "end");
    assert!(split["snapshot"].is_null() && split["measured_at_ms"].is_null(), "{split}");
    assert_near(&split["heap_bytes"], 32.0, &split);
}

#[test]
fn a_snapshot_that_the_program_takes_is_split() {
    let source = r#"
        #include <stdlib.h>
        #include <string.h>
        #include "heaptrace.h"
        char *volatile block;
        int main(void) {
            block = memset(malloc(40 << 20), 1, 40 << 20);
            heaptrace_snapshot("full");
            free(block);
        }"#;
    let dir = Scratch::new();
    let app = dir.compile_text("app.c", source, &["-I", &source_path("../preload/include")]);
    let split = split(&dir.record(&[&app]).trace(), "full");
    assert_near(&split["heap_bytes"], 40.0, &split);
}

#[test]
fn the_split_of_a_snapshot_comes_before_it_and_is_of_its_blocks() {
    // The heap only grows, and its pages are resident before any block lies on them.
    let source = r#"
        #include <malloc.h>
        #include <poll.h>
        #include <stdio.h>
        #include <string.h>
        void *volatile kept;
        int main(void) {
            mallopt(M_MMAP_MAX, 0), mallopt(M_TRIM_THRESHOLD, 1 << 30);
            kept = memset(malloc(64 << 20), 1, 64 << 20), free(kept);
            puts("ready"), fflush(stdout);
            for (int i = 0; ppoll(&(struct pollfd){0, POLLIN}, 1, &(struct timespec){0, 20000}, 0) < 1; i++)
                if (i < 1000000) kept = malloc(24);
        }"#;
    let dir = Scratch::new();
    let app = dir.compile_text("app.c", source, &["-D_GNU_SOURCE", "-fno-builtin"]);
    let (program, trace) = dir.record(&[&app]).spawn();
    program.line(1);
    snapshot(&dir, &program);
    program.finish().success();
    let live = &trace.report(&["--at", "now"])["totals"]["live_bytes"];
    assert_eq!(&split(&trace, "now")["heap_bytes"], live);

    let mut reader = Reader::new(std::fs::File::open(&trace.path).unwrap()).unwrap();
    let (mut splits, mut is_preceded) = (Vec::new(), false);
    while let Ok(record) = reader.next_record() {
        match record {
            Record::Resident(it) => splits.extend(it.snapshot),
            Record::Snapshot(it) => is_preceded = splits.contains(&it.time),
            _ => {}
        }
    }
    assert!(is_preceded);
}

#[test]
fn redis_keeps_the_memory_of_every_other_key() {
    if !have("redis-server") || !have("redis-cli") {
        return;
    }
    let dir = Scratch::new();
    let server = ["redis-server", "--port", "0", "--unixsocket", "socket", "--save", ""];
    let (program, trace) = dir.record(&server).start(Start::Preload).spawn();
    let ask = |words: &[&str]| dir.run(&[&["redis-cli", "-s", "socket"], words].concat()).stdout;
    wait_until("redis to listen", || ask(&["ping"]).contains("PONG"));
    // With its header, each value fills a block of 1 KiB.
    let fill = "for i = 1, 60000 do redis.call('set', i, string.rep('x', 1018)) end";
    ask(&["eval", fill, "0"]);
    ask(&["eval", "for i = 1, 60000, 2 do redis.call('del', i) end", "0"]);
    assert_eq!(ask(&["dbsize"]).trim(), "30000");
    let info = ask(&["info", "memory"]);
    let used = info.lines().find_map(|line| line.strip_prefix("used_memory:")).unwrap();
    let used = mebibytes(&used.parse::<u64>().unwrap().into());
    snapshot(&dir, &program);
    ask(&["shutdown", "nosave"]);
    program.finish().success();
    trace.wait_until_closed();

    for split in ["now", "end"].map(|at| split(&trace, at)) {
        assert_near(&split["heap_bytes"], used, &split);
        assert_near(&split["pinning"][0]["bytes"], 29.3, &split);
        assert!((29.0..45.0).contains(&mebibytes(&split["allocator_free_bytes"])), "{split}");
        assert_near(&split["mapped_bytes"], 0.0, &split);
    }
}

/// The program maps nothing. It makes all of the library's variables resident, and says their size.
#[test]
fn the_variables_of_the_library_count_as_heaptraces() {
    let source = r#"
#define _GNU_SOURCE
#include <link.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
static int lock(struct dl_phdr_info *object, size_t size, void *unused) {
    for (int i = 0; i < object->dlpi_phnum && strstr(object->dlpi_name, "heaptrace"); i++) {
        const ElfW(Phdr) *segment = &object->dlpi_phdr[i];
        if (segment->p_type == PT_LOAD && segment->p_memsz > segment->p_filesz + 4096 &&
            mlock((void *)(object->dlpi_addr + segment->p_vaddr), segment->p_memsz) == 0)
            printf("%lu\n", segment->p_memsz);
    }
    return 0;
}
int main(void) {
    dl_iterate_phdr(lock, NULL);
    fflush(stdout);
    while (getchar() != EOF) {}
}
"#;
    let dir = Scratch::new();
    let (program, trace) = dir.record(&[&dir.compile_text("app.c", source, &[])]).spawn();
    let variables: u64 = program.line(1).trim().parse().unwrap();
    dir.heaptrace(&["snapshot", &program.pid().to_string(), "--name", "locked"]).success();
    program.finish().success();
    let split = split(&trace, "locked");
    assert!(variables > 1 << 20 && split["profiler_bytes"].as_u64() >= Some(variables), "{split}");
    assert!(split["mapped_bytes"].as_u64() < Some(256 << 10), "{split}");
}
