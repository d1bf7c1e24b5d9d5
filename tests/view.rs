//! `heaptrace view`. The checks that need a browser are in `tests/view/`.

use std::fs;
use std::os::unix::fs::PermissionsExt;

use heaptrace_collector::analysis::{self, Filter, Moment, Profile, Query};
use heaptrace_collector::trace::Amount;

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
fn any_range_of_columns_holds_what_the_birth_filters_give() {
    let dir = Scratch::new();
    // Old blocks are freed right after the peak, so the peak lies inside a bucket.
    let source = "
        #include <stdlib.h>
        #include <unistd.h>
        void *volatile slots[20000], *volatile kept;
        int main(void) {
            for (int turn = 0; turn < 400; turn++, usleep(2000)) {
                for (int i = 0; i < 200; i++) {
                    int slot = rand() % 20000;
                    free(slots[slot]);
                    slots[slot] = malloc(1 + rand() % (turn < 300 ? 500 : 50));
                }
                if (turn != 299) continue;
                for (int i = 0; i < 200; i++) kept = malloc(500);
                for (int i = 0; i < 2000; i++) free(slots[i]), slots[i] = NULL;
            }
        }";
    let recording = dir.record(&[&dir.compile_text("evict.c", source, &[])]);
    let path = recording.option("interval", "1ms").trace().path;
    let trace = analysis::open(path.as_ref()).unwrap();
    let profile = Profile::new(&trace);
    let select = |at: &Moment, filter| profile.select(&Query { at: at.clone(), filter }).unwrap();

    for at in [Moment::End, Moment::Peak] {
        let selection = select(&at, Filter::default());
        let columns = selection.columns(100);
        let survivors = selection.survivors(&columns, |_| 0);
        assert!(survivors.blurred.contains(&true), "no chunk was merged");
        for (column, &edge) in columns.edges.iter().enumerate().take(columns.count()) {
            let filter = Filter { born_after: Some(Moment::Time(edge)), ..Filter::default() };
            let expected = select(&at, filter).total.live.bytes;
            let later = survivors.amounts.iter().filter(|((_, born), _)| *born >= column);
            let found = later.map(|it| it.1).sum::<Amount>().bytes;
            // At the peak, a filter rounds what is freed later in that bucket to whole blocks.
            let slack = if at == Moment::Peak && column > 0 { 500 } else { 0 };
            assert!(found.abs_diff(expected) <= slack, "{at:?} {column}: {found}, {expected}");
        }
    }

    let whole = profile.everything();
    let cohorts = whole.cohorts(&whole.columns(100), |_| 0);
    let count = |freed| cohorts.iter().filter(move |it| it.0.freed == freed).map(|it| it.1);
    assert_eq!(count(false).sum::<Amount>(), whole.total.live);
    assert_eq!(count(true).sum::<Amount>().count, 80_200 - whole.total.live.count);
}

#[test]
fn the_page_has_the_intervals_of_the_report() {
    let dir = Scratch::new();
    for (name, search) in [("mixed_sizes", "only_large"), ("patterns", "in_step|rare")] {
        let app = dir.compile(&format!("programs/{name}.c"), &[]);
        let recording = dir.record(&[&app]).option("sample", "64K").env("HEAPTRACE_TEST_SEED", "1");
        let trace = recording.output(&format!("{name}.htr")).trace();
        write_page(&dir, &trace, &format!("{name}.html"), &[]);
        dir.write(&format!("{name}.json"), trace.report(&["--top", "100"]).to_string());
        dir.write(&format!("{name}.search.json"), trace.report(&["--match", search]).to_string());
    }
    check_in_chromium(&dir, "intervals");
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
    dir.run(&["objcopy", "--redefine-sym", "block=<img/src=x>", &app]).success();
    let trace = dir.record(&[&app, "</title><b>", name]).flag("graph").trace();
    write_page(&dir, &trace, "page.html", &[]);
    check_in_chromium(&dir, "names");
}

#[test]
fn the_page_says_what_is_estimated_missing_or_empty() {
    let dir = Scratch::new();
    let app = dir.compile("scenarios/line_service.c", &[]);
    let recording = dir.record(&[&app]).option("sample", "32K").env("HEAPTRACE_TEST_SEED", "1");
    let sampled = recording.output("sampled.htr").trace();
    write_page(&dir, &sampled, "sampled.html", &[]);

    let whole = fs::read(dir.record(&[&app]).trace().path).unwrap();
    let cut = Trace::at(&dir.write("cut.htr", &whole[..whole.len() - 1]));
    write_page(&dir, &cut, "cut.html", &[]);

    let script = format!("for turn in 1 2 3 4 5; do {app} </dev/null; done; true");
    let turns = dir.record(&["sh", "-c", &script]).output("turns.htr").trace();
    write_page(&dir, &turns, "turns.html", &[]);

    let idle = dir.compile_text("idle.c", "int main(void) { return 0; }", &[]);
    write_page(&dir, &dir.record(&[&idle]).trace(), "empty.html", &[]);
    check_in_chromium(&dir, "coverage");
}

#[test]
fn the_page_draws_the_split_of_resident_memory() {
    let dir = Scratch::new();
    let trace = dir.record(&[&dir.compile("scenarios/pinned_holes.c", &[])]).trace();
    write_page(&dir, &trace, "end.html", &[]);
    write_page(&dir, &trace, "peak.html", &["--at", "peak"]);
    dir.write("report.json", trace.report(&["--resident"]).to_string());
    check_in_chromium(&dir, "split");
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
