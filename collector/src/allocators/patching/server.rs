//! Answers a program that asks for the contents of an area. It waits meanwhile, so each request has
//! a thread of its own.

use std::ffi::OsStr;
use std::os::fd::{AsRawFd, OwnedFd};
use std::os::unix::ffi::OsStrExt;
use std::thread;
use std::time::Duration;

use crossbeam_channel::{RecvTimeoutError, bounded};
use heaptrace_shared::patch::{Plain, Request, Unpatched, answer};
use heaptrace_shared::seccomp::PATCHING;
use nix::sys::socket::{MsgFlags, getsockopt, send, sockopt};

use super::area::area_for;
use super::binary::LoadedFile;
use super::plan::Plan;
use crate::process::modules::MappedModule;
use crate::process::procfs::Status;
use crate::process::tracer::seccomp::Sandbox;

/// The program hears this often that it is worth waiting.
const HEARTBEAT_PERIOD: Duration = Duration::from_millis(100);

/// `message` starts with a [`Request`]. Without an answer, the program goes on as the socket closes.
pub fn answer_request(socket: OwnedFd, message: Vec<u8>) {
    let serve = move || {
        let tell = |bytes: &[u8]| _ = send(socket.as_raw_fd(), bytes, MsgFlags::MSG_NOSIGNAL);
        let Ok(peer) = getsockopt(&socket, sockopt::PeerCredentials) else { return };
        let (done, result) = bounded(1);
        let work = move || {
            done.send(work(peer.pid() as u32, &message).unwrap_or_else(|it| vec![it as u8]))
        };
        _ = thread::Builder::new().name("patch-plan".into()).spawn(work);
        loop {
            match result.recv_timeout(HEARTBEAT_PERIOD) {
                Ok(answer) => return tell(&answer),
                Err(RecvTimeoutError::Timeout) => tell(&[answer::WORKING]),
                Err(RecvTimeoutError::Disconnected) => return,
            }
        }
    };
    _ = thread::Builder::new().name("patch".into()).spawn(serve);
}

fn work(pid: u32, message: &[u8]) -> Result<Vec<u8>, Unpatched> {
    let request = Request::read(message).ok_or(Unpatched::NoAnswer)?;
    let texts = message[size_of::<Request>()..].split_at_checked(request.build_id_length.into());
    let (build_id, path) = texts.ok_or(Unpatched::NoAnswer)?;
    let mut mapped = MappedModule::new(pid, request.module.dynamic, path, build_id.to_vec());
    let plan = Plan::of(&LoadedFile {
        path: OsStr::from_bytes(path).as_ref(),
        file: mapped.open().ok_or(Unpatched::NoFile)?.into(),
        root: mapped.root(),
        is_executable: request.is_executable != 0,
    });
    if plan.is_empty() {
        return Ok(vec![answer::NO_ALLOCATOR]);
    }
    // The one thread is waiting for us, so it can start no other.
    if request.is_new == 0 && Status::of(pid).is_some_and(|it| it.number("Threads") > 1) {
        return Err(Unpatched::Busy);
    }
    let may_protect = Sandbox::of(pid).passes(PATCHING);
    let kind = if may_protect { answer::AREA_MAY_PROTECT } else { answer::AREA };
    Ok([vec![kind], area_for(&plan, pid, request.module, request.hooks)?].concat())
}
