//! Leaks, holders and the resident split are the same under every allocator. The right answers are
//! at the top of `any_allocator.c`.

use std::collections::BTreeMap;

use heaptrace_collector::trace::{Amount, Hides};

use crate::attach::Attached;
use crate::graphs::{Taken, graphs, lost_by_valgrind, snapshot, sum};
use crate::support::{
    Build, Recording, Running, Scratch, Start, Trace, assert_has, is_own_platform, source_path,
};

const PROGRAM: &str = "programs/leaks/any_allocator.c";
const OWN_MALLOC: &str = "programs/leaks/own_malloc.c";
const FLAGS: [&str; 2] = ["-fno-builtin", "-pthread"];
/// How many blocks of each size.
const LEAKED: [(u64, u64); 7] =
    [(48, 20_000), (1001, 10), (1002, 1), (1003, 5), (1004, 2), (1005, 600), (1006, 1)];
const SHARED: [Build; 4] =
    [Build::JemallocShared, Build::Mimalloc2Shared, Build::Mimalloc3Shared, Build::TcmallocShared];

fn last_graph(recording: Recording) -> Taken {
    last_of(&recording.flag("graph").trace())
}

/// That of the child, if there is one.
fn last_of(trace: &Trace) -> Taken {
    let mut graphs = graphs(trace);
    graphs.sort_by_key(|it| (it.info.process, it.info.time));
    graphs.pop().unwrap()
}

/// By size.
fn leaked(taken: &Taken) -> Vec<(u64, u64)> {
    let mut counts = BTreeMap::new();
    for node in taken.unreachable() {
        *counts.entry(node.size).or_default() += 1;
    }
    counts.into_iter().collect()
}

fn hides(taken: &Taken) -> Vec<Hides> {
    let all = taken.info.blind_spots.iter().map(|it| it.hides);
    all.filter(|it| !matches!(it, Hides::Nothing | Hides::Types)).collect()
}

#[track_caller]
fn check(taken: &Taken, case: &str) {
    let roots = &taken.graph.roots;
    assert_eq!(
        (leaked(taken), hides(taken)),
        (LEAKED.into(), vec![]),
        "{case}: {:?} {roots:?}",
        taken.info
    );
    let holders = [
        ("g_list", 100, 2001),
        ("anonymous mapping", 50, 2002),
        ("t_block", 1, 2003),
        ("memory from sbrk", 1, 2004),
    ];
    for (root, count, size) in holders {
        assert_eq!(
            taken.reached_from(root),
            Amount { count, bytes: count * size },
            "{case}: {root}"
        );
    }
    assert_eq!(taken.reached_from("g_early").count, 2, "{case}");
}

#[track_caller]
fn check_split(dir: &Scratch, app: &str, header: f64) {
    let (program, trace) = dir.record(&[app, "holes"]).spawn();
    program.line(1);
    dir.heaptrace(&["snapshot", &program.pid().to_string(), "--name", "now"]).success();
    program.finish().success();
    let split = &trace.report(&["--resident", "--at", "now"])["resident"];
    let free = 45.0 + 0.1875 * header;
    // An allocator's metadata counts as free, and the kernel may fill huge pages.
    for (key, least, more) in
        [("heap", 3.0, 0.2), ("allocator_free", free - 0.1, 14.0), ("mapped", 32.0, 0.5)]
    {
        let mebibytes = split[format!("{key}_bytes")].as_f64().unwrap() / f64::from(1 << 20);
        assert!((least..least + more).contains(&mebibytes), "{app} {key}: {split}");
    }
}

fn check_build(dir: &Scratch, build: Build, flags: &[&str]) {
    let Some(app) = dir.compile_with(build, PROGRAM, &[&FLAGS, flags].concat()) else { return };
    check(&last_graph(dir.record(&[&app, "thread"])), &app);
    check(&last_graph(dir.record(&[&app, "fork"]).start(Start::Preload)), &app);
    check_split(dir, &app, 0.0);
}

