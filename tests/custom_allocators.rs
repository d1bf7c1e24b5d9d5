//! `heaptrace.h`, the Rust wrapper and `--mmap`.

use crate::attach::Attached;
use crate::support::{Running, Scratch, Start, Trace, have, source_path};

/// Records a program from the line that it waits for.
pub fn attached(dir: &Scratch, app: &str, options: &[&str]) -> Trace {
    let mut program = Running::spawn(&mut dir.command(&[app, "ready"]));
    program.line(1);
    let Attached { collector, trace, .. } = Attached::to(dir, program.pid(), options);
    program.send("");
    program.finish().success();
    collector.finish().success();
    trace
}

fn compile_api(dir: &Scratch) {
    let api = source_path("../preload/api/src/lib.rs");
    let library = ["--edition=2024", "--crate-type=lib", "--crate-name=heaptrace_api"];
    dir.run(&[&["rustc", "-g", &api], &library[..]].concat()).success();
}

fn check_pools(trace: &Trace) {
    let sites = ["host", "freed", "kept", "moved", "reset", "late", "paused"];
    let live = |at: &[&str]| {
        let sums = trace.sums_with("live-bytes", at);
        sites.map(|site| sums.of(&format!("site_{site}")))
    };
    assert_eq!(live(&["--at", "middle"])[1..], [0, 200, 48, 80, 0, 0]);
    assert_eq!(live(&[])[1..], [0, 100, 48, 8, 7, 0]);
    assert_eq!(trace.sums("live-bytes").of("main"), (1 << 16) + 163 + 333 + 16 + 444);
    assert_eq!(trace.sums("allocations").of("site_moved"), 1);
    assert!(trace.text(&[]).contains("paused the recording"));
}

#[test]
fn a_pool_reports_its_blocks_however_it_is_built_and_recorded() {
    let dir = Scratch::new();
    let strict = ["-Wall", "-Wextra", "-Werror", "-fno-pie", "-no-pie"];
    let app = dir.compile("programs/pools.c", &strict);
    dir.run(&[&app]).success();
    check_pools(&dir.record(&[&app]).trace());
    check_pools(&dir.record(&[&app]).option("sample", "1").trace());
    check_pools(&attached(&dir, &app, &[]));

    let source = source_path("programs/pools.c");
    dir.run(&["g++", "-g", "-Wall", "-Werror", "-x", "c++", &source, "-o", "cpp"]).success();
    check_pools(&dir.record(&["./cpp"]).start(Start::Preload).trace());

    let app = dir.compile("programs/pools.c", &["-DHEAPTRACE_DISABLE"]);
    assert_eq!(dir.record(&[&app]).trace().sums("allocations").of("site_kept"), 0);
}

#[test]
fn a_graph_has_the_types_and_weak_references_that_were_reported() {
    let dir = Scratch::new();
    let app = dir.compile("programs/pools.c", &[]);
    let trace = dir.record(&[&app]).flag("graph").trace();
    let arguments = ["--format", "heapsnapshot", "-o", &dir.join("out")];
    trace.read("export", &arguments).success();
    let graph: serde_json::Value =
        serde_json::from_slice(&std::fs::read(dir.join("out")).unwrap()).unwrap();
    let (meta, list) = (&graph["snapshot"]["meta"], |key: &str| graph[key].as_array().unwrap());
    let name = |node: &serde_json::Value| {
        let string = &list("nodes")[node.as_u64().unwrap() as usize + 1];
        list("strings")[string.as_u64().unwrap() as usize].as_str().unwrap()
    };
    let kinds_of_edges_to = |wanted: &str| -> Vec<_> {
        let edges = list("edges").chunks(3).filter(|edge| name(&edge[2]).contains(wanted));
        edges.map(|edge| &meta["edge_types"][0][edge[0].as_u64().unwrap() as usize]).collect()
    };
    assert!(kinds_of_edges_to("WeakTarget").iter().any(|&kind| kind == "weak"));
    let pooled = kinds_of_edges_to("PooledThing");
    assert!(!pooled.is_empty() && pooled.iter().all(|&kind| kind != "weak"), "{pooled:?}");
}

#[test]
fn a_moved_block_keeps_its_identity_and_age() {
    let source = r#"
        #include <stdio.h>
        #include "heaptrace.h"
        char pool[1024], *volatile held[2] = {pool, pool + 512};
        __attribute__((noipa)) void site_old(void) { heaptrace_alloc(pool, 100); }
        __attribute__((noipa)) void site_new(void) { heaptrace_alloc(pool, 200); }
        void stand(void) { puts("ready"), fflush(stdout), getchar(); }
        int main(void) {
            site_old(), stand();
            heaptrace_move(pool, pool + 256), heaptrace_move(pool + 256, pool + 512);
            site_new(), stand();
            heaptrace_free(pool + 512);
        }"#;
    let dir = Scratch::new();
    let app = dir.compile_text("app.c", source, &["-I", &source_path("../preload/include")]);
    let (mut program, trace) = dir.record(&[&app]).spawn();
    for (line, name) in [(1, "before"), (2, "after")] {
        program.line(line);
        let pid = program.pid().to_string();
        dir.heaptrace(&["snapshot", &pid, "--graph", "--name", name]).success();
        program.send("");
    }
    program.finish().success();

    let live = |arguments: &[&str]| {
        let sums = trace.sums_with("live-bytes", arguments);
        [sums.of("site_old"), sums.of("site_new")]
    };
    assert_eq!(live(&["--at", "after", "--born-before", "before"]), [100, 0]);
    assert_eq!(live(&["--at", "after", "--born-after", "before"]), [0, 200]);
    assert_eq!(live(&[]), [0, 200]);
    let loaded = heaptrace_collector::analysis::open(trace.path.as_ref()).unwrap();
    let [old, moved, new] = [(0, 100), (1, 100), (1, 200)].map(|(graph, size)| {
        let graph = loaded.graphs[graph].unpack(&loaded).unwrap();
        let (index, node) = graph.nodes.entries().find(|it| it.1.size == size).unwrap();
        (graph.ids[index], node.born, node.address)
    });
    assert_eq!(moved, (old.0, old.1, old.2 + 512));
    assert!(new.0 != old.0 && new.2 == old.2);
}

