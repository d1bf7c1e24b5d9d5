//! What the collector of a paused program hands to `heaptrace attach`: its sockets, and each
//! process's shared memory.
//!
//! ```text
//! paused -> attach    the session and the default output with its size, with the two sockets
//!                     each process that it knows, and then a single byte
//! attach -> paused    each process that arrives meanwhile
//! ```
//!
//! The first collector takes over again when the connection ends, so also if `attach` is killed.

use std::ffi::OsStr;
use std::io;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::os::unix::ffi::OsStrExt;
use std::path::PathBuf;

use anyhow::{Context, Result, bail};
use heaptrace_shared::PROTOCOL;
use heaptrace_shared::session::{Hello, Session};
use nix::sys::socket::{setsockopt, sockopt};
use nix::sys::time::TimeVal;

use super::control;
use crate::process::procfs;
use crate::process::watch::Watch;
use crate::record::{Arrival, SharedMemory, socket};

const TIMEOUT: TimeVal = TimeVal::new(10, 0);
/// Starts a message that says why there is no handoff.
const REFUSAL: &[u8] = b"!";
const END_OF_LIST: &[u8] = b".";

pub struct Handoff {
    pub session: Session,
    /// What the program was started with. The path is there only if our own user did that.
    pub output: Output,
    pub(super) channel: HandoffChannel,
    /// For processes, and for commands.
    pub(super) sockets: [OwnedFd; 2],
    pub(super) paused: Vec<Arrival>,
}

/// Where a recording goes unless `attach` names a file.
pub struct Output {
    pub path: Option<PathBuf>,
    pub max_size: Option<u64>,
}

/// Either end of the connection.
pub struct HandoffChannel(pub OwnedFd);

pub fn socket_name(session_name: &[u8]) -> Vec<u8> {
    [session_name, b":paused"].concat()
}

impl Handoff {
    /// `None` unless the process was started paused, and its collector is still there.
    pub fn take(pid: u32) -> Result<Option<Self>> {
        let connect = |name: &[u8]| Ok(HandoffChannel::new(socket::connect(&socket_name(name))?));
        let Ok(Some(channel)) = control::reach(pid, connect) else { return Ok(None) };
        let (terms, sockets) = channel.receive().context("its collector does not answer")?;
        if let Some(cause) = terms.strip_prefix(REFUSAL) {
            bail!("{}", String::from_utf8_lossy(cause));
        }
        let mut terms = terms.splitn(3, |&byte| byte == 0);
        let session = terms.next().and_then(Session::parse);
        let Some((session, sockets)) = session.zip(sockets.try_into().ok()) else {
            bail!("its collector is not version {PROTOCOL}; use the same heaptrace for both")
        };
        let is_own = socket::peer_user(&channel.0) == Some(nix::unistd::geteuid().as_raw());
        let path = terms.next().filter(|path| is_own && !path.is_empty());
        let max_size = terms.next().and_then(|it| it.try_into().ok()).map(u64::from_ne_bytes);
        let output = Output { path: path.map(|path| OsStr::from_bytes(path).into()), max_size };
        let mut paused = Vec::new();
        loop {
            match channel.receive().context("its collector stopped answering")? {
                (message, _) if message == END_OF_LIST => break,
                (message, files) => paused.extend(read_process(&message, files)),
            }
        }
        Ok(Some(Self { session, output, channel, sockets, paused }))
    }
}

impl HandoffChannel {
    pub fn new(socket: OwnedFd) -> Self {
        _ = setsockopt(&socket, sockopt::ReceiveTimeout, &TIMEOUT);
        _ = setsockopt(&socket, sockopt::SendTimeout, &TIMEOUT);
        Self(socket)
    }

    pub fn refuse(&self, cause: &str) {
        _ = self.send(&[REFUSAL, cause.as_bytes()], &[]);
    }

    pub fn hand_over<'a>(
        &self,
        session: &Session,
        output: &Output,
        sockets: [BorrowedFd<'_>; 2],
        mut paused: impl Iterator<Item = &'a Arrival>,
    ) -> io::Result<()> {
        let path = output.path.as_ref().map_or(&b""[..], |path| path.as_os_str().as_bytes());
        let max_size = output.max_size.map_or(Vec::new(), |size| size.to_ne_bytes().into());
        self.send(&[session.to_string().as_bytes(), b"\0", path, b"\0", &max_size], &sockets)?;
        paused.try_for_each(|arrival| self.send_process(arrival))?;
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
        Ok(socket::send(&self.0, &parts.concat(), files)?)
    }

    fn receive(&self) -> io::Result<(Vec<u8>, Vec<OwnedFd>)> {
        let mut message = vec![0; size_of::<u32>() + Hello::MAX_MESSAGE];
        let (length, files) = socket::receive(&self.0, &mut message)?;
        message.truncate(length);
        if length == 0 { Err(io::ErrorKind::UnexpectedEof.into()) } else { Ok((message, files)) }
    }
}

/// For `Listener::intercept`. Tells the first collector of each new process, adds the `paused` ones,
/// and has them all record for `session`.
pub fn resume_arrivals(
    channel: HandoffChannel,
    mut paused: Vec<Arrival>,
    session: Session,
) -> impl FnMut(&mut Vec<Arrival>) {
    // Children are followed in any case, so that they can be resumed another time.
    let session = Session { children: true, ..session };
    let open = |it: &Arrival| SharedMemory::open(it.memory.as_ref()?.try_clone().ok()).ok();
    move |arrivals| {
        arrivals.iter().for_each(|arrival| _ = channel.send_process(arrival));
        arrivals.splice(..0, paused.drain(..).filter(|it| open(it).is_some_and(|it| !it.is_off())));
        for arrival in arrivals {
            if open(arrival).is_some_and(|memory| memory.resume(&session)) {
                arrival.hello =
                    Hello { attached: true, forked: false, earlier_bytes: 0, ..arrival.hello };
            }
        }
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
