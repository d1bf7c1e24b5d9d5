//! Under mimalloc, the blocks that are older than an attach.

use heaptrace_collector::trace::Amount;
use itertools::Itertools;

use crate::attach::Attached;
use crate::graphs::{Taken, snapshot, sum};
use crate::support::{Running, Scratch, allocator, tool};

const HOLDERS: [&str; 5] = ["g_main", "g_threads", "g_ended", "g_heaps", "g_large"];
/// The C library's blocks, and those that come with the attach.
const MOST_OTHERS: u64 = 40;

/// `programs/mimalloc_older.c`, attached to.
struct Older<'a> {
    dir: &'a Scratch,
    program: Running,
    attached: Attached<'a>,
    /// What it says that each of `HOLDERS` has, and then what it has leaked.
    amounts: Vec<Amount>,
}

impl<'a> Older<'a> {
    fn start(dir: &'a Scratch, library: &str, variables: &[(&str, &str)]) -> Self {
        let app = dir.compile("programs/mimalloc_older.c", &["-fno-builtin", library]);
        let folder = library.rsplit_once('/').unwrap().0;
        let mut command = dir.command(&[&app]);
        let program =
            Running::spawn(command.env("LD_LIBRARY_PATH", folder).envs(variables.iter().copied()));
        let line = program.line(1);
        let numbers = line.split(' ').skip(1).map(|it| it.parse().unwrap());
        let amounts = numbers.tuples().map(|(count, bytes)| Amount { count, bytes }).collect();
        Self { dir, attached: Attached::to(dir, program.pid(), &[]), program, amounts }
    }

    fn graph_after(&mut self, order: &str) -> Taken {
        assert_eq!(self.program.ask(order), "ok");
        snapshot(self.dir, &self.program.pid().to_string(), &self.attached.trace)
    }

    fn finish(self) {
        self.attached.detach();
        self.program.finish().success();
    }
}

fn check_older_blocks(library: &str, variables: &[(&str, &str)]) {
    let dir = Scratch::new();
    let mut older = Older::start(&dir, library, variables);
    let taken = older.graph_after("add");
    assert_eq!(taken.info.blind_spots, [], "{library}");
    let found =
        HOLDERS.map(|it| taken.reached_from(it)).into_iter().chain([sum(taken.unreachable())]);
    // A secure build tells the program only the size that it has asked for.
    let comparable = |it: Amount| (it.count, (!library.contains("secure")).then_some(it.bytes));
    let expected = older.amounts.iter().copied().map(comparable).collect_vec();
    assert_eq!(found.map(comparable).collect_vec(), expected, "{library}");
    assert_eq!(taken.reached_from("g_aligned").count, 3, "{library}");
    assert_eq!(taken.reached_from("g_new"), Amount { count: 100, bytes: 8000 }, "{library}");
    let others = taken.info.live.count - older.amounts.iter().map(|it| it.count).sum::<u64>() - 103;
    assert!(others <= MOST_OTHERS, "{library}: {others}");
    // The structure of a heap is mimalloc's own block.
    assert_eq!(taken.reached_from("g_handles").count, 0, "{library}");
    older.finish();
}

fn usual_libraries() -> impl Iterator<Item = String> {
    let built = ["mimalloc2", "mimalloc3"].map(|it| tool(&format!("{it}/libmimalloc.so")));
    allocator("mimalloc").into_iter().chain(built.into_iter().flatten())
}

fn layout(name: &str) -> Option<String> {
    tool(&format!("mimalloc-layouts/lib{name}.so"))
}

#[test]
fn older_blocks_are_counted_and_have_their_holders() {
    usual_libraries().for_each(|library| check_older_blocks(&library, &[]));
}

#[test]
fn older_blocks_are_found_in_other_versions_and_in_secure_builds() {
    let names = ["2.1.2", "2.3.2-secure", "3.1.5", "3.3.2", "3.7.3-secure"];
    names.into_iter().filter_map(layout).for_each(|library| check_older_blocks(&library, &[]));
}

#[test]
fn older_blocks_are_found_where_it_is_linked_in() {
    let objects = ["mimalloc2/mimalloc.o", "mimalloc3/mimalloc.o"].into_iter().filter_map(tool);
    objects.for_each(|object| check_older_blocks(&object, &[]));
}

#[test]
fn older_blocks_are_found_outside_arenas() {
    for library in ["2.3.2-secure", "3.3.2"].into_iter().filter_map(layout) {
        check_older_blocks(&library, &[("MIMALLOC_DISALLOW_ARENA_ALLOC", "1")]);
    }
}

#[test]
fn its_memory_is_told_from_the_programs_own_mapping() {
    for library in usual_libraries() {
        let dir = Scratch::new();
        let mut older = Older::start(&dir, &library, &[]);
        older.graph_after("map");
        let split = &older.attached.trace.report(&["--resident"])["resident"];
        assert_eq!(split["mapped_bytes"].as_u64().unwrap() >> 20, 32, "{library}: {split}");
        older.finish();
    }
}

#[test]
fn busy_threads_cause_no_false_leaks() {
    for library in usual_libraries().skip(1) {
        let dir = Scratch::new();
        let mut older = Older::start(&dir, &library, &[]);
        let mut graphs =
            ["churn", "wait", "wait"].into_iter().map(|order| older.graph_after(order));
        let taken = graphs.find(|it| it.info.proves_leaks()).expect(&library);
        // A thread at work in mimalloc may have the address of a page's first block.
        let (found, leaked) = (sum(taken.unreachable()), older.amounts[HOLDERS.len()]);
        assert!((leaked.count - 3..=leaked.count).contains(&found.count), "{library}: {found:?}");
        older.finish();
    }
}

#[test]
fn a_damaged_heap_or_an_unknown_layout_gives_no_verdict() {
    let damaged = usual_libraries().map(|it| (it, "damage", "a list of free blocks is damaged"));
    for (library, order, cause) in
        damaged.chain(layout("1.7").map(|it| (it, "add", "can't be walked")))
    {
        let dir = Scratch::new();
        let mut older = Older::start(&dir, &library, &[]);
        let info = older.graph_after(order).info;
        assert!(
            !info.proves_leaks() && info.blind_spots[0].text.contains(cause),
            "{library}: {info:?}"
        );
        assert!(order == "damage" || info.live.count <= 100 + MOST_OTHERS, "{:?}", info.live);
        // The program may not survive its next allocation.
        older.attached.detach();
    }
}
