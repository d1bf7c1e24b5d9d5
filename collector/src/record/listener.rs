//! The socket that process images connect to. Anybody can; only who knows the token is heard.

use std::cell::Cell;
use std::fs::File;
use std::io::{self, IoSliceMut};
use std::mem::MaybeUninit;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use heaptrace_shared::clock::Clock;
use heaptrace_shared::layout::mode;
use heaptrace_shared::session::{Hello, Session};
use nix::sched::{CloneFlags, setns};
use nix::sys::socket::{getsockopt, sockopt};
use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::io::Errno;
use rustix::net::{
    self, RecvAncillaryBuffer, RecvAncillaryMessage, RecvFlags, SocketAddrUnix, SocketFlags,
};

use super::Options;
use super::loan::{Line, Loan};
use super::memory::Memory;
use super::secrets::mask_command;
use super::timebase::Timebase;
use crate::process::modules::keep_received;
use crate::process::watch::Watch;
use crate::session::control::Server;
use crate::system::descriptors;

/// How long, and how many, connections may stay silent. The library speaks at once, unless it is
/// stopped.
const SILENCE: Duration = Duration::from_secs(30);
const MAX_SILENT: usize = 256;
/// The descriptors that a process takes as it arrives: its socket, its memory and a pidfd.
const PER_ARRIVAL: i32 = 3;
/// Bounds the time that a flood of strangers can take from one pass.
const ACCEPTS_PER_PASS: usize = 2048;
/// Descriptors kept for the memory that comes with a connection, and for reading modules.
const SPARE_DESCRIPTORS: i32 = 32;

pub struct Listener {
    pub session: Session,
    /// One for each network namespace, ours first.
    pub(super) sockets: Vec<OwnedFd>,
    pub(super) control: Server,
    /// Started before any process can connect.
    pub(super) timebase: Timebase,
    silent: Vec<(OwnedFd, Instant)>,
    /// The collector on standby whose sockets these are, and the processes that it has passed on.
    lender: Option<(Line, Vec<Arrival>)>,
    /// Connections may be queued on the socket.
    queued: bool,
}

/// A process image that has introduced itself.
pub struct Arrival {
    pub hello: Hello,
    pub watch: Watch,
    pub executable: String,
    /// With its secrets masked.
    pub command: Vec<String>,
    /// `None` if we had no descriptor left for it.
    pub memory: Option<OwnedFd>,
}

impl Listener {
    pub fn bind(options: &Options) -> Result<Self> {
        let session = new_session(options).context("can't get random numbers")?;
        Ok(Self {
            session,
            timebase: Timebase::start(session.clock),
            sockets: vec![listen_for(&session).context("can't listen on a Unix socket")?],
            control: Server::bind(&session).context("can't listen on a Unix socket")?,
            silent: Vec::new(),
            queued: false,
            lender: None,
        })
    }

    /// Stands in for a collector on standby. Its processes wake as they are taken in.
    pub fn borrow(loan: Loan, options: &Options) -> Result<Self> {
        let Loan { session: lent, line, sockets: [socket, control], parked, .. } = loan;
        let Session { id, token, collector_uid, collector_pid, clock, .. } = lent;
        let own = new_session(options).context("can't get random numbers")?;
        Ok(Self {
            session: Session { id, token, collector_uid, collector_pid, clock, ..own },
            timebase: Timebase::start(clock),
            sockets: vec![socket],
            control: Server::new(control.into()),
            silent: Vec::new(),
            queued: false,
            lender: Some((line, parked)),
        })
    }

    pub(super) fn lendable(&self) -> [BorrowedFd<'_>; 2] {
        [self.sockets[0].as_fd(), self.control.socket.as_fd()]
    }

    /// Also listens in this network namespace, as abstract names belong to one.
    pub fn listen_in(&mut self, namespace: File) -> io::Result<()> {
        let inside = || {
            setns(namespace, CloneFlags::CLONE_NEWNET)?;
            io::Result::Ok(listen_for(&self.session)?)
        };
        let socket = std::thread::scope(|scope| scope.spawn(inside).join());
        self.sockets.push(socket.map_err(|_| io::ErrorKind::Other)??);
        Ok(())
    }

