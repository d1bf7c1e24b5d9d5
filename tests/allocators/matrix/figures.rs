//! One program in C, C++ and Rust has the same counts, peak, leaks and holders under each allocator.

use std::sync::LazyLock;

use serde_json::Value;

use crate::attach::Attached;
use crate::support::{Build, Running, Scratch, Start, Trace, installed, list};

const MEGABYTE: u64 = 1 << 20;

const KEYS: [&str; 5] =
    ["allocations", "allocated_bytes", "live_count", "live_bytes", "peak_bytes"];

/// The figures of each site that runs after "ready", in the order of [`KEYS`].
const SITES: [(&str, [u64; 5]); 9] = [
    ("site_churn", [7000, 952_000, 0, 0, 0]),
    ("site_zeroed", [100, 32_000, 100, 32_000, 32_000]),
    ("site_grown", [100, 250_800, 50, 250_000, 250_000]),
    ("site_aligned", [20, 15_360, 0, 0, 0]),
    ("site_cache", [500, 500_000, 500, 500_000, 500_000]),
    ("site_handed", [300, 21_600, 0, 0, 0]),
    ("site_lost", [90, 8640, 60, 5040, 5040]),
    ("site_lost_large", [1, 3 * MEGABYTE, 1, 3 * MEGABYTE, 3 * MEGABYTE]),
    ("site_peak", [8, 16 * MEGABYTE, 0, 0, 16 * MEGABYTE]),
];

/// Those of the site that runs before.
const OLD: [u64; 5] = [200, 102_400, 200, 102_400, 102_400];

/// Whether a C name or the end of a Rust path is this name.
fn is_named(value: &Value, name: &str) -> bool {
    value.as_str().is_some_and(|it| it.rsplit("::").next() == Some(name))
}

/// Adds up figures over the sites or groups of leaks that a function names.
fn sums<const N: usize>(rows: &Value, function: &str, keys: [&str; N]) -> [u64; N] {
    let is_its = |row: &&Value| {
        list(&row["frames"]).last().is_some_and(|frame| is_named(&frame["function"], function))
    };
    keys.map(|key| list(rows).iter().filter(is_its).map(|row| row[key].as_u64().unwrap()).sum())
}

fn check_counts(trace: &Trace, old: [u64; 5], what: &str) {
    let report = trace.complete_report();
    for (site, expected) in SITES.into_iter().chain([("site_old", old)]) {
        let seen = sums(&report["sites"], site, KEYS);
        assert_eq!(seen, expected, "{site} {what}\n{}", trace.text(&[]));
    }
}

fn check_leaks(trace: &Trace, what: &str) {
    let leaks = trace.json("leaks", &[]);
    assert_eq!(leaks["conclusive"], true, "{what}: {leaks:#}");
    let keys = ["direct_count", "direct_bytes", "indirect_count", "indirect_bytes"];
    assert_eq!(
        sums(&leaks["groups"], "site_lost", keys),
        [30, 3600, 30, 1440],
        "{what}: {leaks:#}"
    );
    assert_eq!(leaks["leaked_count"], 61, "{what}: {leaks:#}");
    assert_eq!(leaks["leaked_bytes"], 3 * MEGABYTE + 5040, "{what}");
}

/// The count and the bytes of the blocks that a global variable holds.
fn held(holders: &Value, name: &str) -> [u64; 2] {
    let holder = list(&holders["holders"]).iter().find(|it| is_named(&it["name"], name));
    let holder = holder.unwrap_or_else(|| panic!("{name} holds nothing: {holders:#}"));
    ["retained_count", "retained_bytes"].map(|key| holder[key].as_u64().unwrap())
}

fn check_holders(trace: &Trace, what: &str) {
    let holders = trace.json("retainers", &[]);
    let seen = ["g_cache", "g_grown", "g_zeroed"].map(|name| held(&holders, name));
    assert_eq!(seen, [[500, 500_000], [50, 250_000], [100, 32_000]], "{what}");
    // A block from before an attach has the size that the allocator rounded it to.
    let [count, bytes] = held(&holders, "g_old");
    assert!(count == 200 && (200 * 512..=200 * 520).contains(&bytes), "{what}: {count} {bytes}");
}

