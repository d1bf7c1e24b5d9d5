//! How graphs of a known shape read, and that no graph harms a command.

use heaptrace_collector::trace::{NodeId, RootKind::Global, Strength};
use serde_json::json;

use crate::support::{BuiltGraph, Scratch, Trace, assert_has, list};

fn paths(trace: &Trace) -> Vec<(String, u64)> {
    let holders = trace.json("retainers", &[])["holders"].take();
    let paths = list(&holders).iter().flat_map(|holder| list(&holder["paths"]));
    paths
        .map(|it| (it["path"].as_str().unwrap().into(), it["live_count"].as_u64().unwrap()))
        .collect()
}

#[test]
fn a_tree_reads_as_one_line() {
    let mut built = BuiltGraph::default();
    let nodes: Vec<_> = (1..1 << 12).map(|_| built.block("node", 32)).collect();
    for (index, &node) in nodes.iter().enumerate() {
        let key = built.block("char", 100);
        built.point(node, "node.key", key);
        if index > 0 {
            let parent = nodes[(index - 1) / 2];
            built.point(parent, ["node.right", "node.left"][index % 2], node);
            built.point(node, "node.parent", parent);
        }
    }
    built.root(Global, "g_tree", nodes[0]);
    let tree = "g_tree -> node.left|right (x11)";
    let expected = [(format!("{tree} -> node.key"), 4095), (tree.into(), 4095)];
    assert_eq!(paths(&built.write(&Scratch::new())), expected);
}

#[test]
fn a_list_of_several_kinds_reads_as_one_line() {
    let mut built = BuiltGraph::default();
    let kinds = (0..3000usize).map(|index| ["Read", "Write", "Close"][index * index / 7 % 3]);
    let nodes: Vec<_> = kinds.map(|kind| built.block(kind, 32)).collect();
    nodes.windows(2).for_each(|pair| _ = built.point(pair[0], "Job.next", pair[1]));
    built.root(Global, "g_jobs", nodes[0]);
    assert_eq!(
        paths(&built.write(&Scratch::new())),
        [("g_jobs -> Job.next (x2,999)".into(), 3000)]
    );
}

#[test]
fn what_two_globals_lead_to_is_shared_unless_one_is_weak() {
    for weak in [false, true] {
        let mut built = BuiltGraph::default();
        let [index, queue, item] =
            [("Index", 20), ("Queue", 10), ("Item", 500)].map(|it| built.block(it.0, it.1));
        built.point(index, "Index.item", item);
        built.point(queue, "Queue.first", item).strength =
            if weak { Strength::Weak } else { Strength::Firm };
        built.root(Global, "g_index", index);
        built.root(Global, "g_queue", queue);
        let holders = built.write(&Scratch::new()).json("retainers", &[])["holders"].take();
        let expected = match weak {
            false => json!(["g_index + g_queue", "shared", 500]),
            true => json!(["g_index", "global", 520]),
        };
        assert_eq!(json!(["name", "kind", "retained_bytes"].map(|key| &holders[0][key])), expected);
    }
}

#[test]
fn a_list_is_walked_from_its_head_whatever_points_into_it() {
    let mut built = BuiltGraph::default();
    let [owner, queue] = ["Owner", "Queue"].map(|name| built.block(name, 8));
    let nodes: Vec<_> = (0..100).map(|_| built.block("Job", 32)).collect();
    for pair in nodes.windows(2) {
        built.point(pair[0], "Job.next", pair[1]);
        built.point(pair[1], "Job.previous", pair[0]).offset = 8;
    }
    built.point(owner, "Owner.current", nodes[40]);
    built.point(owner, "Owner.queue", queue);
    built.point(queue, "Queue.head", nodes[0]);
    built.point(queue, "Queue.tail", nodes[99]);
    built.root(Global, "g", owner);
    let expected = ("g -> Owner.queue -> Queue.head -> Job.next (x99)".into(), 100);
    assert_eq!(paths(&built.write(&Scratch::new()))[0], expected);
}

#[test]
fn a_pointer_to_the_start_of_a_block_is_preferred_to_a_nearer_one_into_its_middle() {
    let mut built = BuiltGraph::default();
    let [timers, server, pool, table, buffer] =
        [("Timers", 8), ("Server", 8), ("Pool", 8), ("Table", 64), ("char[]", 4096)]
            .map(|it| built.block(it.0, it.1));
    built.point(timers, "", table).interior = true;
    [server, pool, table, buffer].windows(2).for_each(|it| _ = built.point(it[0], "", it[1]));
    built.root(Global, "g_timers", timers);
    built.root(Global, "g_server", server);
    assert_eq!(
        paths(&built.write(&Scratch::new()))[0].0,
        "g_server -> Server+0 -> Pool+0 -> Table+0"
    );
}

