//! Programs that are being started and have not connected yet. The recording waits for them, and
//! names those that never do.

use hashbrown::HashMap;
use heaptrace_shared::mailbox::ExecMessage;
use heaptrace_shared::program::Obstacle;

use super::secrets::mask_text;
use crate::process::watch::Watch;
use crate::system::descriptors;
use crate::trace::{Notice, Time};

/// How long the end of the recording waits for a program that neither connects nor exits.
const PATIENCE: Time = Time::from_millis(5000);
/// The same, for a child that can't be watched or is not expected to connect.
const SHORT_PATIENCE: Time = Time::from_millis(200);
/// News comes at most this long after the program that it announces has connected.
const MEMORY: Time = Time::from_millis(60_000);

const NEVER_CONNECTED: &str = "it never reached the collector; it may be in another network \
                               namespace or a sandbox, use a sanitizer, or have failed to load";
const NO_DESCRIPTORS: &str = "the collector had no file descriptors left for it";
/// No more programs are kept track of while the collector can't take any in.
const MOST_HELD_BACK: usize = 1 << 14;

struct Pending {
    news: ExecMessage,
    program: String,
    /// `None` if the pid is unknown, or from another namespace.
    watch: Option<Watch>,
    deadline: Time,
    /// It was seen to have ended. One more pass is left for it to have connected.
    ended: bool,
    /// The collector was short of descriptors while it was expected.
    held_back: bool,
}

#[derive(Default)]
pub struct Expected {
    pending: Vec<Pending>,
    /// The stamp and time of each pid's latest connection after an `exec`. Pid 0 stands for any.
    connected: HashMap<u32, (u64, Time)>,
}

impl Expected {
    /// `watchable` if the pid means the same to us.
    pub fn announce(&mut self, news: ExecMessage, program: String, watchable: bool, now: Time) {
        if news.failed {
            return self
                .pending
                .retain(|it| (it.news.pid, it.news.stamp) != (news.pid, news.stamp));
        }
        let has_connected =
            self.connected.get(&news.pid).is_some_and(|&(stamp, _)| stamp >= news.stamp);
        if has_connected && news.obstacle.is_none() {
            return;
        }
        let held_back = descriptors::is_holding_back();
        if held_back && self.pending.len() >= MOST_HELD_BACK {
            return descriptors::note_lost_process();
        }
        // A pidfd would take a descriptor from the processes that wait for one.
        let watch = |pid| if held_back { Watch { pid, pidfd: None } } else { Watch::new(pid) };
        let watch = (watchable && news.pid != 0).then(|| watch(news.pid));
        let patience =
            if watch.is_some() && news.obstacle.is_none() { PATIENCE } else { SHORT_PATIENCE };
        self.pending.push(Pending {
            news,
            program,
            watch,
            deadline: Time(now.0 + patience.0),
            ended: false,
            held_back,
        });
    }

    pub fn connected(&mut self, pid: u32, stamp: u64, now: Time) {
        if self.connected.len() == self.connected.capacity() {
            self.connected.retain(|_, (_, time)| now.0 - time.0 < MEMORY.0);
        }
        self.connected.extend([(pid, (stamp, now)), (0, (stamp, now))]);
        self.pending.retain(|it| {
            it.news.obstacle.is_some() || ![pid, 0].contains(&it.news.pid) || it.news.stamp > stamp
        });
    }

    /// When process `pid` called an `exec` that has neither failed nor connected.
    pub fn exec_stamp(&self, pid: u32, after: u64) -> Option<u64> {
        self.pending
            .iter()
            .filter(|it| {
                !matches!(it.news.obstacle, Some(Obstacle::Sandboxed | Obstacle::ChildrenSandboxed))
            })
            .find(|it| it.news.pid == pid && it.news.stamp > after)
            .map(|it| it.news.stamp)
    }

    /// Whether the recording may end, for their part.
    pub fn is_settled(&self, now: Time) -> bool {
        self.pending.iter().all(|it| now >= it.deadline)
    }

    /// Takes the programs that are now known to have run untraced, and the news of a shortage.
    pub fn take_untraced(&mut self, now: Time) -> Vec<Notice> {
        let is_holding_back = descriptors::is_holding_back();
        let done = self.pending.extract_if(.., |it| {
            it.held_back |= is_holding_back;
            // Its connection may be among those that wait.
            if is_holding_back && it.news.obstacle.is_none() {
                return false;
            }
            let hopeless = now >= it.deadline && (it.news.obstacle.is_some() || it.news.pid == 0);
            hopeless
                || std::mem::replace(&mut it.ended, it.watch.as_ref().is_some_and(Watch::has_ended))
        });
        let mut notices = Vec::from_iter(done.filter_map(Pending::notice));
        notices.extend(descriptors::take_notices());
        notices
    }

    /// The same, at the end. Unless the recording `waited`, a program may just not have got so far.
    pub fn finish(self, waited: bool) -> impl Iterator<Item = Notice> {
        if descriptors::is_holding_back() {
            descriptors::note_lost_process();
        }
        self.pending
            .into_iter()
            .filter(move |it| waited || it.news.obstacle.is_some())
            .filter_map(Pending::notice)
    }
}

impl Pending {
    fn notice(self) -> Option<Notice> {
        // Without a pid it is `system`, which may not have started anything.
        let silent = (self.news.pid != 0).then_some(NEVER_CONNECTED);
        let mut reason = self.news.obstacle.map(|obstacle| obstacle.reason()).or(silent)?;
        if self.held_back && matches!(self.news.obstacle, None | Some(Obstacle::Unreachable)) {
            descriptors::note_lost_process();
            reason = NO_DESCRIPTORS;
        }
        let (program, ExecMessage { pid, obstacle, .. }) = (mask_text(&self.program), self.news);
        Some(match obstacle {
            Some(Obstacle::Sandboxed | Obstacle::OtherNamespace) => {
                Notice::Incomplete(format!("{program} {reason}"))
            }
            Some(Obstacle::ChildrenSandboxed) => {
                Notice::UntracedChildren(format!("{program} {reason}"))
            }
            Some(Obstacle::Heaptrace) => {
                Notice::Warning(format!("{program} was not traced: {reason}"))
            }
            _ => Notice::Untraced { pid, program, reason: reason.to_owned() },
        })
    }
}
