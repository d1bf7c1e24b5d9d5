//! Leaks that are easily missed or invented, and walks of heaps of every shape. Each program of
//! `tests/programs/leaks` starts with its right answer.

use heaptrace_collector::trace::{Amount, Hides};

use crate::attach::Attached;
use crate::graphs::{Taken, graphs, lost_by_valgrind, snapshot, sum};
use crate::support::{Running, Scratch, Trace, assert_has, list, send_signal, skip, wait_until};

fn build(dir: &Scratch, source: &str, flags: &[&str]) -> String {
    dir.compile(&format!("programs/leaks/{source}"), flags)
}

#[track_caller]
fn leaked(trace: &Trace) -> Amount {
    let leaks = trace.json("leaks", &[]);
    assert_eq!(leaks["conclusive"], true, "{leaks:#}");
    let [count, bytes] = ["leaked_count", "leaked_bytes"].map(|key| leaks[key].as_u64().unwrap());
    Amount { count, bytes }
}

#[track_caller]
fn leaked_at_exit(dir: &Scratch, command: &[&str]) -> Amount {
    leaked(&dir.record(command).flag("graph").trace())
}

/// Attaches to a program that has done its work, and takes a graph.
fn attached(dir: &Scratch, command: &[&str], tunables: &str) -> (Taken, Trace) {
    let program = Running::spawn(dir.command(command).env("GLIBC_TUNABLES", tunables));
    assert_eq!(program.line(1), "ok");
    let attached = Attached::to(dir, program.pid(), &[]);
    let taken = snapshot(dir, &program.pid().to_string(), &attached.trace);
    let trace = attached.detach();
    program.finish().success();
    (taken, trace)
}

#[track_caller]
fn assert_no_verdict(taken: &Taken, reason: &str) {
    let mut spots = taken.info.blind_spots.iter();
    assert!(
        spots.any(|it| it.hides == Hides::Pointers && it.text.contains(reason)),
        "{:?}",
        taken.info
    );
}

#[test]
fn an_ended_thread_holds_nothing_but_a_result_that_can_be_asked_for() {
    let dir = Scratch::new();
    dir.compile_as(
        "plugin.so",
        "programs/leaks/ended_threads.c",
        &["-shared", "-fPIC", "-DPLUGIN"],
    );
    let app = build(&dir, "ended_threads.c", &[]);
    let lost = Amount { count: 4, bytes: 4000 };
    for how in ["frame", "unguarded", "local", "plugin", "result", "argument"] {
        assert_eq!(leaked_at_exit(&dir, &[&app, how]), lost, "{how}");
    }
    for how in ["unguarded", "plugin", "result"] {
        assert!(lost_by_valgrind(&dir, &[&app, how]).is_none_or(|it| it == lost), "{how}");
    }
    assert_eq!(leaked_at_exit(&dir, &[&app, "unjoined"]), Amount::ZERO);
}

#[test]
fn what_lies_above_a_guard_page_is_scanned_and_stacks_are_known() {
    let dir = Scratch::new();
    let (program, trace) = dir.record(&[&build(&dir, "guards.c", &[])]).flag("graph").spawn();
    program.line(1);
    dir.heaptrace(&["snapshot", &program.pid().to_string(), "--name", "now"]).success();
    program.finish().success();
    assert_eq!(leaked(&trace), Amount { count: 1, bytes: 1000 });
    let split = &trace.report(&["--resident", "--at", "now"])["resident"];
    assert!(split["stack_bytes"].as_u64().unwrap() >= 16 * (60 << 10), "{split}");
}

#[test]
fn tagged_pointers_and_the_ends_of_empty_arrays_hold_their_blocks() {
    let dir = Scratch::new();
    for flags in [&[][..], &["-no-pie"]] {
        let trace = dir.record(&[&build(&dir, "odd_pointers.cpp", flags)]).flag("graph").trace();
        assert_eq!(leaked(&trace), Amount { count: 12, bytes: 640 + 8 + 800 });
        let taken = graphs(&trace).pop().unwrap();
        let held =
            ["g_stack", "g_boxed", "g_rows", "g_wide"].map(|it| taken.reached_from(it).count);
        assert_eq!(held, [2000, 4, 100, 1]);
    }
}

