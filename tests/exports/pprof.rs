use super::*;
use crate::support::{PprofTop, tool};

#[test]
fn pprof_reads_all_metrics_and_lines_without_the_program() {
    let Some(pprof) = tool("pprof") else { return };
    let dir = Scratch::new();
    let trace = phases(&dir);
    let profile = export(&dir, &trace, "pprof", &[]);
    // pprof must not take names from whatever has the program's path now.
    std::fs::copy("/bin/sh", dir.join("three_phases")).unwrap();
    for (index, total, of_keep) in [
        ("alloc_objects", ALLOCATIONS, 100),
        ("alloc_space", ALLOCATED_BYTES, LIVE_BYTES),
        ("inuse_objects", 100, 100),
        ("inuse_space", LIVE_BYTES, LIVE_BYTES),
    ] {
        let top = PprofTop::of(&pprof, &dir, &["-sample_index", index, &profile]);
        assert_eq!((top.total, top.cumulative["keep"]), (total, of_keep), "{}", top.text);
    }
    let text = PprofTop::of(&pprof, &dir, &["-lines", &profile]).text;
    for expected in ["File: three_phases", "Type: inuse_space", "three_phases.c:10 (inline)"] {
        assert!(text.contains(expected), "{text}");
    }
    assert!(!text.contains("estimate"), "{text}");

    let profile = export(&dir, &trace, "pprof", &["--at", "peak"]);
    assert_eq!(PprofTop::of(&pprof, &dir, &[&profile]).total, PEAK_BYTES);
    let profile = export(&dir, &trace, "pprof", &["--metric", "allocations", "--match", "churn"]);
    assert_eq!(PprofTop::of(&pprof, &dir, &[&profile]).total, 10_000);
}

#[test]
fn pprof_shows_odd_names_and_tells_processes_apart() {
    let Some(pprof) = tool("pprof") else { return };
    let dir = Scratch::new();
    let profile = export(&dir, &oddly_named(&dir), "pprof", &[]);
    assert_eq!(PprofTop::of(&pprof, &dir, &[&profile]).cumulative[ODD_NAME], LIVE_BYTES);

    let app = dir.compile("programs/three_phases.c", &[]);
    let (shell, trace) =
        dir.record(&["sh", "-c", &format!("{app}; {app} & echo $!; wait")]).finish();
    let profile = export(&dir, &trace, "pprof", &[]);
    let of_keep =
        |focus| PprofTop::of(&pprof, &dir, &["-tagfocus", focus, &profile]).cumulative["keep"];
    assert_eq!(of_keep("thread=three_phases"), 2 * LIVE_BYTES);
    assert_eq!(of_keep(&format!("pid=^{}$", shell.stdout.trim())), LIVE_BYTES);
}

#[test]
fn pprof_says_that_sampled_figures_are_estimates() {
    let Some(pprof) = tool("pprof") else { return };
    let dir = Scratch::new();
    let trace = sampled(&dir);
    let profile = export(&dir, &trace, "pprof", &["--metric", "allocated-bytes"]);
    let top = PprofTop::of(&pprof, &dir, &[&profile]);
    assert!(top.text.contains("estimates, from one sample per 4096 bytes"), "{}", top.text);
    assert_eq!(top.total, trace.report(&[])["totals"]["allocated_bytes"]);

    let comments = dir.run(&[&pprof, "-comments", &profile]).success().stdout;
    let line = comments.lines().find(|line| line.contains(" churn ")).expect(&comments);
    let figures = numbers(line.split_once("allocated_bytes").unwrap().1);
    assert_eq!(figures[0], top.cumulative["churn"]);
    assert_brackets(figures[2], figures[0], figures[3], 640_000);
}
