//! `retainers`, `leaks`, and what graphs add to the other commands, on real programs.

use std::fs;

use serde_json::{Value, json};

use crate::support::{
    Running, Scratch, Trace, assert_has, binary, have, is_own_platform, list, skip, wait_until,
};

fn sum(value: &Value, key: &str) -> u64 {
    list(value).iter().map(|item| item[key].as_u64().unwrap()).sum()
}

fn group<'a>(leaks: &'a Value, function: &str) -> &'a Value {
    let is_named = |frame: &Value| frame["function"].as_str().unwrap().ends_with(function);
    let mut groups = list(&leaks["groups"]).iter();
    groups.find(|group| list(&group["frames"]).iter().any(is_named)).expect(function)
}

/// Compares the totals, and the bytes that are leaked directly.
#[track_caller]
fn assert_as_memcheck(dir: &Scratch, app: &str, leaks: &Value) {
    if !is_own_platform() {
        return skip("valgrind runs only on this machine's own glibc");
    }
    if !have("valgrind") {
        return;
    }
    // Now and then a random number points into a block, which Memcheck then calls possibly lost.
    let possibly_lost = |report: &String| {
        let bytes = report.split_once("  possibly lost: ").and_then(|it| it.1.split(' ').next());
        bytes.map_or(0, |bytes| bytes.parse::<u64>().unwrap())
    };
    let run = || dir.run(&["valgrind", "--leak-check=full", app]).stderr.replace(',', "");
    let mut report = run();
    if possibly_lost(&report) > 0 {
        report = std::cmp::min_by_key(report, run(), possibly_lost);
    }
    let lost = |label: &str| -> Vec<u64> {
        let rest = report.split_once(label).map_or("0 0", |it| it.1.lines().next().unwrap());
        rest.split(' ').filter_map(|word| word.parse().ok()).collect()
    };
    let (direct, indirect) = (lost("definitely lost:"), lost("indirectly lost:"));
    assert_eq!(leaks["conclusive"], true);
    assert_eq!(leaks["leaked_bytes"], direct[0] + indirect[0], "{leaks:#}\n{report}");
    assert_eq!(leaks["leaked_count"], direct[1] + indirect[1]);
    assert_eq!(sum(&leaks["groups"], "direct_bytes"), direct[0], "{leaks:#}\n{report}");
}

#[test]
fn a_list_is_held_by_its_global_and_seen_to_grow() {
    let dir = Scratch::new();
    let app = dir.compile("scenarios/line_service.c", &[]);
    let stream = dir.join("stream.jsonl");
    let (mut process, trace) = dir.record(&[&app]).flag("graph").option("stream", &stream).spawn();
    process.line(1);
    let pid = trace.collector_pid().to_string();
    dir.heaptrace(&["snapshot", &pid, "--graph", "--name", "before"]).success();
    process.ask("500");
    assert_has(&process.finish().success().stderr, &["HELD BY", "g_entries -> ", "(x1,499)"]);

    let holder = &trace.json("retainers", &[])["holders"][0];
    assert_eq!((&holder["name"], &holder["kind"]), (&json!("g_entries"), &json!("global")));
    assert_eq!([&holder["retained_count"], &holder["retained_bytes"]], [3000, 6_168_000]);
    assert_eq!(list(&holder["paths"]).len(), 2);
    let retained =
        |arguments: &[&str]| sum(&trace.json("retainers", arguments)["holders"], "retained_bytes");
    assert_eq!(retained(&["line_service.c:15", "--at", "before"]), 4_096_000);
    assert_eq!(retained(&["--born-after", "before", "--match", "add_entry"]), 2_056_000);
    for command in ["retainers", "show"] {
        let text = trace.read(command, &["line_service.c:15"]).success().stdout;
        assert_has(&text, &["held by", "g_entries -> ", " (x1,499) -> "]);
    }
    let types = &trace.json("report", &["--by", "type"])["types"];
    assert_eq!([&types[0]["live_count"], &types[0]["retained_bytes"]], [1500, 6_168_000]);
    assert_as_memcheck(&dir, &app, &trace.json("leaks", &[]));
    trace.read("check", &["--max-leaked", "0"]).success();

    let sides = ["diff", &format!("{}@before", trace.path), &trace.path];
    let grown = &dir.heaptrace(&[&sides[..], &["--json"]].concat()).json()["holders"][0];
    assert_eq!(
        (&grown["name"], &grown["retained_bytes"]),
        (&json!("g_entries"), &json!(2_056_000))
    );
    assert_has(&dir.heaptrace(&sides).success().stdout, &["+2.0 MiB", "global g_entries"]);

    assert_retentions(&dir, &trace, &stream);
}

