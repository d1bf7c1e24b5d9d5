//! What a collector on standby lends to `heaptrace attach`: its sockets, and each process's memory.
//!
//! ```text
//! standby -> attach    the session and the default output with its size, with the two sockets
//!                      each process that it knows, and then a single byte
//! attach -> standby    each process that arrives meanwhile
//! ```
//!
//! The loan ends when the connection does, so also when the borrower is killed.

use std::ffi::OsStr;
use std::io::{self, IoSlice, IoSliceMut};
use std::mem::MaybeUninit;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::os::unix::ffi::OsStrExt;
use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Context, Result, bail};
use heaptrace_shared::PROTOCOL;
use heaptrace_shared::session::{Hello, Session};
use nix::sys::socket::{getsockopt, sockopt::PeerCredentials};
use rustix::net::sockopt::{Timeout, set_socket_timeout};
use rustix::net::{
    self, RecvAncillaryBuffer, RecvAncillaryMessage, RecvFlags, SendAncillaryBuffer,
    SendAncillaryMessage, SendFlags, SocketAddrUnix, SocketFlags,
};

use super::listener::Arrival;
use crate::process::procfs;
use crate::process::watch::Watch;
use crate::session::control;

const PATIENCE: Duration = Duration::from_secs(10);
/// Starts a message that says why there is no loan.
const REFUSAL: &[u8] = b"!";
const END_OF_LIST: &[u8] = b".";

pub struct Loan {
    pub session: Session,
    /// What the program was started with. The path is there only if our own user did that.
    pub output: Output,
    pub(super) line: Line,
    /// For processes, and for commands.
    pub(super) sockets: [OwnedFd; 2],
    pub(super) parked: Vec<Arrival>,
}

/// Where a recording goes unless `attach` names a file.
pub struct Output {
    pub path: Option<PathBuf>,
    pub max_size: Option<u64>,
}

/// Either end of the connection.
pub struct Line(OwnedFd);

pub fn address(session_name: &[u8]) -> rustix::io::Result<SocketAddrUnix> {
    SocketAddrUnix::new_abstract_name(&[session_name, b":standby"].concat())
}

impl Loan {
    /// `None` unless the process was started paused, and its collector is still there.
    pub fn take(pid: u32) -> Result<Option<Self>> {
        let connect = |name: &[u8]| {
            let (family, kind) = (net::AddressFamily::UNIX, net::SocketType::SEQPACKET);
            let socket = net::socket_with(family, kind, SocketFlags::CLOEXEC, None)?;
            net::connect(&socket, &address(name)?)?;
            Ok(Line::new(socket))
        };
        let Ok(Some(line)) = control::reach(pid, connect) else { return Ok(None) };
        let (terms, sockets) = line.receive().context("its collector does not answer")?;
        if let Some(cause) = terms.strip_prefix(REFUSAL) {
            bail!("{}", String::from_utf8_lossy(cause));
        }
        let mut terms = terms.splitn(3, |&byte| byte == 0);
        let session = terms.next().and_then(Session::parse);
        let Some((session, sockets)) = session.zip(sockets.try_into().ok()) else {
            bail!("its collector is not version {PROTOCOL}; use the same heaptrace for both")
        };
        let is_own = line.peer_user() == Some(nix::unistd::geteuid().as_raw());
        let path = terms.next().filter(|path| is_own && !path.is_empty());
        let max_size = terms.next().and_then(|it| it.try_into().ok()).map(u64::from_ne_bytes);
        let output = Output { path: path.map(|path| OsStr::from_bytes(path).into()), max_size };
        let mut parked = Vec::new();
        loop {
            match line.receive().context("its collector stopped answering")? {
                (message, _) if message == END_OF_LIST => break,
                (message, files) => parked.extend(read_process(&message, files)),
            }
        }
        Ok(Some(Self { session, output, line, sockets, parked }))
    }
}

impl Line {
    pub fn new(socket: OwnedFd) -> Self {
        for direction in [Timeout::Recv, Timeout::Send] {
            _ = set_socket_timeout(&socket, direction, Some(PATIENCE));
        }
        Self(socket)
    }

