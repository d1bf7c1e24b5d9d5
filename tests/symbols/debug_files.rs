use super::*;
use crate::support::have;

#[test]
fn a_debug_file_is_found_by_build_id_unless_it_is_another_builds() {
    let dir = Scratch::new();
    let (_, other) = stripped(&dir, &["-O1"]);
    put(&other, &dir.join("other.debug"));
    let (app, debug) = stripped(&dir, &[]);
    let path = by_build_id(&dir.join("tree"), &build_id(&dir, &app));
    let record = || dir.record(&[&app]).env("HEAPTRACE_DEBUG_DIRS", "/nowhere:tree").trace();
    put(&dir.join("other.debug"), &path);
    assert_no_names(&record());
    dir.run(&["objcopy", "--compress-debug-sections=zstd", &debug, &path]).success();
    assert_lines(&record());
}

#[test]
fn a_debug_file_is_found_by_its_link_and_checked_by_its_sum() {
    for (flags, folder) in [(&[][..], "."), (&["-Wl,--build-id=none"], ".debug")] {
        let dir = Scratch::new();
        let (app, debug) = stripped(&dir, flags);
        dir.run(&["objcopy", "--add-gnu-debuglink", &debug, &app]).success();
        let path = dir.join(&format!("{folder}/three_phases.debug"));
        put(&debug, &path);
        assert_lines(&dir.record(&[&app]).trace());

        let other = dir.compile_as("other", "programs/three_phases.c", &[flags, &["-O1"]].concat());
        put(&other, &path);
        assert_no_names(&dir.record(&[&app]).trace());
    }
}

#[test]
fn mini_debug_info_names_functions() {
    if !have("xz") {
        return;
    }
    let dir = Scratch::new();
    let (app, debug) = stripped(&dir, &[]);
    dir.run(&["objcopy", "--strip-debug", &debug, "mini"]).success();
    dir.run(&["xz", "mini"]).success();
    dir.run(&["objcopy", "--add-section", ".gnu_debugdata=mini.xz", &app]).success();
    assert_places(&dir.record(&[&app]).trace(), &["keep", "spike", "main"]);
}

#[test]
fn what_dwz_moved_out_is_found_by_path_or_build_id() {
    if !have("dwz") {
        return;
    }
    let dir = Scratch::new();
    let app = with_dwz(&dir, "vault/common.debug", &[]);
    assert_places(&dir.record(&[&app]).trace(), &CPP_PLACES);

    let common = dir.join("vault/common.debug");
    put(&common, &by_build_id(&dir.join("tree"), &build_id(&dir, &common)));
    assert_places(&dir.record(&[&app]).env("HEAPTRACE_DEBUG_DIRS", "tree").trace(), &CPP_PLACES);
    // Without that file the symbol table still names the functions.
    assert_eq!(dir.record(&[&app]).trace().sums("allocations").of("shop::open"), 13);
}

#[test]
fn a_dwz_file_is_found_in_a_package_that_is_unpacked_elsewhere_or_else_is_named() {
    if !have("dwz") {
        return;
    }
    let dir = Scratch::new();
    let app = with_dwz(&dir, "/usr/lib/debug/.dwz/shop.debug", &[]);
    put(&dir.join("vault/common.debug"), &dir.join("tree/.dwz/shop.debug"));
    let trace = dir.record(&[&app]).env("HEAPTRACE_DEBUG_DIRS", "tree").trace();
    assert_places(&trace, &CPP_PLACES);
    assert_eq!(trace.report(&[])["warnings"].to_string(), "[]");
    let report = dir.record(&[&app]).trace().report(&[]).to_string();
    assert!(report.contains("/.dwz/shop.debug is missing") && !report.contains("unnamed"));
}

#[test]
fn a_supplement_of_dwarf_5_is_found_by_path_or_checksum() {
    if !have("dwz") {
        return;
    }
    let dir = Scratch::new();
    let app = with_dwz(&dir, "vault/common.debug", &["-5"]);
    assert_places(&dir.record(&[&app]).trace(), &CPP_PLACES);

    put(&dir.join("vault/common.debug"), &dir.join("elsewhere/shared"));
    put(&strip(&dir, &app), &dir.join("elsewhere/app"));
    let trace = dir.record(&[&app]).trace();
    trace.read("symbolize", &[&dir.join("elsewhere")]).success();
    assert_places(&trace, &CPP_PLACES);
}

#[test]
fn split_dwarf_is_read_loose_or_packaged() {
    if !have("llvm-dwp-14") {
        return;
    }
    for (version, packer) in [("-gdwarf-4", "dwp"), ("-gdwarf-5", "llvm-dwp-14")] {
        let dir = Scratch::new();
        dir.compile_as("part.o", "programs/three_phases.c", &["-c", "-gsplit-dwarf", version]);
        dir.run(&["gcc", "part.o", "-o", "three_phases"]).success();
        let record = || dir.record(&["./three_phases"]).trace();
        assert_lines(&record());

        dir.run(&[packer, "part.dwo", "-o", "three_phases.dwp"]).success();
        fs::remove_file(dir.join("part.dwo")).unwrap();
        let is_missed = |trace: &Trace| trace.report(&[])["warnings"].to_string().contains(".dwp");
        let trace = record();
        assert_lines(&trace);
        assert!(!is_missed(&trace));

        fs::remove_file(dir.join("three_phases.dwp")).unwrap();
        let trace = record();
        assert_places(&trace, &["spike three_phases.c:18"]);
        assert!(is_missed(&trace));
    }
}

#[test]
fn rusts_packed_split_debug_information_is_read() {
    let dir = Scratch::new();
    let app = dir.compile("programs/names.rs", &["-Csplit-debuginfo=packed"]);
    assert_places(
        &dir.record(&[&app]).trace(),
        &["names::shop::wrap names.rs:25", "names::main names.rs:32"],
    );
}

#[test]
fn a_damaged_debug_file_costs_names_only() {
    let dir = Scratch::new();
    let (app, debug) = stripped(&dir, &[]);
    let (whole, path) = (fs::read(&debug).unwrap(), by_build_id(dir.path(), &build_id(&dir, &app)));
    put(&debug, &path);
    for step in [29, 61, 127, 251] {
        let mut bytes = whole.clone();
        // The headers and the build id stay, so that the file is taken.
        bytes[1024..whole.len() - 2400].iter_mut().step_by(step).for_each(|byte| *byte ^= 0xa5);
        fs::write(&path, bytes).unwrap();
        let trace = dir.record(&[&app]).env("HEAPTRACE_DEBUG_DIRS", dir.path()).trace();
        let report = trace.complete_report();
        assert_eq!(report["totals"]["allocations"], 10_150);
        assert!(!report["warnings"].to_string().contains("looking up names failed"), "{report}");
    }
}