#[test]
fn packed_structs_hold_their_blocks() {
    let source = r#"
        #include <stdlib.h>
        struct __attribute__((packed)) cell { char kind; struct cell *next; char rest[7]; void *aligned; };
        volatile struct cell g_head;
        __attribute__((noipa)) static void fill(int count) {
            g_head.next = NULL;
            for (int i = 0; i < count; i++) {
                struct cell *made = malloc(sizeof *made);
                *made = (struct cell){.next = g_head.next, .aligned = malloc(100)};
                g_head.next = made;
            }
        }
        int main(void) { fill(10), fill(500); }"#;
    let dir = Scratch::new();
    let app = dir.compile_text("packed.c", source, &["-fPIE", "-pie"]);
    let trace = dir.record(&[&app]).flag("graph").trace();
    assert_eq!(leaked(&trace), Amount { count: 20, bytes: 1240 });
    assert_eq!(graphs(&trace).pop().unwrap().reached_from("g_head").count, 1000);
}

#[test]
fn what_only_the_kernel_points_to_is_held() {
    let dir = Scratch::new();
    let app = build(&dir, "kernel_held.c", &[]);
    let trace = dir.record(&[&app]).flag("graph").trace();
    assert_eq!(leaked(&trace), Amount { count: 1, bytes: 40_000 });
    let taken = graphs(&trace).pop().unwrap();
    let held = ["a signal stack", "a POSIX timer", "an epoll set"];
    assert_eq!(held.map(|it| taken.reached_from(it).bytes), [110_000, 100, 200]);
    assert_eq!(leaked(&attached(&dir, &[&app, "alone"], "").1), Amount { count: 1, bytes: 40_008 });
}

#[test]
fn requests_of_an_io_uring_hold_their_blocks_or_forbid_a_verdict() {
    let dir = Scratch::new();
    let app = build(&dir, "kernel_held.c", &["-DWITH_RING"]);
    if dir.run(&[&app, "ring"]).stdout.is_empty() {
        return skip("this kernel has no io_uring");
    }
    assert_eq!(leaked_at_exit(&dir, &[&app, "ring"]), Amount::ZERO);
    let trace = dir.record(&[&app, "crowded"]).flag("graph").trace();
    assert_no_verdict(&graphs(&trace).pop().unwrap(), "io_uring");
}

#[test]
fn freed_blocks_hold_nothing_in_a_heap_of_any_shape() {
    let dir = Scratch::new();
    let app = build(&dir, "freed_owners.c", &[]);
    let lost = Amount { count: 200, bytes: 200_000 };
    assert!(lost_by_valgrind(&dir, &[&app, "plain"]).is_none_or(|it| it == lost));
    let shapes = ["plain", "second-libc", "sbrk"].map(|how| (how, ""));
    let huge_pages = [("plain", "glibc.malloc.hugetlb=1"), ("large", "glibc.malloc.hugetlb=2")];
    for (how, tunables) in shapes.into_iter().chain(huge_pages) {
        let trace = dir.record(&[&app, how]).env("GLIBC_TUNABLES", tunables).flag("graph").trace();
        let (older, _) = attached(&dir, &[&app, how], tunables);
        for taken in [graphs(&trace).pop().unwrap(), older] {
            assert_eq!(taken.info.blind_spots, [], "{how} {tunables}");
            assert_eq!(sum(taken.unreachable()), lost, "{how} {tunables} {:?}", taken.info);
            assert_eq!(taken.reached_from("g_held").count, 5000, "{how} {tunables}");
        }
    }
}

#[test]
fn a_heap_that_does_not_add_up_gives_no_verdict() {
    let dir = Scratch::new();
    let app = build(&dir, "freed_owners.c", &[]);
    let trace = dir.record(&[&app, "overflow"]).flag("graph").trace();
    assert_no_verdict(&graphs(&trace).pop().unwrap(), "header of a chunk");
    let (taken, _) = attached(&dir, &[&build(&dir, "large_blocks.c", &[]), "mimic"], "");
    assert_no_verdict(&taken, "large blocks");
}

