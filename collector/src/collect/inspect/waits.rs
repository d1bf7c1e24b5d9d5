//! Hides a stop from the system calls that would fail with `EINTR` because of it.
//!
//! Such a call is restarted, with its whole timeout. So that frequent stops can't put that off for
//! ever, a call that is known to have waited long enough times out instead. A socket's timeout is
//! not among a call's arguments, so there the stops have to become rarer.

use std::fs;
use std::time::{Duration, Instant};

use hashbrown::HashMap;
use nix::unistd::Pid;

use super::Thread;
use super::arch::{EPOLL_WAITS, SystemCall};
use super::memory::read_remote;

/// The kernel restarts a call with this result, unless a signal handler runs first.
const ERESTARTNOHAND: i64 = -514;

/// Besides `EPOLL_WAITS`. When these fail with `EINTR`, they have done nothing.
const RESTARTABLE: [i64; 6] = [
    libc::SYS_epoll_pwait2,
    libc::SYS_rt_sigtimedwait,
    libc::SYS_semop,
    libc::SYS_semtimedop,
    libc::SYS_io_getevents,
    libc::SYS_io_uring_enter,
];
/// The same, on a socket with a timeout.
const ON_SOCKETS: [i64; 13] = [
    libc::SYS_accept,
    libc::SYS_accept4,
    libc::SYS_connect,
    libc::SYS_read,
    libc::SYS_readv,
    libc::SYS_recvfrom,
    libc::SYS_recvmsg,
    libc::SYS_recvmmsg,
    libc::SYS_write,
    libc::SYS_writev,
    libc::SYS_sendto,
    libc::SYS_sendmsg,
    libc::SYS_sendmmsg,
];

/// The calls that were restarted in one process, by thread.
#[derive(Default)]
pub struct Waits {
    calls: HashMap<u32, Wait>,
    on_socket: Duration,
}

struct Wait {
    call: SystemCall,
    since: Instant,
    sleeps: u64,
}

impl Waits {
    /// The longest that a call on a socket had been put off at the last stop. If the process is
    /// left alone for as long each time, the call reaches its timeout in the end.
    pub fn needed_rest(&self) -> Duration {
        self.on_socket
    }

    pub(super) fn begin_stop(&mut self) {
        self.on_socket = Duration::ZERO;
    }

    /// `thread` has just been interrupted, and has gone to sleep `sleeps` times in its life.
    pub(super) fn mend(&mut self, thread: &Thread, sleeps: u64) {
        let earlier = self.calls.remove(&thread.tid);
        let Some(call) = thread.registers.mendable_call().filter(|call| {
            call.result == -i64::from(libc::EINTR)
                && EPOLL_WAITS
                    .iter()
                    .chain(&RESTARTABLE)
                    .chain(&ON_SOCKETS)
                    .any(|&it| it == call.number)
        }) else {
            return;
        };
        // It slept once in the restarted call, and once more for this stop.
        let same = earlier.filter(|wait| wait.call == call && wait.sleeps + 2 == sleeps);
        let since = same.map_or_else(Instant::now, |wait| wait.since);
        let result = match timeout(thread.tid, call) {
            Some((timeout, result)) if since.elapsed() >= timeout => result,
            _ => {
                if is_on_socket(thread.tid, call) {
                    self.on_socket = self.on_socket.max(since.elapsed());
                }
                self.calls.insert(thread.tid, Wait { call, since, sleeps });
                ERESTARTNOHAND
            }
        };
        _ = thread.registers.set_result(Pid::from_raw(thread.tid as i32), result);
    }
}

fn is_on_socket(tid: u32, call: SystemCall) -> bool {
    ON_SOCKETS.contains(&call.number)
        && fs::read_link(format!("/proc/{tid}/fd/{}", call.arguments[0] as i32))
            .is_ok_and(|file| file.to_string_lossy().starts_with("socket:"))
}

/// How long a call waits, if its arguments say, and what it then returns.
fn timeout(tid: u32, call: SystemCall) -> Option<(Duration, i64)> {
    let again = -i64::from(libc::EAGAIN);
    let (argument, result) = match call.number {
        number if EPOLL_WAITS.contains(&number) => {
            return Some((Duration::from_millis((call.arguments[3] as i32).try_into().ok()?), 0));
        }
        libc::SYS_epoll_pwait2 => (3, 0),
        libc::SYS_io_getevents => (4, 0),
        libc::SYS_rt_sigtimedwait => (2, again),
        libc::SYS_semtimedop => (3, again),
        _ => return None,
    };
    let mut timespec = [[0; 8]; 2];
    let read = read_remote(tid, call.arguments[argument], timespec.as_flattened_mut());
    let [seconds, nanos] = timespec.map(u64::from_ne_bytes);
    let timeout = Duration::from_secs(seconds).saturating_add(Duration::from_nanos(nanos));
    (read == Ok(16)).then_some((timeout, result))
}
