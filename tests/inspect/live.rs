//! A running process is only paused and read.

use std::fs;
use std::thread::{self, sleep};
use std::time::Duration;

use super::{Answer, SMALL, app, gcore, inspect, start, wait_until_idle};
use crate::support::{Running, Scratch, assert_has, have_root, proc_file, wait_until};

#[test]
fn nothing_is_loaded_or_written_and_the_program_goes_on() {
    let dir = Scratch::new();
    let mut program = start(&dir, &format!("exec {}", app()));
    let pid = program.pid();
    // A page of code that is written to counts as anonymous.
    let state = || {
        let text = proc_file(pid, "smaps");
        let lines = text.lines().filter(|it| it.contains('-') || it.starts_with("Anonymous:"));
        Vec::from_iter(lines.map(str::to_owned))
    };
    let before = state();
    inspect(&dir, "live.htr", &[&pid.to_string()]);
    assert_eq!(state(), before);
    assert!(program.ask("5").starts_with(&pid.to_string()));
    program.finish().success();
}

#[test]
fn the_library_that_an_attach_has_left_changes_nothing() {
    let dir = Scratch::new();
    let program = start(&dir, &format!("exec {}", app()));
    let pid = program.pid().to_string();
    let before = Answer::of(&inspect(&dir, "before.htr", &[&pid]).0);
    dir.heaptrace(&["attach", &pid, "-q", "--duration", "10ms"]).success();
    let after = Answer::of(&inspect(&dir, "after.htr", &[&pid]).0);
    assert_eq!(after.holders["g_sessions"], before.holders["g_sessions"]);
    assert!(after.is_conclusive, "{after:?}");
}

#[test]
fn a_wait_ends_when_it_would_have() {
    let dir = Scratch::new();
    let app = dir.compile("programs/blocked.c", &[]);
    let check = |call: &str| {
        let mut program = Running::spawn(&mut dir.command(&[&app, call]));
        program.line(1);
        wait_until_idle(program.pid());
        // Of the 4 s for which they wait. One that starts over then is too late.
        sleep(Duration::from_millis(2200));
        let pid = program.pid().to_string();
        let said = dir.heaptrace(&["inspect", &pid, "-q", "-o", &format!("{call}.htr")]);
        assert!(said.status == 0 || !program.is_running(), "{call}: {said:?}");
        if !call.starts_with("timed_") {
            program.send("go");
        }
        program.finish().success();
        said.status == 0
    };
    let calls =
        "timed_epoll_wait timed_epoll_pwait2 timed_sigtimedwait timed_nanosleep epoll_wait read";
    thread::scope(|scope| {
        for call in calls.split(' ') {
            // A busy machine can let the wait end first.
            scope.spawn(move || assert!((0..5).any(|_| check(call)), "{call} was never inspected"));
            sleep(Duration::from_millis(200));
        }
    });
}

#[test]
fn a_transfer_is_not_cut_short() {
    let dir = Scratch::new();
    let app = dir.compile("programs/blocked.c", &[]);
    let check = |call: &str| {
        let mut program = Running::spawn(&mut dir.command(&[&app, call]));
        program.line(1);
        wait_until_idle(program.pid());
        let output = format!("{call}.htr");
        let said = dir.heaptrace(&["inspect", &program.pid().to_string(), "-o", &output]).exits(2);
        assert_has(&said.stderr, &["a pause could cut short", "attach"]);
        assert!(!fs::exists(dir.join(&output)).unwrap());
        program.send("go");
        program.finish().success();
    };
    thread::scope(|scope| {
        for call in ["write_to_pipe", "sendmsg", "recv"] {
            scope.spawn(move || check(call));
        }
    });
}

