//! Taking heap graphs: what is in them, and that the program takes no harm.

use std::path::Path;

use heaptrace_collector::analysis;
use heaptrace_collector::trace::{
    Amount, Edge, Graph, GraphInfo, GraphReason, Id, Node, NodeId, Root, RootKind,
};

use crate::support::{
    Running, Scratch, Start, Trace, binary, have, is_own_platform, is_stopped, send_signal, status,
    thread_files, wait_for, wait_until,
};

pub struct Taken {
    pub info: GraphInfo,
    pub graph: Graph,
}

pub fn graphs(trace: &Trace) -> Vec<Taken> {
    let trace = analysis::open(Path::new(&trace.path)).unwrap();
    assert_eq!(trace.damage, None);
    let graphs = trace.graphs.iter();
    graphs.map(|it| Taken { info: it.info.clone(), graph: it.unpack(&trace).unwrap() }).collect()
}

pub fn snapshot(dir: &Scratch, pid: &str, trace: &Trace) -> Taken {
    dir.heaptrace(&["snapshot", pid, "--graph"]).success();
    graphs(trace).pop().unwrap()
}

pub fn wait_until_asleep(pid: &str) {
    wait_until("all threads to sleep", || {
        thread_files(pid, "stat").all(|stat| stat.contains(") S "))
    });
}

pub fn sum<'a>(nodes: impl IntoIterator<Item = &'a Node>) -> Amount {
    nodes.into_iter().map(|node| Amount { count: 1, bytes: node.size }).sum()
}

impl Taken {
    #[track_caller]
    pub fn sized(&self, size: u64) -> NodeId {
        let nodes: Vec<_> = self.graph.nodes.entries().filter(|it| it.1.size == size).collect();
        assert_eq!(nodes.len(), 1, "blocks of {size} bytes");
        nodes[0].0
    }

    fn holders(&self, size: u64) -> Vec<(&Root, Edge)> {
        let edges = self.graph.root_edges.iter().filter(|(_, edge)| edge.to == self.sized(size));
        edges.map(|(root, edge)| (&self.graph.roots[root], edge)).collect()
    }

    fn reached(&self, from: impl Fn(&Root) -> bool) -> Vec<bool> {
        let edges = self.graph.root_edges.iter().filter(|&(root, _)| from(&self.graph.roots[root]));
        let mut pending: Vec<NodeId> = edges.map(|(_, edge)| edge.to).collect();
        let mut reached = vec![false; self.graph.nodes.len()];
        while let Some(node) = pending.pop() {
            if !std::mem::replace(&mut reached[node.index()], true) {
                pending.extend(self.graph.edges.of(node).iter().map(|edge| edge.to));
            }
        }
        reached
    }

    pub fn reached_from(&self, name: &str) -> Amount {
        let reached = self.reached(|root| root.name == name);
        sum(self.graph.nodes.iter().zip(reached).filter(|it| it.1).map(|it| it.0))
    }

    pub fn unreachable(&self) -> Vec<&Node> {
        self.graph
            .nodes
            .iter()
            .zip(self.reached(|_| true))
            .filter(|it| !it.1)
            .map(|it| it.0)
            .collect()
    }
}

/// Those of `graph_roots.c`.
pub fn assert_roots(taken: &Taken, flags: &[&str]) {
    let main = Some("graph_roots");
    let register = if cfg!(target_arch = "x86_64") { "r9" } else { "x9" };
    for (size, kind, name, thread) in [
        (1001, RootKind::Global, "g_start", None),
        (1002, RootKind::Global, "g_table", None),
        (1003, RootKind::ThreadLocal, "t_local", main),
        (1004, RootKind::ThreadLocal, "t_local", Some("worker")),
        (1005, RootKind::Stack, "in_frame", Some("worker")),
        (1006, RootKind::Register, &format!("in_registers ({register})"), main),
        (1007, RootKind::Register, "in_registers (vector register)", main),
        (1008, RootKind::Stack, "interrupted", main),
        (1009, RootKind::Mapping, "anonymous mapping", None),
        (1010, RootKind::Mapping, "anonymous mapping", None),
        (1011, RootKind::ThreadLocal, "pthread descriptor", main),
        (1012, RootKind::Stack, "arguments and environment", main),
        (1017, RootKind::Untracked, "an epoll set", None),
        (1018, RootKind::Untracked, "room beyond a block's requested size", None),
    ] {
        // musl leaves no such room.
        if size == 1018 && flags.contains(&"musl") {
            continue;
        }
        let holders = taken.holders(size);
        let is_it =
            |root: &Root| (root.kind, &*root.name, root.thread.as_deref()) == (kind, name, thread);
        assert!(holders.iter().any(|it| is_it(it.0)), "{size} {flags:?}: {holders:?}");
    }
    assert_eq!(taken.holders(1006).len() + taken.holders(1007).len(), 2, "{flags:?}");
    assert_eq!(taken.unreachable(), [&taken.graph.nodes[taken.sized(1013)]]);
}

