//! Counts stay exact on each path that only busy threads take.

use std::fs::File;
use std::os::unix::fs::FileExt;

use heaptrace_shared::layout::mode;

use crate::support::{Scratch, Start, proc_file, thread_files, wait_until};

/// Runs `busy_threads.c` on a machine with so many cores, at least until `ready` returns.
fn check(cores: &str, [busy, napping, slots, rounds]: [u64; 4], ready: impl FnOnce(u32)) {
    let dir = Scratch::new();
    let app = dir.compile("programs/busy_threads.c", &[]);
    let [a, b, c, d] = [busy, napping, slots, rounds].map(|it| it.to_string());
    let recording = dir.record(&[&app, &a, &b, &c, &d]).env("HEAPTRACE_TEST_CORES", cores);
    let (mut running, trace) = recording.spawn();
    assert_eq!(running.line(1), "started");
    ready(trace.collector_pid());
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
fn no_thread_starves_when_many_wait() {
    check("2", [24, 1, 1000, 40_000], |_| {});
}

#[test]
fn a_collector_that_is_behind_shares_its_table_among_threads() {
    check("12", [16, 0, 20_000, 40_000], |collector| {
        wait_until("four more threads", || {
            thread_files(collector, "comm").filter(|name| name == "blocks\n").count() == 4
        });
    });
}

/// The collector turns recording off just before its last pass, so a thread seldom wakes in between.
/// Here the test turns it off, so that all of them do.
#[test]
fn threads_that_wait_when_the_recording_stops_have_lost_nothing() {
    let dir = Scratch::new();
    let app = dir.compile("programs/busy_threads.c", &[]);
    let recording = dir.record(&[&app, "16", "0", "1000", "1"]).start(Start::Preload);
    let (mut program, trace) = recording.env("HEAPTRACE_TEST_CORES", "2").spawn();
    assert_eq!(program.line(1), "started");
    let pid = program.pid();
    wait_until("most threads to wait", || {
        thread_files(pid, "stat").filter(|state| state.contains(") S ")).count() > 8
    });
    let maps = proc_file(pid, "maps");
    let header = maps.lines().find(|it| it.contains("rw-s 00000000") && it.contains("memfd:"));
    let address = u64::from_str_radix(header.unwrap().split('-').next().unwrap(), 16).unwrap();
    let memory = File::options().write(true).open(format!("/proc/{pid}/mem")).unwrap();
    memory.write_all_at(&mode::OFF.to_ne_bytes(), address).unwrap();
    program.send("");
    program.finish().success();
    trace.wait_until_closed();
    trace.complete_report();
}
