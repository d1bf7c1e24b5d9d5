use std::io::{Read, Write};
use std::net::TcpStream;

use regex::Regex;

use super::*;
use crate::support::{
    PprofTop, Recording, Running, Trace, fetch, free_port, have, tool, wait_for, wait_until,
};

/// Starts a recording on a port of the kernel's choice, and returns the address that it tells.
fn serve(recording: Recording) -> (Running, Trace, String) {
    let (running, trace) = recording.option("listen", "0").spawn();
    let address = wait_for("the address", || {
        Some(running.stderr().split_once("http://")?.1.split_once('\n')?.0.to_owned())
    });
    assert!(address.starts_with("127.0.0.1:"), "{address}");
    running.line(1);
    (running, trace, address)
}

fn metrics(address: &str) -> String {
    String::from_utf8(fetch(&format!("http://{address}/metrics")).unwrap().1).unwrap()
}

fn wait_for_payloads(address: &str, count: u64) {
    let ending = format!("line=\"15\"}} {}\n", count * 4096);
    wait_until(&ending, || metrics(address).contains(&ending));
}

#[test]
fn pprof_fetches_the_heap_as_it_grows() {
    let Some(pprof) = tool("pprof") else { return };
    let dir = Scratch::new();
    let app = service(&dir);
    for start in Start::BOTH {
        let (mut running, trace, address) = serve(dir.record(&[&app]).start(start));
        for (entries, route, kind) in
            [(1500, "heap", "inuse_space"), (2000, "allocs", "alloc_space")]
        {
            running.ask("500");
            wait_for_payloads(&address, entries);
            let top =
                PprofTop::of(&pprof, &dir, &[&format!("http://{address}/debug/pprof/{route}")]);
            assert_eq!(top.cumulative["add_entry"], entries * ENTRY);
            assert!(top.text.contains(&format!("Type: {kind}")), "{}", top.text);
        }
        running.finish().success();
        trace.wait_until_closed();
        assert_eq!(trace.sums("live-bytes").of("add_entry"), 2000 * ENTRY);
    }
}

