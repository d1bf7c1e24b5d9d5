//! Every command names what the recording did not see, and `check` fails unless that gap is allowed.

use serde_json::{Value, json};

use crate::attach::Attached;
use crate::support::{Running, Scratch, Trace, wait_until};

/// `check` fails for this gap alone, and the report's first screen has `words`.
#[track_caller]
fn assert_gap(trace: &Trace, filters: &[&str], name: &str, words: &str) {
    let check =
        |more: &[&str]| trace.read("check", &[&["--max-peak", "1T"], filters, more].concat());
    let text = check(&[]).exits(1).stdout;
    assert!(!text.contains("\nok") && flat(&text).contains(&format!("--allow {name}")), "{text}");
    check(&["--allow", name]).success();
    check(&["--allow", name.split(':').next().unwrap()]).success();
    check(&["--allow", "graph,untraced:another"]).exits(1);
    assert_eq!(trace.report(filters)["gaps"], json!([name]));
    let text = trace.text(filters);
    assert!(flat(&text).contains(words), "{text}");
}

fn flat(text: &str) -> String {
    text.split_whitespace().collect::<Vec<_>>().join(" ")
}

#[track_caller]
fn assert_leaks_unknown(trace: &Trace) {
    let text = trace.read("leaks", &[]).success().stdout;
    assert!(text.contains("UNKNOWN") && !text.contains("NO LEAKS"), "{text}");
    assert_eq!(trace.read("leaks", &["--json"]).json()["conclusive"], false);
    trace.read("check", &["--max-leaked", "1T"]).exits(1);
}

fn attach_while_idle(dir: &Scratch, program: &str) -> Trace {
    let program = Running::spawn(&mut dir.command(&[program]));
    program.line(1);
    Attached::to(dir, program.pid(), &["--graph"]).detach()
}

#[test]
fn an_allocator_that_is_linked_in() {
    let dir = Scratch::new();
    let source = "programs/own_allocator.c";
    let app = dir.compile_as("app", source, &["-DPREFIXED"]);
    for trace in [dir.record(&[&app]).flag("graph").trace(), attach_while_idle(&dir, &app)] {
        assert_gap(&trace, &[], "allocator:app", "app has jemalloc linked in");
        assert_eq!(trace.report(&[])["complete"], false);
        assert_leaks_unknown(&trace);
    }
    let (mut growing, trace) = dir.record(&[&app]).spawn();
    growing.line(1);
    growing.ask("1");
    wait_until("the growth to be seen", || {
        flat(&trace.read("report", &[]).stdout).contains("grew")
    });
    growing.finish().success();
    assert_gap(&trace, &[], "allocator:app", "that the heap does not explain");

    let library =
        dir.compile_as("libown.so", source, &["-DPREFIXED", "-DPLUGIN", "-shared", "-fPIC"]);
    let host = dir.compile_as("host", source, &["-DHOST", &library]);
    let trace = attach_while_idle(&dir, &host);
    assert_gap(&trace, &[], "allocator:libown.so", "libown.so has jemalloc linked in");
}

#[test]
fn a_global_allocator_in_rust_unless_it_calls_malloc() {
    let dir = Scratch::new();
    let own = dir.compile_as("own", "programs/global_allocator.rs", &[]);
    assert_gap(&dir.record(&[&own]).trace(), &[], "allocator:own", "#[global_allocator]");
    let counting = dir.compile_as("counting", "programs/global_allocator.rs", &["--cfg=system"]);
    let trace = dir.record(&[&counting]).trace();
    assert_eq!(trace.complete_report()["gaps"], json!([]));
    trace.read("check", &["--max-peak", "100000"]).exits(1);
    trace.read("check", &["--max-peak", "200000"]).success();
}

