//! A site is the application's line, however many dependencies lie between it and the allocator.

use std::fs;

use serde_json::{Value, json};

use super::{name, naming_frame, site, sites};
use crate::support::{Scratch, fetch, have, is_own_platform, wait_for, wait_until};

/// Writes a file in a folder that may not exist yet.
fn write(dir: &Scratch, path: &str, text: &str) -> String {
    fs::create_dir_all(dir.join(path.rsplit_once('/').unwrap().0)).unwrap();
    dir.write(path, text)
}

/// The function and the `via` of the one site that has so many bytes live.
#[track_caller]
fn holding(report: &Value, bytes: u64) -> Value {
    let found: Vec<_> = sites(report).iter().filter(|it| it["live_bytes"] == bytes).collect();
    assert_eq!(found.len(), 1, "{bytes} bytes in {report:#}");
    json!([name(found[0]), found[0]["via"]])
}

#[track_caller]
fn package<'a>(report: &'a Value, name: &str) -> &'a Value {
    let found = report["packages"].as_array().unwrap().iter().find(|it| it["name"] == name);
    found.unwrap_or_else(|| panic!("no package {name} in {:#}", report["packages"]))
}

#[test]
fn a_system_librarys_blocks_go_to_the_line_that_called_it() {
    if !is_own_platform() || !have("/usr/include/sqlite3.h") {
        return;
    }
    let dir = Scratch::new();
    let app = dir.compile("programs/sqlite_stmt.c", &["-O1", "-lsqlite3"]);
    let (finished, trace) = dir.record(&[&app]).finish();
    let (report, summary) = (trace.report(&["--by", "package"]), finished.success().stderr);
    let growing: Vec<_> = sites(&report).iter().filter(|it| it["trend"] == "growing").collect();
    let [lookup] = growing[..] else { panic!("{growing:#?}") };
    let frame = naming_frame(lookup);
    assert_eq!(
        json!([frame["function"], frame["line"], frame["own"]]),
        json!(["lookup", 10, true])
    );
    assert_eq!(lookup["via"], "sqlite3_prepare_v2");
    assert_eq!(lookup["frames"][0]["package"], "libsqlite3.so.0");
    let row = summary.lines().find(|it| it.starts_with("GROWING")).unwrap();
    assert!(row.contains("sqlite_stmt.c:10  via sqlite3_prepare_v2"), "{summary}");
    assert!(!summary.contains("no debug info"), "{summary}");
    assert_eq!(package(&report, "libsqlite3.so.0")["live_bytes"], report["totals"]["live_bytes"]);

    // However deep the library goes, a stack reaches the program.
    let shown = trace.read("show", &["lookup", "--top", "100"]).success().stdout;
    assert!(shown.split("STACK").skip(1).all(|it| it.contains("sqlite_stmt.c:17")), "{shown}");
    let sums = trace.sums("allocated-bytes");
    for function in ["main", "sqlite3Malloc", "sqlite3VdbeCreate"] {
        let below = &trace.json("show", &[function])["below"];
        assert_eq!(below["allocated_bytes"], sums.of(function), "{function}");
        let parts = sites(below).iter().map(|it| it["allocated_bytes"].as_u64().unwrap());
        assert_eq!(parts.sum::<u64>(), sums.of(function));
    }
    let line = trace.json("show", &["sqlite_stmt.c:17"]);
    assert_eq!(line["stacks"][0]["frames"], trace.json("show", &["lookup"])["stacks"][0]["frames"]);
    let change = dir.heaptrace(&["diff", &format!("{}@100ms", trace.path), &trace.path, "--json"]);
    let change = change.success().json();
    assert_eq!((name(&change["sites"][0]), &change["sites"][0]["via"]), ("lookup", &lookup["via"]));

    let inside = trace.report(&["--own", "sqlite3"]);
    assert!(sites(&inside).iter().all(|it| naming_frame(it)["package"] != "sqlite_stmt"));
    assert!(trace.text(&["--own", "sqlite3"]).ends_with(" --own sqlite3\n"));
    let outside = trace.report(&["--skip", "lookup"]);
    assert_eq!(
        json!([name(&sites(&outside)[0]), sites(&outside)[0]["via"]]),
        json!(["main", "lookup"])
    );
    let mistyped = trace.read("report", &["--own", "sqlight"]).success().stderr;
    assert!(mistyped.contains("no stack has a package, function or path 'sqlight'"), "{mistyped}");
}

