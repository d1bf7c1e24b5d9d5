//! Programs that are linked with musl.

mod attach;
mod frames;
mod graphs;
mod programs;

use std::collections::BTreeSet;

use crate::support::{Scratch, Start, Trace, have, library, run, source_path};

const LOADER: &str = "/lib/ld-musl-x86_64.so.1";

/// Like [`Scratch::compile_as`].
#[track_caller]
fn compile_as(dir: &Scratch, output: &str, source: &str, flags: &[&str]) -> String {
    // musl comes without the kernel's headers.
    let compiler = "musl-gcc -O2 -g -pthread -idirafter /usr/include \
        -idirafter /usr/include/x86_64-linux-gnu";
    let (words, output) = (Vec::from_iter(compiler.split(' ')), dir.join(output));
    run(dir.command(&words).args([&source_path(source), "-o", &output]).args(flags)).success();
    output
}

/// A folder with the program `app`. Skips, and returns `None`, without a compiler.
#[track_caller]
pub fn built(source: &str, flags: &[&str]) -> Option<Scratch> {
    let dir = have("musl-gcc").then(Scratch::new)?;
    compile_as(&dir, "app", source, flags);
    Some(dir)
}

#[test]
fn the_library_needs_nothing_that_musl_lacks() {
    if !have(LOADER) {
        return;
    }
    let dir = Scratch::new();
    let symbols = |file: &str, only: &str| -> BTreeSet<_> {
        let table =
            dir.run(&["nm", "--dynamic", "--without-symbol-versions", only, file]).success();
        let strong =
            table.stdout.lines().filter(|line| line.contains(" U ") || line.starts_with('0'));
        strong.map(|line| line.rsplit(' ').next().unwrap().to_owned()).collect()
    };
    let (needed, offered) = (symbols(library(), "-u"), symbols(LOADER, "--defined-only"));
    assert!(needed.contains("memcpy"), "{needed:?}");
    assert_eq!(Vec::from_iter(needed.difference(&offered)), [""; 0]);
    let section = dir.run(&["readelf", "--dynamic", library()]).success().stdout;
    assert!(section.lines().filter(|it| it.contains("NEEDED")).all(|it| it.contains("libc.so.6")));
}

/// Each function's site in `musl_answers.c`, and the size of its blocks.
const HOOKS: [(&str, u64); 9] = [
    ("by_malloc", 101),
    ("by_calloc", 102),
    ("by_realloc", 103),
    ("by_reallocarray", 104),
    ("by_posix_memalign", 105),
    ("by_aligned_alloc", 128),
    ("by_memalign", 107),
    ("by_valloc", 108),
    ("by_strdup", 5),
];

fn check_answers(trace: &Trace) {
    let report = trace.complete_report();
    let sums =
        ["allocations", "allocated-bytes", "live-count", "live-bytes"].map(|it| trace.sums(it));
    for (site, size) in HOOKS {
        assert_eq!(sums.each_ref().map(|it| it.of(site)), [3, 3 * size, 1, size], "{site}");
    }
    for (site, caller) in [
        ("by_strdup", "main"),
        ("in_comparison", "sort"),
        ("in_handler", "signal_self"),
        ("print", "main"),
        ("in_thread_body", "thread_body"),
        ("in_key_destructor", "pthread_exit"),
        ("in_exit_handler", "leave"),
    ] {
        let stacks = Vec::from_iter(sums[0].through(site).map(|it| it.0));
        let is_whole = |stack: &&[String]| stack.iter().any(|it| it == caller);
        assert!(!stacks.is_empty() && stacks.iter().all(is_whole), "{site}: {stacks:?}");
    }
    assert!(!sums[0].functions().iter().any(|it| it.starts_with('[')), "{:?}", sums[0]);
    assert_eq!(report["warnings"].to_string(), "[]");
    for site in report["sites"].as_array().unwrap() {
        assert!(
            site["frames"][0]["file"].as_str().unwrap().ends_with("musl_answers.c"),
            "{site:#}"
        );
    }
}

#[test]
fn counts_are_exact_and_stacks_are_whole() {
    // `musl-gcc` leaves out the index of the unwind tables, which Alpine's compiler adds.
    for flags in [&[][..], &["-Wl,--eh-frame-hdr"], &["-no-pie", "-fno-pie", "-O0"]] {
        let Some(dir) = built("programs/musl_answers.c", flags) else { return };
        for start in Start::BOTH {
            check_answers(&dir.record(&["./app"]).start(start).trace());
        }
        check_answers(&dir.record(&[LOADER, "./app"]).trace());
    }
}

/// musl builds these on `malloc` and `aligned_alloc`, and calls those by way of the hooks.
#[test]
fn sampling_counts_each_block_once() {
    let Some(dir) = built("programs/musl_answers.c", &[]) else { return };
    let trace = dir.record(&["./app", "many"]).option("sample", "2K").trace();
    let (made, live) = (trace.sums("allocations"), trace.sums("live-count"));
    for (site, _) in HOOKS.into_iter().filter(|it| it.1 > 100) {
        // About 2,500 samples, so six standard deviations are 12%.
        assert!(made.of(site).abs_diff(50_000) < 6000, "{site}: {}", made.of(site));
        assert_eq!(live.of(site), 0, "{site}");
    }
}

#[test]
fn a_large_zeroed_block_is_not_touched() {
    let Some(dir) = built("programs/musl_answers.c", &[]) else { return };
    assert_eq!(dir.record(&["./app", "sparse"]).trace().sums("live-bytes").of("sparse"), 1 << 30);
}

#[test]
fn programs_of_both_c_libraries_start_each_other() {
    let Some(dir) = built("programs/musl_answers.c", &[]) else { return };
    dir.compile_as("other", "programs/musl_answers.c", &[]);
    let command = ["./other", "exec", "./app", "exec", "./other", "exec", "/bin/sh", "-c", "./app"];
    for start in Start::BOTH {
        let trace = dir.record(&command).start(start).trace();
        trace.complete_report();
        let made = trace.sums("allocations");
        assert_eq!([made.of("before_exec"), made.of("by_malloc")], [3, 3]);
    }
}
