//! `export --format heapsnapshot` and `heaptimeline`, read by Chrome DevTools' own engine.

use std::collections::BTreeMap;

use heaptrace_collector::trace::{RootKind, Strength};
use serde_json::Value;

use crate::support::{BuiltGraph, Scratch, Trace, have, list, source_path};

fn have_engine() -> bool {
    have("node")
        && have(&source_path("../target/tools/node_modules/chrome-devtools-mcp/package.json"))
}

fn export(dir: &Scratch, trace: &Trace, name: &str, arguments: &[&str]) -> String {
    let (path, format) = (dir.join(name), name.split_once('.').unwrap().1);
    trace.read("export", &[&["--format", format, "-o", &path], arguments].concat()).success();
    path
}

fn load(dir: &Scratch, arguments: &[&str]) -> Value {
    let script = source_path("devtools/check.mjs");
    dir.run(&[&["node", &script, "--top", "10000"], arguments].concat()).success().json()
}

fn by_name(rows: &Value, keys: [&str; 3]) -> BTreeMap<String, [u64; 3]> {
    let name = |row: &Value| row["name"].as_str().unwrap().trim_start().to_owned();
    list(rows).iter().map(|row| (name(row), keys.map(|key| row[key].as_u64().unwrap()))).collect()
}

#[track_caller]
fn assert_same_classes(dir: &Scratch, trace: &Trace, filters: &[&str]) {
    let theirs = load(dir, &[&export(dir, trace, "a.heapsnapshot", filters)]);
    let ours = trace.json("report", &[&["--by", "type"], filters].concat());
    let ours = by_name(&ours["types"], ["live_count", "live_bytes", "retained_bytes"]);
    assert!(ours.len() > 2);
    assert_eq!(by_name(&theirs["classes"], ["count", "self", "retained"]), ours);
}

#[test]
fn classes_and_retained_sizes_are_ours() {
    if !have_engine() {
        return;
    }
    let dir = Scratch::new();
    let app = dir.compile("programs/container_leaks.cpp", &[]);
    let trace = dir.record(&[&app]).flag("graph").trace();
    assert_same_classes(&dir, &trace, &[]);
    assert_same_classes(&dir, &trace, &["--match", "Session"]);

    let (mut built, mut state) = (BuiltGraph::default(), 7u64);
    let mut below = |limit: u64| {
        state = state.wrapping_mul(6_364_136_223_846_793_005).wrapping_add(1);
        (state >> 33) % limit
    };
    // One block to a type, as DevTools does not count what several blocks of a class retain together.
    let nodes: Vec<_> = (0..3000)
        .map(|index| built.block(&format!("<T{index} as \"Trait\">"), 1 + below(999)))
        .collect();
    for _ in 0..4500 {
        built.point(nodes[below(3000) as usize], "", nodes[below(3000) as usize]).strength =
            *[Strength::Weak, Strength::Doubtful]
                .get(below(18) as usize)
                .unwrap_or(&Strength::Firm);
    }
    for kind in [RootKind::Global, RootKind::Stack, RootKind::Mapping].repeat(5) {
        built.root(kind, &format!("root {}", below(99)), nodes[below(3000) as usize]);
    }
    assert_same_classes(&dir, &built.write(&dir), &[]);
}

#[test]
fn a_timeline_has_stacks_and_two_snapshots_compare() {
    if !have_engine() {
        return;
    }
    let dir = Scratch::new();
    let app = dir.compile("scenarios/line_service.c", &[]);
    let (mut process, trace) = dir.record(&[&app]).flag("graph").spawn();
    process.line(1);
    let collector = trace.collector_pid().to_string();
    dir.heaptrace(&["snapshot", &collector, "--graph", "--name", "before"]).success();
    process.ask("500");
    process.finish().success();
    let before = export(&dir, &trace, "before.heapsnapshot", &["--at", "before"]);
    let seen = load(&dir, &[&export(&dir, &trace, "end.heaptimeline", &[]), "--base", &before]);

    let stacks = by_name(&seen["traceTops"], ["count", "size", "liveSize"]);
    assert_eq!(stacks["add_entry"], [3000, 6_168_000, 6_168_000]);
    assert_eq!(list(&seen["classes"][0]["firstStack"])[..2], ["add_entry", "main"]);
    let changes = by_name(&seen["diff"], ["addedCount", "removedCount", "sizeDelta"]);
    assert!(changes.values().any(|&it| it == [500, 0, 8000]), "{changes:?}");

    let graph = &trace.json("leaks", &["--at", "before"])["graphs"][0];
    let samples =
        list(&seen["samples"]["timestampsMs"]).iter().zip(list(&seen["samples"]["liveSizes"]));
    let born_by = |ms: f64| -> u64 {
        let earlier = samples.clone().filter(|(time, _)| time.as_f64().unwrap() <= ms);
        earlier.map(|(_, size)| size.as_u64().unwrap()).sum()
    };
    assert_eq!(seen["totalSize"], born_by(f64::MAX));
    assert!(
        born_by(graph["time_ms"].as_f64().unwrap() - 1.0) <= graph["live_bytes"].as_u64().unwrap()
    );
}

#[test]
fn sizes_and_ids_beyond_32_bits_survive() {
    if !have_engine() {
        return;
    }
    let (dir, mut built) = (Scratch::new(), BuiltGraph::default());
    let (owner, huge) = (built.block("Owner", 8), built.block("Huge", 9 << 30));
    built.point(owner, "Owner.data", huge);
    built.root(RootKind::Global, "g_owner", owner);
    built.graph.ids[huge] = (1 << 40) + 1;
    let seen = load(&dir, &[&export(&dir, &built.write(&dir), "a.heapsnapshot", &[])]);
    let classes = by_name(&seen["classes"], ["count", "self", "retained"]);
    assert_eq!([classes["Owner"], classes["Huge"]], [[1, 8, 8 + (9 << 30)], [3, 9 << 30, 9 << 30]]);
}
