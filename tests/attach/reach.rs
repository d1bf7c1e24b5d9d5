//! Root reaches other users, namespaces and jails.

use std::fs;

use super::{Attached, descriptors_of, obedient, order, ready};
use crate::support::{Running, Scratch, children, have, have_root};

fn records(dir: &Scratch, program: &mut Running, pid: u32, orders: &[&str]) -> [u64; 3] {
    let attached = Attached::to(dir, pid, &[]);
    order(program, orders);
    let trace = attached.detach();
    let report = trace.complete_report();
    assert!(report["sites"][0]["frames"][0]["file"].as_str().unwrap().ends_with("obedient.c"));
    let made = trace.sums("allocations");
    order(program, &["pristine"]);
    ["kept", "in_child", "in_program"].map(|function| made.of(function))
}

fn only_child(pid: u32) -> u32 {
    let [child] = children(pid)[..] else { panic!("{pid} does not have one child") };
    child
}

#[test]
fn another_users_process() {
    if !have_root() {
        return;
    }
    let dir = Scratch::new();
    let mut program = obedient(&dir, &[]);
    order(&mut program, &["user 65534"]);
    let pid = program.pid();
    assert_eq!(records(&dir, &mut program, pid, &["keep 3", "fork", "exec"]), [3, 1, 1]);
}

/// Runs the program from a tmpfs that only it can see, with none of our files in sight.
fn container(dir: &Scratch, last_step: &str) -> Running {
    let app = dir.compile("programs/obedient.c", &[]);
    let script = format!(
        "set -e; mkdir root; mount -t tmpfs none root; cd root; mkdir proc tmp old
         for file in $(ldd {app} | grep -o '/[^ ]*'); do cp --parents $file .; done
         cp {app} app; mount -t proc none proc; {last_step}; exec chroot . /app"
    );
    let namespaces = ["unshare", "--mount", "--pid", "--net", "--fork", "--kill-child"];
    ready(dir.command(&namespaces).args(["sh", "-c", &script]))
}

#[test]
fn a_container_with_symbols_from_its_deleted_file() {
    if !have_root() || !have("unshare") {
        return;
    }
    let dir = Scratch::new();
    let mut program = container(&dir, "true");
    fs::remove_file(dir.join("obedient")).unwrap();
    let (outer, inner) = (program.pid(), only_child(program.pid()));
    assert_eq!(records(&dir, &mut program, outer, &["keep 3", "fork", "exec"]), [3, 1, 1]);
    fs::remove_file(format!("/proc/{inner}/root/app")).unwrap();
    assert_eq!(records(&dir, &mut program, inner, &["keep 4"]), [4, 0, 0]);
}

#[test]
fn a_read_only_container() {
    if !have_root() || !have("unshare") {
        return;
    }
    let dir = Scratch::new();
    let mut program = container(&dir, "mount -o remount,ro .");
    order(&mut program, &["user 65534"]);
    let pid = only_child(program.pid());
    let descriptors = descriptors_of(pid);
    for _ in 0..2 {
        assert_eq!(records(&dir, &mut program, pid, &["keep 3", "fork"]), [3, 1, 0]);
        assert_eq!(descriptors_of(pid), descriptors);
    }
}

#[test]
fn an_empty_jail() {
    if !have_root() {
        return;
    }
    let dir = Scratch::new();
    fs::create_dir(dir.join("jail")).unwrap();
    let mut program = obedient(&dir, &[]);
    order(&mut program, &["chroot jail", "user 65534"]);
    let pid = program.pid();
    assert_eq!(records(&dir, &mut program, pid, &["keep 3"]), [3, 0, 0]);
}
