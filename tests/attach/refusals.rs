//! A refusal names the cause and the remedy, and changes nothing.

use std::fs;
use std::os::unix::process::CommandExt;
use std::process::Command;

use heaptrace_collector::trace::GraphReason;
use heaptrace_shared::seccomp::{EXITING, FOLLOWING, LOADING, RECORDING};

use super::{Attached, obedient, order, ready};
use crate::support::{
    Running, Scratch, binary, have, have_root, is_stopped, proc_file, run, send_signal, wait_until,
};

#[track_caller]
fn is_refused(dir: &Scratch, pid: u32, words: [&str; 2], adjust: impl FnOnce(&mut Command)) {
    let maps = || proc_file(pid, "maps");
    let (before, mut command) = (maps(), dir.command(&[&binary(), "attach", &pid.to_string()]));
    adjust(command.args(["-o", "/dev/null"]));
    let message = run(&mut command).exits(2).stderr;
    assert!(words.iter().all(|word| message.contains(word)), "{message}");
    assert_eq!((message.lines().count(), maps()), (1, before));
}

fn line_service(dir: &Scratch, flags: &[&str]) -> Running {
    ready(&mut dir.command(&[&dir.compile("scenarios/line_service.c", flags)]))
}

#[test]
fn programs_that_can_not_load_the_library() {
    let dir = Scratch::new();
    let refuses = |mut program: Running, words| {
        is_refused(&dir, program.pid(), words, |_| {});
        order(&mut program, &["1"]);
    };
    refuses(line_service(&dir, &["-static"]), ["statically linked", "dynamically"]);
    refuses(line_service(&dir, &["-static-pie"]), ["statically linked", "dynamically"]);
    if have("/usr/lib32/crt1.o") {
        refuses(line_service(&dir, &["-m32"]), ["32-bit", "64"]);
    }
    if have("musl-gcc") {
        let source = crate::support::source_path("scenarios/line_service.c");
        dir.run(&["musl-gcc", &source, "-o", "musl", "-static"]).success();
        refuses(
            ready(&mut dir.command(&[&dir.join("musl")])),
            ["statically linked", "dynamically"],
        );
    }
}

#[test]
fn a_process_that_is_taken_or_stopped() {
    let dir = Scratch::new();
    let mut program = obedient(&dir, &[]);
    let pid = program.pid();
    send_signal(pid, libc::SIGSTOP);
    wait_until("the stop", || is_stopped(pid));
    is_refused(&dir, pid, ["stopped", "kill -CONT"], |_| {});
    send_signal(pid, libc::SIGCONT);

    let attached = Attached::to(&dir, pid, &[]);
    is_refused(&dir, pid, ["already attached", "heaptrace detach"], |_| {});
    order(&mut program, &["keep 2"]);
    assert_eq!(attached.detach().sums("allocations").total(), 2);

    nix::sys::ptrace::seize(
        nix::unistd::Pid::from_raw(pid as i32),
        nix::sys::ptrace::Options::empty(),
    )
    .unwrap();
    is_refused(&dir, pid, ["being traced by", "detach that first"], |_| {});
}

#[test]
fn another_user_or_a_deadly_sandbox() {
    if !have_root() {
        return;
    }
    let dir = Scratch::new();
    let mut program = obedient(&dir, &[]);
    is_refused(&dir, program.pid(), ["no permission", "sudo"], |command| _ = command.uid(65534));
    order(&mut program, &["sandbox"]);
    is_refused(&dir, program.pid(), ["seccomp", "socket"], |_| {});
    order(&mut program, &["keep 1"]);

    let app = dir.compile("programs/sandboxed.c", &[]);
    for (mode, number, name) in [
        ("not", libc::SYS_fstat, "fstat"),
        ("exec", libc::SYS_mmap, "mmap"),
        ("thread", libc::SYS_gettid, "gettid"),
    ] {
        let mut program = ready(&mut dir.command(&[&app, mode, &number.to_string()]));
        is_refused(&dir, program.pid(), ["seccomp", name], |_| {});
        order(&mut program, &["go"]);
    }
}

#[test]
fn a_filter_counts_as_heaptrace_s_own_only_if_both_have_inherited_it() {
    let dir = Scratch::new();
    let app = dir.compile("programs/sandboxed.c", &[]);
    let [needed, unneeded] = [libc::SYS_memfd_create, libc::SYS_reboot].map(|it| it.to_string());
    let mut program = ready(&mut dir.command(&[&app, "not", &needed]));
    let attach = [&app, "wrap", &unneeded, &binary(), "attach", &program.pid().to_string()];
    assert!(dir.run(&attach).exits(2).stderr.contains("seccomp"));
    order(&mut program, &["go"]);

    let script =
        "sleep 600 & sleep 0.2; \"$0\" attach $! --duration 10ms; status=$?; kill $!; exit $status";
    dir.run(&[&app, "wrap", &unneeded, "sh", "-c", script, &binary()]).success();
}

/// Otherwise the refusal would miss a call.
#[test]
fn attaching_makes_only_the_calls_that_it_checks() {
    if !have_root() {
        return;
    }
    let dir = Scratch::new();
    let checked = [LOADING, FOLLOWING, RECORDING, EXITING].concat();
    let numbers =
        checked.iter().map(|call| call.number).chain([libc::SYS_write, libc::SYS_exit_group]);
    let mut command = dir.command(&[&dir.compile("programs/sandboxed.c", &[]), "only"]);
    let mut program = ready(command.args(numbers.map(|it| it.to_string())));
    let attached = Attached::to(&dir, program.pid(), &[]);
    order(&mut program, &["go"]);
    assert_eq!(attached.detach().sums("allocations").of("serve"), 1);
    let Attached { collector, trace, .. } = Attached::to(&dir, program.pid(), &["--graph"]);
    order(&mut program, &["go"]);
    program.finish().success();
    collector.finish().success();
    assert_eq!(crate::graphs::graphs(&trace).pop().unwrap().info.reason, GraphReason::End);
}

#[test]
fn mistakes_cost_no_file_and_leave_the_program_alone() {
    let dir = Scratch::new();
    let program = obedient(&dir, &[]);
    let pid = program.pid().to_string();
    let fails = |words: &[&str]| dir.heaptrace(words).exits(2).stderr;
    dir.write("old.htr", "precious");
    assert!(fails(&["attach", "4000000000", "-o", "old.htr"]).contains("no process"));
    assert!(fails(&["attach", &pid, "-o", "missing/new.htr"]).contains("missing/new.htr"));
    assert!(fails(&["detach", &pid]).contains("not being recorded"));
    assert_eq!(fs::read_to_string(dir.join("old.htr")).unwrap(), "precious");
    assert!(!proc_file(pid, "maps").contains("heaptrace"));
}
