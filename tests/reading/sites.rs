//! Which sites a report finds, and what it says about them.

use std::net::TcpStream;

use serde_json::json;

use super::{assert_refused, name, naming_frame, shop, site, sites};
use crate::support::{Scratch, free_port, have, wait_until};

#[test]
fn a_cache_that_is_freed_at_exit_leads_the_first_screen() {
    let dir = Scratch::new();
    let (finished, trace) = dir.record(&[&dir.compile("scenarios/growing_cache.rs", &[])]).finish();
    let report = trace.complete_report();
    let leading: Vec<_> = (sites(&report).iter().take(2))
        .map(|it| {
            json!([
                name(it),
                naming_frame(it)["line"],
                it["trend"],
                it["peak_bytes"],
                it["live_bytes"]
            ])
        })
        .collect();
    assert_eq!(leading[0], json!(["growing_cache::handle", 14, "growing", 10_244_096, 0]));
    assert_eq!(leading[1], json!(["growing_cache::audit", 22, "growing", 2_559_744, 2_560_000]));
    assert_eq!(sites(&report)[0]["frames"][0]["function"], "growing_cache::render");
    let table = site(&report, "growing_cache::main");
    assert_eq!((&table["trend"], &table["peak_bytes"]), (&json!("steady"), &json!(16 << 20)));

    let summary = finished.success().stderr;
    let first = summary.lines().find(|line| line.starts_with("GROWING")).unwrap();
    assert!(first.contains("9.8 MiB") && first.contains("growing_cache.rs:14"), "{summary}");
    assert!(first.contains("freed only at exit"), "{summary}");
    assert!(summary.contains("`heaptrace run --graph` finds who holds"), "{summary}");
    assert!(summary.ends_with(&format!("show {} {}\n", trace.path, sites(&report)[0]["id"])));
    assert!(summary.lines().count() <= 24 && trace.text(&[]).lines().count() <= 40);
}

#[test]
fn redis_is_not_blamed_on_its_allocator_wrappers() {
    if !have("redis-server") || !have("redis-benchmark") {
        return;
    }
    let (dir, port) = (Scratch::new(), free_port().to_string());
    let server = ["redis-server", "--bind", "127.0.0.1", "--port", &port, "--save", ""];
    let (running, trace) = dir.record(&server).spawn();
    wait_until("redis to listen", || TcpStream::connect(format!("127.0.0.1:{port}")).is_ok());
    let load = ["-n", "4000", "-P", "8", "-r", "100000000", "-d", "1000", "-t", "set", "-q"];
    dir.run(&[&["redis-benchmark", "-p", &port], &load[..]].concat()).success();
    dir.run(&["redis-cli", "-p", &port, "shutdown", "nosave"]);
    running.finish().success();

    let report = trace.complete_report();
    let names: Vec<_> = sites(&report).iter().take(10).map(name).collect();
    assert!(!names.iter().any(|name| name.contains("alloc")), "{names:?}");
    // The 4,000 values are the bulk of the heap, and one site has them.
    let largest = sites(&report).iter().max_by_key(|site| site["live_bytes"].as_u64()).unwrap();
    assert!((4_000_000..4_500_000).contains(&largest["live_bytes"].as_u64().unwrap()), "{largest}");
    assert!(largest["frames"][0]["function"].as_str().unwrap().contains("malloc"), "{largest}");
}

#[test]
fn the_standard_library_is_passed_over() {
    let source = "#include <map>\n#include <string>\n#include <vector>
        std::map<int, std::vector<std::string>> table;
        [[gnu::noipa]] void remember(int key) {
            table[key].emplace_back(100, 'x');
        }
        int main() { for (int key = 0; key < 500; key++) remember(key); }";
    let dir = Scratch::new();
    for level in ["-O0", "-O2"] {
        let app = dir.compile_text("app.cpp", source, &[level]);
        let report = dir.record(&[&app]).trace().complete_report();
        let site = site(&report, "remember");
        assert_eq!((&site["allocations"], &naming_frame(site)["line"]), (&json!(1500), &json!(6)));
    }
}

#[test]
fn a_helper_is_split_by_its_callers() {
    let report = shop().complete_report();
    let row = |function| {
        let it = site(&report, function);
        assert_eq!(it["frames"][0]["function"], "obtain");
        json!([it["trend"], it["allocations"], it["live_bytes"], it["peak_bytes"]])
    };
    assert_eq!(row("keep_order"), json!(["growing", 200, 200_000, 200_000]));
    assert_eq!(row("load_catalogue"), json!(["steady", 1, 1_000_000, 1_000_000]));
    assert_eq!(row("parse_line"), json!(["transient", 3000, 0, 0]));
    assert_eq!(row("tally"), json!(["transient", 1, 0, 104_000]));
    assert_eq!(name(&sites(&report)[0]), "keep_order");
    assert_eq!(report["totals"]["peak_bytes"], 1_304_000);
}

