//! `heaptrace inspect`, on `programs/inspected.c`.

mod agreement;
mod cores;
mod damaged;
mod live;
mod reading;

use std::collections::BTreeMap;
use std::fs;
use std::sync::LazyLock;

use serde_json::Value;

use crate::support::{
    Running, Scratch, Trace, have, installed, list, run, source_path, thread_files, wait_until,
};

const SOURCE: &str = "programs/inspected.c";
/// The program's holders, with the number of their blocks and the bytes that it asked for.
const HOLDERS: [(&str, u64, u64); 5] = [
    ("g_sessions", 1000, 500 * (64 + 200)),
    ("g_blobs", 50, 50 * 2000),
    ("g_large", 1, 3 << 20),
    ("t_scratch", 1, 640),
    ("serve", 1, 7000),
];
const LEAKS: u64 = 10;
/// Keeps the cores small: gcore writes each thread's whole stack, and each arena's reserved room.
const SMALL: &str = "ulimit -s 256; export MALLOC_ARENA_MAX=1";

/// The path of the program with glibc, which is compiled once.
fn app() -> &'static str {
    static PATH: LazyLock<String> = LazyLock::new(|| installed().compile(SOURCE, &[]));
    &PATH
}

/// Starts a shell command that becomes the program, and waits until that is idle.
fn start(dir: &Scratch, script: &str) -> Running {
    let program = Running::spawn(&mut dir.command(&["sh", "-c", script]));
    program.line(1);
    wait_until_idle(program.pid());
    program
}

fn wait_until_idle(pid: u32) {
    let is_asleep = |status: String| status.contains("State:\tS");
    wait_until("the program to sleep", || thread_files(pid, "status").all(is_asleep));
}

/// Returns the trace and the summary.
#[track_caller]
fn inspect(dir: &Scratch, name: &str, arguments: &[&str]) -> (Trace, String) {
    let done = dir.heaptrace(&[&["inspect", "-o", name], arguments].concat()).success();
    (Trace::at(&dir.join(name)), done.stderr)
}

/// Skips, and returns `None`, without gcore.
fn gcore(dir: &Scratch, pid: u32) -> Option<String> {
    have("gcore").then(|| dir.run(&["gcore", "-o", "gcore", &pid.to_string()]).success())?;
    Some(dir.join(&format!("gcore.{pid}")))
}

/// The core that the kernel writes once the program has got these `orders`. `setup` is a shell command.
/// If this machine sends its cores elsewhere, the program runs in a virtual one.
fn kernel_core(dir: &Scratch, setup: &str, command: &str, orders: &str) -> String {
    let script = format!(
        "here=$PWD; cd $(mktemp -d); \
         (ulimit -c unlimited; {setup}; printf '{orders}abort\\n' | {command}); \
         mv core* $here/core; rmdir $PWD"
    );
    let pattern = fs::read_to_string("/proc/sys/kernel/core_pattern").unwrap_or_default();
    if pattern.starts_with("core") && dir.run(&["sh", "-c", "ulimit -c unlimited"]).status == 0 {
        dir.run(&["sh", "-c", &script]).success();
    } else {
        run(&mut dir.command(&[&source_path("../scripts/vm"), &script])).success();
    }
    dir.join("core")
}

/// What `retainers` and `leaks` say.
#[derive(Debug, PartialEq)]
struct Answer {
    /// The blocks and bytes of each.
    holders: BTreeMap<String, (u64, u64)>,
    leaked: (u64, u64),
    is_conclusive: bool,
}

impl Answer {
    #[track_caller]
    fn of(trace: &Trace) -> Self {
        let (retainers, leaks) = (trace.json("retainers", &[]), trace.json("leaks", &[]));
        let holder = |it: &Value| (it["name"].as_str().unwrap().into(), amount(it, "retained"));
        Self {
            holders: list(&retainers["holders"]).iter().map(holder).collect(),
            leaked: amount(&leaks, "leaked"),
            is_conclusive: leaks["conclusive"] == true,
        }
    }

    /// It is the program's, but for what an allocator adds by rounding.
    #[track_caller]
    fn assert_right(&self, label: &str) {
        let fits = |found: (u64, u64), count, bytes| {
            found.0 == count && (bytes..=bytes + bytes / 4).contains(&found.1)
        };
        for (name, count, bytes) in HOLDERS {
            let found = self.holders.get(name).copied().unwrap_or_default();
            assert!(fits(found, count, bytes), "{name} with {label}: {self:#?}");
        }
        assert!(self.is_conclusive && fits(self.leaked, LEAKS, LEAKS * 1000), "{label}: {self:#?}");
    }
}

fn amount(object: &Value, prefix: &str) -> (u64, u64) {
    let number = |unit| object[format!("{prefix}_{unit}")].as_u64().unwrap();
    (number("count"), number("bytes"))
}
