//! When the program, the collector or the disk fails, the others go on and the trace records it.

use libc::{SIGCONT, SIGHUP, SIGINT, SIGKILL, SIGSTOP, SIGTERM, SIGUSR1};

use crate::support::{
    Puppet, Running, Scratch, Start, Trace, binary, children, have, have_root, is_stopped,
    proc_file, puppet, send_signal, source_path, status, wait_until,
};

/// Asserts that the trace is incomplete, for a reason that holds `words`.
#[track_caller]
fn assert_incomplete(trace: &Trace, words: &str) {
    let report = trace.report(&[]);
    assert_eq!(report["complete"], false);
    assert!(report["warnings"].to_string().contains(words), "{}", report["warnings"]);
}

/// Fills the ring many times over, and asserts that the program no longer waits for room.
#[track_caller]
fn assert_runs_freely(puppet: &mut Puppet) {
    puppet.ask("churn 200000");
    let waits = puppet.ask("churn 1000000");
    assert!(waits <= 2, "it waited {waits} times");
    assert_eq!(["thread 100000", "fork 10", "shell"].map(|order| puppet.ask(order)), [0; 3]);
}

#[test]
fn the_summary_says_how_the_program_ended() {
    let dir = Scratch::new();
    for (order, status, words) in [
        ("_exit 3", 3, "status 3"),
        ("raise 6", 134, "SIGABRT"),
        ("raise 11", 139, "SIGSEGV"),
        ("raise 9", 137, "SIGKILL"),
    ] {
        for start in Start::BOTH {
            let Puppet { mut process, trace, .. } =
                Puppet::start(dir.record(&[puppet()]).start(start));
            process.send(&format!("keep 1000\n{order}"));
            if start == Start::Preload {
                // Until it is reaped, every kernel tells how it ended.
                trace.wait_until_closed();
            }
            let summary = process.finish().exits(status).stderr;
            assert!(start == Start::Preload || summary.contains(words), "{summary}");
            assert!(trace.text(&[]).lines().next().unwrap().contains(words), "{}", trace.text(&[]));
            trace.complete_report();
            assert_eq!(trace.sums("live-bytes").of("site_kept"), 100_000);
        }
    }
}

#[test]
fn the_program_outlives_a_killed_collector() {
    let dir = Scratch::new();
    for start in Start::BOTH {
        let mut puppet = Puppet::start(dir.record(&[puppet()]).start(start));
        puppet.ask("keep 500");
        puppet.wait_until_kept(500);
        send_signal(puppet.trace.collector_pid(), SIGKILL);
        assert_runs_freely(&mut puppet);
        let finished = puppet.process.finish().success();
        assert!(start == Start::Preload || finished.stderr.contains("goes on untraced"));
        assert!(finished.stderr.lines().count() <= 1, "{}", finished.stderr);
        assert_incomplete(&puppet.trace, "cut off");
        assert_eq!(puppet.trace.sums("live-count").of("site_kept"), 500);
    }
}

#[test]
fn the_collector_is_the_first_choice_of_the_oom_killer() {
    let dir = Scratch::new();
    let score = |pid: u32| proc_file(pid, "oom_score_adj");
    for start in Start::BOTH {
        let puppet = Puppet::start(dir.record(&[puppet()]).start(start));
        assert_eq!(score(puppet.trace.collector_pid()), "1000\n");
        assert_eq!(
            [puppet.pid, puppet.process.pid()].map(score),
            [std::process::id(); 2].map(score)
        );
        puppet.finish();
    }
}

#[test]
fn the_trace_is_finished_if_run_itself_is_killed() {
    let dir = Scratch::new();
    let mut puppet = Puppet::start(dir.record(&[puppet()]));
    puppet.ask("keep 500");
    send_signal(puppet.process.pid(), SIGKILL);
    puppet.trace.wait_until_closed();
    assert_runs_freely(&mut puppet);
    assert_eq!(puppet.trace.sums("live-count").of("site_kept"), 500);
    assert!(puppet.trace.text(&[]).contains("ran on"));
    puppet.process.finish().exits(137);
}

