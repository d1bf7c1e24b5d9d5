use super::*;
use crate::support::{have, wait_until};

const SCRIPT: &str = "\
const kept = [];
function fillCache() {
  kept.push(new ArrayBuffer(123456));
}
for (let i = 0; i < 100; i++) fillCache();
";

#[test]
fn nodes_perf_map_names_its_functions() {
    if !have("node") {
        return;
    }
    let dir = Scratch::new();
    dir.write("cache.js", SCRIPT);
    let command = ["node", "--perf-basic-prof", "--interpreted-frames-native-stack", "cache.js"];
    let (_, trace) = dir.record(&command).finish();
    remove_map(&trace);
    assert_places(&trace, &["fillCache cache.js:2"]);
    let report = trace.report(&[]);
    let sites = report["sites"].as_array().unwrap();
    let largest = sites.iter().max_by_key(|it| it["allocated_bytes"].as_u64()).unwrap();
    assert_eq!(largest["frames"].as_array().unwrap().last().unwrap()["function"], "fillCache");
    let bytes = trace.sums("allocated-bytes").of("fillCache");
    assert!((12_345_600..13_000_000).contains(&bytes), "{bytes}");
}

#[test]
fn a_map_written_at_exit_counts_and_a_stale_one_does_not() {
    let dir = Scratch::new();
    let app = dir.compile("programs/late_perf_map.c", &["-fno-omit-frame-pointer"]);
    for (command, named) in [(&[&*app][..], 7), (&[&app, "stale"], 0)] {
        let (running, trace) = dir.record(command).spawn();
        running.line(1);
        wait_until("the unnamed frame", || {
            trace.sums("allocations").functions().iter().any(|it| it.starts_with("[generated]+0x"))
        });
        running.finish().success();
        remove_map(&trace);
        assert_eq!(trace.sums("allocations").of("long Shop.restock(int)"), named);
    }
}

fn remove_map(trace: &Trace) {
    fs::remove_file(format!("/tmp/perf-{}.map", trace.report(&[])["processes"][0]["pid"])).unwrap();
}
