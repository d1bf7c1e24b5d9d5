//! Names, inlined frames and lines, from wherever they are kept.

mod debug_files;
mod debuginfod;
mod generated;
mod identity;
mod languages;
mod linkers;
mod many_modules;
mod panics;
mod symbolize;

use std::collections::BTreeSet;
use std::fs;
use std::path::Path;

use crate::support::{Scratch, Trace};

/// Each function in a trace, as `name file:line` or just `name`.
fn places(trace: &Trace) -> BTreeSet<String> {
    let folder = Scratch::new();
    trace.read("export", &["--format", "xdk", "-o", folder.path()]).success();
    let rows = csv::ReaderBuilder::new().has_headers(false).from_path(folder.join("symbols.csv"));
    let places = rows.unwrap().into_records().map(Result::unwrap).map(|row| match &row[3] {
        "" => row[2].to_owned(),
        file => format!("{} {}:{}", &row[2], file.rsplit('/').next().unwrap(), &row[4]),
    });
    places.collect()
}

#[track_caller]
fn assert_places(trace: &Trace, expected: &[&str]) {
    let places = places(trace);
    assert!(expected.iter().all(|&it| places.contains(it)), "{expected:#?} in {places:#?}");
}

/// That a trace of `three_phases.c` has all that debug information can give.
#[track_caller]
fn assert_lines(trace: &Trace) {
    assert_places(
        trace,
        &["make three_phases.c:10", "keep three_phases.c:14", "main three_phases.c:28"],
    );
    let sums = trace.sums("live-count");
    let [(stack, 100)] = Vec::from_iter(sums.through("make"))[..] else { panic!("{sums:#?}") };
    assert_eq!(stack[stack.len() - 3..], ["main", "keep", "make"]);
}

#[track_caller]
fn assert_no_names(trace: &Trace) {
    let places = places(trace);
    assert!(places.iter().any(|it| it.starts_with("three_phases+0x")), "{places:#?}");
    assert!(!places.iter().any(|it| it.starts_with("keep")), "{places:#?}");
}

/// Compiles `three_phases.c` and strips it. Returns the program and its debug file.
fn stripped(dir: &Scratch, flags: &[&str]) -> (String, String) {
    let app = dir.compile("programs/three_phases.c", flags);
    (app.clone(), strip(dir, &app))
}

/// Returns the debug file, which lies where nothing looks for it.
fn strip(dir: &Scratch, program: &str) -> String {
    fs::create_dir_all(dir.join("vault")).unwrap();
    let debug = dir.join(&format!("vault/{}.debug", program.rsplit('/').next().unwrap()));
    dir.run(&["objcopy", "--only-keep-debug", program, &debug]).success();
    dir.run(&["strip", program]).success();
    debug
}

fn build_id(dir: &Scratch, file: &str) -> String {
    let notes = dir.run(&["readelf", "--notes", file]).success().stdout;
    notes.split_once("Build ID: ").unwrap().1.lines().next().unwrap().to_owned()
}

/// Moves a file, making its new folder.
fn put(file: &str, path: &str) {
    fs::create_dir_all(Path::new(path).parent().unwrap()).unwrap();
    fs::rename(file, path).unwrap();
}

/// Where a tree of debug files has this build's.
fn by_build_id(tree: &str, id: &str) -> String {
    format!("{tree}/.build-id/{}/{}.debug", &id[..2], &id[2..])
}

const CPP_PLACES: [&str; 6] = [
    "shop::Shelf<long, 2>::fill names.cpp:10",
    "shop::Till::Till names.cpp:16",
    "shop::Till::operator+= names.cpp:19",
    "shop::(anonymous namespace)::hidden names.cpp:28",
    "shop::open names.cpp:35",
    "main names.cpp:42",
];

/// Compiles `names.cpp` twice, and has dwz move what they share to `vault/common.debug`.
fn with_dwz(dir: &Scratch, recorded_path: &str, flags: &[&str]) -> String {
    let app = dir.compile("programs/names.cpp", &[]);
    fs::copy(&app, dir.join("twin")).unwrap();
    fs::create_dir_all(dir.join("vault")).unwrap();
    let files = ["-m", "vault/common.debug", "-M", recorded_path, &app, "twin"];
    dir.run(&[&["dwz"], flags, &files].concat()).success();
    app
}
