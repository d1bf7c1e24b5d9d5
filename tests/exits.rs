//! An exit goes as it would without heaptrace: no signal, no code of the program's during a wait of
//! ours, no queue, and no child to wait for.

use heaptrace_collector::trace::GraphReason;

use crate::attach::Attached;
use crate::graphs::graphs;
use crate::support::{
    Finished, Running, Scratch, Start, Trace, binary, have_root, is_stopped, library, send_signal,
    wait_until,
};

const CONTAINER: [&str; 5] = ["unshare", "--pid", "--fork", "--kill-child", "--mount-proc"];

/// The snapshot makes sure that the collector wants to measure it at its exit.
fn started(dir: &Scratch, command: &[&str], flag: &str) -> (Running, Trace) {
    let (program, trace) = dir.record(command).start(Start::Preload).flag(flag).spawn();
    dir.heaptrace(&["snapshot", &program.pid().to_string()]).success();
    (program, trace)
}

/// With the collector stopped, a wait at the exit lasts for a second.
fn finish_without_collector(program: Running, trace: &Trace) -> Finished {
    let collector = trace.collector_pid();
    send_signal(collector, libc::SIGSTOP);
    wait_until("the collector to stop", || is_stopped(collector));
    let finished = program.finish();
    send_signal(collector, libc::SIGCONT);
    trace.wait_until_closed();
    finished
}

#[track_caller]
fn assert_graph_at_exit(trace: &Trace) {
    trace.wait_until_closed();
    assert_eq!(graphs(trace).pop().map(|it| it.info.reason), Some(GraphReason::End));
}

#[test]
fn a_thread_that_could_take_no_signal_gets_none() {
    let dir = Scratch::new();
    let rust = dir.compile("programs/exit_from_thread.rs", &[]);
    let hazards = dir.compile("programs/exit_hazards.c", &["-lrt"]);
    for command in [&[rust.as_str()][..], &[&hazards, "stack"]] {
        let (program, trace) = started(&dir, command, "quiet");
        program.finish().success();
        trace.wait_until_closed();

        let (program, trace) = started(&dir, command, "graph");
        program.finish().success();
        assert_graph_at_exit(&trace);

        let program = Running::spawn(&mut dir.command(command));
        let Attached { collector, trace, .. } = Attached::to(&dir, program.pid(), &["--graph"]);
        program.finish().success();
        collector.finish().success();
        assert_graph_at_exit(&trace);
    }
}

#[test]
fn no_handler_runs_while_an_exit_waits() {
    let dir = Scratch::new();
    let app = dir.compile("programs/exit_hazards.c", &["-lrt"]);
    for flag in ["quiet", "graph"] {
        let (program, trace) = started(&dir, &[&app, "timer"], flag);
        assert_eq!(finish_without_collector(program, &trace).success().stdout, "ready\nbuffered\n");
    }
}

#[test]
fn a_signal_still_ends_an_exit_that_waits_for_a_reader() {
    let text = r#"#include <fcntl.h>
        #include <stdio.h>
        #include <unistd.h>
        int main(void) {
            int ends[2];
            while (getchar() != EOF) {}
            if (pipe(ends) || fcntl(ends[1], F_SETFL, O_NONBLOCK)) return 3;
            while (write(ends[1], "x", 1) == 1) {}
            fcntl(ends[1], F_SETFL, 0);
            fputs("more", fdopen(ends[1], "w"));
            ualarm(500000, 0);
        }"#;
    let dir = Scratch::new();
    let (program, trace) = started(&dir, &[&dir.compile_text("app.c", text, &[])], "quiet");
    finish_without_collector(program, &trace).exits(128 + libc::SIGALRM);
}

#[test]
fn no_thread_runs_while_an_exit_waits() {
    let dir = Scratch::new();
    let app = dir.compile("programs/threaded_exit.c", &[]);
    for (how, others, output) in [
        ("return", "watch", "ready\nbuffered\n"),
        ("thread", "doze", "ready\nbuffered\n"),
        ("_exit", "doze", "ready\n"),
    ] {
        let (program, trace) = started(&dir, &[&app, how, others], "quiet");
        assert_eq!(program.finish().exits(7).stdout, output);
        trace.wait_until_closed();
    }
}