#[test]
fn each_kind_of_root_is_found_and_named() {
    let dir = Scratch::new();
    for flags in [&["-pthread"][..], &["-pthread", "-O0", "-no-pie"]] {
        let app = dir.compile("programs/graph_roots.c", flags);
        let (process, trace) = dir.record(&[&app]).spawn();
        let pid = process.line(1);
        wait_until_asleep(&pid);
        let taken = snapshot(&dir, &pid, &trace);
        assert_roots(&taken, flags);
        assert!(taken.holders(1016).iter().all(|(root, _)| root.name.starts_with("main")));
        let shape =
            |size| taken.holders(size).iter().map(|it| (it.1.offset, it.1.interior)).collect();
        assert_eq!((shape(1001), shape(1002)), (vec![(0, false)], vec![(8, true)]));
        let to_empty = Edge { offset: 40, to: taken.sized(0), ..Edge::default() };
        assert_eq!(taken.graph.edges.of(taken.sized(1001)), [to_empty]);
        assert_eq!((taken.info.reason, taken.info.blind_spots), (GraphReason::Requested, vec![]));
        process.finish().success();
    }
}

#[test]
fn threads_that_are_stopped_at_an_exit_keep_their_roots() {
    let dir = Scratch::new();
    for flags in [["-pthread", "-O0"], ["-pthread", "-O2"]] {
        let app = dir.compile("programs/graph_roots.c", &flags);
        let (process, trace) = dir.record(&[&app]).flag("graph").spawn();
        wait_until_asleep(&process.line(1));
        process.finish().success();
        let taken = graphs(&trace).pop().unwrap();
        assert!(taken.info.reason == GraphReason::End && taken.info.proves_leaks());
        assert_roots(&taken, &flags);
    }
}

