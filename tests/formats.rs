//! A trace of each format version opens whole. Never record these files again: add a new one.
//!
//! `traces/1.htr` is `line_service.c` under `run --graph`. It has a snapshot with a graph, `first`,
//! at 1,000 entries, and ends with 1,300.
//!
//! `traces/2.htr` is a shell that runs `suite.c`, and then `own_allocator.c` with `-DPREFIXED` and
//! one line of input.
//!
//! `traces/3.htr` is a shell under `run --graph`. It runs `leftovers.rs`, `prologues.c` with `-DCLONE`
//! and no debug info, and a program that exits while three tokio tasks `hold` 50,000 bytes each.

use crate::support::{Trace, assert_has, list, source_path};

/// An entry is two blocks.
const ENTRY_BYTES: u64 = 16 + 4096;

#[test]
fn version_1_opens_whole() {
    let trace = Trace::at(&source_path("traces/1.htr"));
    let report = trace.complete_report();
    let frame = &report["sites"][0]["frames"][0];
    assert_eq!((&frame["function"], &frame["line"]), (&"add_entry".into(), &15.into()));
    assert_eq!(trace.sums("allocations").of("add_entry"), 2600);
    for (moment, entries) in [("first", 1000), ("peak", 1300), ("end", 1300)] {
        let live = trace.sums_with("live-bytes", &["--at", moment]);
        assert_eq!(live.of("add_entry"), entries * ENTRY_BYTES, "{moment}");
    }
    for (moment, entries) in [("first", 1000), ("end", 1300)] {
        let answer = trace.json("retainers", &["--at", moment]);
        assert_eq!(answer["holders"][0]["name"], "g_entries");
        assert_eq!(answer["holders"][0]["retained_bytes"], entries * ENTRY_BYTES, "{moment}");
    }
}

#[test]
fn version_2_opens_whole() {
    let trace = Trace::at(&source_path("traces/2.htr"));
    let report = trace.report(&[]);
    assert_eq!(report["gaps"], serde_json::json!(["allocator:own_allocator"]));
    assert!(report["warnings"].to_string().contains("grew by 12.8 MiB"), "{report}");
    assert_eq!(trace.sums_with("live-bytes", &["--at", "peak"]).of("build_index"), 8_000_000);
    for (limit, status) in [("2000000", 0), ("1999999", 1)] {
        let options = ["--allow", "allocator", "--thread", "parse", "--max-peak", limit];
        trace.read("check", &options).exits(status);
    }
}

#[test]
fn version_3_opens_whole() {
    let trace = Trace::at(&source_path("traces/3.htr"));
    assert_eq!(trace.report(&[])["gaps"], serde_json::json!(["allocator:prologues"]));
    assert_eq!(trace.sums("allocated-bytes").of("site_work"), 1000);
    let found = trace.json("retainers", &[]);
    let holder = |name| list(&found["holders"]).iter().find(|it| it["name"] == name).unwrap();
    let (tasks, forgotten) = (holder("hold"), &holder("leftovers::FORGOTTEN")["paths"][0]);
    assert_eq!((&tasks["tasks"], &tasks["paths"][0]["live_bytes"]), (&3.into(), &150_000.into()));
    assert_eq!((&forgotten["live_bytes"], &forgotten["doubtful"]), (&7777.into(), &true.into()));
    let text = trace.read("retainers", &[]).success().stdout;
    assert_has(&text, &["je_mallocx.constprop.0", "prologues has no debug info for types"]);
}
