//! What needs a kernel of its own, from `scripts/vm`: a cgroup's memory limit, and Yama.
//!
//! Booting is slow, so one test runs all cases, which are in `guest.sh`.

mod figures;

use std::fs;
use std::panic::{AssertUnwindSafe, catch_unwind};

use serde_json::{Value, json};

use crate::support::{Scratch, Trace, assert_has, binary, have, library, list, skip, source_path};

const MIB: u64 = 1 << 20;

/// Whom the kernel kills, and how often, depends on when an emulated processor stalls. So a check
/// that fails is printed, and gets a second boot.
const BOOTS: usize = 2;

const LEAK: &str = "#include <stdlib.h>
void *volatile latest;
int main(void) {
    for (int i = 0; i < 10; i++) latest = malloc(1000);
    latest = malloc(50);
}";

/// The files that the guest has left.
struct Cases(Scratch);

impl Cases {
    fn read(&self, case: &str, kind: &str) -> String {
        let text = fs::read_to_string(self.0.join(&format!("{case}.{kind}"))).unwrap();
        Vec::from_iter(text.split_whitespace()).join(" ")
    }

    fn trace(&self, case: &str) -> Trace {
        Trace::at(&self.0.join(&format!("{case}.htr")))
    }

    /// The report, whose verdict and limit must be these.
    #[track_caller]
    fn report(&self, case: &str, oom_killed: impl Into<Value>, limit_mib: u64) -> Value {
        let report = self.trace(case).report(&["--resident"]);
        let found = json!([report["oom_killed"], report["memory_limit_bytes"]]);
        assert_eq!(found, json!([oom_killed.into(), limit_mib * MIB]), "{case}: {report}");
        report
    }
}

fn mib(bytes: &Value) -> u64 {
    bytes.as_u64().unwrap_or_else(|| panic!("no number: {bytes}")) / MIB
}

/// The names of the sites with this trend, in the report's order.
fn sites<'a>(report: &'a Value, trend: &str) -> Vec<&'a str> {
    let sites = list(&report["sites"]).iter().filter(|site| site["trend"] == trend);
    sites.filter_map(|site| list(&site["frames"]).last()?["function"].as_str()).collect()
}

/// The container guide, with our program and folder in place of its own.
fn guide(dir: &Scratch) -> String {
    let guide = fs::read_to_string(source_path("../docs/guides/profile-a-container.md")).unwrap();
    let guide = guide.replace("/srv/traces/shop.htr", "/traces/shop.htr");
    guide
        .replace("/traces/shop.htr", &dir.join("recipe.htr"))
        .replace("shop-server", "until_killed")
}

#[test]
fn under_a_memory_limit_and_yama() {
    if !cfg!(target_arch = "x86_64") {
        return skip("scripts/vm needs x86-64");
    }
    if !["apt-get", "cpio", "depmod"].into_iter().all(have) {
        return;
    }
    let mut checks: Vec<fn(&Cases)> = vec![
        version_1_gives_the_same_answer,
        a_cgroup_that_is_killed_whole_leaves_a_trace,
        a_program_that_fits_alone_is_not_killed,
        a_kill_is_seen_after_that_of_the_collector,
        no_other_sigkill_is_taken_for_one,
        the_use_is_split,
        yama_allows_the_exit_graph,
        the_recipe_explains_a_kill,
    ];
    for _ in 0..BOOTS {
        let cases = boot();
        checks.retain(|check| catch_unwind(AssertUnwindSafe(|| check(&cases))).is_err());
        if checks.is_empty() {
            return;
        }
    }
    panic!("{} checks have failed in every boot", checks.len());
}

fn boot() -> Cases {
    let dir = Scratch::new();
    dir.compile("programs/heartbeat.c", &["-fno-builtin"]);
    dir.compile("programs/hold.c", &[]);
    dir.compile("scenarios/until_killed.c", &[]);
    dir.compile_text("leak.c", LEAK, &[]);
    // The guest reads this machine's files slowly.
    dir.run(&["strip", "-o", "heaptrace", &binary()]).success();
    fs::copy(library(), dir.join("libheaptrace.so")).unwrap();
    let guide = guide(&dir);
    let entry = guide.lines().find_map(|line| line.strip_prefix("ENTRYPOINT ")).unwrap();
    let entry = serde_json::from_str::<Vec<String>>(entry).unwrap().join(" ");

    // The script has a deadline of its own, which allows for emulation on a busy machine.
    let script = format!("sh {} {} {entry}", source_path("memory_limit/guest.sh"), binary());
    let mut vm = dir.command(&[&source_path("../scripts/vm"), &script]);
    let guest = vm.env("VM_SECONDS", "360").output().unwrap();
    let said = String::from_utf8_lossy(&[guest.stdout, guest.stderr].concat()).into_owned();
    println!("{said}\nthe guest ended with {}", guest.status);
    Cases(dir)
}

