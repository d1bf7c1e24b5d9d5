//! `heaptrace view`. `view/pages.rs` makes pages of real traces, and the scripts beside it check them.

mod pages;
mod rewritten;

use std::fs;
use std::os::unix::fs::PermissionsExt;

use heaptrace_collector::analysis::compare::Comparison;
use heaptrace_collector::analysis::heap::OutlineItem;
use heaptrace_collector::analysis::{self, Filter, Metric, Moment, Profile, Query};
use heaptrace_collector::trace::Amount;

use crate::support::{Scratch, binary, have, run, source_path, tool, wait_for};

/// One test has all checks, so that the pages are made once. To run only some, set `VIEW_CHECKS` to
/// a regular expression for names such as `firefox-esr 800 leaks`.
#[test]
fn the_page_agrees_with_the_commands_in_both_browsers() {
    let has_all = ["chromium", "firefox-esr", "node"].into_iter().all(have);
    if has_all && tool("node_modules/puppeteer-core/package.json").is_some() {
        let dir = Scratch::new();
        pages::write_all(&dir);
        for browser in ["chromium", "firefox-esr"] {
            for width in ["800", "1400"] {
                dir.run(&["node", &source_path("view/all.cjs"), &binary(), browser, width])
                    .success();
            }
        }
    }
}

#[test]
fn every_spike_is_in_the_charts_of_the_terminal() {
    let dir = Scratch::new();
    let app = dir.compile("programs/brief_spikes.c", &[]);
    let trace = dir.record(&[&app]).option("interval", "50ms").trace();
    let top_row = |arguments: &[&str]| {
        let text = trace.read("show", arguments).success().stdout;
        let row = text.lines().find_map(|line| line.split_once(" │")).expect(&text);
        (row.0.trim().to_owned(), row.1.split_whitespace().count())
    };
    assert_eq!(top_row(&["one_block"]), ("100 MiB".into(), 5));
    assert_eq!(top_row(&["many_blocks"]), ("50.0 MiB".into(), 5));

    let trace = analysis::open(trace.path.as_ref()).unwrap();
    let profile = Profile::new(&trace);
    let pid = Filter { pids: vec![trace.start.pid], ..Filter::default() };
    for filter in [Filter::default(), pid] {
        let selection = profile.select(&Query { at: Moment::End, filter }).unwrap();
        let mut highs = selection.curve(200, 0, |_| true);
        highs.dedup_by_key(|bytes| *bytes > 4 << 20);
        assert_eq!(highs.iter().filter(|&&bytes| bytes > 4 << 20).count(), 10, "{highs:?}");
        assert_eq!(selection.curve(1, 0, |_| true), [(104 << 20) + 8]);
    }
}

#[test]
fn a_tree_that_is_cut_to_size_keeps_its_sums() {
    let dir = Scratch::new();
    let app = dir.compile("programs/leaky_workers.c", &[]);
    let trace = pages::without_graph_of_killed(|| dir.record(&[&app, "40"]).flag("graph").trace());
    let trace = analysis::open(trace.path.as_ref()).unwrap();
    let profile = Profile::new(&trace);
    let whole = profile.everything();
    let found = whole.graphs().unwrap().holders(None, false).unwrap();
    for limit in [2, 6, 1000] {
        let rows = found.outline(limit);
        let below = |parent| rows.iter().filter(move |it| it.parent == parent).map(|it| it.amount);
        assert_eq!(below(None).sum::<Amount>(), found.total() - found.all_leaked());
        assert!(rows.len() <= 4 * limit);
        let (calls, _) = Comparison::new(&whole, &whole).call_tree(limit);
        let bytes = calls.iter().map(|it| it.sums[1][Metric::AllocatedBytes as usize]);
        assert_eq!(bytes.sum::<u64>(), whole.total.allocated.bytes);
        assert!(calls.len() <= limit);
    }
    let mut blocks = Vec::from_iter(whole.graph_blocks_by_pid(1).into_values());
    blocks.sort_unstable();
    assert_eq!(blocks, [2, 3, 4].map(|times| 2 * 40 * times + 8));
    let tree = whole.process_tree(2);
    assert_eq!(Vec::from_iter(tree.nodes.iter().map(|it| it.parent)), [None, Some(0)]);
    assert_eq!(tree.left_out.map(|it| it.0), Some(2));
}

#[test]
fn each_row_of_holders_is_the_sum_of_its_own_blocks_and_the_rows_below() {
    let dir = Scratch::new();
    // A run of single blocks, each with a small one at its side, leads to nearly all bytes.
    let mut source = String::from("#include <stdlib.h>\n");
    let mut body = String::from("void *last = calloc(1, 1 << 20);\n");
    for at in 0..9 {
        source += &format!("struct s{at} {{ struct s{} *next{at}; char *side{at}; }};\n", at + 1);
    }
    for at in (0..9).rev() {
        body += &format!("struct s{at} *p{at} = calloc(1, 16); p{at}->next{at} = last;\n");
        body += &format!("p{at}->side{at} = calloc(1, 1000); last = p{at};\n");
    }
    source += &format!("struct s0 *g_first; int main(void) {{ {body} g_first = last; }}");
    let app = dir.compile_text("run.c", &source, &["-O0"]);
    let trace = analysis::open(dir.record(&[&app]).flag("graph").trace().path.as_ref()).unwrap();
    let profile = Profile::new(&trace);
    let found = profile.everything().graphs().unwrap().holders(None, false).unwrap();
    for limit in [6, 1000] {
        let rows = found.outline(limit);
        assert!(rows.iter().any(|it| matches!(it.item, OutlineItem::Route(_, 2..))));
        for (index, row) in rows.iter().enumerate() {
            let own = match row.item {
                OutlineItem::Holder(_) => Amount::ZERO,
                OutlineItem::Route(id, _) => found.routes[id].own,
                OutlineItem::Rest(_) | OutlineItem::Skipped(_) => continue,
            };
            let below = rows.iter().filter(|it| it.parent == Some(index)).map(|it| it.amount);
            assert_eq!(own + below.sum::<Amount>(), row.amount, "row {index} of {limit}");
        }
    }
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
        if at == Moment::Peak {
            assert_eq!(
                profile.everything().survivors_at_peak(&columns, |_| 0).amounts,
                survivors.amounts
            );
        }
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
    fs::copy(&trace.path, dir.join("old.htr")).unwrap();
    view("/nowhere", &["--baseline", "old.htr", "-o", "old.htr"]).exits(2);
    let unknown = view("/nowhere", &["--baseline", "old.htr@never", "-o", "named.html"]).exits(2);
    assert!(unknown.stderr.contains("in old.htr"), "{}", unknown.stderr);
    trace.complete_report();
}