#[test]
fn pointers_within_the_members_of_one_table_are_no_second_owner() {
    let mut built = BuiltGraph::default();
    let table = built.block("Connection[]", 1000);
    for index in 0..20 {
        let [pool, request, buffer] =
            [("Pool", 50), ("Request", 70), ("char[]", 900)].map(|it| built.block(it.0, it.1));
        built.point(table, "", pool).offset = index * 16;
        built.point(table, "", request).offset = index * 16 + 8;
        built.point(pool, "", buffer);
        built.point(request, "", buffer);
    }
    built.root(Global, "g_connections", table);
    let owners = built.write(&Scratch::new()).json("retainers", &["1"])["owners"].take();
    assert_eq!((list(&owners).len(), &owners[0]["freed_bytes"]), (4, &json!(18_000)), "{owners:#}");
}

#[test]
fn a_handle_that_points_to_its_data_twice_is_one_owner() {
    let mut built = BuiltGraph::default();
    let table = built.block("Bytes[]", 1000);
    for _ in 0..20 {
        let [count, buffer] = [("Shared", 24), ("u8[]", 900)].map(|it| built.block(it.0, it.1));
        built.point(table, "Bytes[].start", buffer);
        built.point(table, "Bytes[].shared", count);
        built.point(count, "Shared.buffer", buffer);
    }
    built.root(Global, "g_values", table);
    let owners = built.write(&Scratch::new()).json("retainers", &["1"])["owners"].take();
    assert_eq!((list(&owners).len(), &owners[0]["freed_bytes"]), (3, &json!(18_000)), "{owners:#}");
}

#[test]
fn a_long_path_keeps_its_root_and_its_end() {
    let mut built = BuiltGraph::default();
    let layers: Vec<_> = (0..100).map(|index| built.block(&format!("Layer{index}"), 8)).collect();
    for (index, pair) in layers.windows(2).enumerate() {
        built.point(pair[0], &format!("Layer{index}.inner"), pair[1]);
    }
    let rows = built.block("Row[]", 1 << 20);
    built.point(layers[99], "Layer99.rows", rows);
    built.root(Global, "g_app", layers[0]);
    let dir = Scratch::new();
    let trace = built.write(&dir);
    let path = &paths(&trace)[0].0;
    assert!(path.starts_with("g_app -> … -> ") && path.ends_with("Layer99.rows"), "{path}");
    assert_has(&trace.read("retainers", &[]).success().stdout, &["Layer99.rows -> 1 Row[]"]);
}

#[test]
fn a_cycle_is_named_by_its_types() {
    let mut built = BuiltGraph::default();
    let [client, link, data] = ["Client", "Connection", "char"].map(|name| built.block(name, 8));
    for (from, to) in [(client, link), (link, client), (client, data)] {
        built.point(from, "", to);
    }
    let (dir, text) = (Scratch::new(), "a cycle of Client and Connection");
    assert_has(&built.write(&dir).read("leaks", &[]).success().stdout, &[text]);
}

/// Standard output and error of each command that must read the graph.
fn read_in_every_way(dir: &Scratch, trace: &Trace, status: i32) -> String {
    let commands: [&[&str]; 8] = [
        &["retainers"],
        &["retainers", "1"],
        &["retainers", "--json"],
        &["leaks"],
        &["report", "--by", "type"],
        &["check", "--max-leaked", "1000000G"],
        &["export", "--format", "heaptimeline", "-o", &dir.join("out")],
        &["export", "--format", "xdk", "-o", &dir.join("xdk")],
    ];
    let outputs = commands.map(|words| trace.read(words[0], &words[1..]).exits(status));
    outputs.map(|it| it.stdout + &it.stderr).concat()
}

#[test]
fn a_damaged_graph_is_an_error() {
    let faults: [fn(&mut BuiltGraph); 3] = [
        |built| _ = built.point(NodeId(0), "", NodeId(7)),
        |built| built.root(Global, "g", NodeId(u32::MAX)),
        |built| _ = built.block("huge", u64::MAX),
    ];
    for fault in faults {
        let (dir, mut built) = (Scratch::new(), BuiltGraph::default());
        built.block("small", 0);
        fault(&mut built);
        let output = read_in_every_way(&dir, &built.write(&dir), 2);
        assert_eq!(output.matches("the heap graph is damaged").count(), 8, "{output}");
    }
}

#[test]
fn an_empty_or_absurd_graph_gives_short_and_safe_text() {
    let dir = Scratch::new();
    read_in_every_way(&dir, &BuiltGraph::default().write(&dir), 0);

    let mut built = BuiltGraph::default();
    let name = |index: usize| format!("\x1b[2J<{index}{}", "é".repeat(100));
    let nodes: Vec<_> = (0..400).map(|index| built.block(&name(index), index as u64)).collect();
    for (index, pair) in nodes.windows(2).enumerate() {
        built.point(pair[0], &name(index), pair[1]).offset = u32::MAX;
        built.graph.ids[pair[0]] = u64::MAX;
        built.graph.nodes[pair[0]].born.0 = u64::MAX - 1;
    }
    built.point(nodes[399], "", nodes[0]);
    (1..6).for_each(|index| built.root(Global, &name(index), nodes[index * 60]));
    let output = read_in_every_way(&dir, &built.write(&dir), 0);
    assert!(!output.contains('\x1b') && output.len() < 2 << 20, "{} bytes", output.len());
}