#[test]
fn a_constructor_behind_a_factory_is_split_by_who_keeps_the_object() {
    let source = "#include <vector>
        struct Session { std::vector<char> buffer; Session() : buffer(1000) {} };
        Session *volatile last;
        [[gnu::noipa]] void make() { last = new Session; }
        [[gnu::noipa]] void login() { make(); }
        [[gnu::noipa]] void ping() { make(); delete last; }
        int main() { for (int i = 0; i < 100; i++) login(), ping(); }";
    let dir = Scratch::new();
    let report = dir.record(&[&dir.compile_text("app.cpp", source, &["-O1"])]).trace().report(&[]);
    assert_eq!(site(&report, "login")["live_bytes"], 100_000);
    assert_eq!(site(&report, "ping")["live_bytes"], 0);
}

#[test]
fn a_chain_of_single_callers_is_split_for_a_slow_leak_but_not_for_a_stray_caller() {
    let source = "#include <stdlib.h>
        #define APART __attribute__((noipa)) void
        void *volatile last;
        APART store(int size) { last = malloc(size); }
        APART put(int size) { store(size); }
        APART serve(void) { put(1000); if (CHURNS) free(last); }
        APART rare(void) { put(SIZE); if (!CHURNS) free(last); }
        int main(void) { for (int i = 0; i < 4000; i++) { serve(); if (i % EVERY == 0) rare(); } }";
    for (flags, function, bytes) in [
        (["-DCHURNS=0", "-DSIZE=100", "-DEVERY=50"], "store", 4_000_000),
        (["-DCHURNS=1", "-DSIZE=1000", "-DEVERY=200"], "rare", 20_000),
    ] {
        let dir = Scratch::new();
        let app = dir.compile_text("app.c", source, &[&flags[..], &["-O1"]].concat());
        assert_eq!(site(&dir.record(&[&app]).trace().report(&[]), function)["live_bytes"], bytes);
    }
}

#[test]
fn moments_and_filters_divide_the_blocks_and_keep_the_ids() {
    let whole = shop().report(&[]);
    let middle = format!("{}ms", whole["time_ms"].as_u64().unwrap() * 3 / 4);
    let orders = |arguments: &[&str]| {
        let report = shop().report(&[&["--match", "^keep_"], arguments].concat());
        assert!(sites(&report).iter().all(|it| it["id"] == site(&whole, "keep_order")["id"]));
        report["totals"]["live_count"].as_u64().unwrap()
    };
    let (before, after) = (orders(&["--born-before", &middle]), orders(&["--born-after", &middle]));
    assert!(before > 0 && after > 0 && before + after == 200, "{before} and {after}");
    assert!((before..=200).contains(&orders(&["--at", &middle])));
    assert_eq!(shop().report(&["--at", "peak"])["totals"]["live_bytes"], 1_304_000);

    for (grouping, key) in [("thread", "threads"), ("module", "modules"), ("process", "processes")]
    {
        assert_eq!(shop().report(&["--by", grouping])[key][0]["allocations"], 3202);
        let text = shop().text(&["--by", grouping]);
        assert!(
            text.lines().last().is_some_and(|it| it.contains("3,202") && it.ends_with("shop")),
            "{text}"
        );
    }
    assert_refused(shop().read("report", &["--pid", "1"]), "no process 1");
    assert_refused(shop().read("report", &["--thread", "nobody"]), "no thread named");
    assert_refused(shop().read("report", &["--at", "90"]), "a time such as 90s");
    assert_refused(shop().read("report", &["--match", "f("]), "unclosed group");
}

#[test]
fn trees_lead_from_main_and_from_the_allocating_line() {
    let rows = |direction| {
        let text = shop().text(&["--tree", direction, "--metric", "allocations"]);
        let rows = text.lines().skip_while(|line| !line.contains("below each line")).skip(1);
        let words =
            rows.map(|row| row.split_whitespace().filter(|&it| it != "+").collect::<Vec<_>>());
        words.map(|words| format!("{} {}", words[0], words[2])).collect::<Vec<_>>().join(", ")
    };
    assert_eq!(
        rows("top-down"),
        "3,000 main, 3,000 parse_line, 3,000 obtain, 200 main, 200 keep_order, 200 obtain"
    );
    assert_eq!(
        rows("bottom-up"),
        "3,202 obtain, 3,000 parse_line, 3,000 main, 200 keep_order, 200 main"
    );
}

