//! The 95% intervals of a sampled trace hold the exact figures about that often.

use std::collections::BTreeMap;

use serde_json::json;

use super::{name, site, sites};
use crate::support::Scratch;

const RUNS: u64 = 60;
const FIGURES: [&str; 4] = ["allocations", "allocated_bytes", "live_count", "live_bytes"];

#[test]
fn intervals_cover_the_exact_figures() {
    let dir = Scratch::new();
    let app = dir.compile("programs/patterns.c", &[]);
    let exact = dir.record(&[&app]).trace().complete_report();
    assert_eq!(site(&exact, "in_step_small")["live_bytes"], 128_000);

    // For each site and figure: the runs that saw it, those that missed, and the sum of estimates.
    let mut tallies: BTreeMap<(String, &str), [u64; 3]> = BTreeMap::new();
    for seed in 1..=RUNS {
        let recording = dir.record(&[&app]).option("sample", "4K").flag("quiet");
        let report = recording.env("HEAPTRACE_TEST_SEED", &seed.to_string()).trace().report(&[]);
        assert_eq!(site(&report, "huge")["intervals"]["live_bytes"], json!([200_000, 200_000]));
        for sampled in sites(&report).iter().filter(|&it| name(it) != "huge") {
            for figure in FIGURES {
                let truth = site(&exact, name(sampled))[figure].as_u64().unwrap();
                let [low, high] =
                    [0, 1].map(|end| sampled["intervals"][figure][end].as_u64().unwrap());
                let tally = tallies.entry((name(sampled).into(), figure)).or_default();
                tally[0] += 1;
                tally[1] += u64::from(!(low..=high).contains(&truth));
                tally[2] += sampled[figure].as_u64().unwrap();
            }
        }
    }
    assert_eq!(tallies.len(), 8 * FIGURES.len());
    for ((function, figure), [seen, missed, sum]) in &tallies {
        // Counts are rounded by the time of birth, which no seed fixes.
        let most = if figure.ends_with("bytes") { 15 } else { 20 };
        assert!(missed * 100 <= seen * most, "{function} {figure}: {missed} of {seen} missed");
        let mean = *sum as f64 / RUNS as f64 / site(&exact, function)[figure].as_f64().unwrap();
        assert!((0.8..1.2).contains(&mean), "{function} {figure}: {mean} times the truth");
    }
    let [seen, missed] = [0, 1].map(|at| tallies.values().map(|it| it[at]).sum::<u64>() as f64);
    // Intervals that never miss would be needlessly wide.
    assert!((0.01..0.07).contains(&(missed / seen)), "{missed} of {seen} missed");
}

#[test]
fn every_reading_command_marks_its_estimates() {
    let dir = Scratch::new();
    let app = dir.compile("programs/patterns.c", &[]);
    let (finished, trace) = dir.record(&[&app]).option("sample", "4K").finish();
    let start = format!("{}@0s", trace.path);
    for text in [
        finished.stderr,
        trace.text(&[]),
        trace.text(&["--by", "thread"]),
        trace.text(&["--tree", "bottom-up"]),
        trace.read("show", &["varied"]).stdout,
        trace.read("diff", &[&start]).stdout,
        trace.read("check", &["--max-peak", "1"]).stdout,
    ] {
        let mut figures = text.lines().filter(|line| !line.starts_with("sampled"));
        assert!(text.contains("95% interval") && figures.any(|line| line.contains('~')), "{text}");
    }
    assert!(trace.read("export", &["--format", "folded"]).stderr.contains("estimates"));
    assert_eq!(trace.report(&[])["sample_bytes"], 4096);
}
