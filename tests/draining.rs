//! The thread that drains the rings does nothing slow, as its system calls show.

use std::fs;

use crate::support::{Running, Scratch, Trace, binary, have, source_path, wait_until};

/// Gives the collector every reason to look into it: libraries with and without a build id, memory
/// that no hook sees, a snapshot of its own, a fork, an exec, and an exit that is worth measuring.
const PROGRAM: &str = r#"
#include <dlfcn.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>
#include "heaptrace.h"
void *volatile kept;
int main(int count, char **words) {
    kept = memset(mmap(0, 32 << 20, 3, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0), 1, 32 << 20);
    for (int i = 1; i < count; i++) {
        void *library = dlopen(words[i], RTLD_NOW);
        unlink(words[i]);
        ((void (*)(void))dlsym(library, "plugin_site"))();
    }
    heaptrace_snapshot("own");
    if (fork() == 0) {
        kept = malloc(100);
        execl("/bin/true", "true", NULL);
    }
    wait(NULL);
    printf("%d\n", getpid());
    fflush(stdout);
    while (getchar() != EOF) {}
}
"#;

const PLUGIN: &str =
    "#include <stdlib.h>\nvoid *kept; void plugin_site(void) { kept = malloc(7); }";

/// The file that a line of `strace -y` opens, reads or lists. Sockets and the like have no path.
fn file_of(call: &str) -> Option<&str> {
    let path = match call.starts_with("open") {
        true => call.split('"').nth(1)?,
        false => call.split(['<', '>']).nth(1)?,
    };
    path.starts_with(['/', '.']).then_some(path)
}

/// Whether reading it takes the same short time for any process.
fn is_cheap(path: &str) -> bool {
    let is_small = ["/statm", "/stat", "/status"].iter().any(|name| path.ends_with(name));
    // The collector reopens the shared memory, for a lock of its own.
    path.starts_with("/proc/self/fd/") || (path.starts_with("/proc/") && is_small)
}

#[test]
fn modules_and_mappings_are_read_by_other_threads() {
    if !have("strace") {
        return;
    }
    let dir = Scratch::new();
    let app = dir.compile_text("app.c", PROGRAM, &["-I", &source_path("../preload/include")]);
    let plugin = dir.write("plugin.c", PLUGIN);
    dir.compile_as("id.so", &plugin, &["-shared", "-fPIC", "-Wl,--build-id"]);
    dir.compile_as("no-id.so", &plugin, &["-shared", "-fPIC", "-Wl,--build-id=none"]);
    let calls = "trace=/^open,/^p?read,getdents64,process_vm_readv,/^epoll_p?wait,/^write,fsync";
    let strace = ["strace", "-ff", "-y", "-o", "calls", "-e", calls];
    let run = [&binary(), "run", "-o", "trace.htr", &app, "./id.so", "./no-id.so"];
    let program = Running::spawn(&mut dir.command(&[&strace[..], &run].concat()));
    let (pid, trace) = (program.line(1), Trace::at(&dir.join("trace.htr")));
    dir.heaptrace(&["snapshot", pid.trim(), "--name", "outside"]).success();
    let collector = trace.collector_pid();
    wait_until("the growth to be noticed", || trace.text(&[]).contains("anonymous memory"));
    program.finish().success();

    // The slow work has been done, by some thread.
    assert_eq!(trace.sums("live-bytes").of("plugin_site"), 14);
    for moment in ["own", "outside", "end"] {
        let split = &trace.report(&["--resident", "--at", moment])["resident"];
        assert!(split["mapped_bytes"].as_u64() >= Some(32 << 20), "{moment}: {split}");
    }

    // The main thread drains. Only its passes use epoll, so the first and last call enclose them.
    let log = fs::read_to_string(dir.join(&format!("calls.{collector}"))).unwrap();
    let passes = &log[log.find("\nepoll_").unwrap()..log.rfind("\nepoll_").unwrap()];
    assert!(passes.lines().filter_map(file_of).any(|path| path.ends_with("/statm")), "{passes}");
    let is_slow = |call: &&str| {
        call.starts_with("process_vm_readv") || file_of(call).is_some_and(|path| !is_cheap(path))
    };
    let slow = Vec::from_iter(passes.lines().filter(is_slow));
    assert!(slow.is_empty(), "{}", slow.join("\n"));
}