#[test]
fn no_thread_runs_on_while_an_exit_waits_for_its_graph() {
    let dir = Scratch::new();
    let exit = |flags: &[&str], how, others, output| {
        let app = dir.compile("programs/threaded_exit.c", flags);
        let (process, trace) = dir.record(&[&app, how, others]).flag("graph").spawn();
        assert_eq!(process.finish().exits(7).stdout, output);
        let last = graphs(&trace).pop().filter(|it| it.info.reason == GraphReason::End);
        (last, trace.text(&[]).contains("no heap graph at its exit"))
    };
    for (how, others, output) in [
        ("return", "watch", "ready\nbuffered\n"),
        ("thread", "doze", "ready\nbuffered\n"),
        ("_exit", "doze", "ready\n"),
    ] {
        let (Some(last), false) = exit(&[], how, others, output) else { panic!("{how} {others}") };
        assert_eq!(last.reached_from("block"), Amount { count: 1, bytes: 32 << 20 });
        assert_eq!(last.unreachable(), [] as [&Node; 0], "{how} {others}");
    }

    let source = "int puts(const char *), on_exit(void *, void *);
        static void last(void) { puts(\"last\"); }
        __attribute__((constructor)) static void first(void) { on_exit(last, 0); }";
    let library = dir.compile_text("early.c", source, &["-shared", "-fPIC"]);
    let flags = ["-Wl,--no-as-needed", &library];
    assert!(matches!(exit(&flags, "return", "watch", "ready\nbuffered\nlast\n"), (Some(_), false)));
}

#[test]
fn a_graph_agrees_with_the_trace_and_ids_survive_realloc() {
    let dir = Scratch::new();
    let app = dir.compile("programs/graph_roots.c", &["-pthread"]);
    let (mut process, trace) = dir.record(&[&app]).start(Start::Preload).spawn();
    let pid = process.line(1);
    let first = snapshot(&dir, &pid, &trace);
    process.ask("move");
    process.ask("renew");
    let second = snapshot(&dir, &trace.collector_pid().to_string(), &trace);
    process.finish().success();

    let id = |taken: &Taken, size| taken.graph.ids[taken.sized(size)];
    assert_eq!(id(&first, 1014), id(&second, 1 << 20));
    assert_eq!(id(&first, 1001), id(&second, 1001));
    assert!(id(&first, 1004) < id(&first, 1001) && id(&first, 1001) < id(&first, 1002));
    assert!(first.graph.ids.iter().all(|&old| old < id(&second, 1015)));
    for (taken, name) in [(first, "snapshot-1"), (second, "snapshot-2")] {
        let (totals, nodes) = (&trace.report(&["--at", name])["totals"], sum(&*taken.graph.nodes));
        assert_eq!(
            (&totals["live_count"], &totals["live_bytes"]),
            (&nodes.count.into(), &nodes.bytes.into())
        );
    }
}

/// What memcheck calls definitely or indirectly lost, where it can run.
pub fn lost_by_valgrind(dir: &Scratch, command: &[&str]) -> Option<Amount> {
    (is_own_platform() && have("valgrind")).then_some(())?;
    let report = dir.run(&[&["valgrind"], command].concat()).stderr.replace(',', "");
    let lines = report.lines().filter_map(|line| {
        let rest = line.split_once("definitely lost:").or(line.split_once("indirectly lost:"))?.1;
        let numbers: Vec<u64> = rest.split(' ').filter_map(|word| word.parse().ok()).collect();
        Some(Amount { bytes: numbers[0], count: numbers[1] })
    });
    Some(lines.sum())
}

#[test]
fn what_is_unreachable_at_exit_is_what_valgrind_finds_lost() {
    let dir = Scratch::new();
    let app = dir.compile("programs/graph_leaks.c", &["-pthread"]);
    let unreachable = |ending: &str, start: Start| {
        let taken =
            graphs(&dir.record(&[&app, ending]).start(start).flag("graph").trace()).pop().unwrap();
        assert!(taken.info.reason == GraphReason::End && taken.info.proves_leaks());
        sum(taken.unreachable())
    };
    let before_the_end = Amount { count: 41 + 240 + 7 + 9, bytes: 984 + 48_240 + 1_057_582 + 1863 };
    for (ending, start) in [("exit", Start::Run), ("_exit", Start::Preload), ("thread", Start::Run)]
    {
        assert_eq!(unreachable(ending, start), before_the_end, "{ending}");
    }
    let after_return = unreachable("return", Start::Preload);
    assert_eq!(after_return, before_the_end + Amount { count: 1, bytes: 209 });
    assert_eq!(after_return, lost_by_valgrind(&dir, &[&app, "return"]).unwrap_or(after_return));
}

#[test]
fn one_graph_lies_near_the_peak() {
    let dir = Scratch::new();
    let app = dir.compile("programs/graph_list.c", &["-pthread"]);
    let (mut process, trace) = dir.record(&[&app, "0"]).flag("graph").spawn();
    process.line(1);
    process.ask("100000");
    let is_near = |it: &Taken| it.info.live.bytes as f64 >= 0.9 * (12_800_000 + (4 << 20)) as f64;
    let taken = wait_for("a graph near the peak", || graphs(&trace).pop().filter(is_near));
    assert_eq!(taken.info.reason, GraphReason::Growth);
    // A heap that was stopped in the middle of growing can't be walked, and may hide leaks.
    let leaked = Amount { count: 10, bytes: 10_000 };
    assert!(sum(taken.unreachable()) == leaked || !taken.info.blind_spots.is_empty());
    process.finish().success();
    let last = graphs(&trace).pop().unwrap();
    assert_eq!((last.reached_from("g_list").count, sum(last.unreachable())), (200_001, leaked));
}

#[test]
fn constant_graphs_disturb_nothing_and_find_no_false_leak() {
    let dir = Scratch::new();
    let app = dir.compile("programs/graph_stress.c", &["-pthread"]);
    let (process, trace) = dir.record(&[&app]).option("graph-every", "2ms").spawn();
    assert_eq!(process.line(2), "waited");
    wait_until("many graphs", || graphs(&trace).len() > 40);
    process.finish().success();
    assert_eq!(trace.complete_report()["warnings"], serde_json::json!([]));
    for taken in graphs(&trace) {
        assert_eq!(taken.unreachable(), [] as [&Node; 0], "at {:?}", taken.info.time);
    }
}

#[test]
fn a_recording_that_stops_early_ends_with_a_graph() {
    let dir = Scratch::new();
    let app = dir.compile("programs/graph_list.c", &["-pthread"]);
    let (mut process, trace) =
        dir.record(&[&app, "100"]).start(Start::Preload).flag("graph").spawn();
    process.line(1);
    send_signal(trace.collector_pid(), libc::SIGTERM);
    trace.wait_until_closed();
    let taken = graphs(&trace).pop().unwrap();
    assert_eq!((taken.info.reason, taken.reached_from("g_list").count), (GraphReason::End, 201));
    process.ask("1");
    process.finish().success();
}

#[test]
fn the_program_resumes_if_the_caller_or_the_collector_dies_or_stops() {
    let dir = Scratch::new();
    let app = dir.compile("programs/graph_list.c", &["-pthread"]);
    let (mut process, trace) = dir.record(&[&app, "300000"]).start(Start::Preload).spawn();
    let (pid, collector) = (process.line(1), trace.collector_pid());
    // The collector is frozen while it holds the program, so that what follows can't come too late.
    let catch = || loop {
        let taken_before = analysis::open(Path::new(&trace.path)).unwrap().graphs.len();
        let mut caller =
            Running::spawn(&mut dir.command(&[&binary(), "snapshot", &pid, "--graph"]));
        while status(&pid, "TracerPid") == "0" && caller.is_running() {}
        send_signal(collector, libc::SIGSTOP);
        wait_until("the collector to stop", || is_stopped(collector));
        if status(&pid, "TracerPid") != "0" {
            return (caller, taken_before);
        }
        send_signal(collector, libc::SIGCONT);
        caller.finish().success();
    };

    let (caller, taken_before) = catch();
    send_signal(caller.pid(), libc::SIGINT);
    caller.finish();
    send_signal(collector, libc::SIGCONT);
    process.ask("1");
    assert_eq!(snapshot(&dir, &pid, &trace).reached_from("g_list").count, 600_003);
    assert_eq!(graphs(&trace).len(), taken_before + 1);

    // It goes on while the collector is stopped, and while the process that has stopped it is too.
    for stops_tracer in [false, true] {
        let (caller, _) = catch();
        let tracer: u32 = status(&pid, "TracerPid").parse().unwrap();
        if stops_tracer && tracer != 0 {
            let tracer = status(tracer, "Tgid").parse().unwrap();
            send_signal(tracer, libc::SIGSTOP);
        }
        wait_until("the pause to end", || status(&pid, "TracerPid") == "0");
        process.ask("1");
        send_signal(collector, libc::SIGCONT);
        caller.finish();
        assert_eq!(snapshot(&dir, &pid, &trace).unreachable().len(), 10);
    }

    let (caller, _) = catch();
    send_signal(collector, libc::SIGKILL);
    assert!(caller.finish().exits(2).stderr.contains("ended before its collector could answer"));
    process.ask("1");
    process.finish().success();
}

#[test]
fn a_stopped_program_stays_stopped() {
    let dir = Scratch::new();
    let app = dir.compile("programs/graph_list.c", &["-pthread"]);
    let (process, trace) = dir.record(&[&app, "100"]).start(Start::Preload).spawn();
    let pid = process.line(1);
    send_signal(process.pid(), libc::SIGSTOP);
    wait_until("it to stop", || is_stopped(&pid));
    assert_eq!(snapshot(&dir, &pid, &trace).reached_from("g_list").count, 201);
    wait_until("it to be stopped still", || is_stopped(&pid));
    send_signal(process.pid(), libc::SIGCONT);
    process.finish().success();
}

#[test]
fn a_program_under_a_debugger_gets_a_reason_and_no_graph() {
    let dir = Scratch::new();
    let app = dir.compile("programs/graph_list.c", &["-pthread"]);
    let (process, trace) = dir.record(&[&app, "100"]).spawn();
    let pid = process.line(1);
    std::thread::scope(|scope| {
        scope.spawn(|| {
            let tracee = nix::unistd::Pid::from_raw(pid.parse().unwrap());
            nix::sys::ptrace::seize(tracee, nix::sys::ptrace::Options::empty()).unwrap();
            let refusal = dir.heaptrace(&["snapshot", &pid, "--graph"]).exits(2).stderr;
            assert!(refusal.contains("only one debugger"), "{refusal}");
        });
    });
    process.finish().success();
    assert!(graphs(&trace).is_empty());
}

#[test]
fn a_forked_child_holds_its_blocks_through_inherited_ones() {
    let dir = Scratch::new();
    let app = dir.compile("programs/graph_list.c", &["-pthread"]);
    let (mut process, trace) = dir.record(&[&app, "100"]).spawn();
    process.line(1);
    process.ask("fork");
    let taken = snapshot(&dir, &process.ask("7"), &trace);
    // Of what it inherited, only the head that `g_list` points to is left.
    let held = Amount { count: 14 + 1, bytes: 7 * 128 };
    assert_eq!((taken.info.live, taken.reached_from("g_list")), (held, held));
    assert!(taken.unreachable().is_empty() && taken.info.blind_spots[0].text.contains("fork"));
    process.finish().success();
}

#[test]
fn a_sampled_graph_proves_no_leak() {
    let dir = Scratch::new();
    let app = dir.compile("programs/graph_list.c", &["-pthread"]);
    let trace = dir.record(&[&app, "10000"]).flag("graph").option("sample", "8K").trace();
    let taken = graphs(&trace).pop().unwrap();
    assert!(!taken.info.proves_leaks() && taken.graph.nodes.len() > 50);
    assert!(taken.unreachable().iter().all(|node| node.size == 1000));
}