#[test]
fn a_transfer_that_moves_on_is_not_cut_short() {
    let text = r#"#include <poll.h>
        #include <stdio.h>
        #include <unistd.h>
        static char bytes[1 << 28];
        int main(void) {
            int ends[2];
            if (pipe(ends)) return 2;
            if (!fork()) {
                close(ends[1]);
                while (!poll(&(struct pollfd){0, POLLIN}, 1, 1) && read(ends[0], bytes, 4096) > 0) {}
                while (read(ends[0], bytes, 1 << 16) > 0) {}
                return 0;
            }
            puts("ok"), fflush(stdout);
            return write(ends[1], bytes, sizeof bytes) != sizeof bytes;
        }"#;
    let dir = Scratch::new();
    let app = dir.compile_text("app.c", text, &[]);
    let mut program = Running::spawn(&mut dir.command(&[&app]));
    program.line(1);
    wait_until("the write", || proc_file(program.pid(), "syscall").contains(" 0x10000000 "));
    let said = dir.heaptrace(&["inspect", &program.pid().to_string()]).exits(2);
    assert_has(&said.stderr, &["a pause could cut short"]);
    program.send("go");
    program.finish().success();
}

#[test]
fn a_containers_files_are_found_and_its_core_needs_them() {
    if !have_root() {
        return;
    }
    let dir = Scratch::new();
    fs::create_dir(dir.join("inside")).unwrap();
    // Only the process has these files, and its C library at this path.
    let inner = format!(
        "mount -t tmpfs none inside && cp {} inside/app && cp $(gcc -print-file-name=libc.so.6) inside \
         && LD_LIBRARY_PATH=$PWD/inside exec inside/app",
        app()
    );
    let program = start(&dir, &format!("{SMALL}; exec unshare --mount sh -c '{inner}'"));
    let answer = Answer::of(&inspect(&dir, "live.htr", &[&program.pid().to_string()]).0);
    answer.assert_right("a container");

    let Some(core) = gcore(&dir, program.pid()) else { return };
    let said = dir.heaptrace(&["inspect", &core]).exits(2).stderr;
    assert_has(&said, &["can't open its executable", "inside/app", "--exe", "--sysroot"]);
    let root = format!("/proc/{}/root", program.pid());
    assert_eq!(Answer::of(&inspect(&dir, "root.htr", &[&core, "--sysroot", &root]).0), answer);
    let (trace, summary) = inspect(&dir, "exe.htr", &[&core, "--exe", app()]);
    assert_has(&summary, &["libc.so.6", "--sysroot"]);
    let lacking = Answer::of(&trace);
    assert_eq!(
        (lacking.holders["g_sessions"], lacking.is_conclusive),
        (answer.holders["g_sessions"], false)
    );
}

#[test]
fn mistakes_are_named_and_leave_no_file() {
    let dir = Scratch::new();
    let program = start(&dir, &format!("exec {}", app()));
    let pid = program.pid().to_string();
    dir.write("notes.txt", "kept");
    for (arguments, cause) in [
        (&["4999999"][..], "there is no process 4999999"),
        (&[&pid, "--exe", app()], "are for a core"),
        (&[&pid, "-o", "notes.txt"], "notes.txt"),
        (&["absent"], "No such file"),
        (&["notes.txt"], "not a core file"),
        (&[app()], "a program or a library"),
    ] {
        assert_has(&dir.heaptrace(&[&["inspect"], arguments].concat()).exits(2).stderr, &[cause]);
    }
    assert_eq!(fs::read_dir(dir.path()).unwrap().count(), 1);
    assert_eq!(fs::read_to_string(dir.join("notes.txt")).unwrap(), "kept");
}

#[test]
fn the_summary_gives_the_main_path_and_the_memory_outside_the_blocks() {
    let text = r#"#include <stdio.h>
        #include <stdlib.h>
        #include <string.h>
        #include <sys/mman.h>
        struct page { struct page *next; void *text; } *g_pages;
        int main(void) {
            for (int i = 0; i < 1000; i++) {
                struct page *page = malloc(sizeof *page);
                *page = (struct page){g_pages, malloc(216)};
                g_pages = page;
            }
            memset(mmap(0, 20 << 20, 3, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0), 1, 20 << 20);
            return puts("ok"), fflush(stdout), getchar() != EOF;
        }"#;
    let dir = Scratch::new();
    let program = start(&dir, &format!("exec {}", dir.compile_text("app.c", text, &[])));
    let (_, summary) = inspect(&dir, "live.htr", &[&program.pid().to_string()]);
    assert_has(&summary, &["90% of it: g_pages -> page.next (x999) -> page.text", "besides   20."]);
}