#[test]
fn show_gives_source_histograms_and_stacks() {
    let id = site(&shop().report(&[]), "keep_order")["id"].to_string();
    let text = shop().read("show", &[&id]).success().stdout;
    let has = |parts: &[&str]| text.lines().any(|line| parts.iter().all(|it| line.contains(it)));
    assert!(has(&[">", "SITE keep_order(void) { last = obtain(1000); }"]), "{text}");
    assert!(has(&["195 KiB │", "█"]) && has(&["≤ 1 KiB", "200", "100%"]), "{text}");
    assert!(has(&["still live", "200"]) && has(&["main", "shop.c:"]), "{text}");
    assert_eq!(shop().read("show", &["keep_order"]).success().stdout, text);

    let json = shop().json("show", &["parse_line"]);
    assert_eq!(json["sizes"], json!([{ "up_to_bytes": 64, "count": 3000 }]));
    assert_eq!(json["stacks"][0]["frames"][2]["function"], "main");
    assert_refused(shop().read("show", &["99"]), "its sites are 1 to 4");
    assert_refused(shop().read("show", &["0"]), "no site 0");
}

#[test]
fn missing_lines_and_cut_stacks_come_with_their_remedy() {
    let dir = Scratch::new();
    let app = dir.compile("programs/shop.c", &["-g0"]);
    let trace = dir.record(&[&app, "1"]).option("max-depth", "2").trace();
    let warnings = trace.complete_report()["warnings"].to_string();
    for text in [warnings, trace.text(&[])] {
        assert!(
            text.contains("no debug info for shop") && text.contains("build with -g"),
            "{text}"
        );
        assert!(
            text.contains("3,003 allocations were cut") && text.contains("--max-depth"),
            "{text}"
        );
    }
}

#[test]
fn a_site_is_found_without_template_arguments_and_by_its_helper() {
    let source = "#include <cstdlib>
        void *volatile kept;
        [[gnu::noipa]] void *xmalloc(size_t size) { return malloc(size); }
        template <class K, class V> struct Cache { void put() { kept = xmalloc(100); } };
        int main() { Cache<int, Cache<char, long>>().put(); }";
    let dir = Scratch::new();
    let trace = dir.record(&[&dir.compile_text("app.cpp", source, &["-O0"])]).trace();
    for typed in ["Cache::put", "Cache<int, Cache<…> >::put", "xmalloc", "app.cpp:3"] {
        let shown = trace.read("show", &[typed]).success().stdout;
        assert!(shown.lines().next().unwrap().ends_with("app.cpp:4"), "{typed}: {shown}");
    }
    assert_refused(trace.read("show", &["ache::put"]), "no site is named");
}

/// `drip` leaks all the time. `load` takes 4 MiB in the middle of the run, or else at its start.
const DRIP: &str = "#include <stdlib.h>\n#include <unistd.h>
    void *volatile kept;
    __attribute__((noipa)) void drip(void) { kept = malloc(32); }
    __attribute__((noipa)) void load(void) { kept = malloc(4 << 20); }
    int main(int count, char **words) {
        for (int i = 0; i < 200; i++) {
            if (i == (count > 1 ? 130 : 0)) load();
            drip();
            usleep(5000);
        }
    }";

#[test]
fn slight_growth_gives_way_to_a_large_rise_but_not_to_a_table() {
    let dir = Scratch::new();
    let app = dir.compile_text("drip.c", DRIP, &[]);
    for (command, leader) in [(&[&app, "late"][..], "load"), (&[&app[..]], "drip")] {
        let (finished, trace) = dir.record(command).finish();
        let (report, summary) = (trace.complete_report(), finished.success().stderr);
        assert_eq!(site(&report, "drip")["trend"], "growing");
        let next = format!("show {} {}\n", trace.path, site(&report, leader)["id"]);
        assert!(summary.ends_with(&next) && trace.text(&[]).ends_with(&next), "{summary}");
        let first = summary.lines().find(|line| line.contains("drip.c:")).unwrap();
        assert!(first.contains(&format!(" {leader} ")) && summary.contains("GROWING"), "{summary}");
    }
}

#[test]
fn a_leak_still_grows_when_later_births_are_left_out() {
    let dir = Scratch::new();
    let trace = dir.record(&[&dir.compile_text("drip.c", DRIP, &[])]).trace();
    let early = trace.report(&["--born-before", "600ms"]);
    let drip = site(&early, "drip");
    assert!(drip["trend"] == "growing" && drip["live_count"].as_u64() < Some(200), "{drip}");
}
