//! Leaks, holders and the resident split.

use heaptrace_collector::trace::{Amount, GraphReason};

use super::{built, compile_as};
use crate::graphs::{assert_roots, graphs, snapshot, wait_until_asleep};
use crate::support::{Scratch, Trace};

#[track_caller]
pub fn leaked(trace: &Trace) -> Amount {
    let leaks = trace.json("leaks", &[]);
    assert_eq!(leaks["conclusive"], true, "{leaks:#}");
    let [count, bytes] = ["leaked_count", "leaked_bytes"].map(|key| leaks[key].as_u64().unwrap());
    Amount { count, bytes }
}

#[test]
fn each_kind_of_root_is_found_and_named() {
    let Some(dir) = built("programs/graph_roots.c", &[]) else { return };
    std::fs::rename(dir.join("app"), dir.join("graph_roots")).unwrap();
    let (program, trace) = dir.record(&["./graph_roots"]).flag("graph").spawn();
    let pid = program.line(1);
    wait_until_asleep(&pid);
    assert_roots(&snapshot(&dir, &pid, &trace), &["musl"]);
    program.finish().success();
    let last = graphs(&trace).pop().unwrap();
    assert!(last.info.reason == GraphReason::End && last.info.proves_leaks());
    assert_roots(&last, &["musl"]);
}

#[test]
fn freed_blocks_hide_no_leak_and_the_heap_is_the_allocators() {
    let Some(dir) = built("programs/known_figures.c", &[]) else { return };
    let (mut program, trace) = dir.record(&["./app"]).flag("graph").spawn();
    assert_eq!((&*program.line(1), &*program.ask("")), ("ready", "done"));
    dir.heaptrace(&["snapshot", &program.pid().to_string(), "--name", "now"]).success();
    program.finish().success();
    assert_eq!(leaked(&trace), Amount { count: 61, bytes: 30 * (120 + 48) + (3 << 20) });
    let last = graphs(&trace).pop().unwrap();
    let held = ["g_old", "g_cache", "g_zeroed", "g_grown"].map(|it| last.reached_from(it).count);
    assert_eq!(held, [200, 500, 100, 50]);
    let split = &trace.report(&["--resident", "--at", "now"])["resident"];
    assert!(split["mapped_bytes"].as_u64().is_some_and(|it| it < 64 << 10), "{split}");
}

#[test]
fn blocks_with_a_large_alignment_are_walked() {
    const SOURCE: &str = "#include <stdlib.h>
        void *kept[40], *volatile lost;
        int main(void) {
            for (int i = 0; i < 40; i++) kept[i] = aligned_alloc(4096 << i % 11, 1 << 20 << i % 3);
            for (int i = 0; i < 3; i++) lost = malloc(777);
        }";
    let home = Scratch::new();
    let Some(dir) = built(&home.write("aligned.c", SOURCE), &[]) else { return };
    let trace = dir.record(&["./app"]).flag("graph").trace();
    assert_eq!(leaked(&trace), Amount { count: 2, bytes: 2 * 777 });
}

#[test]
fn an_ended_thread_holds_nothing_but_a_result_that_can_be_asked_for() {
    let source = "programs/leaks/ended_threads.c";
    let Some(dir) = built(source, &[]) else { return };
    compile_as(&dir, "plugin.so", source, &["-shared", "-fPIC", "-DPLUGIN"]);
    let leaked = |how| leaked(&dir.record(&["./app", how]).flag("graph").trace());
    for how in ["frame", "unguarded", "local", "plugin", "result", "argument"] {
        assert_eq!(leaked(how), Amount { count: 4, bytes: 4000 }, "{how}");
    }
    assert_eq!(leaked("unjoined"), Amount::ZERO);
}

#[test]
fn no_thread_runs_on_while_an_exit_waits_for_its_graph() {
    let Some(dir) = built("programs/threaded_exit.c", &[]) else { return };
    for (how, others, output) in [
        ("return", "watch", "ready\nbuffered\n"),
        ("thread", "doze", "ready\nbuffered\n"),
        ("_exit", "doze", "ready\n"),
    ] {
        let (program, trace) = dir.record(&["./app", how, others]).flag("graph").spawn();
        assert_eq!(program.finish().exits(7).stdout, output);
        let last = graphs(&trace).pop().filter(|it| it.info.reason == GraphReason::End).unwrap();
        assert_eq!(last.reached_from("block"), Amount { count: 1, bytes: 32 << 20 });
        assert!(last.unreachable().is_empty(), "{how}");
    }
}