#[test]
fn an_installed_program_keeps_its_own_library() {
    if is_own_platform() && have("/usr/bin/sqlite3") {
        let dir = Scratch::new();
        let trace =
            dir.record(&["/usr/bin/sqlite3", ":memory:", "select randomblob(1e6) > 0"]).trace();
        assert_eq!(package(&trace.report(&["--by", "package"]), "libsqlite3.so.0")["own"], true);
    }
}

const FETCHED: &str = "
    #[inline(never)]
    pub fn parse(size: usize) -> Vec<u8> { assert!(size > 1); vec![1; size] }
    #[inline(never)]
    pub fn background() {
        std::thread::spawn(|| std::mem::forget(std::hint::black_box(parse(4004)))).join().unwrap()
    }";
const SIBLING: &str = "
    #[inline(never)]
    pub fn load(size: usize) -> Vec<u8> {
        assert!(size > 2);
        std::hint::black_box(text_kit::parse(size))
    }";
const MAIN: &str = "
    use std::hint::black_box;
    #[inline(never)]
    fn remember() { std::mem::forget(black_box(text_kit::parse(black_box(1001)))) }
    fn main() {
        remember();
        std::mem::forget(black_box(sibling::load(black_box(2002))));
        text_kit::background();
    }";

#[test]
fn fetched_crates_are_known_with_and_without_debug_info() {
    const REGISTRY: &str = ".cargo/registry/src/index-1949cf8c6b5b557f";
    let installed = [format!("{REGISTRY}/shop-1.0.0"), format!("{REGISTRY}/shop-core-1.0.0")];
    let workspace = ["work".to_owned(), "work/crates/engine".to_owned()];
    for (debug, [shop, sibling], sibling_name) in [
        ("2", &workspace, "engine"),
        ("0", &workspace, "engine"),
        ("2", &installed, "shop_core"),
        ("0", &installed, "shop_core"),
    ] {
        let dir = Scratch::new();
        let build = |folder: &str, file: &str, name: &str, text: &str, flags: &[&str]| {
            let source = write(&dir, &format!("{folder}/src/{file}.rs"), text);
            let output = if file == "lib" { format!("lib{name}.rlib") } else { name.into() };
            let debug = format!("-Cdebuginfo={debug}");
            let kind = if file == "lib" { "--crate-type=lib" } else { "--crate-type=bin" };
            let common = [kind, "--crate-name", name, "-L.", &debug];
            dir.compile_as(&output, &source, &[&common, flags].concat())
        };
        build(&format!("{REGISTRY}/text-kit-0.3.1"), "lib", "text_kit", FETCHED, &[]);
        build(sibling, "lib", sibling_name, SIBLING, &["--extern=text_kit"]);
        let sibling = format!("--extern=sibling=lib{sibling_name}.rlib");
        let app = build(shop, "main", "shop", MAIN, &["--extern=text_kit", &sibling]);
        let trace = dir.record(&[&app]).trace();
        let report = trace.report(&["--by", "package"]);
        assert_eq!(holding(&report, 1001), json!(["shop::remember", "text_kit::parse"]));
        let load = format!("{sibling_name}::load");
        assert_eq!(holding(&report, 2002), json!([load, "text_kit::parse"]));
        let frame = naming_frame(site(&report, &load));
        assert_eq!(frame["file"].is_null(), debug == "0");

        // No frame of that thread is the application's.
        let alone = sites(&report).iter().find(|it| it["live_bytes"] == 4004).unwrap();
        let frame = naming_frame(alone);
        assert_eq!(json!([frame["package"], frame["own"]]), json!(["text_kit", false]));
        assert_eq!(package(&report, "text_kit")["own"], false);
        // Starting the thread leaves a few small blocks too.
        let bytes = package(&report, "text_kit")["live_bytes"].as_u64().unwrap();
        assert!((7007..8000).contains(&bytes), "{bytes}");
        let inside = trace.report(&["--own", "text-kit", "--own", "parse"]);
        assert_eq!(site(&inside, "text_kit::parse")["live_bytes"], 1001 + 2002 + 4004);
    }
}

