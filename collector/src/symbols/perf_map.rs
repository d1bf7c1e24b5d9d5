//! Names for generated code, from the `/tmp/perf-PID.map` that a runtime writes for profilers.
//!
//! Each line is `START SIZE NAME`. The file only grows, and later lines overrule earlier ones.

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::io::{BufRead, BufReader, Read};
use std::os::unix::fs::{MetadataExt, OpenOptionsExt};
use std::time::{Duration, SystemTime};

use nix::libc::{O_NOFOLLOW, O_NONBLOCK};
use nix::time::ClockId;
use nix::unistd::{SysconfVar, geteuid, sysconf};

use super::call::{Call, Place};
use crate::process::procfs::{Status, in_root, start_ticks};
use crate::trace::LocationId;

/// The rest of a longer line is passed over.
const LINE_LIMIT: u64 = 16 << 10;
/// How much older than its process a file may be. An older file is left from an earlier process
/// with the same pid.
const CLOCK_SLACK: Duration = Duration::from_secs(2);

pub struct PerfMap {
    pid: u32,
    /// A forked child runs its parent's code, for which it may have no file of its own.
    forked_from: Option<u32>,
    seen: SystemTime,
    owner: Option<Owner>,
    file: Option<BufReader<File>>,
    /// The start of a line whose end has not been written yet.
    line: Vec<u8>,
    /// From start to end and name. The ranges don't overlap.
    code: BTreeMap<u64, (u64, Box<str>)>,
    /// Locations without a name so far. A later line of the file may name them.
    unnamed: Vec<(LocationId, u64)>,
}

/// The process that writes the file, with the pid that it has in its own namespace.
#[derive(Clone, Copy)]
struct Owner {
    pid: u32,
    uid: u32,
    started: Option<SystemTime>,
}

impl PerfMap {
    pub fn new(pid: u32, forked_from: Option<u32>) -> Self {
        Self {
            pid,
            forked_from,
            seen: SystemTime::now(),
            owner: None,
            file: None,
            line: Vec::new(),
            code: BTreeMap::new(),
            unnamed: Vec::new(),
        }
    }

    /// An answer for each of `new`, and for the earlier locations that have a name only now.
    pub(super) fn name(&mut self, new: &[(LocationId, u64)]) -> Vec<(LocationId, Option<Call>)> {
        let grew = !(new.is_empty() && self.unnamed.is_empty()) && self.update();
        let earlier = if grew { std::mem::take(&mut self.unnamed) } else { Vec::new() };
        let mut calls = Vec::new();
        for (index, &(id, address)) in new.iter().chain(&earlier).enumerate() {
            let call = self.call(address);
            self.unnamed.extend(call.is_none().then_some((id, address)));
            if call.is_some() || index < new.len() {
                calls.push((id, call));
            }
        }
        calls
    }

    /// Reads what has been written since the last call. Returns whether there was anything.
    fn update(&mut self) -> bool {
        let mut grew = false;
        if self.file.is_none() {
            self.owner = owner(self.pid).or(self.owner);
            let own = || open(self.pid, self.owner, self.seen);
            let parents = |pid| open(pid, Some(owner(pid)?), self.seen);
            self.file = own().or_else(|| self.forked_from.and_then(parents)).map(BufReader::new);
        }
        while let Some(file) = &mut self.file {
            let room = LINE_LIMIT - self.line.len() as u64;
            _ = file.take(room).read_until(b'\n', &mut self.line);
            if !self.line.ends_with(b"\n") {
                if (self.line.len() as u64) < LINE_LIMIT {
                    break;
                }
                _ = file.skip_until(b'\n');
            }
            let line = std::mem::take(&mut self.line);
            grew |= self.add(&String::from_utf8_lossy(&line)).is_some();
        }
        grew
    }

    fn call(&self, address: u64) -> Option<Call> {
        let (_, (end, name)) = self.code.range(..=address).next_back()?;
        (address < *end)
            .then(|| v8_call(name).unwrap_or(Call { name: name.to_string(), ..Call::default() }))
    }

    fn add(&mut self, line: &str) -> Option<()> {
        let (start, rest) = line.trim().split_once(' ')?;
        let (size, name) = rest.trim_start().split_once(' ')?;
        let number = |text: &str| u64::from_str_radix(text.trim_start_matches("0x"), 16).ok();
        let start = number(start)?;
        let end = start.checked_add(number(size)?).filter(|&end| end > start)?;
        while let Some((&old, _)) =
            self.code.range(..end).next_back().filter(|(_, old)| old.0 > start)
        {
            self.code.remove(&old);
        }
        self.code.insert(start, (end, name.trim_start().into()));
        Some(())
    }
}

