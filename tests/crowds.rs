//! Counts stay exact on each path that only busy threads take.

use std::fs;

use crate::support::{Running, Scratch, wait_until};

/// Runs `crowd.c` on a machine with so many cores, at least until `ready` returns.
fn check(cores: &str, [busy, napping, slots, rounds]: [u64; 4], ready: impl FnOnce(&Running)) {
    let dir = Scratch::new();
    let app = dir.compile("programs/crowd.c", &[]);
    let [a, b, c, d] = [busy, napping, slots, rounds].map(|it| it.to_string());
    let recording = dir.record(&[&app, &a, &b, &c, &d]).env("HEAPTRACE_TEST_CORES", cores);
    let (mut running, trace) = recording.spawn();
    assert_eq!(running.line(1), "started");
    ready(&running);
    running.send("");
    let total: u64 = running.finish().success().stdout.lines().nth(1).unwrap().parse().unwrap();
    trace.complete_report();
    let sums = ["allocations", "live-count"].map(|it| trace.sums(it).of("site_swapped"));
    assert_eq!(sums, [total, slots]);
}

#[test]
fn a_thread_that_repeats_its_stamps_stays_in_order_with_others() {
    check("2", [1, 1, 1, 3_000_000], |_| {});
}

#[test]
fn every_thread_of_a_crowd_gets_its_turn() {
    check("2", [24, 1, 1000, 40_000], |_| {});
}

#[test]
fn a_collector_that_is_behind_shares_its_table_among_threads() {
    check("12", [16, 0, 20_000, 40_000], |collector| {
        wait_until("four more threads", || {
            let tasks = fs::read_dir(format!("/proc/{}/task", collector.pid())).unwrap().flatten();
            let names = tasks.flat_map(|task| fs::read_to_string(task.path().join("comm")));
            names.filter(|name| name == "blocks\n").count() == 4
        });
    });
}
