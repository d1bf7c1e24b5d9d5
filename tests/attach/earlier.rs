//! The memory from before an attach has the same size in every output, and is in no count.

use super::{Attached, earlier_bytes, obedient, order};
use crate::streams::model::{Streams, sums};
use crate::support::{PprofTop, Scratch, tool};

const NAME: &str = "AllocatedBeforeCollection";

#[test]
fn streams_and_exports_have_it_once() {
    let dir = Scratch::new();
    let mut program = obedient(&dir, &[]);
    order(&mut program, &["delegate"]);
    let attached = Attached::to(&dir, program.pid(), &["--stream", "stream", "--max-size", "1M"]);
    order(&mut program, &["keep 30", "fork", "exec"]);
    let trace = attached.detach();
    let (bytes, report) = (earlier_bytes(&trace), trace.complete_report());
    let total = |key: &str| report["totals"][key].as_u64().unwrap();
    assert!(bytes > 1_000_000);

    trace.read("export", &["--format", "xdk", "-o", &dir.join("xdk")]).success();
    let live = Streams::from_json(&std::fs::read_to_string(dir.join("stream")).unwrap());
    for streams in [live, Streams::from_csv(&dir.join("xdk"))] {
        assert_eq!(Vec::from_iter(streams.through(NAME).map(|&[begin, ..]| begin)), [0, 0]);
        assert_eq!(sums(streams.through(NAME)), [0, bytes, 0, bytes]);
        let all = [total("allocations"), total("allocated_bytes") + bytes];
        assert_eq!(sums(&streams.chunks)[..2], all);
    }

    assert_eq!(trace.sums("live-bytes").of(NAME), bytes);
    assert_eq!(trace.sums("allocated-bytes").total(), total("allocated_bytes"));
    assert_eq!(trace.sums_with("live-bytes", &["--born-after", "0s"]).total(), total("live_bytes"));
    for site in [NAME, "0"] {
        assert!(trace.read("show", &[site]).exits(2).stderr.contains("from before the attach"));
    }

    let Some(pprof) = tool("pprof") else { return };
    let profile = dir.join("profile");
    trace.read("export", &["--format", "pprof", "-o", &profile]).success();
    let top = PprofTop::of(&pprof, &dir, &[&profile]);
    assert_eq!([top.cumulative[NAME], top.cumulative["kept"]], [bytes, 3000], "{}", top.text);
    let top = PprofTop::of(&pprof, &dir, &["-sample_index", "alloc_space", &profile]);
    assert_eq!(top.total, total("allocated_bytes"));
}
