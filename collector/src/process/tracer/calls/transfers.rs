//! The calls that move data, or wait on a socket.
//!
//! The rest of a transfer is preceded by a `poll`. That waits for what is left of a socket's timeout,
//! and ends as the first call would have: at a signal with `SA_RESTART`, and at a broken connection,
//! where a new call would raise `SIGPIPE` or take the error that is meant for the next one.

use std::fs;
use std::os::unix::fs::{FileTypeExt, MetadataExt};
use std::path::PathBuf;

use heaptrace_shared::arch::resume::{POLL, READ_TIMEOUT};
use nix::NixPath;
use nix::libc::{self, MSG_DONTWAIT, MSG_PEEK, MSG_WAITALL};

use super::call::{Call, EINTR};
use super::plan::{COUNTS, LAST, Plan};
use crate::process::procfs::{self, Status};

/// The kernel moves no more in one call.
const MOST_BYTES: u64 = 0x7fff_f000;
const MESSAGE_BYTES: u64 = size_of::<libc::mmsghdr>() as u64;
const SENT_LENGTH: u64 = std::mem::offset_of!(libc::mmsghdr, msg_len) as u64;

#[derive(Clone, Copy, PartialEq, Eq)]
enum Kind {
    Socket,
    Pipe,
    Terminal,
    /// It fills a whole buffer unless it is interrupted.
    Endless,
    Plain,
}

/// A descriptor that a call may block on.
#[derive(Clone, Copy)]
struct File {
    number: u64,
    kind: Kind,
    is_read: bool,
}

/// The steps that finish an interrupted transfer. `prepare` gives an empty plan, and whether the
/// thread's sandbox lets it `poll`.
pub fn finish(call: &Call, prepare: impl FnOnce() -> (Plan, bool)) -> Option<Plan> {
    (call.done > 0 || call.interruption == Some(EINTR)).then_some(())?;
    let file = blocking_file(call)?;
    let is_whole_again = call.done == 0 || is_peek(call);
    if is_whole_again && file.kind != Kind::Socket {
        return None;
    }
    let (mut plan, may_poll) = prepare();
    if call.number == libc::SYS_recvmmsg && call.done > 0 {
        // The kernel has kept the interruption as the socket's error, for the next call.
        may_poll.then_some(())?;
        let (error, length) = (plan.push(&[0]), plan.push(&[4]));
        plan.step(libc::SYS_getsockopt, option(file, libc::SO_ERROR, error, length), COUNTS, 0);
    }
    let timed_out = -i64::from(match call.number {
        libc::SYS_connect if !protocol(call).starts_with("UNIX") => libc::EINPROGRESS,
        _ => libc::EAGAIN,
    });
    if matches!(file.kind, Kind::Socket | Kind::Pipe | Kind::Terminal) && may_poll {
        wait_until_ready(call, file, timed_out, &mut plan);
    }
    // `poll` does not tell when a Unix socket's peer has room for a connection or a datagram.
    let is_pollable = file.is_read
        || !protocol(call).starts_with("UNIX")
        || (is_stream(call) && call.number != libc::SYS_connect);
    plan.is_put_off = call.interruption == Some(EINTR) && !(may_poll && is_pollable);
    if is_whole_again {
        plan.step(call.number, call.arguments, COUNTS, LAST);
        plan.starts_over = true;
        return Some(plan);
    }
    add_rest(call, file, &mut plan).map(|()| plan)
}

/// Whether a stop could make a call that is asleep return less than it otherwise would.
pub fn may_be_partly_done(call: &Call) -> bool {
    let file = blocking_file(call).filter(|_| call.number != libc::SYS_connect);
    file.is_some_and(|file| {
        let is_batch = [libc::SYS_sendmmsg, libc::SYS_recvmmsg].contains(&call.number);
        let is_atomic = match file.kind {
            Kind::Pipe => {
                call.number == libc::SYS_write && call.arguments[2] <= libc::PIPE_BUF as u64
            }
            Kind::Socket => !is_batch && !is_stream(call),
            _ => false,
        };
        !is_atomic && (is_peek(call) || add_rest(call, file, &mut Plan::default()).is_some())
    })
}

