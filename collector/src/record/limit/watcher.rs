//! The thread that reads the program's cgroup: often if little room is left, and else seldom.

use std::io;
use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::thread::{self, JoinHandle};
use std::time::Duration;

use crossbeam_channel::{Receiver, Sender, bounded, unbounded};
use heaptrace_shared::clock::monotonic_nanos;
use nix::libc::SIGKILL;
use parking_lot::Mutex;

use super::witness::{Briefing, Witness};
use crate::process::cgroup::{KillWatch, Member, Members};
use crate::record::handle::RecorderHandle;
use crate::record::image::Image;
use crate::record::timebase::Timebase;
use crate::trace::{CgroupUse, Ending, OomKill, Time};

const SHORTEST_REST: Duration = Duration::from_millis(20);
const LONGEST_REST: Duration = Duration::from_millis(500);
/// About how many bytes a program can fill in a microsecond.
const BYTES_PER_MICRO: u64 = 2000;
/// The witness hears of the members' sizes this often, and of other changes at once.
const BRIEFING_PERIOD: Time = Time::from_millis(500);

/// How long to wait after this reading of a cgroup.
pub fn rest_after(usage: Option<&CgroupUse>) -> Duration {
    let until_full = usage.map(|it| Duration::from_micros(it.room / BYTES_PER_MICRO));
    until_full.unwrap_or(LONGEST_REST).clamp(SHORTEST_REST, LONGEST_REST)
}

pub enum Finding {
    /// With whether the collector would cause a kill, if the room ran out.
    Use(CgroupUse, bool),
    Kill(OomKill),
}

enum Order {
    Look,
    /// With the time at which the collector gave way, if it has.
    Finish(Option<Time>),
}

pub struct Watcher {
    root: u32,
    members: Arc<Mutex<Members>>,
    pub findings: Receiver<Finding>,
    orders: Sender<Order>,
    thread: Option<JoinHandle<bool>>,
}

impl Watcher {
    pub fn start(
        root: u32,
        trace: PathBuf,
        timebase: Timebase,
        handle: Arc<RecorderHandle>,
    ) -> io::Result<Self> {
        let members = Arc::new(Mutex::new(Members::from([(root, Member::default())])));
        let ((orders, to_do), (found, findings)) = (bounded(1), unbounded());
        let (origin_nanos, is_supervised) =
            (monotonic_nanos() - timebase.now().0, handle.supervisor.get().is_some());
        let work = Work {
            members: members.clone(),
            found,
            timebase,
            handle,
            kills: KillWatch::default(),
            trace: Some(trace),
            witness: None,
            briefing: Briefing { origin_nanos, root, is_supervised, ..Briefing::default() },
            briefed_at: Time(0),
        };
        let thread =
            thread::Builder::new().name("cgroup".into()).spawn(move || work.run(&to_do))?;
        Ok(Self { root, members, findings, orders, thread: Some(thread) })
    }

    /// Takes note of the processes, before those that have ended are removed.
    pub fn note_processes(&self, images: &[Image], root_ending: Option<Ending>) {
        let mut members = self.members.lock();
        for image in images {
            let has_exited = || image.memory.header().exit_stamp.load(Relaxed) != 0;
            let ending = match image.end.map(|(_, ending)| ending) {
                // Its next program may be one that we can't follow.
                Some(Ending::Exec) if image.watch.pid != self.root => {
                    members.remove(&image.watch.pid);
                    continue;
                }
                Some(Ending::Exec) => continue,
                Some(Ending::Unknown) if has_exited() => Some(Ending::Exited(0)),
                ending => ending,
            };
            let member = members.entry(image.watch.pid).or_default();
            member.resident = if image.resident > 0 { image.resident } else { member.resident };
            member.ending = ending;
        }
        if let Some(root) = members.get_mut(&self.root) {
            root.ending = root.ending.or(root_ending);
        }
        if members.values().any(|it| it.ending == Some(Ending::Signalled(SIGKILL))) {
            _ = self.orders.try_send(Order::Look);
        }
    }

    /// Waits for a last look. Returns whether a witness has taken over.
    pub fn finish(&mut self, gave_way: Option<Time>) -> bool {
        _ = self.orders.send(Order::Finish(gave_way));
        self.thread.take().is_some_and(|thread| thread.join().unwrap_or(false))
    }
}

struct Work {
    members: Arc<Mutex<Members>>,
    found: Sender<Finding>,
    timebase: Timebase,
    handle: Arc<RecorderHandle>,
    kills: KillWatch,
    /// Until a witness is started for it.
    trace: Option<PathBuf>,
    witness: Option<Witness>,
    /// The last one that the witness has got.
    briefing: Briefing,
    briefed_at: Time,
}

impl Work {
    fn run(mut self, orders: &Receiver<Order>) -> bool {
        loop {
            self.look(false);
            // A program is often moved to its cgroup just after its start.
            let young = Duration::from_nanos(self.timebase.now().0 / 2).max(SHORTEST_REST);
            match orders.recv_timeout(rest_after(self.kills.usage.as_ref()).min(young)) {
                Ok(Order::Finish(gave_way)) => return self.finish(gave_way),
                Err(error) if error.is_disconnected() => return false,
                _ => {}
            }
        }
    }

    fn finish(mut self, gave_way: Option<Time>) -> bool {
        self.briefing.gave_way = gave_way;
        self.look(true);
        self.witness.filter(|_| gave_way.is_some()).map(Witness::hand_over).is_some()
    }

    fn look(&mut self, is_last: bool) {
        let (mut members, now) = (self.members.lock().clone(), self.timebase.now());
        for kill in self.kills.look(&members, now, is_last) {
            _ = self.found.send(Finding::Kill(kill));
            self.handle.wake();
        }
        let ended = members.extract_if(.., |_, member| member.ending.is_some());
        ended.for_each(|(pid, _)| _ = self.members.lock().remove(&pid));
        self.kills.follow(&members);
        let usage = self.kills.measure(&members, now);
        let Some(cgroup) = &self.kills.cgroup else { return };
        if let Some(usage) = usage {
            let is_near = usage.is_near_limit();
            let is_at_stake = is_near && cgroup.limits_us() && cgroup.swap_room() < usage.own;
            _ = self.found.send(Finding::Use(usage, is_at_stake));
            if is_near {
                self.handle.wake();
            }
        }
        let is_needed = |_: &mut _| {
            !is_last && (usage.is_some() && cgroup.limits_us() || cgroup.may_hide_limit())
        };
        if let Some(trace) = self.trace.take_if(is_needed).filter(|it| it.is_file()) {
            self.witness = Witness::start(&trace, self.handle.supervisor.get()).ok();
        }
        self.brief(members, now, is_last);
    }

    fn brief(&mut self, members: Members, now: Time, is_last: bool) {
        let Self { witness: Some(witness), briefing, kills, .. } = self else { return };
        let is_same =
            briefing.counted == kills.counted && briefing.members.keys().eq(members.keys());
        if is_last || !is_same || now.0 - self.briefed_at.0 >= BRIEFING_PERIOD.0 {
            (briefing.members, briefing.counted, self.briefed_at) = (members, kills.counted, now);
            if witness.brief(briefing).is_err() {
                self.witness = None;
            }
        }
    }
}
