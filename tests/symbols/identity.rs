//! A module gets the names of the very file that was loaded, in stacks and in heap graphs.

use super::*;
use crate::support::{Running, binary, have, send_signal, wait_until};

const NO_ID: &str = "-Wl,--build-id=none";
const ID: &str = "-Wl,--build-id";

/// Builds `NAME.so`, whose `run` has `NAME_site` allocate so many bytes.
fn plugin(dir: &Scratch, name: &str, bytes: u64, id: &str) {
    let text = format!(
        "#include <stdlib.h>
        void *{name}_kept;
        __attribute__((noipa)) static void {name}_site(void) {{ {name}_kept = malloc({bytes}); }}
        void run(void) {{ {name}_site(); }}"
    );
    let source = dir.write(&format!("{name}.c"), text);
    dir.compile_as(&format!("{name}.so"), &source, &["-shared", "-fPIC", id]);
}

/// Has the host obey and exit while the collector is stopped, which so finds no process to ask.
fn unwatched(dir: &Scratch, options: &[(&str, &str)], orders: &[&str]) -> Trace {
    let host = dir.compile("programs/plugin_host.c", &[]);
    dir.write("orders", orders.join("\n"));
    let script = format!("echo ok; read go; {host} <orders >&2 && echo ok; read go || true");
    let recording = dir.record(&["sh", "-c", &script]);
    let (mut shell, trace) =
        options.iter().fold(recording, |it, (name, value)| it.option(name, value)).spawn();
    shell.line(1);
    let collector = trace.collector_pid();
    send_signal(collector, libc::SIGSTOP);
    shell.ask("go");
    send_signal(collector, libc::SIGCONT);
    shell.finish().success();
    trace
}

#[test]
fn a_library_that_is_deleted_once_loaded_keeps_its_names() {
    for (id, options) in [(ID, &[][..]), (NO_ID, &[]), (ID, &[("sample", "64K")])] {
        let dir = Scratch::new();
        plugin(&dir, "one", 1 << 20, id);
        plugin(&dir, "two", 2 << 20, id);
        let trace =
            unwatched(&dir, options, &["unpack one.so", "call run", "memory two.so", "call run"]);
        let sums = trace.sums("live-bytes");
        assert_eq!([sums.of("one_site"), sums.of("two_site")], [1 << 20, 2 << 20], "{id} {sums:?}");
        assert_places(&trace, &["one_site one.c:3", "two_site two.c:3"]);
    }
}

#[test]
fn a_plugin_that_is_replaced_gives_no_wrong_names() {
    for id in [ID, NO_ID] {
        let dir = Scratch::new();
        for (name, bytes) in [("one", 1000), ("two", 2000), ("six", 6000)] {
            plugin(&dir, name, bytes, id);
        }
        let orders = [
            ["rename one.so", "load ./plugin.so", "rename two.so", "call run", "unload -"],
            ["load ./plugin.so", "call run", "unload -", "overwrite six.so", "load ./plugin.so"],
        ];
        let trace = unwatched(&dir, &[], &[orders.as_flattened(), &["call run"]].concat());
        let sums = trace.sums("live-bytes");
        // Nothing is left of the second.
        let sites = ["one_site", "two_site", "six_site"].map(|site| sums.of(site));
        assert_eq!(sites, [1000, 0, 6000], "{id} {sums:?}");
        assert!(trace.text(&[]).contains("no names for plugin.so"));
    }
}

#[test]
fn a_plugin_that_was_upgraded_before_an_attach_has_its_own_names_or_none() {
    let dir = Scratch::new();
    plugin(&dir, "one", 1000, NO_ID);
    plugin(&dir, "two", 2000, NO_ID);
    let mut host = Running::spawn(&mut dir.command(&[&dir.compile("programs/plugin_host.c", &[])]));
    host.line(1);
    for order in ["rename one.so", &format!("load {}", dir.join("plugin.so")), "rename two.so"] {
        host.ask(order);
    }
    let words = [&binary(), "attach", &host.pid().to_string(), "-o", "trace.htr"];
    let collector = Running::spawn(&mut dir.command(&words));
    wait_until("the attach", || collector.stderr().contains("attached to pid"));
    host.ask("call run");
    dir.heaptrace(&["snapshot", &host.pid().to_string(), "--graph"]).success();
    host.finish().success();
    collector.finish().success();

    let trace = Trace::at(&dir.join("trace.htr"));
    let text = trace.text(&[]) + &trace.read("retainers", &[]).success().stdout;
    assert!(!text.contains("two_"), "{text}");
    // Only root may open a deleted file through its mapping.
    let expected = match nix::unistd::geteuid().is_root() {
        true => &["one_site", "global one_kept"][..],
        false => &["no names for plugin.so"],
    };
    assert!(expected.iter().all(|it| text.contains(it)), "{text}");
}

#[test]
fn a_build_id_that_is_not_loaded_still_finds_the_files() {
    let dir = Scratch::new();
    let app = dir.compile("programs/three_phases.c", &[NO_ID]);
    dir.write("note", b"\x04\0\0\0\x08\0\0\0\x03\0\0\0GNU\0release1");
    dir.run(&["objcopy", "--add-section", ".note.gnu.build-id=note", &app]).success();
    assert_lines(&dir.record(&[&app]).trace());

    let debug = strip(&dir, &app);
    let trace = dir.record(&[&app]).trace();
    assert_no_names(&trace);
    trace.read("symbolize", &[&debug]).success();
    assert_lines(&trace);
}

#[track_caller]
fn assert_orders(dir: &Scratch, command: &[&str]) {
    let trace = dir.record(command).flag("graph").trace();
    assert_eq!(trace.sums("live-count").of("take_order"), 200);
    let text = trace.read("retainers", &[]).success().stdout;
    assert!(text.contains("global g_orders") && text.contains("order.next"), "{text}");
}

#[test]
fn graphs_have_names_and_types_after_patchelf() {
    if !have("patchelf") {
        return;
    }
    let dir = Scratch::new();
    let source = "programs/moved_code.c";
    dir.compile_as("orders.so", source, &["-DLIBRARY", "-shared", "-fPIC"]);
    dir.compile_as("host", source, &["-DHOST", "./orders.so"]);
    dir.compile_as("pie", source, &[]);
    dir.compile_as("fixed", source, &["-no-pie"]);
    for file in ["orders.so", "pie", "fixed"] {
        dir.run(&["patchelf", "--set-rpath", "$ORIGIN/../lib", file]).success();
    }
    ["./host", "./pie", "./fixed"].iter().for_each(|app| assert_orders(&dir, &[app]));
}

#[test]
fn graphs_have_names_and_types_after_code_has_moved() {
    let dir = Scratch::new();
    // With the second, the ELF header moves too.
    for flags in [&[][..], &["-Wl,-z,noseparate-code", NO_ID]] {
        assert_orders(&dir, &[&dir.compile("programs/moved_code.c", flags), "move"]);
    }
}

#[test]
fn graphs_tell_a_library_from_the_program_around_it() {
    let (dir, source) = (Scratch::new(), "cases/library_in_gap.c");
    dir.compile_as("inside.so", source, &["-DPLUGIN", "-shared", "-fPIC"]);
    let app = dir.compile(source, &["-pie", "-fPIE", "-Wl,-z,max-page-size=0x200000"]);
    let trace = dir.record(&[&app]).flag("graph").trace();
    let text = trace.read("retainers", &[]).success().stdout;
    assert!(text.contains("global held_inside") && text.contains("global held_around"), "{text}");
}