#[test]
fn the_answers_are_those_of_valgrind_and_glibc() {
    let dir = Scratch::new();
    check_build(&dir, Build::Glibc, &[]);
    let app = dir.compile(PROGRAM, &FLAGS);
    let taken = last_graph(dir.record(&[&app]));
    assert!(lost_by_valgrind(&dir, &[&app]).is_none_or(|it| it == sum(taken.unreachable())));
}

#[test]
fn a_shared_allocator_changes_no_answer() {
    let dir = Scratch::new();
    SHARED.into_iter().for_each(|build| check_build(&dir, build, &[]));
}

#[test]
fn a_linked_in_allocator_changes_no_answer() {
    if !is_own_platform() {
        return;
    }
    let dir = Scratch::new();
    for build in [
        Build::JemallocStatic,
        Build::Mimalloc2Static,
        Build::Mimalloc3Static,
        Build::TcmallocStatic,
    ] {
        check_build(&dir, build, &[]);
    }
}

#[test]
fn two_allocators_may_hold_each_others_blocks() {
    if !is_own_platform() {
        return;
    }
    let dir = Scratch::new();
    for (build, prefix) in [(Build::JemallocCrate, "_rjem_"), (Build::MimallocCrate, "mi_")] {
        let flags = [format!("-DSECOND={prefix}malloc"), format!("-DSECOND_FREE={prefix}free")];
        check_build(&dir, build, &flags.each_ref().map(String::as_str));
    }
}

#[test]
fn a_known_allocator_needs_no_walk_if_every_block_is_recorded() {
    let dir = Scratch::new();
    for build in [Build::JemallocShared, Build::JemallocStatic] {
        let Some(app) = dir.compile_with(build, PROGRAM, &FLAGS) else { continue };
        // Its allocator of huge pages has records that no walk reads.
        let recording = |how| dir.record(&[&app, how]).env("MALLOC_CONF", "hpa:true");
        check(&last_graph(recording("thread")), &app);
        assert_ne!(hides(&last_graph(recording("fork"))), [], "{app}");
    }
}

/// The program with `own_malloc.c` inside it.
fn with_own_malloc(dir: &Scratch, source: &str, flags: &[&str]) -> String {
    let (own, from) = (source_path(OWN_MALLOC), format!("-DFROM_{source}"));
    dir.compile(PROGRAM, &[&FLAGS[..], &[own.as_str(), &from], flags].concat())
}

#[test]
fn an_unknown_allocator_changes_no_answer() {
    let dir = Scratch::new();
    for source in ["MMAP", "SBRK", "ARRAY", "CONSTRUCTOR"] {
        let app = with_own_malloc(&dir, source, &[]);
        let taken = last_graph(dir.record(&[&app, "thread"]));
        check(&taken, source);
        assert!(taken.info.blind_spots[0].text.contains("may hide a leak"), "{:?}", taken.info);
        check_split(&dir, &app, 16.0);
    }
    let library = dir.compile_as("libown.so", OWN_MALLOC, &["-fno-builtin", "-shared", "-fPIC"]);
    let app = dir.compile(PROGRAM, &FLAGS);
    check(&last_graph(dir.record(&[&app]).env("LD_PRELOAD", &library)), "shared");

    let operators = dir.compile_as("new.o", OWN_MALLOC, &["-DAS_OPERATORS", "-c"]);
    let flags = [&operators, "-DSECOND=_Znwm", "-DSECOND_FREE=_ZdlPv", "-rdynamic"];
    let app = dir.compile(PROGRAM, &[&FLAGS[..], &flags].concat());
    check(&last_graph(dir.record(&[&app])), "operator new");
}

