//! The program goes on as if nothing had happened.

use super::{Attached, descriptors_of, obedient, order, ready};
use crate::support::{
    Build, Running, Scratch, binary, have, send_signal, source_path, status, wait_until,
};

#[test]
fn a_thread_that_never_blocks_is_caught_outside_the_allocator() {
    let dir = Scratch::new();
    let text = r#"#include <stdio.h>
        #include <stdlib.h>
        __attribute__((noipa)) void spin(void) { void *volatile block = malloc(2000); free(block); }
        int main(void) { puts("ok"); fflush(stdout); for (;;) spin(); }"#;
    let mut program = ready(&mut dir.command(&[&dir.compile_text("app.c", text, &[])]));
    let attached = Attached::to(&dir, program.pid(), &["--sample=64M"]);
    wait_until("samples", || {
        attached.trace.read("report", &["--json"]).stdout.contains("\"spin\"")
    });
    attached.detach();
    assert!(program.is_running());
}

#[test]
fn a_killed_collector_leaves_a_program_that_can_be_attached_again() {
    let dir = Scratch::new();
    let mut program = obedient(&dir, &[]);
    let kill = |attached: Attached| {
        send_signal(attached.collector.pid(), libc::SIGKILL);
        attached.collector.finish().exits(128 + libc::SIGKILL);
    };
    // First while the program still records, then after it has noticed that the collector is gone.
    for unrecorded in ["churn 1", "churn 100000"] {
        kill(Attached::to(&dir, program.pid(), &[]));
        order(&mut program, &[unrecorded, "exec"]);
        let attached = Attached::to(&dir, program.pid(), &[]);
        order(&mut program, &["keep 4"]);
        assert_eq!(attached.detach().complete_report()["totals"]["allocations"], 4);
    }
    order(&mut program, &["delegate"]);
    kill(Attached::to(&dir, program.pid(), &[]));
    dir.heaptrace(&["detach", &program.pid().to_string()]).success();
    order(&mut program, &["pristine"]);
}

#[test]
fn cycles_leave_nothing_behind() {
    let dir = Scratch::new();
    let mut program = obedient(&dir, &[]);
    let pid = program.pid();
    let descriptors = descriptors_of(pid);
    let mut cycle = || {
        let attached = Attached::to(&dir, pid, &[]);
        order(&mut program, &["churn 10"]);
        attached.detach();
        order(&mut program, &["churn 1"]);
        ["VmSize", "SigBlk", "SigCgt", "Threads", "TracerPid"].map(|field| status(pid, field))
    };
    let first = cycle();
    (0..3).for_each(|_| assert_eq!(cycle(), first));
    assert_eq!(descriptors_of(pid), descriptors);
}

#[test]
fn busy_services_survive_cycles_and_kills() {
    if !["python3", "redis-server", "redis-benchmark", "nginx"].into_iter().all(have) {
        return;
    }
    six_cycles(&["redis", "nginx", "threads"]);
}

#[test]
fn patched_allocators_survive_cycles_and_kills() {
    let builds = [Build::JemallocStatic, Build::Mimalloc3Static, Build::JemallocCrate];
    if have("python3") && builds.iter().all(|build| build.flags().is_some()) {
        six_cycles(&["jemalloc", "mimalloc", "crates"]);
    }
}

fn six_cycles(services: &[&str]) {
    let (dir, script) = (Scratch::new(), source_path("../scripts/attach-cycles"));
    let mut command = dir.command(&[&script, "--heaptrace", &binary(), "--cycles", "6", "--only"]);
    let output = Running::spawn(command.args(services)).finish().success().stdout;
    assert_eq!(output.matches("6 cycles").count(), services.len(), "{output}");
}