/// The child returns from the handler into the parent's wait, for a ring that nobody will read.
#[test]
fn a_child_that_is_forked_during_a_wait_for_room_does_not_wait_on() {
    let source = r#"
        #include "case.h"
        #include <sys/time.h>
        static volatile long turns, seen = -1;
        static volatile pid_t child = -1;
        static void fork_if_stuck(int number) {
            if (turns == seen && child < 0 && (child = fork())) write(1, "forked\n", 7);
            seen = turns;
        }
        int main(void) {
            void *volatile block = malloc(1);
            puts("ready"), fflush(stdout), getchar();
            signal(SIGALRM, fork_if_stuck);
            setitimer(ITIMER_REAL, &(struct itimerval){{0, 50000}, {0, 50000}}, NULL);
            for (; child < 0; turns++) free(block), block = malloc(1);
            if (child) reap(child);
        }"#;
    let dir = Scratch::new();
    let app = dir.compile_text("app.c", source, &["-I", &source_path("cases")]);
    let (mut program, trace) = dir.record(&[&app]).spawn();
    program.line(1);
    let collector = trace.collector_pid();
    send_signal(collector, SIGSTOP);
    program.ask("");
    send_signal(collector, SIGCONT);
    program.finish().success();
}

#[test]
fn the_program_outruns_a_stopped_collector_which_then_counts_the_loss() {
    let dir = Scratch::new();
    let mut puppet = Puppet::start(dir.record(&[puppet()]));
    puppet.ask("keep 500");
    puppet.wait_until_kept(500);
    send_signal(puppet.trace.collector_pid(), SIGSTOP);
    assert_runs_freely(&mut puppet);
    assert_eq!(puppet.trace.sums("live-count").of("site_kept"), 500);

    send_signal(puppet.trace.collector_pid(), SIGCONT);
    wait_until("the loss to show", || puppet.trace.report(&[])["totals"]["lost_events"] != 0);
    puppet.ask("keep 70");
    let trace = puppet.finish();
    assert_incomplete(&trace, "lost");
    let sums = trace.sums("allocations");
    assert_eq!((sums.of("site_kept"), sums.of("site_child")), (570, 10));
    // Each turn is two events. The C library adds a few of its own.
    let lost = trace.report(&[])["totals"]["lost_events"].as_u64().unwrap();
    assert!((lost + 2 * sums.of("site_churned")).abs_diff(2 * 1_300_000) < 100, "{lost}");
}

#[test]
fn a_brief_stop_of_the_collector_loses_nothing() {
    let dir = Scratch::new();
    let mut puppet = Puppet::start(dir.record(&[puppet()]));
    send_signal(puppet.trace.collector_pid(), SIGSTOP);
    _ = ["keep 500", "thread 500", "fork 500", "shell"].map(|order| puppet.ask(order));
    send_signal(puppet.trace.collector_pid(), SIGCONT);
    let trace = puppet.finish();
    trace.complete_report();
    let sums = trace.sums("allocations");
    assert_eq!(["site_kept", "site_churned", "site_child"].map(|it| sums.of(it)), [500; 3]);
}

#[test]
fn the_program_goes_on_when_the_disk_fills() {
    if !have_root() {
        return;
    }
    let dir = Scratch::new();
    let script = "mkdir disk && mount -t tmpfs -o size=256k none disk && exec \"$@\"";
    let run = [&binary(), "run", "-o", "disk/trace.htr", puppet()];
    let words = [&["unshare", "--mount", "sh", "-c", script, "sh"][..], &run].concat();
    let process = Running::spawn(&mut dir.command(&words));
    let pid = process.line(1).parse().unwrap();
    let disk = format!("/proc/{pid}/root{}", dir.join("disk"));
    let mut puppet = Puppet { process, pid, trace: Trace::at(&format!("{disk}/trace.htr")) };
    puppet.ask("keep 500");
    puppet.wait_until_kept(500);
    std::fs::write(format!("{disk}/filler"), [1; 256 << 10]).unwrap_err();
    wait_until("a write to fail", || {
        _ = ["fork 1", "shell", "churn 1000"].map(|order| puppet.ask(order));
        puppet.process.stderr().contains("No space left on device")
    });
    assert_runs_freely(&mut puppet);
    assert_eq!(puppet.trace.report(&[])["complete"], false);
    assert_eq!(puppet.trace.sums("live-count").of("site_kept"), 500);
    puppet.process.finish().success();
}

#[test]
fn a_limit_on_file_size_that_leaves_no_room_for_a_ring_is_named() {
    let dir = Scratch::new();
    let trace = dir.record(&["prlimit", "--fsize=100000", "ls"]).trace();
    assert_incomplete(&trace, "ulimit -f");
}

