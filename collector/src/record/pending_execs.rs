//! Programs that are being started and have not connected yet. The recording waits for them, and
//! names those that never do.

use hashbrown::HashMap;
use heaptrace_shared::mailbox::ExecMessage;
use heaptrace_shared::program::Obstacle;

use crate::process::watch::Watch;
use crate::system::descriptors;
use crate::trace::secrets::mask_text;
use crate::trace::{Notice, Time};

/// How long the end of the recording waits for a program that neither connects nor exits.
const TIMEOUT: Time = Time::from_millis(5000);
/// The same, for a child that can't be watched or is not expected to connect.
const SHORT_TIMEOUT: Time = Time::from_millis(200);
/// A message comes at most this long after the program that it announces has connected.
const LONGEST_MESSAGE_DELAY: Time = Time::from_millis(60_000);

const NEVER_CONNECTED: &str = "it never reached the collector; it may be in another network \
                               namespace or a sandbox, use a sanitizer, or have failed to load";
const NO_DESCRIPTORS: &str = "the collector had no file descriptors left for it";
/// No more programs are kept track of while the collector can't take any in.
const MOST_DEFERRED: usize = 1 << 14;

struct Pending {
    message: ExecMessage,
    program: String,
    /// `None` if the pid is unknown, or from another namespace.
    watch: Option<Watch>,
    deadline: Time,
    /// It was seen to have ended. One more pass is left for it to have connected.
    ended: bool,
    /// The collector was short of descriptors while it was expected.
    deferred: bool,
}

#[derive(Default)]
pub struct PendingExecs {
    pending: Vec<Pending>,
    /// The stamp and time of each pid's latest connection after an `exec`. Pid 0 stands for any.
    connected: HashMap<u32, (u64, Time)>,
}

impl PendingExecs {
    /// `watchable` if the pid means the same to us.
    pub fn announce(&mut self, message: ExecMessage, program: String, watchable: bool, now: Time) {
        if message.failed {
            return self
                .pending
                .retain(|it| (it.message.pid, it.message.stamp) != (message.pid, message.stamp));
        }
        let has_connected =
            self.connected.get(&message.pid).is_some_and(|&(stamp, _)| stamp >= message.stamp);
        if has_connected && message.obstacle.is_none() {
            return;
        }
        let deferred = descriptors::is_deferring();
        if deferred && self.pending.len() >= MOST_DEFERRED {
            return descriptors::note_lost_process();
        }
        // A pidfd would take a descriptor from the processes that wait for one.
        let watch = |pid| if deferred { Watch { pid, pidfd: None } } else { Watch::new(pid) };
        let watch = (watchable && message.pid != 0).then(|| watch(message.pid));
        let timeout =
            if watch.is_some() && message.obstacle.is_none() { TIMEOUT } else { SHORT_TIMEOUT };
        let deadline = Time(now.0 + timeout.0);
        self.pending.push(Pending { message, program, watch, deadline, ended: false, deferred });
    }

    pub fn connected(&mut self, pid: u32, stamp: u64, now: Time) {
        if self.connected.len() == self.connected.capacity() {
            self.connected.retain(|_, (_, time)| now.0 - time.0 < LONGEST_MESSAGE_DELAY.0);
        }
        self.connected.extend([(pid, (stamp, now)), (0, (stamp, now))]);
        self.pending.retain(|it| {
            it.message.obstacle.is_some()
                || ![pid, 0].contains(&it.message.pid)
                || it.message.stamp > stamp
        });
    }

    /// When process `pid` called an `exec` that has neither failed nor connected.
    pub fn exec_stamp(&self, pid: u32, after: u64) -> Option<u64> {
        self.pending
            .iter()
            .filter(|it| {
                !matches!(
                    it.message.obstacle,
                    Some(Obstacle::Sandboxed | Obstacle::ChildrenSandboxed)
                )
            })
            .find(|it| it.message.pid == pid && it.message.stamp > after)
            .map(|it| it.message.stamp)
    }

    /// Whether the recording need not wait for any of them.
    pub fn is_settled(&self, now: Time) -> bool {
        self.pending.iter().all(|it| now >= it.deadline)
    }

    /// Takes the programs that are now known to have run untraced.
    pub fn take_untraced(&mut self, now: Time) -> Vec<Notice> {
        let is_deferring = descriptors::is_deferring();
        let done = self.pending.extract_if(.., |it| {
            it.deferred |= is_deferring;
            // Its connection may be among those that wait.
            if is_deferring && it.message.obstacle.is_none() {
                return false;
            }
            let hopeless =
                now >= it.deadline && (it.message.obstacle.is_some() || it.message.pid == 0);
            hopeless
                || std::mem::replace(&mut it.ended, it.watch.as_ref().is_some_and(Watch::has_ended))
        });
        done.filter_map(Pending::notice).collect()
    }

    /// The same, at the end. Unless the recording `waited`, a program may just not have got so far.
    pub fn finish(self, waited: bool) -> impl Iterator<Item = Notice> {
        if descriptors::is_deferring() {
            descriptors::note_lost_process();
        }
        self.pending
            .into_iter()
            .filter(move |it| waited || it.message.obstacle.is_some())
            .filter_map(Pending::notice)
    }
}

impl Pending {
    fn notice(self) -> Option<Notice> {
        // Without a pid it is `system`, which may not have started anything.
        let silent = (self.message.pid != 0).then_some(NEVER_CONNECTED);
        let mut reason = self.message.obstacle.map(|obstacle| obstacle.reason()).or(silent)?;
        if self.deferred && matches!(self.message.obstacle, None | Some(Obstacle::Unreachable)) {
            descriptors::note_lost_process();
            reason = NO_DESCRIPTORS;
        }
        let (program, ExecMessage { pid, obstacle, .. }) = (mask_text(&self.program), self.message);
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