#[test]
fn where_free_memory_is_not_certain_no_leak_is_invented_and_the_gap_is_told() {
    let dir = Scratch::new();
    for (source, flag, how) in [("MMAP", "-g", "fork"), ("ARRAY", "-s", ""), ("KERNEL", "-g", "")] {
        let app = with_own_malloc(&dir, source, &[flag, "-rdynamic"]);
        let trace = dir.record(&[&app, how]).flag("graph").trace();
        let taken = last_of(&trace);
        // Freed blocks still point to the others.
        let certain = [&LEAKED[..5], &[(1005, 300)]].concat();
        assert_eq!((leaked(&taken), hides(&taken)), (certain, vec![Hides::Leaks]), "{source}");
        assert_has(&trace.read("leaks", &[]).stdout, &["LEAKED", "may be leaked"]);
        assert_has(&trace.read("check", &["--max-leaked", "1G"]).exits(1).stdout, &["graph"]);
    }
}

#[test]
fn blocks_from_an_unknown_allocators_other_functions_stay_roots() {
    const APP: &str = "#include <stdlib.h>
        void *pool_alloc(size_t), **table;
        int main(void) {
            void *volatile first = malloc(10);
            table = pool_alloc(800);
            for (int i = 0; i < 100; i++) table[i] = malloc(1000);
            free(first);
        }";
    let dir = Scratch::new();
    let pool = format!(
        "static __attribute__((noipa)) void *take();\n#include \"{}\"\n\
         void *pool_alloc(size_t size) {{ return take(size, 32); }}",
        source_path(OWN_MALLOC)
    );
    let pool = dir.write("pool.c", pool);
    let library = dir.compile_as("libpool.so", &pool, &["-fno-builtin", "-shared", "-fPIC"]);
    for allocator in [library, pool] {
        let app =
            dir.compile_text("app.c", APP, &["-fno-builtin", "-Wl,--no-as-needed", &allocator]);
        let taken = last_graph(dir.record(&[&app]));
        assert_eq!((leaked(&taken), hides(&taken)), (vec![], vec![Hides::Leaks]), "{allocator}");
    }
}

#[test]
fn a_program_may_fill_the_room_that_its_allocator_tells_of() {
    const APP: &str = "#include <stdlib.h>
        size_t nallocx(size_t, int), mi_malloc_size(void *), mi_good_size(size_t);
        void **table;
        int main(void) {
            table = malloc(1032);
            for (size_t i = 0; i < ROOM / 8; i++) table[i] = malloc(50);
        }";
    let dir = Scratch::new();
    for (build, room) in [
        (Build::JemallocShared, "-DROOM=nallocx(1032,0)"),
        (Build::Mimalloc2Shared, "-DROOM=mi_malloc_size(table)"),
        (Build::Mimalloc3Shared, "-DROOM=mi_good_size(1032)"),
    ] {
        let source = dir.write("app.c", APP);
        let Some(app) = dir.compile_with(build, &source, &["-fno-builtin", room]) else { continue };
        let taken = last_graph(dir.record(&[&app]));
        assert_eq!(taken.graph.nodes.iter().filter(|it| it.size == 50).count(), 160, "{room}");
        assert_eq!(leaked(&taken), [], "{room}");
    }
}

#[test]
fn tcmallocs_heap_is_walked_after_a_fork_and_an_attach() {
    let dir = Scratch::new();
    let cases = [
        (Build::TcmallocShared, "TCMALLOC_SKIP_SBRK"),
        (Build::TcmallocStatic, "TCMALLOC_SKIP_MMAP"),
    ];
    for (build, source) in cases {
        let Some(app) = dir.compile_with(build, PROGRAM, &FLAGS) else { continue };
        check(&last_graph(dir.record(&[&app, "fork"]).env(source, "1")), source);
        let program = Running::spawn(dir.command(&[&app, "wait"]).env(source, "1"));
        program.line(1);
        let attached = Attached::to(&dir, program.pid(), &[]);
        let taken = snapshot(&dir, &program.pid().to_string(), &attached.trace);
        attached.detach();
        program.finish().success();
        // Older blocks have the sizes of their classes.
        let (found, roots) = ((leaked(&taken), hides(&taken)), &taken.graph.roots);
        assert_eq!(found, (vec![(48, 20_000), (1024, 619)], vec![]), "{:?} {roots:?}", taken.info);
        assert_eq!(taken.reached_from("g_list"), Amount { count: 100, bytes: 100 * 2048 });
    }
}