    fn peer_user(&self) -> Option<u32> {
        getsockopt(&self.0, PeerCredentials).ok().map(|peer| peer.uid())
    }

    pub fn refuse(&self, cause: &str) {
        _ = self.send(&[REFUSAL, cause.as_bytes()], &[]);
    }

    pub fn lend<'a>(
        &self,
        session: &Session,
        output: &Output,
        sockets: [BorrowedFd<'_>; 2],
        mut parked: impl Iterator<Item = &'a Arrival>,
    ) -> io::Result<()> {
        let path = output.path.as_ref().map_or(&b""[..], |path| path.as_os_str().as_bytes());
        let max_size = output.max_size.map_or(Vec::new(), |size| size.to_ne_bytes().into());
        self.send(&[session.to_string().as_bytes(), b"\0", path, b"\0", &max_size], &sockets)?;
        parked.try_for_each(|arrival| self.send_process(arrival))?;
        self.send(&[END_OF_LIST], &[])
    }

    pub fn send_process(&self, arrival: &Arrival) -> io::Result<()> {
        let Some(memory) = &arrival.memory else { return Ok(()) };
        let texts = [&arrival.executable].into_iter().chain(&arrival.command);
        let texts: Vec<u8> = texts.flat_map(|text| text.bytes().chain([0])).collect();
        let texts = &texts[..texts.len().min(Hello::MAX_MESSAGE - Hello::LENGTH)];
        let pidfd = arrival.watch.pidfd.as_ref().map(AsFd::as_fd);
        let files: Vec<_> = [memory.as_fd()].into_iter().chain(pidfd).collect();
        self.send(&[&arrival.watch.pid.to_ne_bytes(), &arrival.hello.to_bytes(), texts], &files)
    }

    /// `Ok(None)` for a process that we can't see.
    pub fn receive_process(&self) -> io::Result<Option<Arrival>> {
        self.receive().map(|(message, files)| read_process(&message, files))
    }

    fn send(&self, parts: &[&[u8]], files: &[BorrowedFd<'_>]) -> io::Result<()> {
        let mut space = [MaybeUninit::uninit(); rustix::cmsg_space!(ScmRights(2))];
        let mut rights = SendAncillaryBuffer::new(&mut space);
        rights.push(SendAncillaryMessage::ScmRights(files));
        let parts: Vec<_> = parts.iter().map(|part| IoSlice::new(part)).collect();
        Ok(net::sendmsg(&self.0, &parts, &mut rights, SendFlags::NOSIGNAL).map(drop)?)
    }

    fn receive(&self) -> io::Result<(Vec<u8>, Vec<OwnedFd>)> {
        let mut message = vec![0; size_of::<u32>() + Hello::MAX_MESSAGE];
        let mut space = [MaybeUninit::uninit(); rustix::cmsg_space!(ScmRights(2))];
        let mut rights = RecvAncillaryBuffer::new(&mut space);
        let buffers = &mut [IoSliceMut::new(&mut message)];
        let length = net::recvmsg(&self.0, buffers, &mut rights, RecvFlags::CMSG_CLOEXEC)?.bytes;
        message.truncate(length);
        let files = rights.drain().flat_map(|message| match message {
            RecvAncillaryMessage::ScmRights(files) => files.collect(),
            _ => Vec::new(),
        });
        let files = files.collect();
        if length == 0 { Err(io::ErrorKind::UnexpectedEof.into()) } else { Ok((message, files)) }
    }
}

impl AsFd for Line {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.0.as_fd()
    }
}

fn read_process(message: &[u8], files: Vec<OwnedFd>) -> Option<Arrival> {
    let (pid, message) = message.split_first_chunk()?;
    let mut files = files.into_iter();
    let (memory, pidfd) = (files.next()?, files.next());
    // The sender may be in another PID namespace. A pidfd means the same in all of them.
    let pid = match &pidfd {
        Some(pidfd) => procfs::pid_of(pidfd)?,
        None => u32::from_ne_bytes(*pid),
    };
    Arrival::parse(message, Watch { pid, pidfd }, Some(memory)).filter(|_| pid != 0)
}
