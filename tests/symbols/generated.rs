use super::*;
use crate::support::have;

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
    fs::remove_file(format!("/tmp/perf-{}.map", trace.report(&[])["processes"][0]["pid"])).unwrap();
    assert_places(&trace, &["fillCache cache.js:2"]);
    let bytes = trace.sums("allocated-bytes").of("fillCache");
    assert!((12_345_600..13_000_000).contains(&bytes), "{bytes}");
}