#[test]
fn anonymous_memory_that_grows_unexplained() {
    let dir = Scratch::new();
    let app = dir.compile_as("app", "programs/own_allocator.c", &[]);
    let mut program = Running::spawn(&mut dir.command(&[&app]));
    program.line(1);
    // What it had before the attach is not growth.
    program.ask("1");
    program.ask("2");
    let attached = Attached::to(&dir, program.pid(), &[]);
    program.ask("3");
    assert_gap(&attached.detach(), &[], "unexplained:app", "grew by 12.");

    let (mut program, trace) = dir.record(&[&app]).flag("mmap").spawn();
    program.line(1);
    program.ask("1");
    dir.heaptrace(&["snapshot", &program.pid().to_string()]).success();
    program.finish().success();
    assert_eq!(trace.complete_report()["warnings"], json!([]));
}

#[test]
fn a_child_that_is_not_traced() {
    let dir = Scratch::new();
    dir.compile_as("tool", "programs/shop.c", &["-static"]);
    let trace = dir.record(&["sh", "-c", "./tool 0; true"]).flag("graph").trace();
    assert_gap(&trace, &[], "untraced:tool", "1 of 2 processes");
    assert_leaks_unknown(&trace);
    let shell = trace.report(&[])["processes"][0]["pid"].to_string();
    trace.read("check", &["--max-peak", "1T", "--pid", &shell]).success();
    let nothing = dir.record(&["./tool", "0"]).trace();
    nothing.read("check", &["--max-peak", "1T", "--allow", "untraced"]).exits(1);
}

#[test]
fn a_program_that_crashes() {
    let dir = Scratch::new();
    let source = "#include <signal.h>\n#include <stdlib.h>\n\
                  int main(int argc, char **argv) { return raise(atoi(argv[argc - 1])); }";
    let app = dir.compile_text("app.c", source, &[]);
    for (number, name) in [("11", "SIGSEGV"), ("6", "SIGABRT"), ("9", "SIGKILL")] {
        let trace = dir.record(&[&app, number]).finish().1;
        assert_gap(&trace, &[], "crash:app", &format!("died of {name}"));
    }
    let through_shell = dir.record(&["sh", "-c", "./app 11; exit $?"]).finish().1;
    through_shell.read("check", &["--max-peak", "1T"]).exits(1);
    through_shell.read("check", &["--max-peak", "1T", "--allow", "crash"]).success();
    dir.record(&[&app, "15"]).finish().1.read("check", &["--max-peak", "1T"]).success();
}

#[test]
fn a_filter_that_matches_nothing() {
    let dir = Scratch::new();
    let trace = dir.record(&[&dir.compile("programs/suite.c", &[])]).trace();
    assert_gap(&trace, &["--match", "prase"], "no-match", "fits --match");
    assert_gap(&trace, &["--match", "parse_rows", "--thread", "index"], "no-match", "fits --match");
    assert_gap(&trace, &["--born-after", "1h"], "no-match", "holds no time");
    let none_in = |function| trace.read("check", &["--match", function, "--max-allocations", "0"]);
    none_in("^never_allocates$").success();
    none_in("^never_alocates$").exits(1);
    none_in("^parse_rows$").exits(1);
    let refusal = trace.read("check", &["--max-peak", "1T", "--allow", "typo"]).exits(2).stderr;
    assert!(refusal.contains("no-match"), "{refusal}");
}

#[test]
fn frees_through_a_pointer_from_before_the_attach() {
    let source = r#"
        #include <stdio.h>
        #include <stdlib.h>
        int main(void) {
            void (*volatile destroy)(void *) = free;
            while (puts("ok"), fflush(stdout), getchar() != EOF) {
                for (int i = 0; i < 10; i++) destroy(malloc(100));
            }
        }"#;
    let dir = Scratch::new();
    let app = dir.compile_text("app.c", source, &[]);
    let mut program = Running::spawn(&mut dir.command(&[&app]));
    program.line(1);
    let attached = Attached::to(&dir, program.pid(), &[]);
    program.ask("");
    dir.heaptrace(&["snapshot", &program.pid().to_string()]).success();
    let trace = attached.detach();
    assert_gap(&trace, &[], "events", "freed 9 blocks or more unseen");
    dir.heaptrace(&["snapshots", &trace.path, "--extract=snapshot-1", "-o", "part.htr"]).success();
    dir.heaptrace(&["check", "part.htr", "--max-peak", "1T"]).exits(1);
}