#[test]
fn a_list_that_grew_before_attaching_is_explained_too() {
    let dir = Scratch::new();
    let app = dir.compile("scenarios/line_service.c", &[]);
    let mut service = Running::spawn(&mut dir.command(&[&app]));
    service.line(1);
    let (pid, trace) = (service.pid().to_string(), Trace::at(&dir.join("trace.htr")));
    let words = [&binary(), "attach", &pid, "--graph", "-o", &trace.path];
    let attach = Running::spawn(&mut dir.command(&words));
    wait_until("the attach", || attach.stderr().contains("attached to"));
    service.ask("500");
    dir.heaptrace(&["detach", &pid]).success();
    assert_has(&attach.finish().success().stderr, &["from before the recording", "g_entries -> "]);

    let holder = &trace.json("retainers", &[])["holders"][0];
    assert_eq!((&holder["name"], &holder["retained_count"]), (&json!("g_entries"), &json!(3000)));
    assert!((6_168_000..6_200_000).contains(&holder["retained_bytes"].as_u64().unwrap()));
    let older = &trace.json("retainers", &["AllocatedBeforeCollection"])["holders"][0];
    assert_eq!(older["retained_count"], 2000);
    let shown = trace.read("show", &["AllocatedBeforeCollection"]).success().stdout;
    assert_has(&shown, &["in the heap graph", "g_entries -> "]);
    let site = &trace.json("show", &["AllocatedBeforeCollection"])["site"];
    assert!((2000..2100).contains(&site["live_count"].as_u64().unwrap()), "{site}");
    trace.read("check", &["--max-leaked", "0"]).success();
    service.finish().success();
}

/// At the end, the list is three groups: its head, the other entries, and the payloads.
fn assert_retentions(dir: &Scratch, trace: &Trace, stream: &str) {
    let text = fs::read_to_string(stream).unwrap();
    let lines: Vec<Value> = text.lines().map(|it| serde_json::from_str(it).unwrap()).collect();
    assert!(lines.last().unwrap()["snapshot"].is_array());
    let rows =
        lines.iter().map(|line| list(&line["retentions"])).rfind(|it| !it.is_empty()).unwrap();
    let of = |count| rows.iter().rfind(|row| sum(&row["births"], "count") == count).unwrap();
    let (entries, payloads) = (of(1499), of(1500));
    for row in [entries, payloads] {
        assert_eq!(list(&row["retainers"]).len(), 1);
        assert_eq!(row["retainers"][0]["retainer_stack_id"], entries["stack_id"]);
    }
    let head = rows.iter().find(|row| row["retainers"][0]["field"] == "global g_entries").unwrap();
    assert_eq!((&head["stack_id"], sum(&head["births"], "count")), (&entries["stack_id"], 1));

    trace.read("export", &["--format", "xdk", "-o", &dir.join("xdk")]).success();
    let mut cells = ["time", "stack_id", "type_id", "n"].map(|key| &payloads[key]).to_vec();
    cells.extend(list(&payloads["births"]).iter().flat_map(|it| [&it["birth"], &it["count"]]));
    cells.extend(
        ["retainer_stack_id", "retainer_type_id", "field"]
            .map(|key| &payloads["retainers"][0][key]),
    );
    let row = Vec::from_iter(cells.iter().map(|cell| cell.to_string().replace('"', ""))).join(",");
    assert_has(
        &fs::read_to_string(dir.join("xdk/retentions.csv")).unwrap(),
        &[&format!("{row}\n")],
    );
}