/// `None` once the process is gone.
fn owner(pid: u32) -> Option<Owner> {
    let status = Status::of(pid)?;
    let last = |name| Some(status.numbers(name).last()? as u32);
    let started = || {
        let uptime = Duration::from(ClockId::CLOCK_BOOTTIME.now().ok()?);
        let ticks_per_second = sysconf(SysconfVar::CLK_TCK).ok()?? as u64;
        let after_boot = Duration::from_millis(start_ticks(pid)? * 1000 / ticks_per_second);
        SystemTime::now().checked_sub(uptime.saturating_sub(after_boot))
    };
    Some(Owner { pid: last("NSpid").unwrap_or(pid), uid: last("Uid")?, started: started() })
}

/// Anybody can put anything in `/tmp`, so it must be a plain file of the process's user or root.
fn open(pid: u32, owner: Option<Owner>, seen: SystemTime) -> Option<File> {
    let us = Owner { pid, uid: geteuid().as_raw(), started: None };
    let Owner { pid: own_pid, uid, started } = owner.unwrap_or(us);
    let paths =
        [in_root(pid, format!("/tmp/perf-{own_pid}.map")), format!("/tmp/perf-{pid}.map").into()];
    let mut plain = paths.iter().filter(|it| fs::symlink_metadata(it).is_ok_and(|it| it.is_file()));
    plain.find_map(|path| {
        let file =
            File::options().read(true).custom_flags(O_NOFOLLOW | O_NONBLOCK).open(path).ok()?;
        let status = file.metadata().ok()?;
        let is_fresh = status.modified().ok()? + CLOCK_SLACK >= started.unwrap_or(seen);
        (status.is_file() && [0, uid].contains(&status.uid()) && is_fresh).then_some(file)
    })
}

/// Reads V8's `JS:*name /path/file.js:12:5`. The mark before the name tells its compilers apart,
/// and is dropped so that a function stays one site when it is optimised.
fn v8_call(entry: &str) -> Option<Call> {
    let kinds = ["JS:", "LazyCompile:", "Function:", "InterpretedFunction:", "Script:", "Eval:"];
    let rest = kinds.iter().find_map(|kind| entry.strip_prefix(kind))?;
    let rest = rest.trim_start_matches(['~', '^', '+', '*', '\'']);
    // Both a name and a path may have spaces.
    let path_start = [" /", " file://"].iter().filter_map(|start| rest.find(start)).min();
    let (name, mut file) = rest.split_at(path_start.or_else(|| rest.rfind(' '))?);
    let mut place = Place::default();
    for _ in 0..2 {
        if let Some((before, number)) = file.rsplit_once(':')
            && let Ok(number) = number.parse()
        {
            (file, place.column, place.line) = (before, place.line, number);
        }
    }
    place.file = Some(file.trim_start().trim_start_matches("file://").to_owned())
        .filter(|it| !it.is_empty());
    Some(Call {
        name: if name.is_empty() { "(anonymous)" } else { name }.into(),
        place,
        ..Call::default()
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    fn named(map: &PerfMap, address: u64) -> Option<String> {
        let Call { name, place, .. } = map.call(address)?;
        Some(format!("{name}|{}|{}", place.file.unwrap_or_default(), place.line))
    }

    #[test]
    fn later_lines_overrule_earlier_ones() {
        let mut map = PerfMap::new(0, None);
        for line in [
            "100 20 old one\n",
            "0x200 0x10  kept\r\n",
            "junk",
            "ff ffffffffffffffff wraps",
            "110 20 new",
        ] {
            map.add(line);
        }
        let names = [0x100, 0x110, 0x12f, 0x130, 0x200].map(|address| named(&map, address));
        assert_eq!(
            names.each_ref().map(Option::as_deref),
            [None, Some("new||0"), Some("new||0"), None, Some("kept||0")]
        );
    }

    #[test]
    fn v8_names_are_split_into_function_file_and_line() {
        for (entry, expected) in [
            ("JS:*fill /my app/a.js:3:14", "fill|/my app/a.js|3"),
            ("LazyCompile:~get size file:///a.mjs:7", "get size|/a.mjs|7"),
            ("JS:^ node:internal/main:1:1", "(anonymous)|node:internal/main|1"),
            ("Builtin:JSEntry", "Builtin:JSEntry||0"),
        ] {
            let mut map = PerfMap::new(0, None);
            map.add(&format!("10 10 {entry}"));
            assert_eq!(named(&map, 0x10).unwrap(), expected);
        }
    }
}
