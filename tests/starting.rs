//! Starting a recording: options, variables, finding the collector, and bad input.

use std::fs;

use crate::support::{
    Finished, Puppet, Running, Scratch, Start, Trace, binary, library, puppet, run,
};

/// Asserts that standard error is one line of ours, which holds `words`.
#[track_caller]
fn assert_says(finished: &Finished, words: &str) {
    let stderr = &finished.stderr;
    let is_one_line = stderr.starts_with("heaptrace: ") && stderr.lines().count() == 1;
    assert!(is_one_line && stderr.contains(words), "{words:?} in {finished:#?}");
}

fn preloaded(dir: &Scratch, variables: &[(&str, &str)], words: &[&str]) -> Finished {
    run(dir.command(words).env("LD_PRELOAD", library()).envs(variables.iter().copied()))
}

#[test]
fn run_passes_input_output_and_status_through() {
    let dir = Scratch::new();
    let script = format!("echo in | {} run sh -c 'echo $$; cat; exit 9'", binary());
    let finished = dir.run(&["sh", "-c", &script]).exits(9);
    let pid = finished.stdout.strip_suffix("\nin\n").unwrap();
    let name = format!("heaptrace.sh.{pid}.htr");
    assert!(finished.stderr.contains(&name), "{}", finished.stderr);
    Trace::at(&dir.join(&name)).complete_report();
    assert_eq!(dir.heaptrace(&["run", "-q", "ls", "-d", "."]).success().stderr, "");
}

#[test]
fn a_run_that_fails_to_start_says_why_and_keeps_the_old_trace() {
    let dir = Scratch::new();
    let precious = fs::read(dir.record(&["true"]).output("old.htr").trace().path).unwrap();
    dir.write("not-executable", "");
    dir.run(&["install", &dir.write("script", "#!/no/such/shell\n"), "orphan"]).success();
    let failures: [(&[&str], i32, &str); 14] = [
        (&[], 125, "COMMAND"),
        (&["no-such-command"], 127, "command not found"),
        (&["./missing"], 127, "No such file"),
        (&["./orphan"], 127, "interpreter"),
        (&["./not-executable"], 126, "Permission denied"),
        (&["/"], 126, "Permission denied"),
        (&["--no-such-option", "true"], 125, "--no-such-option"),
        (&["--max-depth=0", "true"], 125, "--max-depth"),
        (&["--max-depth=deep", "true"], 125, "--max-depth"),
        (&["--interval=0", "true"], 125, "--interval"),
        (&["--duration=soon", "true"], 125, "--duration"),
        (&["--sample=lots", "true"], 125, "--sample"),
        (&["--stream=missing/stream", "true"], 125, "missing/stream"),
        (&["--stream=old.htr", "true"], 125, "both"),
    ];
    for (words, status, cause) in failures {
        for output in ["old.htr", "new.htr"].into_iter().take(if cause == "both" { 1 } else { 2 }) {
            assert_says(
                &dir.heaptrace(&[&["run", "-o", output], words].concat()).exits(status),
                cause,
            );
        }
        assert_eq!(fs::read(dir.join("old.htr")).unwrap(), precious);
        assert!(!fs::exists(dir.join("new.htr")).unwrap(), "{words:?}");
    }
}

#[test]
fn an_unwritable_output_stops_run_but_not_a_preloaded_program() {
    let dir = Scratch::new();
    dir.run(&["mkfifo", "fifo"]).success();
    for output in ["missing/trace.htr", ".", "/proc/trace.htr", "fifo"] {
        let refused = dir.heaptrace(&["run", "-o", output, "echo", "ran"]).exits(125);
        assert_says(&refused, output);
        assert_eq!(refused.stdout, "");
        let untraced = preloaded(&dir, &[("HEAPTRACE_OUTPUT", output)], &["echo", "ran"]).success();
        assert_says(&untraced, output);
        assert_eq!(untraced.stdout, "ran\n");
    }
}

#[test]
fn a_bad_variable_is_named_once_and_the_program_runs_untraced() {
    let dir = Scratch::new();
    let precious = fs::read(dir.record(&["true"]).output("old.htr").trace().path).unwrap();
    for variable in [
        ("HEAPTRACE_MAX_DEPTH", "deep"),
        ("HEAPTRACE_INTERVAL", "-1s"),
        ("HEAPTRACE_DURATION", "soon"),
        ("HEAPTRACE_SAMPLE", "lots"),
        ("HEAPTRACE_NO_CHILDREN", "perhaps"),
        ("HEAPTRACE_COLLECTOR", "/no/such/file"),
    ] {
        let variables = [variable, ("HEAPTRACE_OUTPUT", "old.htr")];
        let finished = preloaded(&dir, &variables, &["sh", "-c", "ls; ls; exit 3"]).exits(3);
        assert_says(&finished, variable.0);
        assert_says(&finished, "runs untraced");
        assert_eq!(fs::read(dir.join("old.htr")).unwrap(), precious);
    }
}

#[test]
fn a_file_that_is_no_trace_or_too_new_is_refused() {
    let dir = Scratch::new();
    let mut newer = fs::read(dir.record(&["true"]).trace().path).unwrap();
    // The version follows eight bytes of magic.
    newer[8] += 1;
    dir.write("newer.htr", newer);
    dir.write("text.htr", "These are notes, and not a trace.\n");
    for (file, cause) in [("newer.htr", "newer"), ("text.htr", "not a"), ("missing.htr", "No such")]
    {
        let refused = dir.heaptrace(&["report", file]).exits(2);
        assert_says(&refused, file);
        assert!(refused.stderr.replace(file, "").contains(cause), "{}", refused.stderr);
    }
}

