//! Programs that come and go, as in a build: the collector lets go of them, and names them right.

use std::fs;
use std::net::TcpListener;

use super::assert_places;
use crate::support::{Running, Scratch, Trace, binary, send_signal, wait_for, wait_until};

/// A traced `many_executables.c`, which runs copies of `conftest.c`.
struct Build {
    driver: Running,
    trace: Trace,
}

impl Build {
    fn start(dir: &Scratch, limit: u32, variables: &[&str], options: &[&str]) -> Self {
        let driver = dir.compile("programs/many_executables.c", &[]);
        let app = dir.compile_as("original", "programs/conftest.c", &["-Wl,--build-id"]);
        let (limit, binary) = (format!("--nofile={limit}"), binary());
        let run = ["prlimit", &limit, &binary, "run", "-o", "trace.htr"];
        let words = [&["env"], variables, &run, options, &[&driver, &app]].concat();
        let driver = Running::spawn(&mut dir.command(&words));
        driver.line(1);
        Self { driver, trace: Trace::at(&dir.join("trace.htr")) }
    }

    fn wait_until_named(&self, site: &str, count: u64) {
        wait_until("the names", || self.trace.sums("allocations").of(site) == count);
    }

    /// How many of the collector's descriptors are for copies of the program.
    fn open_copies(&self) -> usize {
        let files = fs::read_dir(format!("/proc/{}/fd", self.trace.collector_pid())).unwrap();
        let paths = files.filter_map(|file| fs::read_link(file.ok()?.path()).ok());
        paths.filter(|path| path.to_string_lossy().contains("conftest")).count()
    }

    fn collector_kib(&self) -> u64 {
        let status = heaptrace_collector::process::procfs::Status::of(self.trace.collector_pid());
        status.unwrap().number("RssAnon")
    }

    fn finish(self) -> Trace {
        self.driver.finish().success();
        self.trace
    }
}

#[test]
fn descriptors_and_memory_level_off_and_a_module_may_come_back() {
    let dir = Scratch::new();
    let mut build = Build::start(&dir, 256, &[], &[]);
    let mut sizes = Vec::new();
    for round in 0..6 {
        build.driver.ask(&format!("{} 50 first", round * 50));
        build.wait_until_named("site_first", (round + 1) * 50);
        sizes.push(build.collector_kib());
    }
    wait_until("the files to be closed", || build.open_copies() <= 16);
    // The tables of one copy take over 200 KiB.
    assert!(sizes[5] < sizes[1] + 200 * 75, "{sizes:?}");

    build.driver.ask("0 50 second");
    let trace = build.finish();
    trace.complete_report();
    assert_eq!(trace.sums("allocations").of("site_second"), 50);
    assert_places(&trace, &["site_first conftest.c:13", "site_second conftest.c:14"]);
}

#[test]
fn the_caches_for_heap_graphs_level_off() {
    let dir = Scratch::new();
    let mut build = Build::start(&dir, 4096, &[], &["--graph"]);
    build.driver.ask("0 80 first");
    build.wait_until_named("site_first", 80);
    wait_until("the files to be closed", || build.open_copies() <= 48);
    let trace = build.finish();
    trace.complete_report();
    assert!(trace.read("retainers", &[]).success().stdout.contains("entries"));
}

#[test]
fn naming_that_falls_behind_costs_names_but_no_process() {
    let dir = Scratch::new();
    // The shell has no debug information, so naming waits for this server, which never answers.
    let server = TcpListener::bind("127.0.0.1:0").unwrap();
    let urls = format!("DEBUGINFOD_URLS=http://{}", server.local_addr().unwrap());
    let variables = [&urls, "DEBUGINFOD_TIMEOUT=0", "DEBUGINFOD_CACHE_PATH=cache"];
    let mut build = Build::start(&dir, 150, &variables, &["sh", "-c", "exec \"$@\"", "sh"]);
    server.set_nonblocking(true).unwrap();
    let request = wait_for("a download", || server.accept().ok());
    build.driver.ask("0 160 first");
    assert!(build.open_copies() <= 50);
    drop((request, server));

    let trace = build.finish();
    let warnings = trace.complete_report()["warnings"].to_string();
    assert!(warnings.contains("a limit of 150 file descriptors"), "{warnings}");
    assert!(trace.sums("allocations").of("site_first") >= 40);
    let processes = trace.report(&[])["processes"].as_array().unwrap().clone();
    assert_eq!(processes.iter().filter(|it| it["command"][0] == "conftest").count(), 160);
}

#[test]
fn a_program_that_was_deleted_too_soon_is_named_when_it_comes_back() {
    let dir = Scratch::new();
    let app = dir.compile("programs/three_phases.c", &["-Wl,--build-id"]);
    let script = format!(
        "echo ok; read go; cp {app} copy; ./copy >&2; rm copy; echo ok
        read go; cp {app} copy; ./copy >&2"
    );
    let (mut shell, trace) = dir.record(&["sh", "-c", &script]).spawn();
    shell.line(1);
    let collector = trace.collector_pid();
    send_signal(collector, libc::SIGSTOP);
    shell.ask("go");
    send_signal(collector, libc::SIGCONT);
    wait_until("the nameless frames", || {
        trace.read("report", &[]).stdout.contains("no names for copy: the file was gone")
    });
    shell.send("go");
    shell.finish().success();
    assert_eq!(trace.sums("live-count").of("make"), 200);
}

/// Runs a shell whose children are too many for the collector's descriptors, until its input ends.
fn short_of_descriptors(dir: &Scratch) -> (Running, Trace) {
    let script = "mkfifo fifo; exec 3<>fifo; for i in $(seq 40); do head -c1 <&3 >/dev/null & done
        /bin/true; /bin/true; echo $$; read go; printf %40s >&3; wait";
    let words = ["prlimit", "--nofile=80", &binary(), "run", "-o", "trace.htr", "sh", "-c", script];
    let (shell, trace) =
        (Running::spawn(&mut dir.command(&words)), Trace::at(&dir.join("trace.htr")));
    shell.line(1);
    wait_until("the shortage", || trace.read("report", &[]).stdout.contains("file descriptors"));
    (shell, trace)
}

#[test]
fn processes_that_wait_for_a_descriptor_are_traced_late() {
    let dir = Scratch::new();
    let (shell, trace) = short_of_descriptors(&dir);
    shell.finish().success();
    let warnings = trace.complete_report()["warnings"].to_string();
    assert!(warnings.contains("taken in late") && !warnings.contains("not traced"), "{warnings}");
}

#[test]
fn processes_that_never_get_a_descriptor_make_the_trace_incomplete() {
    let dir = Scratch::new();
    let (shell, trace) = short_of_descriptors(&dir);
    dir.heaptrace(&["detach", &shell.line(1)]).success();
    shell.finish().success();
    let report = trace.report(&[]);
    let warnings = report["warnings"].to_string();
    assert_eq!(report["complete"], false, "{warnings}");
    assert!(warnings.contains("ran out of file descriptors, so some processes are missing"));
    assert!(!warnings.contains("namespace"), "{warnings}");
    assert_ne!(trace.read("check", &["--max-peak=1G"]).status, 0);
}
