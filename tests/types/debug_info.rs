//! Types from debug information that comes late, and the advice if none comes.

use std::fs;

use super::{Seen, record};
use crate::support::{MockServer, Scratch, assert_has, source_path};

#[test]
fn a_debuginfod_server_gives_variables_and_types() {
    let dir = Scratch::new();
    let app = dir.compile("programs/intrusive.c", &["-Wl,--build-id"]);
    let debug = fs::read(&app).unwrap();
    dir.run(&["strip", &app]).success();
    let server = MockServer::start(move |_| Some((200, debug.clone())));
    let recording = dir.record(&[&app]).flag("graph").env("DEBUGINFOD_URLS", &server.url);
    let trace = recording.env("DEBUGINFOD_CACHE_PATH", &dir.join("cache")).trace();
    Seen::of(&trace).assert(&[("request", 100)], &["g_requests.next", "request.url"]);
    assert_eq!(server.requests().len(), 1);
}

#[test]
fn symbolize_adds_the_types_that_globals_lead_to() {
    let rust = [("typed::Item<0>", 200), ("typed::Item<3>", 200), ("typed::Link", 200)];
    let cpp = [("app::Item<1>", 200), ("app::Item<2>", 200), ("app::Session", 200)];
    for (source, strip, types, field) in [
        ("programs/typed.c", "--strip-all", &[("message", 300), ("job", 2)][..], "g_game.inbox[]"),
        ("programs/typed.cpp", "--strip-debug", &cpp, "Registry.sorted"),
        ("programs/typed.rs", "--strip-all", &rust, "typed::STATE.hashed"),
    ] {
        let dir = Scratch::new();
        let hidden = dir.write("hidden.c", "void *make_hidden(void) { return 0; }");
        let more = Vec::from_iter(source.ends_with(".c").then_some(&*hidden));
        let app = dir.compile(source, &more);
        dir.run(&["objcopy", "--only-keep-debug", &app, "app.debug"]).success();
        dir.run(&["strip", strip, &app]).success();
        let (trace, before) = record(&dir, &app);
        assert!(!before.fields.contains_key(field));
        let figures = || trace.json("leaks", &[])["leaked_bytes"].clone();
        let leaked = figures();
        trace.read("symbolize", &[&dir.join("app.debug")]).success();
        Seen::of(&trace).assert(types, &[field]);
        assert_eq!(figures(), leaked);
        assert!(!trace.read("retainers", &[]).success().stdout.contains("no debug info"));
    }
}

#[test]
fn symbolize_keeps_the_references_that_the_program_called_weak() {
    let text = "#include <stdlib.h>
        #include <heaptrace.h>
        struct index { void *items[100]; } *g_index;
        int main(void) {
            g_index = calloc(1, sizeof *g_index);
            for (int i = 0; i < 100; i++) {
                g_index->items[i] = calloc(1, 50);
                heaptrace_weak(g_index, &g_index->items[i]);
            }
        }";
    let dir = Scratch::new();
    let app = dir.compile_text("app.c", text, &["-I", &source_path("../preload/include")]);
    dir.run(&["objcopy", "--only-keep-debug", &app, "app.debug"]).success();
    dir.run(&["strip", &app]).success();
    let (trace, before) = record(&dir, &app);
    trace.read("symbolize", &[&dir.join("app.debug")]).success();
    let after = Seen::of(&trace);
    after.assert(&[("index", 1)], &["index.items[]"]);
    assert_eq!([before.weak, after.weak], [100, 100]);
}

#[test]
fn without_types_the_reports_name_the_build_setting() {
    let rust = "static KEPT: std::sync::OnceLock<Vec<u8>> = std::sync::OnceLock::new();
        fn main() { std::hint::black_box(&KEPT).get_or_init(|| vec![1; 1 << 20]); }";
    let c = "#include <stdlib.h>\nvoid *kept;\nint main(void) { kept = malloc(1 << 20); }";
    for (name, text, flag, advice) in [
        ("app.rs", rust, "-Cdebuginfo=0", Some("`debug = true`")),
        ("app.rs", rust, "-Cdebuginfo=line-tables-only", Some("`debug = true`")),
        ("app.rs", rust, "-Cstrip=symbols", Some("`strip = false`")),
        ("app.rs", rust, "-Cdebuginfo=2", None),
        ("app.c", c, "-g1", Some("with -g")),
        ("app.cpp", c, "-s", Some("with -g")),
        ("app.c", c, "-g", None),
    ] {
        let dir = Scratch::new();
        let app = dir.compile_text(name, text, &[flag]);
        let (finished, trace) = dir.record(&[&app]).flag("graph").finish();
        let reports = [trace.read("report", &["--by", "type"]), trace.read("retainers", &[])];
        let summary = finished.success().stderr;
        assert!(summary.matches("no debug info").count() <= 1, "{summary}");
        assert_eq!(summary.contains("types"), advice.is_some(), "{summary}");
        for text in reports.map(|it| it.success().stdout) {
            let text = Vec::from_iter(text.split_whitespace()).join(" ");
            assert_eq!(
                text.contains("app has no debug info for types"),
                advice.is_some(),
                "{text}"
            );
            assert_has(&text, advice.as_slice());
        }
    }
}
