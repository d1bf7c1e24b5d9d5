//! Exact numbers for a program whose answers are known.

use crate::support::{Scratch, Start, Trace};

/// Each function's site in `known_answers.cpp`, and the size of its blocks.
const HOOKS: [(&str, u64); 12] = [
    ("by_malloc", 101),
    ("by_calloc", 102),
    ("by_realloc", 103),
    ("by_reallocarray", 104),
    ("by_posix_memalign", 105),
    ("by_aligned_alloc", 128),
    ("by_memalign", 107),
    ("by_valloc", 108),
    ("by_new", 110),
    ("by_new_array", 111),
    ("by_new_nothrow", 112),
    ("by_new_aligned", 113),
];

pub fn check_every_hook(trace: &Trace) {
    trace.complete_report();
    let sums =
        ["allocations", "allocated-bytes", "live-count", "live-bytes"].map(|it| trace.sums(it));
    for (site, size) in HOOKS {
        assert_eq!(sums.each_ref().map(|it| it.of(site)), [3, 3 * size, 1, size], "{site}");
    }
}

#[test]
fn hooks_peak_and_threads() {
    let dir = Scratch::new();
    let app = dir.compile("programs/known_answers.cpp", &[]);
    for start in Start::BOTH {
        let trace = dir.record(&[&app]).start(start).trace();
        check_every_hook(&trace);

        let at_peak = trace.sums_with("live-bytes", &["--at", "peak"]);
        let sites = ["site_before_peak", "site_under_peak", "site_on_peak", "site_after_peak"];
        assert_eq!(sites.map(|site| at_peak.of(site)), [0, 1_000_000, 2_500_000, 0]);
        assert_eq!(at_peak.of("main"), 3_500_000 + HOOKS.iter().map(|it| it.1).sum::<u64>());
        assert_eq!(trace.report(&[])["totals"]["peak_bytes"], at_peak.total());

        let threads =
            [("first name", 5), ("second name", 7), ("given name", 11), ("known_answers", 1)];
        for (name, count) in threads {
            let sums = trace.sums_with("allocations", &["--thread", name]);
            assert_eq!(sums.of("site_threaded"), count, "{name}");
        }
    }
}

#[test]
fn a_program_that_never_allocates_has_a_whole_and_empty_trace() {
    let dir = Scratch::new();
    let app = dir.compile_text("idle.c", "int main(void) {}", &[]);
    for start in Start::BOTH {
        let report = dir.record(&[&app]).start(start).trace().complete_report();
        assert_eq!(report["totals"]["allocations"], 0);
        assert_eq!(report["processes"].as_array().unwrap().len(), 1);
    }
}

/// A busy thread repeats its stamps, which must not date its next block before a child's.
#[test]
fn a_busy_parent_stays_in_order_with_its_child() {
    let source = "
        #include <stdlib.h>
        #include <sys/wait.h>
        #include <unistd.h>
        static void use(size_t size) { void *volatile block = malloc(size); free(block); }
        int main(void) {
            for (int i = 0; i < 500003; i++) use(16);
            void *volatile held = NULL;
            if (fork() == 0) return use(8000000), 0;
            wait(NULL);
            held = malloc(7000000);
            return !held;
        }";
    let dir = Scratch::new();
    let app = dir.compile_text("app.c", source, &[]);
    let totals = &dir.record(&[&app]).trace().complete_report()["totals"];
    assert_eq!(totals["allocations"], 500_005);
    assert_eq!(totals["peak_bytes"], 8_000_000);
}