fn check_started(dir: &Scratch, app: &str, start: Start) {
    let (trace, what) =
        (dir.record(&[app]).start(start).flag("graph").trace(), format!("{start:?}"));
    check_counts(&trace, OLD, &what);
    check_leaks(&trace, &what);
    check_holders(&trace, &what);
}

fn check_attached(dir: &Scratch, app: &str) {
    let mut program = Running::spawn(&mut dir.command(&[app]));
    program.line(1);
    let attached = Attached::to(dir, program.pid(), &["--graph"]);
    assert_eq!(program.ask(""), "done");
    let trace = attached.detach();
    program.finish().success();

    check_counts(&trace, [0; 5], "attached");
    check_leaks(&trace, "attached");
    check_holders(&trace, "attached");
}

/// A block of the mean size or more is always taken, and a free of one that was not is ignored.
fn check_sampled(dir: &Scratch, app: &str) {
    let report = dir.record(&[app]).option("sample", "700").trace().complete_report();
    let large = ["site_aligned", "site_cache", "site_lost_large", "site_peak"];
    for (site, expected) in SITES.into_iter().filter(|(site, _)| large.contains(site)) {
        assert_eq!(sums(&report["sites"], site, KEYS), expected, "{site} sampled");
    }
    let [allocations, _, live, ..] = sums(&report["sites"], "site_churn", KEYS);
    assert!((5000..9000).contains(&allocations) && live == 0, "{allocations} {live}");
}

fn in_c(build: Build) {
    let dir = Scratch::new();
    let Some(app) = dir.compile_with(build, "programs/known_figures.c", &[]) else { return };
    check_started(&dir, &app, Start::Run);
    check_attached(&dir, &app);
    check_sampled(&dir, &app);
}

fn in_cpp(build: Build) {
    static OBJECT: LazyLock<String> =
        LazyLock::new(|| installed().compile("programs/known_figures.cpp", &["-c"]));
    let dir = Scratch::new();
    let Some(app) = dir.compile_with(build, &dir.write("app.cpp", ""), &[&OBJECT]) else { return };
    check_started(&dir, &app, Start::Preload);
    check_started(&dir, &app, Start::Run);
    check_attached(&dir, &app);
}

fn in_rust(build: Build, flags: &[&str]) {
    let dir = Scratch::new();
    let Some(app) = dir.compile_with(build, "programs/known_figures.rs", flags) else { return };
    check_started(&dir, &app, Start::Run);
    check_attached(&dir, &app);
}

macro_rules! in_c_and_cpp {
    ($($name:ident: $build:ident,)*) => {$(
        mod $name {
            #[test]
            fn c() {
                super::in_c(super::Build::$build);
            }

            #[test]
            fn cpp() {
                super::in_cpp(super::Build::$build);
            }
        }
    )*};
}

in_c_and_cpp! {
    glibc: Glibc,
    jemalloc_shared: JemallocShared,
    jemalloc_static: JemallocStatic,
    mimalloc2_shared: Mimalloc2Shared,
    mimalloc2_static: Mimalloc2Static,
    mimalloc3_shared: Mimalloc3Shared,
    mimalloc3_static: Mimalloc3Static,
    tcmalloc_shared: TcmallocShared,
    tcmalloc_static: TcmallocStatic,
}

const LTO: [&str; 2] = ["-Clto=fat", "-Ccodegen-units=1"];

#[test]
fn rust_with_glibc() {
    in_rust(Build::Glibc, &[]);
}

#[test]
fn rust_with_jemalloc() {
    in_rust(Build::JemallocCrate, &[]);
}

#[test]
fn rust_with_jemalloc_and_lto() {
    in_rust(Build::JemallocCrate, &LTO);
}

#[test]
fn rust_with_mimalloc() {
    in_rust(Build::MimallocCrate, &[]);
}

#[test]
fn rust_with_mimalloc_and_lto() {
    in_rust(Build::MimallocCrate, &LTO);
}
