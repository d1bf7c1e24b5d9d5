//! `heaptrace view`. The checks that need a browser are in `tests/view/`.

use std::fs;
use std::os::unix::fs::PermissionsExt;

use crate::support::{Scratch, Trace, binary, have, run, source_path, wait_for};

/// Runs a script of `tests/view/` in the folder that holds the pages.
fn check_in_chromium(dir: &Scratch, script: &str) {
    let modules = source_path("../target/tools/node_modules");
    if have("chromium") && have("node") && have(&format!("{modules}/playwright-core/index.js")) {
        let script = source_path(&format!("view/{script}.cjs"));
        run(dir.command(&["node", &script]).env("NODE_PATH", modules)).success();
    }
}

fn write_page(dir: &Scratch, trace: &Trace, name: &str, arguments: &[&str]) {
    trace.read("view", &[&["-o", &dir.join(name)], arguments].concat()).success();
}

/// With the snapshots `one` and `two` between its phases.
fn record_phases(dir: &Scratch) -> Trace {
    let (mut running, trace) = dir.record(&[&dir.compile("programs/phases.c", &[])]).spawn();
    for (index, name) in ["one", "two"].into_iter().enumerate() {
        running.line(index + 1);
        dir.heaptrace(&["snapshot", &trace.collector_pid().to_string(), "--name", name]).success();
        running.send("");
    }
    running.finish().success();
    trace
}

#[test]
fn the_page_gives_the_known_answers_by_mouse_and_by_keyboard() {
    let dir = Scratch::new();
    let trace = record_phases(&dir);
    write_page(&dir, &trace, "end.html", &[]);
    write_page(&dir, &trace, "two.html", &["--at", "two"]);
    write_page(&dir, &trace, "only.html", &["--match", "second_phase", "--born-after", "one"]);
    check_in_chromium(&dir, "phases");
}

#[test]
fn names_stay_text() {
    let dir = Scratch::new();
    let source = r#"
        #include <stdlib.h>
        void *volatile block;
        __attribute__((noinline)) void tag(void) { block = malloc(5000); }
        int main(void) { tag(); return 0; }"#;
    let name = "</script><script>window.hacked=1</script><!--";
    let app = dir.compile_text("<img src=x onerror=hacked=1>.c", source, &["-g0"]);
    dir.run(&["objcopy", "--redefine-sym", &format!("tag={name}"), &app]).success();
    let trace = dir.record(&[&app, "</title><b>", name]).trace();
    write_page(&dir, &trace, "page.html", &[]);
    check_in_chromium(&dir, "names");
}

#[test]
fn the_page_says_what_is_estimated_missing_or_empty() {
    let dir = Scratch::new();
    let app = dir.compile("scenarios/line_service.c", &[]);
    let sampled = dir.record(&[&app]).option("sample", "32K").output("sampled.htr").trace();
    write_page(&dir, &sampled, "sampled.html", &[]);
    dir.write("sampled.json", sampled.report(&[]).to_string());

    let whole = fs::read(&sampled.path).unwrap();
    let cut = Trace::at(&dir.write("cut.htr", &whole[..whole.len() - 1]));
    write_page(&dir, &cut, "cut.html", &[]);

    let idle = dir.compile_text("idle.c", "int main(void) { return 0; }", &[]);
    write_page(&dir, &dir.record(&[&idle]).trace(), "empty.html", &[]);
    check_in_chromium(&dir, "coverage");
}

#[test]
fn without_a_name_the_page_lies_beside_the_trace_and_is_opened() {
    let dir = Scratch::new();
    let trace = dir.record(&[&dir.compile("scenarios/line_service.c", &[])]).trace();
    let opener = dir.write("xdg-open", "#!/bin/sh\necho \"$1\" > opened\n");
    fs::set_permissions(opener, fs::Permissions::from_mode(0o755)).unwrap();
    let view = |path: &str, arguments: &[&str]| {
        let mut command = dir.command(&[&binary(), "view", "trace.htr"]);
        run(command.args(arguments).env("PATH", path).env_remove("BROWSER"))
    };

    view(dir.path(), &["-o", "named.html"]).success();
    assert!(!fs::exists(dir.join("opened")).unwrap());
    assert!(view(dir.path(), &[]).success().stderr.contains("wrote trace.html and opened it"));
    let opened = wait_for("the opener", || {
        fs::read_to_string(dir.join("opened")).ok().filter(|line| line.ends_with('\n'))
    });
    assert_eq!(opened.trim_end(), dir.join("trace.html"));
    assert!(view("/nowhere", &[]).success().stderr.contains("trace.html; open it in a browser"));

    dir.write("trace.html", "my notes");
    assert!(view("/nowhere", &[]).exits(2).stderr.contains("not written by heaptrace"));
    assert_eq!(fs::read_to_string(dir.join("trace.html")).unwrap(), "my notes");
    view("/nowhere", &["-o", "trace.htr"]).exits(2);
    trace.complete_report();
}