#[test]
fn stacks_and_globals_explain_growth_after_they_are_gone() {
    let dir = Scratch::new();
    let app = dir.compile("programs/outside_heap.c", &["-pthread"]);
    for mode in ["stacks", "globals"] {
        let trace = dir.record(&[&app, mode]).trace();
        assert_eq!(trace.complete_report()["gaps"], json!([]), "{mode}");
    }
}

#[test]
fn memory_from_sbrk_is_not_taken_for_mallocs() {
    let dir = Scratch::new();
    let app = dir.compile_as("app", "programs/outside_heap.c", &["-pthread"]);
    assert_gap(&dir.record(&[&app, "break"]).trace(), &[], "unexplained:app", "does not explain");
}

#[test]
fn an_allocator_explains_no_growth_in_another_program() {
    let dir = Scratch::new();
    dir.compile_as("own", "programs/own_allocator.c", &["-DPREFIXED"]);
    dir.compile_as("app", "programs/outside_heap.c", &["-pthread"]);
    let trace = dir.record(&["sh", "-c", "./own </dev/null; ./app mapping"]).trace();
    assert_eq!(trace.report(&[])["gaps"], json!(["allocator:own", "unexplained:app"]));
}

#[test]
fn a_rollup_keeps_crashes_and_unexplained_growth() {
    let dir = Scratch::new();
    dir.compile_as("app", "programs/outside_heap.c", &["-pthread"]);
    let script = "many() { for i in $(seq $1); do ./app nothing; done; }
                  many 20; ./app crash; many 20; ./app mapping; many 300; true";
    let trace = dir.record(&["sh", "-c", script]).option("max-size", "8 KiB").trace();
    let report = trace.report(&[]);
    assert!(report["warnings"].to_string().contains("summed by program"), "{report}");
    assert_eq!(report["gaps"], json!(["unexplained:app", "crash:app"]));
}

#[test]
fn a_graph_on_request_does_not_stand_for_the_end() {
    let source = r#"
        #include <stdio.h>
        #include <stdlib.h>
        void *volatile last;
        int main(void) {
            while (puts("ok"), fflush(stdout), getchar() != EOF) continue;
            for (int i = 0; i < 10; i++) last = malloc(100);
        }"#;
    let dir = Scratch::new();
    let (program, trace) = dir.record(&[&dir.compile_text("app.c", source, &[])]).spawn();
    program.line(1);
    dir.heaptrace(&["snapshot", &program.pid().to_string(), "--graph"]).success();
    program.finish().success();
    assert_leaks_unknown(&trace);
    trace.read("check", &["--max-leaked", "0", "--at", "snapshot-1"]).success();
}

#[test]
fn a_large_block_that_was_never_touched_hides_no_growth() {
    let dir = Scratch::new();
    let spike = "#include <stdlib.h>\n__attribute__((constructor)) static void spike(void) {\n\
                 void *volatile block = malloc(30 << 20); free(block); }";
    let app = dir.compile_as("app", "programs/own_allocator.c", &[&dir.write("spike.c", spike)]);
    let (mut program, trace) = dir.record(&[&app]).spawn();
    program.line(1);
    // The block counts for two readings, which are a bucket apart.
    let length =
        || trace.read("report", &["--json"]).stdout.parse::<Value>().ok()?["time_ms"].as_u64();
    wait_until("a few buckets", || length() > Some(400));
    program.ask("1");
    wait_until("the growth to be seen", || flat(&trace.text(&[])).contains("does not explain"));
    program.finish().success();
}
