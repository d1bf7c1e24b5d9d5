//! Attaching to programs that are already running.

mod counts;
mod earlier;
mod graphs;
mod harmless;
mod paused;
mod reach;
mod refusals;
mod trees;

use std::process::Command;

use crate::support::{Running, Scratch, Trace, binary, wait_until};

/// A running `heaptrace attach`.
pub struct Attached<'a> {
    dir: &'a Scratch,
    pid: String,
    pub collector: Running,
    pub trace: Trace,
}

impl<'a> Attached<'a> {
    #[track_caller]
    pub fn to(dir: &'a Scratch, pid: u32, options: &[&str]) -> Self {
        let (pid, path) = (pid.to_string(), dir.join("attached.htr"));
        let mut command = dir.command(&[&binary(), "attach", &pid, "-o", &path]);
        Self { dir, pid, collector: attached(command.args(options)), trace: Trace::at(&path) }
    }

    #[track_caller]
    pub fn detach(self) -> Trace {
        self.dir.heaptrace(&["detach", &self.pid]).success();
        self.collector.finish().success();
        self.trace
    }
}

/// Starts a `heaptrace attach`, and waits until it records.
#[track_caller]
fn attached(command: &mut Command) -> Running {
    let mut collector = Running::spawn(command);
    wait_until("the attach", || !collector.is_running() || collector.stderr().contains('\n'));
    assert!(collector.stderr().contains("attached to pid"), "{}", collector.stderr());
    collector
}

/// Starts a program, and waits for its first line.
#[track_caller]
pub fn ready(command: &mut Command) -> Running {
    let program = Running::spawn(command);
    assert_eq!(program.line(1), "ok");
    program
}

fn obedient(dir: &Scratch, flags: &[&str]) -> Running {
    ready(&mut dir.command(&[&dir.compile("programs/obedient.c", flags)]))
}

#[track_caller]
pub fn order(program: &mut Running, orders: &[&str]) {
    orders.iter().for_each(|order| assert_eq!(program.ask(order), "ok", "{order}"));
}

fn descriptors_of(pid: u32) -> usize {
    std::fs::read_dir(format!("/proc/{pid}/fd")).unwrap().count()
}

/// The size that a report gives for `AllocatedBeforeCollection`.
fn earlier_bytes(trace: &Trace) -> u64 {
    let report = trace.complete_report();
    let mut sites = report["sites"].as_array().unwrap().iter();
    let site = sites.find(|site| site["frames"][0]["function"] == "AllocatedBeforeCollection");
    site.unwrap()["live_bytes"].as_u64().unwrap()
}