#[test]
fn a_collector_short_of_descriptors_lets_processes_queue() {
    let dir = Scratch::new();
    let crowd = dir.compile("cases/fork_crowd.c", &[]);
    dir.run(&["prlimit", "--nofile=100", &binary(), "run", "-o", "trace.htr", &crowd]).success();
    let trace = Trace::at(&dir.join("trace.htr"));
    trace.complete_report();
    assert_eq!(trace.sums("allocations").of("site_member"), 1200);
}

#[test]
fn stopping_both_the_program_and_the_collector_loses_nothing() {
    let dir = Scratch::new();
    let mut puppet = Puppet::start(dir.record(&[puppet()]));
    let (program, collector) = (puppet.pid, puppet.trace.collector_pid());
    send_signal(collector, SIGSTOP);
    puppet.process.send("churn 200000");
    let call = || proc_file(program, "syscall");
    wait_until("the ring to fill", || call().starts_with(&format!("{} ", libc::SYS_futex)));
    send_signal(program, SIGSTOP);
    // Longer than the second for which the program waits for a silent collector.
    std::thread::sleep(std::time::Duration::from_millis(1200));
    send_signal(program, SIGCONT);
    std::thread::sleep(std::time::Duration::from_millis(50));
    send_signal(collector, SIGCONT);
    assert_eq!(puppet.finish().sums("allocations").of("site_churned"), 200_000);
}

#[test]
fn a_signal_reaches_the_program_once() {
    let dir = Scratch::new();
    for own_group in [false, true] {
        let mut puppet = Puppet::start(dir.record(&[puppet()]));
        puppet.ask("count-signals");
        if own_group {
            puppet.ask("own-group");
        }
        let heaptrace = puppet.process.pid() as i32;
        // Ctrl-C goes to the whole group. heaptrace passes signals on in order, lowest number first.
        let sent = [
            (SIGHUP, heaptrace),
            (SIGINT, -heaptrace),
            (SIGUSR1, -heaptrace),
            (SIGTERM, heaptrace),
            (libc::SIGABRT, heaptrace),
            (libc::SIGWINCH, heaptrace),
            (libc::SIGPWR, -heaptrace),
            (libc::SIGRTMIN() + 1, -heaptrace),
            (libc::SIGRTMIN() + 3, heaptrace),
        ];
        for (signal, target) in sent {
            send_signal(target as u32, signal);
            wait_until("the signal", || puppet.ask(&format!("received {signal}")) > 0);
        }
        assert_eq!(sent.map(|(signal, _)| puppet.ask(&format!("received {signal}"))), [1; 9]);
        puppet.ask("keep 5");
        let trace = puppet.finish();
        trace.complete_report();
        assert_eq!(trace.sums("live-count").of("site_kept"), 5);
    }
}

#[test]
fn run_stops_when_its_command_does_and_only_then() {
    // SAFETY: no handler is involved. `run` would inherit it if whoever started us ignores it.
    unsafe { libc::signal(libc::SIGTSTP, libc::SIG_DFL) };
    let dir = Scratch::new();
    let mut stopping = Puppet::start(dir.record(&["env", "--default-signal", puppet()]));
    let run = stopping.process.pid();
    // Ctrl-Z goes to the whole group.
    for target in [run.wrapping_neg(), run] {
        send_signal(target, libc::SIGTSTP);
        wait_until("both to stop", || is_stopped(run) && is_stopped(stopping.pid));
        send_signal(target, SIGCONT);
        stopping.ask("keep 1");
        // Until `run` has been scheduled again, SIGTSTP would stop it before it can pass that on.
        let pending = || u64::from_str_radix(&status(run, "ShdPnd"), 16).unwrap();
        wait_until("`run` to take the signal", || pending() & 1 << (SIGCONT - 1) == 0);
    }
    send_signal(run, libc::SIGTSTP);
    wait_until("both to stop", || is_stopped(run) && is_stopped(stopping.pid));
    send_signal(stopping.pid, SIGCONT);
    stopping.finish().complete_report();

    let mut ignoring = Puppet::start(dir.record(&["env", "--ignore-signal=TSTP", puppet()]));
    send_signal(ignoring.process.pid().wrapping_neg(), libc::SIGTSTP);
    ignoring.ask("keep 1");
    ignoring.finish().complete_report();
}

#[test]
fn a_shell_gets_its_terminal_back_when_the_command_stops_itself() {
    if !have("script") {
        return;
    }
    let dir = Scratch::new();
    let job =
        "set -m; \"$1\" run -q sh -c 'kill -STOP $$; echo resumed'; echo prompt; fg >/dev/null";
    let shell = format!("bash {} {}", dir.write("job", job), binary());
    let said = dir.run(&["script", "-qec", &shell, "/dev/null"]).success().stdout;
    assert!(said.split_once("prompt").is_some_and(|it| it.1.contains("resumed")), "{said}");
}