fn the_recipe_explains_a_kill(cases: &Cases) {
    let guide = guide(&cases.0);
    assert_eq!(cases.read("recipe", "status"), "137");
    let summary = cases.read("recipe", "err");
    assert_has(&summary, &["was killed for memory", "limit of 200 MiB", "heaptrace's own"]);
    let report = cases.report("recipe", true, 200);
    assert_eq!(sites(&report, "growing"), ["queue_message"], "{report}");
    assert_eq!(sites(&report, "steady"), ["main"], "{report}");
    // If the collector is killed too, the heap may have grown by a quarter since its last split.
    assert!(mib(&report["resident"]["heap_bytes"]) >= 135, "{report}");

    let near = cases.trace("recipe").report(&["--resident", "--at", "near-limit"]);
    assert!((140..200).contains(&mib(&near["resident"]["heap_bytes"])), "{near}");
    assert!((1..30).contains(&mib(&near["cgroup"]["profiler_bytes"])), "{near}");

    let held = cases.trace("recipe").json("retainers", &[]);
    let in_graph: u64 = list(&held["holders"]).iter().map(|it| mib(&it["retained_bytes"])).sum();
    // The program waits for 30 s at most, which a busy emulator may overrun. The report must say so.
    let warnings = held["warnings"].to_string();
    let is_overrun = ["graph was given up", "for too long"].iter().any(|it| warnings.contains(it));
    assert!(is_overrun || in_graph * 4 >= mib(&report["totals"]["live_bytes"]) * 3, "{held}");
    assert_eq!(held["holders"][0]["name"], "g_backlog");

    let commands = guide.lines().filter_map(|line| line.strip_prefix("heaptrace "));
    let commands = commands.filter(|line| line.contains("recipe.htr")).map(|line| {
        let words = Vec::from_iter(line.split(' ').take_while(|word| !word.is_empty()));
        cases.0.heaptrace(&words).success().stdout
    });
    assert_has(
        &String::from_iter(commands),
        &["for memory", "at snapshot near-limit", "g_backlog"],
    );
}

fn version_1_gives_the_same_answer(cases: &Cases) {
    assert_has(&cases.read("version-1", "err"), &["for memory", "limit of 56.0 MiB"]);
    let report = cases.report("version-1", true, 56);
    assert!((32..56).contains(&mib(&report["cgroup"]["anonymous_bytes"])), "{report}");
}

/// The witness is spared, but may not be in time before process 1 takes it along.
fn a_cgroup_that_is_killed_whole_leaves_a_trace(cases: &Cases) {
    let trace = cases.trace("whole");
    let report = trace.report(&["--resident"]);
    let is_seen = report["oom_killed"] == true;
    assert_eq!(cases.read("whole", "status"), "137");
    assert!(is_seen || (report["oom_killed"].is_null() && trace.text(&[]).contains("killed?")));
    assert_eq!(mib(&report["totals"]["live_bytes"]), 60, "{report}");
    assert!(trace.sums("live-bytes").of("main") >= 60 * MIB);
    assert!(mib(&report["resident"]["heap_bytes"]) >= 59, "{report}");
}

fn a_program_that_fits_alone_is_not_killed(cases: &Cases) {
    for case in ["leaves", "spared", "fits"] {
        assert_eq!(cases.read(case, "status"), "7", "{case}: {}", cases.read(case, "err"));
        let report = cases.trace(case).report(&[]);
        assert_eq!(report["gaps"], json!(["events"]), "{case}");
        // Without a supervisor, the program may be reaped before the witness sees how it ended.
        let verdict = &report["oom_killed"];
        assert!(*verdict == false || (case == "fits" && verdict.is_null()), "{case}: {verdict}");
    }
    assert_eq!(cases.read("leaves", "kills"), "0");
    assert_has(
        &cases.read("leaves", "err"),
        &["exited with status 7", "heaptrace stopped recording"],
    );
    assert_has(
        &cases.read("spared", "err"),
        &["exited with status 7", "killed heaptrace's collector"],
    );
}

fn a_kill_is_seen_after_that_of_the_collector(cases: &Cases) {
    for case in ["first-run", "first-preload", "first-attach"] {
        assert_eq!(cases.read(case, "status"), "137");
        let report = cases.report(case, true, 24);
        assert_eq!(list(&report["oom_kills"]).len(), 1, "{case}: {report}");
        assert_eq!(report["oom_kills"][0]["pid"].to_string(), cases.read(case, "pid"));
        assert_has(&report["warnings"].to_string(), &["killed heaptrace's collector"]);
    }
    let summary = cases.read("first-run", "err");
    assert_has(&summary, &["exited with status 137", "the kernel killed hold"]);
}

fn no_other_sigkill_is_taken_for_one(cases: &Cases) {
    cases.report("plain", false, 200);
    let summary = cases.read("plain", "err");
    assert!(summary.contains("killed by SIGKILL") && !summary.contains("for memory"), "{summary}");
    assert_eq!(cases.read("sibling", "kills"), "1");
    cases.report("sibling", false, 40);

    let report = cases.report("child", true, 32);
    let [kill] = list(&report["oom_kills"]) else { panic!("{report}") };
    let victim = list(&report["processes"]).iter().rfind(|it| it["pid"] == kill["pid"]).unwrap();
    assert_eq!(victim["command"], json!(["hold", "100"]));
    assert_has(&cases.read("child", "err"), &["was killed by SIGKILL"]);
}

/// That cgroup has 10 MiB of heap, 8 MiB in a tmpfs and 12 MiB of a file. The collector is outside.
fn the_use_is_split(cases: &Cases) {
    let report = cases.trace("sibling").report(&["--at", "0s"]);
    assert_eq!(report["memory_limit_bytes"], 200 * MIB);
    let parts =
        [("anonymous", 10), ("shared", 8), ("page_cache", 11), ("kernel", 0), ("profiler", 0)];
    for (part, least) in parts {
        let found = mib(&report["cgroup"][format!("{part}_bytes")]);
        assert!((least..least + 3).contains(&found), "{part}: {}", report["cgroup"]);
    }
}

fn yama_allows_the_exit_graph(cases: &Cases) {
    let leaks = cases.trace("yama").read("leaks", &["--json"]).json();
    assert_eq!(leaks["graphs"][0]["at_end"], true, "{leaks}");
    assert_eq!(leaks["leaked_bytes"], 10_000, "{leaks}");
}
