//! redis and valkey, as built from their sources with the bundled jemalloc.

use heaptrace_collector::trace::Node;

use super::assert_first_screen_names;
use crate::attach::Attached;
use crate::graphs::snapshot;
use crate::support::{Running, Scratch, Trace, have, server, wait_for};

/// Without thread caches, jemalloc's statistics count only the blocks that the program has.
const NO_CACHES: (&str, &str) = ("JE_MALLOC_CONF", "tcache:false");

const SETTINGS: [&str; 8] =
    ["--port", "0", "--unixsocket", "socket", "--save", "", "--enable-debug-command", "yes"];

fn ask(dir: &Scratch, command: &str) -> String {
    let words = Vec::from_iter(["redis-cli", "-s", "socket"].into_iter().chain(command.split(' ')));
    dir.run(&words).stdout
}

fn number_after(label: &str, text: &str) -> Option<u64> {
    text.split_once(label)?.1.split(|it: char| !it.is_ascii_digit()).next()?.parse().ok()
}

/// jemalloc has four size classes to each doubling. These servers space the smallest by 8 bytes.
fn size_class(node: &Node) -> u64 {
    node.size.max(1).next_multiple_of((node.size.next_power_of_two() / 8).max(8))
}

/// The recorded blocks grow by as much as jemalloc says, while keys are added and some deleted.
fn fill(dir: &Scratch, pid: u64, trace: &Trace) {
    let measure = || {
        let own = number_after("Allocated: ", &ask(dir, "MEMORY MALLOC-STATS")).unwrap();
        let nodes = snapshot(dir, &pid.to_string(), trace).graph.nodes;
        (own, nodes.iter().filter(|node| !node.is_older()).map(size_class).sum::<u64>())
    };
    let before = measure();
    for command in ["DEBUG POPULATE 30000 gone 90", "FLUSHALL SYNC", "DEBUG POPULATE 30000 key 700"]
    {
        assert_eq!(ask(dir, command), "OK\n");
    }
    let after = measure();
    let (own, recorded) = (after.0 - before.0, after.1 - before.1);
    assert!(own > 30_000 * 700 && own.abs_diff(recorded) < own / 200, "{own} and {recorded}");
}

fn check(name: &str) {
    let Some(program) = server(name).filter(|_| have("redis-cli")) else { return };
    let command = [&[program.as_str()], &SETTINGS[..]].concat();
    let pid_in = |dir: &Scratch| {
        wait_for("the server", || number_after("process_id:", &ask(dir, "INFO server")))
    };
    let check_report = |trace: Trace| {
        trace.complete_report();
        assert!(trace.sums("live-bytes").of("debugCommand") > 30_000 * 700);
        assert_first_screen_names(&trace, &[], &["debugCommand"]);
    };

    let dir = Scratch::new();
    let (running, trace) = dir.record(&command).env(NO_CACHES.0, NO_CACHES.1).spawn();
    fill(&dir, pid_in(&dir), &trace);
    ask(&dir, "SHUTDOWN NOSAVE");
    running.finish().success();
    check_report(trace);

    let running = Running::spawn(dir.command(&command).envs([NO_CACHES]));
    let pid = pid_in(&dir);
    let attached = Attached::to(&dir, running.pid(), &[]);
    fill(&dir, pid, &attached.trace);
    check_report(attached.detach());
    ask(&dir, "SHUTDOWN NOSAVE");
    running.finish().success();
}

#[test]
fn redis_agrees_with_its_jemalloc() {
    check("redis-server");
}

#[test]
fn valkey_agrees_with_its_jemalloc() {
    check("valkey-server");
}
