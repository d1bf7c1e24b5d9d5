use std::os::unix::fs::{MetadataExt, PermissionsExt};

use super::*;

#[test]
fn names_are_added_later_from_a_file_or_a_folder() {
    let dir = Scratch::new();
    let (app, debug) = stripped(&dir, &[]);
    let trace = dir.record(&[&app]).trace();
    let (id, totals) = (build_id(&dir, &app), trace.complete_report()["totals"].clone());
    put(&app, &dir.join("vault/a/stripped-copy"));
    let original = fs::read(&trace.path).unwrap();

    let told = trace.read("symbolize", &[]).success().stderr;
    assert!(told.contains(&id) && told.contains("unchanged"), "{told}");
    trace.read("symbolize", &[&debug, "-o", &dir.join("named.htr")]).success();
    assert_lines(&Trace::at(&dir.join("named.htr")));
    assert_eq!(fs::read(&trace.path).unwrap(), original);

    put(&debug, &dir.join("vault/b/c/any-name"));
    fs::set_permissions(&trace.path, fs::Permissions::from_mode(0o640)).unwrap();
    let held = fs::File::open(&trace.path).unwrap();
    trace.read("symbolize", &[&dir.join("vault")]).success();
    assert_lines(&trace);
    assert_eq!(trace.complete_report()["totals"], totals);
    assert_eq!(trace.report(&[])["warnings"], serde_json::json!([]));
    assert_eq!(fs::metadata(&trace.path).unwrap().mode() & 0o777, 0o640);
    // Whoever was reading the old file still has it, whole.
    assert_eq!(held.metadata().unwrap().len(), original.len() as u64);

    assert!(trace.read("symbolize", &[]).success().stderr.contains("unchanged"));
    assert_lines(&trace);
}

#[test]
fn a_trace_in_use_or_damaged_and_a_wrong_path_are_refused() {
    let dir = Scratch::new();
    let app = dir.compile("scenarios/line_service.c", &[]);
    let (service, trace) = dir.record(&[&app]).spawn();
    service.line(1);
    let refuse = |arguments: &[&str], cause: &str| {
        let error = trace.read("symbolize", arguments).exits(2).stderr;
        assert!(error.contains(cause) && error.lines().count() == 1, "{error}");
    };
    refuse(&[], "still being recorded");
    service.finish().success();
    refuse(&[&dir.join("missing")], "No such file");
    refuse(&[&dir.write("notes.txt", "text")], "not a 64-bit ELF file");

    let mut bytes = fs::read(&trace.path).unwrap();
    *bytes.last_mut().unwrap() ^= 1;
    fs::write(&trace.path, &bytes).unwrap();
    refuse(&[&app], "damaged");
    assert_eq!(fs::read(&trace.path).unwrap(), bytes);
}

#[test]
fn a_trace_is_changed_by_one_command_at_a_time_and_no_draft_stays() {
    let dir = Scratch::new();
    let (app, debug) = stripped(&dir, &[]);
    let trace = dir.record(&[&app]).trace();
    let original = fs::read(&trace.path).unwrap();

    // Another `symbolize` holds this lock from when it has read the trace.
    let other = fs::File::open(&trace.path).unwrap();
    other.lock_shared().unwrap();
    let error = trace.read("symbolize", &[&debug]).exits(2).stderr;
    assert!(error.contains("another command"), "{error}");
    assert_eq!(fs::read(&trace.path).unwrap(), original);
    other.unlock().unwrap();

    let name = trace.path.rsplit('/').next().unwrap();
    let draft = dir.write(&format!(".{name}.new"), "left by a command that was killed");
    trace.read("symbolize", &[&debug]).success();
    assert_lines(&trace);
    assert!(!fs::exists(draft).unwrap());
}

#[test]
fn split_dwarf_is_found_beside_the_program_that_is_offered() {
    let dir = Scratch::new();
    let options = ["-c", "-gsplit-dwarf", "-gdwarf-4"];
    dir.compile_as("part.o", "programs/three_phases.c", &options);
    dir.run(&["gcc", "part.o", "-o", "whole"]).success();
    dir.run(&["strip", "whole", "-o", "three_phases"]).success();
    dir.run(&["dwp", "part.dwo", "-o", "whole.dwp"]).success();
    for (folder, split) in [("packaged", "whole.dwp"), ("loose", "part.dwo")] {
        put(&dir.join(split), &dir.join(&format!("{folder}/{split}")));
        dir.run(&["cp", "whole", folder]).success();
    }
    for folder in ["packaged", "loose"] {
        let trace = dir.record(&["./three_phases"]).trace();
        trace.read("symbolize", &[&dir.join(folder)]).success();
        assert_lines(&trace);
    }
}