#[test]
fn exit_handlers_work_as_ever_while_a_stop_is_arranged() {
    let text = r#"#include <errno.h>
        #include <pthread.h>
        #include <signal.h>
        #include <stdio.h>
        #include <stdlib.h>
        #include <sys/epoll.h>
        #include <sys/wait.h>
        #include <unistd.h>
        static volatile int signals;
        static void count(int number) { signals++; }
        static void *sleeper(void *unused) {
            epoll_wait(epoll_create1(0), &(struct epoll_event){0}, 1, 600000);
            _exit(1);
        }
        static void *holder(void *barrier) {
            void *volatile block = malloc(777);
            pthread_barrier_wait(barrier);
            for (;;) pause();
        }
        static pthread_t sleeping;
        static void at_exit(void) {
            static pthread_barrier_t barrier;
            pthread_t thread;
            raise(SIGUSR1);
            // It is ignored.
            pthread_kill(sleeping, SIGWINCH);
            pthread_create(&thread, NULL, malloc, NULL), pthread_join(thread, NULL);
            pthread_barrier_init(&barrier, NULL, 2);
            pthread_create(&thread, NULL, holder, &barrier), pthread_barrier_wait(&barrier);
            int status = -1;
            if (fork() == 0) _exit(execlp("sleep", "sleep", "0.1", NULL));
            wait(&status);
            printf("%d %d\n", signals, status);
        }
        int main(void) {
            signal(SIGUSR1, count);
            pthread_create(&sleeping, NULL, sleeper, NULL);
            return atexit(at_exit) + 5;
        }"#;
    let dir = Scratch::new();
    let app = dir.compile_text("app.c", text, &["-w"]);
    let (finished, trace) = dir.record(&[&app]).flag("graph").flag("no-children").finish();
    assert_eq!(finished.exits(5).stdout, "1 0\n");
    let last = graphs(&trace).pop().unwrap();
    assert_eq!(last.info.reason, GraphReason::End);
    assert_eq!(last.reached_from("holder").bytes, 777);
}

#[test]
fn exits_do_not_queue_for_their_graphs() {
    let dir = Scratch::new();
    let app = dir.compile("programs/exit_pileup.c", &[]);
    let (finished, trace) = dir.record(&[&app]).flag("graph").finish();
    assert_eq!(finished.success().stdout, "refused 0\n");
    let at_exit = graphs(&trace).iter().filter(|it| it.info.reason == GraphReason::End).count();
    assert!(at_exit > 1);
    assert_eq!(trace.text(&[]).contains("were skipped"), at_exit < 301);
    assert_graph_at_exit(&trace);
}

#[test]
fn a_reaper_that_waits_for_all_its_children_finds_none_of_ours() {
    if !have_root() {
        return;
    }
    let text = r#"#include <sys/prctl.h>
        #include <sys/wait.h>
        #include <stdlib.h>
        #include <unistd.h>
        int main(int count, char **arguments) {
            if (count > 1) return prctl(PR_SET_CHILD_SUBREAPER, 1) || execvp(arguments[1], arguments + 1);
            int is_reaper = 0;
            void *volatile block = malloc(77);
            prctl(PR_GET_CHILD_SUBREAPER, &is_reaper);
            return wait(NULL) != -1 || !(is_reaper || getpid() == 1);
        }"#;
    let dir = Scratch::new();
    let (app, preload) =
        (dir.compile_text("app.c", text, &[]), format!("LD_PRELOAD={}", library()));
    for reaper in [&CONTAINER[..], &[&app]] {
        dir.run(&[reaper, &["env", &preload, "HEAPTRACE_OUTPUT=trace.htr", &app]].concat())
            .success();
        let trace = Trace::at(&dir.join("trace.htr"));
        trace.wait_until_closed();
        assert_eq!(trace.complete_report()["totals"]["live_bytes"], 77);
    }
}

#[test]
fn a_process_1_with_threads_leaves_a_whole_trace() {
    if !have_root() {
        return;
    }
    let dir = Scratch::new();
    let app = dir.compile("programs/threaded_exit.c", &[]);
    let preload = format!("LD_PRELOAD={}", library());
    for graph in ["HEAPTRACE_GRAPH=0", "HEAPTRACE_GRAPH=1"] {
        let command =
            ["env", &preload, graph, "HEAPTRACE_OUTPUT=trace.htr", &app, "return", "watch"];
        let finished = dir.run(&[&CONTAINER[..], &command].concat()).exits(7);
        assert_eq!(finished.stdout, "ready\nbuffered\n");
        let trace = Trace::at(&dir.join("trace.htr"));
        assert!(trace.complete_report()["totals"]["live_bytes"].as_u64() > Some(32 << 20));
        if graph.ends_with('1') {
            assert_graph_at_exit(&trace);
        }
    }
}

#[test]
fn run_reaps_orphans_as_process_1() {
    if !have_root() {
        return;
    }
    let dir = Scratch::new();
    // A zombie keeps its folder.
    let script = "orphan=$(sh -c 'sleep 0.1 >&- & echo $!'); while [ -e /proc/$orphan ]; do sleep 0.05; done; exit 9";
    let command = [&binary(), "run", "-q", "-o", "trace.htr", "sh", "-c", script];
    dir.run(&[&CONTAINER[..], &command].concat()).exits(9);
}

#[test]
fn run_ends_with_its_command_as_process_1() {
    if !have_root() {
        return;
    }
    let dir = Scratch::new();
    let command = [&binary(), "run", "-o", "trace.htr", "sh", "-c", "sleep 1000 & exit 2"];
    let summary = dir.run(&[&CONTAINER[..], &command].concat()).exits(2).stderr;
    assert!(summary.contains("status 2"), "{summary}");
    Trace::at(&dir.join("trace.htr")).complete_report();
}
