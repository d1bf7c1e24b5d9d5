//! What is counted after an attach.

use super::{Attached, earlier_bytes, obedient, order, ready};
use crate::support::{Scratch, allocator, send_signal};

#[test]
fn line_service_gives_its_answers_each_time() {
    let dir = Scratch::new();
    let mut service = ready(&mut dir.command(&[&dir.compile("scenarios/line_service.c", &[])]));
    for entries in [1000, 1500, 2000] {
        let attached = Attached::to(&dir, service.pid(), &[]);
        order(&mut service, &["500"]);
        let trace = attached.detach();
        assert_eq!(trace.sums("allocations").of("add_entry"), 1000);
        assert_eq!(trace.sums("live-bytes").of("add_entry"), 2_056_000);
        let totals = &trace.complete_report()["totals"];
        assert_eq!([&totals["allocations"], &totals["live_bytes"]], [1000, 2_056_000]);
        let requested = entries * 4112;
        assert!((requested..requested * 102 / 100).contains(&earlier_bytes(&trace)));
        assert!(trace.text(&[]).contains("AllocatedBeforeCollection"));
    }
    service.finish().success();
}

fn counts_exactly(flags: &[&str]) {
    let dir = Scratch::new();
    let mut program = obedient(&dir, flags);
    let attached = Attached::to(&dir, program.pid(), &[]);
    order(&mut program, &["keep 30", "drop", "churn 70"]);
    let trace = attached.detach();
    let (made, live) = (trace.sums("allocations"), trace.sums("live-bytes"));
    assert_eq!([made.of("kept"), made.of("freed"), made.total()], [30, 70, 100], "{flags:?}");
    let recorded = live.total() - live.of("AllocatedBeforeCollection");
    assert_eq!([live.of("kept"), recorded], [3000, 3000], "{flags:?}");
    assert!((1_000_000..1_500_000).contains(&earlier_bytes(&trace)), "{flags:?}");
    order(&mut program, &["pristine", "churn 1"]);
}

#[test]
fn every_way_of_linking_is_hooked_and_restored() {
    counts_exactly(&["-Wl,-z,lazy"]);
    counts_exactly(&["-Wl,-z,now,-z,relro", "-fno-plt"]);
    counts_exactly(&["-no-pie", "-fno-pie", "-Wl,-z,noseparate-code,--hash-style=sysv"]);
}

#[test]
fn other_allocators_are_kept() {
    for library in ["jemalloc", "tcmalloc_minimal"].into_iter().filter_map(allocator) {
        counts_exactly(&["-Wl,--no-as-needed", &library]);
    }
}

#[test]
fn operators_of_another_allocator_are_seen() {
    let Some(library) = allocator("jemalloc") else { return };
    let dir = Scratch::new();
    let text = r#"#include <iostream>
        __attribute__((noipa)) long *make() { long *volatile made = new long[5]; return made; }
        int main() {
            for (std::string line; std::cout << "ok" << std::endl, std::cin >> line;) make(), delete[] make();
        }"#;
    let app = dir.compile_text("app.cpp", text, &["-Wl,--no-as-needed", &library]);
    let mut program = ready(&mut dir.command(&[&app]));
    let attached = Attached::to(&dir, program.pid(), &[]);
    order(&mut program, &["go", "go"]);
    let trace = attached.detach();
    assert_eq!(trace.sums("allocations").of("make"), 4);
    assert_eq!(trace.sums("live-bytes").of("make"), 80);
}

#[test]
fn later_libraries_are_seen_from_their_constructors_on() {
    let dir = Scratch::new();
    let flags = ["-DPLUGIN", "-shared", "-fPIC", "-Wl,-z,now"];
    dir.compile_as("plugin.so", "programs/obedient.c", &flags);
    let mut program = obedient(&dir, &["-Wl,-rpath,$ORIGIN"]);
    let attached = Attached::to(&dir, program.pid(), &[]);
    order(&mut program, &["load plugin.so", "deep plugin.so", "deep ./plugin.so"]);
    let made = attached.detach().sums("allocations");
    assert_eq!([made.of("in_plugin"), made.of("in_constructor")], [3, 3]);
    order(&mut program, &["deep plugin.so", "pristine"]);
}

#[test]
fn existing_and_future_children_are_followed() {
    let dir = Scratch::new();
    let mut program = obedient(&dir, &[]);
    order(&mut program, &["delegate", "delegate"]);
    let attached = Attached::to(&dir, program.pid(), &[]);
    assert!(attached.collector.stderr().contains("and 2 descendants"));
    order(&mut program, &["keep 5", "fork", "exec", "system", "delegate", "keep 2"]);
    let trace = attached.detach();
    let made = trace.sums("allocations");
    assert_eq!([made.of("kept"), made.of("in_child"), made.of("in_program")], [7, 1, 2]);
    trace.complete_report();
    order(&mut program, &["pristine", "fork", "exec", "system"]);

    let attached = Attached::to(&dir, program.pid(), &["--no-children"]);
    order(&mut program, &["keep 5"]);
    assert_eq!(attached.detach().sums("allocations").total(), 0);
    assert_eq!(program.finish().success().stderr, "");
}

#[test]
fn a_process_whose_main_thread_has_ended_is_reached() {
    let dir = Scratch::new();
    let mut program = obedient(&dir, &[]);
    order(&mut program, &["retire"]);
    let attached = Attached::to(&dir, program.pid(), &[]);
    order(&mut program, &["keep 5"]);
    assert_eq!(attached.detach().sums("allocations").of("kept"), 5);
}

#[test]
fn each_way_to_end_leaves_a_whole_trace() {
    let dir = Scratch::new();
    let mut program = obedient(&dir, &[]);
    for signal in [libc::SIGINT, libc::SIGTERM] {
        let attached = Attached::to(&dir, program.pid(), &[]);
        order(&mut program, &["keep 5"]);
        send_signal(attached.collector.pid(), signal);
        assert!(attached.collector.finish().success().stderr.contains("kept"));
        assert_eq!(attached.trace.complete_report()["totals"]["allocations"], 5);
        order(&mut program, &["pristine"]);
    }
    let pid = program.pid().to_string();
    dir.heaptrace(&["attach", &pid, "--duration", "50ms", "--sample"]).success();
    assert!(std::fs::exists(dir.join(&format!("heaptrace.obedient.{pid}.htr"))).unwrap());

    let attached = Attached::to(&dir, program.pid(), &["--max-depth", "1"]);
    order(&mut program, &["keep 9"]);
    program.finish().success();
    attached.collector.finish().success();
    let made = attached.trace.sums("allocations");
    assert_eq!([made.of("kept"), made.of("main")], [9, 0]);
}
