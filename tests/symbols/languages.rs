use super::*;

#[test]
fn c_has_inlined_frames_and_lines_after_the_program_is_gone() {
    let older = ["-gdwarf-4", "-no-pie"];
    for flags in [&[][..], &older, &["-gz=zlib"], &["-gz=zlib-gnu"], &["-flto"], &["-O0"]] {
        let dir = Scratch::new();
        let app = dir.compile("programs/three_phases.c", flags);
        let trace = dir.record(&[&app]).trace();
        fs::remove_file(app).unwrap();
        assert_lines(&trace);
    }
}

#[test]
fn a_program_that_is_replaced_while_it_runs_keeps_its_names() {
    let dir = Scratch::new();
    let app = dir.compile("scenarios/line_service.c", &[]);
    let (service, trace) = dir.record(&[&app]).spawn();
    service.line(1);
    crate::support::wait_until("the first names", || trace.sums("allocations").of("add_entry") > 0);
    fs::rename(dir.compile("programs/three_phases.c", &[]), app).unwrap();
    service.finish().success();
    assert_places(&trace, &["add_entry line_service.c:14", "main line_service.c:24"]);
}

#[test]
fn cpp_names_are_demangled_with_and_without_debug_information() {
    let dir = Scratch::new();
    let app = dir.compile("programs/names.cpp", &[]);
    let trace = dir.record(&[&app]).trace();
    assert_places(&trace, &CPP_PLACES);
    let sums = trace.sums("allocations");
    let names = ["Till::receipt", "Shelf<long, 2>::fill", "Till::Till", "Till::operator+=", "open"];
    assert_eq!(names.map(|name| sums.of(&format!("shop::{name}"))), [1, 2, 3, 4, 13]);

    dir.run(&["strip", "--strip-debug", &app]).success();
    assert_places(
        &dir.record(&[&app]).trace(),
        &["shop::Till::receipt", "shop::Shelf<long, 2>::fill"],
    );
}

#[test]
fn both_rust_manglings_read_as_paths_without_hashes() {
    let legacy =
        ["<names::shop::Shelf<T> as names::shop::Restock>::restock", "names::main::{{closure}}"];
    let v0 =
        ["<names::shop::Shelf<u32> as names::shop::Restock>::restock", "names::main::{closure#0}"];
    for (flags, [method, closure]) in [(&[][..], legacy), (&["-Csymbol-mangling-version=v0"], v0)] {
        let dir = Scratch::new();
        let trace = dir.record(&[&dir.compile("programs/names.rs", flags)]).trace();
        assert_places(&trace, &[&format!("{method} names.rs:17"), "names::shop::wrap names.rs:25"]);
        let sums = trace.sums("allocations");
        assert_eq!([method, closure, "names::shop::wrap"].map(|name| sums.of(name)), [2, 4, 7]);
    }
}

#[test]
fn a_frame_without_a_name_has_the_offset_that_addr2line_takes() {
    let dir = Scratch::new();
    let (app, debug) = stripped(&dir, &[]);
    let trace = dir.record(&[&app]).trace();
    assert_no_names(&trace);
    let sums = trace.sums("live-count");
    let innermost = sums.stacks.keys().next().unwrap().last().unwrap();
    let offset = innermost.strip_prefix("three_phases+").unwrap();
    let found = dir.run(&["addr2line", "-fe", &debug, offset]).success().stdout;
    assert!(found.starts_with("make\n") && found.contains("three_phases.c:10"), "{found}");
}

#[test]
fn debug_information_is_asked_for_only_where_there_is_none() {
    // The compiler merges the two calls, and gives the result no line.
    let text = "unsafe extern \"C\" { fn malloc(size: usize) -> *mut u8; }
        #[inline(never)]
        fn choose(is_large: bool, size: usize) -> *mut u8 {
            let block = if is_large {
                unsafe { malloc(size * 3) }
            } else {
                unsafe { malloc(size / 7) }
            };
            std::hint::black_box(block)
        }
        fn main() {
            let count = std::env::args().count();
            choose(count == 1, count << 20);
        }";
    let dir = Scratch::new();
    for (level, is_asked) in [("-Cdebuginfo=2", false), ("-Cstrip=debuginfo", true)] {
        let trace = dir.record(&[&dir.compile_text("app.rs", text, &[level])]).trace();
        let report = trace.report(&[]);
        assert_eq!(trace.sums("live-bytes").of("app::choose"), 3 << 20);
        assert_eq!(report["warnings"].to_string().contains("no debug info"), is_asked, "{report}");
    }
}

#[test]
fn a_suppression_with_parameters_names_a_function_and_no_program() {
    let text = "#include <cstdlib>
        void *volatile kept;
        __attribute__((noipa)) void server() { kept = malloc(1000); }
        __attribute__((noipa)) void client() { kept = malloc(300); }
        int main() { server(); client(); }";
    let dir = Scratch::new();
    let trace = dir.record(&[&dir.compile_text("server.cpp", text, &[])]).trace();
    for (rule, left) in [("leak:server()", [0, 300]), ("leak:server$", [0, 0])] {
        let sums = trace.sums_with("live-bytes", &["--suppressions", &dir.write("rules", rule)]);
        assert_eq!([sums.of("server"), sums.of("client")], left, "{rule}");
    }
}
