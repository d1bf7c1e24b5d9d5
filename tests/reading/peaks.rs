//! The peak of some of the blocks, and the end of processes that ran one after the other.

use crate::support::Scratch;

#[test]
fn check_takes_the_peak_of_the_chosen_blocks() {
    let dir = Scratch::new();
    let suite = dir.compile("programs/suite.c", &[]);
    let suppressions = dir.write("index.supp", "leak:build_index\n");
    // One bucket holds the whole run, or else each step has its own.
    for interval in ["1h", "1ms"] {
        let record = |width: &str| {
            dir.record(&[&suite, width]).option("interval", interval).output(width).trace()
        };
        let (old, same, new) = (record("2000"), record("02000"), record("3000"));
        for filter in [["--thread", "parse"], ["--match", "^parse_rows$"], ["--match", "^parse_"]] {
            let options = |more: &[&'static str]| [&filter, more].concat();
            old.read("check", &options(&["--max-peak", "2000000"])).success();
            old.read("check", &options(&["--max-peak", "1999999"])).exits(1);
            let relative =
                [&options(&["--max-peak", "+5%", "--baseline"])[..], &[&old.path]].concat();
            same.read("check", &relative).success();
            let text = new.read("check", &relative).exits(1).stdout;
            assert!(text.contains("peak 2.9 MiB") && text.contains("parse_"), "{text}");
            assert!(!text.contains("build_index"), "{text}");
        }
        let suppressed =
            |limit| new.read("check", &["--suppressions", &suppressions, "--max-peak", limit]);
        suppressed("2999999").exits(1);
        suppressed("3010000").success();
    }
}

#[test]
fn no_size_on_the_first_screen_is_above_the_peak() {
    let dir = Scratch::new();
    let server = dir.compile("programs/fork_per_request.c", &[]);
    let (finished, trace) = dir.record(&[&server]).finish();
    let report = trace.text(&[]);
    let report = report.split("BUSIEST").next().unwrap();
    let show = trace.read("show", &["serve"]).success().stdout;
    for text in [&finished.success().stderr, report] {
        let words: Vec<_> = text.split([' ', '\n', ',', ';']).collect();
        let sizes = words.windows(2).filter(|pair| pair[1] == "MiB").map(|pair| pair[0]);
        assert!(sizes.clone().count() >= 3 && sizes.clone().all(|it| it == "1.0"), "{text}");
        assert!(!text.contains("GROWING") && text.contains("39 processes ended earlier"), "{text}");
    }
    assert!(show.contains("39 processes ended earlier"), "{show}");
    // A script gets what each process left.
    assert_eq!(trace.sums("live-bytes").of("serve"), 40 << 20);

    let leaky = dir.compile_as("leaky", "programs/fork_per_request.c", &["-DLEAK"]);
    let summary = dir.record(&[&leaky]).flag("graph").finish().0.success().stderr;
    assert!(summary.contains("on average in each of"), "{summary}");

    let together = dir.record(&[&server, "at once"]).finish().0.success().stderr;
    assert!(together.contains("peak 40.0 MiB, live at end 40.0 MiB"), "{together}");
}