#[test]
fn a_linked_in_jemalloc_counts_once_with_or_without_the_wrapper() {
    let archive = format!("/usr/lib/{}-linux-gnu/libjemalloc_pic.a", std::env::consts::ARCH);
    if !have(&archive) {
        return;
    }
    let dir = Scratch::new();
    let names = "malloc calloc realloc free posix_memalign aligned_alloc memalign valloc pvalloc \
        malloc_usable_size mallocx rallocx dallocx";
    dir.write("names", names.split(' ').map(|it| format!("{it} _rjem_{it}\n")).collect::<String>());
    dir.run(&["objcopy", "-g", "--redefine-syms=names", &archive, "libprefixed.a"]).success();
    compile_api(&dir);
    let build = |kind: &str| {
        let flags = ["--extern=heaptrace_api", "-L.", "-lstatic=prefixed", "-lm", "--cfg", kind];
        dir.compile("programs/static_jemalloc.rs", &flags)
    };

    let app = build("bare");
    let trace = dir.record(&[&app]).trace();
    trace.complete_report();
    assert_eq!(trace.sums("live-bytes").of("static_jemalloc::site_kept"), 5_000_000);
    dir.run(&["strip", &app]).success();
    let warnings = dir.record(&[&app]).trace().report(&[])["warnings"].to_string();
    assert!(warnings.contains("has jemalloc linked in, but it has no symbol table"), "{warnings}");
    for kind in ["wrapped", "system"] {
        let app = build(kind);
        dir.run(&[&app]).success();
        let trace = dir.record(&[&app]).flag("mmap").trace();
        assert!(!trace.complete_report()["warnings"].to_string().contains("linked in"));
        assert_eq!(trace.sums("allocations").of("static_jemalloc::site_kept"), 3000);
        let (live, pooled) = (trace.sums("live-bytes"), "static_jemalloc::site_pooled");
        assert_eq!((live.of("static_jemalloc::site_kept"), live.of(pooled)), (5_000_000, 11));
        assert_eq!(trace.sums_with("live-bytes", &["--at", "both"]).of(pooled), 27);
        // Blocks of the mean size are all taken.
        let sampled = dir.record(&[&app]).option("sample", "5000").trace();
        assert_eq!(sampled.sums("live-bytes").of("static_jemalloc::site_kept"), 5_000_000);
    }
}

#[test]
fn a_shared_allocator_that_is_called_by_name_counts_once_with_or_without_the_wrapper() {
    let dir = Scratch::new();
    compile_api(&dir);
    let names = ["jemalloc", "tcmalloc", "mimalloc"];
    for (path, name) in crate::allocators::paths().zip(names).filter(|it| have(&it.0)) {
        let build = |kind: &str| {
            let link = format!("-Clink-arg={path}");
            let flags = ["--extern=heaptrace_api", "-L.", &link, "--cfg", name, "--cfg", kind];
            dir.compile("programs/shared_allocator.rs", &flags)
        };
        for kind in ["bare", "wrapped"] {
            let trace = dir.record(&[&build(kind)]).flag("mmap").trace();
            trace.complete_report();
            let site = "shared_allocator::site_kept";
            assert_eq!(trace.sums("allocations").of(site), 2000, "{name}");
            assert_eq!(trace.sums("live-bytes").of(site), 50_000_000, "{name}");
        }
    }
}

#[test]
fn mappings_are_followed_piece_by_piece_and_the_allocators_are_left_out() {
    const UNIT: u64 = 1 << 16;
    let dir = Scratch::new();
    let app = dir.compile("programs/mappings.c", &[]);
    let check = |trace: Trace| {
        trace.complete_report();
        let sites = [
            "holed", "gone", "under", "over", "small", "grown", "source", "target", "shifted",
            "child", "break", "brk", "kept", "copied",
        ];
        let of = |metric: &str| {
            let sums = trace.sums(metric);
            (sites.map(|site| sums.of(&format!("site_{site}"))), sums)
        };
        let (bytes, sums) = of("live-bytes");
        assert_eq!(bytes, [6, 0, 4, 3, 0, 9, 3, 5, 2, 2, 2, 1, 4, 3].map(|units| units * UNIT));
        assert_eq!((sums.of("[mmap]"), sums.of("site_malloc")), (44 * UNIT, 64 << 20));
        assert_eq!(of("allocations").0, [&[1; 12][..], &[2, 2]].concat()[..]);
        let text = trace.text(&[]);
        assert!(text.contains("of the peak, 2.6 MiB live at end, 16 mappings"), "{text}");
    };
    for start in Start::BOTH {
        check(dir.record(&[&app]).start(start).flag("mmap").trace());
    }
    check(attached(&dir, &app, &["--mmap"]));
    for allocator in crate::allocators::paths().filter(|path| have(path)) {
        let recording = dir.record(&[&app]).flag("mmap").option("sample", "1M");
        check(recording.env("LD_PRELOAD", &allocator).trace());
    }
    assert_eq!(dir.record(&[&app]).trace().sums("allocations").of("[mmap]"), 0);
}
