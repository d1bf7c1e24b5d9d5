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
//!
//! `traces/4.htr` is `until_killed.c` under `run --graph` and a limit of 200 MiB. `traces/4-forks.htr` is
//! a shell that runs `brief_spikes.c` and then `forked_workers.c`, with a snapshot `ready`.
//! `traces/4-inspected.htr` is `inspect` on `line_service.c` with 1,000 entries.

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

#[test]
fn version_4_opens_whole() {
    let [killed, forks, inspected] = ["4", "4-forks", "4-inspected"]
        .map(|name| Trace::at(&source_path(&format!("traces/{name}.htr"))));
    let report = killed.report(&[]);
    assert_eq!(report["oom_killed"], true);
    assert_eq!(report["memory_limit_bytes"], 200 << 20);
    assert_eq!(
        killed.json("retainers", &["--at", "near-limit"])["holders"][0]["name"],
        "g_backlog"
    );

    let split = &forks.report(&["--resident", "--at", "ready"])["resident"];
    assert_eq!((&split["processes"], &split["pss_bytes"]), (&6.into(), &404_405_248.into()));
    assert_eq!(split["copied"][0]["frames"][0]["function"], "load_table");
    assert_has(&forks.text(&[]), &["▇▇▇▇▇▇██"]);

    let holder = &inspected.json("retainers", &[])["holders"][0];
    assert_eq!((&holder["name"], &holder["retained_count"]), (&"g_entries".into(), &2000.into()));
}
