//! What only `scripts/test-aarch64` runs, under qemu-user.

use std::fs;

use crate::counts::check_every_hook;
use crate::support::{Running, Scratch, binary, source_path};

#[test]
#[ignore = "needs qemu-user"]
fn every_reading_command_answers_as_on_x86_64() {
    let dir = Scratch::new();
    let app = dir.compile("scenarios/line_service.c", &[]);
    let (fresh, with_graph) = (dir.record(&[&app]).trace().path, source_path("traces/1.htr"));
    let mut commands = vec![
        vec!["report", &fresh],
        vec!["report", &fresh, "--json"],
        vec!["show", &fresh, "1"],
        vec!["diff", &with_graph, &fresh],
        vec!["check", &fresh, "--max-peak", "1G"],
        vec!["view", &fresh, "-o", "out"],
        vec!["snapshots", &with_graph],
        vec!["retainers", &with_graph],
        vec!["leaks", &with_graph],
    ];
    for format in ["folded", "pprof", "massif", "hp", "heapsnapshot"] {
        commands.push(vec!["export", &with_graph, "--format", format, "-o", "out"]);
    }
    for command in commands {
        let [emulated, native] = [&*binary(), env!("CARGO_BIN_EXE_heaptrace")].map(|program| {
            let out = dir.write("out", "");
            let stdout = dir.run(&[&[program], &command[..]].concat()).success().stdout;
            [stdout.into_bytes(), fs::read(out).unwrap()].concat()
        });
        assert!(!native.is_empty() && emulated == native, "{command:?}");
    }
}

#[test]
#[ignore = "needs qemu-user"]
fn counts_hold_with_tagged_pointers_and_on_a_processor_that_can_not_sign() {
    let dir = Scratch::new();
    let app = dir.compile("programs/known_answers.cpp", &[]);
    // Only for the program: under qemu-user the collector does not survive tagging.
    for variable in ["GLIBC_TUNABLES=glibc.mem.tagging=3", "QEMU_CPU=cortex-a53"] {
        check_every_hook(&dir.record(&["sh", "-c", &format!("{variable} exec {app}")]).trace());
    }
}

#[test]
#[ignore = "needs qemu-user"]
fn what_takes_ptrace_says_why_it_fails() {
    let dir = Scratch::new();
    let source = r#"
        #include <stdio.h>
        int main(void) { puts("ready"), fflush(stdout), getchar(); }"#;
    let app = dir.compile_text("app.c", source, &[]);
    let warnings = dir.record(&[&app]).flag("graph").trace().report(&[])["warnings"].to_string();
    assert!(warnings.contains("this system has no ptrace"), "{warnings}");

    let process = Running::spawn(&mut dir.command(&[&app]));
    process.line(1);
    let refusal = dir.heaptrace(&["attach", &process.pid().to_string()]).exits(2).stderr;
    assert!(refusal.contains("supported only on x86-64"), "{refusal}");
    process.finish().success();
}
