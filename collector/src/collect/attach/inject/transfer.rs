//! A blocking write that has moved some of its bytes returns early when its thread is stopped. The
//! program may not expect that, so the stub moves the rest before the call returns.

use std::fs;
use std::os::unix::fs::FileTypeExt;

use rustix::net::{SocketType, sockopt};
use rustix::process::{Pid, PidfdFlags, PidfdGetfdFlags, pidfd_getfd, pidfd_open};

use super::arch::SystemCall;
use super::memory::Memory;
use crate::collect::attach::Process;

/// More would take too much of the thread's stack.
const MAX_PARTS: usize = 64;

/// The same call again, with other second and third arguments.
pub enum Rest {
    Buffer {
        start: u64,
        length: u64,
    },
    /// Each part's start and length.
    Parts(Vec<[u64; 2]>),
}

/// Whether a thread that is blocked in this call had better not be stopped.
pub fn may_be_partial(number: i64) -> bool {
    [libc::SYS_write, libc::SYS_writev, libc::SYS_sendto, libc::SYS_sendmsg, libc::SYS_sendfile]
        .contains(&number)
}

pub fn rest(process: Process, memory: &Memory, call: &SystemCall) -> Option<Rest> {
    let [file, start, length, flags, ..] = call.arguments;
    let mut done = u64::try_from(call.result).ok().filter(|&done| done > 0)?;
    let buffer = || {
        let length = length.checked_sub(done).filter(|&length| length > 0)?;
        Some(Rest::Buffer { start: start.wrapping_add(done), length })
    };
    let flags = flags as i32 & (libc::MSG_DONTWAIT | libc::MSG_WAITALL | libc::MSG_PEEK);
    let rest = match call.number {
        libc::SYS_write => buffer()?,
        libc::SYS_sendto if flags & libc::MSG_DONTWAIT == 0 => buffer()?,
        libc::SYS_recvfrom if flags == libc::MSG_WAITALL && is_stream(process, file) => buffer()?,
        libc::SYS_writev => {
            let words: Vec<u64> = memory.array(start, (length as usize).checked_mul(2)?)?;
            let parts = words.as_chunks().0.iter().filter_map(|&[start, length]| {
                let skipped = done.min(length);
                done -= skipped;
                (skipped < length).then_some([start.wrapping_add(skipped), length - skipped])
            });
            Rest::Parts(
                Some(parts.take(MAX_PARTS).collect::<Vec<_>>()).filter(|it| !it.is_empty())?,
            )
        }
        _ => return None,
    };
    blocks(process, file as u32)?.then_some(rest)
}

/// Elsewhere a short count is not our doing.
fn blocks(process: Process, file: u32) -> Option<bool> {
    let kind = process.path(&format!("fd/{file}")).metadata().ok()?.file_type();
    let facts = fs::read_to_string(process.path(&format!("fdinfo/{file}"))).ok()?;
    let flags = facts.lines().find_map(|line| line.strip_prefix("flags:"))?;
    let waits = i32::from_str_radix(flags.trim(), 8).ok()? & libc::O_NONBLOCK == 0;
    Some(waits && (kind.is_fifo() || kind.is_socket() || kind.is_char_device()))
}

fn is_stream(process: Process, file: u64) -> bool {
    let kind = || {
        let pidfd = pidfd_open(Pid::from_raw(process.pid as i32)?, PidfdFlags::empty()).ok()?;
        sockopt::socket_type(pidfd_getfd(pidfd, file as i32, PidfdGetfdFlags::empty()).ok()?).ok()
    };
    kind() == Some(SocketType::STREAM)
}
