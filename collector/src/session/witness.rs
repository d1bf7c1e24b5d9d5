//! The witness: it watches the program's cgroup once the collector has gone for lack of memory, and
//! adds to the trace how the program ends.

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::os::fd::AsFd;
use std::os::unix::net::UnixStream;
use std::path::Path;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use heaptrace_shared::clock::monotonic_nanos;
use nix::sys::signal::{SigSet, Signal};
use nix::sys::signalfd::SignalFd;

use crate::process::cgroup::KillWatch;
use crate::process::procfs;
use crate::process::tracer::receive;
use crate::process::watch::Watch;
use crate::record::{Briefing, rest_after};
use crate::system::descriptors::{is_readable, wait_readable};
use crate::trace::{
    CgroupUse, CollectorEnd, LimitEvent, Record, Start, Time, append_records, lock_for_writing,
    read_start,
};

/// How long a collector may take to finish its trace after the program's end.
const LOCK_WAIT: Duration = Duration::from_secs(30);

pub struct Witness<'a> {
    trace: &'a Path,
    /// By this we know the trace again.
    start: Option<Start>,
    briefing: Briefing,
    kills: KillWatch,
    watches: BTreeMap<u32, Watch>,
    /// The reading with the least room since the last event.
    fullest: Option<CgroupUse>,
    unwritten: Vec<Record>,
}

impl<'a> Witness<'a> {
    /// Returns once the collector has gone. `None` unless that was for lack of memory.
    pub fn wait(collector: &UnixStream, trace: &'a Path) -> Option<Self> {
        _ = SigSet::all().thread_block();
        let (mut briefing, mut kills) =
            (receive::<Briefing>(collector).ok()?, KillWatch::default());
        step_back_from_oom_killer(briefing.root);
        let mut watches = BTreeMap::new();
        loop {
            kills.follow(&briefing.members);
            watches.retain(|pid, _| briefing.members.contains_key(pid));
            for &pid in briefing.members.keys() {
                watches.entry(pid).or_insert_with(|| Watch::new(pid));
            }
            let Ok(next) = receive(collector) else { break };
            briefing = next;
        }
        kills.counted = briefing.counted;
        let was_killed = briefing.gave_way.is_none();
        if was_killed && !kills.claim_collector() {
            return None;
        }
        let start = File::open(trace).ok().and_then(|file| read_start(&file));
        let (fullest, unwritten) = (None, Vec::new());
        let mut witness = Self { trace, start, briefing, kills, watches, fullest, unwritten };
        let time = witness.briefing.gave_way.unwrap_or(witness.now());
        witness.note(LimitEvent::CollectorEnd(CollectorEnd { time, was_killed }));
        Some(witness)
    }

    /// Watches until the first process has ended, or else the last one. Without a supervisor, which
    /// waits for us, SIGTERM ends that too.
    pub fn watch(mut self) -> Result<()> {
        let is_supervised = self.briefing.is_supervised;
        let stops = SigSet::from_iter((!is_supervised).then_some(Signal::SIGTERM));
        let stop = SignalFd::new(&stops)?;
        while !self.look(is_readable(&stop)) {
            self.write()?;
            let ends = self.watches.values().filter_map(|it| Some(it.pidfd.as_ref()?.as_fd()));
            let files = Vec::from_iter(ends.chain([stop.as_fd()]));
            wait_readable(&files, rest_after(self.kills.usage.as_ref()));
        }
        let began = Instant::now();
        while !self.write()? {
            ensure!(began.elapsed() < LOCK_WAIT, "the trace is still being written");
        }
        Ok(())
    }

    /// Returns whether it was the last look.
    fn look(&mut self, is_stopping: bool) -> bool {
        let (now, Briefing { members, root, is_supervised, .. }) = (self.now(), &mut self.briefing);
        for (pid, watch) in self.watches.extract_if(.., |_, watch| watch.has_ended()) {
            members.entry(pid).or_default().ending = Some(watch.ending());
        }
        let root_ending = members.get(root).and_then(|it| it.ending);
        let is_awaited = *is_supervised && !members.contains_key(root);
        let is_last = is_stopping || is_awaited || root_ending.is_some() || self.watches.is_empty();
        let kills = self.kills.look(members, now, is_last);
        members.retain(|_, member| member.ending.is_none());
        self.kills.follow(members);
        let usage = self.kills.measure(members, now);
        kills.into_iter().for_each(|kill| self.note(LimitEvent::Kill(kill)));
        root_ending.into_iter().for_each(|it| self.note(LimitEvent::LateEnd(now, it)));
        self.fullest = self.fullest.into_iter().chain(usage).min_by_key(|it| it.room);
        is_last
    }

    fn now(&self) -> Time {
        Time(monotonic_nanos() - self.briefing.origin_nanos)
    }

    fn note(&mut self, event: LimitEvent) {
        let events = self.fullest.take().map(LimitEvent::Use).into_iter().chain([event]);
        self.unwritten.extend(events.map(Record::Limit));
    }

    /// False if the collector still has the file.
    fn write(&mut self) -> Result<bool> {
        if !self.unwritten.is_empty() {
            let open = || File::options().read(true).write(true).open(self.trace);
            let Some(file) = lock_for_writing(self.trace, open)? else { return Ok(false) };
            let start = read_start(&file).context("it is no trace")?;
            let is_ours = start.pid == self.briefing.root
                && self.start.as_ref().is_none_or(|it| *it == start);
            ensure!(is_ours, "another recording has taken the trace's place");
            append_records(&file, &std::mem::take(&mut self.unwritten))?;
        }
        Ok(true)
    }
}

/// We have inherited the collector's score. With the program's, the kernel prefers that for its
/// size. The lowest one takes privileges, and also spares us when the whole cgroup is killed.
fn step_back_from_oom_killer(program: u32) {
    let set = |score: &str| fs::write(procfs::own_path("oom_score_adj"), score);
    _ = set("-1000")
        .or_else(|_| set(&procfs::read(program, "oom_score_adj").unwrap_or("0".into())));
}