#[test]
fn a_cache_is_held_by_its_table_and_forgotten_blocks_are_leaked() {
    let dir = Scratch::new();
    let app = dir.compile("scenarios/growing_cache.rs", &[]);
    let (finished, trace) = dir.record(&[&app]).flag("graph").finish();
    assert_has(&finished.success().stderr, &["frame of growing_cache::main", "LEAKED"]);
    let leaks = trace.json("leaks", &[]);
    assert_eq!(
        [&leaks["leaked_count"], &group(&leaks, "audit")["direct_bytes"]],
        [10_000, 2_560_000]
    );
    assert_as_memcheck(&dir, &app, &leaks);

    let holder = &trace.json("retainers", &["--at", "peak", "--match", "handle"])["holders"][0];
    assert_eq!(
        (&holder["name"], &holder["kind"]),
        (&json!("growing_cache::main"), &json!("stack"))
    );
    let bodies = holder["paths"][0]["live_bytes"].as_u64().unwrap();
    let table =
        list(&holder["paths"]).iter().max_by_key(|it| it["retained_bytes"].as_u64()).unwrap();
    assert!(bodies > 4_000_000 && table["retained_bytes"].as_u64().unwrap() > bodies, "{holder:#}");
    assert_eq!(table["live_count"], 1);
}

#[test]
fn a_cycle_is_named_and_fails_a_check_unless_it_is_suppressed() {
    let dir = Scratch::new();
    let app = dir.compile("scenarios/owner_cycle.cpp", &[]);
    let trace = dir.record(&[&app]).flag("graph").trace();
    let leaks = trace.json("leaks", &[]);
    assert_eq!([&leaks["leaked_count"], &leaks["leaked_bytes"]], [1500, 4_140_000]);
    assert_eq!(
        (list(&leaks["groups"]).len(), &group(&leaks, "accept_one")["cycle"]),
        (1, &json!(true))
    );
    assert_as_memcheck(&dir, &app, &leaks);
    assert_has(&trace.read("leaks", &[]).success().stdout, &["500 cycles", "accept_one"]);

    trace.read("check", &["--max-leaked", "4140000"]).success();
    let failed = trace.read("check", &["--max-leaked", "4139999"]).exits(1);
    assert_has(&failed.stdout, &["1 B over the limit", "accept_one"]);
    trace.read("check", &["--max-leaked", "+0%", "--baseline", &trace.path]).success();
    trace.read("check", &["--max-leaked", "-1%", "--baseline", &trace.path]).exits(1);
    // The buffers don't match, but go with the blocks that lead to them.
    let file = dir.write("known.supp", "leak:make_shared\n");
    let passed = trace.read("check", &["--max-leaked", "0", "--suppressions", &file]).success();
    assert_has(&passed.stdout, &["3.9 MiB in 1,500 blocks"]);
}

#[test]
fn lost_containers_are_what_memcheck_finds() {
    let dir = Scratch::new();
    let app = dir.compile("programs/container_leaks.cpp", &[]);
    let trace = dir.record(&[&app]).flag("graph").trace();
    let leaks = trace.json("leaks", &[]);
    assert_as_memcheck(&dir, &app, &leaks);
    assert_eq!(group(&leaks, "lose_by_callback")["cycle"], true);
    assert_eq!(group(&leaks, "lose_by_freeing_the_owner")["direct_bytes"], 555);
    assert_eq!(group(&leaks, "lose_short_string")["cycle"], false);

    let found = trace.json("retainers", &[]);
    let names = list(&found["holders"]).iter().find(|it| it["name"] == "g_names").unwrap();
    assert_eq!(names["retained_bytes"], 48 + 2000 * (72 + 201));
    assert!(list(&names["paths"]).len() <= 3, "{names:#}");
    let all = sum(&found["holders"], "retained_bytes") + found["leaked_bytes"].as_u64().unwrap();
    assert_eq!(found["graphs"][0]["live_bytes"], all);
}

#[test]
fn lost_collections_are_what_memcheck_finds() {
    let dir = Scratch::new();
    let app = dir.compile("programs/collection_leaks.rs", &[]);
    let trace = dir.record(&[&app]).flag("graph").trace();
    assert_as_memcheck(&dir, &app, &trace.json("leaks", &[]));
    let holders = &trace.json("retainers", &[])["holders"];
    assert_eq!(
        [&holders[0]["name"], &holders[1]["name"]],
        ["collection_leaks::INDEX", "collection_leaks::GROUPS"]
    );
    assert_eq!(holders[1]["retained_count"], 1 + 200 + 2000);
}