    /// Whether a process of ours has connected and is yet to speak.
    pub(super) fn expects_more(&self) -> bool {
        let is_ours = |socket| {
            getsockopt(socket, sockopt::PeerCredentials)
                .is_ok_and(|it| it.uid() == self.session.collector_uid)
        };
        self.queued
            || self
                .silent
                .iter()
                .any(|(socket, since)| since.elapsed() < Duration::from_secs(2) && is_ours(socket))
    }

    /// The images that have spoken since the last call, in order. `knocked` if one has connected.
    ///
    /// While descriptors are short they stay queued, with their events in their rings, until other
    /// processes end. `idle` says that there are none, so that one must be let in.
    pub(super) fn arrivals(&mut self, knocked: bool, idle: bool) -> Vec<Arrival> {
        let earlier = std::mem::take(&mut self.silent);
        self.queued |= knocked;
        let attempts = if self.queued { ACCEPTS_PER_PASS } else { 0 };
        let (silent, has_room) = (Cell::new(0), Cell::new(true));
        let accept = |attempt: usize| {
            has_room.set(has_spare_descriptors(silent.get()));
            (has_room.get() || (idle && attempt == 0)).then_some(())?;
            let flags = SocketFlags::CLOEXEC | SocketFlags::NONBLOCK;
            let mut answers = self.sockets.iter().map(|socket| net::accept_with(socket, flags));
            let socket =
                answers.find(|it| !matches!(it, Err(Errno::AGAIN))).unwrap_or(Err(Errno::AGAIN));
            self.queued = socket.is_ok() || !(idle || matches!(socket, Err(Errno::AGAIN)));
            Some((socket.ok()?, Instant::now()))
        };
        let mut arrivals = Vec::new();
        for (socket, since) in earlier.into_iter().chain((0..attempts).map_while(accept)) {
            match receive(&socket, self.session.token) {
                Ok(arrival) => arrivals.extend(arrival),
                Err(Errno::AGAIN) if since.elapsed() < SILENCE => {
                    if self.silent.len() == MAX_SILENT {
                        self.silent.remove(0);
                    }
                    self.silent.push((socket, since));
                    silent.set(self.silent.len());
                }
                Err(_) => {}
            }
        }
        let may_be_short = !has_room.get() || descriptors::is_holding_back();
        descriptors::set_holding_back(may_be_short && self.sockets.iter().any(has_connections));
        arrivals.sort_by_key(|arrival| arrival.hello.stamp);
        let Some((line, parked)) = &mut self.lender else { return arrivals };
        arrivals.iter().for_each(|arrival| _ = line.send_process(arrival));
        // Children are followed in any case, so that they can be woken another time.
        let session = Session { children: true, ..self.session };
        // One that has shut its gate for good holds only the events of an earlier recording.
        parked
            .retain(|it| it.open().is_some_and(|it| it.header().mode.0.load(Relaxed) != mode::OFF));
        parked.drain(..).chain(arrivals).map(|arrival| arrival.woken(&session)).collect()
    }
}

impl Arrival {
    /// From a [`Hello`] and the texts that follow it.
    pub(super) fn parse(message: &[u8], watch: Watch, memory: Option<OwnedFd>) -> Option<Self> {
        let (hello, texts) = Hello::parse(message)?;
        let texts = texts.strip_suffix(&[0]).unwrap_or(texts);
        let mut texts =
            texts.split(|&byte| byte == 0).map(|text| String::from_utf8_lossy(text).into_owned());
        let executable = texts.next().unwrap_or_default();
        Some(Self {
            hello,
            watch,
            executable,
            command: mask_command(&Vec::from_iter(texts)),
            memory,
        })
    }

    fn open(&self) -> Option<Memory> {
        Memory::open(self.memory.as_ref()?.try_clone().ok()).ok()
    }

