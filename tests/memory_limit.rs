//! What needs a kernel of its own, from `scripts/vm`: a cgroup's memory limit, and Yama.
//!
//! Booting is slow, so one test runs all cases. Each leaves its results in files named after it.

use std::fs;

use crate::support::{Scratch, Trace, binary, have, library, skip, source_path};

/// The program takes three quarters of the limit. The collector's table of its blocks is too much.
const GUEST: &str = r#"
set -eu
shared=$PWD
# Here their pages are charged to no case, so the kernel can't make room by dropping them.
cp heaptrace libheaptrace.so heartbeat leak /var/tmp
cd /var/tmp

limited() (
    name=$1 group=$(mktemp -d /sys/fs/cgroup/XXXXXX)
    shift
    echo 100M >$group/memory.max
    echo 0 >$group/memory.swap.max
    status=0
    sh -c 'echo $$ >$0/cgroup.procs && exec "$@"' $group "$@" \
        sh -c './heartbeat 55 1 24 && exit 7' >$name.out 2>$name.err || status=$?
    echo $status >$name.status
    # A collector that the library started may outlive the program.
    while grep -q 'populated 1' $group/cgroup.events; do sleep 0.1; done
    sed -n 's/^oom_kill //p' $group/memory.events >$name.kills
    cp $name.* "$shared"
)
# The kernel may kill again before its first victim's pages are free. The collector has a second
# process for that, but an emulated processor can stall for longer than it lasts.
traced() {
    limited "$@"
    [ "$(cat $1.kills)" -le 2 ] || limited "$@"
}
limited alone env
traced run ./heaptrace run -o run.htr --
traced process-1 unshare --pid --fork --mount-proc ./heaptrace run -o process-1.htr --
traced preload env LD_PRELOAD=$PWD/libheaptrace.so HEAPTRACE_OUTPUT=preload.htr

echo 1 >/proc/sys/kernel/yama/ptrace_scope
setpriv --reuid=nobody --regid=nogroup --clear-groups ./heaptrace run --graph -o yama.htr -- ./leak
cp yama.htr "$shared"
"#;

const LEAK: &str = "#include <stdlib.h>
void *volatile latest;
int main(void) {
    for (int i = 0; i < 10; i++) latest = malloc(1000);
    latest = malloc(50);
}";

/// How a case ended.
#[derive(Debug, PartialEq)]
struct Ending {
    status: u32,
    printed_its_line: bool,
    kernel_has_killed: bool,
}

#[test]
fn the_kernel_kills_only_the_collector_and_yama_allows_the_exit_graph() {
    if !cfg!(target_arch = "x86_64") {
        return skip("scripts/vm needs x86-64");
    }
    if !["apt-get", "cpio", "depmod"].into_iter().all(have) {
        return;
    }
    let dir = Scratch::new();
    dir.compile("programs/heartbeat.c", &["-fno-builtin"]);
    dir.compile_text("leak.c", LEAK, &[]);
    // The guest reads this machine's files slowly.
    dir.run(&["strip", "-o", "heaptrace", &binary()]).success();
    fs::copy(library(), dir.join("libheaptrace.so")).unwrap();

    // The script has a deadline of its own, which allows for emulation on a busy machine.
    let mut vm = dir.command(&[&source_path("../scripts/vm"), GUEST]);
    let guest = vm.env("VM_SECONDS", "900").output().unwrap();
    let said = String::from_utf8_lossy(&[guest.stdout, guest.stderr].concat()).into_owned();
    assert!(guest.status.success(), "{}: {said}", guest.status);

    let leaks = Trace::at(&dir.join("yama.htr")).read("leaks", &["--json"]).json();
    assert_eq!(leaks["graphs"][0]["at_end"], true, "{leaks}\n{said}");
    assert_eq!(leaks["leaked_bytes"], 10_000, "{leaks}");

    let read = |case, kind| fs::read_to_string(dir.join(&format!("{case}.{kind}"))).unwrap();
    let ending = |case| Ending {
        status: read(case, "status").trim().parse().unwrap(),
        printed_its_line: read(case, "out").starts_with("longest stall"),
        kernel_has_killed: read(case, "kills").trim() != "0",
    };
    let unharmed =
        |kernel_has_killed| Ending { status: 7, printed_its_line: true, kernel_has_killed };
    assert_eq!(ending("alone"), unharmed(false));

    let traced = ["run", "process-1", "preload"];
    assert_eq!(
        traced.map(|case| (case, ending(case))),
        traced.map(|case| (case, unharmed(true))),
        "{:#?}",
        traced.map(|case| read(case, "err"))
    );
    for case in traced {
        let report = Trace::at(&dir.join(&format!("{case}.htr"))).report(&[]);
        assert_eq!(report["complete"], false, "{case}");
    }
}