fn is_peek(call: &Call) -> bool {
    let flags = match call.number {
        libc::SYS_recvfrom => call.arguments[3],
        libc::SYS_recvmsg => call.arguments[2],
        _ => 0,
    };
    flags as i32 & (MSG_PEEK | MSG_WAITALL) == MSG_PEEK | MSG_WAITALL && is_stream(call)
}

/// `None` if the call is no transfer, or does not block. Then a short count is not our doing.
fn blocking_file(call: &Call) -> Option<File> {
    let [first, second, third, fourth, _, sixth] = call.arguments;
    let is_socket = |number| kind(call, number) == Some(Kind::Socket);
    let has = |flags: u64, flag: i32| flags as i32 & flag != 0;
    let (number, is_read, never_waits) = match call.number {
        libc::SYS_getrandom => return Some(File { number: 0, kind: Kind::Endless, is_read: true }),
        libc::SYS_read | libc::SYS_readv | libc::SYS_accept | libc::SYS_accept4 => {
            (first, true, false)
        }
        libc::SYS_write | libc::SYS_writev | libc::SYS_connect => (first, false, false),
        libc::SYS_preadv2 => (first, true, has(sixth, libc::RWF_NOWAIT)),
        libc::SYS_pwritev2 => (first, false, has(sixth, libc::RWF_NOWAIT)),
        libc::SYS_recvfrom | libc::SYS_recvmmsg => (first, true, has(fourth, MSG_DONTWAIT)),
        libc::SYS_sendto | libc::SYS_sendmmsg => (first, false, has(fourth, MSG_DONTWAIT)),
        libc::SYS_recvmsg => (first, true, has(third, MSG_DONTWAIT)),
        libc::SYS_sendmsg => (first, false, has(third, MSG_DONTWAIT)),
        libc::SYS_sendfile if is_socket(second) => (second, true, false),
        libc::SYS_sendfile => (first, false, false),
        libc::SYS_splice if is_socket(first) => (first, true, false),
        libc::SYS_splice | libc::SYS_copy_file_range => (third, false, false),
        _ => return None,
    };
    let info = Status::of_descriptor(call.tid, number as i32)?;
    let flags = u64::from_str_radix(info.field("flags"), 8).ok()?;
    (!never_waits && !has(flags, libc::O_NONBLOCK)).then_some(())?;
    Some(File { number, kind: kind(call, number)?, is_read })
}

fn path(call: &Call, file: u64) -> PathBuf {
    procfs::path(call.tid, &format!("fd/{}", file as i32))
}

fn kind(call: &Call, file: u64) -> Option<Kind> {
    let status = fs::metadata(path(call, file)).ok()?;
    let (kind, device) = (status.file_type(), status.rdev());
    Some(match kind.is_char_device().then(|| (libc::major(device), libc::minor(device))) {
        // `/dev/zero`, `full`, `random` and `urandom`.
        Some((1, 5 | 7 | 8 | 9)) => Kind::Endless,
        // Serial lines, consoles and pseudo-terminals.
        Some((4 | 5 | 136..=143 | 166 | 188 | 204, _)) => Kind::Terminal,
        _ if kind.is_socket() => Kind::Socket,
        _ if kind.is_fifo() => Kind::Pipe,
        _ => Kind::Plain,
    })
}

/// The kernel's name for the protocol of the call's socket.
fn protocol(call: &Call) -> String {
    let (mut name, key) = ([0u8; 32], c"system.sockprotoname");
    // SAFETY: both strings end with a zero, and the kernel writes no more than the buffer's length.
    let length = path(call, call.arguments[0]).with_nix_path(|path| unsafe {
        libc::getxattr(path.as_ptr(), key.as_ptr(), name.as_mut_ptr().cast(), name.len())
    });
    String::from_utf8_lossy(&name[..length.unwrap_or(0).max(0) as usize]).into_owned()
}

