//! What the reading commands make of an inspection.

use std::fs::{self, File};

use heaptrace_collector::trace::{Reader, Trace as Loaded};
use serde_json::Value;

use super::{SMALL, amount, app, gcore, inspect, kernel_core, start, wait_until_idle};
use crate::support::{Scratch, assert_has, list};

#[test]
fn blocks_are_named_by_type_or_else_by_holder_and_size() {
    let dir = Scratch::new();
    let mut program = start(&dir, &format!("exec {}", app()));
    let pid = program.pid().to_string();
    let (old, summary) = inspect(&dir, "old.htr", &[&pid]);
    let (buffers, leaked) = ("200 B blocks of g_sessions", "1000 B blocks with no holder");
    let names =
        ["session", buffers, "1-2 KiB blocks of g_blobs", "2-4 MiB blocks of g_large", leaked];
    assert_has(&summary, &["HOLDERS", "global g_large", "global g_sessions", "TYPES", "LEAKED"]);
    assert_has(&summary, &names);
    assert_has(&old.text(&[]), &names);
    assert!(!summary.contains("besides"), "{summary}");

    let types = old.report(&["--by", "type"]);
    let of_type = |name: &str| {
        amount(list(&types["types"]).iter().find(|it| it["name"] == name).unwrap(), "live")
    };
    assert_eq!([of_type("session"), of_type(buffers)], [(500, 500 * 72), (500, 500 * 200)]);
    assert_eq!(old.sums("live-bytes").of("g_sessions"), 500 * 272);
    assert_has(&old.text(&["--tree", "top-down"]), &["+ g_sessions", buffers]);
    assert_has(&old.read("leaks", &[]).success().stdout, &[leaked]);
    assert_has(&old.read("retainers", &[]).success().stdout, &["500 session", buffers]);
    assert_has(&old.read("show", &[buffers]).success().stdout, &["session.buffer"]);
    old.read("export", &["--format", "heapsnapshot", "-o", &dir.join("a.heapsnapshot")]).success();
    assert_has(&fs::read_to_string(dir.join("a.heapsnapshot")).unwrap(), &names);
    old.read("view", &["-o", &dir.join("page.html")]).success();
    for format in ["pprof", "massif", "hp"] {
        old.read("export", &["--format", format, "-o", &dir.join(format)]).success();
    }

    program.ask("300");
    wait_until_idle(program.pid());
    inspect(&dir, "new.htr", &[&pid]);
    let diff = dir.heaptrace(&["diff", "old.htr", "new.htr", "--json"]).success().json();
    let change = |site: &Value| (site["frames"][0]["function"].clone(), site["live_count"].clone());
    let changes = Vec::from_iter(list(&diff["sites"]).iter().map(change));
    assert_eq!(changes, [buffers, "session"].map(|name| (name.into(), 300.into())));
    assert_eq!(list(&diff["holders"]).len(), 1);
    assert_eq!(
        (&diff["holders"][0]["name"], &diff["holders"][0]["retained_count"]),
        (&"g_sessions".into(), &600.into())
    );
}

#[test]
fn the_trace_has_no_contents_of_memory_and_no_secrets() {
    let dir = Scratch::new();
    let command = format!("{} --password 'open sesame' --port 80", app());
    let setup = format!("{SMALL} API_KEY=private-variable");
    let program = start(&dir, &format!("{setup}; exec {command}"));
    let cores =
        gcore(&dir, program.pid()).into_iter().chain([kernel_core(&dir, &setup, &command, "")]);
    for subject in cores.chain([program.pid().to_string()]) {
        let (trace, summary) = inspect(&dir, "out.htr", &[&subject]);
        let words = &trace.report(&[])["processes"][0]["command"];
        assert_eq!(list(words), [app(), "--password", "***", "--port", "80"]);
        let loaded =
            Loaded::load(&mut Reader::new(File::open(&trace.path).unwrap()).unwrap(), None)
                .unwrap();
        let all = format!("{summary} {loaded:?} {:?}", loaded.graphs[0].unpack(&loaded).unwrap());
        assert!(all.contains("g_sessions") && !all.contains("private-") && !all.contains("sesame"));
    }
}

/// Without a type, a leftover in the block's padding could pass for the holder of another.
#[test]
fn an_aligned_value_in_an_arc_is_typed_through_a_raw_pointer() {
    let text = r#"#[repr(align(128))]
        pub struct Waiters { pub queue: Vec<u64> }
        #[no_mangle]
        pub static mut FIRST: *const Waiters = std::ptr::null();
        fn main() {
            let waiters = std::sync::Arc::new(Waiters { queue: vec![1; 500] });
            unsafe { FIRST = std::sync::Arc::into_raw(waiters) };
            std::hint::black_box(&raw const FIRST);
            println!("ok");
            std::io::stdin().lines().next();
        }"#;
    let dir = Scratch::new();
    let program = start(&dir, &format!("exec {}", dir.compile_text("app.rs", text, &[])));
    let (trace, _) = inspect(&dir, "out.htr", &[&program.pid().to_string()]);
    assert_has(
        &trace.read("retainers", &[]).success().stdout,
        &["1 app::Waiters", "Waiters.queue"],
    );
}
