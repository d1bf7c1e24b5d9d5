use super::*;
use crate::support::have;

const FLAMEGRAPH: &str = "/usr/share/perl5/Devel/NYTProf/flamegraph.pl";

#[test]
fn flamegraph_pl_draws_the_totals() {
    if !have(FLAMEGRAPH) {
        return;
    }
    let dir = Scratch::new();
    let trace = oddly_named(&dir);
    for (metric, total, of_keep) in
        [("allocations", ALLOCATIONS, 100), ("allocated-bytes", ALLOCATED_BYTES, LIVE_BYTES)]
    {
        let folded = export(&dir, &trace, "folded", &["--metric", metric]);
        let drawn = dir.run(&["perl", FLAMEGRAPH, &folded]).success();
        assert_eq!(drawn.stderr, "");
        let value = |name| {
            let title = drawn.stdout.split("<title>").find(|title| title.starts_with(name));
            numbers(title.expect(name))[0]
        };
        assert_eq!((value("all ("), value("=a,b #c")), (total, of_keep));
    }
}
