//! Reading a trace through the commands that users have.

use std::collections::{BTreeMap, BTreeSet};
use std::fs::{self, File};
use std::os::unix::fs::MetadataExt;
use std::process::Command;

use serde_json::Value;

use super::{Finished, platform, run, wait_for, wait_until};

/// A trace file, finished or not.
pub struct Trace {
    pub path: String,
}

impl Trace {
    pub fn at(path: &str) -> Self {
        Self { path: path.to_owned() }
    }

    /// Runs `heaptrace COMMAND TRACE ARGUMENTS...`, whatever its status.
    #[track_caller]
    pub fn read(&self, command: &str, arguments: &[&str]) -> Finished {
        let mut reader = Command::new(platform::reader());
        run(reader.args([command, &self.path]).args(arguments).env_remove("DEBUGINFOD_URLS"))
    }

    /// The text report.
    #[track_caller]
    pub fn text(&self, arguments: &[&str]) -> String {
        self.read("report", arguments).success().stdout
    }

    /// The JSON of a command that must succeed.
    #[track_caller]
    pub fn json(&self, command: &str, arguments: &[&str]) -> Value {
        self.read(command, &[&["--json"], arguments].concat()).success().json()
    }

    /// The JSON report.
    #[track_caller]
    pub fn report(&self, arguments: &[&str]) -> Value {
        self.json("report", arguments)
    }

    /// The JSON report of a trace that must be complete.
    #[track_caller]
    pub fn complete_report(&self) -> Value {
        let report = self.report(&[]);
        assert_eq!(report["complete"], true, "warnings: {}", report["warnings"]);
        assert_eq!(report["totals"]["lost_events"], 0);
        report
    }

    /// The folded export of a metric, such as `live-bytes`.
    #[track_caller]
    pub fn sums(&self, metric: &str) -> Sums {
        self.sums_with(metric, &[])
    }

    /// Like [`Self::sums`], with `--at` or filters.
    #[track_caller]
    pub fn sums_with(&self, metric: &str, arguments: &[&str]) -> Sums {
        let arguments = [&["--format", "folded", "--metric", metric], arguments].concat();
        Sums::parse(&self.read("export", &arguments).success().stdout)
    }

    /// Waits until a collector holds the file's lock, and returns its pid.
    #[track_caller]
    pub fn collector_pid(&self) -> u32 {
        wait_for("a collector to lock the trace", || {
            let inode = format!(":{}", fs::metadata(&self.path).ok()?.ino());
            fs::read_to_string("/proc/locks").unwrap().lines().find_map(|line| {
                match line.split_whitespace().collect::<Vec<_>>()[..] {
                    [_, "FLOCK", _, "WRITE", pid, file, ..] if file.ends_with(&inode) => {
                        pid.parse().ok()
                    }
                    _ => None,
                }
            })
        })
    }

    /// Waits until no collector writes the file.
    #[track_caller]
    pub fn wait_until_closed(&self) {
        wait_until("the collector to finish", || {
            // Unlocking is explicit because a fork in another test may share the descriptor.
            File::open(&self.path)
                .map_or(true, |file| file.try_lock_shared().is_ok() && file.unlock().is_ok())
        });
    }
}

/// One metric by stack. Each stack is its function names, outermost first.
#[derive(Debug, PartialEq, Eq)]
pub struct Sums {
    pub stacks: BTreeMap<Vec<String>, u64>,
}

impl Sums {
    /// Reads folded stacks.
    pub fn parse(folded: &str) -> Self {
        let mut stacks = BTreeMap::new();
        for line in folded.lines() {
            let (stack, value) = line.rsplit_once(' ').unwrap();
            let frames = stack.split(';').map(str::to_owned).collect();
            *stacks.entry(frames).or_default() += value.parse::<u64>().unwrap();
        }
        Self { stacks }
    }

    /// The stacks that contain a function, with their values.
    pub fn through(&self, function: &str) -> impl Iterator<Item = (&[String], u64)> {
        let stacks = self.stacks.iter().map(|(frames, &value)| (&frames[..], value));
        stacks.filter(move |(frames, _)| frames.iter().any(|frame| frame == function))
    }

    /// The sum over all stacks that contain a function.
    pub fn of(&self, function: &str) -> u64 {
        self.through(function).map(|(_, value)| value).sum()
    }

    pub fn total(&self) -> u64 {
        self.stacks.values().sum()
    }

    /// Every function that occurs.
    pub fn functions(&self) -> BTreeSet<&str> {
        self.stacks.keys().flatten().map(String::as_str).collect()
    }
}