/// True of single transfers over TCP. For others, the timeout starts over with each part moved.
pub fn has_one_timeout_for_all_parts(call: &Call) -> bool {
    let in_batches = [libc::SYS_sendfile, libc::SYS_splice, libc::SYS_sendmmsg, libc::SYS_recvmmsg];
    !in_batches.contains(&call.number) && protocol(call).contains("TCP")
}

/// A datagram may be shorter than its buffer.
fn is_stream(call: &Call) -> bool {
    let protocol = protocol(call);
    ["TCP", "MPTCP", "UNIX-STREAM"].iter().any(|name| protocol.starts_with(name))
}

fn option(file: File, name: i32, value: u64, length: u64) -> [u64; 6] {
    [file.number, libc::SOL_SOCKET as u64, name as u64, value, length, 0]
}

fn wait_until_ready(call: &Call, file: File, timed_out: i64, plan: &mut Plan) {
    let (events, name) = match file.is_read {
        true => (libc::POLLIN, libc::SO_RCVTIMEO),
        false => (libc::POLLOUT, libc::SO_SNDTIMEO),
    };
    let mut ending_events = 0;
    if file.kind == Kind::Socket {
        let (timeval, length) = (plan.push(&[0, 0]), plan.push(&[16]));
        let waited = plan.waited.as_millis() as u64;
        plan.step(libc::SYS_getsockopt, option(file, name, timeval, length), READ_TIMEOUT, waited);
        if call.done > 0 {
            // `POLLERR` alone may stand for a timestamp, and a peer that has hung up may have sent more.
            ending_events = libc::POLLHUP | if file.is_read { libc::POLLERR } else { 0 };
        }
    }
    let pollfd =
        plan.push(&[u64::from(file.number as u32) | (events as u64) << 32, ending_events as u64]);
    plan.step(libc::SYS_poll, [pollfd, 1, u64::MAX, 0, 0, 0], POLL, timed_out as u64);
}