#[test]
fn the_library_finds_its_collector() {
    let dir = Scratch::new();
    for place in ["beside/heaptrace", "prefix/bin/heaptrace", "elsewhere/heaptrace"] {
        dir.run(&["mkdir", "-p", place.trim_end_matches("heaptrace")]).success();
        dir.run(&["ln", "-s", &binary(), place]).success();
    }
    let try_from = |folder: &str, variable: (&str, &str)| {
        dir.run(&["install", "-D", "-t", folder, library()]).success();
        let preload = format!("{folder}/libheaptrace.so");
        let variables = [("LD_PRELOAD", &*preload), ("PATH", "/nowhere"), variable];
        preloaded(&dir, &variables, &["/bin/ls"]).success()
    };
    for (folder, variable) in [
        ("beside", ("PATH", "")),
        ("prefix/lib", ("PATH", "")),
        ("alone", ("PATH", "/nowhere:elsewhere")),
        ("alone", ("HEAPTRACE_COLLECTOR", "elsewhere/heaptrace")),
    ] {
        let finished = try_from(folder, variable);
        let name = format!("heaptrace.ls.{}.htr", finished.pid);
        assert_says(&finished, &name);
        assert_ne!(Trace::at(&dir.join(&name)).complete_report()["totals"]["allocations"], 0);
    }
    assert_says(&try_from("alone", ("PATH", "/nowhere")), "HEAPTRACE_COLLECTOR");
    assert_says(&try_from("alone", ("HEAPTRACE_COLLECTOR", "/bin/true")), "did not start");
}

#[test]
fn the_collector_does_not_hold_the_programs_pipes_open() {
    let dir = Scratch::new();
    // The daemon keeps the collector alive, until the test closes its input.
    let daemon = "cat <&3 >/dev/null 2>&1 &";
    let script =
        format!("exec 3<&0; LD_PRELOAD={} sh -c '{daemon}' 2>&1 | cat; echo done", library());
    let shell =
        Running::spawn(dir.command(&["sh", "-c", &script]).env("HEAPTRACE_OUTPUT", "trace.htr"));
    assert_eq!(shell.line(2), "done");
    shell.finish().success();
    Trace::at(&dir.join("trace.htr")).wait_until_closed();
}

#[test]
fn a_descriptor_that_the_command_closes_is_closed() {
    let dir = Scratch::new();
    let command = "sh -c 'exec >&- 3>&-; read line'";
    let script = format!("{} run -q {command} 3>&1 | (cat; echo closed)", binary());
    let shell = Running::spawn(&mut dir.command(&["sh", "-c", &script]));
    assert_eq!(shell.line(1), "closed");
    shell.finish().success();
}

#[test]
fn outputs_may_be_named_by_descriptor() {
    let dir = Scratch::new();
    let script =
        format!("{} run -q -o /dev/fd/3 --stream /dev/stdout ls 3>trace.htr | cat", binary());
    assert!(dir.run(&["sh", "-c", &script]).success().stdout.contains("{\""));
    Trace::at(&dir.join("trace.htr")).complete_report();
}

#[test]
fn a_trace_that_is_being_written_is_not_replaced() {
    let dir = Scratch::new();
    let mut first = Puppet::start(dir.record(&[puppet()]).start(Start::Preload));
    first.ask("keep 5");
    let second = preloaded(&dir, &[("HEAPTRACE_OUTPUT", "trace.htr")], &["ls"]).success();
    Trace::at(&dir.join(&format!("trace.htr.{}", second.pid))).complete_report();
    assert_eq!(first.finish().sums("live-count").of("site_kept"), 5);
}

#[test]
fn duration_ends_the_recording_and_not_the_program() {
    let dir = Scratch::new();
    for start in Start::BOTH {
        let mut puppet =
            Puppet::start(dir.record(&[puppet()]).start(start).option("duration", "50 ms"));
        puppet.trace.wait_until_closed();
        _ = ["keep 200000", "fork 5", "shell"].map(|order| puppet.ask(order));
        let trace = puppet.finish();
        assert!(trace.text(&[]).contains("ran on"), "{}", trace.text(&[]));
        let sums = trace.sums("allocations");
        assert_eq!(sums.of("site_kept") + sums.of("site_child"), 0);
    }
}

#[test]
fn no_children_follows_exec_but_no_other_process() {
    let dir = Scratch::new();
    for start in Start::BOTH {
        let mut puppet =
            Puppet::start(dir.record(&["env", puppet()]).start(start).flag("no-children"));
        _ = ["keep 5", "fork 5", "shell", "keep 5"].map(|order| puppet.ask(order));
        let (pid, trace) = (puppet.pid, puppet.finish());
        let report = trace.complete_report();
        assert!(
            report["processes"].as_array().unwrap().iter().all(|it| it["pid"] == pid),
            "{report}"
        );
        let sums = trace.sums("allocations");
        assert_eq!((sums.of("site_kept"), sums.of("site_child")), (10, 0));
    }
    assert_eq!(fs::read_dir(dir.path()).unwrap().count(), 1);
}

#[test]
fn max_depth_keeps_the_innermost_frames_and_marks_the_cut() {
    let dir = Scratch::new();
    for start in Start::BOTH {
        let mut puppet =
            Puppet::start(dir.record(&[puppet()]).start(start).option("max-depth", "1"));
        puppet.ask("keep 5");
        let sums = puppet.finish().sums("allocations");
        let stacks: Vec<_> =
            sums.through("site_kept").map(|(frames, count)| (frames.join(";"), count)).collect();
        assert_eq!(stacks, [("[cut: max depth];site_kept".to_owned(), 5)]);
    }
}
