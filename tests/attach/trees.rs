//! The descendants that a process already has.

use super::{Attached, order, ready};
use crate::support::{Running, Scratch, Trace, binary, wait_until};

#[test]
fn children_that_live_in_a_signal_handler_are_reached() {
    let dir = Scratch::new();
    let server = dir.compile("programs/handler_children.c", &[]);
    let mut program = ready(&mut dir.command(&[&server, "plain", &"room".repeat(10)]));
    let attached = Attached::to(&dir, program.pid(), &[]);
    assert!(attached.collector.stderr().contains("and 4 descendants"));
    order(&mut program, &["1", "2"]);
    let trace = attached.detach();
    order(&mut program, &["3"]);
    trace.complete_report();
    assert_eq!(trace.sums("allocated-bytes").of("serve"), 4 * 2 * 10_000);
    let text = trace.text(&[]);
    assert!(text.starts_with("heaptrace: server (pid") && text.contains("5 of 5 proc"), "{text}");
}

#[test]
fn those_that_are_not_reached_hold_up_no_other_and_are_counted() {
    let dir = Scratch::new();
    let server = dir.compile("programs/handler_children.c", &[]);
    let mut program = ready(&mut dir.command(&[&server, "stuck"]));
    let (pid, trace) = (program.pid().to_string(), Trace::at(&dir.join("t.htr")));
    let collector =
        Running::spawn(&mut dir.command(&[&binary(), "attach", &pid, "-o", &trace.path]));
    wait_until("the last child", || {
        order(&mut program, &["1"]);
        trace.read("report", &[]).stdout.contains("serve")
    });
    dir.heaptrace(&["detach", &pid]).success();
    let summary = collector.finish().success().stderr;
    assert!(summary.contains("2 of 5 processes") && summary.contains("(3 processes)"), "{summary}");
    order(&mut program, &["2"]);
    trace.read("check", &["--max-peak", "1T"]).exits(1);
    trace.read("check", &["--max-peak", "1T", "--allow", "untraced"]).success();
}
