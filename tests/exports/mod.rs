//! Each export, opened by the program that it is for.

mod folded;
mod hp;
mod massif;
mod pprof;

use std::sync::LazyLock;

use crate::support::{Scratch, Trace};

// The answers of `three_phases.c`.
const ALLOCATIONS: u64 = 10_150;
const ALLOCATED_BYTES: u64 = 5_740_000;
const PEAK_BYTES: u64 = 5_100_000;
const LIVE_BYTES: u64 = 100_000;

/// It has what each format gives a meaning to.
const ODD_NAME: &str = r#"=a;b #c "d" (e\ <f"#;

fn phases(dir: &Scratch) -> Trace {
    dir.record(&[&dir.compile("programs/three_phases.c", &[])]).trace()
}

fn sampled(dir: &Scratch) -> Trace {
    dir.record(&[&dir.compile("programs/three_phases.c", &[])]).option("sample", "4K").trace()
}

/// `three_phases.c`, with `keep` renamed and an odd command line.
fn oddly_named(dir: &Scratch) -> Trace {
    let app = dir.compile_as("a\"p#p", "programs/three_phases.c", &["-g0"]);
    dir.run(&["objcopy", "--redefine-sym", &format!("keep={ODD_NAME}"), &app]).success();
    dir.record(&[&app, "two\nlines"]).trace()
}

/// Exports to a file in `dir`, and returns its path.
#[track_caller]
fn export(dir: &Scratch, trace: &Trace, format: &str, arguments: &[&str]) -> String {
    let path = dir.join(&format!("export.{format}"));
    trace.read("export", &[&["--format", format, "-o", &path], arguments].concat()).success();
    path
}

/// Checks a 95% interval, so widely that chance can't fail it.
fn assert_brackets(low: u64, estimate: u64, high: u64, exact: u64) {
    assert!(low < estimate && estimate < high, "{low} {estimate} {high}");
    assert!(estimate.abs_diff(exact) < 2 * (high - low), "{exact}: {low} {estimate} {high}");
}

/// The whole numbers in a text, which may have commas between their thousands.
fn numbers(text: &str) -> Vec<u64> {
    static NUMBER: LazyLock<regex::Regex> = LazyLock::new(|| r"\d+(,\d{3})*".parse().unwrap());
    NUMBER.find_iter(text).map(|it| it.as_str().replace(',', "").parse().unwrap()).collect()
}

#[test]
fn what_a_format_cannot_do_is_refused_in_one_line() {
    let dir = Scratch::new();
    let (trace, file) = (phases(&dir), dir.write("old", "kept"));
    for (arguments, cause) in [
        (&["--format", "xdk"][..], "name a folder"),
        (&["--format", "xdk", "-o", &file], "can't write to the folder"),
        (&["--format", "massif", "--metric", "allocations", "-o", &file], "live bytes only"),
        (&["--format", "pprof", "--by", "type", "-o", &file], "--by needs --format hp"),
    ] {
        let error = trace.read("export", arguments).exits(2).stderr;
        assert!(error.contains(cause) && error.lines().count() == 1, "{error}");
    }
    assert_eq!(std::fs::read_to_string(file).unwrap(), "kept");
}