#[test]
fn the_graphs_of_several_processes_add_up() {
    let dir = Scratch::new();
    let app = dir.compile("scenarios/owner_cycle.cpp", &[]);
    let trace = dir.record(&["sh", "-c", "$0; $0; true", &app]).flag("graph").trace();
    let leaks = trace.json("leaks", &["--match", "accept_one"]);
    assert_eq!(leaks["leaked_bytes"], 2 * 4_140_000);
    let pid = list(&leaks["graphs"]).last().unwrap()["pid"].to_string();
    assert_eq!(trace.json("leaks", &["--pid", &pid])["leaked_bytes"], 4_140_000);
    assert_has(&trace.read("export", &["--format", "heapsnapshot"]).success().stderr, &["--pid"]);
}

#[test]
fn what_can_not_be_known_is_not_leaked_and_passes_no_check() {
    let dir = Scratch::new();
    let app = dir.compile("scenarios/owner_cycle.cpp", &[]);
    let trace = dir.record(&[&app]).flag("graph").option("sample", "16K").trace();
    let leaks = trace.json("leaks", &[]);
    assert_eq!((&leaks["leaked_bytes"], &leaks["conclusive"]), (&json!(0), &json!(false)));
    assert!(leaks["warnings"].to_string().contains("sampl"), "{leaks}");
    assert!(!trace.read("leaks", &[]).success().stdout.contains("NO LEAKS"));
    assert_has(&trace.read("check", &["--max-leaked", "1G"]).exits(1).stdout, &["can't be known"]);

    let source = "#include <signal.h>\n#include <stdlib.h>\n#include <unistd.h>\nvoid *volatile p;
        int main(void) { if (fork()) return wait(0) < 0; p = malloc(5000); raise(SIGKILL); }";
    let app = dir.compile_text("killed.c", source, &["-include", "sys/wait.h"]);
    let trace = dir.record(&[&app]).flag("graph").trace();
    assert_has(&trace.read("check", &["--max-leaked", "4999"]).exits(1).stdout, &["no graph of"]);
    trace.read("check", &["--max-leaked", "5000"]).success();
}

#[test]
fn clearing_new_blocks_loses_no_data_and_uses_no_new_page() {
    let dir = Scratch::new();
    let source = "#include <stdlib.h>\n#include <string.h>
        int main(void) {
            char *volatile fresh = malloc(1 << 20);
            unsigned long middle = ((unsigned long)fresh + (1 << 19)) & -65536ul;
            for (int i = 0; i < 2000; i++) {
                char *volatile text = strdup(\"kept\");
                text = realloc(text, 5000);
                if (strcmp(text, \"kept\")) return 1;
                free(text);
            }
            unsigned long entry;
            int map = open(\"/proc/self/pagemap\", O_RDONLY);
            if (pread(map, &entry, 8, middle / getpagesize() * 8) != 8) return 2;
            return entry >> 56 & 1 ? 3 : 0; // The page is the process's own.
        }";
    let app = dir.compile_text("app.c", source, &["-include", "fcntl.h", "-include", "unistd.h"]);
    dir.record(&[&app]).flag("graph").trace();
    dir.record(&[&app]).flag("graph").option("sample", "8K").trace();
}

#[test]
fn without_a_graph_each_command_says_how_to_get_one() {
    let dir = Scratch::new();
    let trace = dir.record(&[&dir.compile("scenarios/line_service.c", &[])]).trace();
    for (command, arguments) in [
        ("leaks", &[][..]),
        ("retainers", &["--json"]),
        ("check", &["--max-leaked", "0"]),
        ("export", &["--format", "heapsnapshot"]),
        ("export", &["--format", "heaptimeline"]),
    ] {
        let refused = trace.read(command, arguments).exits(2);
        assert_has(&refused.stderr, &["run --graph", "snapshot PID --graph"]);
        assert_eq!(refused.stdout, "");
    }
    assert_has(&trace.text(&["--by", "type"]), &["run --graph"]);
}