#[test]
fn prometheus_scrapes_the_totals_and_the_sites() {
    if !have("prometheus") {
        return;
    }
    let dir = Scratch::new();
    let (app, name) = (service(&dir), r#"add"entry\ {x="1"}"#);
    dir.run(&["objcopy", "--redefine-sym", &format!("add_entry={name}"), &app]).success();
    let (running, trace, address) = serve(dir.record(&[&app]));
    let job =
        format!("{{job_name: app, scrape_interval: 1s, static_configs: [targets: ['{address}']]}}");
    dir.write("prometheus.yml", format!("scrape_configs: [{job}]"));
    let web = format!("127.0.0.1:{}", free_port());
    let mut command = dir.command(&["prometheus", "--config.file=prometheus.yml"]);
    let _server =
        Running::spawn(command.args(["--storage.tsdb.path=data", "--web.listen-address", &web]));
    let query = |query: &str| {
        let (_, body) = fetch(&format!("http://{web}/api/v1/query?query={query}"))?;
        let answer: serde_json::Value = serde_json::from_slice(&body).ok()?;
        let result = &answer["data"]["result"][0];
        Some((result["value"][1].as_str()?.parse::<u64>().ok()?, result["metric"].clone()))
    };
    wait_until("the largest site", || {
        query("topk(1,heaptrace_site_live_bytes)")
            .is_some_and(|(bytes, labels)| bytes == 1000 * 4096 && labels["function"] == name)
    });
    wait_until("the buffer of standard input", || {
        query("heaptrace_allocations_total").is_some_and(|(count, _)| count == 2002)
    });
    let names = [
        "allocated_bytes_total",
        "live_bytes",
        "live_blocks",
        "peak_bytes",
        "processes",
        "complete",
    ];
    let scraped = names.map(|name| query(&format!("heaptrace_{name}")).unwrap().0);

    dir.write("metrics", metrics(&address));
    dir.run(&["sh", "-c", "promtool check metrics <metrics"]).success();
    running.finish().success();
    let totals = &trace.complete_report()["totals"];
    let keys = ["allocated_bytes", "live_bytes", "live_count", "peak_bytes"];
    assert_eq!(scraped[..4], keys.map(|key| totals[key].as_u64().unwrap()));
    assert_eq!(scraped[4..], [1, 1]);
}

#[test]
fn the_metrics_have_the_intervals_of_the_report() {
    let dir = Scratch::new();
    let app = dir.compile("programs/mixed_sizes.c", &[]);
    let recording = dir.record(&[&app, "ready"]).option("sample", "64K");
    let (running, trace, address) = serve(recording.env("HEAPTRACE_TEST_SEED", "1"));
    dir.heaptrace(&["snapshot", &running.pid().to_string()]).success();
    let report = trace.report(&[]);
    for (function, truth) in [("obtain", 4_000_000), ("only_large", 1 << 20)] {
        let mut sites = report["sites"].as_array().unwrap().iter();
        let site = sites.find(|it| it["frames"][0]["function"] == function).unwrap();
        let ends = [0, 1].map(|end| site["intervals"]["live_bytes"][end].as_u64().unwrap());
        assert!((ends[0]..=ends[1]).contains(&truth), "{site}");
        // The report sums the variances in single precision, and the server in double.
        let is_served = |bound: &str, end: u64| {
            let labels =
                format!(r#"bound_bytes\{{function="{function}".*,bound="{bound}"\}} (\d+)"#);
            let text = metrics(&address);
            let served = Regex::new(&labels).unwrap().captures(&text);
            served.is_some_and(|it| it[1].parse::<u64>().unwrap().abs_diff(end) <= end / 10_000)
        };
        wait_until(&format!("{function} within {ends:?}"), || {
            is_served("low", ends[0]) && is_served("high", ends[1])
        });
    }
    assert!(metrics(&address).contains("\nheaptrace_sample_bytes 65536\n"));
}

#[test]
fn a_process_that_ends_leaves_its_allocations_but_nothing_live() {
    let Some(pprof) = tool("pprof") else { return };
    let dir = Scratch::new();
    let script =
        format!("for i in 1 2 3; do {} </dev/null >/dev/null; done; echo; read end", service(&dir));
    let (_running, _, address) = serve(dir.record(&["sh", "-c", &script]));
    let through = |route| {
        let top = PprofTop::of(&pprof, &dir, &[&format!("http://{address}/debug/pprof/{route}")]);
        top.cumulative.get("add_entry").copied()
    };
    wait_until("all three runs", || through("allocs") == Some(3000 * ENTRY));
    wait_until("their ends", || metrics(&address).contains("\nheaptrace_processes 1\n"));
    assert_eq!(through("heap"), None);
}

#[test]
fn bad_and_idle_clients_hold_nobody_up() {
    let dir = Scratch::new();
    let (mut running, _, address) = serve(dir.record(&[&service(&dir)]));
    // A server that took its clients in turn would have closed the idle one before it answered.
    wait_until("an answer while an earlier client is idle", || {
        let (mut idle, mut answer) = (TcpStream::connect(&address).unwrap(), String::new());
        metrics(&address);
        _ = write!(idle, "GET / HTTP/1.1\r\n\r\n").and_then(|()| idle.read_to_string(&mut answer));
        answer.starts_with("HTTP/1.1 200")
    });
    let long = format!("GET /metrics HTTP/1.1\r\nCookie: {}", "x".repeat(20_000));
    for (request, status) in [
        ("POST /metrics HTTP/1.1", "405"),
        ("GET /debug/pprof/profile HTTP/1.1", "404"),
        ("GET /debug/pprof/heap?seconds=5 HTTP/1.1", "400"),
        ("GET /debug/pprof/heap?gc=1 HTTP/1.0", "200"),
        ("\u{16}\u{3}\u{1} not HTTP", "400"),
        (&long, "431"),
    ] {
        let (mut stream, mut answer) = (TcpStream::connect(&address).unwrap(), Vec::new());
        write!(stream, "{request}\r\n\r\n").unwrap();
        stream.read_to_end(&mut answer).unwrap();
        assert_eq!(&answer[9..12], status.as_bytes(), "{request:.40}");
    }
    running.ask("7");
    wait_for_payloads(&address, 1007);
    running.finish().success();
}
