//! What happens to a file that is already where an output should go.

use std::fs;

use crate::support::{Puppet, Running, Scratch, Start, Trace, binary, puppet};

const NOTES: &str = "my notes, part 1\n";

/// The names that start with `trace.`, in order.
fn traces(dir: &Scratch) -> Vec<String> {
    let names = fs::read_dir(dir.path()).unwrap().map(|it| it.unwrap().file_name());
    let mut names = Vec::from_iter(names.map(|name| name.into_string().unwrap()));
    names.retain(|name| name.starts_with("trace."));
    names.sort();
    names
}

/// The last word of the command that a trace recorded.
fn label(dir: &Scratch, name: &str) -> String {
    let report = Trace::at(&dir.join(name)).report(&[]);
    let words = report["processes"][0]["command"].as_array().unwrap();
    words.last().unwrap().as_str().unwrap().to_owned()
}

#[test]
fn a_recording_refuses_a_file_that_is_something_else() {
    let dir = Scratch::new();
    let notes = dir.write("notes.txt", NOTES);
    let program = Running::spawn(&mut dir.command(&[puppet()]));
    let pid = program.line(1);
    for (option, cause) in [("output", "is not a trace"), ("stream", "is not a stream")] {
        let word = format!("--{option}=notes.txt");
        let run = dir.heaptrace(&["run", &word, "echo", "ran"]).exits(125);
        let attach = dir.heaptrace(&["attach", &pid, &word, "--duration=10ms"]).exits(2);
        let recording = dir.record(&["echo", "ran"]).start(Start::Preload);
        let preloaded = recording.option(option, "notes.txt").finish().0.success();
        assert_eq!([&run.stdout, &preloaded.stdout], ["", "ran\n"]);
        for said in [run.stderr, attach.stderr, preloaded.stderr] {
            assert!(said.contains("notes.txt") && said.contains(cause), "{said}");
        }
        assert_eq!(fs::read_to_string(&notes).unwrap(), NOTES);
    }
    assert_eq!(fs::read_dir(dir.path()).unwrap().count(), 1);
}

#[test]
fn empty_files_devices_and_descriptors_are_written() {
    let dir = Scratch::new();
    _ = ["trace.htr", "stream"].map(|name| dir.write(name, ""));
    dir.record(&["ls"]).option("stream", "stream").trace().complete_report();
    assert_eq!(traces(&dir), ["trace.htr"]);
    dir.heaptrace(&["run", "-o", "/dev/null", "--stream=/dev/null", "true"]).success();
    dir.heaptrace(&["view", "trace.htr", "-o", "/dev/null"]).success();

    let log = dir.write("log", NOTES);
    let script =
        format!("{} run -o /dev/fd/3 --stream /dev/stdout ls 3<>trace.htr >>log", binary());
    dir.run(&["sh", "-c", &script]).success();
    let log = fs::read_to_string(log).unwrap();
    assert!(log.starts_with(NOTES) && log.contains("time_ms"), "{log}");
    assert_eq!(traces(&dir), ["trace.earlier-1-first.htr", "trace.htr"]);
    traces(&dir).iter().for_each(|name| _ = Trace::at(&dir.join(name)).complete_report());
}

#[test]
fn a_crash_loop_keeps_its_first_crash_and_few_others() {
    for start in Start::BOTH {
        let dir = Scratch::new();
        let mut said = String::new();
        for round in 1..=12 {
            let script = if round <= 3 { "ls" } else { "ls; kill -KILL $$" };
            // Only the command's parent is sure to learn how it ended.
            let start = if round <= 3 { Start::Run } else { start };
            let words = ["sh", "-c", script, &format!("round-{round}")];
            said = dir.record(&words).start(start).finish().0.stderr;
        }
        assert!(said.contains("trace.earlier-11.htr"), "{said}");
        let kept = ["1-first", "10", "11", "4-first"].map(|it| format!("trace.earlier-{it}.htr"));
        assert_eq!(traces(&dir), [&kept[..], &["trace.htr".into()]].concat());
        let labels = Vec::from_iter(traces(&dir).iter().map(|name| label(&dir, name)));
        assert_eq!(labels, ["round-1", "round-10", "round-11", "round-4", "round-12"]);
    }
}

#[test]
fn a_service_that_fails_now_and_then_keeps_its_oldest_failure_and_a_bounded_number() {
    let dir = Scratch::new();
    for round in 1..=20 {
        dir.record(&["sh", "-c", &format!("exit {}", (round + 1) % 2)]).finish();
    }
    let names = traces(&dir);
    assert!(names.len() == 7 && names.contains(&"trace.earlier-2-first.htr".into()), "{names:?}");
}

#[test]
fn attaching_keeps_a_trace_that_was_cut_off() {
    let dir = Scratch::new();
    let mut old = fs::read(dir.record(&["ls"]).trace().path).unwrap();
    old.pop();
    dir.write("trace.htr", &old);
    let program = Running::spawn(&mut dir.command(&[puppet()]));
    let words = ["attach", &program.line(1), "-o", "trace.htr", "--duration=10ms"];
    assert!(dir.heaptrace(&words).success().stderr.contains("trace.earlier-1-first.htr"));
    assert_eq!(fs::read(dir.join("trace.earlier-1-first.htr")).unwrap(), old);
}

#[test]
fn a_reader_replaces_only_its_own_kind_of_file() {
    let dir = Scratch::new();
    let mut service = Puppet::start(dir.record(&[puppet()]).flag("graph"));
    service.ask("keep 5");
    dir.heaptrace(&["snapshot", &service.pid.to_string()]).success();
    let trace = service.finish();
    let live = Puppet::start(dir.record(&[puppet()]).output("live.htr"));
    live.wait_until_kept(0);
    let (notes, other) = (dir.write("notes.txt", NOTES), dir.join("other.htr"));
    fs::copy(&trace.path, &other).unwrap();
    let write = |command: &str, output: &str| {
        let words = Vec::from_iter(command.split(' ').chain(["-o", output]));
        trace.read(words[0], &words[1..])
    };

    let formats = ["folded", "pprof", "massif", "hp", "heapsnapshot", "heaptimeline"];
    for command in
        formats.map(|it| format!("export --format={it}")).into_iter().chain(["view".into()])
    {
        for precious in [&notes, &other, &trace.path] {
            write(&command, precious).exits(2);
        }
        _ = [(); 2].map(|()| write(&command, &dir.join("out")).success());
    }
    assert_eq!(fs::read(&other).unwrap(), fs::read(&trace.path).unwrap());
    for command in ["snapshots --extract=snapshot-1", "symbolize"] {
        assert!(write(command, &notes).exits(2).stderr.contains("is not a trace"));
        assert!(write(command, &live.trace.path).exits(2).stderr.contains("being recorded"));
        write(command, &other).success();
    }
    assert_eq!(fs::read_to_string(&notes).unwrap(), NOTES);
    live.finish().complete_report();

    let estimates = dir.write("estimates.csv", NOTES);
    _ = [(); 2].map(|()| write("export --format=xdk", dir.path()).success());
    let types = dir.write("types.csv", NOTES);
    assert!(write("export --format=xdk", dir.path()).exits(2).stderr.contains("types.csv"));
    assert_eq!([estimates, types].map(|it| fs::read_to_string(it).unwrap()), [NOTES; 2]);
}