#[test]
fn a_child_sees_the_pid_of_the_command_go() {
    Scratch::new().record(&["sh", "-c", "tail -s 0.1 --pid=$$ -f /dev/null &"]).trace();
}

#[test]
fn a_queued_signal_keeps_its_value_and_none_piles_up_in_the_collector() {
    let text = r#"#include <signal.h>
        #include <unistd.h>
        int main(void) {
            sigset_t set;
            siginfo_t info;
            sigemptyset(&set), sigaddset(&set, SIGRTMIN), sigprocmask(SIG_BLOCK, &set, NULL);
            kill(0, SIGRTMIN), sigwaitinfo(&set, &info);
            sigqueue(getppid(), SIGRTMIN, (union sigval){42}), sigwaitinfo(&set, &info);
            return write(1, "ok\n", 3) != 3 || read(0, &set, 1) ? 1 : info.si_value.sival_int;
        }"#;
    let dir = Scratch::new();
    let (mut run, trace) = dir
        .record(&["sh", "-c", "read line; exec $0", &dir.compile_text("app.c", text, &[])])
        .spawn();
    let collector = trace.collector_pid();
    wait_until("the child of `run` that watches for signals", || children(run.pid()).len() == 3);
    assert_eq!(run.ask("go"), "ok");
    assert_eq!(status(collector, "ShdPnd"), "0000000000000000");
    run.finish().exits(42);
}

#[test]
fn a_closed_standard_descriptor_stays_closed() {
    let script =
        "\"$0\" run -q -- sh -c '! [ -e /proc/$$/fd/0 ] && ! [ -e /proc/$$/fd/1 ]' <&- >&-";
    Scratch::new().run(&["sh", "-c", script, &binary()]).success();
}

#[test]
fn the_trace_is_finished_when_a_signal_ends_the_program() {
    let dir = Scratch::new();
    for start in Start::BOTH {
        for (signal, to_group) in [(SIGINT, true), (SIGTERM, true), (SIGTERM, false)] {
            let command = ["env", "--default-signal", puppet()];
            let mut puppet = Puppet::start(dir.record(&command).start(start));
            puppet.ask("keep 5");
            let pid = puppet.process.pid();
            send_signal(if to_group { pid.wrapping_neg() } else { pid }, signal);
            puppet.trace.wait_until_closed();
            puppet.process.finish().exits(128 + signal);
            puppet.trace.complete_report();
            assert_eq!(puppet.trace.sums("live-count").of("site_kept"), 5);
        }
    }
}

#[test]
fn a_scribbled_ring_is_reported() {
    let dir = Scratch::new();
    for byte in [0, 1, 0x41, 0xff] {
        let mut puppet = Puppet::start(dir.record(&[puppet()]));
        puppet.ask("keep 500");
        puppet.wait_until_kept(500);
        puppet.ask(&format!("scribble {byte}"));
        assert_runs_freely(&mut puppet);
        let trace = puppet.finish();
        assert_incomplete(&trace, "corrupt");
        assert_eq!(trace.sums("live-count").of("site_kept"), 500);
    }
}

/// `FUZZ_SEED` and `FUZZ_RINGS` make it another or a longer run.
#[test]
fn the_ring_reader_survives_fuzzing() {
    let setting = |name, default: &str| std::env::var(name).unwrap_or(default.to_owned());
    let (seed, rings) = (setting("FUZZ_SEED", "1"), setting("FUZZ_RINGS", "400"));
    let dir = Scratch::new();
    let fuzzer = dir.compile("programs/ring_fuzzer.c", &[]);
    let (finished, trace) = dir.record(&[&fuzzer, &seed, &rings]).finish();
    let stderr = finished.success().stderr;
    assert!(!stderr.contains("panicked"), "{stderr}");
    assert_incomplete(&trace, "corrupt");
    let warnings = trace.report(&[])["warnings"].to_string();
    assert!(!warnings.contains("cut off") && !warnings.contains("damaged"), "{warnings}");
    assert_eq!(trace.sums("live-count").of("site_parent").to_string(), rings);
}

#[test]
fn a_round_of_the_soak_passes() {
    let soak = crate::support::source_path("../scripts/soak");
    crate::support::library();
    let said = Scratch::new().run(&[&soak, &binary(), "--seconds=0", "--seed=1"]).success().stdout;
    assert!(said.contains("1 rounds"), "{said}");
}