/// `None` if the call is whole, or may return less than it was asked for anyway.
fn add_rest(call: &Call, file: File, plan: &mut Plan) -> Option<()> {
    let (mut arguments, done) = (call.arguments, call.done);
    let [first, second, third, fourth, ..] = arguments;
    let fills = |flags: u64| flags as i32 & MSG_WAITALL != 0 && is_stream(call);
    let is_whole_unless_interrupted = match call.number {
        libc::SYS_recvfrom => fills(fourth),
        // The kernel has overwritten the room for descriptors, so later ones would be lost.
        libc::SYS_recvmsg => fills(third) && call.words::<7>(second)?[4] == 0,
        libc::SYS_recvmmsg => fourth as i32 & libc::MSG_WAITFORONE == 0,
        libc::SYS_accept | libc::SYS_accept4 => false,
        libc::SYS_sendfile | libc::SYS_splice | libc::SYS_copy_file_range => {
            !file.is_read && file.kind != Kind::Pipe
        }
        _ if file.is_read => file.kind == Kind::Endless,
        _ => file.kind != Kind::Plain,
    };
    is_whole_unless_interrupted.then_some(())?;
    // The argument with the length, and the one that moves on by what is done.
    let (length, start) = match call.number {
        libc::SYS_getrandom => (1, Some((0, 1))),
        libc::SYS_read | libc::SYS_write => (2, Some((1, 1))),
        libc::SYS_sendto | libc::SYS_recvfrom => {
            (arguments[3], arguments[4], arguments[5]) = (later_flags(fourth), 0, 0);
            (2, Some((1, 1)))
        }
        libc::SYS_sendfile => (3, None),
        libc::SYS_copy_file_range => (4, None),
        libc::SYS_splice => {
            // It has moved something, so it would not wait for its pipe to fill again.
            arguments[5] |= u64::from(libc::SPLICE_F_NONBLOCK);
            (4, None)
        }
        libc::SYS_recvmmsg => (2, Some((1, MESSAGE_BYTES))),
        libc::SYS_sendmmsg => {
            let last = second.wrapping_add((done - 1) * MESSAGE_BYTES);
            let sent = call.words::<1>(last.wrapping_add(SENT_LENGTH))?[0] as u32;
            let message = Message { call, number: libc::SYS_sendmsg, socket: first, flags: fourth };
            let is_cut = message.add_rest(last, sent.into(), last.wrapping_add(SENT_LENGTH), plan);
            if done == u64::from(third as u32) {
                return is_cut;
            }
            (2, Some((1, MESSAGE_BYTES)))
        }
        libc::SYS_sendmsg | libc::SYS_recvmsg => {
            let message = Message { call, number: call.number, socket: first, flags: third };
            return message.add_rest(second, done, COUNTS, plan);
        }
        _ => {
            let parts = rest_of_parts(call, [second, third], done, plan)?;
            for ([start, count], length) in parts {
                (arguments[1], arguments[2]) = (start, count);
                plan.step(call.number, arguments, COUNTS, length);
            }
            return Some(());
        }
    };
    arguments[length] = arguments[length].min(MOST_BYTES).checked_sub(done).filter(|&it| it > 0)?;
    if let Some((index, unit)) = start {
        arguments[index] = arguments[index].wrapping_add(done * unit);
    }
    plan.step(call.number, arguments, COUNTS, arguments[length]);
    Some(())
}

/// The flags for the rest of a transfer. Its first part has made the connection.
fn later_flags(flags: u64) -> u64 {
    flags & !(libc::MSG_FASTOPEN as u64)
}

/// What is left of an array of `iovec`: the rest of one part, and then the following parts. Each is
/// an array and its count, and how many bytes that has.
fn rest_of_parts(
    call: &Call,
    [array, count]: [u64; 2],
    mut done: u64,
    plan: &mut Plan,
) -> Option<Vec<([u64; 2], u64)>> {
    let count = count.min(libc::UIO_MAXIOV as u64);
    let parts = (0..count).map(|index| call.words::<2>(array.wrapping_add(16 * index)));
    let parts: Vec<[u64; 2]> = parts.collect::<Option<_>>()?;
    (done < MOST_BYTES).then_some(())?;
    let cut = parts
        .iter()
        .position(|&[_, length]| done.checked_sub(length).map(|it| done = it).is_none())?;
    let [start, length] = parts[cut];
    let first = plan.push(&[start.wrapping_add(done), length - done]);
    let (mut rest, next) = (vec![([first, 1], length - done)], cut as u64 + 1);
    let following = parts[cut + 1..].iter().fold(0u64, |sum, it| sum.saturating_add(it[1]));
    if following > 0 {
        rest.push(([array.wrapping_add(16 * next), count - next], following));
    }
    Some(rest)
}

/// A `sendmsg` or `recvmsg`.
struct Message<'a> {
    call: &'a Call,
    number: i64,
    socket: u64,
    flags: u64,
}

impl Message<'_> {
    /// The address and the control data have gone with the first bytes. Results add up in `sum`.
    fn add_rest(&self, header: u64, done: u64, sum: u64, plan: &mut Plan) -> Option<()> {
        let [_, _, array, count] = self.call.words(header)?;
        for ([array, count], length) in rest_of_parts(self.call, [array, count], done, plan)? {
            let header = plan.push(&[0, 0, array, count, 0, 0, 0]);
            let arguments = [self.socket, header, later_flags(self.flags), 0, 0, 0];
            plan.step(self.number, arguments, sum, length);
        }
        Some(())
    }
}
