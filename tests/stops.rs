//! A stop for a graph, an attach or a detach changes nothing that a blocking call returns.

use std::fs;
use std::thread::{self, sleep};
use std::time::Duration;

use heaptrace_collector::process::procfs::thread_ids;
use nix::sched::{sched_getaffinity, sched_setaffinity};
use nix::unistd::Pid;

use crate::attach::Attached;
use crate::graphs::graphs;
use crate::support::{Running, Scratch, Start, send_signal, source_path, status, wait_until};

/// Of the 4 s for which the calls of `blocked.c` wait. One that starts over then is too late.
const MOST_OF_THE_TIMEOUT: Duration = Duration::from_millis(2500);

fn wait_until_asleep(pid: u32) {
    wait_until("the call to block", || status(pid, "State").starts_with('S'));
}

/// Afterwards a thread may wake on another processor than it fell asleep on.
fn let_most_of_the_timeout_pass(pid: u32) {
    sleep(MOST_OF_THE_TIMEOUT);
    let anywhere = sched_getaffinity(Pid::from_raw(0)).unwrap();
    for thread in thread_ids(pid) {
        _ = sched_setaffinity(Pid::from_raw(thread as i32), &anywhere);
    }
}

fn calls() -> Vec<String> {
    let source = fs::read_to_string(source_path("programs/blocked.c")).unwrap();
    let rows = source.split_once("} rows[] = {").unwrap().1.split("ROW(").skip(1);
    let names = rows.map(|row| row.split_once(')').unwrap().0.to_owned());
    names.filter(|name| name != "trickling_recv").collect()
}

fn end_call(mut program: Running, call: &str) {
    if call.starts_with("signal_") {
        wait_until_asleep(program.pid());
        send_signal(program.pid(), libc::SIGUSR1);
    } else if !call.starts_with("timed_") {
        program.send("go");
    }
    program.finish().success();
}

#[test]
fn calls_of_every_class_outlast_constant_graphs() {
    let dir = Scratch::new();
    let app = dir.compile("programs/blocked.c", &[]);
    let (mut program, trace) =
        dir.record(&[&app, "all"]).flag("no-children").option("graph-every", "2ms").spawn();
    wait_until("some graphs", || program.stdout() == "ok\n" && graphs(&trace).len() > 3);
    program.send("go");
    program.finish().success();
    assert!(!trace.text(&[]).contains("could not be taken"), "{}", trace.text(&[]));
}

#[test]
fn a_tcp_timeout_covers_all_the_parts_between_graphs() {
    let dir = Scratch::new();
    let app = dir.compile("programs/blocked.c", &[]);
    let recording = dir.record(&[&app, "trickling_recv"]).flag("no-children");
    assert!(graphs(&recording.option("graph-every", "250ms").trace()).len() > 3);
}

#[test]
fn a_timeout_keeps_its_start_at_the_first_stop() {
    let dir = Scratch::new();
    let app = dir.compile("programs/blocked.c", &[]);
    let (mut program, _trace) = dir.record(&[&app, "all"]).start(Start::Preload).spawn();
    program.line(1);
    let_most_of_the_timeout_pass(program.pid());
    dir.heaptrace(&["snapshot", &program.pid().to_string(), "--graph"]).success();
    program.send("go");
    program.finish().success();
}

#[test]
fn a_signal_still_ends_a_call_after_graphs() {
    let dir = Scratch::new();
    let app = dir.compile("programs/blocked.c", &[]);
    for call in calls().iter().filter(|call| call.starts_with("signal_")) {
        let (program, _trace) = dir.record(&[&app, call]).start(Start::Preload).spawn();
        program.line(1);
        for _ in 0..2 {
            wait_until_asleep(program.pid());
            dir.heaptrace(&["snapshot", &program.pid().to_string(), "--graph"]).success();
        }
        end_call(program, call);
    }
}

#[test]
fn calls_of_every_class_outlast_an_attach_and_a_detach() {
    let built = Scratch::new();
    let app = built.compile("programs/blocked.c", &[]);
    let check = |call: &str| {
        let dir = Scratch::new();
        let mut program = Running::spawn(&mut dir.command(&[&app, call]));
        program.line(1);
        wait_until_asleep(program.pid());
        if call.starts_with("timed_") {
            let_most_of_the_timeout_pass(program.pid());
            let pid = program.pid().to_string();
            let said = dir.heaptrace(&["attach", &pid, "-o", "trace.htr", "--duration", "100ms"]);
            assert!(
                said.stderr.contains("attached to") || !program.is_running(),
                "{call}: {said:?}"
            );
        } else {
            Attached::to(&dir, program.pid(), &[]).detach();
            assert!(program.is_running(), "{call} returned early");
        }
        end_call(program, call);
    };
    let (timed, others): (Vec<_>, Vec<_>) =
        calls().into_iter().partition(|it| it.starts_with("timed_"));
    thread::scope(|scope| {
        for call in &timed {
            scope.spawn(|| check(call));
            sleep(Duration::from_millis(200));
        }
    });
    others.iter().for_each(|call| check(call));
}

#[test]
fn a_thread_can_be_cancelled_in_a_call_that_a_graph_has_interrupted() {
    let text = r#"#include <pthread.h>
        #include <stdio.h>
        #include <sys/epoll.h>
        struct Guard { ~Guard() { puts("unwound"); } };
        static void *sleeper(void *) {
            Guard guard;
            epoll_event event;
            puts("ok"), fflush(stdout);
            epoll_wait(epoll_create1(0), &event, 1, 600000);
            return nullptr;
        }
        int main() {
            pthread_t thread;
            pthread_create(&thread, nullptr, sleeper, nullptr);
            getchar();
            return pthread_cancel(thread) || pthread_join(thread, nullptr);
        }"#;
    let dir = Scratch::new();
    let (program, _trace) = dir.record(&[&dir.compile_text("app.cpp", text, &[])]).spawn();
    program.line(1);
    for _ in 0..2 {
        dir.heaptrace(&["snapshot", &program.pid().to_string(), "--graph"]).success();
    }
    assert_eq!(program.finish().success().stdout, "ok\nunwound\n");
}

/// The kernel would go on with the sleep through `restart_syscall`.
#[test]
fn a_sleep_outlasts_graphs_in_a_sandbox_that_forbids_its_restart() {
    let dir = Scratch::new();
    let (app, number) = (dir.compile("programs/sandboxed.c", &[]), libc::SYS_restart_syscall);
    let recording = dir.record(&[&app, "sleep", &number.to_string()]);
    let (mut program, trace) = recording.option("graph-every", "2ms").spawn();
    program.line(1);
    wait_until("a graph", || !graphs(&trace).is_empty());
    assert_eq!(program.ask("go"), "ok");
    program.finish().success();
}