/// A function that returns a new block of the size that it is given.
fn maker(name: &str) -> String {
    format!(
        "#include <stdlib.h>
        __attribute__((noipa)) void *{name}(int size) {{ void *volatile it = malloc(size); return it; }}"
    )
}

#[test]
fn vendored_generated_and_installed_code_is_passed_over() {
    let dir = Scratch::new();
    // The project itself lies in a folder that is named like one for other people's code.
    let file = |path: &str, text: &str| write(&dir, &format!("external/app/{path}"), text);
    let library = |output: &str, name: &str, flags: &[&str]| {
        let source = write(&dir, &format!("{name}/{name}.c"), &maker(name));
        write(&dir, output, "");
        dir.compile_as(output, &source, &[&["-shared", "-fPIC"], flags].concat())
    };
    write(&dir, "env/include/boxes/box.h", &maker("box_new"));
    let main = file(
        "src/main.c",
        "#include <stdio.h>\n#include <boxes/box.h>
        void *tree_new(int), *message_new(int), *codec_new(int), *plugin_new(int), *row_new(int);
        void *volatile kept;
        #define USE(name, size) __attribute__((noipa)) void use_##name(void) { kept = name##_new(size); }
        USE(tree, 1001) USE(message, 2002) USE(codec, 3003) USE(box, 4004) USE(plugin, 5005) USE(row, 6006)
        int main(void) {
            use_tree(), use_message(), use_codec(), use_box(), use_plugin(), use_row();
            kept = 0;
            return getchar() == 'x';
        }",
    );
    let parts = [
        file("third_party/trees/tree.c", &maker("tree_new")),
        file("build/message.pb-c.c", &maker("message_new")),
        file("src/rows.c", &maker("row_new")),
        library("env/lib/libcodec.so.1", "codec_new", &["-g0"]),
        library("build/libplugin.so", "plugin_new", &[]),
        format!("-I{}", dir.join("env/include")),
    ];
    let app = dir.compile_as("app", &main, &parts.each_ref().map(String::as_str));
    let recording =
        dir.record(&[&app]).flag("graph").option("listen", "0").option("skip", "src/rows.c");
    let (running, trace) = recording.spawn();
    let address = wait_for("the address", || {
        Some(running.stderr().split_once("http://")?.1.split_once('\n')?.0.to_owned())
    });
    wait_until("the metrics", || {
        let metrics = fetch(&format!("http://{address}/metrics")).unwrap().1;
        let metrics = String::from_utf8(metrics).unwrap();
        let has = |name, bytes| metrics.lines().any(|it| it.contains(name) && it.ends_with(bytes));
        has("\"use_tree\"", " 1001") && has("\"use_row\"", " 6006")
    });
    let summary = running.finish().success().stderr;
    assert!(summary.ends_with(" --skip src/rows.c\n"), "{summary}");

    let report = trace.report(&["--by", "package"]);
    for (bytes, kind, owner) in [
        (1001, "tree", "trees"),
        (2002, "message", "[generated]"),
        (3003, "codec", "libcodec.so.1"),
        (4004, "box", "boxes"),
    ] {
        assert_eq!(holding(&report, bytes), json!([format!("use_{kind}"), format!("{kind}_new")]));
        assert_eq!(package(&report, owner)["live_bytes"], bytes);
    }
    assert_eq!(holding(&report, 5005), json!(["plugin_new", null]));
    assert_eq!(holding(&report, 6006), json!(["row_new", null]));
    assert_eq!(holding(&trace.report(&["--own", "third_party"]), 1001), json!(["tree_new", null]));
    assert_eq!(holding(&trace.report(&["--skip", "libplugin.so"]), 5005)[0], "use_plugin");
    if is_own_platform() {
        let leaks = trace.read("leaks", &[]).success().stdout;
        assert!(
            leaks.lines().any(|it| it.contains("use_tree") && it.ends_with("via tree_new")),
            "{leaks}"
        );
    }
}

