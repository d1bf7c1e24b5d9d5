//! The types of blocks and the fields of edges, on programs whose structures are known.

mod async_rust;
mod debug_info;
mod lookalikes;

use std::collections::BTreeMap;
use std::fs;
use std::path::Path;

use heaptrace_collector::analysis;
use heaptrace_collector::trace::Strength;

use crate::support::{Running, Scratch, Trace, assert_has, binary, have, source_path, wait_until};

/// Of the largest graph.
#[derive(Debug, Default)]
struct Seen {
    /// The sizes of each type's blocks.
    types: BTreeMap<String, Vec<u64>>,
    fields: BTreeMap<String, usize>,
    weak: usize,
    doubtful: usize,
    /// How many firm pointers in blocks lead to each type.
    firm_into: BTreeMap<String, usize>,
}

fn record(dir: &Scratch, app: &str) -> (Trace, Seen) {
    let (finished, trace) = dir.record(&[app]).flag("graph").finish();
    finished.success();
    let seen = Seen::of(&trace);
    (trace, seen)
}

/// Takes the graph `full` once the program has printed a line.
fn snapshot(dir: &Scratch, app: &str) -> Trace {
    let (process, trace) = dir.record(&[app]).spawn();
    process.line(1);
    let pid = trace.collector_pid().to_string();
    dir.heaptrace(&["snapshot", &pid, "--graph", "--name", "full"]).success();
    process.finish().success();
    trace
}

/// Attaches once the program has printed a line, so that all its blocks are older.
fn attach(dir: &Scratch, app: &str) -> Trace {
    let service = Running::spawn(&mut dir.command(&[app]));
    service.line(1);
    let (pid, trace) = (service.pid().to_string(), Trace::at(&dir.join("attached.htr")));
    let words = [&binary(), "attach", &pid, "--graph", "-o", &trace.path];
    let attach = Running::spawn(&mut dir.command(&words));
    wait_until("the attach", || attach.stderr().contains("attached to"));
    dir.heaptrace(&["detach", &pid]).success();
    attach.finish().success();
    service.finish().success();
    trace
}

impl Seen {
    fn of(trace: &Trace) -> Self {
        let loaded = analysis::open(Path::new(&trace.path)).unwrap();
        let largest = loaded.graphs.iter().max_by_key(|it| it.info.live.bytes).unwrap();
        let (graph, mut seen) = (largest.unpack(&loaded).unwrap(), Seen::default());
        for node in graph.nodes.iter() {
            seen.types.entry(loaded.types[node.type_id].clone()).or_default().push(node.size);
        }
        for edge in graph.edges.all().iter().chain(graph.root_edges.all()) {
            *seen.fields.entry(graph.fields[edge.field].clone()).or_default() += 1;
            seen.weak += usize::from(edge.strength == Strength::Weak);
            seen.doubtful += usize::from(edge.strength == Strength::Doubtful);
        }
        for edge in graph.edges.all().iter().filter(|it| it.is_firm()) {
            *seen
                .firm_into
                .entry(loaded.types[graph.nodes[edge.to].type_id].clone())
                .or_default() += 1;
        }
        seen
    }

    fn counts(&self) -> BTreeMap<&str, usize> {
        self.types.iter().map(|(name, sizes)| (&**name, sizes.len())).collect()
    }

    #[track_caller]
    fn assert(&self, types: &[(&str, usize)], fields: &[&str]) {
        let counts = self.counts();
        for (name, count) in types {
            let found = counts.get(name).unwrap_or(&0);
            assert_eq!(found, count, "{name} in {counts:#?}\n{:#?}", self.fields);
        }
        for field in fields {
            assert!(self.fields.contains_key(*field), "{field} in {counts:#?}\n{:#?}", self.fields);
        }
    }
}

/// The blocks of each type in the chunks that are exported.
fn chunk_counts(dir: &Scratch, trace: &Trace) -> BTreeMap<String, u64> {
    trace.read("export", &["--format", "xdk", "-o", &dir.join("xdk")]).success();
    let rows = |name: &str| {
        let mut reader =
            csv::ReaderBuilder::new().has_headers(false).from_path(dir.join(name)).unwrap();
        Vec::from_iter(reader.records().map(Result::unwrap))
    };
    let (types, mut counts) = (rows("xdk/types.csv"), BTreeMap::new());
    for chunk in rows("xdk/chunks.csv") {
        let name = &types.iter().find(|row| row[0] == chunk[3]).unwrap()[1];
        *counts.entry(name.to_owned()).or_default() += chunk[5].parse::<u64>().unwrap();
    }
    counts
}