#[test]
fn large_blocks_and_full_heaps_from_before_an_attach_are_mallocs() {
    let dir = Scratch::new();
    let (taken, trace) = attached(&dir, &[&build(&dir, "large_blocks.c", &[])], "");
    assert_eq!(taken.info.blind_spots, []);
    let in_mebibytes = |amount: Amount| (amount.count, amount.bytes >> 20);
    let held = ["g_plain", "g_guarded", "g_aligned", "g_resized", "g_rows"];
    assert_eq!(
        held.map(|it| in_mebibytes(taken.reached_from(it))),
        [(8, 8), (8, 8), (8, 8), (3, 4), (18_000, 68)]
    );
    assert_eq!(in_mebibytes(sum(taken.unreachable())), (5, 5));
    let split = &trace.report(&["--resident"])["resident"];
    let mebibytes = |key: &str| split[key].as_u64().unwrap() >> 20;
    assert!((16..=18).contains(&mebibytes("mapped_bytes")), "{split}");
    assert!(mebibytes("allocator_free_bytes") >= 97, "{split}");
}

#[test]
fn a_holder_from_an_earlier_graph_says_so_and_never_stands_for_the_end() {
    let dir = Scratch::new();
    let app = build(&dir, "batches.c", &[]);
    let held_by = |arguments: &[&str], is_killed: bool| {
        let (mut program, trace) =
            dir.record(&[&[&*app], arguments].concat()).flag("graph").spawn();
        program.line(1);
        snapshot(&dir, &program.pid().to_string(), &trace);
        if is_killed {
            send_signal(program.pid(), libc::SIGTERM);
            wait_until("its end", || !program.is_running());
        }
        let summary = program.finish().stderr;
        let shown = trace.read("show", &["fill_batch"]).success().stdout;
        (summary, shown.split("SOURCE").next().unwrap().to_owned())
    };
    let (summary, shown) = held_by(&[], false);
    for text in [summary, shown] {
        let (earlier, _) = text.split_once("nothing, it is leaked").expect(&text);
        assert_has(earlier.lines().find(|it| it.contains("g_batch")).expect(&text), &["at "]);
    }
    let (summary, shown) = held_by(&["tidy"], false);
    for text in [summary, shown] {
        assert_has(
            text.split_once("nothing, it is leaked").expect(&text).0,
            &["(near the peak, at "],
        );
    }
    let (_, shown) = held_by(&[], true);
    let line = shown.lines().find(|line| line.contains("g_batch")).expect(&shown);
    assert_has(line, &["(at "]);
}

#[test]
fn workers_that_hold_their_blocks_alike_share_a_line() {
    let source = r#"
        #include <stdlib.h>
        #include <sys/wait.h>
        #include <unistd.h>
        struct conn { struct conn *next; char buffer[4000]; } *volatile g_conns;
        int main(void) {
            for (int worker = 1; worker <= 4; worker++) {
                if (fork() && wait(NULL)) continue;
                for (int i = 0; i < 100 * worker; i++) {
                    struct conn *made = calloc(1, sizeof *made);
                    made->next = g_conns, g_conns = made;
                }
                break;
            }
        }"#;
    let dir = Scratch::new();
    let trace = dir.record(&[&dir.compile_text("workers.c", source, &[])]).flag("graph").trace();
    let shown = trace.read("show", &["1"]).success().stdout;
    assert_has(&shown, &["g_conns -> conn.next (x399), 100% (in 4 processes)"]);
}

#[test]
fn the_holders_of_samples_add_up_to_the_reports_estimate() {
    let dir = Scratch::new();
    let app = dir.compile("programs/graph_list.c", &[]);
    let trace = dir.record(&[&app, "20000"]).flag("graph").option("sample", "4K").trace();
    let found = trace.json("retainers", &[]);
    let holders = list(&found["holders"]).iter();
    let held: u64 = holders.map(|it| it["retained_bytes"].as_u64().unwrap()).sum();
    // About 620 samples of the list: six standard deviations are 24%.
    assert!(held.abs_diff((4 << 20) + 2_560_000) < 620_000, "{found:#}");
    let live = trace.report(&[])["totals"]["live_bytes"].as_u64().unwrap();
    assert_eq!(graphs(&trace).pop().unwrap().info.live.bytes, live);
}
