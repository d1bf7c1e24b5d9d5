//! A program that starts paused is recorded on request, without ptrace.

use nix::sys::ptrace;
use nix::unistd::Pid;

use super::{Attached, attached, earlier_bytes, order};
use crate::support::{Running, Scratch, Start, Trace, binary, send_signal};

/// Also returns the program's pid, and the trace that it was started with.
fn paused(dir: &Scratch, start: Start) -> (Running, u32, Trace) {
    let app = dir.compile("programs/obedient.c", &[]);
    let (program, trace) = dir.record(&[&app]).start(start).flag("paused").spawn();
    assert_eq!(program.line(1), "ok");
    let pid = pid_of(&program);
    (program, pid, trace)
}

fn pid_of(program: &Running) -> u32 {
    crate::support::wait_for("the pid", || {
        program.stderr().split_once("pid ")?.1.split_once(" is paused")?.0.parse().ok()
    })
}

#[test]
fn each_attach_gets_a_trace_of_its_own() {
    for start in Start::BOTH {
        let dir = Scratch::new();
        let (mut program, pid, unused) = paused(&dir, start);
        order(&mut program, &["keep 1000", "delegate"]);
        for round in 1..=3 {
            let attached = Attached::to(&dir, pid, &[]);
            order(&mut program, &["fork", "keep 7", "churn 50", "exec", "delegate", "keep 1"]);
            dir.heaptrace(&["snapshot", &pid.to_string()]).success();
            let trace = attached.detach();
            let made = trace.sums("allocations");
            let counts = ["kept", "freed", "in_child", "in_program"].map(|it| made.of(it));
            assert_eq!(counts, [8, 50, 1, 1], "{start:?}, round {round}");
            assert_eq!(trace.sums("live-bytes").of("freed"), 0);
            assert!(earlier_bytes(&trace) > 400_000);
            order(&mut program, &["keep 100", "exec", "delegate"]);
        }
        program.finish().success();
        assert!(!std::fs::exists(&unused.path).unwrap());
    }
}

#[test]
fn it_needs_no_ptrace_and_takes_the_programs_output() {
    let dir = Scratch::new();
    let (mut program, pid, trace) = paused(&dir, Start::Preload);
    // A process can have only one tracer.
    ptrace::seize(Pid::from_raw(pid as i32), ptrace::Options::empty()).unwrap();
    let pid = pid.to_string();
    assert!(dir.heaptrace(&["snapshot", &pid]).exits(2).stderr.contains("paused"));
    let collector = attached(&mut dir.command(&[&binary(), "attach", &pid]));
    assert!(dir.heaptrace(&["attach", &pid]).exits(2).stderr.contains("already attached"));
    order(&mut program, &["keep 6"]);
    program.finish().success();
    collector.finish().success();
    assert_eq!(trace.complete_report()["totals"]["live_bytes"], 600);
}

#[test]
fn it_pauses_again_when_the_collector_is_killed() {
    let dir = Scratch::new();
    let (mut program, pid, _) = paused(&dir, Start::Preload);
    for orders in [&[][..], &["churn 10", "delegate"]] {
        let doomed = Attached::to(&dir, pid, &["--sample=1K"]);
        order(&mut program, orders);
        // Once this is answered, `attach` has passed the new process to the program's own collector.
        dir.heaptrace(&["snapshot", &pid.to_string()]).success();
        send_signal(doomed.collector.pid(), libc::SIGKILL);
        doomed.collector.finish();
        order(&mut program, &["churn 100000"]);
        let attached = Attached::to(&dir, pid, &[]);
        order(&mut program, &["keep 3"]);
        assert_eq!(attached.detach().complete_report()["totals"]["allocations"], 3);
    }
}

#[test]
fn its_size_limit_is_kept_and_its_other_options_are_named() {
    for start in Start::BOTH {
        let dir = Scratch::new();
        let app = dir.compile("programs/obedient.c", &[]);
        // Only a limit makes a device unfit for the trace.
        std::os::unix::fs::symlink("/dev/null", dir.join("device")).unwrap();
        let recording = dir.record(&[&app]).start(start).flag("paused").output("device");
        let (program, _) = recording.option("max-size", "1M").option("listen", "0").spawn();
        assert_eq!(program.line(1), "ok");
        let pid = pid_of(&program).to_string();
        assert!(program.stderr().contains("does not use --listen;"), "{}", program.stderr());
        let refusal = dir.heaptrace(&["attach", &pid, "--duration", "10ms"]).exits(2).stderr;
        assert!(refusal.contains("--max-size"), "{refusal}");
        dir.heaptrace(&["attach", &pid, "--duration", "10ms", "-o", "device"]).success();
        program.finish().success();
    }
}