#[test]
fn a_list_of_c_reads_as_its_fields() {
    let dir = Scratch::new();
    let app = dir.compile("scenarios/line_service.c", &[]);
    dir.run(&["objcopy", "--only-keep-debug", &app, "lines.debug"]).success();
    dir.run(&["objcopy", "--strip-all", "--add-gnu-debuglink=lines.debug", &app]).success();
    let (mut process, trace) = dir.record(&[&app]).flag("graph").spawn();
    process.line(1);
    process.ask("500");
    let path = "g_entries -> entry.next (x1,499) -> entry.payload";
    assert_has(&process.finish().success().stderr, &[path]);
    assert_has(&trace.read("retainers", &["line_service.c:15"]).success().stdout, &[path]);
    let chunks = chunk_counts(&dir, &trace);
    assert_eq!([chunks["entry"], chunks["char[]"]], [1500, 1500]);
}

#[test]
fn what_make_shared_holds_is_named_even_when_leaked_and_stripped() {
    let dir = Scratch::new();
    let classes = [("Client", 500), ("Connection", 500)];
    let (trace, seen) = record(&dir, &dir.compile("scenarios/owner_cycle.cpp", &[]));
    seen.assert(&classes, &["Client.connection", "Client.buffer", "Connection.owner"]);
    assert_has(&trace.read("leaks", &[]).success().stdout, &["Client", "Connection"]);
    assert!(chunk_counts(&dir, &trace)["Client"] >= 500);

    let dir = Scratch::new();
    let (_, seen) = record(&dir, &dir.compile("scenarios/owner_cycle.cpp", &["-s", "-no-pie"]));
    seen.assert(&classes, &[]);
    assert_eq!(Vec::from_iter(seen.fields.keys()), [""]);
}

#[test]
fn a_map_in_a_local_variable_of_rust_is_followed() {
    let dir = Scratch::new();
    let (trace, seen) = record(&dir, &dir.compile("scenarios/growing_cache.rs", &[]));
    seen.assert(&[("hashbrown::raw::RawTable<(u64, Vec<u8>)>", 1)], &["table"]);
    let paths = trace.read("retainers", &["handle", "--at", "peak"]).success().stdout;
    assert_has(&paths, &["frame of growing_cache::main -> cache -> HashMap.value"]);
    assert!(!seen.types["u8[]"].contains(&256), "nothing says what the leaked blocks are");
    assert!(chunk_counts(&dir, &trace)["u8[]"] > 1000);
}

#[test]
fn c_is_typed_only_where_the_type_is_certain() {
    let hidden = "#include <stdlib.h>\nstruct hidden { long a[13]; };\n\
                  struct hidden *make_hidden(void) { return calloc(1, sizeof(struct hidden)); }";
    for flag in ["-gdwarf-5", "-gdwarf-4", "-gz", "-flto"] {
        let dir = Scratch::new();
        let app = dir.compile("programs/typed.c", &[&dir.write("hidden.c", hidden), flag]);
        let (trace, seen) = record(&dir, &app);
        let types = [("player[]", 1), ("char[]", 5), ("message", 300), ("hidden", 1), ("left", 1)];
        seen.assert(&[("job", 2)], &["job.link.next"]);
        seen.assert(&types, &["g_game.inbox[]", "player[].name", "g_game.anything"]);
        assert_eq!(seen.types.len(), types.len() + 2, "{flag}: {:?}", seen.counts());
        let paths = trace.read("retainers", &["typed.c:56"]).success().stdout;
        assert_has(&paths, &[" g_game.players -> player[].name"]);
        assert!(!fs::read(&trace.path).unwrap().windows(6).any(|it| it == b"secret"));
    }
}

#[track_caller]
fn assert_cpp(seen: &Seen, list_node: &str) {
    let items = Vec::from_iter((0..5).map(|kind| format!("app::Item<{kind}>")));
    seen.assert(&Vec::from_iter(items.iter().map(|name| (&**name, 200))), &[]);
    let types = [
        ("app::Pipe", 1),
        ("app::Reader", 0),
        ("app::Writer", 0),
        ("app::Writer[]", 1),
        ("app::Session", 200),
        ("app::Item<5>", 1),
        ("app::Row[]", 2),
        ("app::Item<6>", 5),
        ("app::Item<7>[]", 1),
        ("int[]", 4),
        (&format!("std::{list_node}<std::unique_ptr<app::Item<3>>>"), 200),
    ];
    let fields = ["Pipe.source", "Pipe.pending", "Registry.sorted", "map.left", "map.value"];
    seen.assert(&types, &fields);
    seen.assert(&[], &["Row[].cell", "Session.item", "unordered_map.value"]);
    assert_eq!(seen.weak, 400);
}