    fn woken(mut self, session: &Session) -> Self {
        if self.open().is_some_and(|memory| memory.borrow(session)) {
            self.hello = Hello { attached: true, forked: false, earlier_bytes: 0, ..self.hello };
        }
        self
    }
}

fn listen_for(session: &Session) -> rustix::io::Result<OwnedFd> {
    listen(&SocketAddrUnix::new_abstract_name(&session.name())?)
}

pub(super) fn listen(address: &SocketAddrUnix) -> rustix::io::Result<OwnedFd> {
    let flags = SocketFlags::CLOEXEC | SocketFlags::NONBLOCK;
    let socket =
        net::socket_with(net::AddressFamily::UNIX, net::SocketType::SEQPACKET, flags, None)?;
    net::bind(&socket, address)?;
    net::listen(&socket, i32::MAX)?;
    Ok(socket)
}

/// A new descriptor gets the lowest free number, so the highest ones are taken last. Each of the
/// `silent` connections will need some more.
fn has_spare_descriptors(silent: usize) -> bool {
    let limit = i32::try_from(descriptors::limit()).unwrap_or(i32::MAX);
    let first_spare = limit - SPARE_DESCRIPTORS - PER_ARRIVAL * silent as i32;
    // SAFETY: it takes no pointer, and only asks whether the number is in use.
    let is_free = |number: i32| unsafe { libc::fcntl(number, libc::F_GETFD) } == -1;
    // One free number may be a hole that a closed socket has left.
    first_spare > 0 && (first_spare..first_spare + PER_ARRIVAL).all(is_free)
}

fn has_connections(socket: &OwnedFd) -> bool {
    poll(&mut [PollFd::new(socket, PollFlags::IN)], Some(&Timespec::default())) == Ok(1)
}

fn receive(socket: &OwnedFd, token: u128) -> rustix::io::Result<Option<Arrival>> {
    let mut message = [0; Hello::MAX_MESSAGE];
    let mut space = [MaybeUninit::uninit(); rustix::cmsg_space!(ScmRights(1))];
    let mut rights = RecvAncillaryBuffer::new(&mut space);
    let length = net::recvmsg(
        socket,
        &mut [IoSliceMut::new(&mut message)],
        &mut rights,
        RecvFlags::CMSG_CLOEXEC,
    )?
    .bytes;
    let memory = rights.drain().find_map(|message| match message {
        RecvAncillaryMessage::ScmRights(mut files) => files.next(),
        _ => None,
    });
    let message = &message[..length];
    // The token alone comes with the file of a library.
    if message == token.to_le_bytes() {
        memory.into_iter().for_each(keep_received);
        return Ok(None);
    }
    let is_ours = Hello::parse(message).is_some_and(|(hello, _)| hello.token == token);
    Ok(is_ours.then(|| Arrival::parse(message, Watch::peer(socket)?, memory)).flatten())
}

fn new_session(options: &Options) -> rustix::io::Result<Session> {
    let random = || {
        let mut bytes = [0; 16];
        rustix::rand::getrandom(&mut bytes, rustix::rand::GetRandomFlags::empty())
            .map(|_| u128::from_ne_bytes(bytes))
    };
    let test = |name: &str| std::env::var(format!("HEAPTRACE_TEST_{name}")).ok();
    let source = test("CLOCK").or_else(|| {
        std::fs::read_to_string("/sys/devices/system/clocksource/clocksource0/current_clocksource")
            .ok()
    });
    Ok(Session {
        id: random()? as u64,
        token: random()?,
        collector_uid: nix::unistd::geteuid().as_raw(),
        collector_pid: std::process::id(),
        clock: Clock::for_source(source.unwrap_or_default().trim()),
        max_depth: options.max_depth,
        sample_bytes: options.sample_bytes.unwrap_or(0),
        seed: test("SEED")
            .and_then(|seed| seed.parse::<u64>().ok())
            .map_or(0, |seed| seed.wrapping_add(1)),
        paused: false,
        children: options.children,
        mappings: options.mappings,
        takes_graphs: options.graph,
        verify: test("VERIFY").is_some(),
    })
}
