use super::*;
use crate::support::have;

/// What `ms_print` makes of an export.
struct Printed {
    text: String,
    /// The useful heap of each snapshot.
    heap: Vec<u64>,
    peak: usize,
}

fn print(dir: &Scratch, trace: &Trace, arguments: &[&str]) -> Printed {
    let printed = dir.run(&["ms_print", &export(dir, trace, "massif", arguments)]).success();
    assert_eq!(printed.stderr, "");
    let text = printed.stdout;
    let is_row = |line: &&str| line.chars().all(|it| it.is_ascii_digit() || " ,".contains(it));
    let rows: Vec<_> =
        text.lines().filter(is_row).map(numbers).filter(|row| row.len() == 6).collect();
    assert!(rows.is_sorted_by_key(|row| row[1]), "{text}");
    let peak = *numbers(text.split_once(" (peak)").expect(&text).0).last().unwrap() as usize;
    Printed { heap: rows.iter().map(|row| row[3]).collect(), peak, text }
}

#[test]
fn ms_print_shows_the_exact_peak_and_its_tree() {
    if !have("ms_print") {
        return;
    }
    let dir = Scratch::new();
    let trace = phases(&dir);
    let Printed { text, heap, peak } = print(&dir, &trace, &[]);
    assert_eq!((heap[0], heap[peak], heap[heap.len() - 1]), (0, PEAK_BYTES, LIVE_BYTES), "{text}");
    assert_eq!(heap.iter().max(), Some(&PEAK_BYTES));
    let tree = r"->98.04% \(5,000,000B\) 0x[0-9A-F]+: spike \(three_phases.c:18\)\n.*: main \(three_phases.c:30\)";
    assert!(regex::Regex::new(tree).unwrap().is_match(&text), "{text}");

    assert_eq!(print(&dir, &trace, &["--at", "peak"]).heap.last(), Some(&PEAK_BYTES));
    let only_keep = print(&dir, &trace, &["--match", "keep"]);
    assert_eq!(only_keep.heap[only_keep.peak], LIVE_BYTES);
}

#[test]
fn ms_print_takes_odd_names_estimates_and_an_empty_heap() {
    if !have("ms_print") {
        return;
    }
    let dir = Scratch::new();
    let text = print(&dir, &oddly_named(&dir), &[]).text;
    assert!(text.contains(&ODD_NAME.replace('#', ":")) && text.contains("a\"p:p two"), "{text}");

    let text = print(&dir, &sampled(&dir), &[]).text;
    assert!(text.contains("estimates"), "{text}");
    assert!(
        text.contains("spike (three_phases.c:18): peak_bytes 5000000 (95%: 5000000 to"),
        "{text}"
    );

    assert_eq!(print(&dir, &dir.record(&["true"]).trace(), &[]).heap.iter().sum::<u64>(), 0);
}
