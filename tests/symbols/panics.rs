//! A bug in naming or in a heap graph, provoked by `HEAPTRACE_TEST_PANIC`, costs only its own part.

use std::path::Path;

use heaptrace_collector::analysis;

use super::{assert_lines, places};
use crate::support::{Puppet, Scratch, puppet};

#[test]
fn a_panic_in_naming_loses_one_modules_names() {
    let dir = Scratch::new();
    let app = dir.compile("programs/three_phases.c", &[]);
    let script = format!("echo keep 5 | {}; {app}", puppet());
    let recording = dir.record(&["sh", "-c", &script]).env("HEAPTRACE_TEST_PANIC", "names:puppet");
    let trace = recording.trace();
    assert_lines(&trace);
    let places = places(&trace);
    assert!(places.iter().any(|it| it.starts_with("puppet+0x")), "{places:#?}");
    let warnings = trace.complete_report()["warnings"].to_string();
    assert!(warnings.contains("puppet are missing, as heaptrace has a bug"), "{warnings}");
}

#[test]
fn a_panic_in_a_graph_loses_that_graph_and_later_ones_have_their_types() {
    let dir = Scratch::new();
    let app = dir.compile("programs/conftest.c", &[]);
    let script = format!("{app} first; {app} first; exit");
    let recording = dir.record(&["sh", "-c", &script]).flag("graph");
    let trace = recording.env("HEAPTRACE_TEST_PANIC", "graph:1").trace();
    let warnings = trace.complete_report()["warnings"].to_string();
    assert!(warnings.contains("could not be taken: heaptrace has a bug"), "{warnings}");

    let loaded = analysis::open(Path::new(&trace.path)).unwrap();
    let graphs =
        loaded.graphs.iter().filter(|it| loaded.processes[it.info.process].executable == app);
    let [graph] = Vec::from_iter(graphs)[..] else { panic!("not one graph") };
    let graph = graph.unpack(&loaded).unwrap();
    assert_eq!(Vec::from_iter(graph.nodes.iter().map(|it| &loaded.types[it.type_id])), ["entry"]);
}

#[test]
fn a_snapshot_whose_graph_panics_fails_and_the_next_one_works() {
    let dir = Scratch::new();
    let mut service = Puppet::start(dir.record(&[puppet()]).env("HEAPTRACE_TEST_PANIC", "graph:1"));
    service.ask("keep 5");
    let words = ["snapshot", "--graph", &service.pid.to_string()];
    assert!(dir.heaptrace(&words).stderr.contains("heaptrace has a bug"));
    dir.heaptrace(&words).success();
    service.finish().read("retainers", &[]).success();
}
