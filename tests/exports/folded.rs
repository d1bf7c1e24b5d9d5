use super::*;
use crate::support::{Sums, have, run, source_path, tool};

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

#[test]
fn speedscope_lists_the_totals() {
    let modules = source_path("../target/tools/node_modules");
    if !have("chromium") || tool("node_modules/speedscope/package.json").is_none() {
        return;
    }
    let dir = Scratch::new();
    let folded = export(&dir, &oddly_named(&dir), "folded", &["--metric", "allocated-bytes"]);
    let mut command = dir.command(&["node", &source_path("exports/speedscope.cjs"), &folded]);
    let table = run(command.env("NODE_PATH", modules)).success().stdout;
    let total =
        |name: &str| numbers(table.lines().find(|row| row.ends_with(name)).expect(&table))[0];
    assert_eq!(
        (total("\tmain"), total(&ODD_NAME.replace(';', ","))),
        (ALLOCATED_BYTES, LIVE_BYTES)
    );
}

#[test]
fn the_intervals_of_sampled_stacks_go_to_standard_error() {
    let dir = Scratch::new();
    let arguments = ["--format", "folded", "--metric", "allocations"];
    let exported = sampled(&dir).read("export", &arguments).success();
    let told = exported.stderr;
    let line = told.lines().find(|line| line.contains(" churn ")).expect(&told);
    let figures = numbers(line.split_once("allocations").unwrap().1);
    assert_eq!(figures[0], Sums::parse(&exported.stdout).of("churn"));
    assert_brackets(figures[2], figures[0], figures[3], 10_000);
}