#[test]
fn classes_and_containers_of_cpp_are_typed() {
    for flags in [&[][..], &["-O0", "-fno-rtti"]] {
        let dir = Scratch::new();
        assert_cpp(&record(&dir, &dir.compile("programs/typed.cpp", flags)).1, "_List_node");
    }
}

#[test]
fn clang_gives_the_same_types_with_either_library() {
    let libcxx = source_path("../target/libcxx/usr/lib/llvm-14");
    if !have("clang++-14") || !have(&format!("{libcxx}/lib/libc++.a")) {
        return;
    }
    let (headers, library) = (format!("{libcxx}/include/c++/v1"), format!("{libcxx}/lib/libc++.a"));
    let flags = ["-nostdinc++", "-isystem", &headers, "-nostdlib++", &library];
    for (flags, list_node) in [(&[][..], "_List_node"), (&flags, "__list_node")] {
        let (dir, source) = (Scratch::new(), source_path("programs/typed.cpp"));
        let words = ["clang++-14", "-std=c++17", "-O2", "-g", "-pthread", &source, "-o", "app"];
        dir.run(&[&words, flags].concat()).success();
        assert_cpp(&record(&dir, &dir.join("app")).1, list_node);
    }
}

#[test]
fn the_records_around_intrusive_links_are_typed_also_if_older_than_an_attach() {
    let dir = Scratch::new();
    let app = dir.compile("programs/intrusive.c", &[]);
    for (trace, inbound) in [(snapshot(&dir, &app), 1), (attach(&dir, &app), 0)] {
        let types = [("request", 100), ("session", 100), ("timer", 100), ("ring[]", 1)];
        let seen = Seen::of(&trace);
        seen.assert(&types, &["request.url", "session.bucket.next", "session.token"]);
        // Only the variable that received it tells, and an older block has no stack.
        seen.assert(&[("inbound", inbound), ("outbound", 0)], &[]);
    }
}

#[test]
fn the_variable_that_receives_a_block_gives_its_type() {
    let text = "#include <stdlib.h>
        struct client { char *reply; long id; };
        void *g_values[100];
        __attribute__((noinline)) void *wrapper(size_t size) { void *block = calloc(1, size); if (!block) abort(); return block; }
        int main(void) {
            for (int i = 0; i < 50; i++) {
                struct client *one = wrapper(sizeof *one);
                one->reply = wrapper(100);
                g_values[i] = one;
                g_values[50 + i] = wrapper(sizeof *one);
            }
        }";
    let dir = Scratch::new();
    let (_, seen) = record(&dir, &dir.compile_text("app.c", text, &[]));
    seen.assert(&[("client", 50), ("char[]", 50)], &["client.reply"]);
}

#[test]
fn a_table_whose_control_bytes_fill_pages_holds_its_keys_firmly() {
    let text = "use std::{collections::HashMap, sync::Mutex};
        static TABLE: Mutex<Option<HashMap<Vec<u16>, u64>>> = Mutex::new(None);
        fn main() {
            let mut table = HashMap::with_capacity(100_000);
            table.extend((0..500).map(|i| (vec![i; 9], 0)));
            *std::hint::black_box(&TABLE).lock().unwrap() = Some(table);
        }";
    let dir = Scratch::new();
    let (_, seen) = record(&dir, &dir.compile_text("app.rs", text, &[]));
    assert_eq!(seen.firm_into["u16[]"], 500, "{:?}", seen.firm_into);
}

#[test]
fn a_stripped_program_has_its_classes_from_their_vtables() {
    let dir = Scratch::new();
    let (_, seen) = record(&dir, &dir.compile("programs/typed.cpp", &["-O0", "-s"]));
    let types = [("app::Pipe", 1), ("app::Shared", 1), ("app::Session", 200), ("app::Writer", 0)];
    seen.assert(&types, &[]);
}

#[test]
fn collections_of_rust_are_typed() {
    let dir = Scratch::new();
    let (_, seen) = record(&dir, &dir.compile("programs/typed.rs", &[]));
    let items = Vec::from_iter((0..6).map(|kind| format!("typed::Item<{kind}>")));
    let counts = items.iter().map(|name| &**name).zip([200, 200, 200, 200, 50, 150]);
    seen.assert(&Vec::from_iter(counts), &["HashMap.key", "BTreeMap.vals[]", "Link.next"]);
    let types = [("typed::Link", 200), ("typed::Resize", 200), ("u16[]", 200)];
    seen.assert(&types, &["typed::STATE.hashed", "Link.name"]);
}