#[test]
fn the_projects_own_headers_are_its_own_when_paths_are_relative() {
    let dir = Scratch::new();
    let header = "#include <stdlib.h>
        void *volatile kept;
        static inline void cache_add(void) { kept = calloc(1, 1001); }";
    write(&dir, "include/cache.h", header);
    let main = write(&dir, "src/main.c", "#include <cache.h>\nint main(void) { cache_add(); }");
    for root in [".", ""] {
        let map = format!("-ffile-prefix-map={}={root}", dir.path());
        let app = dir.compile_as("app", &main, &["-I", &dir.join("include"), &map]);
        let report = dir.record(&[&app]).trace().report(&[]);
        assert_eq!(holding(&report, 1001), json!(["cache_add", null]), "{map}");
    }
}

#[test]
fn an_allocator_that_is_lent_to_a_dependency_is_no_site() {
    let dir = Scratch::new();
    let vm = "void *(*vm_hook)(int);
        __attribute__((noipa)) void *vm_realloc_(int size) { return vm_hook(size); }
        __attribute__((noipa)) void *vm_load(int size) { return vm_realloc_(size); }";
    let main = format!(
        "{}
        extern void *(*vm_hook)(int), *vm_load(int);
        __attribute__((noipa)) void add_script(void) {{ vm_load(1001); }}
        int main(void) {{ vm_hook = counted; add_script(); }}",
        maker("counted")
    );
    let (main, vm) = (write(&dir, "src/main.c", &main), write(&dir, "deps/vm/vm.c", vm));
    let app = dir.compile_as("app", &main, &[&vm, "-O1"]);
    let report = dir.record(&[&app]).trace().report(&[]);
    assert_eq!(holding(&report, 1001), json!(["add_script", "vm_load"]));
}

#[test]
fn an_extension_module_is_the_application_of_an_interpreter() {
    const EXTENSION: &str = "
        void *PyBytes_FromStringAndSize(const char *, long), *PyObject_CallNoArgs(void *);
        void *volatile kept;
        void keep(void) { kept = PyBytes_FromStringAndSize(0, 7000000); }
        void call(void *function) { kept = PyObject_CallNoArgs(function); }";
    const SCRIPT: &str = "import ctypes, os
module, size = ctypes.PyDLL('./extension.so'), 9000000
module.keep()
module.call(ctypes.py_object(lambda: b'x' * size))
os._exit(0)";
    if !is_own_platform() || !have("/usr/bin/python3") {
        return;
    }
    let dir = Scratch::new();
    dir.compile_as("extension.so", &dir.write("extension.c", EXTENSION), &["-shared", "-fPIC"]);
    let report = dir.record(&["/usr/bin/python3", "-c", SCRIPT]).trace().report(&[]);
    let of_size = |least: u64| {
        let fits =
            |it: &&Value| (least..least + 1_000_000).contains(&it["live_bytes"].as_u64().unwrap());
        sites(&report).iter().find(fits).unwrap_or_else(|| panic!("{report:#}"))
    };
    assert_eq!(name(of_size(7_000_000)), "keep");
    assert_eq!(of_size(7_000_000)["via"], "PyBytes_FromStringAndSize");
    // The script made that block, and not the module that called the script.
    assert_eq!(naming_frame(of_size(9_000_000))["own"], false);
}
