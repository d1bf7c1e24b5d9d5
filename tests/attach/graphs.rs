//! Heap graphs of blocks that are older than the recording.

use std::net::TcpListener;

use heaptrace_collector::trace::{Amount, GraphReason};

use super::Attached;
use crate::graphs::{graphs, snapshot, sum};
use crate::support::{Running, Scratch, assert_has, binary, have, wait_until};

#[test]
fn older_blocks_come_from_all_of_glibcs_heaps_and_none_of_its_caches() {
    let dir = Scratch::new();
    let app = dir.compile("programs/graph_list.c", &["-pthread"]);
    let mut program = Running::spawn(dir.command(&[&app, "1000"]).env("WIDE", "1"));
    let pid = program.line(1);
    let attached = Attached::to(&dir, program.pid(), &["--graph"]);
    let first = snapshot(&dir, &pid, &attached.trace);
    program.ask("500");
    let last = graphs(&attached.detach()).pop().unwrap();
    program.finish().success();

    assert_eq!((last.info.reason, &last.info.blind_spots), (GraphReason::End, &vec![]));
    assert_eq!(last.reached_from("g_list").count, 3001);
    assert_eq!(last.reached_from("g_wide").count, 700);
    assert_eq!(last.reached_from("g_large"), Amount { count: 1, bytes: (4 << 20) + 4096 - 16 });
    assert_eq!(sum(last.unreachable()), Amount { count: 10, bytes: 10_000 });
    assert_eq!(last.graph.nodes.iter().filter(|node| node.born.0 > 0).count(), 1000);
    let id = |taken: &crate::graphs::Taken| taken.graph.ids[taken.sized((4 << 20) + 4096 - 16)];
    assert_eq!(id(&first), id(&last));
}

#[test]
fn older_blocks_come_from_tcmallocs_heap_too() {
    let tcmalloc = crate::allocators::paths().find(|path| path.contains("tcmalloc")).unwrap();
    if !have(&tcmalloc) {
        return;
    }
    let dir = Scratch::new();
    let app = dir.compile("programs/graph_list.c", &["-pthread"]);
    let mut program = Running::spawn(dir.command(&[&app, "100"]).env("LD_PRELOAD", tcmalloc));
    let pid = program.line(1);
    let attached = Attached::to(&dir, program.pid(), &[]);
    program.ask("500");
    let taken = snapshot(&dir, &pid, &attached.trace);
    attached.detach();
    assert!(taken.info.proves_leaks());
    // The ten leaks of 1,000 bytes, in their size class.
    assert_eq!(Vec::from_iter(taken.unreachable().iter().map(|it| it.size)), [1024; 10]);
    // Two for each of 600 entries, the leaks, two more of the program's, and a few of the runtime's.
    assert!((1212..1250).contains(&taken.info.live.count), "{:?}", taken.info.live);
}

#[test]
fn a_summary_names_the_command_for_what_it_lacks() {
    let dir = Scratch::new();
    let app = dir.compile("programs/graph_list.c", &["-pthread"]);
    let mut program = Running::spawn(&mut dir.command(&[&app, "1000"]));
    let pid = program.line(1);
    let advice = format!("`heaptrace attach {pid} --graph`");
    for (options, wanted, unwanted) in
        [(&[][..], &*advice, "OLDER"), (&["--graph"][..], "`heaptrace run`", &*advice)]
    {
        let attached = Attached::to(&dir, program.pid(), options);
        program.ask("50");
        dir.heaptrace(&["detach", &pid]).success();
        let summary = attached.collector.finish().success().stderr;
        assert!(summary.contains(wanted) && !summary.contains(unwanted), "{summary}");
    }
    program.finish().success();
}

/// The graph needs a download, which the server holds up until the progress has been shown.
#[test]
fn a_long_wait_for_the_last_graph_is_not_silent() {
    let dir = Scratch::new();
    let app = dir.compile("programs/graph_list.c", &["-pthread", "-g0"]);
    let program = Running::spawn(&mut dir.command(&[&app, "100"]));
    let pid = program.line(1);
    let server = TcpListener::bind("127.0.0.1:0").unwrap();
    let mut command = dir.command(&[&binary(), "attach", &pid, "--graph", "--duration", "100ms"]);
    command.env("DEBUGINFOD_URLS", format!("http://{}", server.local_addr().unwrap()));
    command.envs([("DEBUGINFOD_TIMEOUT", "0"), ("DEBUGINFOD_CACHE_PATH", "cache")]);
    let attach = Running::spawn(&mut command);
    let line = "heaptrace: finishing the trace: ";
    wait_until("a line of progress", || attach.stderr().contains(line));
    drop(server);
    assert_has(&attach.finish().success().stderr, &["downloading debug info", "OLDER"]);
    program.finish().success();
}
